//! Stores a batch as packs, on a device's shards.

use evenkeel_series::{Pack, Reading, sort_and_drop_copies, utc_day};
use evenkeel_shard::Layout;
use evenkeel_table::Expiry;
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use crate::deletion::GenerationRecord;
use crate::openings::Openings;
use crate::settings::later;
use crate::{Batch, Device, Iot, PackItem, Result};

/// A request whose readings all have one time, and this much before now, is taken to be a stuck clock's.
const STUCK_FOR: SignedDuration = SignedDuration::from_hours(1);

impl Iot {
    /// Stores the batch's accepted readings, and returns how many distinct ones they are. After a
    /// failure some may be stored, and sending the batch again completes it.
    pub async fn ingest(&self, device: &Device, batch: Batch, deadline: Instant) -> Result<usize> {
        let now = self.now();
        let arrives_by = later(now, deadline.saturating_duration_since(Instant::now()));
        let packs = pack(batch.accepted, now);
        if packs.is_empty() {
            return Ok(0);
        }
        let layout = self.shards.recent_layout(device.id.as_str()).await?;
        let generation = GenerationRecord::of(device, &layout)?.generation;
        self.open_for(device, &layout, &packs, arrives_by).await?;

        // Release one's archiver would drop a pack.
        let soonest = Expiry::at(self.old_release_ends_at().await?);
        let stored = packs.iter().map(Pack::count).sum();
        let item = |pack: Pack| {
            let expires_at = self.settings.expiry(pack.last(), now).max(soonest);
            PackItem::new(device, generation, pack, Expiry::at(arrives_by), expires_at)
        };
        let items: Vec<_> = packs.into_iter().map(item).collect();
        self.shards.put_all(&self.data, device.id.as_str(), items, deadline).await?;
        Ok(stored)
    }

    /// Opens those of the packs' days that are not open for long enough.
    async fn open_for(
        &self,
        device: &Device,
        layout: &Layout,
        packs: &[Pack],
        deadline: Timestamp,
    ) -> Result<()> {
        let openings = Openings::of(&device.id, layout)?;
        let mut dates = Vec::from_iter(packs.iter().map(|pack| utc_day(pack.first())));
        dates.dedup();
        dates.retain(|date| !openings.admits(*date, Expiry::at(deadline)));
        let runs = dates.chunk_by(|a, b| a.tomorrow().ok() == Some(*b));
        let closed = Vec::from_iter(runs.map(|run| run[0]..=run[run.len() - 1]));
        if closed.is_empty() { Ok(()) } else { self.open_days(&device.id, &closed, deadline).await }
    }
}

/// Every page would have to fetch all packs of a stuck clock, as they all overlap, and one day that would
/// take too long. Lone readings cost more to write, but are stored in the order in which they are read.
fn pack(mut readings: Vec<Reading>, now: Timestamp) -> Vec<Pack> {
    let is_one_instant = readings.windows(2).all(|pair| pair[0].time() == pair[1].time());
    if is_one_instant && readings.first().is_some_and(|first| now.duration_since(first.time()) > STUCK_FOR) {
        sort_and_drop_copies(&mut readings);
        return readings.into_iter().flat_map(|reading| Pack::all(vec![reading])).collect();
    }
    Pack::all(readings)
}
