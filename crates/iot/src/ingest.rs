//! Stores a batch on a device's shards.

use evenkeel_table::Expiry;
use tokio::time::Instant;

use crate::tag::Tag;
use crate::{Batch, Device, Iot, Result, Row};

impl Iot {
    /// Stores the batch's accepted readings, and returns how many distinct ones they are. After a
    /// failure some may be stored, and sending the batch again completes it.
    pub async fn ingest(&self, device: &Device, batch: Batch, deadline: Instant) -> Result<usize> {
        // DynamoDB ignores an expiry over five years old, so an old backfill would never be archived.
        let arrival = Expiry::passed_at(self.now());
        let rows = batch.accepted.into_iter().map(|(reading, values)| Row {
            device: device.id.clone(),
            registration: device.registration,
            shard: 0,
            time: reading.time(),
            digest: Tag(reading.position().digest),
            values,
            expires_at: Expiry::after(reading.time(), self.settings.retention).max(arrival),
        });
        let rows: Vec<_> = rows.collect();
        Ok(self.shards.put_all(&self.data, device.id.as_str(), rows, deadline).await?)
    }
}
