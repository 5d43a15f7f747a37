//! Writes to a day's list that succeed only while this job still holds the day's compaction.
//!
//! A job **holds** a compaction while the random token that it last stored there is unchanged. Other jobs stay away
//! until the lease ends. After that, one may take over by storing its own token, and the first job can then
//! neither save progress nor commit.

use super::{Compaction, DayList, Manifest};
use crate::{Hex64, Result};

impl Manifest {
    /// Records how far the compaction is. Returns false if another job has taken it.
    pub(crate) async fn keep(
        &self,
        list: &mut DayList,
        compaction: &mut Compaction,
        goes_on: bool,
    ) -> Result<bool> {
        let holder = compaction.holder;
        self.hold(list, compaction, goes_on, |stored| {
            stored.compaction.as_ref().is_some_and(|it| it.holder == holder)
        })
        .await
    }

    /// Saves the compaction with a new token, if `may_hold` accepts the stored list, and returns whether this job
    /// now holds it. With `goes_on` it is leased for a grace period. Without, any job may resume it at once.
    pub(crate) async fn hold(
        &self,
        list: &mut DayList,
        compaction: &mut Compaction,
        goes_on: bool,
        may_hold: impl Fn(&DayList) -> bool,
    ) -> Result<bool> {
        compaction.holder = Hex64(self.ambient().random.number());
        compaction.leased_until = if goes_on { self.grace_ends() } else { self.now() };
        let store = |stored: &DayList| DayList {
            compaction: Some(compaction.clone()),
            due_at: Some(compaction.leased_until),
            ..stored.clone()
        };
        self.change_known_list(list, |stored| may_hold(stored).then(|| store(stored))).await?;
        Ok(list.compaction.as_ref().is_some_and(|stored| stored.holder == compaction.holder))
    }

    /// Changes the list if the compaction is still this job's, and returns whether that is known to have happened.
    pub(crate) async fn change_held(
        &self,
        list: &mut DayList,
        compaction: &Compaction,
        change: impl Fn(&mut DayList),
    ) -> Result<bool> {
        let if_held = |stored: &DayList| {
            let mut changed = stored
                .compaction
                .as_ref()
                .filter(|it| it.holder == compaction.holder)
                .map(|_| stored.clone())?;
            change(&mut changed);
            Some(changed)
        };
        self.change_known_list(list, if_held).await
    }

    /// As `Table::modify`, but it starts from `list` and so saves a read. It updates `list` to what is
    /// stored, and returns whether the change was made.
    async fn change_known_list(
        &self,
        list: &mut DayList,
        change: impl Fn(&DayList) -> Option<DayList>,
    ) -> Result<bool> {
        let mut backoff = self.table.backoff();
        while let Some(mut changed) = change(list) {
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
