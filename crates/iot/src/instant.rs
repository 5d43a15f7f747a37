//! Times as clients write them.

use jiff::Timestamp;

use crate::decimal::Decimal;

/// The year 1. Earlier times would not sort as text.
pub(crate) const EARLIEST: Timestamp = Timestamp::constant(-62_135_596_800, 0);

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

fn from_epoch(number: &Decimal) -> Option<Timestamp> {
    let digits_to_nanoseconds = match number.scaled(0)? {
        ..5_000_000_000 => 9,
        5_000_000_000..5_000_000_000_000 => 6,
        5_000_000_000_000..5_000_000_000_000_000 => 3,
        _ => 0,
    };
    let range = Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond();
    Timestamp::from_nanosecond(number.scaled(digits_to_nanoseconds).filter(|nanos| range.contains(nanos))?)
        .ok()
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
