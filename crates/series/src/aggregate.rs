//! The figures of one numeric field over some readings.

use std::cmp::Ordering;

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
}

impl Aggregate {
    /// `None` for a value that is no number.
    pub fn of(value: &Value) -> Option<Self> {
        value.as_number()?;
        let (mut sum, [min, max, first, last]) = (Sum::default(), [(); 4].map(|()| value.clone()));
        sum.add(value);
        Some(Self { count: 1, sum, min, max, first, last })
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
    pub fn add(&mut self, value: &Value) {
        if value.as_number().is_some() {
            self.sum.add(value);
            self.extend(1, value, value, value);
        }
    }

    /// Adds the figures of later readings.
    pub fn merge(&mut self, later: &Self) {
        self.sum.merge(&later.sum);
        self.extend(later.count, &later.min, &later.max, &later.last);
    }

    #[inline]
    fn extend(&mut self, count: u64, min: &Value, max: &Value, last: &Value) {
        self.count = self.count.saturating_add(count);
        if compare(min, &self.min) == Some(Ordering::Less) {
            self.min = min.clone();
        }
        if compare(max, &self.max) == Some(Ordering::Greater) {
            self.max = max.clone();
        }
        self.last = last.clone();
    }
}

/// Exact, also where a large integer has no float of its own.
#[inline]
fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    let whole = |value: &Value| match *value {
        Value::Integer(integer) => i128::from(integer),
        _ => value.as_number().unwrap_or_default() as i128,
    };
    Some(a.as_number().partial_cmp(&b.as_number())?.then_with(|| whole(a).cmp(&whole(b))))
}
