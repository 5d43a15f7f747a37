//! A sum that loses next to nothing, whatever the order and size of its terms.

use serde::{Deserialize, Serialize};

use crate::Number;

/// Floats above this are added up apart, scaled down by a power of two, so that no sum overflows.
const HUGE: f64 = 1e200;
const HUGE_SCALE: f64 = (1_u128 << 80) as f64;

/// Rollups store its fields in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sum {
    integers: i128,
    floats: Option<Compensated>,
    huge: Option<Compensated>,
}

/// A running total, and what rounding has dropped from it so far (Neumaier's method).
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Compensated {
    total: f64,
    dropped: f64,
}

impl Compensated {
    fn add(&mut self, term: f64) {
        let (larger, smaller) =
            if self.total.abs() >= term.abs() { (self.total, term) } else { (term, self.total) };
        self.total = larger + smaller;
        self.dropped += larger - self.total + smaller;
    }

    fn merge(&mut self, other: Self) {
        self.add(other.total);
        self.dropped += other.dropped;
    }

    fn value(self) -> f64 {
        self.total + self.dropped
    }
}

impl Sum {
    #[inline]
    pub fn add(&mut self, number: Number) {
        match number {
            Number::Integer(integer) => self.integers = self.integers.saturating_add(integer.into()),
            Number::Float(float) if float.abs() > HUGE => {
                self.huge.get_or_insert_default().add(float / HUGE_SCALE)
            }
            Number::Float(float) => self.floats.get_or_insert_default().add(float),
        }
    }

    pub fn subtract(&mut self, number: Number) {
        match number {
            Number::Integer(integer) => self.integers = self.integers.saturating_sub(integer.into()),
            Number::Float(float) => self.add(Number::Float(-float)),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.integers = self.integers.saturating_add(other.integers);
        for (own, other) in [(&mut self.floats, other.floats), (&mut self.huge, other.huge)] {
            if let Some(other) = other {
                own.get_or_insert_default().merge(other);
            }
        }
    }

    /// Exact if every term was an integer and the sum is one too. `None` if no float can hold it.
    pub fn value(&self) -> Option<Number> {
        match i64::try_from(self.integers) {
            Ok(integer) if self.floats.is_none() && self.huge.is_none() => Some(Number::Integer(integer)),
            _ => Some(self.divided_by(1.0)).filter(|sum| sum.is_finite()).map(Number::Float),
        }
    }

    pub fn divided_by(&self, divisor: f64) -> f64 {
        let (mut rest, rounded) = (self.floats.unwrap_or_default(), self.integers as f64);
        rest.add(rounded);
        rest.add(self.integers.saturating_sub(rounded as i128) as f64);
        self.huge.unwrap_or_default().value() / divisor * HUGE_SCALE + rest.value() / divisor
    }
}
