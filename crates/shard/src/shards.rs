//! One family of sharded keys: their records, read, cached and set by hand.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use evenkeel_skew::{Meter, Policy, Reason};
use evenkeel_table::{Cache, Error, Expiry, Result, Stored, Table, Throttle, Transaction};
use jiff::Timestamp;

use crate::records::{Control, ShardRecord, later};
use crate::{Change, HeatCounter, Mode, ShardTable};

const CACHED_KEYS: u64 = 10_000;
const METER_LIFETIME: Duration = Duration::from_secs(600);
const HISTORY_LIFETIME: Duration = Duration::from_secs(30 * 86_400);
/// How long after a change some writer might still act on the count before it. It covers the cache,
/// the longest request, a lagging index and skewed clocks, many times over.
const SPAN_GRACE: Duration = Duration::from_secs(15 * 60);
const RECENT_CHANGES: usize = 50;

/// A kind of sharded key. Its name starts the partition key of each one's records.
#[derive(Clone, Copy, Debug)]
pub struct Family {
    pub(crate) name: &'static str,
    /// The throttle that more shards can cure.
    pub(crate) own_throttle: Throttle,
}

impl Family {
    /// The shard is part of the table's partition key.
    pub const fn of_table_keys(name: &'static str) -> Self {
        Self { name, own_throttle: Throttle::TableKeyRange }
    }

    /// The shard is part of an index's partition key.
    pub const fn of_index_keys(name: &'static str) -> Self {
        Self { name, own_throttle: Throttle::IndexKeyRange }
    }
}

/// A key's count and mode, and its latest changes, newest first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShardState {
    pub count: u16,
    pub mode: Mode,
    pub changes: Vec<Change>,
}

/// Spreads writes and merges reads for one [`Family`]. Make one for the process; clones share caches.
#[derive(Clone)]
pub struct Shards {
    pub(crate) table: Table<ShardTable>,
    pub(crate) family: Family,
    pub(crate) policy: Policy,
    records: Cache<String, Arc<ShardRecord>>,
    pub(crate) meters: Cache<String, Arc<Mutex<Meter>>>,
}

impl Shards {
    pub fn new(table: Table<ShardTable>, family: Family, policy: Policy) -> Self {
        let clock = &table.ambient().clock;
        let weight = |record: &Arc<ShardRecord>| 1 + record.spans.len() as u32 / 16;
        let records = Cache::new(CACHED_KEYS, weight, Policy::CACHE_LIFETIME, clock.clone());
        let meters = Cache::new(CACHED_KEYS, |_| 1, METER_LIFETIME, clock.clone());
        Self { table, family, policy, records, meters }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub async fn state(&self, key: &str) -> Result<ShardState> {
        let changes = self.table.first(Change::query(self.family.name, key).descending(), RECENT_CHANGES);
        let (record, changes) = futures::try_join!(self.read(key), changes)?;
        Ok(ShardState { count: record.count, mode: record.mode, changes })
    }

    /// The key's heat counters from `since` on, oldest first.
    pub async fn heat(&self, key: &str, since: Timestamp) -> Result<Vec<HeatCounter>> {
        self.table.all(HeatCounter::query(self.family.name, key).since(since)).await
    }

    /// Sets the mode, and the count if one is given. Other processes follow within two seconds.
    pub async fn set(&self, key: &str, mode: Mode, count: Option<u16>) -> Result<()> {
        let cap = self.policy.cap();
        if count.is_some_and(|count| !(1..=cap).contains(&count)) {
            return Err(Error::Invalid(format!("count: must be 1 to {cap}")));
        }
        let mut backoff = self.table.backoff();
        loop {
            let record = self.read(key).await?;
            let count = count.unwrap_or(record.count);
            if (record.count, record.mode) == (count, mode) {
                return Ok(());
            }
            match self.change(&self.table, &record, count, mode, Reason::Manual, None).await {
                Err(error) if error.is_condition_failed() => backoff.pause_or(Error::Contended).await?,
                outcome => return outcome,
            }
        }
    }

    /// Deletes the key's record, counters and history. Its rows must be gone, and its writers too.
    pub async fn erase(&self, key: &str) -> Result<()> {
        let mut reader = self.table.reader(ShardRecord::query(self.family.name, key).collection::<Control>());
        while !reader.is_done() {
            let rows = reader.fetch(1_000).await?;
            let keys: Vec<_> =
                rows.iter().filter_map(|row| row.entity.as_ref()).map(Stored::primary_key).collect();
            self.table.delete_all(keys).await?;
        }
        self.forget(key);
        Ok(())
    }

    fn forget(&self, key: &str) {
        self.records.forget(&key.to_owned());
    }

    /// The record as it is now.
    pub(crate) async fn read(&self, key: &str) -> Result<Arc<ShardRecord>> {
        let read_at = self.table.now();
        let stored = self.table.get(ShardRecord::key(self.family.name, key)).await?;
        Ok(self.remember(stored.unwrap_or_else(|| ShardRecord::initial(self.family.name, key)), read_at))
    }

    /// The record as it was at most [`Policy::CACHE_LIFETIME`] ago. Good for writers only.
    pub(crate) async fn cached(&self, key: &str) -> Result<Arc<ShardRecord>> {
        match self.records.get(&key.to_owned()) {
            Some(record) => Ok(record),
            None => self.read(key).await,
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
        let probe_at = later(now, SPAN_GRACE);
        let mut changed = ShardRecord { count, mode, changed_at: now, probe_at, ..record.clone() };
        changed.schedule_review(self.policy.hold());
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
        self.save(table, changed, Some(&change)).await?;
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

    /// Saves under the version lock. Win or lose, the cache then holds what is stored.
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
        match &outcome {
            Ok(()) => drop(self.remember(record, now)),
            Err(error) => match error.found()? {
                Some(stored) => drop(self.remember(stored, now)),
                None => self.forget(&record.key),
            },
        }
        outcome
    }

    fn remember(&self, record: ShardRecord, read_at: Timestamp) -> Arc<ShardRecord> {
        let record = Arc::new(record);
        self.records.insert(record.key.clone(), record.clone(), read_at);
        record
    }
}
