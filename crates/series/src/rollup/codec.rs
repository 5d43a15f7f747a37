//! Rollups as bytes, in postcard's wire format.
//!
//! ```text
//! totals = format: 1 byte | body | CRC-32 of all before it: 4 bytes
//! rollup = format: 1 byte | zstd( body )
//! body   = list of (a series' tags, list of column), in format 2
//! column = name | start in epoch seconds | nanoseconds from there to its last time | length | cells
//! ```

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Column, Rollup, format_1};
use crate::Series;

const FORMAT: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnusableFigures {
    /// The bytes are not what was written, or a later release wrote them.
    #[error("stored figures are unreadable")]
    Damaged,
    /// Version 0.2 wrote them, of readings that may have tags by their shape.
    #[error("stored figures may mix several series")]
    Mixed,
}

use UnusableFigures::Damaged;

pub(super) type Result<T> = std::result::Result<T, UnusableFigures>;
type Body<'a, Cells> = Vec<(Vec<(&'a str, &'a str)>, Vec<(&'a str, i64, u64, Cells)>)>;

impl Rollup {
    pub fn to_bytes(&self) -> Vec<u8> {
        [vec![FORMAT], zstd::bulk::compress(&self.body(), 0).expect("compressing in memory cannot fail")]
            .concat()
    }

    /// The bytes carry no checksum, so check them first.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (format, frame) = bytes.split_first().ok_or(Damaged)?;
        let body = crate::pack::inflate(frame, 4 * Self::MAX_WEIGHT).map_err(|_| Damaged)?;
        match *format {
            format_1::FORMAT => format_1::rollup(&body),
            FORMAT => Self::of_body(&body),
            _ => Err(Damaged),
        }
    }

    /// Its [totals](Rollup::totals), as an item holds them.
    pub fn totals_to_bytes(&self) -> Result<Vec<u8>> {
        Ok(with_checksum([vec![FORMAT], self.totals()?.body()].concat()))
    }

    pub fn from_totals(bytes: &[u8], midnight: Timestamp) -> Result<Self> {
        match checked(bytes)? {
            [format_1::FORMAT, body @ ..] => format_1::totals(body, midnight),
            [FORMAT, body @ ..] => Self::of_body(body),
            _ => Err(Damaged),
        }
    }

    /// Whether these totals have a checksum, and match it.
    pub fn are_totals_intact(bytes: &[u8]) -> bool {
        checked(bytes).is_ok()
    }

    fn body(&self) -> Vec<u8> {
        let mut body = Body::new();
        for (series, columns) in self.series() {
            let columns = columns.iter().map(|(name, column)| {
                let (cells, last) = column.encoded();
                (
                    &**name,
                    column.start.as_second(),
                    last.duration_since(column.start).as_nanos() as u64,
                    cells,
                )
            });
            body.push((series.tags().collect(), columns.collect()));
        }
        to_bytes(&body)
    }

    fn of_body(body: &[u8]) -> Result<Self> {
        let column = |(name, start, reach, cells): (&str, i64, u64, &[u8])| {
            let start = Timestamp::from_second(start).ok()?;
            let reached = start.checked_add(SignedDuration::from_nanos(reach.try_into().ok()?)).ok()?;
            Some((name.into(), Column { start, bytes: cells.into(), reached, open: None }))
        };
        let mut rollup = Self::default();
        for (tags, columns) in from_bytes::<Body<_>>(body)? {
            rollup.insert(
                Series::from_iter(tags),
                columns.into_iter().map(column).collect::<Option<_>>().ok_or(Damaged)?,
            );
        }
        Ok(rollup)
    }
}

pub(super) fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    bytes
}

fn checked(bytes: &[u8]) -> Result<&[u8]> {
    let (rest, checksum) = bytes.split_last_chunk().ok_or(Damaged)?;
    (crc32fast::hash(rest).to_be_bytes() == *checksum).then_some(rest).ok_or(Damaged)
}

pub(super) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::new()).expect("lists of numbers and text have a postcard form")
}

pub(super) fn from_bytes<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| Damaged)
}
