//! One read over both tiers: DynamoDB, then the archived days, then S3, as rows move that way.

use evenkeel_series::{Position, Reading, Selection, Window, day_ends};
use evenkeel_table::{CursorScope, Order, Page, PageRequest};
use jiff::Timestamp;
use jiff::civil::Date;

use crate::day::ArchivedDay;
use crate::{Device, Error, Iot, Result};

/// A page's readings take at most this much JSON, which leaves room for the envelope in 4 MB.
pub(crate) const PAGE_BYTES: usize = 3_990_000;
/// The work budget of one stretch: the memory of its readings, and the archived days that it opens.
const MAX_WEIGHT: usize = 24 << 20;
const MAX_DAYS: usize = 100;

/// Which readings to read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Range {
    /// Inclusive.
    pub from: Option<Timestamp>,
    /// Exclusive.
    pub to: Option<Timestamp>,
    pub order: Order,
}

impl Range {
    pub(crate) fn check(&self) -> Result<()> {
        match self.from.zip(self.to) {
            Some((from, to)) if from > to => Err(Error::Invalid("from: must not be later than to".into())),
            _ => Ok(()),
        }
    }

    pub(crate) fn scope(&self, device: &Device, view: &str) -> CursorScope {
        let [from, to] =
            [self.from, self.to].map(|time| time.map(|time| time.to_string()).unwrap_or_default());
        let order = if self.order == Order::Ascending { "asc" } else { "desc" };
        CursorScope::new(&[&view, &device.id, &device.registration, &from, &to, &order])
    }
}

/// Every reading of a range, from a position up to `end`, or to the range's own end if that is `None`.
pub(crate) struct Stretch {
    pub readings: Vec<Reading>,
    pub end: Option<Position>,
}

impl Iot {
    /// One page. Its cursor is a reading's position, which no change of shards or tier affects.
    pub async fn readings(&self, device: &Device, range: Range, page: &PageRequest) -> Result<Page<Reading>> {
        range.check()?;
        let scope = range.scope(device, "readings");
        // One more than the limit, so that a last page has no cursor.
        let stretch = self.stretch(device, range, scope.open(page)?, page.limit.saturating_add(1)).await?;
        let Stretch { readings: mut items, mut end } = stretch;
        let fitting = fitting(&items[..items.len().min(page.limit)]);
        if fitting < items.len() {
            items.truncate(fitting);
            end = items.last().map(Reading::position);
        }
        Ok(Page { items, next: end.map(|end| scope.seal(&end)) })
    }

    pub async fn latest(&self, device: &Device) -> Result<Option<Reading>> {
        let (range, mut after) = (Range { order: Order::Descending, ..Range::default() }, None);
        loop {
            let Stretch { mut readings, end } = self.stretch(device, range, after, 1).await?;
            if !readings.is_empty() || end.is_none() {
                return Ok(readings.pop());
            }
            after = end;
        }
    }

    pub(crate) async fn stretch(
        &self,
        device: &Device,
        range: Range,
        after: Option<Position>,
        count: usize,
    ) -> Result<Stretch> {
        let window = Window::new(range.from, range.to, range.order == Order::Descending);
        let window = after.map_or(window, |after| window.after(after));
        let mut selection = Selection::new(window, count, MAX_WEIGHT);
        self.select_stored(device, after, &mut selection).await?;
        self.select_archived(device, range.order, &mut selection).await?;
        Ok(Stretch { end: selection.end(), readings: selection.finish() })
    }

    async fn select_archived(&self, device: &Device, order: Order, selection: &mut Selection) -> Result<()> {
        let (first, last) = selection.window().days().into_inner();
        let query = ArchivedDay::query(&device.id).within(device.registration).order(order);
        let query = if first == Date::MIN { query } else { query.since(first) };
        let days = self.control.first(query.through(last), MAX_DAYS + 1).await?;

        for (number, day) in days.iter().enumerate() {
            if !selection.window().days().contains(&day.date) {
                break;
            }
            if number == MAX_DAYS {
                let (first, last) = day_ends(days[number - 1].date);
                selection.stop_at(selection.window().near_end(last, first));
                break;
            }
            let mut backoff = self.control.backoff();
            // A compactor deleted a listed object, so its output is there to be listed now.
            while let Err(error) = self.archive.select(day.day(), selection).await {
                match error {
                    evenkeel_archive::Error::Gone => backoff.pause_or(error).await?,
                    error => return Err(error.into()),
                }
            }
        }
        Ok(())
    }
}

/// How many of these readings fit in one page.
fn fitting(readings: &[Reading]) -> usize {
    const ENVELOPE: usize = r#"{"time":"0000-00-00T00:00:00.000000000Z","values":},"#.len();
    let by = |cost: fn(&Reading) -> usize| {
        let mut bytes = 0;
        let fits = |reading: &&Reading| {
            bytes += ENVELOPE + cost(reading);
            bytes <= PAGE_BYTES
        };
        readings.iter().take_while(fits).count()
    };
    // Measuring means writing each reading out, so it is done only where the page might be too large.
    match by(|reading| reading.values().json_bound()) {
        all if all == readings.len() => all,
        _ => by(|reading| json_cost(reading.values())),
    }
}

/// What a value counts towards a page's size. Lambda escapes the answer once more, and allows 6 MB.
pub(crate) fn json_cost(value: &impl serde::Serialize) -> usize {
    let json = serde_json::to_vec(value).unwrap_or_default();
    let escaped = json.len() + json.iter().filter(|byte| matches!(byte, b'"' | b'\\')).count();
    json.len().max(escaped * 2 / 3)
}
