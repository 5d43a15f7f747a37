//! Count, minimum, maximum and mean of each numeric field, in buckets aligned to the epoch.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_series::{Aggregate, Position, Reading};
use evenkeel_table::{CursorScope, Order, Page, PageRequest};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::read::{PAGE_BYTES, Range, Stretch, json_cost};
use crate::{Device, Error, Iot, Result};

/// One page reads at most `STRETCHES` times `STRETCH_READINGS` readings.
const STRETCHES: usize = 10;
const STRETCH_READINGS: usize = 10_000;
const LONGEST_BUCKET: Duration = Duration::from_secs(366 * 86_400);
/// The most that a field's figures add to its name, as JSON.
const FIELD_BYTES: usize = 130;

/// One whole bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The bucket's start.
    pub time: Timestamp,
    pub fields: BTreeMap<String, Aggregate>,
    #[serde(skip)]
    bytes: usize,
}

impl Summary {
    fn add(&mut self, reading: &Reading) -> Result<()> {
        for (name, value) in reading.values().iter() {
            if let Some(field) = self.fields.get_mut(name) {
                field.add(value);
            } else if let Some(field) = Aggregate::of(value) {
                self.bytes += json_cost(&name) + FIELD_BYTES;
                self.fields.insert(name.into(), field);
            }
        }
        if self.bytes < PAGE_BYTES / 2 { Ok(()) } else { Err(self.too_wide()) }
    }

    fn too_wide(&self) -> Error {
        Error::Invalid(format!(
            "every: the bucket at {} has too many fields for its size; use a shorter one",
            self.time
        ))
    }
}

/// Where a page ended, and the bucket that it was in the middle of.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    after: Option<Position>,
    open: Option<Summary>,
}

impl Iot {
    /// One page of buckets. The range is widened to whole buckets, so that none is partial, and a
    /// bucket that outlasts the work budget travels on in the cursor.
    pub async fn summary(
        &self,
        device: &Device,
        range: Range,
        every: Duration,
        page: &PageRequest,
        deadline: Instant,
    ) -> Result<Page<Summary>> {
        range.check()?;
        if every.subsec_nanos() != 0 || !(Duration::from_secs(1)..=LONGEST_BUCKET).contains(&every) {
            return Err(Error::Invalid("every: must be whole seconds, from 1s to 366d".into()));
        }
        let scope = range.scope(device, &format!("summary {}", every.as_secs()));
        let whole = whole_buckets(range, every);
        let Progress { mut after, mut open } = scope.open(page)?.unwrap_or_default();
        let (mut items, mut bytes, mut last_closed) = (Vec::new(), 0, None);

        for _ in 0..STRETCHES {
            let Stretch { readings, end } = self.stretch(device, whole, after, STRETCH_READINGS).await?;
            for reading in readings.iter().filter(|reading| has_number(reading)) {
                let time = bucket_start(reading.time(), every);
                if let Some(closed) = open.take_if(|bucket| bucket.time != time) {
                    bytes += closed.bytes;
                    items.push(closed);
                    last_closed = after;
                    if items.len() == page.limit || bytes >= PAGE_BYTES / 2 {
                        return Ok(Page { items, next: Some(scope.seal(&Progress { after, open: None })) });
                    }
                }
                open.get_or_insert_with(|| Summary { time, fields: BTreeMap::new(), bytes: 0 })
                    .add(reading)?;
                after = Some(reading.position());
            }
            if end.is_none() {
                items.extend(open);
                return Ok(Page { items, next: None });
            }
            after = end;
            if Instant::now() >= deadline {
                break;
            }
        }
        Ok(Page { items, next: Some(cursor(&scope, Progress { after, open }, last_closed)?) })
    }
}

/// An open bucket too large for a cursor is read again by the next page, which may have time to close it.
fn cursor(scope: &CursorScope, progress: Progress, last_closed: Option<Position>) -> Result<String> {
    let carried = scope.seal(&progress);
    match progress.open.filter(|_| carried.len() > CursorScope::MAX_LENGTH) {
        None => Ok(carried),
        Some(_) if last_closed.is_some() => Ok(scope.seal(&Progress { after: last_closed, open: None })),
        Some(bucket) => Err(bucket.too_wide()),
    }
}

fn has_number(reading: &Reading) -> bool {
    reading.values().iter().any(|(_, value)| value.as_number().is_some())
}

fn whole_buckets(range: Range, every: Duration) -> Range {
    let bucket_end = |to: Timestamp| match bucket_start(to, every) {
        start if start == to => Some(to),
        start => start.checked_add(every).ok(),
    };
    let from = range.from.map(|from| bucket_start(from, every));
    Range { from, to: range.to.and_then(bucket_end), order: Order::Ascending }
}

fn bucket_start(time: Timestamp, every: Duration) -> Timestamp {
    let nanos = time.as_nanosecond();
    Timestamp::from_nanosecond(nanos - nanos.rem_euclid(every.as_nanos() as i128)).unwrap_or(Timestamp::MIN)
}
