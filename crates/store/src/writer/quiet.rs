//! Stores the packs of many quiet devices, in batches that they share.
//!
//! Before it stores a pack, a writer must know that the day is open, and that readers will look in the pack's
//! partition. A **head** is a cached copy of the records that say so. It can be kept for a long time,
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

use super::{Append, CONCURRENT_DEVICES};
use crate::deletion::GenerationItem;
use crate::hex64::Hex64;
use crate::ingest::Arrival;
use crate::openings::Openings;
use crate::store::CACHED_DEVICES;
use crate::{Device, Iot, PackItem, Result};

/// A device that stays quiet follows a shard count that was set by hand after this long, at the latest.
const CACHE_LIFETIME: Duration = Duration::from_secs(3_600);

/// What this process knows of devices, by their registrations.
#[derive(Clone)]
pub(crate) struct Caches {
    /// `None` is a device that has several shards.
    kept: Cache<Hex64, Option<Arc<CachedHead>>>,
    /// Each device's generation, by its registration and the version of its record.
    generations: Cache<(Hex64, u64), u32>,
}

struct CachedHead {
    shard: FirstShard,
    openings: Openings,
}

/// An append, with its packs as items.
struct Prepared {
    append: Append,
    items: Vec<PackItem>,
}

impl Caches {
    pub fn new(clock: &Clock) -> Self {
        Self {
            kept: Cache::new(2 * CACHED_DEVICES, |_| 1, CACHE_LIFETIME, clock.clone()),
            generations: Cache::new(2 * CACHED_DEVICES, |_| 1, CACHE_LIFETIME, clock.clone()),
        }
    }
}

impl CachedHead {
    fn admits(&self, prepared: &Prepared, arrival: Arrival) -> bool {
        self.shard.covers(&prepared.items)
            && self.openings.closed_to(&prepared.append.packs, arrival.by).is_empty()
    }
}

impl Iot {
    /// Makes one attempt for each device, and returns those that it did not store.
    pub(super) async fn append_together(
        &self,
        appends: Vec<Append>,
        deadline: Instant,
    ) -> Result<Vec<Append>> {
        if appends.is_empty() {
            return Ok(appends);
        }
        let (arrival, generations) = (self.arrival(deadline), self.generations(&appends).await?);
        let (mut admitted, mut unknown, mut left) = (Vec::new(), Vec::new(), Vec::new());
        for (append, generation) in appends.into_iter().zip(generations) {
            let items = self.items(&append.device, generation, append.packs.clone(), arrival);
            let prepared = Prepared { append, items };
            match self.caches.kept.get(&prepared.append.device.registration) {
                Some(Some(head)) if head.admits(&prepared, arrival) => admitted.push((prepared, head)),
                Some(None) => left.push(prepared.append),
                _ => unknown.push(prepared),
            }
        }
        for (prepared, head) in self.load_heads(unknown, arrival, deadline).await? {
            match head {
                Some(head) => admitted.push((prepared, head)),
                None => left.push(prepared.append),
            }
        }

        let rows = Vec::from_iter(admitted.iter().map(|(prepared, head)| (&head.shard, &prepared.items[..])));
        let offered = self.shards.offer_many(&self.data, &rows, deadline).await?;
        for ((Prepared { append, .. }, _), offered) in admitted.into_iter().zip(offered) {
            if offered.may_be_wider {
                self.caches.kept.forget(&append.device.registration);
            }
            left.extend((!offered.is_stored).then_some(append));
        }
        Ok(left)
    }

    /// Each device's generation, which is read only if its record has changed since the last time.
    async fn generations(&self, appends: &[Append]) -> Result<Vec<u32>> {
        let (cache, read_at) = (&self.caches.generations, self.now());
        let state = |device: &Device| (device.registration, device.version());
        let cached = Vec::from_iter(appends.iter().map(|it| (&it.device, cache.get(&state(&it.device)))));
        let missing = cached.iter().filter(|(_, generation)| generation.is_none());
        let keys = missing.map(|(device, _)| GenerationItem::key(&device.id, device.registration));
        let mut records = self.control.get_all(Vec::from_iter(keys)).await?.into_iter();
        let mut read = |device| {
            let generation = records.next().flatten().map_or(0, |record| record.generation);
            cache.insert(state(device), generation, read_at);
            generation
        };
        Ok(cached.into_iter().map(|(device, known)| known.unwrap_or_else(|| read(device))).collect())
    }

    /// Gets a head for each prepared. It reads the devices' records in batches, and opens days and
    /// registers sources where a prepared needs that. `None` means that the device must be stored on its own.
    async fn load_heads(
        &self,
        prepared: Vec<Prepared>,
        arrival: Arrival,
        deadline: Instant,
    ) -> Result<Vec<(Prepared, Option<Arc<CachedHead>>)>> {
        let ids = Vec::from_iter(prepared.iter().map(|it| it.append.device.id.as_str()));
        let keys = Vec::from_iter(prepared.iter().map(|it| Openings::key(&it.append.device.id)));
        let (shards, openings) =
            futures::try_join!(self.shards.first_shards(&ids), self.control.get_all(keys))?;
        let clear = |((prepared, shard), openings): ((Prepared, Option<FirstShard>), Option<Openings>)| async move {
            let (device, kept) = (&prepared.append.device, &self.caches.kept);
            let Some(shard) = shard else {
                kept.insert(device.registration, None, self.now());
                return (prepared, None);
            };
            let stored =
                CachedHead { shard, openings: openings.unwrap_or_else(|| Openings::none(&device.id)) };
            // The error is dropped: the device is then stored on its own, which retries and reports failures.
            let head = self.widen(stored, &prepared, arrival, deadline).await.map(Arc::new);
            head.iter().for_each(|it| kept.insert(device.registration, Some(it.clone()), self.now()));
            (prepared, head)
        };
        let jobs = stream::iter(prepared.into_iter().zip(shards).zip(openings)).map(clear);
        Ok(jobs.buffer_unordered(CONCURRENT_DEVICES).collect().await)
    }

    /// One attempt to open the prepared's days and register its sources.
    async fn widen(
        &self,
        stored: CachedHead,
        prepared: &Prepared,
        arrival: Arrival,
        deadline: Instant,
    ) -> Option<CachedHead> {
        let CachedHead { shard, mut openings } = Some(stored).filter(|_| Instant::now() < deadline)?;
        let closed = openings.closed_to(&prepared.append.packs, arrival.by);
        if !closed.is_empty() {
            openings = self.opened(openings, &closed, arrival.by);
            let saved = self.control.once().save(&mut openings).await;
            self.shards.forget(openings.device.as_str());
            saved.ok()?;
        }
        Some(CachedHead { shard: self.shards.cover(shard, &prepared.items).await.ok()?, openings })
    }
}
