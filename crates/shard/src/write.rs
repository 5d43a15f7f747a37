//! Places rows on shards, registers where they are, and moves those that are throttled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_skew::Pacer;
use evenkeel_table::{BATCH_SIZE, Backoff, Entity, Error, Result, Table, Throttle, Write, write_units};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use jiff::civil::Date;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::control::Round;
use crate::records::day_of;
use crate::sources::{Extent, Layout, SourceRecord};
use crate::{Shard, Shards};

pub(crate) const CONCURRENT_BATCHES: usize = 8;

/// An entity with a shard number in its partition key, or in an index's.
///
/// Where the shard is in the primary key, a row is put once. A second put of it may land on another shard, and
/// readers then take either copy. To change a row, [get](Shards::get) it and update it on the shard that it has.
pub trait Sharded: Entity {
    /// Puts the row on this shard.
    fn set_shard(&mut self, shard: Shard);

    /// The time of the row. Its day is recorded with its shard, so that a read of other days can leave that shard out.
    fn time(&self) -> Timestamp;

    /// Which of its shard's partitions it goes to, in a family [with classes](crate::Family::with_classes).
    fn class(&self) -> u8 {
        0
    }
}

struct Pending<E> {
    row: E,
    units: u64,
    /// The row goes to shard `seat % count`. The seat starts as a hash of the row's key, so a resent row
    /// overwrites its first copy while the count is unchanged. A throttle adds 1, which tries the next shard.
    seat: u64,
    shard: Shard,
    day: Date,
}

impl<E: Sharded> Pending<E> {
    fn new(mut row: E) -> Result<Self> {
        row.set_shard(0);
        let key = row.primary_key();
        let hash = Sha256::digest([key.partition(), key.sort().unwrap_or_default()].concat());
        let seat = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]).into();
        let units = write_units(&row.to_item()?).into();
        Ok(Self { units, seat, shard: 0, day: day_of(row.time()), row })
    }
}

impl Shards {
    /// Stores every row on one of the key's shards, or fails with some of them stored. Of two rows
    /// with one key, the later wins. Returns the number of distinct rows.
    ///
    /// A throttled row moves to another shard, and is given up on only at `deadline`. Until the count
    /// changes, a retry offers about as many rows as were last taken. Sending the same rows again is
    /// safe: a merge drops copies. Sending a changed row is [not](Sharded).
    pub async fn put_all<E: Sharded>(
        &self,
        table: &Table<E::Table>,
        key: &str,
        rows: impl IntoIterator<Item = E>,
        deadline: Instant,
    ) -> Result<usize> {
        let mut pending = distinct(rows)?;
        let stored = pending.len();
        let mut uncounted = pending.iter().map(|row| row.units).sum();
        let mut backoff = Backoff::until(deadline, table.ambient().random.clone());
        let mut needs_reason = false;
        let mut pacer = Pacer::default();
        while !pending.is_empty() {
            let record = &self.place(key, &mut pending, &mut backoff).await?.record;
            let offered = pacer.rows_to_offer(record.count, pending.len());
            let held_back = pending.split_off(offered);
            let (mut round, mut left, mut fault) = (Round::default(), Vec::new(), None);
            // A batch write does not say why it left items unprocessed. So after such a round one row is sent
            // alone, because a throttled single write does give the reason.
            let alone = needs_reason.then(|| pending.split_off(pending.len() - 1));
            let batches = alone.into_iter().chain(batches(pending));
            let sends: Vec<_> = batches.map(|batch| offer(table.once(), batch, deadline)).collect();
            let mut replies = stream::iter(sends).buffer_unordered(CONCURRENT_BATCHES);
            while let Some((batch, reply)) = replies.next().await {
                let (unstored, cause) = match reply {
                    Ok(unprocessed) => (unprocessed, Some(Throttle::Unexplained)),
                    Err(Error::Throttled(cause)) => ((0..batch.len()).collect(), Some(cause)),
                    Err(error) if error.is_transient() => {
                        fault = Some(error);
                        ((0..batch.len()).collect(), None)
                    }
                    Err(error) => return Err(error),
                };
                for (position, mut row) in batch.into_iter().enumerate() {
                    if !unstored.contains(&position) {
                        round.accepted += row.units;
                        continue;
                    }
                    if let Some(cause) = cause {
                        round.was_throttled(row.units, cause);
                        row.seat += 1;
                    }
                    left.push(row);
                }
            }
            self.observe(record, &round, &mut uncounted).await;
            needs_reason = round.cause == Some(Throttle::Unexplained);
            let (taken, all_taken) = (offered - left.len(), left.is_empty());
            match round.cause {
                Some(_) => pacer.was_throttled(record.count, taken),
                None => pacer.was_taken(taken),
            }
            pending = held_back.into_iter().chain(left).collect();
            if !all_taken {
                let throttled = Error::Throttled(round.cause.unwrap_or(Throttle::Unexplained));
                backoff.pause_or(fault.unwrap_or(throttled)).await?;
            }
        }
        Ok(stored)
    }

