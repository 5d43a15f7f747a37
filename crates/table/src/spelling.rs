//! How a table that we did not design writes a number or a time.

use std::fmt;

use aws_sdk_dynamodb::types::AttributeValue;
use jiff::Timestamp;
use jiff::civil::{DateTime, datetime};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::Offset;

use crate::key_part::own_text;
use crate::number::is_digits;
use crate::{FromKeyPart, KeyPart, PlainPart};

/// Times in order, between which each field of a date and a time gains a digit or starts again.
const ROLLOVERS: [DateTime; 19] = [
    datetime(1999, 12, 31, 23, 59, 59, 900_000_000),
    datetime(2000, 1, 1, 0, 0, 0, 0),
    datetime(2000, 1, 1, 0, 0, 0, 500_000_000),
    datetime(2000, 1, 1, 0, 0, 0, 550_000_000),
    datetime(2000, 1, 1, 0, 0, 9, 0),
    datetime(2000, 1, 1, 0, 0, 10, 0),
    datetime(2000, 1, 1, 0, 9, 59, 0),
    datetime(2000, 1, 1, 0, 10, 0, 0),
    datetime(2000, 1, 1, 9, 0, 0, 0),
    datetime(2000, 1, 1, 12, 0, 0, 0),
    datetime(2000, 1, 1, 13, 0, 0, 0),
    datetime(2000, 1, 9, 0, 0, 0, 0),
    datetime(2000, 1, 10, 0, 0, 0, 0),
    datetime(2000, 1, 31, 0, 0, 0, 0),
    datetime(2000, 2, 1, 0, 0, 0, 0),
    datetime(2000, 9, 1, 0, 0, 0, 0),
    datetime(2000, 10, 1, 0, 0, 0, 0),
    datetime(2001, 1, 1, 0, 0, 0, 0),
    datetime(2010, 1, 1, 0, 0, 0, 0),
];

