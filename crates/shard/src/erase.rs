//! Removes what the SHARD table holds about a key.
//!
//! A key whose writers are gone needs only [`Shards::erase`]. One that may still be written to takes three steps:
//! [`Shards::reset`] sends writers back to shard 0, [`Shards::erase_history`] removes the past, and once every writer
//! has followed, [`Shards::erase_unused_record`] removes the rest.

use evenkeel_table::{Error, Result, Stored, Transaction};
use jiff::Timestamp;

use crate::records::{Control, ShardRecord};
use crate::sources::{Layout, SourceRecord};
use crate::{Mode, Shard, Shards};

impl Shards {
    /// Deletes the key's record, counters and history. Its rows must be gone, and its writers too.
    pub async fn erase(&self, key: &str) -> Result<()> {
        self.delete_where(key, |_| true).await?;
        self.forget(key);
        Ok(())
    }

    /// Gives the key one shard in automatic mode, and adds nothing to its history. Its rows stay readable.
    pub async fn reset(&self, key: &str) -> Result<()> {
        let mut backoff = self.table.backoff();
        while let Some(record) = self.table.get(ShardRecord::key(self.family.name, key)).await? {
            let mut reset = self.changed(&record, 1, Mode::Auto, self.table.now());
            match self.write(key, self.table.save(&mut reset)).await {
                Err(error) if error.is_condition_failed() => backoff.pause_or(Error::Contended).await?,
                outcome => return outcome,
            }
        }
        Ok(())
    }

    /// Deletes the key's changes and heat counters that date from `cutoff` or before.
    pub async fn erase_history(&self, key: &str, cutoff: Timestamp) -> Result<()> {
        let is_old = |item: &Control| match item {
            Control::Change(change) => change.at <= cutoff,
            Control::Heat(counter) => counter.first_at <= cutoff,
            Control::Record(_) | Control::Sources(_) => false,
        };
        self.delete_where(key, is_old).await
    }

    /// Deletes the key's records if the key has had one shard since `reset_at`, and all its other shards are
    /// empty. Otherwise readers still need them, and they stay. The caller must wait after `reset_at`
    /// until every write from before it has ended and shows in the index, or a shard could wrongly seem
    /// empty.
    pub async fn erase_unused_record<Probe: Future<Output = Result<bool>>>(
        &self,
        key: &str,
        reset_at: Timestamp,
        is_empty: impl Fn(Shard) -> Probe,
    ) -> Result<()> {
        let layout = self.layout(key).await?;
        let Layout { record, sources, .. } = &*layout;
        if record.version == 0
            || (record.count, record.mode) != (1, Mode::Auto)
            || record.changed_at > reset_at
        {
            return Ok(());
        }
        for shard in layout.retired() {
            if !is_empty(shard).await? {
                return Ok(());
            }
        }
        let record =
            self.table.delete(record.primary_key()).when(ShardRecord::VERSION.equals(record.version));
        let mut both = Transaction::new().with("record", record);
        if sources.version > 0 {
            let unchanged = SourceRecord::VERSION.equals(sources.version);
            both = both.with("sources", self.table.delete(sources.primary_key()).when(unchanged));
        }
        let deleted = self.write(key, both).await;
        deleted.or_else(|error| if error.is_condition_failed() { Ok(()) } else { Err(error) })
    }

    async fn delete_where(&self, key: &str, is_due: impl Fn(&Control) -> bool) -> Result<()> {
        let mut reader = self.table.reader(ShardRecord::query(self.family.name, key).collection::<Control>());
        while !reader.is_done() {
            let items = reader.fetch(1_000).await?.into_iter().filter_map(|row| row.entity);
            let keys = Vec::from_iter(items.filter(&is_due).map(|item| item.primary_key()));
            self.table.delete_all(keys).await?;
        }
        Ok(())
    }
}
