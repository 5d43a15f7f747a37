//! Reads a range of one day, opening only the objects and row groups that can still matter.

use std::cmp::Reverse;

use futures::future::try_join_all;

use crate::object::Opened;
use crate::{Archive, Day, Object, Result, Selection, Window};

const CONCURRENT_OPENS: usize = 16;

impl Archive {
    /// Offers the day's readings to `selection`. After [`Gone`](crate::Error::Gone), call it again.
    pub async fn select(&self, day: Day, selection: &mut Selection) -> Result<()> {
        let descending = selection.window().is_descending();
        let mut objects = self.list_with_sizes(day).await?;
        if descending {
            objects.sort_by_key(|(object, _)| Reverse(object.last));
        }
        let mut objects = objects.into_iter().peekable();
        loop {
            let window = selection.window();
            let wanted = |(object, _): &(Object, i64)| window.touches(object.first, object.last);
            let Some(nearest) = objects.find(wanted) else { return Ok(()) };
            // Objects that overlap the nearest one are likely to be needed too, so they open together.
            let overlaps =
                |(other, _): &(Object, i64)| other.first <= nearest.0.last && nearest.0.first <= other.last;
            let others =
                std::iter::from_fn(|| objects.next_if(overlaps)).filter(wanted).take(CONCURRENT_OPENS - 1);
            let wave: Vec<_> = [nearest].into_iter().chain(others).collect();
            let opens: Vec<_> = wave.iter().map(|(object, size)| self.open(object, *size, window)).collect();
            for (mut opened, groups) in try_join_all(opens).await? {
                for group in groups {
                    self.select_from(&mut opened, group, selection).await?;
                }
            }
        }
    }

    /// Returns the row groups that `window` touches, nearest first. That one is fetched here, so that
    /// overlapping objects do not wait for each other.
    async fn open(&self, object: &Object, size: i64, window: Window) -> Result<(Opened, Vec<usize>)> {
        let mut opened = Opened::tail(&self.bucket, object, size).await?;
        let mut groups = Vec::new();
        for group in opened.row_groups() {
            let (first, last) = opened.range(group)?;
            groups.extend(window.touches(first, last).then_some(group));
        }
        if window.is_descending() {
            groups.reverse();
        }
        if let Some(nearest) = groups.first() {
            opened.fetch(&self.bucket, *nearest).await?;
        }
        Ok((opened, groups))
    }

    async fn select_from(&self, opened: &mut Opened, group: usize, selection: &mut Selection) -> Result<()> {
        let (first, last) = opened.range(group)?;
        if selection.window().touches(first, last) {
            let mut readings = opened.readings(&self.bucket, group, |times| selection.useful(times)).await?;
            if selection.window().is_descending() {
                readings.reverse();
            }
            readings.into_iter().for_each(|reading| selection.offer(reading));
        }
        Ok(())
    }
}
