//! Stores a batch as packs, on a device's shards.

use evenkeel_series::{Pack, Reading, sort_and_drop_copies};
use evenkeel_table::Expiry;
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use crate::{Batch, Device, Iot, PackItem, Result};

/// A request whose readings all have one time, and this much before now, is taken to be a stuck clock's.
const STUCK_FOR: SignedDuration = SignedDuration::from_hours(1);

impl Iot {
    /// Stores the batch's accepted readings, and returns how many distinct ones they are. After a
    /// failure some may be stored, and sending the batch again completes it.
    pub async fn ingest(&self, device: &Device, batch: Batch, deadline: Instant) -> Result<usize> {
        // DynamoDB ignores an expiry over five years old, so an old backfill would never be archived.
        let now = self.now();
        let soonest = Expiry::passed_at(now.checked_add(self.settings.min_pack_lifetime).unwrap_or(now));
        let packs = pack(batch.accepted, now);
        let stored = packs.iter().map(Pack::count).sum();
        let item = |pack: Pack| {
            let expires_at = Expiry::after(pack.last(), self.settings.retention).max(soonest);
            PackItem::new(device, pack, expires_at)
        };
        let items: Vec<_> = packs.into_iter().map(item).collect();
        self.shards.put_all(&self.data, device.id.as_str(), items, deadline).await?;
        Ok(stored)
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
