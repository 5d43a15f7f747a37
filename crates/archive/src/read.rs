//! Reads a range of one day, opening only the objects and row groups that can still matter.

use std::cmp::Reverse;

use futures::future::try_join_all;

use crate::object::Opened;
use crate::{Archive, Day, Object, Result, Selection};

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
            let opens: Vec<_> =
                wave.iter().map(|(object, size)| Opened::tail(&self.bucket, object, *size)).collect();
            for opened in try_join_all(opens).await? {
                self.select_from(&opened, selection).await?;
            }
        }
    }

    async fn select_from(&self, opened: &Opened, selection: &mut Selection) -> Result<()> {
        let descending = selection.window().is_descending();
        let mut groups: Vec<_> = opened.row_groups().iter().collect();
        if descending {
            groups.reverse();
        }
        for group in groups {
            let (first, last) = opened.range(group)?;
            if selection.window().touches(first, last) {
                let mut readings =
                    opened.readings(&self.bucket, group, |times| selection.useful(times)).await?;
                if descending {
                    readings.reverse();
                }
                readings.into_iter().for_each(|reading| selection.offer(reading));
            }
        }
        Ok(())
    }
}
