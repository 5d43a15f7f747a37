//! Times as clients write them.

use evenkeel_series::{EARLIEST, first_instant_of};
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};

use crate::decimal::Decimal;
use crate::epoch::{check_epoch, digits_to_nanoseconds};

/// 1980. A number that lands earlier is more often a date without its dashes, an offset or an id.
pub const LIKELY_EPOCH_TIMES_FROM: Timestamp = Timestamp::constant(315_532_800, 0);

const NOW: &str = "now";

/// RFC 3339 with an offset, or an epoch number: seconds under 5e9, milliseconds under 5e12,
/// microseconds under 5e15, else nanoseconds. The error says what is wrong with it.
pub fn parse_instant(text: &str) -> Result<Timestamp, &'static str> {
    let time = match Decimal::parse(text) {
        Some(number) => from_epoch(&number).ok_or("is outside the years 1 to 9999")?,
        None => from_rfc_3339(text)
            .ok_or("must be RFC 3339 with an offset, such as 2026-01-01T09:00:00Z, or an epoch number")?,
    };
    if time < EARLIEST { Err("is outside the years 1 to 9999") } else { Ok(time) }
}

/// A reading's time: an [instant](parse_instant), but no number that lands in 1970.
pub(crate) fn parse_reading_time(text: &str) -> Result<Timestamp, String> {
    let time = parse_instant(text)?;
    text.parse::<f64>().map_or(Ok(()), |number| check_epoch(number as i64, time)).map(|()| time)
}

/// A range's `from`: a time as [`parse_range_end`] reads it, or `0`, which people write for "from the start".
pub fn parse_range_start(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, &'static str> {
    if text == "0" { Ok(Timestamp::UNIX_EPOCH) } else { parse_range_end(text, now, zone) }
}

/// A range's `to`: an [instant](parse_instant), `now`, `now-24h`, `now+1d`, `now-13mo`, or a date, which is its
/// midnight in `zone`. The error says what is wrong with it.
pub fn parse_range_end(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, &'static str> {
    const EXPECTED: &str = "must be RFC 3339 with an offset, such as 2026-01-01T09:00:00Z, an epoch number, \
        a date such as 2026-01-01, now, or a time such as now-24h";
    const UNLIKELY: &str = "is a number that would be before 1980 as an epoch time; write a date as 2026-01-01, \
        an offset as now-1h, or any time as 1970-01-01T09:00:00Z";
    const AMBIGUOUS: &str = "is a number that spells a date and an hour, and as an epoch time is years ahead; \
        write it as RFC 3339, such as 2026-01-01T09:00:00Z";
    let span = |text: &str| text.parse().ok().filter(|span: &Span| !span.is_negative()).ok_or(EXPECTED);
    let time = match text.strip_prefix(NOW).map(|rest| rest.split_at_checked(1).unwrap_or((rest, ""))) {
        Some(("", _)) => Some(now),
        Some(("-", rest)) => shifted(now, -span(rest)?, zone),
        Some(("+", rest)) => shifted(now, span(rest)?, zone),
        Some(_) => return Err(EXPECTED),
        None if spells_date_and_hour(text, now) => return Err(AMBIGUOUS),
        None if Decimal::parse(text).is_some() => {
            Some(Some(parse_instant(text)?).filter(|time| *time >= LIKELY_EPOCH_TIMES_FROM).ok_or(UNLIKELY)?)
        }
        None => match text.parse::<Date>().ok().filter(|date| date.to_string() == text) {
            Some(date) if date.year() < 1 => None,
            Some(date) => Some(first_instant_of(date, zone).unwrap_or(Timestamp::MAX).max(EARLIEST)),
            None => Some(from_rfc_3339(text).ok_or(EXPECTED)?),
        },
    };
    time.filter(|time| *time >= EARLIEST).ok_or("is outside the years 1 to 9999")
}

/// Such as `2026030200`. As an epoch time that is in 2034, so a range up to it would have no end to speak of.
fn spells_date_and_hour(text: &str, now: Timestamp) -> bool {
    let spelled = (text.len() == 10).then(|| DateTime::strptime("%Y%m%d%H", text).ok()).flatten();
    let year = |time| TimeZone::UTC.to_datetime(time).year();
    spelled.is_some_and(|spelled| (1980..=year(now) + 1).contains(&spelled.year()))
        && parse_instant(text).is_ok_and(|epoch| year(epoch) > year(now) + 1)
}

/// Years and months follow the zone's calendar. A day is always 24 hours.
fn shifted(time: Timestamp, by: Span, zone: &TimeZone) -> Option<Timestamp> {
    let months = Span::new().years(by.get_years()).months(by.get_months());
    let rest = by.years(0).months(0).to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    time.to_zoned_datetime(zone.clone()).checked_add(months).ok()?.timestamp().checked_add(rest).ok()
}

/// Whether this end of a range depends on the time at which it is read.
pub fn is_relative(text: &str) -> bool {
    text.starts_with(NOW)
}

