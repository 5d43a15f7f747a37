//! Seals a device's open days that are due, and closes them.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use evenkeel_shard::Source;
use futures::{StreamExt, TryStreamExt, future, stream};
use jiff::Timestamp;
use jiff::civil::Date;

use super::{Outcome, Visit};
use crate::day::DayItem;
use crate::openings::{Opening, Openings};
use crate::partition::items_of;
use crate::settings::later;
use crate::{Device, Error, Iot, Result};

const CONCURRENT_DAYS: usize = 8;
const CONCURRENT_SOURCES: usize = 8;
/// The most days of one range that a visit looks for in one source.
const MOST_DAYS: usize = 500;
/// A pack lasts a day past the time when it is due in S3, so this leaves most of that day to act.
const OVERDUE: Duration = Duration::from_secs(3 * 3_600);

/// What a visit did about a device's open days.
#[derive(Default)]
struct Progress {
    /// Days that need no more, each with a time that their copy began no earlier than.
    copied: Vec<(RangeInclusive<Date>, Timestamp)>,
    is_paused: bool,
    failure: Option<Error>,
}

impl Iot {
    pub(super) async fn seal_open_days(&self, visit: &Visit<'_>) -> Result<()> {
        // The index lags.
        if visit.openings.due_at.is_none_or(|due| due > visit.began) {
            return Ok(());
        }
        let (grace, mut progress) = (self.settings.grace, Progress::default());
        let last_ripe = self.settings.last_ripe_day(visit.began);
        // The latest first, so that a long backfill does not hold up yesterday.
        for &Opening(first, last, term) in visit.openings.ranges.iter().rev() {
            let (days, due_at) = (first..=last.min(last_ripe), term.due_at(grace));
            if due_at <= visit.began
                && !days.is_empty()
                && let Err(error) = self.seal_range(visit, days, due_at, &mut progress).await
            {
                progress.failure.get_or_insert(error);
            }
        }

        let retry_at = if progress.is_paused { self.now() } else { self.after_grace(self.now()) };
        let close = |stored: Option<Openings>| {
            let mut openings = stored?;
            progress.copied.iter().for_each(|(days, began)| openings.copied(days.clone(), *began, grace));
            let due_at = openings.next_due(&self.settings, self.now());
            Some(Openings {
                due_at: due_at.map(|due| if due <= visit.began { retry_at } else { due }),
                ..openings
            })
        };
        self.control.modify(Openings::key(&visit.device.id), close).await?;
        progress.failure.map_or(Ok(()), Err)
    }

    async fn seal_range(
        &self,
        visit: &Visit<'_>,
        days: RangeInclusive<Date>,
        due_at: Timestamp,
        progress: &mut Progress,
    ) -> Result<()> {
        let (dates, looked_through) = self.days_with_readings(visit, &days).await?;
        let is_overdue =
            |date: &&Date| later(due_at.max(self.settings.ripe_at(**date)), OVERDUE) <= visit.began;
        self.count("DaysOverdue", dates.iter().filter(is_overdue).count());
        let seal = |date| async move { (date, Box::pin(self.tend(visit, date, Some(due_at))).await) };
        // The first day is always tried, so that each visit gets somewhere.
        let in_time = |(number, _): &(usize, Date)| future::ready(*number == 0 || !visit.is_over());
        let started = stream::iter(dates.clone()).enumerate().take_while(in_time).map(|(_, date)| date);
        let outcomes: Vec<_> = started.map(seal).buffered(CONCURRENT_DAYS).collect().await;

        let untried = dates.iter().nth(outcomes.len()).and_then(|date| date.yesterday().ok());
        let (mut first, last) = (*days.start(), untried.unwrap_or(looked_through));
        if last < *days.end() {
            visit.pause();
            progress.is_paused = true;
        }
        for (date, outcome) in
            outcomes.into_iter().filter(|(_, outcome)| !matches!(outcome, Ok(Outcome::Done)))
        {
            progress.copied.extend(date.yesterday().map(|before| (first..=before, due_at)));
            first = date.tomorrow().unwrap_or(Date::MAX);
            progress.is_paused |= matches!(outcome, Ok(Outcome::Paused));
            progress.failure = progress.failure.take().or(outcome.err());
        }
        progress.copied.push((first..=last, due_at));
        Ok(())
    }

    /// The first of these days that have readings to seal, and the last day that was looked at.
    async fn days_with_readings(
        &self,
        visit: &Visit<'_>,
        days: &RangeInclusive<Date>,
    ) -> Result<(BTreeSet<Date>, Date)> {
        let sources = visit.layout.sources_on(days).into_iter();
        let searches = Vec::from_iter(sources.map(|source| self.days_of_source(&visit.device, source)));
        let mut found: Vec<_> =
            stream::iter(searches).buffer_unordered(CONCURRENT_SOURCES).try_collect().await?;

        let items = self
            .control
            .first(DayItem::between(&visit.device, *days.start(), *days.end()), MOST_DAYS)
            .await?;
        let is_sealed = |item: &DayItem| matches!(item, DayItem::Record(record) if record.is_whole());
        let archived_through = items.get(MOST_DAYS - 1).map(DayItem::date);
        found.push(items.iter().filter(|item| !is_sealed(item)).map(DayItem::date).collect());

        let cut_short =
            found.iter().filter_map(|dates| dates.get(MOST_DAYS - 1).copied()).chain(archived_through);
        let looked_through = cut_short.min().unwrap_or(*days.end());
        Ok((found.into_iter().flatten().filter(|date| *date <= looked_through).collect(), looked_through))
    }

    /// The first days on which the source has items, in order. It skips the rest of a day once it has seen one.
    async fn days_of_source(&self, device: &Device, mut source: Source) -> Result<Vec<Date>> {
        let (mut dates, mut limit) = (Vec::new(), 1);
        while dates.len() < MOST_DAYS && !source.days.is_empty() {
            let (items, known) = (self.data.first(items_of(device, &source), limit).await?, dates.len());
            dates.extend(items.iter().map(|item| item.place().2));
            dates.dedup();
            let Some(next) =
                dates.last().and_then(|last| last.tomorrow().ok()).filter(|_| items.len() == limit)
            else {
                break;
            };
            (source.days, limit) = (next..=*source.days.end(), 2 * (dates.len() - known).max(1));
        }
        Ok(dates)
    }
}
