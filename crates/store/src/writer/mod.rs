//! Stores a batch as packs, on a device's shards.

use evenkeel_formats::Batch;
use evenkeel_series::{Pack, Reading, sort_and_drop_copies};
use evenkeel_table::Expiry;
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use crate::deletion::GenerationItem;
use crate::openings::Openings;
use crate::settings::later;
use crate::{Device, Iot, PackItem, Result};

/// A request whose readings all have one time, and this much before now, is taken to be a stuck clock's.
const STUCK_FOR: SignedDuration = SignedDuration::from_hours(1);

/// The times that a request's packs are stored with.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    now: Timestamp,
    /// The writer's deadline.
    pub by: Timestamp,
}

impl Iot {
    /// Stores the batch's accepted readings, and returns how many distinct ones they are. After a
    /// failure some may be stored, and sending the batch again completes it.
    pub async fn ingest(&self, device: &Device, batch: Batch, deadline: Instant) -> Result<usize> {
        let packs = pack(batch.accepted, self.now());
        let stored = packs.iter().map(Pack::count).sum();
        if stored > 0 {
            self.store_packs(device, packs, deadline).await?;
        }
        Ok(stored)
    }

    pub(crate) async fn store_packs(
        &self,
        device: &Device,
        packs: Vec<Pack>,
        deadline: Instant,
    ) -> Result<()> {
        let arrival = self.arrival(deadline);
        let layout = self.shards.recent_layout(device.id.as_str()).await?;
        let generation = GenerationItem::of(device, &layout)?.generation;
        let closed = Openings::of(&device.id, &layout)?.closed_to(&packs, arrival.by);
        if !closed.is_empty() {
            self.open_days(&device.id, &closed, arrival.by).await?;
        }
        let items = self.items(device, generation, packs, arrival);
        self.shards.put_all(&self.data, device.id.as_str(), items, deadline).await?;
        Ok(())
    }

    pub(crate) fn arrival(&self, deadline: Instant) -> Arrival {
        let now = self.now();
        Arrival { now, by: later(now, deadline.saturating_duration_since(Instant::now())) }
    }

    pub(crate) fn items(
        &self,
        device: &Device,
        generation: u32,
        packs: Vec<Pack>,
        arrival: Arrival,
    ) -> Vec<PackItem> {
        let item = |pack: Pack| {
            let expires_at = self.settings.expiry(pack.last(), arrival.now);
            PackItem::new(device, generation, pack, Expiry::at(arrival.by), expires_at)
        };
        packs.into_iter().map(item).collect()
    }
}

/// Packs the readings, except that those of a stuck clock get one pack each.
///
/// A device with a stuck clock gives all readings the same time. Its packs would all overlap, so every page
/// would have to fetch all of them, and their number keeps growing. Packs of one reading cost more to write,
/// but their keys are in reading order, so a page fetches only what it returns.
pub(crate) fn pack(mut readings: Vec<Reading>, now: Timestamp) -> Vec<Pack> {
    let is_one_instant = readings.windows(2).all(|pair| pair[0].time() == pair[1].time());
    if is_one_instant && readings.first().is_some_and(|first| now.duration_since(first.time()) > STUCK_FOR) {
        sort_and_drop_copies(&mut readings);
        return readings.into_iter().flat_map(|reading| Pack::all(vec![reading])).collect();
    }
    Pack::all(readings)
}
