//! A reading, and its place in a device's order.

use std::cmp::Ordering;
use std::sync::OnceLock;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::{Value, Values};

/// The year 1. Earlier times would not sort as text.
pub const EARLIEST: Timestamp = Timestamp::constant(-62_135_596_800, 0);

/// A reading's identity within its device: its time, and a hash of its values that tells apart readings of
/// the same instant. Readings are sorted by it in both DynamoDB and S3.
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

#[derive(Clone, Debug)]
pub struct Reading {
    time: Timestamp,
    values: Values,
    /// Computed on first use. It matters only between readings of one instant, so most never need it.
    digest: OnceLock<u64>,
}

impl PartialEq for Reading {
    fn eq(&self, other: &Self) -> bool {
        self.time == other.time && self.values == other.values
    }
}

impl Reading {
    pub fn new(time: Timestamp, values: Values) -> Self {
        Self { time, values, digest: OnceLock::new() }
    }

    pub fn position(&self) -> Position {
        Position { time: self.time, digest: *self.digest.get_or_init(|| self.values.digest()) }
    }

    /// Compares their positions. `Equal` means that one is a copy of the other.
    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        self.time.cmp(&other.time).then_with(|| match self.values == other.values {
            true => Ordering::Equal,
            false => self.position().cmp(&other.position()),
        })
    }

    pub(crate) fn compare_to(&self, position: Position) -> Ordering {
        self.time.cmp(&position.time).then_with(|| self.position().cmp(&position))
    }

    pub fn time(&self) -> Timestamp {
        self.time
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

/// The first and the last position of a UTC day.
pub fn day_ends(day: Date) -> (Position, Position) {
    // The calendar runs a little further than timestamps do, at both ends.
    let beyond = if day.year() < 0 { Timestamp::MIN } else { Timestamp::MAX };
    let at = |time| Offset::UTC.to_timestamp(day.to_datetime(time)).unwrap_or(beyond);
    (Position::first_at(at(Time::MIN)), Position::last_at(at(Time::MAX)))
}

/// Cuts readings into runs. Each ends with the reading that brings its weight to `limit` or over.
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
    readings.sort_by(Reading::compare);
    readings.dedup_by(|a, b| a.compare(b).is_eq());
}
