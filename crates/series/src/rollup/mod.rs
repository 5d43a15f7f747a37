//! Rollups: a day's figures, worked out once, so that a summary need not read its readings.

mod codec;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

pub use self::codec::DamagedFigures;
use crate::{Aggregate, Fields, Reading};

/// About what an [`Aggregate`] takes beside its name, both in memory and as JSON.
const FIELD_WEIGHT: usize = 220;

/// Each numeric field's [`Aggregate`] over some readings, which must be added in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    fields: BTreeMap<String, Aggregate>,
    weight: usize,
}

impl Figures {
    pub fn add(&mut self, reading: &Reading) {
        for (name, value) in reading.values().iter() {
            if let Some(field) = self.fields.get_mut(name) {
                field.add(value);
            } else if let Some(field) = Aggregate::of(value) {
                self.insert(name, field);
            }
        }
    }

    /// Adds the figures of later readings.
    pub fn merge(&mut self, later: &Self) {
        for (name, later) in &later.fields {
            match self.fields.get_mut(name) {
                Some(field) => field.merge(later),
                None => self.insert(name, later.clone()),
            }
        }
    }

    /// Drops all other fields.
    pub fn narrow(&mut self, fields: &Fields) {
        for (name, _) in self.fields.extract_if(.., |name, _| !fields.has(name)) {
            self.weight -= FIELD_WEIGHT + name.len();
        }
    }

    fn insert(&mut self, name: &str, field: Aggregate) {
        self.weight += FIELD_WEIGHT + name.len();
        self.fields.insert(name.into(), field);
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// About the bytes that they take in memory.
    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn into_fields(self) -> BTreeMap<String, Aggregate> {
        self.fields
    }
}

/// The figures of each quarter hour. Every time zone in use differs from UTC by whole quarter hours, so these
/// add up to the hours and days of any zone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rollup {
    /// In order, each with its start in epoch seconds.
    quarters: Vec<(i64, Figures)>,
}

impl Rollup {
    pub const QUARTER: Duration = Duration::from_secs(900);

    /// The readings must be in order, distinct, and later than those that it has.
    pub fn add(&mut self, readings: &[Reading]) {
        let mut rest = readings;
        while let Some(first) = rest.first() {
            let (start, end) = bucket_of(first.time(), Self::QUARTER);
            let count = rest.partition_point(|reading| end.is_none_or(|end| reading.time() < end));
            let continued = self.quarters.pop_if(|(second, _)| *second == start.as_second());
            let (second, mut figures) = continued.unwrap_or((start.as_second(), Figures::default()));
            rest[..count].iter().for_each(|reading| figures.add(reading));
            self.quarters.extend((!figures.is_empty()).then_some((second, figures)));
            rest = &rest[count..];
        }
    }

    /// The quarter hours that have a number, in order, each with its start.
    pub fn into_quarters(self) -> impl Iterator<Item = (Timestamp, Figures)> {
        let time = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MIN);
        self.quarters.into_iter().map(move |(second, figures)| (time(second), figures))
    }

    /// How many quarter hours have a number.
    pub fn quarter_count(&self) -> usize {
        self.quarters.len()
    }

    pub fn totals(&self) -> Figures {
        let mut totals = Figures::default();
        self.quarters.iter().for_each(|(_, figures)| totals.merge(figures));
        totals
    }

    /// About the bytes that it takes in memory.
    pub fn weight(&self) -> usize {
        self.quarters.iter().map(|(_, figures)| figures.weight).sum()
    }
}

/// The start and end of the bucket that holds `time`, among buckets of one length that start at the epoch.
/// There is no end where time itself ends first.
pub fn bucket_of(time: Timestamp, length: Duration) -> (Timestamp, Option<Timestamp>) {
    let (nanos, length) = (time.as_nanosecond(), length.as_nanos().max(1) as i128);
    let start = nanos - nanos.rem_euclid(length);
    let end = Timestamp::from_nanosecond(start + length).ok();
    (Timestamp::from_nanosecond(start).unwrap_or(Timestamp::MIN), end)
}
