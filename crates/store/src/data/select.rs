//! Reads a group's readings from the DATA table. Each partition (one shard and one class of pack) is a
//! source of the merge in `evenkeel_series`, which decides which partitions to fetch, and how much of each.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use evenkeel_series::{
    Bounds, Class, Encoded, Member, Members, Merge, Pace, Pack, Position, Reading, Selection, Tombstones,
    Turn, Unread, Window, day_ends, utc_day,
};
use evenkeel_shard::Source;
use evenkeel_table::{Error, KeyPart, Order, Query, Reader, Table};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use jiff::civil::Date;
use tokio::time::Instant;

use super::item::PackHash;
use super::{Content, DataItem, DataTable, items_of};
use crate::manifest::Head;
use crate::reader::order_of;
use crate::{GroupId, Result, Snapshot};

const CONCURRENT_QUERIES: usize = 64;
/// If a round fetches at most this many sources, an extra pack from each is cheaper than one more round.
const FEW_SOURCES: usize = 8;
/// A read ends early, with a cursor, after skipping this many items that are deleted, or of other members.
const MOST_SKIPPED_ITEMS: usize = 5_000;

/// One source, as far as it has been read.
struct Partition {
    source: Source,
    reader: Reader<DataItem>,
    class: Class,
    /// Whether sealed days lie among its days. Their items are still there, and are not wanted.
    has_sealed_days: bool,
    frontier: Position,
    /// The first time of its first item.
    began: Option<Timestamp>,
    fetches: usize,
    items: usize,
    pace: Pace,
}

/// What is known of a read's sources before any is fetched.
#[derive(Clone, Copy)]
struct Estimate {
    sources: usize,
    has_packs: bool,
    has_cursor: bool,
    room: usize,
}

/// Offers `selection` the readings that DynamoDB holds in its window, except those of sealed days.
/// `after` is the cursor that the window starts from.
pub(crate) async fn select(
    table: &Table<DataTable>,
    snapshot: &Snapshot,
    after: Option<Position>,
    selection: &mut Selection,
) -> Result<()> {
    let (group, window, sealed) = (&snapshot.group, selection.window(), &snapshot.sealed);
    let open = |source| {
        let source = without_sealed_ends(source, sealed)?;
        Some(Partition::open(table, group, source, window, after, sealed).map(Box::new))
    };
    let sources = snapshot.layout.iter().flat_map(|layout| layout.sources_on(&window.days()));
    let partitions: Vec<_> = sources.filter_map(open).collect::<Result<_>>()?;
    let has_packs = partitions.iter().any(|partition| !partition.class.has_one_reading());
    let estimate = Estimate {
        sources: partitions.len(),
        has_packs,
        has_cursor: after.is_some(),
        room: selection.room(),
    };
    let (mut merge, mut unread, mut skipped_items) = (Merge::new(selection), Unread::default(), 0);
    for partition in partitions {
        let frontier = partition.frontier;
        merge.add(partition, frontier);
    }

    loop {
        if !merge.nearest_frontier().is_some_and(|frontier| unread.can_wait(frontier, merge.selection())) {
            unread.offer_to(merge.selection())?;
        }
        if skipped_items > MOST_SKIPPED_ITEMS {
            merge.stop_early();
        }
        let turns = merge.next_turns();
        let round_size = turns.len();
        if round_size == 0 {
            return Ok(unread.offer_to(merge.selection())?);
        }
        let fetch = |Turn { source: mut partition, wanted, .. }: Turn<Box<Partition>>| async move {
            let limit = partition.limit(wanted, round_size, estimate);
            partition
                .fetch(limit, snapshot.members, window, &snapshot.tombstones)
                .await
                .map(|fetched| (partition, fetched))
        };
        let fetches: Vec<_> = turns.into_iter().map(fetch).collect();
        let replies: Vec<_> =
            stream::iter(fetches).buffer_unordered(CONCURRENT_QUERIES).try_collect().await?;
        let (partitions, fetched): (Vec<_>, Vec<_>) = replies.into_iter().unzip();
        skipped_items += fetched.iter().flatten().filter(|it| it.is_none()).count();
        let is_wanted = |it: &Content| {
            it.arrived_by() <= snapshot.arrived_by && !sealed.contains(&utc_day(it.range.0.time))
        };
        unread.add(fetched.into_iter().flatten().flatten().filter(is_wanted), merge.selection());
        for partition in partitions.into_iter().filter(|partition| !partition.reader.is_done()) {
            let (frontier, reached) = (partition.frontier, utc_day(partition.frontier.time));
            if !sealed.contains(&reached) {
                let pace = partition.pace;
                merge.resume(partition, frontier, pace);
                continue;
            }
            // It has run into sealed days, so it starts again beyond them.
            let ((first, last), mut rest) = (partition.source.days.clone().into_inner(), partition.source);
            rest.days = if window.is_descending() { first..=reached } else { reached..=last };
            if let Some(partition) = open(rest).transpose()? {
                let frontier = partition.frontier;
                merge.add(partition, frontier);
            }
        }
    }
}

