//! Fetches the next part of a lane: rollups for the sealed days that they can stand for, and readings for the rest.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_ambient::as_task;
use evenkeel_series::{Cell, Fields, Members, Position, Reading, Rollup, Rollups, bucket_of, day_ends};
use evenkeel_store::{Chunk, DaySnapshot, GroupId, Reader, Result, Scan, later};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use jiff::civil::Date;

use super::{Buckets, Detail};
use crate::lanes::{CONCURRENT_LANES, Period, TICK, window};
use crate::size::MOST_READINGS;

/// The most that the steps under way may weigh together.
pub(super) const MOST_WEIGHT: usize = 5 * Scan::MAX_WEIGHT;
/// A question may need few readings, so steps start at this many, and grow.
const FIRST_READINGS: usize = 10_000;
const CONCURRENT_DAYS: usize = 16;
/// About how many times its stored size a rollup takes in memory.
const INFLATION: u64 = 4;
/// What a day's totals count as.
const TOTALS_BYTES: u64 = 2_048;

/// What to fetch.
pub(super) struct Step {
    pub group: GroupId,
    pub members: Members,
    pub period: Period,
    /// Where an earlier step ended.
    pub after: Option<Position>,
    pub need: Need,
    pub size: StepSize,
}

/// What is wanted of the readings.
#[derive(Clone)]
pub(crate) struct Need {
    pub fields: Fields,
    pub detail: Detail,
    /// Whether the rollups of version 0.2 have all that is asked of a number.
    pub takes_format_1: bool,
    /// Only with [`Detail::Readings`].
    pub is_descending: bool,
}

/// The most that a step takes.
#[derive(Clone, Copy)]
pub(super) struct StepSize {
    pub days: usize,
    pub readings: usize,
    pub weight: usize,
}

impl StepSize {
    /// For the first step of each of so many lanes.
    pub fn first(lanes: usize, days: usize) -> Self {
        let weight = Scan::MAX_WEIGHT.min(MOST_WEIGHT / lanes.clamp(1, CONCURRENT_LANES));
        Self { days, readings: FIRST_READINGS, weight }
    }

    /// For the step that follows one of this size.
    pub fn after(self, fetched: &Fetched) -> Self {
        Self {
            days: 3 + 4 * fetched.days,
            readings: MOST_READINGS.min(4 * self.readings),
            weight: Scan::MAX_WEIGHT.min(2 * self.weight),
        }
    }
}

/// All of a step's period from where it began up to `end`, or to the period's far end if that is `None`.
pub(super) struct Fetched {
    pub readings: Vec<Reading>,
    /// In order. No reading is of these days.
    pub rollups: Vec<(Date, Rollups)>,
    pub end: Option<Position>,
    /// How many days with objects it has passed.
    pub days: usize,
}

/// Which of a sealed day's rollups a step uses.
#[derive(Clone, Copy)]
enum Grain {
    Totals,
    Quarters { bytes: u64 },
}

/// The first time that has readings after this position.
pub(super) fn time_after(position: Position) -> Timestamp {
    later(position.time, if position == Position::last_at(position.time) { TICK } else { Duration::ZERO })
}

impl Step {
    /// What is left of its period.
    pub fn rest(&self) -> Period {
        let Period { start, end } = self.period;
        match self.after {
            None => start..end,
            Some(after) if self.need.is_descending => start..end.min(later(after.time, TICK)),
            Some(after) => time_after(after)..end,
        }
    }

    /// Where the step before ended, if its instant may have more readings.
    fn within_an_instant(&self) -> Option<Position> {
        self.after.filter(|after| self.rest().contains(&after.time))
    }

    /// As a task, so that lanes are decoded on all cores while the caller adds up what has come.
    pub async fn fetch(self, reader: &Reader) -> Result<Fetched> {
        let reader = reader.clone();
        as_task(async move { reader.retry_if_stale(|| self.fetch_once(&reader)).await }).await
    }

