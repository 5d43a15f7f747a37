//! The items that control one sharded key. They share its item collection in the SHARD table.

use std::time::Duration;

use evenkeel_skew::{Heat, Reason, Width};
use evenkeel_table::jobs::{DUE, due_lane};
use evenkeel_table::{Entity, Expiry, Model, Schema};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::Family;
use crate::old_formats::Spans;
use crate::sources::SourceRecord;

/// A shard's number, from 0.
pub type Shard = u16;

/// The table that holds shard records. Applications may keep their own items beside them.
#[derive(Debug)]
pub struct ShardTable;

/// Its items say where rows are, so damage to one would hide them without a sign.
impl Schema for ShardTable {
    const CHECKSUM_ATTRIBUTE: Option<&str> = Some("checksum");
}

impl ShardTable {
    /// The entities that sharding keeps in it, from which to create it.
    pub fn model() -> Model<Self> {
        Model::of::<ShardRecord>().with::<SourceRecord>().with::<HeatCounter>().with::<Change>()
    }
}

/// Who sets a key's count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mode {
    /// It follows the load.
    #[default]
    Auto,
    /// It stays as it was set.
    Fixed,
}

/// A key without a stored record has one shard, in automatic mode.
#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = ShardTable, name = "shards", partition(family, key), sort("shards"))]
#[entity(index(due = DUE, partition("review", family, lane()), sort(review_at)))]
pub(crate) struct ShardRecord {
    pub family: String,
    pub key: String,
    pub count: u16,
    pub mode: Mode,
    pub changed_at: Timestamp,
    pub spans: Spans,
    /// The earliest time to ask whether retired shards are empty.
    pub probe_at: Timestamp,
    /// Set while there is a count to lower or a retired shard to forget.
    pub review_at: Option<Timestamp>,
    #[entity(version)]
    pub version: u64,
}

impl ShardRecord {
    pub fn initial(family: &Family, key: &str) -> Self {
        Self {
            family: family.name.into(),
            key: key.into(),
            count: 1,
            mode: Mode::Auto,
            changed_at: Timestamp::UNIX_EPOCH,
            spans: family.no_spans(),
            probe_at: Timestamp::UNIX_EPOCH,
            review_at: None,
            version: 0,
        }
    }

    pub fn width(&self) -> Width {
        Width { count: self.count, changed_at: since_epoch(self.changed_at) }
    }

    pub fn can_be_lowered(&self) -> bool {
        self.mode == Mode::Auto && self.count > 1
    }

    pub fn schedule_review(&mut self, hold: Duration, may_have_retired: bool) {
        let next_probe = may_have_retired.then_some(self.probe_at);
        self.review_at = if self.can_be_lowered() { Some(later(self.changed_at, hold)) } else { next_probe };
    }

    fn lane(&self) -> u8 {
        due_lane(&self.key)
    }
}

/// The sampled load on a key during one window, from the writers that used one count.
#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "heat", partition(family, key), sort("heat", window, count))]
#[non_exhaustive]
pub struct HeatCounter {
    /// The name of the key's [`Family`](crate::Family).
    pub family: String,
    /// The sharded key.
    pub key: String,
    /// The window's start.
    pub window: Timestamp,
    /// The shard count that these writers used.
    pub count: u16,
    /// An estimate of the write units offered.
    pub units: u64,
    /// The write units throttled. It can be too low, because a writer reports them only with its next sample.
    pub throttled: u64,
    pub(crate) samples: u64,
    pub(crate) first_at: Timestamp,
    pub(crate) last_at: Timestamp,
    #[entity(expiry = "show")]
    pub(crate) expires_at: Expiry,
}

impl HeatCounter {
    pub(crate) fn heat(&self) -> Heat {
        Heat {
            window: since_epoch(self.window),
            count: self.count,
            units: self.units,
            samples: self.samples,
            first_at: since_epoch(self.first_at),
            last_at: since_epoch(self.last_at),
        }
    }
}

/// One change of a key's count or mode.
#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "change", partition(family, key), sort("change", sequence))]
#[non_exhaustive]
pub struct Change {
    /// The name of the key's [`Family`](crate::Family).
    pub family: String,
    /// The sharded key.
    pub key: String,
    /// Orders the changes. It is the shard record's version, because writers' clocks may disagree.
    pub(crate) sequence: u64,
    /// When it was made, by the clock of whoever made it.
    pub at: Timestamp,
    /// The count before.
    pub from: u16,
    /// The count after.
    pub to: u16,
    /// The mode after.
    pub mode: Mode,
    /// Why it was made.
    pub reason: Reason,
    /// The write units a second that an automatic change rested on.
    pub rate: Option<u64>,
    #[entity(expiry = "hide")]
    pub(crate) expires_at: Expiry,
}

/// Everything that is stored about one key.
#[derive(Entity)]
pub(crate) enum Control {
    Record(ShardRecord),
    Sources(SourceRecord),
    Heat(HeatCounter),
    Change(Change),
}

pub(crate) fn since_epoch(time: Timestamp) -> Duration {
    time.as_duration().try_into().unwrap_or_default()
}

pub(crate) fn from_epoch(time: Duration) -> Timestamp {
    later(Timestamp::UNIX_EPOCH, time)
}

pub(crate) fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

pub(crate) fn day_of(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}
