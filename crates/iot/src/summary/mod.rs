//! The figures of each numeric field, in buckets aligned to the epoch.
//!
//! A sealed day gives its totals or its quarter hours, wherever buckets are made of whole ones. All other
//! days give their readings.

mod buckets;
mod cursor;

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_series::{Aggregate, Figures, Position, Rollup, Window, bucket_of, day_ends};
use evenkeel_table::{Page, PageRequest};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use self::buckets::Buckets;
pub(crate) use self::cursor::Parked;
use self::cursor::Start;
use crate::read::{MAX_WEIGHT, Range};
use crate::settings::{DAY, later};
use crate::stretch::{Ask, CONCURRENT_DAYS, Stretch};
use crate::survey::{ArchivedDay, Survey};
use crate::{Device, Error, Iot, Result};

/// The work budget of one page.
const MOST_STRETCHES: usize = 32;
/// A page of short buckets may need few readings, so stretches start at this many, and grow.
const FIRST_READINGS: usize = 10_000;
const LONGEST_BUCKET: Duration = Duration::from_secs(366 * 86_400);

/// One whole bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The bucket's start.
    pub time: Timestamp,
    pub fields: BTreeMap<String, Aggregate>,
}

/// Where a summary takes an archived day's figures from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Grain {
    Totals,
    Quarters,
    Readings,
}

impl Grain {
    fn of(day: &ArchivedDay, every: Duration, ask: Ask) -> Self {
        let (first, last) = day_ends(day.day.date);
        let is_one_bucket = bucket_of(first.time, every).1.is_none_or(|end| end > last.time);
        // A page can have stopped among the readings of a day that was sealed since.
        let stopped_within = ask.after.filter(|after| (first..last).contains(after));
        let ends_a_quarter = |after: Position| {
            after.digest == u64::MAX
                && bucket_of(after.time, Rollup::QUARTER).1
                    == Some(later(after.time, Duration::from_nanos(1)))
        };
        if day.is_sealed && day.totals.is_some() && is_one_bucket && stopped_within.is_none() {
            Self::Totals
        } else if day.is_sealed
            && day.objects.last().is_some_and(|listed| listed.has_rollup())
            && (is_one_bucket || every.as_secs().is_multiple_of(Rollup::QUARTER.as_secs()))
            && stopped_within.is_none_or(ends_a_quarter)
        {
            Self::Quarters
        } else {
            Self::Readings
        }
    }
}

impl Iot {
    /// One page of buckets. The range is widened to whole buckets, so that none is partial, and a
    /// bucket that outlasts the work budget or the deadline goes on in the next page.
    pub async fn summary(
        &self,
        device: &Device,
        range: Range,
        every: Duration,
        page: &PageRequest,
        deadline: Instant,
    ) -> Result<Page<Summary>> {
        range.check()?;
        if every.subsec_nanos() != 0 || !(Duration::from_secs(1)..=LONGEST_BUCKET).contains(&every) {
            return Err(Error::Invalid("every: must be whole seconds, from 1s to 366d".into()));
        }
        let scope = range.scope(device, &format!("summary {}", every.as_secs()));
        let (start, window) = (self.summary_start(device, &scope, page).await?, whole_buckets(range, every));
        let read = || self.fill_buckets(device, window, every, start.clone(), page.limit.max(1), deadline);
        let (items, next) = self.with_fresh_lists(read).await?;
        match next {
            Some(start) => Ok(Page { items, next: Some(self.summary_cursor(device, &scope, start).await?) }),
            None => Ok(Page { items, next: None }),
        }
    }

