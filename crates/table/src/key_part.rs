//! The values that keys are made of, and this library's own way to join them.
//!
//! A list of parts is joined by `#`. Inside a part, `%` is written `%25` and `#` is written `%23`,
//! so distinct parts never give the same key.

use std::borrow::Cow;
use std::fmt::Write;

use bytes::Bytes;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{Id, number};

pub(crate) const SEPARATOR: char = '#';

/// A value that can be part of a key. [Derive](derive@crate::KeyPart) it for an enum or a newtype.
///
/// Keys sort by their bytes, so give an ordered value a fixed width.
pub trait KeyPart {
    /// Appends the value's text. The caller escapes it.
    fn write_part(&self, out: &mut String);

    /// What the value is, for a key template to spell in its table's way.
    fn plain(&self) -> PlainPart<'_> {
        PlainPart::Text
    }

    /// What every value of the type is, so that a query's bound of another type can be converted or refused.
    #[doc(hidden)]
    fn kind() -> Kind
    where
        Self: Sized,
    {
        Kind::Other
    }
}

/// What a key part's values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A type that says nothing of itself. A bound is taken as it writes itself.
    Other,
    /// Text, a UUID or bytes.
    Text,
    /// One of an enum's names, in the enum's order.
    Variant(&'static [&'static str]),
    /// A whole number from 0, which a list fills with zeros to this width.
    Unsigned(usize),
    /// Any number.
    Signed,
    /// A day.
    Date,
    /// A date and a time, which are taken as UTC.
    DateTime,
    /// A moment.
    Timestamp,
}

/// A key part before it is spelled.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum PlainPart<'a> {
    /// What [`KeyPart::write_part`] gives.
    Text,
    /// The same, where every value has one length, as dates and UUIDs do.
    FixedText,
    /// A number in decimal, with no padding.
    Number(String),
    /// A moment.
    Time(Timestamp),
    /// Bytes, which a String key holds in hex.
    Bytes(&'a [u8]),
}

/// A value that can be read back from a key, as the fields of a primary key are.
pub trait FromKeyPart: Sized {
    /// Reads what [`KeyPart::write_part`] wrote.
    fn from_part(text: &str) -> Option<Self>;

    /// Reads a part of a key template: text, a decimal number, a time in RFC 3339, or bytes in hex.
    fn from_plain(text: &str) -> Option<Self> {
        Self::from_part(text)
    }
}

macro_rules! key_parts {
    ($($ty:ty => $format:literal, $plain:expr, $kind:expr;)*) => {$(
        impl KeyPart for $ty {
            fn write_part(&self, out: &mut String) {
                let _ = write!(out, $format, self);
            }

            fn plain(&self) -> PlainPart<'_> {
                $plain(self)
            }

            fn kind() -> Kind {
                $kind
            }
        }

        impl FromKeyPart for $ty {
            fn from_part(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )*};
}

key_parts! {
    String => "{}", text, Kind::Text;
    Id => "{}", text, Kind::Text;
    Uuid => "{}", fixed_text, Kind::Text;
    Date => "{}", fixed_text, Kind::Date;
    DateTime => "{:.9}", fixed_text, Kind::DateTime;
    Timestamp => "{:.9}", time, Kind::Timestamp;
    u8 => "{:03}", decimal, Kind::Unsigned(3);
    u16 => "{:05}", decimal, Kind::Unsigned(5);
    u32 => "{:010}", decimal, Kind::Unsigned(10);
    u64 => "{:020}", decimal, Kind::Unsigned(20);
}

macro_rules! signed_key_parts {
    ($($ty:ty),*) => {$(
        impl KeyPart for $ty {
            fn write_part(&self, out: &mut String) {
                let decimal = self.to_string();
                out.push_str(&number::to_sortable(&decimal).unwrap_or(decimal));
            }

            fn plain(&self) -> PlainPart<'_> {
                decimal(self)
            }

            fn kind() -> Kind {
                Kind::Signed
            }
        }

        impl FromKeyPart for $ty {
            fn from_part(text: &str) -> Option<Self> {
                Self::from_plain(number::from_sortable(text).as_deref().unwrap_or(text))
            }

            fn from_plain(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )*};
}

// `i32` is left out, so that a bare `since(5)` does not compile: a key part of one's own type may pad it.
signed_key_parts!(i64, f64);

fn text<T>(_: &T) -> PlainPart<'static> {
    PlainPart::Text
}

fn fixed_text<T>(_: &T) -> PlainPart<'static> {
    PlainPart::FixedText
}

