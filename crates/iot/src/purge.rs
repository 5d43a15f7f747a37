//! Deletes a deleted device's readings, and then frees its id. Only a last pass, a grace period after the deletion,
//! does the latter.

use std::time::Duration;

use evenkeel_series::Member;
use evenkeel_shard::ShardTable;
use evenkeel_store::{GroupId, Hex64, Membership, Purger, Result, later};
use evenkeel_table::jobs::work_through;
use evenkeel_table::{Stored, Table};
use tokio::time::Instant;

use crate::Device;
use crate::device_tags::TagsItem;
use crate::groups::{Roster, Rosters};

const CONCURRENT_DEVICES: usize = 4;

pub struct Purge {
    pub(crate) table: Table<ShardTable>,
    pub(crate) rosters: Rosters,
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
        let same_registration = device.is_unchanged();
        match self.table.save(&mut device).when(same_registration.clone()).await {
            Err(error) if error.is_condition_failed() => return Ok(()),
            leased => leased?,
        }

        let is_last_pass = began >= last_pass_at;
        let mut finished = self.purger.purge(&device.placement().alone(), is_last_pass, deadline).await?;
        for (group, member) in Vec::from_iter(device.seats().filter(|_| is_last_pass)) {
            finished = finished && self.purge_seat(group, member, deadline).await?;
        }
        if finished && is_last_pass {
            self.table.delete(TagsItem::key(&device.id)).await?;
            return Ok(self.table.delete(device.primary_key()).when(same_registration).await?);
        }
        device.purge_at = Some(if finished { last_pass_at } else { self.table.now() });
        Ok(self.table.save(&mut device).await?)
    }

    /// Gives up the member's number, which nobody gets again. The last to go takes the group along. Returns whether it
    /// reached the end in time.
    async fn purge_seat(&self, registration: Hex64, member: Member, deadline: Instant) -> Result<bool> {
        let (group, data) = (GroupId::shared(registration), &self.rosters.table);
        let roster = self.rosters.require(registration).await?;
        if roster.seat(member).is_some() && !roster.is_doomed() {
            self.purger.purge_member(&Membership { group: group.clone(), member }).await?;
        }
        let give_up = |stored: Option<Roster>| {
            let mut roster = stored.filter(|roster| roster.seat(member).is_some())?;
            roster.set(member, None);
            Some(roster)
        };
        match data.modify(Roster::key(registration), give_up).await?.is_some_and(|it| it.is_empty()) {
            true => self.purger.purge(&group, true, deadline).await,
            false => Ok(true),
        }
    }
}