    /// A page's buckets, and where the next page starts.
    async fn fill_buckets(
        &self,
        device: &Device,
        window: Window,
        every: Duration,
        start: Start,
        limit: usize,
        deadline: Instant,
    ) -> Result<(Vec<Summary>, Option<Start>)> {
        let mut buckets = Buckets::new(every, limit, start.open);
        let mut ask = Ask { window, after: start.after, count: FIRST_READINGS, weight: MAX_WEIGHT };
        // Enough if no bucket is empty. Otherwise the next survey takes more.
        let mut days_wanted =
            ((every.as_secs().saturating_mul(limit as u64) / DAY.as_secs()) as usize).saturating_add(3);
        let mut known: Option<Survey> = None;
        for _ in 0..MOST_STRETCHES {
            let survey = match known.take().filter(|survey| survey.horizon != ask.after) {
                Some(survey) => survey,
                None => {
                    let wanted = days_wanted;
                    days_wanted = days_wanted.saturating_mul(4);
                    self.survey(device, ask.rest(), |days| wanted.saturating_sub(days.len())).await?
                }
            };
            let end = self.add_stretch(device, &survey, ask, every, &mut buckets).await?;
            if end.is_none() {
                buckets.close()?;
            }
            if end.is_none() || buckets.left_out.is_some() {
                return Ok((buckets.closed, buckets.left_out.map(Start::at)));
            }
            (ask.after, ask.count, known) = (end, (4 * ask.count).min(MAX_WEIGHT / 128), Some(survey));
            if Instant::now() >= deadline {
                break;
            }
        }
        Ok((buckets.closed, Some(Start { after: ask.after, open: buckets.open })))
    }

    /// Adds the next stretch of readings, and the rollups that lie among them. Returns where it ended.
    async fn add_stretch(
        &self,
        device: &Device,
        survey: &Survey,
        ask: Ask,
        every: Duration,
        buckets: &mut Buckets,
    ) -> Result<Option<Position>> {
        let ahead = survey.days.iter().filter(|day| ask.after < Some(day_ends(day.day.date).1));
        let (read, rolled): (Vec<_>, Vec<_>) =
            ahead.partition(|day| Grain::of(day, every, ask) == Grain::Readings);
        let Stretch { readings, end } = self.stretch(device, survey, &read, ask).await?;

        let reached =
            rolled.into_iter().take_while(|day| end.is_none_or(|end| day_ends(day.day.date).0 <= end));
        let fetches =
            Vec::from_iter(reached.map(|day| self.figures_of(device, day, Grain::of(day, every, ask))));
        let (mut days, mut readings) = (stream::iter(fetches).buffered(CONCURRENT_DAYS), &readings[..]);
        while buckets.left_out.is_none()
            && let Some(figures) = days.try_next().await?
        {
            for (time, figures) in
                figures.iter().filter(|(time, _)| ask.rest().contains(Position::first_at(*time)))
            {
                let (before, rest) =
                    readings.split_at(readings.partition_point(|reading| reading.time() < *time));
                buckets.add_readings(before)?;
                buckets.add_figures(*time, figures)?;
                readings = rest;
            }
        }
        buckets.add_readings(readings)?;
        Ok(end)
    }

    /// A sealed day's figures, each with the start of what it covers.
    async fn figures_of(
        &self,
        device: &Device,
        day: &ArchivedDay,
        grain: Grain,
    ) -> Result<Vec<(Timestamp, Figures)>> {
        match (grain, &day.totals, day.objects.last()) {
            (Grain::Quarters, _, Some(last)) => {
                let rollup = self.checked(device, day, self.archive.rollup(last).await).await?;
                Ok(rollup.unwrap_or_default().into_quarters().collect())
            }
            (_, totals, _) => {
                let damaged = |damage| evenkeel_table::Error::Corrupt(format!("{}: {damage}", day.day.date));
                let totals = Figures::from_bytes(totals.as_deref().unwrap_or_default()).map_err(damaged)?;
                Ok(vec![(day_ends(day.day.date).0.time, totals)])
            }
        }
    }
}

fn whole_buckets(range: Range, every: Duration) -> Window {
    let bucket_end = |to: Timestamp| match bucket_of(to, every) {
        (start, _) if start == to => Some(to),
        (_, end) => end,
    };
    Window::new(range.from.map(|from| bucket_of(from, every).0), range.to.and_then(bucket_end), false)
}
