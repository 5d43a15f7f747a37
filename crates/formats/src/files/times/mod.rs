//! Times as people, spreadsheets and loggers write them.
//!
//! One cell can leave open its date's order, its zone, or which of a repeated hour it is in. The flags settle
//! those, or else the whole column does: see [`TimeProfile`] and [`Folds`].

mod digits;
mod folds;
mod interval;
mod profile;
mod spelled;
mod zone;

use std::borrow::Cow;

use clap::{Args, ValueEnum};
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::files::excerpt;
use crate::files::questions::Question;
use crate::parse_instant;
use folds::Folds;
use spelled::Spelled;

pub use profile::TimeProfile;
pub use spelled::{is_clock, with_clock};
pub use zone::{StatedZone, name as zone_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Repeat {
    Earlier,
    Later,
}

#[derive(Args, Clone)]
pub struct Times {
    /// The zone of times that name none, such as Europe/Berlin or +09:00. Without this flag, a zone that the
    /// file states is used before the default [default: UTC]
    #[arg(long, allow_hyphen_values = true, value_parser = zone::parse)]
    timezone: Option<TimeZone>,
    /// Settles dates such as 03/04/2026 [default: as the file's other dates show]
    #[arg(long)]
    date_order: Option<DateOrder>,
    /// `epoch`, `excel` (days since 1900), or a strftime pattern such as '%Y%j %H%M'
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// Which instant to take for a local time that a clock change repeats or skips [default: as the rows' order shows]
    #[arg(long)]
    dst: Option<Repeat>,
    #[arg(skip)]
    stated_zone: Option<StatedZone>,
    /// Whether `10:00-10:15` is a range in this column.
    #[arg(skip)]
    has_ranges: bool,
    #[arg(skip)]
    folds: Folds,
}

/// A time as a cell gives it.
#[derive(Clone, Copy)]
enum Written {
    Instant(Timestamp),
    Local(DateTime),
}

/// How much a cell looks like a time, the most last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// Enough digits for an epoch time, or for an id.
    Digits,
    /// It starts as a date does.
    Start,
    Date,
}

/// It copies the text only if it must, as this runs several times for each row.
fn replaced<'a>(text: &'a str, marks: &[char], with: &str) -> Cow<'a, str> {
    if text.contains(marks) { text.replace(marks, with).into() } else { text.into() }
}

fn complaint(text: &str, problem: &str) -> String {
    format!("the time {:?} {problem}", excerpt(text.trim()))
}

impl Times {
    /// Reads a device's next time. The error says what is wrong with the text, and which flag settles it.
    pub fn read(&mut self, device: &str, text: &str) -> Result<Timestamp, String> {
        let time = self.parse(text).and_then(|written| match written {
            Written::Instant(time) => Ok(time),
            Written::Local(local) => self.in_zone(device, local),
        });
        time.map_err(|problem| complaint(text, &problem))
    }

    /// Whether it could be a time under some choice of flags.
    pub fn likeness(&self, text: &str) -> Option<Likeness> {
        if !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let fits_format = self.has_format() && self.can_parse(text);
        match digits::as_number(text) {
            Some(number) => {
                (fits_format || number >= digits::LEAST_EPOCH || digits::as_compact(text).is_some())
                    .then_some(Likeness::Digits)
            }
            None if fits_format => Some(Likeness::Date),
            None => spelled::likeness(interval::start_of(text)),
        }
    }

    /// The time, if the cell alone settles it.
    pub fn plainly(&self, text: &str) -> Option<Timestamp> {
        match self.parse(text).ok()? {
            Written::Instant(time) => Some(time),
            Written::Local(local) => {
                self.zone().unwrap_or(TimeZone::UTC).to_ambiguous_timestamp(local).unambiguous().ok()
            }
        }
    }

    pub fn can_parse(&self, text: &str) -> bool {
        self.parse(text).is_ok()
    }

    /// With the order that the file itself states, unless the user has given one.
    pub fn or_in_order(&self, stated: Option<DateOrder>) -> Self {
        Self { date_order: self.date_order.or(stated), ..self.clone() }
    }

    /// As if the user had answered the question in some way.
    pub fn assume(&mut self, question: Question) {
        match question {
            Question::DateOrder => self.date_order = Some(DateOrder::Dmy),
            Question::Timezone => self.timezone = Some(TimeZone::UTC),
            Question::Dst => self.dst = Some(Repeat::Earlier),
            Question::TimeFormat => self.time_format = Some("epoch".into()),
            _ => {}
        }
    }

    pub fn end_format_with(&mut self, pattern: &str) {
        self.time_format.iter_mut().for_each(|format| *format += pattern);
    }

    pub fn has_format(&self) -> bool {
        self.time_format.is_some()
    }

    /// Whether [`Times::study`] must see the column before it is read.
    pub fn needs_study(&self, profile: &TimeProfile) -> bool {
        (profile.has_local || self.has_format())
            && self.dst.is_none()
            && self.zone().is_ok_and(|zone| zone.to_fixed_offset().is_err())
    }

    /// Notes a device's next time, to learn where its clock was put back.
    pub fn study(&mut self, device: &str, text: &str) {
        if let (Ok(Written::Local(local)), Ok(zone)) = (self.parse(text), self.zone()) {
            let is_repeated =
                matches!(zone.to_ambiguous_timestamp(local).offset(), AmbiguousOffset::Fold { .. });
            self.folds.see(device, local, is_repeated);
        }
    }