fn decimal(number: &impl ToString) -> PlainPart<'static> {
    PlainPart::Number(number.to_string())
}

fn time(time: &Timestamp) -> PlainPart<'static> {
    PlainPart::Time(*time)
}

impl KeyPart for Bytes {
    fn write_part(&self, out: &mut String) {
        out.push_str(&hex::encode(self));
    }

    fn plain(&self) -> PlainPart<'_> {
        PlainPart::Bytes(self)
    }

    fn kind() -> Kind {
        Kind::Text
    }
}

impl FromKeyPart for Bytes {
    fn from_part(text: &str) -> Option<Self> {
        hex::decode(text).ok().map(Self::from)
    }
}

impl KeyPart for str {
    fn write_part(&self, out: &mut String) {
        out.push_str(self);
    }
}

macro_rules! references {
    ($([$($generic:ident)?] $ty:ty => $kind:expr;)*) => {$(
        impl$(<$generic: KeyPart>)? KeyPart for $ty {
            fn write_part(&self, out: &mut String) {
                (**self).write_part(out);
            }

            fn plain(&self) -> PlainPart<'_> {
                (**self).plain()
            }

            fn kind() -> Kind {
                $kind
            }
        }
    )*};
}

references! {
    [T] &T => T::kind();
    [] &str => Kind::Text;
    [] &dyn KeyPart => Kind::Other;
}

/// A value's text, unescaped.
pub(crate) fn own_text(value: &dyn KeyPart) -> String {
    let mut text = String::new();
    value.write_part(&mut text);
    text
}

pub(crate) fn join(parts: &[&dyn KeyPart]) -> String {
    join_all(parts.iter().copied())
}

pub(crate) fn join_all<'a>(parts: impl Iterator<Item = &'a dyn KeyPart>) -> String {
    let mut key = String::with_capacity(64);
    for (position, part) in parts.enumerate() {
        if position > 0 {
            key.push(SEPARATOR);
        }
        let start = key.len();
        part.write_part(&mut key);
        if key[start..].contains(['%', SEPARATOR]) {
            let escaped = key.split_off(start).replace('%', "%25").replace(SEPARATOR, "%23");
            key.push_str(&escaped);
        }
    }
    key
}

pub(crate) fn unescape(part: &str) -> Cow<'_, str> {
    if part.contains('%') { part.replace("%23", "#").replace("%25", "%").into() } else { part.into() }
}

/// Which of `lanes` partitions a value belongs to, the same in every release. Use it to keep a
/// list that all writers add to from becoming one hot index key.
pub fn spread(value: &dyn KeyPart, lanes: u8) -> u8 {
    Sha256::digest(join(&[value]))[0] % lanes.max(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn parts_read_back_so_distinct_parts_never_collide(parts in prop::collection::vec("[a#%235]{0,6}", 1..4)) {
            let key = join(&parts.iter().map(|part| part as &dyn KeyPart).collect::<Vec<_>>());
            prop_assert_eq!(key.split(SEPARATOR).map(unescape).collect::<Vec<_>>(), parts);
        }

        #[test]
        fn timestamps_sort_as_their_keys_do(nanos in prop::array::uniform2(-62_135_596_800_000_000_000..253_402_000_000_000_000_000_i128)) {
            let [a, b] = nanos.map(|nanos| Timestamp::from_nanosecond(nanos).unwrap());
            prop_assert_eq!(a.cmp(&b), join(&[&a]).cmp(&join(&[&b])));
            prop_assert_eq!(Timestamp::from_part(&join(&[&a])), Some(a));
        }

        #[test]
        fn signed_numbers_sort_as_their_keys_do(a in -200..200_i64, b in -200..200_i64) {
            prop_assert_eq!(a.cmp(&b), join(&[&a, &"z"]).cmp(&join(&[&b, &"z"])));
            prop_assert_eq!(i64::from_part(&join(&[&a])), Some(a));
        }

        #[test]
        fn numbers_sort_as_their_keys_do(a: u64, b: u32) {
            prop_assert_eq!(a.cmp(&b.into()), join(&[&a]).cmp(&join(&[&u64::from(b)])));
        }
    }
}