    async fn fetch_once(&self, reader: &Reader) -> Result<Fetched> {
        let StepSize { days, readings: count, weight } = self.size;
        let window = window(&self.rest(), self.need.is_descending);
        let scan = Scan { window, after: self.within_an_instant(), count, weight };
        let more_days = |known: &[DaySnapshot]| days.saturating_sub(known.len());
        let mut snapshot = reader.snapshot(&self.group, self.members, scan.rest(), more_days).await?;
        snapshot.fields = self.need.fields.clone();

        let (mut read, mut rolled, mut bytes) = (Vec::new(), Vec::new(), 0);
        for day in &snapshot.days {
            match self.grain(day) {
                Some(_) if bytes * INFLATION >= weight as u64 => {
                    snapshot.horizon = day.date.yesterday().ok().map(|before| day_ends(before).1);
                    break;
                }
                Some(grain) => {
                    bytes += if let Grain::Quarters { bytes } = grain { bytes } else { TOTALS_BYTES };
                    rolled.push((day, grain));
                }
                None => read.push(day),
            }
        }
        let mut chunk = reader.scan(&snapshot, &read, scan).await?;
        let is_reached = |date, chunk: &Chunk| {
            let (first, last) = day_ends(date);
            chunk.end.is_none_or(|end| window.through(end).touches(first, last))
        };
        rolled.retain(|(day, _)| is_reached(day.date, &chunk));
        let fetches = Vec::from_iter(rolled.iter().map(|(day, grain)| self.rollups(reader, day, *grain)));
        let fetched: Vec<_> = stream::iter(fetches).buffered(CONCURRENT_DAYS).try_collect().await?;

        // Only now is it known which of version 0.2's rollups will not do.
        let (usable, others): (Vec<_>, Vec<_>) =
            rolled.iter().map(|(day, _)| *day).zip(fetched).partition(|(day, it)| self.can_use(it, day));
        if !others.is_empty() {
            read.extend(others.into_iter().map(|(day, _)| day));
            read.sort_by_key(|day| day.date);
            let end = chunk.end;
            chunk = reader
                .scan(
                    &snapshot,
                    &read,
                    Scan { window: end.map_or(scan.window, |end| scan.window.through(end)), ..scan },
                )
                .await?;
            chunk.end = chunk.end.or(end);
        }
        let rollups = usable.into_iter().map(|(day, rollups)| (day.date, rollups));
        let rollups = Vec::from_iter(rollups.filter(|(date, _)| is_reached(*date, &chunk)));
        let end = chunk.end.map(|end| rollups.last().map_or(end, |(date, _)| end.max(day_ends(*date).1)));
        let days = snapshot.days.iter().filter(|day| is_reached(day.date, &chunk)).count();
        Ok(Fetched { readings: chunk.readings, rollups, end, days })
    }

    async fn rollups(&self, reader: &Reader, day: &DaySnapshot, grain: Grain) -> Result<Rollups> {
        match grain {
            Grain::Totals => day.totals(&self.need.fields),
            Grain::Quarters { .. } => reader.quarters(&self.group, day, &self.need.fields).await,
        }
    }

    /// `None` if some cell of the day could lie across the end of a bucket, or of the period.
    fn grain(&self, day: &DaySnapshot) -> Option<Grain> {
        let ((first, last), Period { start, end }) = (day_ends(day.date), self.rest());
        let starts_a_quarter = |time| bucket_of(time, Rollup::QUARTER).0 == time;
        let is_within_an_instant = self.within_an_instant().is_some_and(|after| after >= first);
        let buckets = match &self.need.detail {
            Detail::Last => None,
            Detail::Figures(buckets) if !is_within_an_instant => Some(buckets),
            _ => return None,
        };
        if day.has_totals() && end > last.time && self.need.detail.may_join(start, first.time, last.time) {
            return Some(Grain::Totals);
        }
        let is_cut_at_quarters = |buckets: &Arc<Buckets>| {
            (start <= first.time || starts_a_quarter(start))
                && buckets.calendar.as_ref().is_none_or(|it| it.cuts_only_at(day.date, Rollup::QUARTER))
        };
        let bytes = day.size_of_quarters()?;
        ((end > last.time || starts_a_quarter(end)) && buckets.is_none_or(is_cut_at_quarters))
            .then_some(Grain::Quarters { bytes })
    }

    fn can_use(&self, rollups: &Rollups, day: &DaySnapshot) -> bool {
        let can_use_old = |rollup: &Rollup| {
            // It has no booleans, so a field that is named must be a number in every reading.
            let numbers =
                |name: &str| {
                    let cells = rollup
                        .series()
                        .filter_map(|(_, columns)| columns.get(name))
                        .flat_map(|it| it.cells().flatten());
                    cells
                        .map(|cell| {
                            if let Cell::Several { stretch, .. } = cell {
                                stretch.aggregate.count()
                            } else {
                                1
                            }
                        })
                        .sum::<u64>()
                };
            self.need.takes_format_1 && self.need.fields.names().all(|name| numbers(name) == day.most())
        };
        rollups
            .0
            .values()
            .all(|rollup| rollup.as_ref().is_some_and(|it| !it.is_of_format_1() || can_use_old(it)))
    }
}
