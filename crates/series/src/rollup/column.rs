//! One field of one series in a rollup. Its cells are in postcard's wire format, one after another.
//!
//! ```text
//! cell    = gap | 0 number, 1 boolean, 2 text, 3 several numbers or 4 several booleans
//! several = span | count | sum | minimum | maximum | first | last | squares | resets | area
//! ```
//!
//! The gap is the nanoseconds since the last time of the cell before, or since the column's start. The span is those from
//! the cell's first time to its last.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::UnusableFigures::{self, Damaged};
use crate::stretch::Held;
use crate::{Aggregate, Number, Point, Stretch, Sum, Value};

/// About what a column takes in memory beside its cells.
const COLUMN_WEIGHT: usize = 450;

/// Values of one type that follow each other.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a query looks at one at a time")]
pub enum Cell {
    /// Of several texts it is the last, as nothing else is asked of them.
    One(Timestamp, Value),
    Several {
        stretch: Stretch,
        are_booleans: bool,
    },
}

#[derive(Serialize, Deserialize)]
enum Stored<'a> {
    Number(Number),
    Boolean(bool),
    Text(&'a str),
    Numbers(Several),
    Booleans(Several),
}

#[derive(Serialize, Deserialize)]
struct Several(u64, u64, Sum, [Number; 4], f64, Sum, f64);

#[derive(Clone, Debug)]
pub struct Column {
    pub(super) start: Timestamp,
    /// All cells but the open one, and the last time in them.
    pub(super) bytes: Vec<u8>,
    pub(super) reached: Timestamp,
    pub(super) open: Option<Box<Cell>>,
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
    fn append(&mut self, later: Self) -> Option<Self> {
        let point =
            |time: &Timestamp, value: &Value| Number::of(value).map(|value| Point { time: *time, value });
        let are_booleans = self.are_booleans();
        if are_booleans != later.are_booleans() {
            return Some(later);
        }
        if let (Self::One(time, value), Some(are_booleans)) = (&self, are_booleans) {
            *self = Self::Several { stretch: Stretch::of(point(time, value)?), are_booleans };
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

    fn encode(&self, since: Timestamp, bytes: Vec<u8>) -> Vec<u8> {
        let nanos = |from: Timestamp, to: Timestamp| to.duration_since(from).as_nanos() as u64;
        let (time, stored) = match self {
            Self::One(time, Value::Integer(integer)) => (*time, Stored::Number(Number::Integer(*integer))),
            Self::One(time, Value::Float(float)) => (*time, Stored::Number(Number::Float(*float))),
            Self::One(time, Value::Boolean(flag)) => (*time, Stored::Boolean(*flag)),
            Self::One(time, Value::Text(text)) => (*time, Stored::Text(text)),
            Self::Several { stretch: Stretch { aggregate, resets, held }, are_booleans } => {
                let Aggregate { count, sum, min, max, first, last, squares, .. } = *aggregate;
                let numbers = [min, max, first.value, last.value];
                let several =
                    Several(nanos(first.time, last.time), count, sum, numbers, squares, *resets, held.area);
                (first.time, if *are_booleans { Stored::Booleans(several) } else { Stored::Numbers(several) })
            }
        };
        postcard::to_extend(&(nanos(since, time), stored), bytes).expect("a cell has a postcard form")
    }

    #[inline]
    fn decode(since: Timestamp, bytes: &mut &[u8]) -> Option<Self> {
        let after = |time: Timestamp, nanos: u64| {
            time.checked_add(SignedDuration::from_nanos(nanos.try_into().ok()?)).ok()
        };
        let (gap, stored);
        ((gap, stored), *bytes) = postcard::take_from_bytes(bytes).ok()?;
        let time = after(since, gap)?;
        let (Several(span, count, sum, [min, max, first, last], squares, resets, area), are_booleans) =
            match stored {
                Stored::Number(number) => return Some(Self::One(time, number.into())),
                Stored::Boolean(flag) => return Some(Self::One(time, Value::Boolean(flag))),
                Stored::Text(text) => return Some(Self::One(time, Value::Text(text.into()))),
                Stored::Numbers(several) => (several, false),
                Stored::Booleans(several) => (several, true),
            };
        let (first, last) = (Point { time, value: first }, Point { time: after(time, span)?, value: last });
        let aggregate =
            Aggregate { count, sum, min, max, first, last, centre: sum.divided_by(count as f64), squares };
        let held = Held::over(last.time.duration_since(time), area);
        Some(Self::Several { stretch: Stretch { aggregate, resets, held }, are_booleans })
    }
}

impl Column {
    pub(super) fn starting(start: Timestamp) -> Self {
        Self { start, bytes: Vec::new(), reached: start, open: None }
    }

    /// In order of time. It ends after an error.
    pub fn cells(&self) -> impl Iterator<Item = Result<Cell, UnusableFigures>> {
        let (mut bytes, mut reached) = (&self.bytes[..], self.start);
        let closed = std::iter::from_fn(move || {
            let cell = (!bytes.is_empty()).then(|| Cell::decode(reached, &mut bytes))?;
            match &cell {
                Some(cell) => reached = cell.last_time(),
                None => bytes = &[],
            }
            Some(cell.ok_or(Damaged))
        });
        closed.chain(self.open.as_deref().cloned().map(Ok))
    }

    /// `quarter` is the start of the value's quarter hour.
    #[inline]
    pub(super) fn add(&mut self, time: Timestamp, value: &Value, quarter: Timestamp) {
        self.push(Cell::One(time, value.clone()), quarter);
    }

    /// The open cell takes it in, unless that ended before `since`.
    #[inline]
    pub(super) fn push(&mut self, cell: Cell, since: Timestamp) {
        let Some(open) = &mut self.open else { return self.open = Some(cell.into()) };
        let next = if open.last_time() < since { Some(cell) } else { open.append(cell) };
        if let Some(next) = next {
            self.bytes = open.encode(self.reached, std::mem::take(&mut self.bytes));
            self.reached = std::mem::replace(&mut **open, next).last_time();
        }
    }

    /// All cells' bytes, and the last time in them.
    pub(super) fn encoded(&self) -> (Vec<u8>, Timestamp) {
        match &self.open {
            Some(open) => (open.encode(self.reached, self.bytes.clone()), open.last_time()),
            None => (self.bytes.clone(), self.reached),
        }
    }

    pub(super) fn joined(&self) -> Result<Self, UnusableFigures> {
        let mut joined = Self::starting(self.start);
        self.cells().try_for_each(|cell| cell.map(|cell| joined.push(cell, Timestamp::MIN)))?;
        Ok(joined)
    }

    #[inline]
    pub(super) fn weight(&self) -> usize {
        let text = if let Some(Cell::One(_, value)) = self.open.as_deref() { value.text_bytes() } else { 0 };
        COLUMN_WEIGHT + self.bytes.len() + text
    }
}
