//! The figures of one numeric field over some readings.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::Value;

/// Sums are kept scaled by a power of two, which is exact, so that they cannot overflow.
const SUM_SCALE: f64 = (1_u64 << 40) as f64;

/// Count, minimum, maximum and scaled sum. Cursors hold it in this order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate(u64, Value, Value, f64);

impl Aggregate {
    /// `None` for a value that is no number.
    pub fn of(value: &Value) -> Option<Self> {
        Some(Self(1, value.clone(), value.clone(), value.as_number()? / SUM_SCALE))
    }

    pub fn count(&self) -> u64 {
        self.0
    }

    pub fn min(&self) -> &Value {
        &self.1
    }

    pub fn max(&self) -> &Value {
        &self.2
    }

    pub fn mean(&self) -> f64 {
        let [min, max] = [self.min(), self.max()].map(|value| value.as_number().unwrap_or_default());
        (self.3 / self.0 as f64 * SUM_SCALE).max(min).min(max)
    }

    /// A value that is no number changes nothing.
    pub fn add(&mut self, value: &Value) {
        let Some(number) = value.as_number() else { return };
        let Self(count, min, max, scaled_sum) = self;
        *count = count.saturating_add(1);
        *scaled_sum += number / SUM_SCALE;
        if compare(value, min) == Some(Ordering::Less) {
            *min = value.clone();
        }
        if compare(value, max) == Some(Ordering::Greater) {
            *max = value.clone();
        }
    }
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => Some(a.cmp(b)),
        _ => a.as_number().partial_cmp(&b.as_number()),
    }
}
