//! The range that a read asks for.

use std::cmp::Ordering;
use std::ops::{Bound, RangeBounds, RangeInclusive};

use jiff::Timestamp;
use jiff::civil::Date;

use crate::{Position, Reading, utc_day};

/// A range of positions, and the direction to read it in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    low: Bound<Position>,
    high: Bound<Position>,
    descending: bool,
}

impl Window {
    /// From `from`, inclusive, to `to`, exclusive.
    pub fn new(from: Option<Timestamp>, to: Option<Timestamp>, descending: bool) -> Self {
        let low = from.map_or(Bound::Unbounded, |time| Bound::Included(Position::first_at(time)));
        let high = to.map_or(Bound::Unbounded, |time| Bound::Excluded(Position::first_at(time)));
        Self { low, high, descending }
    }

    /// What is left once everything up to `position` has been read.
    #[must_use]
    pub fn after(self, position: Position) -> Self {
        match self.descending {
            false if self.is_above_low(position) => Self { low: Bound::Excluded(position), ..self },
            true if self.is_below_high(position) => Self { high: Bound::Excluded(position), ..self },
            _ => self,
        }
    }

    /// Up to `position`, which must be within it.
    #[must_use]
    pub fn through(self, position: Position) -> Self {
        match self.descending {
            false => Self { high: Bound::Included(position), ..self },
            true => Self { low: Bound::Included(position), ..self },
        }
    }

    pub fn is_descending(&self) -> bool {
        self.descending
    }

    /// Compares as a reader of this window meets them: `Less` comes first.
    pub(crate) fn direct(&self, ascending: Ordering) -> Ordering {
        if self.descending { ascending.reverse() } else { ascending }
    }

    /// The earliest and the latest instant that it can hold, where it has such an end.
    pub fn times(&self) -> (Option<Timestamp>, Option<Timestamp>) {
        let time = |bound| match bound {
            Bound::Included(Position { time, .. }) | Bound::Excluded(Position { time, .. }) => Some(time),
            Bound::Unbounded => None,
        };
        let (low, mut high) = (time(self.low), time(self.high));
        if let Bound::Excluded(Position { time, member: 0, series: 0, digest: 0 }) = self.high {
            high = time.checked_sub(jiff::SignedDuration::from_nanos(1)).ok().or(high);
        }
        (low, high)
    }

    /// The end of the range `first` to `last` that a read in this direction reaches first.
    pub fn near_end(&self, first: Position, last: Position) -> Position {
        if self.descending { last } else { first }
    }

    /// The end of the reading's slot that a read in this direction reaches last.
    pub fn past_slot_of(&self, reading: &Reading) -> Position {
        let (first, last) = reading.slot().slot_ends();
        self.near_end(last, first)
    }

    /// Just the reading's slot, from no nearer than this window starts, and to the slot's far end.
    pub(crate) fn slot_of(self, reading: &Reading) -> Self {
        let (first, last) = reading.slot().slot_ends();
        let start = self.step_back(self.near_end(first, last));
        start.map_or(self, |start| self.after(start)).through(self.past_slot_of(reading))
    }

    /// The UTC days that it touches.
    pub fn days(&self) -> RangeInclusive<Date> {
        let (low, high) = self.times();
        low.map_or(Date::MIN, utc_day)..=high.map_or(Date::MAX, utc_day)
    }

    pub fn contains(&self, position: Position) -> bool {
        self.touches(position, position)
    }

    /// As [`Window::contains`], but it works out the digest only for a reading at one of the ends. A reading that
    /// replaces is also held if any of its slot is still to come.
    pub(crate) fn holds(&self, reading: &Reading) -> bool {
        if reading.replaces() && self.descending {
            let (first, last) = reading.range();
            return self.touches(first, last);
        }
        let is_inside = |bound, inwards| match bound {
            Bound::Included(end) => reading.compare_to(end) != Ordering::reverse(inwards),
            Bound::Excluded(end) => reading.compare_to(end) == inwards,
            Bound::Unbounded => true,
        };
        is_inside(self.low, Ordering::Greater) && is_inside(self.high, Ordering::Less)
    }

    /// The position that a reader meets just before this one.
    pub fn step_back(&self, position: Position) -> Option<Position> {
        position.step(if self.descending { 1 } else { -1 })
    }

    /// Whether `position` lies beyond the window's far end, in its direction.
    pub(crate) fn ends_before(&self, position: Position) -> bool {
        !if self.descending { self.is_above_low(position) } else { self.is_below_high(position) }
    }

    /// Whether any position from `first` to `last` is in it.
    pub fn touches(&self, first: Position, last: Position) -> bool {
        self.is_above_low(last) && self.is_below_high(first)
    }

    pub(crate) fn is_above_low(&self, position: Position) -> bool {
        (self.low, Bound::Unbounded).contains(&position)
    }

    pub(crate) fn is_below_high(&self, position: Position) -> bool {
        (Bound::Unbounded, self.high).contains(&position)
    }
}
