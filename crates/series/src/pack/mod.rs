//! Packs: several readings of one UTC day, compressed into a short run of bytes so that they fit in one item.
//!
//! A pack consists of the time of its first reading, a hash, and the bytes below. A store keeps the time and
//! the hash in the item's key.
//!
//! ```text
//! pack    = format: 1 byte | count | [reach] | {members: 8 bytes} | body | <arrival: 8 bytes | CRC-32: 4 bytes>
//! body    = [times] | <series count | series ... | which> | column ...
//! times   = unit: 1 byte | signed ...                      one for each reading but the first
//! series  = {member: 1 byte} | tag count | (name length | name | text length | text) ...
//! which   = each reading's series, by its place among them; left out when there is one
//! column  = name length | name | <measurement length> | kind: 1 byte | [bitmap] | value ...
//!
//! format  body            <> is                            {} is        [] is left out when the count is 1
//! 1, 2    plain, zstd     left out, and tags go by shape   left out
//! 3, 4    plain, zstd     there                            left out
//! 5, 6    plain, zstd     there                            there: the pack is of a shared group
//!
//! kind    value
//! 0 to 9  signed      the change in (number × 10^kind) since its series' value before, from 0
//! 10      8 bytes     a float, big-endian: all first bytes, then all second bytes, and so on
//! 11      length | UTF-8
//! 12      1 byte      false is 0, and true is 1
//! ```
//!
//! Numbers without a size are LEB128. The reach is the nanoseconds from the first time to the last.
//! `members` is big-endian, and has a bit for each member that has a reading. Each of the times is the change in the gap between readings, in units of 10^unit nanoseconds.
//!
//! Columns are in order of name, and a name has one for each kind that it needs. Where some readings
//! have no value in a column, its kind has 128 added, and a bitmap has a bit for each reading, lowest first.
//!
//! The hash is the first 8 bytes of SHA-256 over the first time, as 16 bytes of nanoseconds, the pack's bytes up to
//! the end of its body, and a byte of 1 if it replaces. It leaves out the arrival, so that a resend has the same key.
//! The CRC-32 is of that time, the hash, and all bytes before it. For one reading in format 1 or 2, or in the class
//! [`Class::ORDERED`], the hash is that reading's digest instead.

mod class;
mod cut;
mod decode;
mod encode;
#[cfg(test)]
mod tests;

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

pub use self::class::Class;
pub use self::decode::inflate;
use crate::{Bounds, Members, Part, Position, Reading, Tombstones, leading_u64, utc_day};

const PLAIN: u8 = 1;
const COMPRESSED: u8 = 2;
/// One of these may be added to either format.
const WITH_SERIES: u8 = 2;
const WITH_MEMBERS: u8 = 4;
const TRAILER_BYTES: usize = 12;

const MOST_DECIMALS: u8 = 9;
const FLOAT: u8 = 10;
const TEXT: u8 = 11;
const BOOLEAN: u8 = 12;
const SPARSE: u8 = 128;

/// With [`Pack::MAX_READINGS`], these two bound what decoding allocates, whatever the bytes say.
const MAX_BODY_BYTES: usize = 256 << 10;
const MAX_VALUES: usize = 16_384;
/// Removing deleted readings can make a pack larger: values are stored as differences, and those can grow.
const MAX_TRIMMED_BODY_BYTES: usize = 4 * MAX_BODY_BYTES;

/// A pack's bytes are not what was written, or a later release wrote them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a pack is unreadable: {0}")]
pub struct Damaged(&'static str);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pack {
    first: Timestamp,
    last: Timestamp,
    count: usize,
    members: Members,
    hash: u64,
    /// Its one reading's position, if that is its key.
    ordered_by: Option<Position>,
    bytes: Vec<u8>,
    body: Range<usize>,
}

impl Pack {
    /// The most readings in a pack. More would save almost no space, and a small page would have to decode
    /// more.
    pub const MAX_READINGS: usize = 1_024;

