//! Figures as bytes, in postcard's wire format.
//!
//! ```text
//! figures = format: 1 byte | fields | CRC-32 of all before it: 4 bytes
//! rollup  = format: 1 byte | zstd( list of (start in epoch seconds, fields) )
//! fields  = list of (name, count, sum, minimum, maximum, first, last)
//! ```
//!
//! Version 0.2 wrote figures without the checksum, and passes over it when it reads them.

use serde::{Deserialize, Serialize};

use super::{Figures, Rollup};
use crate::sum::Sum;
use crate::{Aggregate, Value};

const FORMAT: u8 = 1;

/// The bytes are not what was written, or a later release wrote them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("stored figures are unreadable")]
#[non_exhaustive]
pub struct DamagedFigures;

type Fields<'a> = Vec<(&'a str, u64, Sum, [Number; 4])>;

#[derive(Serialize, Deserialize)]
enum Number {
    Integer(i64),
    Float(f64),
}

impl Figures {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [vec![FORMAT], to_bytes(&self.to_fields())].concat();
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DamagedFigures> {
        from_bytes(body(checked(bytes)?)?).map(Self::from_fields)
    }

    /// Whether the bytes have a checksum, and match it.
    pub fn are_intact(bytes: &[u8]) -> bool {
        checked(bytes).is_ok()
    }

    fn to_fields(&self) -> Fields<'_> {
        let number = |value: &Value| match value {
            Value::Integer(integer) => Number::Integer(*integer),
            other => Number::Float(other.as_number().expect("figures are made of numbers")),
        };
        let numbers = |it: &Aggregate| [it.min(), it.max(), it.first(), it.last()].map(number);
        self.fields.iter().map(|(name, it)| (name.as_str(), it.count, it.sum, numbers(it))).collect()
    }

    fn from_fields(fields: Fields) -> Self {
        let mut figures = Self::default();
        for (name, count, sum, numbers) in fields {
            let [min, max, first, last] = numbers.map(|number| match number {
                Number::Integer(integer) => Value::Integer(integer),
                Number::Float(float) => Value::Float(float),
            });
            figures.insert(name, Aggregate { count, sum, min, max, first, last });
        }
        figures
    }
}

impl Rollup {
    pub fn to_bytes(&self) -> Vec<u8> {
        let quarters =
            Vec::from_iter(self.quarters.iter().map(|(start, figures)| (start, figures.to_fields())));
        let frame = zstd::bulk::compress(&to_bytes(&quarters), 0).expect("compressing in memory cannot fail");
        [vec![FORMAT], frame].concat()
    }

    /// The bytes carry no checksum, so check them first.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DamagedFigures> {
        let inflated = zstd::decode_all(body(bytes)?).map_err(|_| DamagedFigures)?;
        let quarters = from_bytes::<Vec<(i64, Fields)>>(&inflated)?.into_iter();
        Ok(Self { quarters: quarters.map(|(start, fields)| (start, Figures::from_fields(fields))).collect() })
    }
}

fn checked(bytes: &[u8]) -> Result<&[u8], DamagedFigures> {
    let (rest, checksum) = bytes.split_last_chunk().ok_or(DamagedFigures)?;
    (crc32fast::hash(rest).to_be_bytes() == *checksum).then_some(rest).ok_or(DamagedFigures)
}

fn body(bytes: &[u8]) -> Result<&[u8], DamagedFigures> {
    bytes.strip_prefix(&[FORMAT]).ok_or(DamagedFigures)
}

fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::new()).expect("lists of numbers and text have a postcard form")
}

fn from_bytes<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, DamagedFigures> {
    postcard::from_bytes(bytes).map_err(|_| DamagedFigures)
}
