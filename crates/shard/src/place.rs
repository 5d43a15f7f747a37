//! Chooses each row's shard, and records where that is before anything is written there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_table::{Error, Result, write_units};
use jiff::ToSpan;
use jiff::civil::Date;
use sha2::{Digest, Sha256};

use crate::records::day_of;
use crate::sources::{Extent, Layout, SourceRecord};
use crate::{Shard, Sharded, Shards};

/// A key that wrote to its one shard yesterday too is recorded for this many more days. That saves a write on most days,
/// and costs readers an empty query on a few.
const DAYS_AHEAD: i32 = 6;

/// A row that is still to be stored.
pub(crate) struct Pending<E> {
    pub row: E,
    pub units: u64,
    /// The row goes to shard `seat % count`. The seat starts as a hash of the row's key, so a resent row
    /// overwrites its first copy while the count is unchanged. A throttle adds 1, which tries the next shard.
    pub seat: u64,
    shard: Shard,
    day: Date,
}

impl<E: Sharded> Pending<E> {
    pub fn new(mut row: E) -> Result<Self> {
        row.set_shard(0);
        let key = row.primary_key();
        let hash = Sha256::digest([key.partition(), key.sort().unwrap_or_default()].concat());
        let seat = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]).into();
        let units = write_units(&row.to_item()?).into();
        Ok(Self { units, seat, shard: 0, day: day_of(row.time()), row })
    }

    /// Of two rows with one key, it keeps the later.
    pub fn distinct(rows: Vec<E>) -> Result<Vec<Self>> {
        let mut by_key = BTreeMap::new();
        for row in rows {
            let pending = Self::new(row)?;
            let key = pending.row.primary_key();
            by_key.insert((key.partition().to_owned(), key.sort().map(str::to_owned)), pending);
        }
        Ok(by_key.into_values().collect())
    }
}

impl Shards {
    /// Makes readers look at these shards, classes and days, for rows whose records were lost.
    pub async fn register(&self, key: &str, places: &[(Shard, u8, Date)]) -> Result<()> {
        let add = |stored: Option<SourceRecord>| {
            let mut sources = stored.unwrap_or_else(|| SourceRecord::empty(self.family.name, key));
            let before = sources.clone();
            for &(shard, class, day) in places.iter().filter(|it| !before.covers(it.0, it.1, it.2)) {
                sources.add(Extent { class, first: day, last: day, shards: shard.saturating_add(1) });
            }
            (sources != before).then_some(sources)
        };
        self.table.modify(SourceRecord::key(self.family.name, key), add).await.map(drop)
    }

    /// One attempt. It goes by the `known` layout if that has one shard, and else by a recent one. Returns the layout
    /// that then covers the rows.
    pub(crate) async fn place<E: Sharded>(
        &self,
        key: &str,
        known: Option<Arc<Layout>>,
        rows: &mut [Pending<E>],
    ) -> Result<Arc<Layout>> {
        let layout = match known.filter(|layout| !layout.is_sharded()) {
            Some(layout) => layout,
            None => self.recent_layout(key).await?,
        };
        for row in rows.iter_mut() {
            row.shard = (row.seat % u64::from(layout.record.count.max(1))) as Shard;
            row.row.set_shard(row.shard);
        }
        let is_new = |row: &&Pending<E>| !layout.sources.covers(row.shard, row.row.class(), row.day);
        let new: BTreeSet<_> = rows.iter().filter(is_new).map(|row| (row.row.class(), row.day)).collect();
        if new.is_empty() {
            return Ok(layout);
        }
        // Boxed, because it is large and rare, and a writer of many keys holds one of these calls for each.
        match Box::pin(self.add_extents(Layout::clone(&layout), new)).await {
            Err(error) if error.is_condition_failed() => Err(Error::Contended),
            outcome => outcome.map(Arc::new),
        }
    }

    async fn add_extents(&self, mut layout: Layout, new: BTreeSet<(u8, Date)>) -> Result<Layout> {
        // Any shard may get the next row, so one write registers them all.
        let (shards, today) = (layout.record.count.max(1), day_of(self.table.now()));
        for (class, day) in new {
            let is_steady =
                shards == 1 && day == today && layout.sources.covers(0, class, day.saturating_sub(1.day()));
            let last = if is_steady { day.saturating_add(DAYS_AHEAD.days()) } else { day };
            layout.sources.add(Extent { class, first: day, last, shards });
        }
        match layout.record.spans == self.family.no_spans() {
            true => self.write(&layout.record.key, self.table.once().save(&mut layout.sources)).await?,
            false => self.save(&self.table.once(), layout.clone()).await?,
        }
        Ok(layout)
    }
}
