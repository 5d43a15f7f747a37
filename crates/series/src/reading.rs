//! A reading, and its place in a device's order.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::{Value, Values};

/// A reading's identity within its device. Both tiers sort by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    pub time: Timestamp,
    /// See [`Values::digest`].
    pub digest: u64,
}

impl Position {
    pub fn first_at(time: Timestamp) -> Self {
        Self { time, digest: 0 }
    }

    pub fn last_at(time: Timestamp) -> Self {
        Self { time, digest: u64::MAX }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    position: Position,
    values: Values,
}

impl Reading {
    pub fn new(time: Timestamp, values: Values) -> Self {
        Self { position: Position { time, digest: values.digest() }, values }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn time(&self) -> Timestamp {
        self.position.time
    }

    pub fn values(&self) -> &Values {
        &self.values
    }

    /// About the bytes that it takes in memory. Limits are set in this, as compressed sizes say little.
    pub fn weight(&self) -> usize {
        let text = |value: &Value| if let Value::Text(text) = value { 16 + text.len() } else { 0 };
        64 + self.values.iter().map(|(name, value)| 64 + name.len() + text(value)).sum::<usize>()
    }
}

pub fn utc_day(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

/// Cuts readings into runs that each weigh `limit`, or one reading more.
pub fn runs(readings: &[Reading], limit: usize) -> impl Iterator<Item = &[Reading]> {
    let mut weight = 0;
    readings.split_inclusive(move |reading| {
        weight += reading.weight();
        let full = weight >= limit;
        weight = if full { 0 } else { weight };
        full
    })
}

pub fn sort_and_drop_copies(readings: &mut Vec<Reading>) {
    readings.sort_unstable_by_key(Reading::position);
    readings.dedup_by_key(|reading| reading.position);
}
