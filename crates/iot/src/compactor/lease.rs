//! Writes to a day's record that succeed only while this job still holds the day's pass.
//!
//! A job **holds** a pass while the random token that it last stored there is unchanged. Other jobs stay away
//! until the lease ends. After that, one may take over by storing its own token, and the first job can then
//! neither save progress nor commit.

use super::{Outcome, Visit};
use crate::day::{DayRecord, Pass};
use crate::hex64::Hex64;
use crate::{Iot, Result};

impl Iot {
    /// Records how far the pass is, and lets go of it.
    pub(super) async fn pause(
        &self,
        visit: &Visit<'_>,
        record: &mut DayRecord,
        pass: &mut Pass,
    ) -> Result<Outcome> {
        Ok(if self.keep(record, pass, false).await? { visit.pause() } else { Outcome::Blocked })
    }

    /// Records how far the pass is. Returns false if another job has taken it.
    pub(super) async fn keep(&self, record: &mut DayRecord, pass: &mut Pass, goes_on: bool) -> Result<bool> {
        let holder = pass.holder;
        self.hold(record, pass, goes_on, |stored| stored.pass.as_ref().is_some_and(|it| it.holder == holder))
            .await
    }

    /// Saves the pass with a new token, if `may_hold` accepts the stored record, and returns whether this job
    /// now holds it. With `goes_on` it is leased for a grace period. Without, any job may resume it at once.
    pub(super) async fn hold(
        &self,
        record: &mut DayRecord,
        pass: &mut Pass,
        goes_on: bool,
        may_hold: impl Fn(&DayRecord) -> bool,
    ) -> Result<bool> {
        pass.holder = Hex64(self.random_number());
        pass.leased_until = if goes_on { self.after_grace(self.now()) } else { self.now() };
        let store = |stored: &DayRecord| DayRecord {
            pass: Some(pass.clone()),
            due_at: Some(pass.leased_until),
            ..stored.clone()
        };
        self.change_record(record, |stored| may_hold(stored).then(|| store(stored))).await?;
        Ok(record.pass.as_ref().is_some_and(|stored| stored.holder == pass.holder))
    }

    /// Changes the record if the pass is still this job's, and returns whether that is known to have happened.
    pub(super) async fn change_held(
        &self,
        record: &mut DayRecord,
        pass: &Pass,
        change: impl Fn(&mut DayRecord),
    ) -> Result<bool> {
        let if_held = |stored: &DayRecord| {
            let mut changed =
                stored.pass.as_ref().filter(|it| it.holder == pass.holder).map(|_| stored.clone())?;
            change(&mut changed);
            Some(changed)
        };
        self.change_record(record, if_held).await
    }

    /// As `Table::modify`, but it starts from `record` and so saves a read. It updates `record` to what is
    /// stored, and returns whether the change was made.
    async fn change_record(
        &self,
        record: &mut DayRecord,
        change: impl Fn(&DayRecord) -> Option<DayRecord>,
    ) -> Result<bool> {
        let mut backoff = self.control.backoff();
        while let Some(mut changed) = change(record) {
            let Err(error) = self.control.save(&mut changed).await else {
                *record = changed;
                return Ok(true);
            };
            if !error.is_condition_failed() {
                return Err(error.into());
            }
            // Without a record, the device was purged meanwhile.
            let Some(found) = error.found::<DayRecord>()? else { break };
            // After a timeout, the retry can fail only because the first attempt succeeded.
            let is_own = found == changed;
            *record = found;
            if is_own {
                return Ok(true);
            }
            backoff.pause_or(evenkeel_table::Error::Contended).await?;
        }
        Ok(false)
    }
}