/// How one value is written in a key or an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// Text as it is, and a number with no padding.
    Plain,
    /// A whole number from 0, filled with zeros to this width.
    Padded(usize),
    /// A time in UTC, by this `strftime` format.
    Time(&'static str),
    /// A time as whole seconds or milliseconds since 1970.
    Epoch {
        /// Whether it counts milliseconds.
        is_millis: bool,
        /// Whether it is filled with zeros to the width that it has from 2001 to 2286.
        is_padded: bool,
    },
    /// Nothing for 0, and otherwise this separator and the number.
    Suffix(&'static str),
}

/// A value's text, and whether it reads back as the same value. It does not when a time is finer than its spelling.
pub(crate) struct Spelled {
    pub text: String,
    pub is_exact: bool,
}

pub(crate) const TOO_FINE: &str = "is finer than its spelling; round it first";

/// Why a value has no spelling.
pub(crate) type Problem = String;

impl Spelling {
    pub(crate) fn write(self, part: &dyn KeyPart) -> Result<Spelled, Problem> {
        let text = match (self, part.plain()) {
            (Self::Plain, PlainPart::Number(decimal)) => decimal,
            (Self::Plain, PlainPart::Time(time)) => return self.write_time(time),
            (Self::Plain, _) => own_text(part),
            (Self::Padded(width), PlainPart::Number(digits))
                if is_digits(&digits) && digits.len() <= width =>
            {
                format!("{digits:0>width$}")
            }
            (Self::Padded(width), _) => {
                return Err(format!("must be a whole number of at most {width} digits"));
            }
            (Self::Suffix(_), PlainPart::Number(digits)) if digits == "0" => String::new(),
            (Self::Suffix(separator), PlainPart::Number(digits)) => format!("{separator}{digits}"),
            (Self::Suffix(_), _) => return Err("must be a number".into()),
            (_, PlainPart::Time(time)) => return self.write_time(time),
            (_, _) => return self.write_time(iso_time(&own_text(part))?),
        };
        Ok(Spelled { text, is_exact: true })
    }

    pub(crate) fn read<T: FromKeyPart>(self, text: &str) -> Option<T> {
        match self {
            Self::Plain | Self::Padded(_) => T::from_plain(text),
            Self::Suffix(separator) => T::from_plain(text.strip_prefix(separator).unwrap_or("0")),
            _ => T::from_plain(&iso_text(self.read_time(text)?)),
        }
    }

    /// How much of the text's start is one value, where the spelling alone can tell.
    pub(crate) fn length_in(self, text: &str) -> Option<usize> {
        let Self::Time(format) = self else { return None };
        BrokenDownTime::parse_prefix(format, text).ok().map(|(_, length)| length)
    }

    /// Whether times sort as their text does, when `separator` follows it. `%d/%m/%Y` does not.
    pub(crate) fn keeps_times_in_order(self, separator: &str) -> bool {
        let Self::Time(format) = self else { return self.is_epoch() };
        let spell =
            |time| Some(strtime::format(format, Offset::UTC.to_timestamp(time).ok()?).ok()? + separator);
        ROLLOVERS.map(spell).is_sorted()
    }

    pub(crate) fn is_time(self) -> bool {
        matches!(self, Self::Time(_)) || self.is_epoch()
    }

    pub(crate) fn is_epoch(self) -> bool {
        matches!(self, Self::Epoch { .. })
    }

    /// Turns a time as serde writes it into the attribute that the table holds, and says if that is exact.
    pub(crate) fn write_attribute(self, value: AttributeValue) -> Result<(AttributeValue, bool), Problem> {
        match value {
            AttributeValue::S(text) if self != Self::Plain => {
                let Spelled { text, is_exact } = self.write_time(iso_time(&text)?)?;
                let value = if self.is_epoch() { AttributeValue::N(text) } else { AttributeValue::S(text) };
                Ok((value, is_exact))
            }
            value if self == Self::Plain || value.is_null() => Ok((value, true)),
            _ => Err("has the spelling of a time, but is none".into()),
        }
    }

    /// The reverse of [`Spelling::write_attribute`].
    pub(crate) fn read_attribute(self, value: AttributeValue) -> Result<AttributeValue, Problem> {
        match value {
            AttributeValue::S(text) | AttributeValue::N(text) if self != Self::Plain => {
                let time =
                    self.read_time(&text).ok_or_else(|| format!("{text:?} is not spelled as {self}"))?;
                Ok(AttributeValue::S(iso_text(time)))
            }
            value => Ok(value),
        }
    }

    fn write_time(self, time: Timestamp) -> Result<Spelled, Problem> {
        let text = match self {
            Self::Time(format) => {
                strtime::format(format, time).map_err(|error| format!("has no text: {error}"))?
            }
            Self::Epoch { is_millis, is_padded } => {
                let unit = if is_millis { 1_000_000 } else { 1_000_000_000 };
                let (count, width) = (time.as_nanosecond().div_euclid(unit), epoch_width(is_millis));
                if is_padded && !(0..10_i128.pow(width as u32)).contains(&count) {
                    return Err("must be a time from 1970 to 2286".into());
                }
                format!("{count:0width$}", width = if is_padded { width } else { 0 })
            }
            _ => return Err("is a time, but has no spelling of a time".into()),
        };
        Ok(Spelled { is_exact: self.read_time(&text) == Some(time), text })
    }

    fn read_time(self, text: &str) -> Option<Timestamp> {
        match self {
            Self::Time(format) => parse_time(format, text),
            Self::Epoch { is_millis: true, .. } => Timestamp::from_millisecond(text.parse().ok()?).ok(),
            _ => Timestamp::from_second(text.parse().ok()?).ok(),
        }
    }
}

/// As a declaration gives it.
impl fmt::Display for Spelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Plain => Ok(()),
            Self::Padded(width) => write!(f, "0{width}"),
            Self::Time(format) => f.write_str(format),
            Self::Epoch { is_millis, is_padded } => {
                let padded = if is_padded { "padded_" } else { "" };
                write!(f, "{padded}epoch_{}", if is_millis { "millis" } else { "seconds" })
            }
            Self::Suffix(separator) => write!(f, "suffix {separator}"),
        }
    }
}

