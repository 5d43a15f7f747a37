//! The figures of each series' numeric fields, in the buckets of a calendar.
//!
//! Sealing stores a day's figures ahead of time, for the whole day and for each quarter hour. A summary uses
//! those wherever each falls within one bucket. For all other days it reads the readings themselves.

mod bucket;
mod buckets;
mod cursor;

use std::time::Duration;

use evenkeel_ambient::parse_duration;
use evenkeel_series::{
    Calendar, Every, Figures, Position, Rollup, Series, Totals, Window, bucket_of, day_ends,
};
use evenkeel_store::{Chunk, DaySnapshot, Error, Result, Scan, Snapshot, later};
use evenkeel_table::{Order, Page, PageRequest};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use tokio::time::Instant;

use self::buckets::Buckets;
use self::cursor::Start;
use crate::Query;
use crate::size::{MOST_CHUNKS, MOST_READINGS};

/// A page of short buckets may need few readings, so chunks start at this many, and grow.
const FIRST_READINGS: usize = 10_000;
const CONCURRENT_DAYS: usize = 16;

/// One series in one whole bucket.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The bucket's start.
    pub time: Timestamp,
    /// The tags that it is shown under.
    pub series: Series,
    pub figures: Figures,
}

/// Reads a bucket's length such as `15m`, `1d`, `1w`, `1mo` or `1y`.
pub fn parse_calendar(every: &str, zone: Option<TimeZone>) -> Result<Calendar> {
    let months = |span: Span| {
        let only_months = Span::new().years(span.get_years()).months(span.get_months()).fieldwise();
        let months = (i32::from(span.get_years()) * 12 + span.get_months()).try_into().ok()?;
        (span == only_months).then_some(Every::Months(months))
    };
    let every = parse_duration(every).map_or_else(|_| every.parse().ok().and_then(months), whole_seconds);
    let rule = "every: must be whole seconds from 1s to 366d, such as 5m or 1d, or from 1mo to 1y";
    every.and_then(|every| Calendar::new(every, zone)).ok_or_else(|| Error::Invalid(rule.into()))
}

fn whole_seconds(length: Duration) -> Option<Every> {
    length.as_secs().try_into().ok().filter(|_| length.subsec_nanos() == 0).map(Every::Seconds)
}

/// Where a summary takes an archived day's figures from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Grain {
    Totals,
    Quarters,
    Readings,
}

impl Grain {
    fn of(day: &DaySnapshot, calendar: &Calendar, scan: Scan) -> Self {
        let (first, last) = day_ends(day.date);
        let is_one_bucket = calendar.bucket_of(first.time).1.is_none_or(|end| end > last.time);
        // A page can have stopped among the readings of a day that was sealed since.
        let stopped_within = scan.after.filter(|after| (first..last).contains(after));
        let ends_a_quarter = |after: Position| {
            after == Position::last_at(after.time)
                && bucket_of(after.time, Rollup::QUARTER).1
                    == Some(later(after.time, Duration::from_nanos(1)))
        };
        if day.has_totals() && is_one_bucket && stopped_within.is_none() {
            Self::Totals
        } else if day.has_quarters()
            && calendar.cuts_only_at(day.date, Rollup::QUARTER)
            && stopped_within.is_none_or(ends_a_quarter)
        {
            Self::Quarters
        } else {
            Self::Readings
        }
    }
}

/// How far a chunk was added.
enum Reached {
    /// Its end, or `None` for the window's.
    End(Option<Position>),
    /// The start of a day whose rollup does not keep series apart.
    MixedRollup(Timestamp),
}

