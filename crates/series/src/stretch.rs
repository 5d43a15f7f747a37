//! A **stretch** is some values that follow each other in one field of one series. So it has changes, and a duration.
//!
//! It knows only its interior. The step from the value before it, and the time until the value after it, are added by
//! whoever knows those.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Aggregate, Number, Point, Sum};

/// A value holds, and a change counts, for at most this long.
pub const LONGEST_GAP: SignedDuration = SignedDuration::from_hours(31 * 24);
/// Times are weighed in units of 136 years, so that no product with a value overflows.
const WEIGHT_OF_A_SECOND: f64 = 1.0 / (1_u64 << 32) as f64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub aggregate: Aggregate,
    /// What its increase has beyond its last value less its first. It is zero unless there was a reset or a long gap.
    pub(crate) resets: Sum,
    pub(crate) held: Held,
}

/// Values, each weighed by how long it held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Held {
    pub(crate) area: f64,
    weight: f64,
}

impl Stretch {
    pub fn of(point: Point) -> Self {
        Self { aggregate: Aggregate::of(point), resets: Sum::default(), held: Held::default() }
    }

    /// No value holds beyond `now`.
    #[inline]
    pub fn add(&mut self, point: Point, now: Timestamp) {
        self.step_to(point, now);
        self.aggregate.add(point);
    }

    pub fn append(&mut self, later: &Self, now: Timestamp) {
        self.step_to(later.aggregate.first, now);
        self.aggregate.merge(&later.aggregate);
        self.resets.merge(&later.resets);
        self.held =
            Held { area: self.held.area + later.held.area, weight: self.held.weight + later.held.weight };
    }

    #[inline]
    fn step_to(&mut self, next: Point, now: Timestamp) {
        let last = self.aggregate.last;
        let gap = next.time.duration_since(last.time);
        if gap > LONGEST_GAP || is_reset(last.value, next.value) {
            self.resets.add(last.value);
        }
        if gap > LONGEST_GAP {
            self.resets.subtract(next.value);
        }
        let held = if next.time > now { now.duration_since(last.time) } else { gap };
        self.held.add(last.value, held.min(LONGEST_GAP));
    }

    /// The sum of the changes between its values.
    pub fn increase(&self) -> Sum {
        let mut increase = self.resets;
        increase.add(self.aggregate.last.value);
        increase.subtract(self.aggregate.first.value);
        increase
    }

    /// The mean over the part of a period that has a value. It must hold all of that period's values.
    pub fn time_mean(
        &self,
        previous: Option<Point>,
        period: Range<Timestamp>,
        now: Timestamp,
    ) -> Option<f64> {
        let (Aggregate { first, last, min, max, .. }, mut held) = (&self.aggregate, self.held);
        let (mut min, mut max) = (min.value.as_float(), max.value.as_float());
        if let Some(previous) = previous {
            held.add(previous.value, previous.holds_until(now).min(first.time).duration_since(period.start));
            (min, max) = (min.min(previous.value.as_float()), max.max(previous.value.as_float()));
        }
        held.add(last.value, last.holds_until(now).min(period.end).duration_since(last.time));
        // Rounding must not move the mean of a value that never changed.
        (held.weight > 0.0).then(|| (held.area / held.weight).clamp(min, max))
    }
}

impl Point {
    /// The increase from this value to the next.
    pub fn change_to(self, next: Self) -> Sum {
        let mut both = Stretch::of(self);
        both.add(next, next.time);
        both.increase()
    }

    /// When it stops holding, if no other value follows.
    pub fn holds_until(self, now: Timestamp) -> Timestamp {
        self.time.checked_add(LONGEST_GAP).map_or(now, |end| end.min(now))
    }
}

/// A fall to under 90% of the value before. A smaller one is noise, or a correction.
#[inline]
fn is_reset(before: Number, after: Number) -> bool {
    match (before, after) {
        (Number::Integer(before), Number::Integer(after)) => {
            after < before && 10 * i128::from(after) < 9 * i128::from(before)
        }
        _ => after.as_float() < before.as_float().min(0.9 * before.as_float()),
    }
}

impl Held {
    pub(crate) fn over(duration: SignedDuration, area: f64) -> Self {
        Self { area, weight: duration.as_secs_f64() * WEIGHT_OF_A_SECOND }
    }

    /// A duration that is negative adds nothing.
    #[inline]
    fn add(&mut self, value: Number, duration: SignedDuration) {
        let weight = duration.as_secs_f64().max(0.0) * WEIGHT_OF_A_SECOND;
        self.area += value.as_float() * weight;
        self.weight += weight;
    }
}