/// How many digits an epoch time has from September 2001 to November 2286.
pub(crate) fn epoch_width(is_millis: bool) -> usize {
    if is_millis { 13 } else { 10 }
}

/// Whether the spellings together hold all of a time, as `%F` in one key and `%T` in the other may.
pub(crate) fn hold_all_of(spellings: &[Spelling], value: &dyn KeyPart) -> bool {
    let format =
        |spelling: &Spelling| if let Spelling::Time(format) = spelling { Some(*format) } else { None };
    let reads_back = |time| {
        let joined = Vec::from_iter(spellings.iter().filter_map(format)).join("|");
        strtime::format(&joined, time).is_ok_and(|text| parse_time(&joined, &text) == Some(time))
    };
    spellings.iter().any(|it| !it.is_time() || it.write(value).is_ok_and(|spelled| spelled.is_exact))
        || iso_time(&own_text(value)).is_ok_and(reads_back)
}

fn parse_time(format: &str, text: &str) -> Option<Timestamp> {
    let mut time = BrokenDownTime::parse(format, text).ok()?;
    if time.timestamp().is_some() {
        return time.timestamp();
    }
    // A spelling of a month or a year means its first day.
    if time.to_date().is_err() {
        time.set_month(time.month().or(Some(1))).ok()?;
        time.set_day(time.day().or(Some(1))).ok()?;
    }
    time.offset().unwrap_or(Offset::UTC).to_timestamp(time.to_datetime().ok()?).ok()
}

/// A timestamp, or a date with or without a time, which is taken as UTC.
pub(crate) fn iso_time(text: &str) -> Result<Timestamp, Problem> {
    let time = text.parse().or_else(|_| Offset::UTC.to_timestamp(text.parse()?));
    time.map_err(|_| format!("must be a time, and {text:?} is none"))
}

/// With `+00:00` in place of `Z`, it also reads as a `Date` or a `DateTime`.
fn iso_text(time: Timestamp) -> String {
    time.display_with_offset(Offset::UTC).to_string()
}

#[cfg(test)]
mod tests {
    use jiff::civil::Date;

    use super::*;

    #[test]
    fn only_spellings_that_sort_by_time_are_taken_for_ordered() {
        let is_ordered = |format| Spelling::Time(format).keeps_times_in_order("");
        for format in ["%FT%T", "%FT%T%.3fZ", "%Y%m%d%H%M", "%Y-%m", "%Y/%j", "%F %T%:z"] {
            assert!(is_ordered(format), "{format}");
        }
        for format in ["%d/%m/%Y", "%y%m%d", "%Y-%-m-%-d", "%FT%T%.fZ", "%Y %b %d", "%F %I:%M %p", "%T"] {
            assert!(!is_ordered(format), "{format}");
        }
    }

    #[test]
    fn a_time_is_exact_only_if_its_spelling_holds_all_of_it() {
        let time: Timestamp = "2020-06-21T19:18:00.25Z".parse().unwrap();
        for (spelling, text, is_exact) in [
            (Spelling::Time("%FT%T"), "2020-06-21T19:18:00", false),
            (Spelling::Time("%FT%T%.3fZ"), "2020-06-21T19:18:00.250Z", true),
            (Spelling::Epoch { is_millis: false, is_padded: false }, "1592767080", false),
            (Spelling::Epoch { is_millis: true, is_padded: true }, "1592767080250", true),
        ] {
            let spelled = spelling.write(&time).unwrap();
            assert_eq!((spelled.text.as_str(), spelled.is_exact), (text, is_exact));
        }
        assert_eq!(Spelling::Time("%Y%m").read::<Date>("202006"), Some(jiff::civil::date(2020, 6, 1)));
    }
}
