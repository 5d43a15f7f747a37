//! Writes to a day's list that succeed only while this job still holds the day's compaction.
//!
//! A job **holds** a compaction while the random token that it last stored there is unchanged. Other jobs stay away
//! until the lease ends. After that, one may take over by storing its own token, and the first job can then
//! neither save progress nor commit.

use super::{Compaction, DayList, Manifest};
use crate::{Hex64, Result};

pub(crate) struct Lease<'a> {
    manifest: &'a Manifest,
    /// Kept equal to what is stored.
    pub list: &'a mut DayList,
    pub compaction: Compaction,
}

impl<'a> Lease<'a> {
    /// `None` if the list has changed since it was read.
    pub async fn take(
        manifest: &'a Manifest,
        list: &'a mut DayList,
        compaction: Compaction,
    ) -> Result<Option<Self>> {
        let (read_at, mut lease) = (list.version, Self { manifest, list, compaction });
        Ok(lease.hold(true, |stored| stored.version == read_at).await?.then_some(lease))
    }

    /// Records how far the compaction is. Returns false if another job has taken it. With `goes_on` it is leased
    /// for a grace period. Without, any job may resume it at once.
    pub async fn keep(&mut self, goes_on: bool) -> Result<bool> {
        let holder = self.compaction.holder;
        self.hold(goes_on, |stored| stored.is_held_by(holder)).await
    }

    /// Changes the list if the compaction is still this job's, and returns whether that is known to have happened.
    pub async fn end(&mut self, change: impl Fn(&mut DayList, &Compaction)) -> Result<bool> {
        let own = &self.compaction;
        self.manifest.change_known_list(self.list, |it| it.is_held_by(own.holder), |it| change(it, own)).await
    }

    async fn hold(&mut self, goes_on: bool, may_hold: impl Fn(&DayList) -> bool) -> Result<bool> {
        let Self { manifest, list, compaction } = self;
        compaction.holder = Hex64(manifest.ambient().random.number());
        compaction.leased_until = if goes_on { manifest.grace_ends() } else { manifest.now() };
        let store = |stored: &mut DayList| {
            (stored.compaction, stored.due_at) = (Some(compaction.clone()), Some(compaction.leased_until))
        };
        manifest.change_known_list(list, may_hold, store).await?;
        Ok(list.is_held_by(compaction.holder))
    }
}

impl Manifest {
    /// As `Table::modify`, but it starts from `list` and so saves a read. It updates `list` to what is
    /// stored, and returns whether the change was made.
    async fn change_known_list(
        &self,
        list: &mut DayList,
        may_change: impl Fn(&DayList) -> bool,
        change: impl Fn(&mut DayList),
    ) -> Result<bool> {
        let mut backoff = self.table.backoff();
        while may_change(list) {
            let mut changed = list.clone();
            change(&mut changed);
            let Err(error) = self.table.save(&mut changed).await else {
                *list = changed;
                return Ok(true);
            };
            if !error.is_condition_failed() {
                return Err(error.into());
            }
            // Without a list, the group was purged meanwhile.
            let Some(found) = error.found::<DayList>()? else { break };
            // After a timeout, the retry can fail only because the first attempt succeeded.
            let is_own = found == changed;
            *list = found;
            if is_own {
                return Ok(true);
            }
            backoff.pause_or(evenkeel_table::Error::Contended).await?;
        }
        Ok(false)
    }
}
