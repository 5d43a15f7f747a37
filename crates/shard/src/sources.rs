//! Which shards and classes of a key may hold rows, day by day.
//!
//! A **source** is one partition that a reader must query (a shard and a class), with the days on which it
//! may hold rows. An **extent** records that in some range of days the first so many shards may hold rows of
//! a class. Every stored row must lie in a source. A source that holds nothing only costs a query.
//!
//! After bursts on 16 shards in January and June, there are two extents, and March is read from one shard.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use evenkeel_table::{Entity, Item, Result, Stored};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::records::ShardRecord;
use crate::{Shard, ShardTable};

/// This keeps the item under 2 KB, however old the key is.
const MOST_EXTENTS: usize = 48;

/// One partition of a key, and days on which it may hold rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Source {
    /// Its shard's number.
    pub shard: Shard,
    /// See [`Sharded::class`](crate::Sharded::class).
    pub class: u8,
    /// The first and the last of those days, in UTC.
    pub days: RangeInclusive<Date>,
}

#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = ShardTable, name = "sources", partition(family, key), sort("sources"))]
pub(crate) struct SourceRecord {
    pub family: String,
    pub key: String,
    pub extents: Vec<Extent>,
    #[entity(version)]
    pub version: u64,
}

/// From the first day to the last, this many shards may hold rows of this class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(u8, Date, Date, u16)", into = "(u8, Date, Date, u16)")]
pub(crate) struct Extent {
    pub class: u8,
    pub first: Date,
    pub last: Date,
    pub shards: u16,
}

impl From<(u8, Date, Date, u16)> for Extent {
    fn from((class, first, last, shards): (u8, Date, Date, u16)) -> Self {
        Self { class, first, last, shards }
    }
}

impl From<Extent> for (u8, Date, Date, u16) {
    fn from(Extent { class, first, last, shards }: Extent) -> Self {
        (class, first, last, shards)
    }
}

impl Extent {
    pub fn source(self, shard: Shard) -> Source {
        Source { shard, class: self.class, days: self.first..=self.last }
    }

    fn joined(self, other: Self) -> Self {
        let (first, last) = (self.first.min(other.first), self.last.max(other.last));
        Self { first, last, shards: self.shards.max(other.shards), ..self }
    }

    /// The cost of replacing the two extents by one: how many pairs of a shard and a day it would cover that
    /// neither covers now, and that readers would query in vain. `None` if their classes differ.
    fn waste_of_joining(self, other: Self) -> Option<i64> {
        let size =
            |it: Self| (it.last.duration_since(it.first).as_hours() / 24 + 1).max(0) * i64::from(it.shards);
        let (first, last) = (self.first.max(other.first), self.last.min(other.last));
        let shared = Self { first, last, shards: self.shards.min(other.shards), ..self };
        (self.class == other.class)
            .then(|| size(self.joined(other)) + size(shared) - size(self) - size(other))
    }
}

impl SourceRecord {
    pub fn empty(family: &str, key: &str) -> Self {
        Self { family: family.into(), key: key.into(), extents: Vec::new(), version: 0 }
    }

    /// Shard 0 of class 0 is always read, so it needs no extent.
    pub fn covers(&self, shard: Shard, class: u8, day: Date) -> bool {
        let covers =
            |it: &Extent| it.class == class && shard < it.shards && (it.first..=it.last).contains(&day);
        (shard, class) == (0, 0) || self.extents.iter().any(covers)
    }

    /// Adds an extent, and joins it with others where that costs nothing. If there are then too many, it
    /// joins the two neighbours that cost least. Joining only ever covers more, so it hides no row.
    pub fn add(&mut self, mut new: Extent) {
        if (new.class, new.shards) == (0, 1) {
            return;
        }
        while let Some(free) = self.extents.iter().position(|old| old.waste_of_joining(new) == Some(0)) {
            new = new.joined(self.extents.remove(free));
        }
        self.extents.insert(self.extents.partition_point(|old| *old < new), new);
        if self.extents.len() > MOST_EXTENTS {
            let waste = |(at, pair): (usize, &[Extent])| Some((pair[0].waste_of_joining(pair[1])?, at));
            if let Some((_, at)) = self.extents.windows(2).enumerate().filter_map(waste).min() {
                let next = self.extents.remove(at + 1);
                self.extents[at] = self.extents[at].joined(next);
            }
        }
    }
}

