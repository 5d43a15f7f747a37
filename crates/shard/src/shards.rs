//! One family of sharded keys: their records, read, cached and set by hand.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use evenkeel_ambient::Cache;
use evenkeel_skew::{Meter, Policy, Reason};
use evenkeel_table::{Error, Expiry, Result, Stored, Table, Throttle, Transaction};
use jiff::Timestamp;

use crate::records::{Control, ShardRecord, later};
use crate::sources::{Layout, SourceRecord};
use crate::{Change, HeatCounter, Mode, ShardTable};

const CACHED_KEYS: u64 = 10_000;
const METER_LIFETIME: Duration = Duration::from_secs(600);
const HISTORY_LIFETIME: Duration = Duration::from_secs(30 * 86_400);
/// After a count changes, a retired shard keeps its span for at least this long, because a writer may still
/// be using the old count. It is many times the sum of the cache's lifetime, the longest request, an index's
/// lag and the skew between clocks.
const SPAN_GRACE: Duration = Duration::from_secs(15 * 60);
const RECENT_CHANGES: usize = 50;

/// A kind of sharded key, such as devices. Its name starts the partition key of each such key's records.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    pub(crate) name: &'static str,
    /// The throttle that more shards can cure.
    pub(crate) own_throttle: Throttle,
    pub(crate) has_classes: bool,
}

impl Family {
    /// The shard is part of the table's partition key.
    pub const fn of_table_keys(name: &'static str) -> Self {
        Self { name, own_throttle: Throttle::TableKeyRange, has_classes: false }
    }

    /// The shard is part of an index's partition key.
    pub const fn of_index_keys(name: &'static str) -> Self {
        Self { name, own_throttle: Throttle::IndexKeyRange, has_classes: false }
    }

    /// Each shard has a partition for each [class](crate::Sharded::class) of row. Read such a key
    /// through [`Shards::sources`], and review it with [`Shards::review_sources`].
    #[must_use]
    pub const fn with_classes(self) -> Self {
        Self { has_classes: true, ..self }
    }
}

/// A key's count and mode, and its latest changes, newest first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShardState {
    /// How many shards writers use now.
    pub count: u16,
    /// Who sets that count.
    pub mode: Mode,
    /// At most 50 changes, of the last 30 days.
    pub changes: Vec<Change>,
}

/// Spreads writes and merges reads for one [`Family`]. Make one for the process; clones share caches.
#[derive(Clone)]
pub struct Shards {
    pub(crate) table: Table<ShardTable>,
    pub(crate) family: Family,
    pub(crate) policy: Policy,
    layouts: Cache<String, Arc<Layout>>,
    pub(crate) meters: Cache<String, Arc<Mutex<Meter>>>,
}

impl Shards {
    /// `table` holds the keys' records. It needs the index [`DUE`](evenkeel_table::jobs::DUE), and TTL on `expires_at`.
    pub fn new(table: Table<ShardTable>, family: Family, policy: Policy) -> Self {
        let clock = &table.ambient().clock;
        let weight = |it: &Arc<Layout>| 1 + (it.record.spans.len() + it.sources.extents.len()) as u32 / 16;
        let layouts = Cache::new(CACHED_KEYS, weight, Policy::CACHE_LIFETIME, clock.clone());
        let meters = Cache::new(CACHED_KEYS, |_| 1, METER_LIFETIME, clock.clone());
        Self { table, family, policy, layouts, meters }
    }

    /// The limits that it decides within.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The key's count and mode now, and how they came to be.
    pub async fn state(&self, key: &str) -> Result<ShardState> {
        let changes = self.table.first(Change::query(self.family.name, key).descending(), RECENT_CHANGES);
        let (layout, changes) = futures::try_join!(self.layout(key), changes)?;
        Ok(ShardState { count: layout.record.count, mode: layout.record.mode, changes })
    }

    /// The key's heat counters from `since` on, oldest first.
    pub async fn heat(&self, key: &str, since: Timestamp) -> Result<Vec<HeatCounter>> {
        self.table.all(HeatCounter::query(self.family.name, key).since(since)).await
    }

    /// Sets the mode, and the count if one is given. Other processes follow within two seconds, unless
    /// they keep the key's [`FirstShard`](crate::FirstShard).
    pub async fn set(&self, key: &str, mode: Mode, count: Option<u16>) -> Result<()> {
        let cap = self.policy.cap();
        if count.is_some_and(|count| !(1..=cap).contains(&count)) {
            return Err(Error::Invalid(format!("count: must be 1 to {cap}")));
        }
        let mut backoff = self.table.backoff();
        loop {
            let record = &self.layout(key).await?.record;
            let count = count.unwrap_or(record.count);
            if (record.count, record.mode) == (count, mode) {
                return Ok(());
            }
            match self.change(&self.table, record, count, mode, Reason::Manual, None).await {
                Err(error) if error.is_condition_failed() => backoff.pause_or(Error::Contended).await?,
                outcome => return outcome,
            }
        }
    }

