//! Reads a group's readings. A read takes a [`Snapshot`] of the manifest, and then [scans](Scan) what that names.

mod scan;
mod snapshot;

use std::ops::RangeInclusive;

use evenkeel_archive::Archive;
use evenkeel_series::{Rollup, Selection, Window};
use evenkeel_table::{Order, Table};
use jiff::civil::Date;

pub use self::scan::{Chunk, Scan};
pub use self::snapshot::{DaySnapshot, Snapshot};
use crate::{DataTable, GroupId, Manifest, Result, data};

/// How many days' lists to read first. They cost one read unit, and show how many readings a day has.
const FIRST_DAYS: usize = 4;

#[derive(Clone)]
pub struct Reader {
    pub manifest: Manifest,
    pub(crate) data: Table<DataTable>,
    pub(crate) archive: Archive,
}

impl Reader {
    /// The scan's next readings, by a snapshot of just as many days as they need.
    pub async fn read(&self, group: &GroupId, scan: Scan) -> Result<Chunk> {
        let more_days = |days: &[DaySnapshot]| {
            let found = days.iter().map(|day| day.fewest_in(scan.rest())).sum::<u64>() as usize;
            match days.len() {
                0 => FIRST_DAYS,
                _ if found >= scan.count => 0,
                // The lists so far promise no readings, so there is no rate to go by.
                known if found == 0 => 4 * known,
                known => (scan.count - found).saturating_mul(known).div_ceil(found),
            }
        };
        let read = || async move {
            let snapshot = self.snapshot(group, scan.rest(), more_days).await?;
            self.scan(&snapshot, &Vec::from_iter(&snapshot.days), scan).await
        };
        self.retry_if_stale(read).await
    }

    /// Covers the window from its start. `more_days` says how many more are wanted, given those so far.
    pub async fn snapshot(
        &self,
        group: &GroupId,
        window: Window,
        more_days: impl Fn(&[DaySnapshot]) -> usize,
    ) -> Result<Snapshot> {
        Snapshot::take(&self.manifest, group, &self.manifest.head(&group.name).await?, window, more_days)
            .await
    }

    /// Whether the window has a reading. Any one will do, so it costs less than finding the latest.
    pub async fn has_any(&self, group: &GroupId, window: Window) -> Result<bool> {
        let head = self.manifest.head(&group.name).await?;
        let (mut scan, tombstones) = (Scan::new(window, None, 1), head.tombstones(group));
        let selection = || Selection::new(window, 1, Scan::MAX_WEIGHT).without(tombstones.clone());
        // DynamoDB goes first. In the other order, a reading that moved to S3 between the two reads would be
        // missed.
        if data::has_any(&self.data, group, &head.layout, &tombstones, selection).await? {
            return Ok(true);
        }
        loop {
            let read = || async {
                let more_days = |days: &[DaySnapshot]| if days.is_empty() { 2 } else { 0 };
                let mut snapshot =
                    Snapshot::take(&self.manifest, group, &head, scan.rest(), more_days).await?;
                snapshot.layout = None;
                self.scan(&snapshot, &Vec::from_iter(&snapshot.days), scan).await
            };
            let chunk = self.retry_if_stale(read).await?;
            if !chunk.readings.is_empty() || chunk.end.is_none() {
                return Ok(!chunk.readings.is_empty());
            }
            scan.after = chunk.end;
        }
    }

    /// The figures of each quarter hour, if the day [has them](DaySnapshot::has_quarters), and they keep series apart.
    pub async fn quarters(&self, group: &GroupId, day: &DaySnapshot) -> Result<Option<Rollup>> {
        let Some(last) = day.objects.last() else { return Ok(None) };
        self.checked(group, day, self.archive.rollup(last).await).await
    }

    /// Those of these UTC days that are sealed, so that their readings are read from S3 alone. Oldest first.
    pub async fn sealed_days(&self, group: &GroupId, days: RangeInclusive<Date>) -> Result<Vec<Date>> {
        let head = self.manifest.head(&group.name).await?;
        let (days, _) = self.manifest.first_days(group, &days, usize::MAX).await?;
        Ok(days.iter().filter(|day| day.is_sealed(&head.openings)).map(|day| day.list.date).collect())
    }

    /// Runs a read again whenever the compactor has deleted an object under it. Its replacement is listed by then.
    pub async fn retry_if_stale<T, Read: Future<Output = Result<T>>>(
        &self,
        read: impl Fn() -> Read,
    ) -> Result<T> {
        let mut backoff = self.manifest.backoff();
        loop {
            match read().await {
                Err(gone) if gone.is_gone() => backoff.pause_or(gone).await?,
                outcome => return outcome,
            }
        }
    }
}

pub(crate) fn order_of(window: Window) -> Order {
    if window.is_descending() { Order::Descending } else { Order::Ascending }
}
