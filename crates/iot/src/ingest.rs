//! Stores a batch as packs, on a device's shards.

use evenkeel_series::Pack;
use evenkeel_table::Expiry;
use tokio::time::Instant;

use crate::{Batch, Device, Iot, PackItem, Result};

impl Iot {
    /// Stores the batch's accepted readings, and returns how many distinct ones they are. After a
    /// failure some may be stored, and sending the batch again completes it.
    pub async fn ingest(&self, device: &Device, batch: Batch, deadline: Instant) -> Result<usize> {
        // DynamoDB ignores an expiry over five years old, so an old backfill would never be archived.
        let now = self.now();
        let soonest = Expiry::passed_at(now.checked_add(self.settings.min_pack_lifetime).unwrap_or(now));
        let packs = Pack::all(batch.accepted);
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
