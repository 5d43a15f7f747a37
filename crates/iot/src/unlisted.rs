//! Days whose folder may hold objects that no record lists, so that a read must list the folder.
//!
//! Every day that version 0.1 archived is unlisted. The archiver still writes unlisted objects when a day's list
//! is full. Sealing puts all of a day in its list.

use evenkeel_archive::Day;
use evenkeel_shard::ShardTable;
use evenkeel_table::jobs::{DUE, due_lane};
use evenkeel_table::{Entity, Id, Stored};
use jiff::Timestamp;
use jiff::civil::Date;

use crate::hex64::Hex64;
use crate::{Iot, Result};

/// The mark on such a day, written before the first unlisted object.
#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "day", partition("device", device), sort("day", registration, date))]
#[entity(index(due = DUE, partition("compact", lane()), sort(compact_at)))]
pub(crate) struct UnlistedDay {
    pub device: Id,
    pub registration: Hex64,
    pub date: Date,
    /// About when an object was last added.
    pub marked_at: Timestamp,
    /// Set while the job has work to do on it.
    pub compact_at: Option<Timestamp>,
    #[entity(version)]
    pub version: u64,
}

impl UnlistedDay {
    pub fn day(&self) -> Day {
        Day { registration: self.registration.0, date: self.date }
    }

    fn lane(&self) -> u8 {
        due_lane(&self.device)
    }
}

/// A step of version 0.1's compactor. Its inputs and its output are in the day's folder, where the
/// next merge finds them, so all that is left to do is to delete it.
#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "step", partition("device", device), sort("step", registration, date, id))]
struct Step {
    device: Id,
    registration: Hex64,
    date: Date,
    id: Hex64,
}

impl Iot {
    pub(crate) async fn mark_unlisted(&self, device: &Id, day: Day) -> Result<()> {
        let (now, registration, date) = (self.now(), Hex64(day.registration), day.date);
        let mark = |stored: Option<UnlistedDay>| {
            let is_fresh = |day: &UnlistedDay| {
                now.duration_since(day.marked_at).unsigned_abs() < self.settings.grace / 4
            };
            if stored.as_ref().is_some_and(|day| day.compact_at.is_some() && is_fresh(day)) {
                return None;
            }
            let compact_at = stored.and_then(|day| day.compact_at).or(Some(self.after_grace(now)));
            Some(UnlistedDay {
                device: device.clone(),
                registration,
                date,
                marked_at: now,
                compact_at,
                version: 0,
            })
        };
        self.control.modify(UnlistedDay::key(device, registration, date), mark).await?;
        Ok(())
    }

    pub(crate) async fn delete_steps(&self, device: &Id, day: Day) -> Result<()> {
        let steps =
            self.control.all(Step::query(device).within(Hex64(day.registration)).within(day.date)).await?;
        self.control.delete_all(Vec::from_iter(steps.iter().map(Stored::primary_key))).await?;
        Ok(())
    }
}
