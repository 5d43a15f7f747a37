//! The figures of one numeric field over some readings.

use jiff::Timestamp;

use crate::Value;
use crate::sum::Sum;

/// Count, sum, minimum, maximum, first and last value. Give it values in the order of their readings.
#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub(crate) count: u64,
    pub(crate) sum: Sum,
    pub(crate) min: Value,
    pub(crate) max: Value,
    pub(crate) first: Value,
    pub(crate) last: Value,
    /// Of the first and the last value.
    pub(crate) times: (Timestamp, Timestamp),
}

impl Aggregate {
    /// `None` for a value that is no number.
    pub fn of(time: Timestamp, value: &Value) -> Option<Self> {
        value.as_number()?;
        let (mut sum, [min, max, first, last]) = (Sum::default(), [(); 4].map(|()| value.clone()));
        sum.add(value);
        Some(Self { count: 1, sum, min, max, first, last, times: (time, time) })
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// An integer, and exact, if all values were and it fits one. `None` if it is too large for a float.
    pub fn sum(&self) -> Option<Value> {
        self.sum.value()
    }

    pub fn min(&self) -> &Value {
        &self.min
    }

    pub fn max(&self) -> &Value {
        &self.max
    }

    pub fn first(&self) -> &Value {
        &self.first
    }

    pub fn last(&self) -> &Value {
        &self.last
    }

    pub fn mean(&self) -> f64 {
        let [min, max] = [self.min(), self.max()].map(|value| value.as_number().unwrap_or_default());
        self.sum.divided_by(self.count as f64).max(min).min(max)
    }

    /// A value that is no number changes nothing.
    #[inline]
    pub fn add(&mut self, time: Timestamp, value: &Value) {
        if value.as_number().is_some() {
            self.sum.add(value);
            self.extend(1, value, value);
            (self.last, self.times.1) = (value.clone(), time);
        }
    }

    /// Adds the figures of other readings. Where their times are equal, the others count as later.
    pub fn merge(&mut self, other: &Self) {
        self.sum.merge(&other.sum);
        self.extend(other.count, &other.min, &other.max);
        if other.times.0 < self.times.0 {
            (self.first, self.times.0) = (other.first.clone(), other.times.0);
        }
        if other.times.1 >= self.times.1 {
            (self.last, self.times.1) = (other.last.clone(), other.times.1);
        }
    }

    #[inline]
    fn extend(&mut self, count: u64, min: &Value, max: &Value) {
        self.count = self.count.saturating_add(count);
        if min.compare(&self.min).is_lt() {
            self.min = min.clone();
        }
        if max.compare(&self.max).is_gt() {
            self.max = max.clone();
        }
    }
}