    fn parse(&self, text: &str) -> Result<Written, String> {
        let text = replaced(text.trim(), &['\u{a0}', '\u{202f}'], " ");
        match self.time_format.as_deref() {
            _ if text.is_empty() => Err("is empty".into()),
            None => self.recognise(self.start_of(&text)),
            Some("epoch") => Ok(Written::Instant(parse_instant(&replaced(&text, &[','], "."))?)),
            Some("excel") => day_count(&text),
            Some(pattern) => by_pattern(pattern, &text).or_else(|problem| {
                let start = |(start, end)| by_pattern(pattern, end).and(by_pattern(pattern, start)).ok();
                interval::splits(&text).find_map(start).ok_or(problem)
            }),
        }
    }

    fn start_of<'a>(&self, text: &'a str) -> &'a str {
        let range = self.has_ranges.then(|| interval::as_range(text)).flatten();
        range.map_or_else(|| interval::start_of(text), |(start, _)| start)
    }

    fn recognise(&self, text: &str) -> Result<Written, String> {
        if let Some(number) = digits::as_number(text) {
            return digits::read(text, number);
        }
        if let Some(written) = spelled::as_iso(text) {
            return Ok(written);
        }
        Spelled::find(text).ok_or("is in no known form; give --time-format")?.read(self.date_order)
    }

    fn zone(&self) -> Result<TimeZone, String> {
        match (&self.timezone, &self.stated_zone) {
            (Some(zone), _) | (None, Some(StatedZone::Known(zone))) => Ok(zone.clone()),
            (None, Some(StatedZone::Unclear(words))) => Err(format!(
                "is in a zone that the file calls {words:?}; give --timezone, such as Europe/Berlin or +01:00"
            )),
            (None, None) => Ok(TimeZone::UTC),
        }
    }

    fn in_zone(&mut self, device: &str, local: DateTime) -> Result<Timestamp, String> {
        const FLAG: &str = "give --dst earlier or --dst later";
        let candidates = self.zone()?.to_ambiguous_timestamp(local);
        let side = match (candidates.offset(), self.dst) {
            (AmbiguousOffset::Unambiguous { .. }, _) => Repeat::Earlier,
            (_, Some(side)) => side,
            (AmbiguousOffset::Gap { .. }, None) => {
                return Err(format!("is skipped by a clock change; check --timezone, or {FLAG}"));
            }
            (AmbiguousOffset::Fold { .. }, None) => {
                self.folds.side_of_next(device, local).ok_or_else(|| {
                    format!(
                        "is repeated by a clock change, and the rows' order does not show which it is; {FLAG}"
                    )
                })?
            }
        };
        let time = if side == Repeat::Earlier { candidates.earlier() } else { candidates.later() };
        time.map_err(|_| "is out of range".into())
    }

    /// For the plan: how a time such as `example` is read.
    pub fn describe(&self, example: &str) -> String {
        let format = match (self.time_format.as_deref(), digits::as_number(example), self.date_order) {
            (Some("excel"), ..) => "days since 1900",
            (Some("epoch"), ..) => digits::unit_of(example),
            (Some(pattern), ..) => pattern,
            (None, Some(_), _) if digits::as_compact(example).is_none() => digits::unit_of(example),
            (None, _, order) => {
                match Spelled::find(self.start_of(example)).and_then(|spelled| spelled.order(order)) {
                    Some(DateOrder::Dmy) => "day, month, year",
                    Some(DateOrder::Mdy) => "month, day, year",
                    _ => "year, month, day",
                }
            }
        };
        let name = self.zone().map(|zone| zone::name(&zone)).unwrap_or_default();
        let zone = match (self.parse(example), &self.timezone, &self.stated_zone) {
            (Ok(Written::Instant(_)), ..) if format.starts_with("epoch") => "in UTC".into(),
            (Ok(Written::Instant(_)), ..) => "with its own offset".into(),
            (_, Some(_), Some(_)) => format!("in {name}, by --timezone and whatever the file states"),
            (_, Some(_), None) => format!("in {name}"),
            (_, None, Some(_)) => format!("in {name}, as the file states"),
            (_, None, None) => "in UTC, as no zone is given (see --timezone)".into(),
        };
        let part = if self.start_of(example) == example { "" } else { "the start of " };
        format!("{part}{example:?} is {format}, {zone}")
    }
}

fn day_count(text: &str) -> Result<Written, String> {
    // A day count's digits end well before the millisecond, so it is rounded to the second.
    let seconds = digits::as_number(text)
        .and_then(|days| SignedDuration::try_from_secs_f64((days * 86_400.0).round()).ok());
    let local =
        seconds.and_then(|seconds| DateTime::constant(1899, 12, 30, 0, 0, 0, 0).checked_add(seconds).ok());
    Ok(Written::Local(local.ok_or("is no count of days")?))
}

fn by_pattern(pattern: &str, text: &str) -> Result<Written, String> {
    let text = &*digits::with_clock_padded(pattern, text);
    let instant = strtime::parse(pattern, text).and_then(|parts| parts.to_timestamp()).map(Written::Instant);
    let local = || digits::local_by(pattern, text).map(Written::Local);
    instant.or_else(|_| local()).map_err(|error| format!("does not fit --time-format: {error}"))
}
