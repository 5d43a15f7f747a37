//! Tracks which of a group's days are **open**, meaning that DynamoDB may hold readings of the day that are
//! not in S3 yet. Readers skip DynamoDB for a sealed day only if it is not open.
//!
//! No pack is written to a day that is not open. A writer first opens the day until a time past its own
//! deadline. Once that time and a grace period have passed, no pack can still be on its way, so the compactor
//! copies the day to S3 and closes it. For example, a late reading for last Monday opens Monday again, and
//! reads of Monday use both DynamoDB and S3 until the next copy.
//!
//! An **opening** is a range of open days, so a backfill of years needs only one small write.

use std::ops::RangeInclusive;
use std::time::Duration;

use evenkeel_series::{Pack, utc_day};
use evenkeel_shard::ShardTable;
use evenkeel_table::Error::Contended;
use evenkeel_table::jobs::{DUE, due_lane};
use evenkeel_table::{Entity, Expiry};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::Manifest;
use crate::error::unless_changed;
use crate::settings::DAY;
use crate::{GroupName, Result, Settings, later};

/// This keeps the item near 1 KB. Past it, neighbours are joined, which only opens more days.
const MOST_OPENINGS: usize = 16;
/// A group with a stuck clock keeps one day open for ever, so a day that stays open is still copied this
/// often. With a retention of two days or more, packs last at least twice as long, so TTL comes later.
const LONGEST_UNCOPIED: Duration = Duration::from_secs(12 * 3_600);

/// A group's open days. Its sort key starts with `sources`, so it is part of the [`Head`](super::Head).
#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = ShardTable, name = "openings", partition("device", group), sort("sources", "openings"))]
#[entity(index(due = DUE, partition("compact", lane()), sort(due_at)))]
pub(crate) struct Openings {
    pub group: GroupName,
    /// Sorted by date. They never overlap.
    pub ranges: Vec<Opening>,
    pub due_at: Option<Timestamp>,
    #[entity(version)]
    pub version: u64,
}

/// The first day, the last day, and how long they are open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Opening(pub Date, pub Date, pub Term);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Term {
    /// When the wait for the next copy began. A copy is due [`LONGEST_UNCOPIED`] after this, even if writers
    /// still keep the day open.
    since: Expiry,
    /// Writers may write to the days until this time. A writer with a later deadline must extend it first.
    until: Expiry,
}

impl Term {
    /// The day needs a copy that begins at this time or later.
    pub fn due_at(self, grace: Duration) -> Timestamp {
        later(self.until.timestamp().min(later(self.since.timestamp(), LONGEST_UNCOPIED)), grace)
    }

    /// The last time by `now` at which a copy fell due, so that one copy makes up for all that a stopped job missed.
    /// It is not `now` itself, because a copy that takes several runs must still count when it ends.
    pub fn last_due_by(self, now: Timestamp, grace: Duration) -> Timestamp {
        let late = Duration::try_from(now.duration_since(self.due_at(grace))).unwrap_or_default();
        let missed = Duration::from_secs(late.as_secs() - late.as_secs() % LONGEST_UNCOPIED.as_secs());
        later(self.due_at(grace), missed).min(later(self.until.timestamp(), grace))
    }

    fn joined(self, other: Self) -> Self {
        Self { since: self.since.min(other.since), until: self.until.max(other.until) }
    }
}

impl Openings {
    pub fn none(group: &GroupName) -> Self {
        Self { group: group.clone(), ranges: Vec::new(), due_at: None, version: 0 }
    }

    pub fn term_of(&self, date: Date) -> Option<Term> {
        self.ranges.iter().find(|Opening(first, last, _)| (first..=last).contains(&&date)).map(|it| it.2)
    }

    /// Whether a writer may write to this day until its `deadline`.
    fn admits(&self, date: Date, deadline: Expiry) -> bool {
        self.term_of(date).is_some_and(|term| term.until >= deadline)
    }