    /// Stores one row with a write of your own, such as a conditional one, and returns it as stored.
    /// `write` must use the table that it is given, which does not retry.
    pub async fn put_with<E: Sharded>(
        &self,
        table: &Table<E::Table>,
        key: &str,
        row: E,
        deadline: Instant,
        write: impl Fn(&Table<E::Table>, &E) -> Write<E>,
    ) -> Result<E> {
        let mut pending = [Pending::new(row)?];
        let (units, mut uncounted) = (pending[0].units, pending[0].units);
        let mut backoff = Backoff::until(deadline, table.ambient().random.clone());
        loop {
            let record = &self.place(key, &mut pending, &mut backoff).await?.record;
            match write(&table.once(), &pending[0].row).await {
                Ok(()) => {
                    self.observe(record, &Round { accepted: units, ..Round::default() }, &mut uncounted)
                        .await;
                    let [stored] = pending;
                    return Ok(stored.row);
                }
                Err(Error::Throttled(cause)) => {
                    let round = Round { accepted: 0, throttled: units, cause: Some(cause) };
                    self.observe(record, &round, &mut uncounted).await;
                    pending[0].seat += 1;
                    backoff.pause_or(Error::Throttled(cause)).await?;
                }
                Err(error) if error.is_transient() => backoff.pause_or(error).await?,
                Err(error) => return Err(error),
            }
        }
    }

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

    /// Chooses each row's shard, and records its extent before anything is written there, so
    /// that readers will find the row. Returns the records whose count it used.
    async fn place<E: Sharded>(
        &self,
        key: &str,
        rows: &mut [Pending<E>],
        backoff: &mut Backoff,
    ) -> Result<Arc<Layout>> {
        loop {
            let layout = self.recent_layout(key).await?;
            for row in rows.iter_mut() {
                row.shard = (row.seat % u64::from(layout.record.count.max(1))) as Shard;
                row.row.set_shard(row.shard);
            }
            match self.add_extents(&layout, rows).await.map(|()| layout) {
                Err(error) if error.is_condition_failed() => backoff.pause_or(Error::Contended).await?,
                Err(error) if error.is_transient() => backoff.pause_or(error).await?,
                outcome => return outcome,
            }
        }
    }

    async fn add_extents<E: Sharded>(&self, layout: &Layout, rows: &[Pending<E>]) -> Result<()> {
        let is_new = |row: &&Pending<E>| !layout.sources.covers(row.shard, row.row.class(), row.day);
        let new: BTreeSet<_> = rows.iter().filter(is_new).map(|row| (row.row.class(), row.day)).collect();
        if new.is_empty() {
            return Ok(());
        }
        let (mut layout, table) = (layout.clone(), self.table.once());
        // Any shard may get the next row, so one write registers them all.
        for (class, day) in new {
            layout.sources.add(Extent { class, first: day, last: day, shards: layout.record.count.max(1) });
        }
        match layout.record.spans == self.family.no_spans() {
            true => self.write(&layout.record.key, table.save(&mut layout.sources)).await,
            false => self.save(&table, layout).await,
        }
    }
}

fn distinct<E: Sharded>(rows: impl IntoIterator<Item = E>) -> Result<Vec<Pending<E>>> {
    let mut by_key = BTreeMap::new();
    for row in rows {
        let pending = Pending::new(row)?;
        let key = pending.row.primary_key();
        by_key.insert((key.partition().to_owned(), key.sort().map(str::to_owned)), pending);
    }
    Ok(by_key.into_values().collect())
}

fn batches<T>(rows: Vec<T>) -> impl Iterator<Item = Vec<T>> {
    let mut rows = rows.into_iter();
    std::iter::from_fn(move || {
        Some(rows.by_ref().take(BATCH_SIZE).collect::<Vec<_>>()).filter(|b| !b.is_empty())
    })
}

/// One attempt at a batch. The reply holds the positions that were not processed.
async fn offer<E: Sharded>(
    table: Table<E::Table>,
    batch: Vec<Pending<E>>,
    deadline: Instant,
) -> (Vec<Pending<E>>, Result<Vec<usize>>) {
    let reply = match batch.as_slice() {
        // Start no write after the deadline. Empty shards are forgotten on the assumption that no writer
        // acts on an old count for longer than a request lasts.
        _ if Instant::now() > deadline => Err(Error::Unavailable("the request's time is used up".into())),
        [alone] => table.put(&alone.row).await.map(|()| Vec::new()),
        rows => table.offer(&rows.iter().map(|pending| &pending.row).collect::<Vec<_>>()).await,
    };
    (batch, reply)
}
