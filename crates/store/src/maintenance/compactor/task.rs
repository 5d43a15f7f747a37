//! Finds the days of a range that have readings, and works through them.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use evenkeel_shard::Source;
use futures::{StreamExt, TryStreamExt, future, stream};
use jiff::civil::Date;

use super::{Outcome, Task};
use crate::day::ListOrMark;
use crate::partition::items_of;
use crate::{Device, Iot, Result};

const CONCURRENT_DAYS: usize = 8;
const CONCURRENT_SOURCES: usize = 8;
/// The most days of one range that a task looks for in one source.
const MOST_DAYS: usize = 500;

impl Task<'_> {
    /// Works on the first of the days, and on as many more as there is time for. The outcomes are in order.
    pub(super) async fn each_day<Work: Future<Output = Result<Outcome>>>(
        &self,
        dates: &BTreeSet<Date>,
        work: impl Fn(Date) -> Work,
    ) -> Vec<(Date, Result<Outcome>)> {
        let in_time = |(number, _): &(usize, Date)| future::ready(*number == 0 || !self.is_over());
        let started = stream::iter(dates.clone()).enumerate().take_while(in_time);
        let works = started.map(|(_, date)| future::join(future::ready(date), Box::pin(work(date))));
        works.buffered(CONCURRENT_DAYS).collect().await
    }
}

impl Iot {
    /// The first of these days that have items in DynamoDB, or a record that `is_wanted`. Also returns the
    /// last day that was looked at.
    pub(super) async fn days_with_readings(
        &self,
        task: &Task<'_>,
        days: &RangeInclusive<Date>,
        is_wanted: fn(&ListOrMark) -> bool,
    ) -> Result<(BTreeSet<Date>, Date)> {
        let sources = task.layout.sources_on(days).into_iter();
        let searches = Vec::from_iter(sources.map(|source| self.days_of_source(&task.device, source)));
        let mut found: Vec<_> =
            stream::iter(searches).buffer_unordered(CONCURRENT_SOURCES).try_collect().await?;

        let items = self
            .control
            .first(ListOrMark::between(&task.device, *days.start(), *days.end()), MOST_DAYS)
            .await?;
        let archived_through = items.get(MOST_DAYS - 1).map(ListOrMark::date);
        found.push(items.iter().filter(|item| is_wanted(item)).map(ListOrMark::date).collect());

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