    /// The days that a writer must open, or keep open for longer, before it stores these packs by `deadline`.
    /// The packs must be in order.
    pub fn closed_to(&self, packs: &[Pack], deadline: Timestamp) -> Vec<RangeInclusive<Date>> {
        let mut dates = Vec::from_iter(packs.iter().map(|pack| utc_day(pack.first())));
        dates.dedup();
        dates.retain(|date| !self.admits(*date, Expiry::at(deadline)));
        let runs = dates.chunk_by(|a, b| a.tomorrow().ok() == Some(*b));
        runs.map(|run| run[0]..=run[run.len() - 1]).collect()
    }

    /// Opens the days until `until`. A current or recent day is opened until `Settings::stays_open_until` if
    /// that is later, so that its writers need not extend it again and again.
    fn open(&mut self, days: RangeInclusive<Date>, until: Timestamp, settings: &Settings) {
        let (first, mut last) = days.into_inner();
        let mut extend = |days, until| {
            let new = Term { since: Expiry::at(until), until: Expiry::at(until) };
            self.change(days, |old| Some(old.map_or(new, |old| old.joined(new))));
        };
        while first <= last && settings.stays_open_until(last) > until {
            extend(last..=last, settings.stays_open_until(last));
            let Ok(before) = last.yesterday() else { return };
            last = before;
        }
        extend(first..=last, until);
    }

    /// Closes the days, after a copy to S3 that began no earlier than `began`. A day stays open if writers
    /// were still allowed less than a grace period before then, because the copy may have missed their packs.
    fn copied(&mut self, days: RangeInclusive<Date>, began: Timestamp, grace: Duration) {
        let covered = Expiry::passed_at(began.checked_sub(grace).unwrap_or(Timestamp::MIN));
        let still_open =
            |term: Term| (term.until > covered).then(|| Term { since: term.since.max(covered), ..term });
        self.change(days, |term| term.and_then(still_open));
    }

    /// When the compactor should look at the days next. That is within two days, in case `SealAfter` is shortened.
    fn next_due(&self, settings: &Settings, now: Timestamp) -> Option<Timestamp> {
        let due_at =
            |Opening(first, _, term): &Opening| term.due_at(settings.grace).max(settings.ripe_at(*first));
        self.ranges.iter().map(due_at).min().map(|due_at| due_at.min(later(now, 2 * DAY)))
    }

    /// Gives each of these days a new term, by its old one.
    fn change(&mut self, days: RangeInclusive<Date>, change: impl Fn(Option<Term>) -> Option<Term>) {
        // Cut the calendar wherever a range starts or ends. All days of one piece then get the same term.
        let ends = self.ranges.iter().map(|it| (it.0, it.1)).chain([(*days.start(), *days.end())]);
        let mut starts =
            Vec::from_iter(ends.flat_map(|(first, last)| [Some(first), last.tomorrow().ok()]).flatten());
        starts.sort();
        starts.dedup();

        let mut ranges = Vec::<Opening>::new();
        for (number, &first) in starts.iter().enumerate() {
            let last = starts.get(number + 1).and_then(|next| next.yesterday().ok()).unwrap_or(Date::MAX);
            let old = self.term_of(first);
            let Some(term) = (if days.contains(&first) { change(old) } else { old }) else { continue };
            match ranges.last_mut().filter(|it| it.2 == term && it.1.tomorrow().ok() == Some(first)) {
                Some(continued) => continued.1 = last,
                None => ranges.push(Opening(first, last, term)),
            }
        }
        while ranges.len() > MOST_OPENINGS {
            let gap = |at: &usize| ranges[*at].0.duration_since(ranges[at - 1].1);
            let nearest = (1..ranges.len()).min_by_key(gap).unwrap_or(1);
            let (Opening(_, last, term), before) = (ranges.remove(nearest), &mut ranges[nearest - 1]);
            *before = Opening(before.0, last, before.2.joined(term));
        }
        self.ranges = ranges;
    }

    fn lane(&self) -> u8 {
        due_lane(&self.group)
    }
}

