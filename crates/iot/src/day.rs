//! What the SHARD table knows about a device's archive.

use evenkeel_archive::{Day, Object};
use evenkeel_shard::{DUE, ShardTable, due_lane};
use evenkeel_table::{Entity, Id};
use jiff::Timestamp;
use jiff::civil::Date;

use crate::tag::Tag;

/// A day that may have objects in S3. It is written before the first of them.
#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "day", partition("device", device), sort("day", registration, date))]
#[entity(index(due = DUE, partition("compact", lane()), sort(compact_at)))]
pub(crate) struct ArchivedDay {
    pub device: Id,
    pub registration: Tag,
    pub date: Date,
    /// About when an object was last added.
    pub marked_at: Timestamp,
    /// Set while there may be objects to merge or delete. A compactor's lease is this time, moved
    /// ahead under the version lock.
    pub compact_at: Option<Timestamp>,
    #[entity(version)]
    pub version: u64,
}

impl ArchivedDay {
    pub fn day(&self) -> Day {
        Day { registration: self.registration.0, date: self.date }
    }

    fn lane(&self) -> u8 {
        due_lane(&self.device)
    }
}

/// One step of a compaction. It is recorded before its output is written, so that a compactor that
/// dies is followed by one that writes the same output.
#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "step", partition("device", device), sort("step", registration, date, id))]
pub(crate) struct Step {
    pub device: Id,
    pub registration: Tag,
    pub date: Date,
    pub id: Tag,
    pub inputs: Vec<String>,
    /// Set once the output is in S3.
    pub delete_at: Option<Timestamp>,
}

impl Step {
    pub fn objects(&self) -> Vec<Object> {
        let day = Day { registration: self.registration.0, date: self.date };
        self.inputs.iter().filter_map(|name| Object::parse(day, name)).collect()
    }
}
