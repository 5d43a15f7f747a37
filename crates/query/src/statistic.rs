//! What a summary can say of a field.

use std::str::FromStr;

/// A hundred percent, in the millionths of a percent that a percentile is counted in.
const WHOLE: u64 = 100_000_000;
const MOST_DECIMALS: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statistic {
    Count,
    Min,
    Max,
    Mean,
    Sum,
    First,
    Last,
    Increase,
    TimeMean,
    Stddev,
    Percentile(Percentile),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Percentile {
    /// As it was asked for, so that the answer has the same.
    name: String,
    millionths: u64,
}

use Statistic::{Count, First, Increase, Last, Max, Mean, Min, Stddev, Sum, TimeMean};

impl Statistic {
    /// Those of a summary that names none. Every rollup has them.
    pub const USUAL: [Self; 7] = [Count, Min, Max, Mean, Sum, First, Last];

    pub fn name(&self) -> &str {
        match self {
            Count => "count",
            Min => "min",
            Max => "max",
            Mean => "mean",
            Sum => "sum",
            First => "first",
            Last => "last",
            Increase => "increase",
            TimeMean => "time_mean",
            Stddev => "stddev",
            Self::Percentile(percentile) => &percentile.name,
        }
    }
}

impl FromStr for Statistic {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let named = Self::USUAL.into_iter().chain([Increase, TimeMean, Stddev]).find(|it| it.name() == name);
        named.or_else(|| Percentile::named(name).map(Self::Percentile)).ok_or(
            "must be count, min, max, mean, sum, first, last, increase, time_mean, stddev, or from p0 to p100, such as p99.9",
        )
    }
}

impl Percentile {
    fn named(name: &str) -> Option<Self> {
        let number = name.strip_prefix('p')?;
        let (whole, decimals) = number.split_once('.').unwrap_or((number, "0"));
        let is_digits =
            |text: &str, most| (1..=most).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_digit());
        let millionths = format!("{whole}{decimals:0<MOST_DECIMALS$}").parse().ok()?;
        let is_valid = is_digits(whole, 3) && is_digits(decimals, MOST_DECIMALS) && millionths <= WHOLE;
        is_valid.then(|| Self { name: name.into(), millionths })
    }

    /// Its nearest rank among so many values, from 1. Floats would make p7 of 100 the eighth.
    pub(crate) fn rank(&self, count: u64) -> u64 {
        (u128::from(self.millionths) * u128::from(count)).div_ceil(WHOLE.into()).max(1) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_s_rank_is_exact_and_other_names_are_refused() {
        for (name, count, rank) in
            [("p0", 9, 1), ("p7", 100, 7), ("p50", 4, 2), ("p99.9", 1_000, 999), ("p100", 9, 9)]
        {
            assert_eq!(Percentile::named(name).unwrap().rank(count), rank, "{name}");
        }
        for name in ["p", "p101", "p100.1", "p-1", "p+1", "p1e1", "p.5", "p5.", "p1.0000001", "P5", "median"]
        {
            assert!(name.parse::<Statistic>().is_err(), "{name}");
        }
    }
}
