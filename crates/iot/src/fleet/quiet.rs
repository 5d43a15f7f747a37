//! Stores the packs of many quiet devices, in batches that they share.
//!
//! Before it stores a pack, a writer must know that the day is open, and that readers will look in the pack's
//! partition. A **clearance** is a cached copy of the records that say so. It can be kept for a long time,
//! because an opening states when it ends, and readers never stop looking at shard 0.
//!
//! The device's generation is cached too, by the version of the device's record, which every deletion
//! changes. So a request usually reads only that one record for each device.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_ambient::{Cache, Clock};
use evenkeel_shard::FirstShard;
use evenkeel_table::Versioned;
use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::{CONCURRENT_DEVICES, Delivery};
use crate::deletion::GenerationRecord;
use crate::hex64::Hex64;
use crate::ingest::Arrival;
use crate::openings::Openings;
use crate::store::CACHED_DEVICES;
use crate::{Device, Iot, PackItem, Result};

/// A device that stays quiet follows a shard count that was set by hand after this long, at the latest.
const CLEARANCE_LIFETIME: Duration = Duration::from_secs(3_600);

/// What this process knows of devices, by their registrations.
#[derive(Clone)]
pub(crate) struct Clearances {
    /// `None` is a device that has several shards.
    kept: Cache<Hex64, Option<Arc<Clearance>>>,
    /// Each device's generation, by its registration and the version of its record.
    generations: Cache<(Hex64, u64), u32>,
}

struct Clearance {
    shard: FirstShard,
    openings: Openings,
}

/// A delivery, with its packs as items.
struct Parcel {
    delivery: Delivery,
    items: Vec<PackItem>,
}

impl Clearances {
    pub fn new(clock: &Clock) -> Self {
        Self {
            kept: Cache::new(2 * CACHED_DEVICES, |_| 1, CLEARANCE_LIFETIME, clock.clone()),
            generations: Cache::new(2 * CACHED_DEVICES, |_| 1, CLEARANCE_LIFETIME, clock.clone()),
        }
    }
}

impl Clearance {
    fn admits(&self, parcel: &Parcel, arrival: Arrival) -> bool {
        self.shard.covers(&parcel.items)
            && self.openings.closed_to(&parcel.delivery.packs, arrival.by).is_empty()
    }
}

impl Iot {
    /// Makes one attempt for each device, and returns those that it did not store.
    pub(super) async fn deliver_together(
        &self,
        deliveries: Vec<Delivery>,
        deadline: Instant,
    ) -> Result<Vec<Delivery>> {
        if deliveries.is_empty() {
            return Ok(deliveries);
        }
        let (arrival, generations) = (self.arrival(deadline), self.generations(&deliveries).await?);
        let (mut cleared, mut unknown, mut left) = (Vec::new(), Vec::new(), Vec::new());
        for (delivery, generation) in deliveries.into_iter().zip(generations) {
            let items = self.items(&delivery.device, generation, delivery.packs.clone(), arrival);
            let parcel = Parcel { delivery, items };
            match self.clearances.kept.get(&parcel.delivery.device.registration) {
                Some(Some(clearance)) if clearance.admits(&parcel, arrival) => {
                    cleared.push((parcel, clearance))
                }
                Some(None) => left.push(parcel.delivery),
                _ => unknown.push(parcel),
            }
        }
        for (parcel, clearance) in self.clear_all(unknown, arrival, deadline).await? {
            match clearance {
                Some(clearance) => cleared.push((parcel, clearance)),
                None => left.push(parcel.delivery),
            }
        }

        let rows =
            Vec::from_iter(cleared.iter().map(|(parcel, clearance)| (&clearance.shard, &parcel.items[..])));
        let offered = self.shards.offer_many(&self.data, &rows, deadline).await?;
        for ((Parcel { delivery, .. }, _), offered) in cleared.into_iter().zip(offered) {
            if offered.may_be_wider {
                self.clearances.kept.forget(&delivery.device.registration);
            }
            left.extend((!offered.is_stored).then_some(delivery));
        }
        Ok(left)
    }

    /// Each device's generation, which is read only if its record has changed since the last time.
    async fn generations(&self, deliveries: &[Delivery]) -> Result<Vec<u32>> {
        let (cache, read_at) = (&self.clearances.generations, self.now());
        let state = |device: &Device| (device.registration, device.version());
        let cached = Vec::from_iter(deliveries.iter().map(|it| (&it.device, cache.get(&state(&it.device)))));
        let missing = cached.iter().filter(|(_, generation)| generation.is_none());
        let keys = missing.map(|(device, _)| GenerationRecord::key(&device.id, device.registration));
        let mut records = self.control.get_all(Vec::from_iter(keys)).await?.into_iter();
        let mut read = |device| {
            let generation = records.next().flatten().map_or(0, |record| record.generation);
            cache.insert(state(device), generation, read_at);
            generation
        };
        Ok(cached.into_iter().map(|(device, known)| known.unwrap_or_else(|| read(device))).collect())
    }

    /// Gets a clearance for each parcel. It reads the devices' records in batches, and opens days and
    /// registers sources where a parcel needs that. `None` means that the device must be stored on its own.
    async fn clear_all(
        &self,
        parcels: Vec<Parcel>,
        arrival: Arrival,
        deadline: Instant,
    ) -> Result<Vec<(Parcel, Option<Arc<Clearance>>)>> {
        let ids = Vec::from_iter(parcels.iter().map(|parcel| parcel.delivery.device.id.as_str()));
        let keys = Vec::from_iter(parcels.iter().map(|parcel| Openings::key(&parcel.delivery.device.id)));
        let (shards, openings) =
            futures::try_join!(self.shards.first_shards(&ids), self.control.get_all(keys))?;
        let clear = |((parcel, shard), openings): ((Parcel, Option<FirstShard>), Option<Openings>)| async move {
            let (device, kept) = (&parcel.delivery.device, &self.clearances.kept);
            let Some(shard) = shard else {
                kept.insert(device.registration, None, self.now());
                return (parcel, None);
            };
            let stored =
                Clearance { shard, openings: openings.unwrap_or_else(|| Openings::none(&device.id)) };
            // The error is dropped: the device is then stored on its own, which retries and reports failures.
            let clearance = self.widen(stored, &parcel, arrival, deadline).await.map(Arc::new);
            clearance.iter().for_each(|it| kept.insert(device.registration, Some(it.clone()), self.now()));
            (parcel, clearance)
        };
        let jobs = stream::iter(parcels.into_iter().zip(shards).zip(openings)).map(clear);
        Ok(jobs.buffer_unordered(CONCURRENT_DEVICES).collect().await)
    }

    /// One attempt to open the parcel's days and register its sources.
    async fn widen(
        &self,
        stored: Clearance,
        parcel: &Parcel,
        arrival: Arrival,
        deadline: Instant,
    ) -> Option<Clearance> {
        let Clearance { shard, mut openings } = Some(stored).filter(|_| Instant::now() < deadline)?;
        let closed = openings.closed_to(&parcel.delivery.packs, arrival.by);
        if !closed.is_empty() {
            openings = self.opened(openings, &closed, arrival.by);
            let saved = self.control.once().save(&mut openings).await;
            self.shards.forget(openings.device.as_str());
            saved.ok()?;
        }
        Some(Clearance { shard: self.shards.cover(shard, &parcel.items).await.ok()?, openings })
    }
}
