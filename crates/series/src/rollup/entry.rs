//! A column's **entries**, in postcard's wire format, one after another.
//!
//! ```text
//! entry   = gap | 0 number, 1 boolean, 2 text, 3 several numbers, 4 several booleans, or 5 block
//! several = span | count | sum | minimum | maximum | first | last | spans to the minimum and maximum | squares | resets | area
//! block   = span | length | entries that join its cells | length | the entries of its cells
//! ```
//!
//! The gap is the nanoseconds since the last time of the entry before, or since the start of the column or block. A span
//! is those since the entry's first time. It goes to its last time, unless it says otherwise.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Cell;
use crate::stretch::Held;
use crate::{Aggregate, Number, Point, Stretch, Sum, Value};

pub(super) enum Entry<'a> {
    Cell(Cell),
    /// Some cells, both joined and apart. It has no block in it.
    Block {
        first: Timestamp,
        last: Timestamp,
        joined: &'a [u8],
        apart: &'a [u8],
    },
}

#[derive(Serialize, Deserialize)]
enum Stored<'a> {
    Number(Number),
    Boolean(bool),
    Text(&'a str),
    Numbers(Several),
    Booleans(Several),
    Block(u64, &'a [u8], &'a [u8]),
}

#[derive(Serialize, Deserialize)]
struct Several(u64, u64, Sum, [Number; 4], [u64; 2], f64, Sum, f64);

impl<'a> Entry<'a> {
    /// Appends it to entries whose last time is `reached`, and moves that on.
    pub fn encode(&self, reached: &mut Timestamp, bytes: &mut Vec<u8>) {
        let nanos = |from: Timestamp, to: Timestamp| to.duration_since(from).as_nanos() as u64;
        let (first, last) = match self {
            Self::Cell(cell) => (cell.first_time(), cell.last_time()),
            Self::Block { first, last, .. } => (*first, *last),
        };
        let stored = match self {
            Self::Cell(Cell::One(_, Value::Integer(integer))) => Stored::Number(Number::Integer(*integer)),
            Self::Cell(Cell::One(_, Value::Float(float))) => Stored::Number(Number::Float(*float)),
            Self::Cell(Cell::One(_, Value::Boolean(flag))) => Stored::Boolean(*flag),
            Self::Cell(Cell::One(_, Value::Text(text))) => Stored::Text(text),
            Self::Cell(Cell::Several { stretch, are_booleans }) => {
                let Stretch { aggregate: all, resets, held } = &**stretch;
                let numbers = [all.min, all.max, all.first, all.last].map(|point| point.value);
                let spans = [all.min, all.max].map(|point| nanos(first, point.time));
                let several = Several(
                    nanos(first, last),
                    all.count,
                    all.sum,
                    numbers,
                    spans,
                    all.squares,
                    *resets,
                    held.area,
                );
                if *are_booleans { Stored::Booleans(several) } else { Stored::Numbers(several) }
            }
            Self::Block { joined, apart, .. } => Stored::Block(nanos(first, last), joined, apart),
        };
        let gap = nanos(std::mem::replace(reached, last), first);
        *bytes =
            postcard::to_extend(&(gap, stored), std::mem::take(bytes)).expect("an entry has a postcard form");
    }

    #[inline]
    pub fn decode(reached: Timestamp, bytes: &mut &'a [u8]) -> Option<Self> {
        let after = |time: Timestamp, nanos: u64| {
            time.checked_add(SignedDuration::from_nanos(nanos.try_into().ok()?)).ok()
        };
        let (gap, stored);
        ((gap, stored), *bytes) = postcard::take_from_bytes(bytes).ok()?;
        let time = after(reached, gap)?;
        let (
            Several(span, count, sum, [min, max, first, last], [to_min, to_max], squares, resets, area),
            are_booleans,
        ) = match stored {
            Stored::Number(number) => return Some(Self::Cell(Cell::One(time, number.into()))),
            Stored::Boolean(flag) => return Some(Self::Cell(Cell::One(time, Value::Boolean(flag)))),
            Stored::Text(text) => return Some(Self::Cell(Cell::One(time, Value::Text(text.into())))),
            Stored::Block(span, joined, apart) => {
                return Some(Self::Block { first: time, last: after(time, span)?, joined, apart });
            }
            Stored::Numbers(several) => (several, false),
            Stored::Booleans(several) => (several, true),
        };
        let point = |span, value| Some(Point { time: after(time, span)?, value });
        let (min, max, first, last) =
            (point(to_min, min)?, point(to_max, max)?, point(0, first)?, point(span, last)?);
        let aggregate =
            Aggregate { count, sum, min, max, first, last, centre: sum.divided_by(count as f64), squares };
        let held = Held::over(last.time.duration_since(time), area);
        Some(Self::Cell(Cell::Several { stretch: Stretch { aggregate, resets, held }.into(), are_booleans }))
    }
}
