//! A value that can be added up.

use std::cmp::Ordering;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Value;

/// Rollups store its variants in this order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Number {
    Integer(i64),
    Float(f64),
}

/// A number, and when it was read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub time: Timestamp,
    pub value: Number,
}

impl Number {
    /// A boolean is 0 or 1. `None` for a text.
    #[inline]
    pub fn of(value: &Value) -> Option<Self> {
        match *value {
            Value::Integer(integer) => Some(Self::Integer(integer)),
            Value::Float(float) => Some(Self::Float(float)),
            Value::Boolean(flag) => Some(Self::Integer(flag.into())),
            Value::Text(_) => None,
        }
    }

    #[inline]
    pub fn as_float(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    /// It is exact, also where a large integer has no float of its own.
    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        let whole = |number| match number {
            Self::Integer(integer) => i128::from(integer),
            Self::Float(float) => float as i128,
        };
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.total_cmp(&b),
            (Self::Integer(a), Self::Integer(b)) => a.cmp(&b),
            _ => (self.as_float().total_cmp(&other.as_float())).then_with(|| whole(self).cmp(&whole(other))),
        }
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        match number {
            Number::Integer(integer) => Self::Integer(integer),
            Number::Float(float) => Self::Float(float),
        }
    }
}
