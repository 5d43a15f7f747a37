//! Times as bare numbers, and their units.

use std::ops::Range;
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};

const SECOND: i64 = 1_000_000_000;
const UNITS: [(&str, i64); 7] = [
    ("nanoseconds", 1),
    ("microseconds", 1_000),
    ("milliseconds", 1_000_000),
    ("seconds", SECOND),
    ("minutes", 60 * SECOND),
    ("hours", 3_600 * SECOND),
    ("days", 86_400 * SECOND),
];
const YEAR_1970: Range<Timestamp> = Timestamp::UNIX_EPOCH..Timestamp::constant(31_536_000, 0);
/// The years 1980 to 2049, in nanoseconds.
const LIKELY: Range<i64> = 315_532_800 * SECOND..2_524_608_000 * SECOND;

/// The unit of a line's time. It parses from the names of all of InfluxDB's versions. By default the number's size tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Precision {
    nanos: Option<i64>,
}

impl FromStr for Precision {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let nanos = match name {
            "auto" => return Ok(Self::default()),
            "ns" | "n" | "nanosecond" => 1,
            "us" | "u" | "microsecond" => 1_000,
            "ms" | "millisecond" => 1_000_000,
            "s" | "second" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3_600 * SECOND,
            _ => return Err("must be ns, us, ms, s, m or h"),
        };
        Ok(Self { nanos: Some(nanos) })
    }
}

impl Precision {
    pub const NANOSECONDS: Self = Self { nanos: Some(1) };

    pub(crate) fn time(self, number: i64) -> Option<Timestamp> {
        let unit = self.nanos.unwrap_or_else(|| 10_i64.pow(digits_to_nanoseconds(number.into())));
        Timestamp::from_duration(SignedDuration::from_nanos(number.checked_mul(unit)?)).ok()
    }
}

/// The power of ten that turns a number of this size into nanoseconds.
pub(crate) fn digits_to_nanoseconds(number: i128) -> u32 {
    match number {
        -4_999_999_999_999_999..5_000_000_000 => 9,
        5_000_000_000..5_000_000_000_000 => 6,
        5_000_000_000_000..5_000_000_000_000_000 => 3,
        _ => 0,
    }
}

/// Refuses a reading's number if it lands in 1970. That comes of a wrong unit or of a clock that was never set, and
/// nobody would look for the reading there.
pub(crate) fn check_epoch(number: i64, time: Timestamp) -> Result<(), String> {
    if !YEAR_1970.contains(&time) {
        return Ok(());
    }
    let is_likely = |nanos: i64| number.checked_mul(nanos).is_some_and(|time| LIKELY.contains(&time));
    Err(match UNITS.into_iter().find(|(_, nanos)| is_likely(*nanos)) {
        Some((unit, _)) => format!("{number} would be in 1970; it looks like {unit}, so check its precision"),
        None => {
            format!("{number} would be in 1970; it looks like seconds or milliseconds from an unset clock")
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_precision_the_size_tells_the_unit() {
        for zeros in [0, 3, 6, 9] {
            let time = Precision::default().time(1_773_482_400 * 10_i64.pow(zeros));
            assert_eq!(time.unwrap().to_string(), "2026-03-14T10:00:00Z");
        }
        for number in [-315_619_200, -315_619_200 * SECOND] {
            assert_eq!(Precision::default().time(number).unwrap().to_string(), "1960-01-01T00:00:00Z");
        }
    }

    #[test]
    fn a_number_that_lands_in_1970_is_refused_with_its_likely_unit() {
        let check = |number, precision: &str| {
            check_epoch(number, precision.parse::<Precision>().unwrap().time(number).unwrap())
        };
        for (number, precision, words) in [
            (1_773_482_400, "ns", "like seconds,"),
            (1_773_482_400, "ms", "like seconds,"),
            (1_773_482_400_000, "us", "like milliseconds,"),
            (1_773_482_400_000_000, "nanosecond", "like microseconds,"),
            (29_558_040, "auto", "like minutes,"),
            (20_526, "s", "like days,"),
            (0, "ns", "unset clock"),
            (61_000, "auto", "unset clock"),
        ] {
            assert!(check(number, precision).unwrap_err().contains(words), "{number} {precision}");
        }
        assert_eq!([check(-1, "ns"), check(31_536_000, "s")], [Ok(()), Ok(())]);
    }
}
