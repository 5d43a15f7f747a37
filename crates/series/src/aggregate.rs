//! The figures of one numeric field over some readings.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::Value;
use crate::sum::Sum;

/// Count, sum, minimum, maximum, first and last value. Give it values in the order of their readings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Tuple", into = "Tuple")]
pub struct Aggregate {
    pub(crate) count: u64,
    pub(crate) sum: Sum,
    pub(crate) min: Value,
    pub(crate) max: Value,
    pub(crate) first_and_last: Option<(Value, Value)>,
}

impl Aggregate {
    /// `None` for a value that is no number.
    pub fn of(value: &Value) -> Option<Self> {
        value.as_number()?;
        let (mut sum, first_and_last) = (Sum::default(), Some((value.clone(), value.clone())));
        sum.add(value);
        Some(Self { count: 1, sum, min: value.clone(), max: value.clone(), first_and_last })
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

    /// `None` only for figures that version 0.1 serialised.
    pub fn first(&self) -> Option<&Value> {
        self.first_and_last.as_ref().map(|(first, _)| first)
    }

    /// `None` only for figures that version 0.1 serialised.
    pub fn last(&self) -> Option<&Value> {
        self.first_and_last.as_ref().map(|(_, last)| last)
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
        self.extend(later.count, &later.min, &later.max, later.last().unwrap_or(&later.max));
        self.first_and_last.take_if(|_| later.last().is_none());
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
        if let Some((_, own)) = &mut self.first_and_last {
            *own = last.clone();
        }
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

/// The serde form. Version 0.1's had only the count, minimum, maximum, and the sum over [`TUPLE_SCALE`].
#[derive(Serialize, Deserialize)]
struct Tuple(u64, Value, Value, f64, #[serde(default)] Option<Sum>, #[serde(default)] Option<(Value, Value)>);

const TUPLE_SCALE: f64 = (1_u64 << 40) as f64;

impl From<Aggregate> for Tuple {
    fn from(Aggregate { count, sum, min, max, first_and_last }: Aggregate) -> Self {
        Self(count, min, max, sum.divided_by(TUPLE_SCALE), Some(sum), first_and_last)
    }
}

impl From<Tuple> for Aggregate {
    fn from(Tuple(count, min, max, scaled_sum, sum, first_and_last): Tuple) -> Self {
        let mut unscaled = Sum::default();
        unscaled.add_times(scaled_sum, TUPLE_SCALE);
        Self { count, sum: sum.unwrap_or(unscaled), min, max, first_and_last }
    }
}