    /// Reads the head of stored bytes. The readings are decoded only when asked for.
    pub fn open(first: Timestamp, hash: u64, bytes: Vec<u8>) -> Result<Self, Damaged> {
        let mut input = decode::Input(&bytes);
        let format = input.byte()?;
        if !(PLAIN..=COMPRESSED + WITH_MEMBERS).contains(&format) {
            return Err(Damaged("its format is unknown"));
        }
        let mut body_end = bytes.len();
        if format > COMPRESSED {
            let is_intact = |(rest, stated): (_, &_)| checksum(first, hash, rest) == *stated;
            if bytes.len() <= TRAILER_BYTES || !bytes.split_last_chunk().is_some_and(is_intact) {
                return Err(Damaged("its bytes do not match its checksum"));
            }
            body_end -= TRAILER_BYTES;
            input.0 = &bytes[1..body_end];
        }
        let count = input.length()?;
        if !(1..=Self::MAX_READINGS).contains(&count) {
            return Err(Damaged("its count is out of range"));
        }
        if format <= COMPRESSED && count > 1 && hash != hash_of(first, &bytes, false) {
            return Err(Damaged("its bytes do not match its hash"));
        }
        let reach = if count > 1 { input.unsigned()?.try_into().ok() } else { Some(0) };
        let last = reach.and_then(|reach| first.checked_add(SignedDuration::from_nanos(reach)).ok());
        let last =
            last.filter(|last| utc_day(*last) == utc_day(first)).ok_or(Damaged("it crosses midnight"))?;
        let members = if format > WITH_MEMBERS { input.members()? } else { Members::ALONE };
        Ok(Self {
            first,
            last,
            count,
            members,
            hash,
            ordered_by: None,
            body: body_end - input.0.len()..body_end,
            bytes,
        })
    }

    /// The time of its earliest reading.
    pub fn first(&self) -> Timestamp {
        self.first
    }

    pub fn last(&self) -> Timestamp {
        self.last
    }

    /// The earliest and the latest position that it can hold.
    pub fn range(&self) -> (Position, Position) {
        (Position::first_at(self.first), Position::last_at(self.last))
    }

    /// How many readings it holds.
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn hash(&self) -> u64 {
        self.hash
    }

    /// Whose readings it holds.
    pub fn members(&self) -> Members {
        self.members
    }

    /// What its key holds. Only in the class [`Class::ORDERED`] does that have a member and a series.
    pub fn key(&self) -> Position {
        self.ordered_by.unwrap_or(Position { digest: self.hash, ..Position::first_at(self.first) })
    }

    pub fn class(&self) -> Class {
        match (self.count, self.ordered_by) {
            (_, Some(_)) => Class::ORDERED,
            (1, None) => Class::LONE,
            _ => Class::reaching(self.last.duration_since(self.first)),
        }
    }

    /// `None` in the formats that have no series.
    fn arrival(&self) -> Option<u64> {
        self.bytes[self.body.end..].first_chunk().copied().map(u64::from_be_bytes)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// All of its readings, in order of time.
    pub fn readings(&self) -> Result<Vec<Reading>, Damaged> {
        self.pick(Part::WHOLE)
    }

    /// What is left of a pack of this generation after the deletions, if anything is.
    pub fn trimmed(&self, generation: u32, tombstones: &Tombstones) -> Result<Option<Self>, Damaged> {
        let mut readings = self.readings()?;
        tombstones.apply(Bounds { generation, members: self.members, range: self.range() }, &mut readings);
        Ok(match readings.len() {
            0 => None,
            all if all == self.count => Some(self.clone()),
            _ => Some(encode::pack(&readings, false).0),
        })
    }

    /// What lies outside the part costs far less than decoding it.
    pub fn pick(&self, part: Part) -> Result<Vec<Reading>, Damaged> {
        let (stored, inflated) = (&self.bytes[self.body.clone()], self.bytes[0].is_multiple_of(COMPRESSED));
        let inflated = inflated.then(|| inflate(stored, MAX_TRIMMED_BODY_BYTES)).transpose()?;
        let readings = decode::readings(self, inflated.as_deref().unwrap_or(stored), part)?;
        match &readings[..] {
            [lone] if self.count == 1 && self.arrival().is_none() && lone.digest() != self.hash => {
                Err(Damaged("its reading does not match its hash"))
            }
            _ => Ok(readings),
        }
    }
}

fn hash_of(first: Timestamp, bytes: &[u8], replaces: bool) -> u64 {
    let hash = Sha256::new().chain_update(first.as_nanosecond().to_be_bytes()).chain_update(bytes);
    leading_u64(&hash.chain_update(&[1][..replaces.into()]).finalize())
}

fn checksum(first: Timestamp, hash: u64, bytes: &[u8]) -> [u8; 4] {
    let mut checksum = crc32fast::Hasher::new();
    [&first.as_nanosecond().to_be_bytes()[..], &hash.to_be_bytes(), bytes]
        .iter()
        .for_each(|part| checksum.update(part));
    checksum.finalize().to_be_bytes()
}

/// The float that these digits stand for. Both parts are exact, so every machine gets the same one.
fn unscale(digits: i64, decimals: u8) -> f64 {
    digits as f64 / power_of_ten(decimals) as f64
}

fn power_of_ten(exponent: u8) -> i64 {
    10_i64.pow(exponent.into())
}
