//! A reading's place in its group's order.

use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Member;

/// The year 1. Earlier times would not sort as text.
pub const EARLIEST: Timestamp = Timestamp::constant(-62_135_596_800, 0);

/// A reading's identity within its group. Readings sort by it.
///
/// The positions of one time, member and series are a **slot**. It holds any number of added readings, or else one that
/// has replaced them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    pub time: Timestamp,
    #[serde(default, skip_serializing_if = "crate::member::is_alone")]
    pub member: Member,
    /// See [`Series::hash`](crate::Series::hash).
    pub series: u64,
    /// The [digest](crate::AllValues::digest) of an added reading. A replaced one's is 0, so no correction moves it.
    pub digest: u64,
}

impl Position {
    pub fn first_at(time: Timestamp) -> Self {
        Self { time, member: 0, series: 0, digest: 0 }
    }

    pub fn last_at(time: Timestamp) -> Self {
        Self { time, member: Member::MAX, series: u64::MAX, digest: u64::MAX }
    }

    /// The first and the last position of its slot.
    pub(crate) fn slot_ends(self) -> (Self, Self) {
        (Self { digest: 0, ..self }, Self { digest: u64::MAX, ..self })
    }

    /// The next position, for a `step` of 1, or the one before, for -1.
    pub(crate) fn step(self, step: i8) -> Option<Self> {
        let (both, wraps) =
            (u128::from(self.series) << 64 | u128::from(self.digest)).overflowing_add_signed(step.into());
        let (member, wraps) = self.member.overflowing_add_signed(step * i8::from(wraps));
        let time =
            self.time.checked_add(SignedDuration::from_nanos(i64::from(step) * i64::from(wraps))).ok()?;
        Some(Self { time, member, series: (both >> 64) as u64, digest: both as u64 })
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
