//! The readings of one request, and the rules that each must meet, whatever format it came in.

mod fleet;
mod json;

use std::collections::BTreeSet;

use evenkeel_series::{EARLIEST, Reading, Value};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::{Error, Result};

pub(crate) use fleet::join_ambiguously;
pub use fleet::{DeviceReadings, FleetBatch, is_ambiguous};

const FURTHEST_AHEAD: SignedDuration = SignedDuration::from_hours(24);
/// How much of a client's own text an error repeats.
const QUOTED_CHARS: usize = 100;

/// The readings of one request.
#[derive(Debug, Default)]
pub struct Batch {
    pub accepted: Vec<Reading>,
    pub rejected: Vec<Rejection>,
    /// Whether the good readings are stored although some are bad.
    partial: bool,
}

/// Why one reading cannot be stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rejection {
    /// Its place among the readings, from 0, or for line protocol its line's number.
    pub index: usize,
    pub fault: Fault,
    /// Names the reading, the field and the cause.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Fault {
    Invalid,
    TooLarge,
    /// The rest are about the device that a reading of a [`FleetBatch`] names.
    NotYours,
    Unregistered,
    BeingDeleted,
}

impl Batch {
    pub const MAX_READINGS: usize = 5_000;
    /// Of a reading's values, as JSON without spaces.
    pub const MAX_READING_BYTES: usize = 16 * 1024;

    /// Checks the readings. A bad one fails the batch, unless it is `partial`.
    pub fn new(readings: Vec<Reading>, now: Timestamp, partial: bool) -> Result<Self> {
        Self::checked(readings.into_iter().map(Ok), now, partial)
    }

    /// As [`Batch::new`], where a parser has already refused some of the readings.
    fn checked(
        readings: impl ExactSizeIterator<Item = Result<Reading, Refusal>>,
        now: Timestamp,
        partial: bool,
    ) -> Result<Self> {
        check_count(readings.len())?;
        let latest = latest_allowed(now);
        let mut batch = Self { accepted: Vec::with_capacity(readings.len()), rejected: Vec::new(), partial };
        for (index, reading) in readings.enumerate() {
            match reading.and_then(|reading| check(&reading, latest).map(|()| reading)) {
                Ok(reading) => batch.accepted.push(reading),
                Err(refusal) => batch.refuse(index, refusal)?,
            }
        }
        Ok(batch)
    }

    /// Makes the readings from before their lifetime's `start` bad ones.
    pub fn refuse_before(&mut self, start: Timestamp) -> Result<()> {
        let taken = BTreeSet::from_iter(self.rejected.iter().map(|bad| bad.index));
        for (index, reading) in
            (0..).filter(|index| !taken.contains(index)).zip(std::mem::take(&mut self.accepted))
        {
            match reading.time() < start {
                true => self.refuse(index, too_old(start))?,
                false => self.accepted.push(reading),
            }
        }
        self.rejected.sort_by_key(|bad| bad.index);
        Ok(())
    }

    fn refuse(&mut self, index: usize, Refusal { fault, problem }: Refusal) -> Result<()> {
        let rejection = Rejection { index, fault, detail: format!("readings[{index}]{problem}") };
        if !self.partial {
            return Err(Error::Rejected(rejection));
        }
        self.rejected.push(rejection);
        Ok(())
    }
}

struct Refusal {
    fault: Fault,
    /// The path below the reading, and then the cause.
    problem: String,
}

impl<Problem: Into<String>> From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { fault: Fault::Invalid, problem: problem.into() }
    }
}

fn too_old(start: Timestamp) -> Refusal {
    format!(".time: is past the lifetime of readings, which are kept from {start}").into()
}

fn check_count(readings: usize) -> Result<()> {
    match readings {
        ..=Batch::MAX_READINGS => Ok(()),
        _ => Err(Error::TooLarge(format!("readings: at most {} in one request", Batch::MAX_READINGS))),
    }
}

fn latest_allowed(now: Timestamp) -> Timestamp {
    now.checked_add(FURTHEST_AHEAD).unwrap_or(Timestamp::MAX)
}

fn check(reading: &Reading, latest: Timestamp) -> Result<(), Refusal> {
    if reading.time() > latest {
        return Err(".time: is more than a day in the future".into());
    }
    if reading.time() < EARLIEST {
        return Err(".time: is outside the years 1 to 9999".into());
    }
    let (values, mut previous) = (reading.values(), None);
    for (name, value) in values.iter() {
        if previous.replace(name) == Some(name) {
            return Err(format!(".values.{}: is given twice", shortened(name)).into());
        }
        if matches!(value, Value::Float(float) if !float.is_finite()) {
            return Err(format!(".values.{}: must be a finite number", shortened(name)).into());
        }
    }
    if previous.is_none() {
        return Err(".values: needs at least one value".into());
    }
    if reading.fields().as_slice().is_empty() {
        return Err(".values: needs at least one value that is no tag".into());
    }
    if values.json_bound() > Batch::MAX_READING_BYTES {
        let bytes = serde_json::to_vec(&values).map_err(|error| format!(".values: {error}"))?.len();
        if bytes > Batch::MAX_READING_BYTES {
            let problem = format!(".values: is {bytes} bytes, and the limit is {}", Batch::MAX_READING_BYTES);
            return Err(Refusal { fault: Fault::TooLarge, problem });
        }
    }
    Ok(())
}

pub fn shortened(text: &str) -> String {
    text.chars().take(QUOTED_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_readings_meet_the_same_rules_as_parsed_ones() {
        let now = Timestamp::UNIX_EPOCH;
        let reading = |time, fields: &[(&str, Value)]| Reading::new(time, fields.iter().cloned().collect());
        let one = ("v", Value::Integer(1));
        let readings = vec![
            reading(now + FURTHEST_AHEAD, std::slice::from_ref(&one)),
            reading(now + FURTHEST_AHEAD * 2, std::slice::from_ref(&one)),
            reading(Timestamp::MIN, std::slice::from_ref(&one)),
            reading(now, &[]),
            reading(now, &[one.clone(), one]),
            reading(now, &[("v", Value::Float(f64::NAN))]),
            reading(now, &[("v", Value::Text("\0".repeat(3_000)))]),
        ];
        assert!(
            matches!(Batch::new(readings.clone(), now, false), Err(Error::Rejected(bad)) if bad.index == 1)
        );
        let batch = Batch::new(readings, now, true).unwrap();
        let details = [
            "readings[1].time: is more than a day in the future",
            "readings[2].time: is outside the years 1 to 9999",
            "readings[3].values: needs at least one value",
            "readings[4].values.v: is given twice",
            "readings[5].values.v: must be a finite number",
            "readings[6].values: is 18008 bytes, and the limit is 16384",
        ];
        assert_eq!(Vec::from_iter(batch.rejected.iter().map(|bad| &bad.detail)), details);
        assert_eq!(batch.accepted.len(), 1);
    }
}
