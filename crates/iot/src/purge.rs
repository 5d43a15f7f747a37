//! Deletes a deleted device's readings, and then frees its id. Only a last pass, a grace period after the deletion,
//! does the latter.

use std::time::Duration;

use evenkeel_shard::ShardTable;
use evenkeel_store::{Purger, Result, later};
use evenkeel_table::jobs::work_through;
use evenkeel_table::{Stored, Table};
use tokio::time::Instant;

use crate::Device;
use crate::device_tags::TagsItem;

const CONCURRENT_DEVICES: usize = 4;

pub struct Purge {
    pub(crate) table: Table<ShardTable>,
    pub(crate) purger: Purger,
    pub(crate) grace: Duration,
}

impl Purge {
    /// Purges until nothing is due or `deadline` passes, and returns how many devices it looked at.
    pub async fn run(&self, deadline: Instant) -> Result<usize> {
        let purge = |listed| self.purge(listed, deadline);
        work_through(&self.table, Device::due, CONCURRENT_DEVICES, deadline, purge).await
    }

    async fn purge(&self, listed: Device, deadline: Instant) -> Result<()> {
        let began = self.table.now();
        let stored = self.table.get(listed.primary_key()).await?;
        let Some(mut device) = stored.filter(|device| device.purge_at.is_some_and(|due| due <= began)) else {
            return Ok(());
        };
        let Some(last_pass_at) = device.deleted_at.map(|time| later(time, self.grace)) else { return Ok(()) };

        // Moving `purge_at` acts as a lease that keeps other purgers away. Otherwise one could finish and
        // free the id, and a slower one could then erase the shard record of the id's next owner.
        device.purge_at = Some(later(began, self.grace));
        let same_registration = Device::REGISTRATION.equals(device.registration);
        match self.table.save(&mut device).when(same_registration.clone()).await {
            Err(error) if error.is_condition_failed() => return Ok(()),
            leased => leased?,
        }

        let is_last_pass = began >= last_pass_at;
        let finished = self.purger.purge(&device.group(), is_last_pass, deadline).await?;
        if finished && is_last_pass {
            self.table.delete(TagsItem::key(&device.id)).await?;
            return Ok(self.table.delete(device.primary_key()).when(same_registration).await?);
        }
        device.purge_at = Some(if finished { last_pass_at } else { self.table.now() });
        Ok(self.table.save(&mut device).await?)
    }
}