/// Members that have a reading of the window in DynamoDB. It stops once `wanted` is among them, and else gives all.
pub(crate) async fn members_in(
    table: &Table<DataTable>,
    group: &GroupId,
    head: &Head,
    window: Window,
    wanted: Member,
    deadline: Instant,
) -> Result<Members> {
    let (mut days, tombstones) = (vec![window.days()], &head.tombstones(group));
    // One pack answers for a group of one. A shared group's may all lack the member, so closed days are left to S3.
    if wanted > 0 {
        let (first, last) = window.days().into_inner();
        days = head.openings.ranges.iter().map(|open| open.0.max(first)..=open.1.min(last)).collect();
    }
    let mut sources = Vec::from_iter(days.iter().flat_map(|days| head.layout.sources_on(days)));
    // Class 0 goes last. Its shard 0 is always a source, while other classes are only after a write.
    sources.sort_by_key(|source| Reverse(source.class));
    let at_once = if sources.len() <= FEW_SOURCES { 1 } else { FEW_SOURCES };
    let search = |source: Source| async move {
        let mut partition = Partition::open(table, group, source, window, None, &BTreeSet::new())?;
        let mut found = Members::NONE;
        while !found.has(wanted) && !partition.reader.is_done() {
            if partition.items > MOST_SKIPPED_ITEMS && Instant::now() >= deadline {
                return Err(crate::Error::Busy("silent_for: time ran out; give a shorter one".into()));
            }
            let fetched =
                partition.fetch(1 + 2 * partition.items, group.members(), window, tombstones).await?;
            for content in fetched.into_iter().flatten() {
                let rest = Selection::new(window, usize::MAX, usize::MAX).without(tombstones.clone());
                let readings =
                    rest.of(Members::ALL - found).decode(content.bounds(), |part| content.pick(part))?;
                found |= readings.iter().map(Reading::member).collect();
            }
        }
        Ok(found)
    };
    let mut searches =
        stream::iter(Vec::from_iter(sources.into_iter().map(search))).buffer_unordered(at_once);
    let mut found = Members::NONE;
    while !found.has(wanted)
        && let Some(more) = searches.try_next().await?
    {
        found |= more;
    }
    Ok(found)
}

/// `None` if all of its days are sealed.
fn without_sealed_ends(mut source: Source, sealed: &BTreeSet<Date>) -> Option<Source> {
    let (mut first, mut last) = source.days.into_inner();
    while sealed.contains(&first) {
        first = first.tomorrow().ok()?;
    }
    while first <= last && sealed.contains(&last) {
        last = last.yesterday().ok()?;
    }
    source.days = first..=last;
    (first <= last).then_some(source)
}

/// The items of a source that can hold a reading of the window, in its direction.
fn items_for(
    group: &GroupId,
    source: &Source,
    class: Class,
    window: Window,
    after: Option<Position>,
) -> Query<DataItem> {
    let order = order_of(window);
    let (mut query, (earliest, latest)) = (items_of(group, source).order(order), window.times());
    if let Some(earliest) = earliest {
        query = query.since(class.look_back(earliest));
    }
    if let Some(latest) = latest {
        query = query.through(latest);
    }
    // These readings are in order of position, so a page can start in the middle of an instant.
    let Some(after) = after.filter(|_| class == Class::ORDERED) else { return query };
    let mut key = String::new();
    after.time.write_part(&mut key);
    key.push('#');
    PackHash::from(after).write_part(&mut key);
    // The cursor's own reading has this key, or this with `#` and a generation. `$` sorts after `#`.
    query.after_key(&if order == Order::Ascending { key + "$" } else { key })
}

