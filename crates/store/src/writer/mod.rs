//! Stores readings as packs, on their groups' shards.
//!
//! Most of a request's groups are quiet, and those share their reads and writes. Each of the others is stored
//! on its own. So a group that is throttled holds back no other.

mod quiet;

use std::time::Duration;

use evenkeel_series::{Members, Mode, Pack, Reading, by_member, day_ends};
use evenkeel_shard::Policy;
use evenkeel_table::{Expiry, Table};
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use self::quiet::QuietWriter;
use crate::{DataTable, Error, GroupId, Manifest, PackItem, Placement, Result, Settings, later};

const CONCURRENT_GROUPS: usize = 64;
/// A group with more packs than this in one request is not quiet.
const MOST_QUIET_PACKS: usize = 4;
/// A request that adds readings of one series and one time, this much before now, is taken to be a stuck clock's.
const STUCK_FOR: SignedDuration = SignedDuration::from_hours(1);
/// Added to the wait for other processes' caches to expire, because clocks run at slightly different speeds.
const CACHE_MARGIN: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Writer {
    manifest: Manifest,
    data: Table<DataTable>,
    settings: Settings,
    quiet: QuietWriter,
}

/// What one group has in a request.
pub struct Append {
    group: GroupId,
    revision: u64,
    packs: Vec<Pack>,
    /// How many distinct readings they hold.
    count: usize,
}

/// The times that a request's packs are stored with.
#[derive(Clone, Copy)]
struct Arrival {
    now: Timestamp,
    /// The writer's deadline.
    by: Timestamp,
}

impl Append {
    /// `revision` is a number that [`Registry::revise`](crate::Registry::revise) changes, as it was at most two
    /// seconds ago. In a shared group, each reading must have its member's number.
    pub fn new(group: GroupId, revision: u64, readings: Vec<Reading>, mode: Mode, now: Timestamp) -> Self {
        let readings = mode.apply(readings, now);
        Self { group, revision, count: readings.len(), packs: pack(readings, now) }
    }

    fn items(&self, generation: u32, Arrival { now, by }: Arrival, settings: &Settings) -> Vec<PackItem> {
        let expiry = |pack: &Pack| settings.expiry(pack.last(), now);
        let item =
            |pack| PackItem::new(&self.group, generation, Pack::clone(pack), Expiry::at(by), expiry(pack));
        self.packs.iter().map(item).collect()
    }
}

impl Arrival {
    fn new(now: Timestamp, deadline: Instant) -> Self {
        Self { now, by: later(now, deadline.saturating_duration_since(Instant::now())) }
    }
}

impl Writer {
    pub(crate) fn new(manifest: Manifest, data: Table<DataTable>, settings: Settings) -> Self {
        Self { quiet: QuietWriter::new(manifest.clone(), data.clone(), settings), manifest, data, settings }
    }

    /// Returns the number of distinct readings. It fails only once every group has had its turn. Some may then be
    /// stored, and sending them again completes it.
    pub async fn append(&self, mut appends: Vec<Append>, deadline: Instant) -> Result<usize> {
        appends.retain(|append| !append.packs.is_empty());
        let (is_alone, stored) = (appends.len() == 1, appends.iter().map(|it| it.count).sum());
        let (quiet, busy) =
            appends.into_iter().partition(|it| !is_alone && it.packs.len() <= MOST_QUIET_PACKS);
        let together = async { self.append_each(self.quiet.append(quiet, deadline).await?, deadline).await };
        let (quiet, busy) = futures::join!(Box::pin(together), self.append_each(busy, deadline));
        quiet.and(busy).map(|()| stored)
    }

    async fn append_each(&self, appends: Vec<Append>, deadline: Instant) -> Result<()> {
        let outcomes =
            stream::iter(appends).map(|it| self.append_one(it, deadline)).buffer_unordered(CONCURRENT_GROUPS);
        outcomes.fold(Ok(()), |first, next| std::future::ready(first.and(next))).await
    }

    async fn append_one(&self, append: Append, deadline: Instant) -> Result<()> {
        if Instant::now() >= deadline {
            return Err(Error::out_of_time());
        }
        let (arrival, name) = (Arrival::new(self.manifest.now(), deadline), &append.group.name);
        let head = self.manifest.recent_head(name).await?;
        let closed = head.openings.closed_to(&append.packs, arrival.by);
        if !closed.is_empty() {
            self.manifest.open_days(name, &closed, arrival.by).await?;
        }
        let items = append.items(head.generation(&append.group).0, arrival, &self.settings);
        Ok(self.manifest.shards.put_all(&self.data, name.as_str(), items, deadline).await.map(drop)?)
    }

    /// Deletes the readings from `from`, inclusive, to `to`, exclusive. Once it returns, no read shows one that
    /// was stored before the call, and whatever is sent stays. That takes two seconds.
    pub async fn delete(&self, placement: &Placement, from: Timestamp, to: Timestamp) -> Result<()> {
        if from >= to {
            return Err(Error::Invalid("from: must be earlier than to, which is exclusive".into()));
        }
        for (days, membership) in placement.runs() {
            let after = later(day_ends(*days.end()).1.time, Duration::from_nanos(1));
            let (from, to) = (from.max(day_ends(*days.start()).0.time), to.min(after));
            if from < to {
                self.manifest.add_tombstone(&membership, from, to).await?;
            }
        }
        // Until their caches expire, other processes still write packs of the old generation, which the
        // tombstone hides. Wait for that, so that whatever the caller sends next is kept.
        tokio::time::sleep(Policy::CACHE_LIFETIME + CACHE_MARGIN).await;
        Ok(())
    }
}

/// Packs the readings, except that those of a stuck clock get one pack each.
///
/// A stuck clock gives all readings the same time. Its packs would all overlap, so every page would have to fetch
/// all of them, and their number keeps growing. Packs of one reading cost more to write, but their keys are in
/// reading order, so a page fetches only what it returns.
///
/// A gateway that catches up sends one late reading of each device, all of about one time. Those are not stuck.
fn pack(readings: Vec<Reading>, now: Timestamp) -> Vec<Pack> {
    let is_late = |reading: &Reading, now: Timestamp| now.duration_since(reading.time()) > STUCK_FOR;
    let Some(newest) = readings.last().map(Reading::time) else { return Vec::new() };
    if readings[0].replaces() || !is_late(&readings[0], now) {
        return Pack::all(readings);
    }
    let has_several = Members::from_iter(readings.iter().map(Reading::member)).len() > 1;
    let is_stuck = |own: &Vec<Reading>| {
        let now = if has_several && own.len() == 1 { newest.min(now) } else { now };
        is_late(&own[0], now) && own.iter().all(|reading| reading.slot() == own[0].slot())
    };
    let (stuck, others): (Vec<_>, Vec<_>) = by_member(readings).into_values().partition(is_stuck);
    let mut packs = Pack::all(others.into_iter().flatten().collect());
    packs.extend(stuck.iter().flatten().map(Pack::ordered));
    packs.sort_by_key(Pack::first);
    packs
}