impl Query<'_> {
    /// One page of buckets. The range is widened to whole buckets, so that none is partial, and a
    /// bucket that outlasts the work budget or the deadline goes on in the next page.
    pub async fn summary(&self, calendar: &Calendar, page: &PageRequest) -> Result<Page<Summary>> {
        self.check()?;
        let scope = self.scope(&format!("summary {calendar}"), Order::Ascending);
        let start = self.start_of(&scope, page).await?;
        let read = || self.fill_buckets(calendar, start.clone(), page.limit.max(1));
        match self.reader.retry_if_stale(read).await? {
            (items, Some(start)) => Ok(Page { items, next: Some(self.cursor_at(start, &scope).await?) }),
            (items, None) => Ok(Page { items, next: None }),
        }
    }

    fn whole_buckets(&self, calendar: &Calendar) -> Window {
        let bucket_end = |to: Timestamp| match calendar.bucket_of(to) {
            (start, _) if start == to => Some(to),
            (_, end) => end,
        };
        Window::new(self.from.map(|from| calendar.bucket_of(from).0), self.to.and_then(bucket_end), false)
    }

    /// A page's buckets, and where the next page starts.
    async fn fill_buckets(
        &self,
        calendar: &Calendar,
        start: Start,
        limit: usize,
    ) -> Result<(Vec<Summary>, Option<Start>)> {
        let mut uses_rollups = true;
        let mut buckets = Buckets::new(self, calendar, limit, start.open);
        let mut scan = Scan::new(self.whole_buckets(calendar), start.after, FIRST_READINGS);
        // Enough if no bucket is empty. Otherwise the next snapshot takes more.
        let seconds = calendar.usual_length().as_secs().saturating_mul(limit as u64);
        let (mut wanted, mut known) = (((seconds / 86_400) as usize).saturating_add(3), None::<Snapshot>);
        for _ in 0..MOST_CHUNKS {
            let snapshot = match known.take().filter(|snapshot| snapshot.horizon != scan.after) {
                Some(snapshot) => snapshot,
                None => {
                    let more_days = move |days: &[_]| wanted.saturating_sub(days.len());
                    wanted = wanted.saturating_mul(4);
                    self.reader.snapshot(&self.placement, scan.rest(), more_days).await?
                }
            };
            let end = loop {
                match self.add_chunk(&snapshot, scan, uses_rollups, &mut buckets).await? {
                    Reached::End(end) => break end,
                    // There are none after an upgrade, so the rest of the page simply does without rollups.
                    Reached::MixedRollup(day) => {
                        (scan.after, uses_rollups) = (scan.after.max(Start::at(day, None).after), false)
                    }
                }
            };
            if end.is_none() {
                buckets.close()?;
            }
            if end.is_none() || buckets.next.is_some() {
                return Ok((buckets.items, buckets.next));
            }
            (scan.after, scan.count, known) = (end, (4 * scan.count).min(MOST_READINGS), Some(snapshot));
            if Instant::now() >= self.deadline {
                break;
            }
        }
        let next = Start { after: scan.after, open: buckets.open, revision: Some(self.placement.revision) };
        Ok((buckets.items, Some(next)))
    }

    /// Adds the next chunk of readings, and the rollups that lie among them.
    async fn add_chunk(
        &self,
        snapshot: &Snapshot,
        scan: Scan,
        uses_rollups: bool,
        buckets: &mut Buckets<'_>,
    ) -> Result<Reached> {
        let ahead = snapshot.days.iter().filter(|day| scan.after < Some(day_ends(day.date).1));
        let (read, rolled): (Vec<_>, Vec<_>) = ahead
            .map(|day| {
                (day, if uses_rollups { Grain::of(day, buckets.calendar, scan) } else { Grain::Readings })
            })
            .partition(|(_, grain)| *grain == Grain::Readings);
        let read = Vec::from_iter(read.into_iter().map(|(day, _)| day));
        let Chunk { readings, end } = self.reader.scan(snapshot, &read, scan).await?;
        let reached =
            rolled.into_iter().take_while(|(day, _)| end.is_none_or(|end| day_ends(day.date).0 <= end));
        let fetches = Vec::from_iter(reached.map(|(day, grain)| self.rollups_of(snapshot, day, grain)));
        let (mut days, mut readings) = (stream::iter(fetches).buffered(CONCURRENT_DAYS), &readings[..]);
        while buckets.next.is_none()
            && let Some((midnight, rollups)) = days.try_next().await?
        {
            let before;
            (before, readings) =
                readings.split_at(readings.partition_point(|reading| reading.time() < midnight));
            buckets.add_readings(before)?;
            let Some(rollups) = rollups else { return Ok(Reached::MixedRollup(midnight)) };
            for (time, totals) in
                rollups.iter().filter(|(time, _)| scan.rest().contains(Position::first_at(*time)))
            {
                buckets.add_totals(*time, totals)?;
            }
        }
        buckets.add_readings(readings)?;
        Ok(Reached::End(end))
    }

    /// A sealed day's start, and its totals, each with the start of what it covers.
    async fn rollups_of(
        &self,
        snapshot: &Snapshot,
        day: &DaySnapshot,
        grain: Grain,
    ) -> Result<(Timestamp, Option<Vec<(Timestamp, Totals)>>)> {
        let midnight = day_ends(day.date).0.time;
        let rollups = match grain {
            Grain::Totals => day.totals()?.map(|totals| vec![(midnight, totals)]),
            _ => self.reader.quarters(&snapshot.group, day).await?.map(Rollup::into_quarters),
        };
        Ok((midnight, rollups))
    }
}