/// The error says what is wrong with the name.
pub fn parse_zone(name: &str) -> Result<TimeZone, &'static str> {
    let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or("must be an IANA name such as Europe/Berlin")
}

fn from_epoch(number: &Decimal) -> Option<Timestamp> {
    let digits = digits_to_nanoseconds(number.scaled(0)?).into();
    let range = Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond();
    Timestamp::from_nanosecond(number.scaled(digits).filter(|nanos| range.contains(nanos))?).ok()
}

fn from_rfc_3339(text: &str) -> Option<Timestamp> {
    // People write the last day of 9999 to mean "for ever", and a `Timestamp` ends just before it.
    let for_ever = || {
        text.strip_prefix("9999-12-3").and_then(|rest| format!("9998-12-3{rest}").parse::<Timestamp>().ok())
    };
    text.parse().ok().or_else(|| for_ever().map(|_| Timestamp::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_instant_gives_that_instant() {
        let spellings = [
            "2026-01-01T09:00:00.25+09:00",
            "1767225600.25",
            "1767225600250",
            "1767225600250000",
            "1.76722560025e18",
        ];
        for text in spellings {
            assert_eq!(parse_instant(text).unwrap().to_string(), "2026-01-01T00:00:00.25Z", "{text}");
        }
        assert_eq!(parse_instant("1767225600.000000001").unwrap().subsec_nanosecond(), 1);
        assert_eq!(parse_instant("4999999999").unwrap().as_second(), 4_999_999_999);
        assert_eq!(parse_instant("5000000000").unwrap().as_second(), 5_000_000);
        assert_eq!(parse_instant("-1.5").unwrap().as_millisecond(), -1_500);
        assert_eq!(parse_instant("9999-12-31T23:59:59Z"), Ok(Timestamp::MAX));
    }

    #[test]
    fn a_range_also_ends_at_a_date_or_near_now() {
        let (now, zone) = ("2026-03-29T12:00Z".parse().unwrap(), parse_zone("europe/berlin").unwrap());
        for (text, expected) in [
            ("now", "2026-03-29T12:00:00Z"),
            ("now-24h", "2026-03-28T12:00:00Z"),
            ("now+1h30m", "2026-03-29T13:30:00Z"),
            ("2026-03-30", "2026-03-29T22:00:00Z"),
            ("0001-01-01", "0001-01-01T00:00:00Z"),
            ("9999-12-31", &Timestamp::MAX.to_string()),
            ("315532800", "1980-01-01T00:00:00Z"),
            ("now-1mo", "2026-02-28T13:00:00Z"),
            ("now-13mo", "2025-02-28T13:00:00Z"),
            ("now-1y1d", "2025-03-28T13:00:00Z"),
            ("now+1y", "2027-03-29T12:00:00Z"),
        ] {
            assert_eq!(parse_range_end(text, now, &zone).unwrap().to_string(), expected);
        }
        for text in [
            "now-",
            "now--1h",
            "now24h",
            "nowé",
            "now-9999y",
            "now-999999d",
            "2026-02-30",
            "2026-03-30T09:00",
        ] {
            assert!(parse_range_end(text, now, &zone).is_err(), "{text}");
        }
    }

    #[test]
    fn a_number_that_lands_before_1980_is_no_end_of_a_range() {
        let (now, zone) = (Timestamp::UNIX_EPOCH, &TimeZone::UTC);
        for text in ["20260330", "202603301000", "20260330100000", "2026", "-3600", "3600", "315532799.9"] {
            for parse in [parse_range_start, parse_range_end] {
                assert!(parse(text, now, zone).unwrap_err().contains("before 1980"), "{text}");
            }
        }
        assert_eq!(parse_range_start("0", Timestamp::MAX, zone), Ok(Timestamp::UNIX_EPOCH));
        assert!(parse_range_end("0", now, zone).is_err());
    }

    #[test]
    fn a_date_with_its_hour_is_not_taken_for_a_time_years_ahead() {
        let end = |text, now: &str| parse_range_end(text, now.parse().unwrap(), &TimeZone::UTC);
        assert!(end("2026030200", "2026-06-01T00:00Z").unwrap_err().contains("a date and an hour"));
        assert_eq!(end("2026030200", "2034-06-01T00:00Z").unwrap().as_second(), 2_026_030_200);
        for text in ["1767258000", "2000000000", "2099010100"] {
            assert_eq!(end(text, "2026-06-01T00:00Z").unwrap().as_second().to_string(), text);
        }
    }

    #[test]
    fn what_is_no_instant_is_refused() {
        for text in [
            "",
            "2026-01-01T09:00:00",
            "2026-01-01",
            "1e30",
            "1e2000000000",
            "-1e12",
            "0000-01-01T00:00:00Z",
            "NaN",
        ] {
            assert!(parse_instant(text).is_err(), "{text}");
        }
    }
}
