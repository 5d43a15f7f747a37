//! Object names, which tell a reader what an object holds without opening it.
//!
//! ```text
//! readings/date=2026-01-01/registration=<16 hex>/<first>_<last>_<weight in KiB>_<origin><16 hex>.parquet
//! ```
//!
//! `first` and `last` are positions: `HHMMSS`, nine digits of nanoseconds, and a 16-hex digest.
//! The origin is `c` for an object that replaces others, and `a` for any other. The id is a hash of the
//! footer. In version 0.1 it was a hash of the readings' positions for `a`, and of the inputs' names for `c`.

use evenkeel_series::Position;
use jiff::civil::{Date, Time};
use jiff::tz::Offset;

pub(crate) const ROOT: &str = "readings/";
const TIME_FORMAT: &str = "%H%M%S%9f";
const TIME_DIGITS: usize = 15;

/// One registration's readings of one UTC day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Day {
    pub registration: u64,
    pub date: Date,
}

impl Day {
    pub(crate) fn folder(self) -> String {
        format!("{ROOT}date={}/registration={:016x}/", self.date, self.registration)
    }

    /// The day whose folder a key is in.
    pub(crate) fn of_key(key: &str) -> Option<Self> {
        let (date, rest) = key.strip_prefix(ROOT)?.strip_prefix("date=")?.split_once("/registration=")?;
        let registration = u64::from_str_radix(rest.split_once('/')?.0, 16).ok()?;
        Some(Self { registration, date: date.parse().ok()? }).filter(|day| key.starts_with(&day.folder()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Origin {
    Archived(u64),
    Compacted(u64),
}

/// One object of a [`Day`]. Objects sort by their first reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Object {
    pub(crate) day: Day,
    pub(crate) first: Position,
    pub(crate) last: Position,
    weight_kib: u32,
    pub(crate) origin: Origin,
}

impl Object {
    pub(crate) fn new(day: Day, (first, last): (Position, Position), weight: usize, origin: Origin) -> Self {
        Self { day, first, last, weight_kib: weight.div_ceil(1024).try_into().unwrap_or(u32::MAX), origin }
    }

    /// The positions of its first and last reading.
    pub fn range(&self) -> (Position, Position) {
        (self.first, self.last)
    }

    /// `None` for a name that the archive did not give.
    pub fn parse(day: Day, name: &str) -> Option<Self> {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let position = |text: &'_ str| {
            let (time, digest) = text.split_at_checked(TIME_DIGITS)?;
            let time = day.date.to_datetime(Time::strptime(TIME_FORMAT, time).ok()?);
            Some(Position {
                time: Offset::UTC.to_timestamp(time).ok()?,
                digest: u64::from_str_radix(digest, 16).ok()?,
            })
        };
        let mut parts = name.strip_suffix(".parquet")?.split('_');
        let (first, last) = (position(parts.next()?)?, position(parts.next()?)?);
        let weight_kib = parts.next()?.parse().ok()?;
        let origin = match parts.next()?.split_at_checked(1)? {
            ("a", id) => Origin::Archived(hex(id)?),
            ("c", id) => Origin::Compacted(hex(id)?),
            _ => return None,
        };
        Some(Self { day, first, last, weight_kib, origin }).filter(|object| object.name() == name)
    }

    /// Its name within its day's folder.
    pub fn name(&self) -> String {
        let position = |at: Position| format!("{}{:016x}", at.time.strftime(TIME_FORMAT), at.digest);
        let (origin, id) = match self.origin {
            Origin::Archived(id) => ('a', id),
            Origin::Compacted(id) => ('c', id),
        };
        let (first, last) = (position(self.first), position(self.last));
        format!("{first}_{last}_{}_{origin}{id:016x}.parquet", self.weight_kib)
    }

    /// Its key in the bucket.
    pub fn key(&self) -> String {
        self.day.folder() + &self.name()
    }

    /// What its readings [weigh](evenkeel_series::Reading::weight), rounded up.
    pub fn weight(&self) -> usize {
        self.weight_kib as usize * 1024
    }
}
