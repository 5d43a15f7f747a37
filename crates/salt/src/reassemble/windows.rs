//! Open windows, and when they close.
//!
//! Salted records overtake the backlog on the hot partition, so only the slowest partition closes one.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(super) struct Event<'a> {
    pub key: &'a str,
    pub millis: i64,
    /// Decimal, so that a sum does not depend on the order of its parts.
    pub value: Decimal,
}

#[derive(Debug, PartialEq)]
pub(super) enum Refusal {
    Late,
    Unreadable(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Figures {
    count: u64,
    sum: Decimal,
    min: Decimal,
    max: Decimal,
}

/// One key's closed window. It displays as a line of JSON.
#[derive(Debug, PartialEq)]
pub(super) struct Total {
    start: i64,
    end: i64,
    key: String,
    figures: Figures,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Windows {
    length: i64,
    /// By start, then by key.
    open: BTreeMap<i64, BTreeMap<String, Figures>>,
    /// The latest time seen, by partition.
    latest: BTreeMap<i32, i64>,
    closed_before: i64,
}

impl Windows {
    pub fn new(length: Duration) -> Self {
        Self {
            length: length.as_millis() as i64,
            open: BTreeMap::new(),
            latest: BTreeMap::new(),
            closed_before: 0,
        }
    }

    pub fn add(&mut self, partition: i32, Event { key, millis, value }: Event) -> Result<(), Refusal> {
        self.latest.entry(partition).and_modify(|latest| *latest = millis.max(*latest)).or_insert(millis);
        if millis < self.closed_before {
            return Err(Refusal::Late);
        }
        let empty = Figures { count: 0, sum: Decimal::ZERO, min: value, max: value };
        let figures =
            self.open.entry(millis - millis % self.length).or_default().entry(key.into()).or_insert(empty);
        let sum = figures
            .sum
            .checked_add(value)
            .ok_or_else(|| Refusal::Unreadable("the sum would overflow".into()))?;
        *figures = Figures {
            count: figures.count + 1,
            sum,
            min: figures.min.min(value),
            max: figures.max.max(value),
        };
        Ok(())
    }

    /// Closes the windows that every `active` partition has passed. With none active, the furthest decides.
    pub fn close_behind(&mut self, active: impl Iterator<Item = i32>, lateness: Duration) -> Vec<Total> {
        let slowest = active.map(|partition| self.latest.get(&partition).copied().unwrap_or(0)).min();
        let watermark =
            slowest.or(self.latest.values().max().copied()).unwrap_or(0) - lateness.as_millis() as i64;
        self.close_before(watermark - watermark % self.length)
    }

    pub fn close_all(&mut self) -> Vec<Total> {
        self.close_before(self.open.last_key_value().map_or(0, |(start, _)| start + self.length))
    }

    fn close_before(&mut self, edge: i64) -> Vec<Total> {
        self.closed_before = self.closed_before.max(edge);
        let (still_open, length) = (self.open.split_off(&self.closed_before), self.length);
        let closed = std::mem::replace(&mut self.open, still_open).into_iter();
        closed
            .flat_map(|(start, keys)| {
                keys.into_iter().map(move |(key, figures)| Total { start, end: start + length, key, figures })
            })
            .collect()
    }
}

impl fmt::Display for Total {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [start, end] = [self.start, self.end]
            .map(|millis| Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX));
        let [sum, min, max] =
            [self.figures.sum, self.figures.min, self.figures.max].map(|number| number.normalize());
        let (key, count) = (json!(self.key), self.figures.count);
        write!(
            f,
            r#"{{"key":{key},"window_start":"{start}","window_end":"{end}","count":{count},"sum":{sum},"min":{min},"max":{max}}}"#
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn event(key: &str, millis: i64, tenths: i64) -> Event<'_> {
        Event { key, millis, value: Decimal::new(tenths, 1) }
    }

    #[test]
    fn a_window_waits_for_the_slowest_partition_and_then_refuses_stragglers() {
        let mut windows = Windows::new(SECOND);
        windows.add(0, event("a", 10, 1)).unwrap();
        windows.add(1, event("a", 20, 2)).unwrap();
        windows.add(1, event("a", 9_000, 5)).unwrap();
        assert_eq!(windows.close_behind(0..2, Duration::ZERO), []);
        let expected = r#"{"key":"a","window_start":"1970-01-01T00:00:00Z","window_end":"1970-01-01T00:00:01Z","count":2,"sum":0.3,"min":0.1,"max":0.2}"#;
        assert_eq!(windows.close_behind(1..2, Duration::ZERO)[0].to_string(), expected);
        assert_eq!(windows.add(0, event("a", 30, 1)), Err(Refusal::Late));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn totals_do_not_depend_on_how_records_are_spread_or_interleaved(
            records in prop::collection::vec((0..4_usize, "[ab]", -99..99_i64), 0..80),
            turns in prop::collection::vec(0..4_usize, 200),
        ) {
            let (mut plain, mut spread, mut totals) = (Windows::new(SECOND), Windows::new(SECOND), Vec::new());
            let mut queues: [std::collections::VecDeque<_>; 4] = Default::default();
            for (millis, (partition, key, value)) in (0..).step_by(150).zip(&records) {
                plain.add(0, event(key, millis, *value)).unwrap();
                queues[*partition].push_back(event(key, millis, *value));
            }
            for partition in turns.into_iter().chain((0..320).map(|turn| turn % 4)) {
                if let Some(event) = queues[partition].pop_front() {
                    spread.add(partition as i32, event).unwrap();
                    totals.extend(spread.close_behind(0..4, Duration::ZERO));
                }
            }
            totals.extend(spread.close_all());
            prop_assert_eq!(totals, plain.close_all());
        }
    }
}
