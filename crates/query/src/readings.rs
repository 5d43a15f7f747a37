//! Pages of readings, and the latest one.

use std::time::Duration;

use evenkeel_series::{Fields, Position, Reading, Window};
use evenkeel_store::{Chunk, Error, GroupId, Reader, Result, Scan, later};
use evenkeel_table::{Order, Page, PageRequest};
use tokio::time::Instant;

use crate::Range;
use crate::size::{MOST_CHUNKS, MOST_READINGS, fitting};

#[derive(Clone)]
pub struct Readings(pub Reader);

impl Readings {
    /// One page, with only these fields, and only the readings that have one. The search for them ends at the
    /// work budget or the deadline, so a page can be short or empty, and have a cursor.
    pub async fn page(
        &self,
        group: &GroupId,
        range: Range,
        fields: &Fields,
        page: &PageRequest,
        deadline: Instant,
    ) -> Result<Page<Reading>> {
        range.check()?;
        let scope = range.scope(group, "readings", fields);
        // One more than the limit, so that a last page has no cursor.
        let (after, count) = (scope.open(page)?, page.limit.saturating_add(1));
        let Chunk { readings: mut items, mut end } =
            self.search(group, range, fields, after, count, deadline).await?;
        let fitting = fitting(&items[..items.len().min(page.limit)]);
        if fitting < items.len() {
            items.truncate(fitting);
            end = items.last().map(Reading::position);
        }
        let items = items.into_iter().map(|reading| fields.narrow(reading)).collect();
        Ok(Page { items, next: end.map(|end| scope.seal(&end)) })
    }

    /// The last reading of the range that has one of the fields, with only those. A search for named fields
    /// that reaches the deadline fails, and says how far it came.
    pub async fn latest(
        &self,
        group: &GroupId,
        range: Range,
        fields: &Fields,
        deadline: Instant,
    ) -> Result<Option<Reading>> {
        range.check()?;
        let (range, mut after) = (Range { order: Order::Descending, ..range }, None);
        loop {
            let Chunk { readings, end } = self.search(group, range, fields, after, 1, deadline).await?;
            let Some(reached) = end.filter(|_| readings.is_empty()) else {
                return Ok(readings.into_iter().next().map(|reading| fields.narrow(reading)));
            };
            if !fields.is_all() && Instant::now() >= deadline {
                let to = later(reached.time, Duration::from_nanos(1));
                return Err(Error::Invalid(format!(
                    "field: no reading from {to} on has it, and time ran out; give to={to} to look further back"
                )));
            }
            after = end;
        }
    }

    /// The next readings that have one of the fields, whole. It looks for `count`, and may find more or fewer.
    async fn search(
        &self,
        group: &GroupId,
        range: Range,
        fields: &Fields,
        mut after: Option<Position>,
        count: usize,
        deadline: Instant,
    ) -> Result<Chunk> {
        let (mut found, mut weight, mut asked) = (Vec::new(), 0, count);
        let window = Window::new(range.from, range.to, range.order == Order::Descending);
        for _ in 0..MOST_CHUNKS {
            let chunk = self.0.read(group, Scan::new(window, after, asked)).await?;
            if fields.is_all() {
                return Ok(chunk);
            }
            let kept = chunk.readings.into_iter().filter(|reading| fields.are_in(reading));
            found.extend(kept.inspect(|reading| weight += reading.weight()));
            (after, asked) = (chunk.end, asked.saturating_mul(4).min(MOST_READINGS));
            if after.is_none()
                || found.len() >= count
                || weight >= Scan::MAX_WEIGHT
                || Instant::now() >= deadline
            {
                break;
            }
        }
        Ok(Chunk { readings: found, end: after })
    }
}
