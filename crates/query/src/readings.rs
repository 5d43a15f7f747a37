//! Pages of readings, and the latest one.

use std::time::Duration;

use evenkeel_series::{Fields, Position, Reading, Window};
use evenkeel_table::{CursorScope, KeyPart, Order, Page, PageRequest};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::scan::{Chunk, Scan};
use crate::settings::later;
use crate::snapshot::DaySnapshot;
use crate::{Device, Error, Iot, Result};

/// A page's readings take at most this much JSON, which leaves room for the envelope in 4 MB.
pub(crate) const PAGE_BYTES: usize = 3_990_000;
/// The most memory that the readings of one chunk take.
pub(crate) const MAX_WEIGHT: usize = 24 << 20;
/// More readings than this would weigh too much.
pub(crate) const MOST_READINGS: usize = MAX_WEIGHT / 128;
/// The most merges (see `chunk`) that one page may run before it returns with a cursor.
pub(crate) const MOST_CHUNKS: usize = 32;
/// How many days' records to read first. They cost one read unit, and show how many readings a day has.
const FIRST_DAYS: usize = 4;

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

    pub(crate) fn scope(&self, device: &Device, view: &str, fields: &Fields) -> CursorScope {
        let [from, to] =
            [self.from, self.to].map(|time| time.map(|time| time.to_string()).unwrap_or_default());
        let order = if self.order == Order::Ascending { "asc" } else { "desc" };
        let names = Vec::from_iter(fields.names());
        let mut identity: Vec<&dyn KeyPart> =
            vec![&view, &device.id, &device.registration, &from, &to, &order];
        identity.extend(names.iter().map(|name| name as &dyn KeyPart));
        CursorScope::new(&identity)
    }
}

impl Iot {
    /// One page, with only these fields, and only the readings that have one. The search for them ends at the
    /// work budget or the deadline, so a page can be short or empty, and have a cursor. That is a reading's
    /// position, which no change of shards or tier affects.
    pub async fn readings(
        &self,
        device: &Device,
        range: Range,
        fields: &Fields,
        page: &PageRequest,
        deadline: Instant,
    ) -> Result<Page<Reading>> {
        range.check()?;
        let scope = range.scope(device, "readings", fields);
        // One more than the limit, so that a last page has no cursor.
        let (after, count) = (scope.open(page)?, page.limit.saturating_add(1));
        let Chunk { readings: mut items, mut end } =
            self.search(device, range, fields, after, count, deadline).await?;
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
        device: &Device,
        range: Range,
        fields: &Fields,
        deadline: Instant,
    ) -> Result<Option<Reading>> {
        range.check()?;
        let (range, mut after) = (Range { order: Order::Descending, ..range }, None);
        loop {
            let Chunk { readings, end } = self.search(device, range, fields, after, 1, deadline).await?;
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
        device: &Device,
        range: Range,
        fields: &Fields,
        mut after: Option<Position>,
        count: usize,
        deadline: Instant,
    ) -> Result<Chunk> {
        let (mut found, mut weight, mut asked) = (Vec::new(), 0, count);
        for _ in 0..MOST_CHUNKS {
            let chunk = self.next_readings(device, range, after, asked).await?;
            if fields.is_all() {
                return Ok(chunk);
            }
            let kept = chunk.readings.into_iter().filter(|reading| fields.are_in(reading));
            found.extend(kept.inspect(|reading| weight += reading.weight()));
            (after, asked) = (chunk.end, asked.saturating_mul(4).min(MOST_READINGS));
            if after.is_none() || found.len() >= count || weight >= MAX_WEIGHT || Instant::now() >= deadline {
                break;
            }
        }
        Ok(Chunk { readings: found, end: after })
    }

    async fn next_readings(
        &self,
        device: &Device,
        range: Range,
        after: Option<Position>,
        count: usize,
    ) -> Result<Chunk> {
        let window = Window::new(range.from, range.to, range.order == Order::Descending);
        let scan = Scan { window, after, count, weight: MAX_WEIGHT };
        let more_days = |days: &[DaySnapshot]| {
            let found = days.iter().map(|day| day.fewest_in(scan.rest())).sum::<u64>() as usize;
            match days.len() {
                0 => FIRST_DAYS,
                _ if found >= count => 0,
                // The records so far promise no readings, so there is no rate to go by.
                known if found == 0 => 4 * known,
                known => (count - found).saturating_mul(known).div_ceil(found),
            }
        };
        let read = || async move {
            let snapshot = self.snapshot(device, scan.rest(), more_days).await?;
            self.scan(device, &snapshot, &Vec::from_iter(&snapshot.days), scan).await
        };
        self.retry_if_stale(read).await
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