/// A key's records, as one read gave them.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(crate) record: ShardRecord,
    pub(crate) sources: SourceRecord,
    pub(crate) neighbours: Vec<Item>,
}

impl Layout {
    /// Whether writers use more than one shard.
    pub fn is_sharded(&self) -> bool {
        self.record.count > 1
    }

    /// The application's own items of this type, whose sort keys start with `sources#`. They come with the
    /// key's records at no extra cost, as long as all of them together stay under 4 KB.
    pub fn neighbours<E: Stored<Table = ShardTable>>(&self) -> Result<Vec<E>> {
        self.neighbours.iter().filter_map(|item| E::from_item(item.clone()).transpose()).collect()
    }

    /// Every source that may hold rows of these days, with its own days cut down to them. Two sources of the
    /// same partition never overlap, so no row is read twice.
    pub fn sources_on(&self, days: &RangeInclusive<Date>) -> Vec<Source> {
        let always = Source { shard: 0, class: 0, days: days.clone() };
        let extents = self.sources.extents.iter().flat_map(|it| (0..it.shards).map(|shard| it.source(shard)));
        let mut by_start = BTreeMap::new();
        for Source { shard, class, days: own } in [always].into_iter().chain(extents) {
            let (first, last) = (*own.start().max(days.start()), *own.end().min(days.end()));
            if first <= last {
                let known = by_start.entry((shard, class, first)).or_insert(last);
                *known = last.max(*known);
            }
        }

        let mut sources = Vec::<Source>::new();
        for ((shard, class, first), last) in by_start {
            let continues = |it: &&mut Source| {
                (it.shard, it.class) == (shard, class)
                    && it.days.end().tomorrow().ok().is_none_or(|next| first <= next)
            };
            match sources.last_mut().filter(continues) {
                Some(source) => source.days = *source.days.start()..=last.max(*source.days.end()),
                None => sources.push(Source { shard, class, days: first..=last }),
            }
        }
        sources
    }

    /// The shards that writers no longer use, and that may still hold rows.
    pub(crate) fn retired(&self) -> Range<Shard> {
        self.record.count..self.sources.extents.iter().map(|extent| extent.shards).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use evenkeel_table::item_size;
    use jiff::ToSpan;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn day(number: i32) -> Date {
        jiff::civil::date(2026, 1, 1) + number.days()
    }

    fn layout(writes: &[(u8, i32, u16)]) -> Layout {
        let mut sources = SourceRecord::empty("device", &"d".repeat(128));
        for &(class, number, shards) in writes {
            sources.add(Extent { class, first: day(number), last: day(number), shards });
        }
        Layout {
            record: ShardRecord::initial(&crate::Family::of_table_keys("device"), "d"),
            sources,
            neighbours: Vec::new(),
        }
    }

    #[test]
    fn years_of_steady_writing_and_some_bursts_stay_apart() {
        let steady = (0..2_000).map(|number| (8, number, 1));
        let bursts = (0..30).flat_map(|burst| [4, 16, 64].map(|shards| (2, burst * 60, shards)));
        let layout = layout(&Vec::from_iter(steady.chain(bursts)));
        assert_eq!(layout.sources.extents.len(), 31);
        assert_eq!([30, 60].map(|number| layout.sources_on(&(day(number)..=day(number))).len()), [2, 66]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::with_cases(40) })]

        #[test]
        fn whatever_was_registered_is_read_once_and_the_record_stays_small(
            writes in prop::collection::vec((0..4_u8, 0..150, 1..9_u16), 0..200),
            (from, to) in (0..80, 60..150),
        ) {
            let layout = layout(&writes);
            prop_assert!(item_size(&layout.sources.to_item().unwrap()) < 2_048);
            let sources = layout.sources_on(&(day(from)..=day(to)));
            for (class, number, shards) in writes {
                for shard in 0..shards {
                    prop_assert!(layout.sources.covers(shard, class, day(number)));
                    let holds = |it: &&Source| (it.shard, it.class) == (shard, class) && it.days.contains(&day(number));
                    prop_assert_eq!(sources.iter().filter(holds).count(), usize::from((from..=to).contains(&number)));
                }
            }
        }
    }
}
