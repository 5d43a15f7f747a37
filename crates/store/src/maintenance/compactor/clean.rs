//! Removes a group's deleted readings from DynamoDB and S3, a day at a time. Until then, readers hide them.
//!
//! The clean-up begins a grace period after the deletion. By then, every writer, archiver or compaction that
//! started without knowing of the deletion has ended, so none can put the readings back.

use std::sync::atomic::{AtomicBool, Ordering};

use evenkeel_series::{Class, Tombstone, Tombstones, day_ends, utc_day};
use evenkeel_shard::Source;
use evenkeel_table::{Expiry, Stored, Table};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};

use super::day;
use super::plan::Goal;
use super::task::{Outcome, Task};
use crate::data::{Trim, items_of};
use crate::manifest::Pending;
use crate::{DataItem, DataTable, Error, PackItem, Result};

const CONCURRENT_SOURCES: usize = 2;
const CONCURRENT_ITEMS: usize = 16;
const ITEMS_PER_READ: usize = 200;

pub(super) async fn clean_up(task: &Task<'_>) -> Result<()> {
    let (_, pending) = task.head.generation(&task.group);
    let (mut left, mut failure) = (Vec::new(), None);
    for &Pending(mut tombstone, _) in pending.iter().filter(|it| it.1.has_passed(task.began)) {
        if !left.is_empty() && task.is_over() {
            task.pause();
            break;
        }
        // One that fails, such as on a damaged day, does not hold up the others.
        let outcome = clean_range(task, &mut tombstone).await;
        let retry_at = task.retry_at(matches!(outcome, Ok(Outcome::Paused)));
        left.push(Pending(tombstone, Expiry::passed_at(retry_at)));
        failure = failure.or(outcome.err());
    }

    if !left.is_empty() {
        task.compactor.manifest.shorten_pending(&task.group, &left).await?;
    }
    failure.map_or(Ok(()), Err)
}

/// Cleans the tombstone's days in order. It moves its `from` past the days that are done, so that
/// readers and later runs have only the rest to deal with.
async fn clean_range(task: &Task<'_>, tombstone: &mut Tombstone) -> Result<Outcome> {
    let (whole, last) = (*tombstone, utc_day(tombstone.to - SignedDuration::from_nanos(1)));
    let (dates, looked_through) = task.find_days(&(utc_day(whole.from)..=last), |_| true).await?;
    let outcomes = task.each_day(&dates, |date| clean_day(task, date, whole)).await;

    let untried = dates.iter().nth(outcomes.len()).copied();
    let untried = untried.or(looked_through.tomorrow().ok().filter(|_| looked_through < last));
    let unfinished = outcomes.into_iter().find(|(_, outcome)| !matches!(outcome, Ok(Outcome::Done)));
    let Some((date, outcome)) = unfinished.or_else(|| untried.map(|date| (date, Ok(task.pause())))) else {
        tombstone.from = tombstone.to;
        return Ok(Outcome::Done);
    };
    tombstone.from = tombstone.from.max(day_ends(date).0.time);
    outcome
}

/// DynamoDB goes first, so that sealing the day again does not read what is deleted.
async fn clean_day(task: &Task<'_>, date: Date, tombstone: Tombstone) -> Result<Outcome> {
    let (permit, has_changed) = (task.run.days.acquire().await, AtomicBool::new(false));
    let sources = task.head.layout.sources_on(&(date..=date)).into_iter();
    let trims = Vec::from_iter(sources.map(|source| trim_source(task, source, tombstone, &has_changed)));
    let finished: Vec<_> = stream::iter(trims).buffer_unordered(CONCURRENT_SOURCES).try_collect().await?;
    if finished.contains(&false) {
        return Ok(task.pause());
    }
    drop(permit);
    day::compact(task, date, Goal::Clean(tombstone)).await
}

/// Removes the deleted readings from one partition, and returns whether it reached the end. The next
/// task starts from the beginning again. So this one runs over its time until it has changed an item, or
/// it might never make progress.
async fn trim_source(
    task: &Task<'_>,
    source: Source,
    tombstone: Tombstone,
    has_changed: &AtomicBool,
) -> Result<bool> {
    let data = &task.compactor.data;
    let earliest = Class::from_number(source.class).map_or(Timestamp::MIN, |it| it.look_back(tombstone.from));
    let mut reader = data.reader(items_of(&task.group, &source).since(earliest).before(tombstone.to));
    // With the others that are pending, so that a pack is rewritten once for many members.
    let tombstones = &task.head.tombstones(&task.group);
    while !reader.is_done() {
        if task.run.is_over() || (task.is_over() && has_changed.load(Ordering::Relaxed)) {
            return Ok(false);
        }
        let trim_one = |item: DataItem| async move {
            let key = item.primary_key();
            let is_emptied = trim(data, item, tombstones, has_changed).await?;
            Ok::<_, Error>(is_emptied.then_some(key))
        };
        let items = reader.fetch(ITEMS_PER_READ).await?.into_iter().filter_map(|row| row.entity);
        let trims = stream::iter(Vec::from_iter(items.map(trim_one))).buffer_unordered(CONCURRENT_ITEMS);
        let emptied = Vec::from_iter(trims.try_collect::<Vec<_>>().await?.into_iter().flatten());
        has_changed.fetch_or(data.delete_all(emptied).await? > 0, Ordering::Relaxed);
    }
    Ok(true)
}

/// Writes a pack again without its deleted readings. Returns true if the item is to be deleted instead.
async fn trim(
    data: &Table<DataTable>,
    mut item: DataItem,
    tombstones: &Tombstones,
    has_changed: &AtomicBool,
) -> Result<bool> {
    if tombstones.cover(item.key_bounds()) {
        return Ok(true);
    }
    loop {
        let (trimmed, unchanged) = match item.into_content()?.trim(tombstones)? {
            Trim::Nothing => return Ok(false),
            Trim::All => return Ok(true),
            Trim::Part(trimmed, unchanged) => (trimmed, unchanged),
        };
        has_changed.store(true, Ordering::Relaxed);
        match data.put(&*trimmed).when(unchanged).await {
            // If another job changed the pack, try again with its result. If TTL removed the pack, the
            // archiver leaves out the deleted readings itself.
            Err(error) if error.is_condition_failed() => match error.found::<PackItem>()? {
                Some(found) => item = DataItem::Pack(found),
                None => return Ok(false),
            },
            outcome => return Ok(outcome.map(|()| false)?),
        }
    }
}
