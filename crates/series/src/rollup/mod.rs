//! Rollups: a day's figures, worked out once, so that a summary need not read its readings.

mod codec;
mod figures;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

pub use self::codec::UnusableFigures;
pub use self::figures::{Figures, Totals};
use crate::{Member, Reading};

/// The figures of each series in each quarter hour. Every time zone in use differs from UTC by whole quarter hours, so
/// these add up to the hours and days of any zone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rollup {
    /// In order, each with its start.
    quarters: Vec<(Timestamp, Totals)>,
}

impl Rollup {
    pub const QUARTER: Duration = Duration::from_secs(900);
    /// Enough for some 350 fields in every quarter hour, over all series.
    const MAX_WEIGHT: usize = 8 << 20;

    /// With these readings too, which must be in order and later than those that it has. `None` if it grows too large.
    pub fn with(mut self, mut readings: &[Reading]) -> Option<Self> {
        while let Some(first) = readings.first() {
            let (start, end) = bucket_of(first.time(), Self::QUARTER);
            let count = readings.partition_point(|reading| end.is_none_or(|end| reading.time() < end));
            let (_, mut totals) = self.quarters.pop_if(|(time, _)| *time == start).unwrap_or_default();
            let others = self.weight();
            for reading in readings.split_off(..count)? {
                totals.add(reading);
                if others + totals.weight() > Self::MAX_WEIGHT {
                    return None;
                }
            }
            self.quarters.extend((totals.weight() > 0).then_some((start, totals)));
        }
        Some(self)
    }

    /// The quarter hours that have a number, in order, each with its start.
    pub fn into_quarters(self) -> Vec<(Timestamp, Totals)> {
        self.quarters
    }

    /// How many quarter hours have a number, counted for each series.
    pub fn quarter_count(&self) -> usize {
        self.quarters.iter().map(|(_, totals)| totals.iter().len()).sum()
    }

    pub fn totals(&self) -> Totals {
        self.quarters.iter().flat_map(|(_, totals)| totals.iter()).collect()
    }

    fn weight(&self) -> usize {
        self.quarters.iter().map(|(_, totals)| totals.weight()).sum()
    }
}

/// The rollup of each member that has readings. `None` is one that grew too large.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rollups(pub BTreeMap<Member, Option<Rollup>>);

impl Rollups {
    /// Enough for some 25 fields of each member of a full group, in every quarter hour.
    const MAX_WEIGHT: usize = 40 << 20;

    /// As [`Rollup::with`], for readings of one member. Once all together are too large, the largest goes.
    pub fn add(&mut self, member: Member, readings: &[Reading]) {
        let rollup = self.0.entry(member).or_insert_with(|| Some(Rollup::default()));
        *rollup = rollup.take().and_then(|rollup| rollup.with(readings));
        let weight = |rollup: &Option<Rollup>| rollup.as_ref().map_or(0, Rollup::weight);
        while self.0.values().map(weight).sum::<usize>() > Self::MAX_WEIGHT {
            self.0.values_mut().max_by_key(|rollup| weight(rollup)).and_then(Option::take);
        }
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
