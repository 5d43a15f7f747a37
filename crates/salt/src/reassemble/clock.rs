//! How far event time has come on one partition.
//!
//! A partition's **clock** is the latest event time that it has credibly reached, and windows close by it.
//! One record with a wrong time must not close windows that other records still belong to. So a record that
//! **leaps** far ahead, or into the future, moves the clock only if the next two leap as well. The clock then
//! moves to the earliest of the three. Each record is counted in its own window either way.

use serde::{Deserialize, Serialize};

/// A step of more than this many milliseconds is a leap, unless it lands within this much of the present.
const LEAP: i64 = 10 * 60_000;
/// Times that are no further than this ahead of the present are taken as ordinary differences between clocks.
const TOLERANCE: i64 = 2_000;
const RECORDS_TO_CONFIRM: u32 = 3;

#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Clock {
    /// In epoch milliseconds.
    time: i64,
    /// The current run of consecutive leaps: the earliest time among them, and their number.
    #[serde(skip)]
    leap: Option<(i64, u32)>,
}

impl Clock {
    pub fn starting_at(time: i64) -> Self {
        Self { time, leap: None }
    }

    pub fn time(&self) -> i64 {
        self.time
    }

    /// Takes in a record's time. `now` is this machine's.
    pub fn observe(&mut self, time: i64, now: i64) {
        let is_believable = time <= now + TOLERANCE && (time <= self.time + LEAP || time >= now - LEAP);
        let leap =
            self.leap.take().map_or((time, 1), |(earliest, records)| (earliest.min(time), records + 1));
        match leap {
            _ if is_believable => self.time = self.time.max(time),
            (earliest, RECORDS_TO_CONFIRM..) => self.time = self.time.max(earliest),
            _ => self.leap = Some(leap),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000;

    fn minute_after(minutes: &[i64], now: i64) -> i64 {
        let mut clock = Clock::starting_at(0);
        minutes.iter().for_each(|minute| clock.observe(minute * MINUTE, now * MINUTE));
        clock.time() / MINUTE
    }

    #[test]
    fn a_leap_counts_only_when_it_is_confirmed_or_arrives_at_the_present() {
        assert_eq!(minute_after(&[1, 60], 9_000), 1);
        assert_eq!(minute_after(&[60, 60, 2, 60, 60], 9_000), 2);
        assert_eq!(minute_after(&[60, 600, 61], 9_000), 60);
        assert_eq!(minute_after(&[60], 61), 60);
        assert_eq!(minute_after(&[1, 5], 1), 1, "a small step, but into the future");
    }
}