    /// Gives the key's records a checksum, if an earlier release wrote them without one.
    pub async fn add_checksums(&self, key: &str) -> Result<()> {
        self.table.patch(ShardRecord::key(self.family.name, key), |stored| stored).await?;
        self.table.patch(SourceRecord::key(self.family.name, key), |stored| stored).await.map(drop)
    }

    /// Drops this process's copy of the key's records, after a change to one of their [neighbours](Layout::neighbours).
    pub fn forget(&self, key: &str) {
        self.layouts.forget(&key.to_owned());
    }

    /// The key's records as they are now.
    pub async fn layout(&self, key: &str) -> Result<Arc<Layout>> {
        let (read_at, family) = (self.table.now(), self.family.name);
        let mut layout = self.layout_of(ShardRecord::initial(family, key));
        if self.family.has_classes {
            // The items have adjacent sort keys, so one query reads them all, usually for one read unit.
            let all =
                ShardRecord::query(family, key).collection::<Control>().since("shards").through("sources");
            for item in self.table.items(all).await? {
                match Control::from_item(item.clone())? {
                    Some(Control::Record(record)) => layout.record = record,
                    Some(Control::Sources(sources)) => layout.sources = sources,
                    _ => layout.neighbours.push(item),
                }
            }
        } else if let Some(record) = self.table.get(ShardRecord::key(family, key)).await? {
            layout.record = record;
        }
        Ok(self.remember(layout, read_at))
    }

    /// The records as they were at most [`Policy::CACHE_LIFETIME`] ago. Only writers may use this: a reader
    /// with an old copy could miss a shard that has just received rows.
    pub async fn recent_layout(&self, key: &str) -> Result<Arc<Layout>> {
        match self.layouts.get(&key.to_owned()) {
            Some(layout) => Ok(layout),
            None => self.layout(key).await,
        }
    }

    pub(crate) fn layout_of(&self, record: ShardRecord) -> Layout {
        Layout { sources: SourceRecord::empty(self.family.name, &record.key), record, neighbours: Vec::new() }
    }

    /// Writes a new count or mode with its history item, if the record is still as it was read.
    pub(crate) async fn change(
        &self,
        table: &Table<ShardTable>,
        record: &ShardRecord,
        count: u16,
        mode: Mode,
        reason: Reason,
        rate: Option<f64>,
    ) -> Result<()> {
        let now = table.now();
        let change = Change {
            family: record.family.clone(),
            key: record.key.clone(),
            sequence: record.version,
            at: now,
            from: record.count,
            to: count,
            mode,
            reason,
            rate: rate.map(|rate| rate.round() as u64),
            expires_at: Expiry::after(now, HISTORY_LIFETIME),
        };
        self.save(table, self.changed(record, count, mode, now), Some(&change)).await?;
        tracing::info!(
            family = change.family,
            key = change.key,
            from = change.from,
            to = count,
            ?reason,
            "shards changed"
        );
        let metrics = &table.ambient().metrics;
        metrics.count("ShardRaises", usize::from(count > record.count));
        metrics.count("ShardLowerings", usize::from(count < record.count));
        Ok(())
    }

    pub(crate) fn changed(
        &self,
        record: &ShardRecord,
        count: u16,
        mode: Mode,
        now: Timestamp,
    ) -> ShardRecord {
        let probe_at = later(now, SPAN_GRACE);
        let mut changed = ShardRecord { count, mode, changed_at: now, probe_at, ..record.clone() };
        // With classes, a slow writer may still add an extent for the old count. So a review is always
        // scheduled, even if no shard looks retired now.
        let may_have_retired = self.family.has_classes || changed.retired().next().is_some();
        changed.schedule_review(self.policy.hold(), may_have_retired);
        changed
    }

    /// Saves the record if its version is unchanged. Whether or not that succeeds, the cached copy is
    /// replaced or dropped.
    pub(crate) async fn save(
        &self,
        table: &Table<ShardTable>,
        mut record: ShardRecord,
        history: Option<&Change>,
    ) -> Result<()> {
        let (now, write) = (table.now(), table.save(&mut record));
        let outcome = match history {
            Some(change) => Transaction::new().with("record", write).with("history", table.put(change)).await,
            None => write.await,
        };
        let key = record.key.clone();
        let stored = outcome.as_ref().map_or_else(Error::found, |()| Ok(Some(record)))?;
        // With classes, drop the cached copy. Its extents may since have been narrowed by a review, and a
        // writer that combined them with the new count could put rows where readers no longer look.
        match stored.filter(|_| !self.family.has_classes) {
            Some(record) => drop(self.remember(self.layout_of(record), now)),
            None => self.forget(&key),
        }
        outcome
    }

    fn remember(&self, layout: Layout, read_at: Timestamp) -> Arc<Layout> {
        let layout = Arc::new(layout);
        self.layouts.insert(layout.record.key.clone(), layout.clone(), read_at);
        layout
    }
}
