//! Times as bare numbers, and their units.

use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// The unit of a line's time. It parses from the names of both of InfluxDB's versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Precision {
    nanos: i64,
}

impl Default for Precision {
    fn default() -> Self {
        Self { nanos: 1 }
    }
}

impl FromStr for Precision {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let nanos = match name {
            "ns" | "n" => 1,
            "us" | "u" => 1_000,
            "ms" => 1_000_000,
            "s" => NANOS_PER_SECOND,
            "m" => 60 * NANOS_PER_SECOND,
            "h" => 3_600 * NANOS_PER_SECOND,
            _ => return Err("must be ns, us, ms, s, m or h"),
        };
        Ok(Self { nanos })
    }
}

impl Precision {
    pub(crate) fn time(self, count: i64) -> Option<Timestamp> {
        let nanos = count.checked_mul(self.nanos)?;
        Timestamp::from_duration(SignedDuration::from_nanos(nanos)).ok()
    }
}