impl Partition {
    fn open(
        table: &Table<DataTable>,
        group: &GroupId,
        source: Source,
        window: Window,
        after: Option<Position>,
        sealed: &BTreeSet<Date>,
    ) -> Result<Self> {
        let unknown = || Error::Corrupt(format!("packs have an unknown class, {}", source.class));
        let class = Class::from_number(source.class).ok_or_else(unknown)?;
        let reader = table.reader(items_for(group, &source, class, window, after));
        let frontier = window.near_end(day_ends(*source.days.start()).0, day_ends(*source.days.end()).1);
        let has_sealed_days = sealed.range(source.days.clone()).next().is_some();
        let (began, pace) = (None, Pace::default());
        Ok(Self { source, reader, class, has_sealed_days, frontier, began, fetches: 0, items: 0, pace })
    }

    /// How many items to fetch in order to get `wanted` readings. `round_size` is the number of sources in this
    /// round.
    fn limit(&self, wanted: usize, round_size: usize, estimate: Estimate) -> usize {
        // The query may run into a sealed day, whose items are read in vain. So fetches start small and grow.
        let most = if self.has_sealed_days { 2 + 2 * self.items } else { usize::MAX };
        self.likely_needed(wanted, round_size, estimate).min(most)
    }

    fn likely_needed(&self, wanted: usize, round_size: usize, estimate: Estimate) -> usize {
        if self.fetches == 0 {
            let Estimate { sources, has_packs, has_cursor, room } = estimate;
            let share = if sources == 1 { wanted } else { wanted.min(room / 3 * 2 / sources) };
            if !has_packs {
                // The cursor's instant may come again, and only one more item shows that the last slot is whole.
                let spare = 1 + usize::from(self.class == Class::LONE && has_cursor);
                return share.max(1) + if round_size <= FEW_SOURCES { spare } else { 0 };
            }
            // Assume full packs, so as not to fetch too many. One more pack shows how dense the source is.
            return share.div_ceil(Pack::MAX_READINGS).max(1) + usize::from(round_size <= FEW_SOURCES);
        }
        // The merge can stop only after it has seen one that lies beyond what it needs.
        let spare = usize::from(round_size == 1);
        let expected = wanted.saturating_mul(self.items.max(1)).div_ceil(self.pace.readings.max(1)) + spare;
        // Copies and overlapping packs can make fetch after fetch bring little, so the fetches then grow.
        let patience = if self.class.has_one_reading() { 8 } else { 3 };
        if self.fetches > patience { expected.max(self.items / 2).max(self.fetches) } else { expected }
    }

    /// Fetches up to `limit` items, and moves the frontier past them. An item that has nothing left of these
    /// members gives `None`.
    async fn fetch(
        &mut self,
        limit: usize,
        members: Members,
        window: Window,
        tombstones: &Tombstones,
    ) -> Result<Vec<Option<Content>>> {
        self.fetches += 1;
        let mut fetched = Vec::new();
        for row in self.reader.fetch(limit).await? {
            let Some(item) = row.entity else {
                refuse_if_readings(&row.sort_key)?;
                continue;
            };
            let bounds @ Bounds { range: (first, _), .. } = item.key_bounds();
            let content = (!tombstones.cover(bounds.of(members))).then(|| item.into_content()).transpose()?;
            let content = content.filter(|content| !tombstones.cover(content.bounds().of(members)));
            let seconds =
                first.time.duration_since(*self.began.get_or_insert(first.time)).as_secs_f64().abs();
            self.pace.rate = if seconds > 0.0 { self.pace.readings as f64 / seconds } else { 0.0 };
            let count =
                content.as_ref().map_or(0, |it| it.bounds().members.share(it.count() as u64, members));
            (self.items, self.pace.readings) = (self.items + 1, self.pace.readings + count as usize);
            self.frontier = self.class.frontier_after(first, window);
            fetched.push(content);
        }
        Ok(fetched)
    }
}

/// An item of an unknown type that has a pack's key is a damaged pack, or a later release's. To pass over it
/// would leave readings out.
fn refuse_if_readings(sort_key: &str) -> Result<(), Error> {
    match sort_key.split_once('#').is_some_and(|(time, _)| time.parse::<Timestamp>().is_ok()) {
        true => Err(Error::Corrupt(format!("the readings at {sort_key} are in an item of an unknown type"))),
        false => Ok(()),
    }
}
