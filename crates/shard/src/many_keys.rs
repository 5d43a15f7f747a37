//! Writes a few rows for each of many quiet keys, in batches that the keys share.
//!
//! [`Shards::put_all`] needs two requests for each key: one to read its shard records, and one to write its
//! rows. Here the keys share batches, and all rows go to shard 0. That shard is never retired, so once a
//! key's records tell readers to look there for a day, they go on doing so, and a writer may cache them for a
//! long time. A key that has more shards, or is throttled, is left to `put_all`.

use evenkeel_table::{BATCH_SIZE, Result, Table, write_units};
use futures::{StreamExt, stream};
use tokio::time::Instant;

use crate::control::Round;
use crate::records::{ShardRecord, day_of};
use crate::sources::{Extent, SourceRecord};
use crate::write::CONCURRENT_BATCHES;
use crate::{Sharded, Shards};

const CONCURRENT_SAMPLES: usize = 16;

/// The records of a key that has one shard. They are good until the key is [erased](Shards::erase).
#[derive(Clone, Debug)]
pub struct FirstShard {
    record: ShardRecord,
    sources: SourceRecord,
}

/// What became of one key's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offered {
    /// Whether all rows were stored. If not, some may have been, and [`Shards::put_all`] completes them.
    pub is_stored: bool,
    /// Whether the key's count may have risen, so that its [`FirstShard`] should be read again.
    pub may_be_wider: bool,
}

impl FirstShard {
    /// Whether readers look for all of these rows on shard 0.
    pub fn covers<E: Sharded>(&self, rows: &[E]) -> bool {
        rows.iter().all(|row| self.sources.covers(0, row.class(), day_of(row.time())))
    }
}

impl Shards {
    /// Reads the keys' records in batches. A key that has more than one shard gives `None`.
    pub async fn first_shards(&self, keys: &[&str]) -> Result<Vec<Option<FirstShard>>> {
        let family = self.family.name;
        let (records, sources) = futures::try_join!(
            self.table.get_all(keys.iter().map(|key| ShardRecord::key(family, key))),
            self.table.get_all(keys.iter().map(|key| SourceRecord::key(family, key))),
        )?;
        let found = keys.iter().zip(records).zip(sources).map(|((key, record), sources)| FirstShard {
            record: record.unwrap_or_else(|| ShardRecord::initial(&self.family, key)),
            sources: sources.unwrap_or_else(|| SourceRecord::empty(family, key)),
        });
        Ok(found.map(|shard| (shard.record.count == 1).then_some(shard)).collect())
    }

    /// Makes readers look for these rows on shard 0. It makes one attempt, which fails if the records have
    /// changed since they were read.
    pub async fn cover<E: Sharded>(&self, mut shard: FirstShard, rows: &[E]) -> Result<FirstShard> {
        if shard.covers(rows) {
            return Ok(shard);
        }
        for (class, day) in rows.iter().map(|row| (row.class(), day_of(row.time()))) {
            shard.sources.add(Extent { class, first: day, last: day, shards: 1 });
        }
        self.write(&shard.record.key, self.table.once().save(&mut shard.sources)).await.map(|()| shard)
    }

    /// Makes one attempt to store each key's rows, which must have distinct keys and be on shard 0. Rows that
    /// their [`FirstShard`] does not cover are not sent.
    pub async fn offer_many<E: Sharded>(
        &self,
        table: &Table<E::Table>,
        keys: &[(&FirstShard, &[E])],
        deadline: Instant,
    ) -> Result<Vec<Offered>> {
        let (mut rows, mut units, mut stored) = (Vec::new(), Vec::new(), Vec::new());
        for (number, (shard, own)) in keys.iter().enumerate() {
            stored.push(shard.covers(own));
            rows.extend(own.iter().filter(|_| stored[number]).map(|row| (number, row)));
            let sizes = own.iter().map(|row| Ok(u64::from(write_units(&row.to_item()?))));
            units.push(sizes.sum::<Result<u64>>()?);
        }

        let sends =
            Vec::from_iter(rows.chunks(BATCH_SIZE).map(|batch| refused(table.once(), batch, deadline)));
        let mut replies = stream::iter(sends).buffer_unordered(CONCURRENT_BATCHES);
        while let Some(numbers) = replies.next().await {
            numbers?.into_iter().for_each(|number| stored[number] = false);
        }

        // The rows that were not stored are counted when they are sent again.
        let report = |number: usize| {
            let (record, mut units, is_stored) = (&keys[number].0.record, units[number], stored[number]);
            async move {
                let round = Round { accepted: units, ..Round::default() };
                let may_be_wider = !is_stored || self.observe(record, &round, &mut units).await;
                (number, Offered { is_stored, may_be_wider })
            }
        };
        let reports = Vec::from_iter((0..keys.len()).map(report));
        let mut offered: Vec<_> = stream::iter(reports).buffer_unordered(CONCURRENT_SAMPLES).collect().await;
        offered.sort_by_key(|(number, _)| *number);
        Ok(offered.into_iter().map(|(_, offered)| offered).collect())
    }
}

/// Sends one batch, and returns the numbers of the keys that it may not have stored.
async fn refused<E: Sharded>(
    table: Table<E::Table>,
    batch: &[(usize, &E)],
    deadline: Instant,
) -> Result<Vec<usize>> {
    let (numbers, rows): (Vec<_>, Vec<_>) = batch.iter().copied().unzip();
    if Instant::now() > deadline {
        return Ok(numbers);
    }
    match table.offer(&rows).await {
        Ok(left) => Ok(left.into_iter().map(|position| numbers[position]).collect()),
        Err(error) if error.is_transient() => Ok(numbers),
        Err(error) => Err(error),
    }
}