impl Manifest {
    /// Opens the days for a writer that stops at `deadline`. It starts from the openings that are `known`, however old,
    /// and returns them as they then are.
    pub(crate) async fn open_days(
        &self,
        mut known: Openings,
        days: &[RangeInclusive<Date>],
        deadline: Timestamp,
    ) -> Result<Openings> {
        // Somewhat longer than this writer needs, so that the next ones find the days open.
        let (until, backoff) = (later(deadline, self.settings.grace / 2), self.backoff());
        loop {
            let mut opened = known.clone();
            days.iter().for_each(|days| opened.open(days.clone(), until, &self.settings));
            if opened.ranges == known.ranges {
                return Ok(known);
            }
            opened.due_at = opened.next_due(&self.settings, self.now());
            let saved = self.table.save(&mut opened).await;
            self.shards.forget(known.group.as_str());
            match saved {
                Err(error) if error.is_condition_failed() && backoff.has_time() => {
                    known = error.found()?.unwrap_or_else(|| Openings::none(&known.group));
                }
                Err(error) if error.is_condition_failed() => return Err(Contended.into()),
                saved => return Ok(saved.map(|()| opened)?),
            }
        }
    }

    /// Closes the days that a run from `began` copied. What was due by then and is still open waits until `retry_at`.
    pub(crate) async fn close_days(
        &self,
        name: &GroupName,
        copied: &[(RangeInclusive<Date>, Timestamp)],
        began: Timestamp,
        retry_at: Timestamp,
    ) -> Result<()> {
        let close = |stored: Option<Openings>| {
            let mut openings = stored?;
            copied.iter().for_each(|(days, since)| openings.copied(days.clone(), *since, self.grace()));
            let due_at = openings.next_due(&self.settings, self.now());
            Some(Openings { due_at: due_at.map(|due| if due <= began { retry_at } else { due }), ..openings })
        };
        Ok(self.table.modify(Openings::key(name), close).await.map(drop)?)
    }

    /// Deletes the openings, unless they have changed since they were read.
    pub(crate) async fn delete_openings(&self, read: &Openings) -> Result<()> {
        let unchanged = Openings::VERSION.equals(read.version);
        unless_changed(self.table.delete(Openings::key(&read.group)).when(unchanged).await)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use evenkeel_table::{Stored, item_size};
    use jiff::ToSpan;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::with_cases(100) })]

        #[test]
        fn a_day_stays_open_until_a_copy_begins_after_its_last_writer(
            steps in prop::collection::vec((0..120_i32, 0..4_i32, 0..40_i64, prop::bool::weighted(0.8)), 0..120),
        ) {
            let settings = Settings::default();
            let (day, time) = (|n: i32| jiff::civil::date(1960, 1, 1) + n.days(), |n: i64| Timestamp::UNIX_EPOCH + (n * 5).minutes());
            let (mut openings, mut deadlines) = (Openings::none(&crate::GroupId::alone(&"d".repeat(128).parse().unwrap(), crate::Hex64(0)).name), BTreeMap::new());
            for (first, more, minutes, is_writer) in steps {
                let (days, at) = (day(first)..=day(first + more), time(minutes));
                if is_writer {
                    openings.open(days, at, &settings);
                    (first..=first + more).for_each(|n| _ = deadlines.entry(day(n)).and_modify(|it| *it = at.max(*it)).or_insert(at));
                } else {
                    openings.copied(days.clone(), at, settings.grace);
                    deadlines.retain(|date, deadline| !days.contains(date) || *deadline + settings.grace > at);
                }
                prop_assert!(deadlines.iter().all(|(date, deadline)| openings.admits(*date, Expiry::at(*deadline))));
                prop_assert!(item_size(&openings.to_item().unwrap()) < 1_536);
            }
            openings.copied(Date::MIN..=Date::MAX, time(42), settings.grace);
            prop_assert_eq!(openings.ranges, []);
        }
    }
}
