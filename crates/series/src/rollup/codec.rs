//! Figures as bytes, in postcard's wire format.
//!
//! ```text
//! totals  = format: 1 byte | body | CRC-32 of all before it: 4 bytes
//! rollup  = format: 1 byte | zstd( body )
//! fields  = list of (name, count, sum, minimum, maximum, first, last)
//!
//! format 1, the body of totals    fields
//! format 1, the body of a rollup  list of (start in epoch seconds, fields)
//! format 2, either body           list of each series' tags, list of (start in epoch seconds, list of cell)
//! cell    = the series' place in that list, fields, list of each field's first and last time
//! ```
//!
//! Those times are nanoseconds since the start. Format 1 is for readings without tags, whose fields have no dot.
//! Version 0.2 wrote it for all readings, and wrote totals without the checksum, which it passes over when it reads.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Figures, Rollup, Totals};
use crate::sum::Sum;
use crate::{Aggregate, Series, Value};

const ONE_SERIES: u8 = 1;
const BY_SERIES: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnusableFigures {
    /// The bytes are not what was written, or a later release wrote them.
    #[error("stored figures are unreadable")]
    Damaged,
    /// Version 0.2 wrote them, of readings that may have tags by their shape.
    #[error("stored figures may mix several series")]
    Mixed,
}

use UnusableFigures::{Damaged, Mixed};

type Result<T> = std::result::Result<T, UnusableFigures>;
type Fields<'a> = Vec<(&'a str, u64, Sum, [Number; 4])>;
type Cell<'a> = (usize, Fields<'a>, Vec<[i128; 2]>);
type BySeries<'a> = (Vec<Vec<(&'a str, &'a str)>>, Vec<(i64, Vec<Cell<'a>>)>);

#[derive(Serialize, Deserialize)]
enum Number {
    Integer(i64),
    Float(f64),
}

impl Totals {
    /// `start` is a whole second at or before its first reading.
    pub fn to_bytes(&self, start: Timestamp) -> Vec<u8> {
        let mut bytes = match self.as_one_series() {
            Some(fields) => [vec![ONE_SERIES], to_bytes(&fields)].concat(),
            None => [vec![BY_SERIES], by_series([(start, self)])].concat(),
        };
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8], start: Timestamp) -> Result<Self> {
        match checked(bytes)? {
            [ONE_SERIES, body @ ..] => Self::of_one_series(from_bytes(body)?, start),
            [BY_SERIES, body @ ..] => Ok(periods(body)?.pop().ok_or(Damaged)?.1),
            _ => Err(Damaged),
        }
    }

    /// Whether the bytes have a checksum, and match it.
    pub fn are_intact(bytes: &[u8]) -> bool {
        checked(bytes).is_ok()
    }

    /// Whether format 1 holds them.
    pub fn are_of_one_series(&self) -> bool {
        let is_plain = |figures: &Figures| figures.iter().all(|(name, _)| !name.contains('.'));
        self.iter().all(|(series, figures)| !series.has_tags() && is_plain(figures))
    }

    fn as_one_series(&self) -> Option<Fields<'_>> {
        self.are_of_one_series().then(|| self.iter().flat_map(|(_, figures)| to_fields(figures)).collect())
    }

    /// No other series has a reading in the period, so its start orders the values as well as their times would.
    fn of_one_series(fields: Fields, start: Timestamp) -> Result<Self> {
        let mut totals = Self::default();
        if !fields.is_empty() {
            totals.change(&Series::default(), |figures| {
                insert(figures, fields, std::iter::repeat((start, start)))
            });
        }
        if totals.are_of_one_series() { Ok(totals) } else { Err(Mixed) }
    }
}

impl Rollup {
    pub fn to_bytes(&self) -> Vec<u8> {
        let quarters = || self.quarters.iter().map(|(start, totals)| (*start, totals));
        let plain = quarters().map(|(start, totals)| Some((start.as_second(), totals.as_one_series()?)));
        let (format, body) = match plain.collect::<Option<Vec<_>>>() {
            Some(quarters) => (ONE_SERIES, to_bytes(&quarters)),
            None => (BY_SERIES, by_series(quarters())),
        };
        [vec![format], zstd::bulk::compress(&body, 0).expect("compressing in memory cannot fail")].concat()
    }

