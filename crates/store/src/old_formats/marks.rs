//! Marks on days whose folder may hold objects that no list names.
//!
//! Version 0.1 marked every day that it archived, and 0.2 a day whose list was full. Sealing such a day puts all
//! of it in its list. Until then, reads of it fail.

use std::time::Duration;

use evenkeel_archive::Day;
use evenkeel_shard::ShardTable;
use evenkeel_table::jobs::{DUE, due_lane};
use evenkeel_table::{Entity, Id, Stored};
use jiff::Timestamp;
use jiff::civil::Date;

use crate::hex64::Hex64;
use crate::settings::later;
use crate::{Iot, Result};

/// The mark on such a day, written before the first unlisted object.
#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "day", partition("device", device), sort("day", registration, date))]
#[entity(index(due = DUE, partition("compact", lane()), sort(compact_at)))]
pub(crate) struct DayItem {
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

impl DayItem {
    pub fn day(&self) -> Day {
        Day { registration: self.registration.0, date: self.date }
    }

    /// The day is migrated by a copy that begins at this time or later, when no more objects can be on their way.
    pub fn copy_due(&self, grace: Duration) -> Timestamp {
        later(self.marked_at, grace)
    }

    fn lane(&self) -> u8 {
        due_lane(&self.device)
    }
}

/// A step of version 0.1's compactor. Its inputs and its output are in the day's folder, where the
/// next merge finds them, so all that is left to do is to delete it.
#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "step", partition("device", device), sort("step", registration, date, id))]
struct StepItem {
    device: Id,
    registration: Hex64,
    date: Date,
    id: Hex64,
}

impl Iot {
    pub(crate) async fn delete_steps(&self, device: &Id, day: Day) -> Result<()> {
        let steps = self
            .control
            .all(StepItem::query(device).within(Hex64(day.registration)).within(day.date))
            .await?;
        self.control.delete_all(Vec::from_iter(steps.iter().map(Stored::primary_key))).await?;
        Ok(())
    }
}
