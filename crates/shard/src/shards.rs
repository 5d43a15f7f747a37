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
/// After a count changes, a retired shard is read for at least this long, because a writer may still
/// be using the old count. It is many times the sum of the cache's lifetime, the longest request, an index's
/// lag and the skew between clocks.
const RETIRED_GRACE: Duration = Duration::from_secs(15 * 60);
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
        let weight = |it: &Arc<Layout>| 1 + it.sources.extents.len() as u32 / 16;
        let layouts = Cache::new(CACHED_KEYS, weight, Policy::CACHE_LIFETIME, clock.clone());
        let meters = Cache::new(CACHED_KEYS, |_| 1, METER_LIFETIME, clock.clone());
        // A stale record would hide rows.
        Self { table: table.consistent(), family, policy, layouts, meters }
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

    /// Whether each key has one shard, in automatic mode. They are read in batches.
    pub async fn are_unsharded(&self, keys: &[&str]) -> Result<Vec<bool>> {
        let records = self
            .table
            .get_all(Vec::from_iter(keys.iter().map(|key| ShardRecord::key(self.family.name, key))))
            .await?;
        Ok(records
            .iter()
            .map(|record| record.as_ref().is_none_or(|it| (it.count, it.mode) == (1, Mode::Auto)))
            .collect())
    }

    /// The key's heat counters from `since` on, oldest first.
    pub async fn heat(&self, key: &str, since: Timestamp) -> Result<Vec<HeatCounter>> {
        self.table.all(HeatCounter::query(self.family.name, key).since(since)).await
    }

    /// Sets the mode, and the count if one is given. Other processes follow within two seconds, unless
    /// they [keep its layout](crate::KeyRows::layout).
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

    /// Drops this process's copy of the key's records, after a change to one of their [neighbours](Layout::neighbours).
    pub fn forget(&self, key: &str) {
        self.layouts.forget(&key.to_owned());
    }

    /// The key's records as they are now.
    pub async fn layout(&self, key: &str) -> Result<Arc<Layout>> {
        let (read_at, family) = (self.table.now(), self.family.name);
        let (record, sources) = (ShardRecord::initial(&self.family, key), SourceRecord::empty(family, key));
        let mut layout = Layout { record, sources, neighbours: Vec::new() };
        // The items have adjacent sort keys, so one query reads them all, usually for one read unit.
        let all = ShardRecord::query(family, key).collection::<Control>().since("shards").through("sources");
        for item in self.table.items(all).await? {
            match Control::from_item(item.clone())? {
                Some(Control::Record(record)) => layout.record = record,
                Some(Control::Sources(sources)) => layout.sources = sources,
                _ => layout.neighbours.push(item),
            }
        }
        layout.read_spans_as_extents();
        let layout = Arc::new(layout);
        self.layouts.insert(key.into(), layout.clone(), read_at);
        Ok(layout)
    }

    /// The records of many keys, read in batches and without their neighbours. A key's two items are not read in order,
    /// so these serve only as [`KeyRows::layout`](crate::KeyRows::layout).
    pub async fn layouts(&self, keys: &[&str]) -> Result<Vec<Layout>> {
        let family = self.family.name;
        let (records, sources) = futures::try_join!(
            self.table.get_all(keys.iter().map(|key| ShardRecord::key(family, key))),
            self.table.get_all(keys.iter().map(|key| SourceRecord::key(family, key))),
        )?;
        let layouts = keys.iter().zip(records).zip(sources).map(|((key, record), sources)| {
            let record = record.unwrap_or_else(|| ShardRecord::initial(&self.family, key));
            let sources = sources.unwrap_or_else(|| SourceRecord::empty(family, key));
            let mut layout = Layout { record, sources, neighbours: Vec::new() };
            layout.read_spans_as_extents();
            layout
        });
        Ok(layouts.collect())
    }

    /// The records as they were at most [`Policy::CACHE_LIFETIME`] ago. Only writers may use this: a reader
    /// with an old copy could miss a shard that has just received rows.
    pub async fn recent_layout(&self, key: &str) -> Result<Arc<Layout>> {
        match self.layouts.get(&key.to_owned()) {
            Some(layout) => Ok(layout),
            None => self.layout(key).await,
        }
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
        let mut changed = self.changed(record, count, mode, now);
        let both =
            Transaction::new().with("record", table.save(&mut changed)).with("history", table.put(&change));
        self.write(&record.key, both).await?;
        let Change { family, key, from, to, .. } = change;
        tracing::info!(family, key, from, to, ?reason, "shards changed");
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
        let probe_at = later(now, RETIRED_GRACE);
        let mut changed = ShardRecord { count, mode, changed_at: now, probe_at, ..record.clone() };
        // A slow writer may still add an extent for the old count, so some shard may turn out to be retired.
        changed.schedule_review(self.policy.hold(), true);
        changed
    }

    /// Saves the extents together with the shard record, if neither has changed since it was read.
    pub(crate) async fn save(&self, table: &Table<ShardTable>, mut layout: Layout) -> Result<()> {
        layout.record.spans = self.family.no_spans();
        let (record, sources) = (table.save(&mut layout.record), table.save(&mut layout.sources));
        self.write(&layout.record.key, Transaction::new().with("record", record).with("sources", sources))
            .await
    }

    /// Runs a write to the key's records, and drops the cached copy whether or not it succeeds. A writer that
    /// combined a new count with old extents could put rows where readers no longer look.
    pub(crate) async fn write(
        &self,
        key: &str,
        write: impl IntoFuture<Output = Result<()>, IntoFuture: Send> + Send,
    ) -> Result<()> {
        let outcome = write.await;
        self.forget(key);
        outcome
    }
}
