//! Pages of readings, and the latest one.

use std::time::Duration;

use evenkeel_series::{Position, Reading, Window};
use evenkeel_store::{Chunk, Error, Result, Scan, later};
use evenkeel_table::{Order, Page, PageRequest};
use tokio::time::Instant;

use crate::Query;
use crate::size::{MOST_CHUNKS, MOST_READINGS, fitting};

impl Query<'_> {
    /// A search for named fields ends at the work budget or the deadline, so a page can be short or empty, and
    /// have a cursor.
    pub async fn readings(&self, order: Order, page: &PageRequest) -> Result<Page<Reading>> {
        self.check()?;
        let scope = self.scope("readings", order);
        // One more than the limit, so that a last page has no cursor.
        let (after, count) = (scope.open(page)?, page.limit.saturating_add(1));
        let Chunk { readings: mut items, mut end } = self.search(order, after, count).await?;
        let fitting = fitting(&items[..items.len().min(page.limit)]);
        if fitting < items.len() {
            items.truncate(fitting);
            end = items.last().map(Reading::position);
        }
        let items = items.into_iter().map(|reading| self.fields.narrow(reading)).collect();
        Ok(Page { items, next: end.map(|end| scope.seal(&end)) })
    }

    /// A search for named fields that reaches the deadline fails, and says how far it came.
    pub async fn latest(&self) -> Result<Option<Reading>> {
        self.check()?;
        let mut after = None;
        loop {
            let Chunk { readings, end } = self.search(Order::Descending, after, 1).await?;
            let Some(reached) = end.filter(|_| readings.is_empty()) else {
                return Ok(readings.into_iter().next().map(|reading| self.fields.narrow(reading)));
            };
            if !self.fields.is_all() && Instant::now() >= self.deadline {
                let to = later(reached.time, Duration::from_nanos(1));
                return Err(Error::Invalid(format!(
                    "field: no reading from {to} on has it, and time ran out; give to={to} to look further back"
                )));
            }
            after = end;
        }
    }

    /// The next readings that have one of the fields, whole. It looks for `count`, and may find more or fewer.
    async fn search(&self, order: Order, after: Option<Position>, count: usize) -> Result<Chunk> {
        let mut scan = Scan::new(Window::new(self.from, self.to, order == Order::Descending), after, count);
        let (mut found, mut weight) = (Vec::new(), 0);
        for _ in 0..MOST_CHUNKS {
            let chunk = self.reader.read(&self.group, scan).await?;
            if self.fields.is_all() {
                return Ok(chunk);
            }
            let kept = chunk.readings.into_iter().filter(|reading| self.fields.are_in(reading));
            found.extend(kept.inspect(|reading| weight += reading.weight()));
            (scan.after, scan.count) = (chunk.end, scan.count.saturating_mul(4).min(MOST_READINGS));
            let is_full = found.len() >= count || weight >= Scan::MAX_WEIGHT;
            if scan.after.is_none() || is_full || Instant::now() >= self.deadline {
                break;
            }
        }
        Ok(Chunk { readings: found, end: scan.after })
    }
}
