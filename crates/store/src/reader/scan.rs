//! Reads one **chunk**: the next readings of a window, up to a count or a weight in memory, merged from
//! DynamoDB and S3. Pages, summaries and the compactor all read as a series of chunks.

use evenkeel_archive::Error as ArchiveError;
use evenkeel_series::{Position, Reading, Selection, Tombstones, Window};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use crate::day::{DayList, Purpose, name_of};
use crate::hex64::Hex64;
use crate::snapshot::{DaySnapshot, Snapshot};
use crate::{Device, Error, Iot, Result};

pub(crate) const CONCURRENT_DAYS: usize = 16;

/// Which readings to take, and how many.
#[derive(Clone, Copy)]
pub(crate) struct Scan {
    pub window: Window,
    /// Where an earlier chunk of the window ended.
    pub after: Option<Position>,
    pub count: usize,
    pub weight: usize,
}

impl Scan {
    pub fn rest(&self) -> Window {
        self.after.map_or(self.window, |after| self.window.after(after))
    }
}

/// Every reading of a window, from a position up to `end`, or to the window's own end if that is `None`.
pub(crate) struct Chunk {
    pub readings: Vec<Reading>,
    pub end: Option<Position>,
}

impl Iot {
    /// Merges what DynamoDB holds of the days that are not sealed with the objects of `days`.
    pub(crate) fn scan<'a>(
        &'a self,
        device: &'a Device,
        snapshot: &'a Snapshot,
        days: &'a [&'a DaySnapshot],
        scan: Scan,
    ) -> BoxFuture<'a, Result<Chunk>> {
        // Boxed, so that all this code is compiled once, and not in each crate that awaits it.
        Box::pin(async move {
            let mut selection =
                Selection::new(scan.rest(), scan.count, scan.weight).without(snapshot.tombstones.clone());
            if let Some(horizon) = snapshot.horizon {
                selection.stop_at(horizon);
            }
            // S3 mostly has the older readings, and DynamoDB the newer. Start with the one that the read reaches
            // first: if that fills the selection, the other has little or nothing to fetch.
            if scan.window.is_descending() {
                self.select_stored(device, snapshot, scan.after, &mut selection).await?;
                self.select_archived(device, days, &snapshot.tombstones, &mut selection).await?;
            } else {
                self.select_archived(device, days, &snapshot.tombstones, &mut selection).await?;
                self.select_stored(device, snapshot, scan.after, &mut selection).await?;
            }
            Ok(Chunk { end: selection.end(), readings: selection.finish() })
        })
    }

    async fn select_archived(
        &self,
        device: &Device,
        days: &[&DaySnapshot],
        tombstones: &Tombstones,
        selection: &mut Selection,
    ) -> Result<()> {
        let mut days = days.iter().copied();
        loop {
            // As many days as are sure to be needed are fetched side by side.
            let (window, mut room, mut opens) =
                (selection.window(), selection.room().max(1) as u64, Vec::new());
            while room > 0
                && let Some(day) = days.find(|day| window.days().contains(&day.day.date))
            {
                room = room.saturating_sub(day.most());
                opens.push(async move {
                    if day.needs_upgrade {
                        return Err(Error::NeedsUpgrade(device.id.clone(), day.day.date));
                    }
                    let opened = self.archive.open_day(day.objects.clone(), window, tombstones).await;
                    Ok((day, self.checked(device, day, opened).await?))
                });
            }
            if opens.is_empty() {
                return Ok(());
            }
            let mut opened = stream::iter(opens).buffered(CONCURRENT_DAYS);
            while let Some((day, reader)) = opened.try_next().await? {
                if !selection.window().days().contains(&day.day.date) {
                    return Ok(());
                }
                self.checked(device, day, reader.select(selection).await).await?;
            }
        }
    }

    /// Passes on the outcome of a read of the day's objects. Damage is first noted for the job to repair.
    pub(crate) async fn checked<T>(
        &self,
        device: &Device,
        day: &DaySnapshot,
        outcome: Result<T, ArchiveError>,
    ) -> Result<T> {
        let Err(ArchiveError::Damaged(damage)) = &outcome else { return Ok(outcome?) };
        let is_current = |record: &DayList| {
            day.objects
                .iter()
                .filter(|it| it.readings().is_some())
                .all(|it| record.lists(&it.object().name()))
        };
        let note = |stored: Option<DayList>| {
            let can_repair = |it: &DayList| {
                it.sealed_objects().iter().any(|listed| name_of(listed) == damage.object.name())
            };
            let mut record = stored.filter(|it| can_repair(it) && it.repair.is_none())?;
            record.repair = Some(Purpose::Seal);
            record.bring_forward(self.now());
            Some(record)
        };
        let key = DayList::key(&device.id, Hex64(day.day.registration), day.day.date);
        // If the day's list has changed, a missing object is not damage: this reader outlasted the grace
        // period, and the compactor replaced the object. `Gone` makes the caller read the list again.
        if self.control.modify(key, note).await?.is_some_and(|record| !is_current(&record)) {
            return Err(evenkeel_bucket::Error::Gone.into());
        }
        Ok(outcome?)
    }

    /// Runs a read again whenever the job has deleted an object under it. Its replacement is listed by then.
    pub(crate) async fn retry_if_stale<T, Read: Future<Output = Result<T>>>(
        &self,
        read: impl Fn() -> Read,
    ) -> Result<T> {
        let mut backoff = self.control.backoff();
        loop {
            match read().await {
                Err(gone) if gone.is_gone() => backoff.pause_or(gone).await?,
                outcome => return outcome,
            }
        }
    }
}