    /// The bytes carry no checksum, so check them first.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (format, frame) = bytes.split_first().ok_or(Damaged)?;
        let body = zstd::decode_all(frame).map_err(|_| Damaged)?;
        let quarter = |(start, fields)| Ok((second(start), Totals::of_one_series(fields, second(start))?));
        let quarters = match *format {
            ONE_SERIES => from_bytes::<Vec<_>>(&body)?.into_iter().map(quarter).collect(),
            BY_SERIES => periods(&body),
            _ => Err(Damaged),
        };
        Ok(Self { quarters: quarters? })
    }
}

fn by_series<'a>(periods: impl IntoIterator<Item = (Timestamp, &'a Totals)>) -> Vec<u8> {
    let (mut body, mut places) = (BySeries::default(), HashMap::new());
    for (start, totals) in periods {
        let since_start = |time: Timestamp| time.duration_since(start).as_nanos();
        let cell = |(series, figures): (&'a Series, &'a Figures)| {
            let place = *places.entry(series.hash()).or_insert(body.0.len());
            body.0.extend((place == body.0.len()).then(|| series.tags().collect()));
            let times = figures.iter().map(|(_, field)| <[_; 2]>::from(field.times).map(since_start));
            (place, to_fields(figures), times.collect())
        };
        body.1.push((start.as_second(), totals.iter().map(cell).collect()));
    }
    to_bytes(&body)
}

fn periods(body: &[u8]) -> Result<Vec<(Timestamp, Totals)>> {
    let (series, periods) = from_bytes::<BySeries>(body)?;
    let series = Vec::from_iter(series.into_iter().map(Series::from_iter));
    let period = |(start, cells): (i64, Vec<Cell>)| {
        let (start, mut totals) = (second(start), Totals::default());
        let time = |nanos| start.checked_add(SignedDuration::try_from_nanos_i128(nanos)?).ok();
        for (place, fields, times) in cells {
            let times = times.into_iter().map(|[first, last]| time(first).zip(time(last)));
            let times =
                times.collect::<Option<Vec<_>>>().filter(|it| it.len() == fields.len()).ok_or(Damaged)?;
            totals.change(series.get(place).ok_or(Damaged)?, |figures| insert(figures, fields, times));
        }
        Ok((start, totals))
    };
    periods.into_iter().map(period).collect()
}

fn to_fields(figures: &Figures) -> Fields<'_> {
    let number = |value: &Value| match value {
        Value::Integer(integer) => Number::Integer(*integer),
        other => Number::Float(other.as_number().expect("figures are made of numbers")),
    };
    let numbers = |it: &Aggregate| [it.min(), it.max(), it.first(), it.last()].map(number);
    figures.iter().map(|(name, it)| (name, it.count, it.sum, numbers(it))).collect()
}

fn insert(figures: &mut Figures, fields: Fields, times: impl IntoIterator<Item = (Timestamp, Timestamp)>) {
    for ((name, count, sum, numbers), times) in fields.into_iter().zip(times) {
        let [min, max, first, last] = numbers.map(|number| match number {
            Number::Integer(integer) => Value::Integer(integer),
            Number::Float(float) => Value::Float(float),
        });
        figures.insert(name, Aggregate { count, sum, min, max, first, last, times });
    }
}

fn second(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or(Timestamp::MIN)
}

fn checked(bytes: &[u8]) -> Result<&[u8]> {
    let (rest, checksum) = bytes.split_last_chunk().ok_or(Damaged)?;
    (crc32fast::hash(rest).to_be_bytes() == *checksum).then_some(rest).ok_or(Damaged)
}

fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::new()).expect("lists of numbers and text have a postcard form")
}

fn from_bytes<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| Damaged)
}
