//! What a rollup knows of some values of one field.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::{Number, Point, Stretch, Value};

/// Values of one type that follow each other.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// Of several texts it is the last, as nothing else is asked of them.
    One(Timestamp, Value),
    Several {
        stretch: Box<Stretch>,
        are_booleans: bool,
    },
}

impl Cell {
    /// Its last value, and that value's time.
    pub fn last(&self) -> (Timestamp, Cow<'_, Value>) {
        match self {
            Self::One(time, value) => (*time, Cow::Borrowed(value)),
            Self::Several { stretch, are_booleans } => {
                let Point { time, value } = stretch.aggregate.last;
                (
                    time,
                    Cow::Owned(if *are_booleans {
                        Value::Boolean(value.as_float() > 0.0)
                    } else {
                        value.into()
                    }),
                )
            }
        }
    }

    pub(super) fn first_time(&self) -> Timestamp {
        match self {
            Self::One(time, _) => *time,
            Self::Several { stretch, .. } => stretch.aggregate.first.time,
        }
    }

    #[inline]
    pub fn last_time(&self) -> Timestamp {
        match self {
            Self::One(time, _) => *time,
            Self::Several { stretch, .. } => stretch.aggregate.last.time,
        }
    }

    /// `None` for a text.
    fn are_booleans(&self) -> Option<bool> {
        match self {
            Self::One(_, value) => Number::of(value).map(|_| value.as_number().is_none()),
            Self::Several { are_booleans, .. } => Some(*are_booleans),
        }
    }

    /// Takes in a later cell, or gives it back if it is of another type.
    #[inline]
    pub(super) fn append(&mut self, later: Self) -> Option<Self> {
        let point =
            |time: &Timestamp, value: &Value| Number::of(value).map(|value| Point { time: *time, value });
        let are_booleans = self.are_booleans();
        if are_booleans != later.are_booleans() {
            return Some(later);
        }
        if let (Self::One(time, value), Some(are_booleans)) = (&self, are_booleans) {
            *self = Self::Several { stretch: Stretch::of(point(time, value)?).into(), are_booleans };
        }
        match (self, later) {
            (Self::Several { stretch, .. }, Self::One(time, value)) => {
                stretch.add(point(&time, &value)?, time)
            }
            (Self::Several { stretch, .. }, Self::Several { stretch: later, .. }) => {
                stretch.append(&later, Timestamp::MAX)
            }
            (text, later) => *text = later,
        }
        None
    }
}
