//! A value that a query is narrowed by, converted to the type of the key part that it is for.
//!
//! A date stands for its whole day in UTC, and a time for the day that holds it where the key has dates.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use crate::key_attribute::KeyAttribute;
use crate::key_part::{Kind, own_text};
use crate::pattern::{Part, Pattern, Style};
use crate::spelling::{Problem, Spelled, Spelling, iso_time};
use crate::{KeyPart, PlainPart, number};

pub(crate) enum Operand<'a> {
    /// A value that writes itself as the part does.
    AsGiven(&'a dyn KeyPart),
    Number(Decimal),
    Day(Date),
    Instant(Timestamp),
}

pub(crate) struct Decimal(String);

/// Which end of a day to take.
#[derive(Clone, Copy)]
pub(crate) enum End {
    First,
    Last,
}

impl<'a> Operand<'a> {
    /// Refuses a value that the part's cannot be compared with.
    pub fn for_part(part: &Part, value: &'a dyn KeyPart) -> Result<Self, Problem> {
        let (kind, given) = ((part.kind)(), Self::of(value));
        let text = || own_text(value);
        let (fitting, what) = match kind {
            _ if part.is_time() => (given.or_else(|| Self::time(&text())).filter(Self::is_time), "a time"),
            Kind::Unsigned(_) | Kind::Signed => {
                let number = given.or_else(|| Self::number(text()));
                (number.filter(|it| matches!(it, Self::Number(_))), "a number")
            }
            Kind::Variant(names) if !names.contains(&text().as_str()) => {
                return Err(format!("which is one of {}, and the bound is {:?}", names.join(", "), text()));
            }
            Kind::Text => (given.is_none().then_some(Self::AsGiven(value)), "text"),
            _ => return Ok(Self::AsGiven(value)),
        };
        fitting.ok_or_else(|| {
            let bound = match Self::of(value) {
                Some(Self::Number(_)) => "a number".into(),
                Some(Self::Day(_)) => "a date".into(),
                Some(_) => "a time".into(),
                None => format!("{:?}", text()),
            };
            format!("which is {what}, and the bound is {bound}")
        })
    }

    /// Its text in the key, unescaped.
    pub fn spell(
        &self,
        key: KeyAttribute,
        pattern: Pattern,
        part: &Part,
        end: End,
    ) -> Result<Spelled, Problem> {
        let kind = (part.kind)();
        let write = |value: &dyn KeyPart| match (pattern.style, kind) {
            (Style::List, Kind::Unsigned(width)) => {
                Spelling::Padded(width).write(value).map_err(|it| part.refusal(key, &it))
            }
            (Style::List, _) => Ok(Spelled { text: own_text(value), is_exact: true }),
            _ => pattern.spell(key, part, value),
        };
        let civil = match self {
            Self::AsGiven(value) => return write(*value),
            Self::Number(decimal) => return write(decimal),
            _ => self.civil(part, end).unwrap_or_default(),
        };
        match kind {
            Kind::Date if !part.spelling.is_time() => write(&civil.date()),
            Kind::DateTime if !part.spelling.is_time() => write(&civil),
            _ => write(&nearest_timestamp(civil)),
        }
    }

    /// The moment that it stands for in this part, if it is a time.
    pub fn moment(&self, part: &Part, end: End) -> Option<Timestamp> {
        self.civil(part, end).map(nearest_timestamp)
    }

    fn civil(&self, part: &Part, end: End) -> Option<DateTime> {
        let holds_days = (part.kind)() == Kind::Date;
        Some(match (self, end) {
            (Self::AsGiven(_) | Self::Number(_), _) => return None,
            (Self::Instant(time), _) if holds_days => Offset::UTC.to_datetime(*time).start_of_day(),
            (Self::Instant(time), _) => Offset::UTC.to_datetime(*time),
            (Self::Day(date), End::Last) if !holds_days => date.to_datetime(Time::MAX),
            (Self::Day(date), _) => date.to_datetime(Time::MIN),
        })
    }

    /// Whether it is text whose like may be longer or shorter.
    pub fn has_any_length(&self) -> bool {
        matches!(self, Self::AsGiven(value) if value.plain() != PlainPart::FixedText)
    }

    /// Whether it is a time after midnight, for a part that holds days. That day lies on both sides of it.
    pub fn splits_a_day(&self, part: &Part) -> bool {
        let is_midnight = |time| Offset::UTC.to_datetime(time).time() == Time::MIN;
        (part.kind)() == Kind::Date && matches!(self, Self::Instant(time) if !is_midnight(*time))
    }

    /// `None` for text.
    fn of(value: &dyn KeyPart) -> Option<Self> {
        match value.plain() {
            PlainPart::Number(decimal) => Some(Self::Number(Decimal(decimal))),
            PlainPart::Time(time) => Some(Self::Instant(time)),
            // Digits alone also read as a date, but may be any id of a fixed length.
            PlainPart::FixedText => {
                Self::time(Some(own_text(value)).filter(|text| text.contains('-'))?.as_str())
            }
            _ => None,
        }
    }

    fn time(text: &str) -> Option<Self> {
        match text.contains(['T', 't', ' ']) {
            true => iso_time(text).ok().map(Self::Instant),
            false => text.parse().ok().map(Self::Day),
        }
    }

    fn number(text: String) -> Option<Self> {
        number::to_sortable(&text).map(|_| Self::Number(Decimal(text)))
    }

    fn is_time(&self) -> bool {
        matches!(self, Self::Day(_) | Self::Instant(_))
    }
}

impl KeyPart for Decimal {
    fn write_part(&self, out: &mut String) {
        out.push_str(number::to_sortable(&self.0).as_ref().unwrap_or(&self.0));
    }

    fn plain(&self) -> PlainPart<'_> {
        PlainPart::Number(self.0.clone())
    }
}

/// The first and the last date lie just beyond the timestamps.
fn nearest_timestamp(civil: DateTime) -> Timestamp {
    Offset::UTC.to_timestamp(civil).unwrap_or(if civil.year() < 0 { Timestamp::MIN } else { Timestamp::MAX })
}
