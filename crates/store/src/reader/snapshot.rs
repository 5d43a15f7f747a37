//! A **snapshot** is what a read looks up before it fetches any readings: the DynamoDB partitions to query, the
//! open days, the pending deletions, and each day's S3 objects.
//!
//! The order of these look-ups keeps reads correct without a transaction. The compactor first updates a day's
//! record, and only then closes the day or drops a pending deletion. A snapshot reads in the opposite order:
//! the openings and deletions first, the days' records second. So if it sees a day closed, it also sees the
//! objects of the copy that closed it. If it sees no deletion pending, it sees objects without the deleted
//! readings.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use evenkeel_archive::{Day, Listed};
use evenkeel_series::{Position, Tombstones, Window, day_ends};
use evenkeel_shard::Layout;
use jiff::Timestamp;
use jiff::civil::Date;

use crate::day::{DayList, ListOrMark, parse_all};
use crate::day_items::DayItems;
use crate::deletion::GenerationItem;
use crate::openings::Openings;
use crate::{Device, Iot, Result};

/// The work budget of a snapshot.
const MOST_DAYS: usize = 1_100;

pub(crate) struct Snapshot {
    /// `None` leaves DynamoDB out.
    pub layout: Option<Arc<Layout>>,
    /// Items of DynamoDB that may have arrived later than this are left out.
    pub arrived_by: Timestamp,
    /// The device's generation, and the deletions up to it that still have something to hide.
    pub generation: u32,
    pub tombstones: Tombstones,
    /// The days that have objects, in the window's direction.
    pub days: Vec<DaySnapshot>,
    /// The days that are read from S3 alone.
    pub sealed: BTreeSet<Date>,
    /// Set if the snapshot stopped before the window's end: the last position that it covers. A read must stop
    /// there, because the objects of further days are unknown.
    pub horizon: Option<Position>,
}

pub(crate) struct DaySnapshot {
    pub day: Day,
    pub objects: Vec<Listed>,
    /// Whether an earlier release left objects that `objects` lacks. It then cannot be read.
    pub needs_upgrade: bool,
    pub is_sealed: bool,
    pub totals: Option<Bytes>,
    /// Whether its objects, and so its counts and rollups, may have readings that are deleted.
    pub has_deleted: bool,
}

impl Snapshot {
    /// For a read of objects that the caller names, and of nothing in DynamoDB.
    pub fn of_objects(generation: u32, tombstones: Tombstones) -> Self {
        let (days, sealed) = Default::default();
        Self { layout: None, arrived_by: Timestamp::MAX, generation, tombstones, days, sealed, horizon: None }
    }
}

impl DaySnapshot {
    pub fn of_objects(day: Day, objects: Vec<Listed>) -> Self {
        Self { day, objects, needs_upgrade: false, is_sealed: false, totals: None, has_deleted: false }
    }

    fn of(
        device: &Device,
        items: &[ListOrMark],
        openings: &Openings,
        tombstones: &Tombstones,
        grace: Duration,
    ) -> Result<Self> {
        let day = device.day(items[0].date());
        let record =
            items.iter().find_map(|item| if let ListOrMark::Record(it) = item { Some(it) } else { None });
        let is_unlisted = |item: &ListOrMark| match item {
            ListOrMark::Unlisted(mark) => {
                !record.is_some_and(|record| record.has_copy_since(mark.copy_due(grace)))
            }
            ListOrMark::Record(_) => false,
        };
        let needs_upgrade = items.iter().any(is_unlisted);
        let is_closed = !needs_upgrade && openings.term_of(day.date).is_none();
        let objects = parse_all(day, record.map_or(&[], |record| &record.objects))?;
        Ok(Self {
            day,
            has_deleted: objects.iter().any(|listed| tombstones.touch(listed.bounds())),
            objects,
            needs_upgrade,
            is_sealed: is_closed && record.is_some_and(|record| record.is_whole()),
            totals: record.and_then(DayList::intact_totals).cloned(),
        })
    }

    /// The fewest readings that it can have in the window.
    pub fn fewest_in(&self, window: Window) -> u64 {
        let is_inside =
            |it: &&Listed| <[_; 2]>::from(it.object().range()).iter().all(|end| window.contains(*end));
        let counts = self.objects.iter().filter(is_inside).filter_map(Listed::readings);
        match (self.has_deleted, self.is_sealed) {
            (true, _) => 0,
            (false, true) => counts.sum(),
            (false, false) => counts.max().unwrap_or(0),
        }
    }

    /// The most readings that its objects can hold.
    pub fn most(&self) -> u64 {
        let counts = self.objects.iter().map(|listed| listed.readings().unwrap_or(u64::MAX));
        counts.fold(if self.needs_upgrade { u64::MAX } else { 0 }, u64::saturating_add)
    }
}

impl Iot {
    /// Those of these UTC days that are sealed, so that their readings are read from S3 alone. Oldest first.
    pub async fn sealed_days(&self, device: &Device, days: RangeInclusive<Date>) -> Result<Vec<Date>> {
        let layout = self.shards.layout(device.id.as_str()).await?;
        let (openings, tombstones) =
            (Openings::of(&device.id, &layout)?, GenerationItem::of(device, &layout)?.tombstones());
        let mut sealed = Vec::new();
        let items = self.control.all(ListOrMark::between(device, *days.start(), *days.end())).await?;
        for items in items.chunk_by(|a, b| a.date() == b.date()) {
            let day = DaySnapshot::of(device, items, &openings, &tombstones, self.settings.grace)?;
            sealed.extend(day.is_sealed.then_some(day.day.date));
        }
        Ok(sealed)
    }

    /// Snapshots the window from its start. `more_days` says how many more are wanted, given those so far.
    pub(crate) async fn snapshot(
        &self,
        device: &Device,
        window: Window,
        more_days: impl Fn(&[DaySnapshot]) -> usize,
    ) -> Result<Snapshot> {
        self.snapshot_with(device, self.shards.layout(device.id.as_str()).await?, window, more_days).await
    }

    /// The same, for a caller that has just read the layout.
    pub(crate) async fn snapshot_with(
        &self,
        device: &Device,
        layout: Arc<Layout>,
        window: Window,
        more_days: impl Fn(&[DaySnapshot]) -> usize,
    ) -> Result<Snapshot> {
        let openings = Openings::of(&device.id, &layout)?;
        let record = GenerationItem::of(device, &layout)?;
        let (tombstones, mut reader) = (record.tombstones(), DayItems::new(&self.control, device, window));

        let (mut days, mut budget) = (Vec::new(), MOST_DAYS);
        while !reader.is_done() {
            let wanted = more_days(&days).min(budget);
            if wanted == 0 {
                break;
            }
            for items in reader.fetch(wanted).await?.chunk_by(|a, b| a.date() == b.date()) {
                let day = DaySnapshot::of(device, items, &openings, &tombstones, self.settings.grace)?;
                budget -= 1;
                days.push(day);
                if budget == 0 {
                    break;
                }
            }
        }
        let horizon = days.last().filter(|_| budget == 0 || !reader.is_done()).map(|furthest| {
            let (first, last) = day_ends(furthest.day.date);
            window.near_end(last, first)
        });
        let sealed = days.iter().filter(|day| day.is_sealed).map(|day| day.day.date).collect();
        Ok(Snapshot {
            layout: Some(layout),
            arrived_by: Timestamp::MAX,
            generation: record.generation,
            tombstones,
            days,
            sealed,
            horizon: horizon.filter(|end| window.contains(*end)),
        })
    }
}
