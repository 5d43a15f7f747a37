//! An object as a list of its day knows it.

use std::fmt;

use crate::{Day, Object};

/// An object, with what a reader needs to fetch and check it.
///
/// Its text is `<name> <bytes> <readings>`, and then `<offset> <length> <CRC-32>` if it holds a rollup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listed {
    pub(crate) object: Object,
    pub(crate) size: u64,
    /// `None` for one that was only seen in the bucket. It may be release one's, which has no checksums.
    pub(crate) readings: Option<u64>,
    pub(crate) rollup: Option<Section>,
}

/// A run of an object's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Section {
    pub offset: u64,
    pub length: u64,
    pub checksum: u32,
}

impl Listed {
    /// `None` for text that is not of this form.
    pub fn parse(day: Day, text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        let object = Object::parse(day, words.next()?)?;
        let numbers: Vec<u64> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let (size, readings, rollup) = match numbers[..] {
            [size] => (size, None, None),
            [size, readings] => (size, Some(readings), None),
            [size, readings, offset, length, checksum] => {
                (size, Some(readings), Some(Section { offset, length, checksum: checksum.try_into().ok()? }))
            }
            _ => return None,
        };
        Some(Self { object, size, readings, rollup })
    }

    pub fn object(&self) -> Object {
        self.object
    }

    /// How many it holds. Unknown for an object that was only seen in the bucket.
    pub fn readings(&self) -> Option<u64> {
        self.readings
    }

    pub fn has_rollup(&self) -> bool {
        self.rollup.is_some()
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.object.name(), self.size)?;
        let rollup = self.rollup.into_iter().flat_map(|it| [it.offset, it.length, it.checksum.into()]);
        self.readings.into_iter().chain(rollup).try_for_each(|number| write!(f, " {number}"))
    }
}
