//! Seals a group's open days that are due, and closes them.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;

use super::plan::Goal;
use super::task::{Outcome, Task};
use super::{Compactor, day};
use crate::manifest::{Opening, Term};
use crate::{Error, Result, later};

/// A day that is unsealed this long after it was due counts in the `DaysOverdue` metric. Its packs expire a
/// day after it was due, so an operator still has most of that day to act.
const OVERDUE: Duration = Duration::from_secs(3 * 3_600);

/// What a task did about a group's open days.
#[derive(Default)]
struct Progress {
    /// The days that are done, each range with a time at or after which its copy began.
    copied: Vec<(RangeInclusive<Date>, Timestamp)>,
    is_paused: bool,
    failure: Option<Error>,
}

pub(super) async fn seal_open_days(task: &Task<'_>) -> Result<()> {
    // The index of due work lags, so check in the item itself that it is still due.
    if task.head.openings.due_at.is_none_or(|due| due > task.began) {
        return Ok(());
    }
    let (Compactor { manifest, settings, .. }, mut progress) = (task.compactor, Progress::default());
    let last_ripe = settings.last_ripe_day(task.began);
    // The latest first, so that a long backfill does not hold up yesterday.
    for &Opening(first, last, term) in task.head.openings.ranges.iter().rev() {
        let days = first..=last.min(last_ripe);
        if term.due_at(settings.grace) <= task.began
            && !days.is_empty()
            && let Err(error) = seal_range(task, days, term, &mut progress).await
        {
            progress.failure.get_or_insert(error);
        }
    }

    let retry_at = task.retry_at(progress.is_paused);
    manifest.close_days(&task.group.name, &progress.copied, task.began, retry_at).await?;
    progress.failure.map_or(Ok(()), Err)
}

async fn seal_range(
    task: &Task<'_>,
    days: RangeInclusive<Date>,
    term: Term,
    progress: &mut Progress,
) -> Result<()> {
    let grace = task.compactor.settings.grace;
    let (due_at, since) = (term.due_at(grace), term.last_due_by(task.began, grace));
    let (dates, looked_through) = task.find_days(&days, |list| !list.is_whole()).await?;
    let is_overdue =
        |date: &&Date| later(due_at.max(task.compactor.settings.ripe_at(**date)), OVERDUE) <= task.began;
    task.compactor.manifest.count("DaysOverdue", dates.iter().filter(is_overdue).count());
    let outcomes = task.each_day(&dates, |date| day::compact(task, date, Goal::Copy(since))).await;

    let untried = dates.iter().nth(outcomes.len()).and_then(|date| date.yesterday().ok());
    let (mut first, last) = (*days.start(), untried.unwrap_or(looked_through));
    if last < *days.end() {
        task.pause();
        progress.is_paused = true;
    }
    for (date, outcome) in outcomes.into_iter().filter(|(_, outcome)| !matches!(outcome, Ok(Outcome::Done))) {
        progress.copied.extend(date.yesterday().map(|before| (first..=before, since)));
        first = date.tomorrow().unwrap_or(Date::MAX);
        progress.is_paused |= matches!(outcome, Ok(Outcome::Paused));
        progress.failure = progress.failure.take().or(outcome.err());
    }
    progress.copied.push((first..=last, since));
    Ok(())
}
