//! The open windows that are in memory, and when windows close.
//!
//! A window closes only when the slowest active partition has passed it. Salting moves a hot key's new
//! records to other partitions, where they overtake its older records in the hot partition's backlog. If the
//! fastest partition decided, all of that backlog would be late.

use std::collections::BTreeMap;
use std::time::Duration;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::total::{Figures, Total};

/// About what one key in one window takes in memory, besides the key's text.
const BYTES_PER_ENTRY: usize = 200;

pub(super) struct Event<'a> {
    pub key: &'a str,
    pub millis: i64,
    pub value: Decimal,
}

#[derive(Debug, PartialEq)]
pub(super) enum Refusal {
    /// Its window has closed, so it goes into the corrections.
    Late,
    Unreadable(String),
}

/// By the window's start, and then by key.
type FiguresByWindow = BTreeMap<i64, BTreeMap<String, Figures>>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Windows {
    length: i64,
    /// A window that has closed stays here until its totals are written.
    open: FiguresByWindow,
    #[serde(rename = "latest")]
    clocks: BTreeMap<i32, Clock>,
    closed_before: i64,
    /// What late records have added since the corrections were last taken.
    #[serde(skip)]
    late: FiguresByWindow,
    #[serde(skip)]
    open_bytes: usize,
}

impl Windows {
    pub fn new(length: Duration) -> Self {
        Self { length: length.as_millis() as i64, ..Self::default() }
    }

    /// `now` is this machine's time, in epoch milliseconds.
    pub fn add(&mut self, partition: i32, event: Event, now: i64) -> Result<(), Refusal> {
        let Event { key, millis, value } = event;
        // A new partition's clock starts no later than the furthest clock, or than now if there is none. So a
        // first record with a wrong time is treated as a leap, like any other.
        let furthest = (!self.clocks.contains_key(&partition)).then(|| self.furthest()).flatten();
        let start = || Clock::starting_at(furthest.unwrap_or(now).min(millis));
        self.clocks.entry(partition).or_insert_with(start).observe(millis, now);

        let is_late = millis < self.closed_before;
        let windows = if is_late { &mut self.late } else { &mut self.open };
        let keys = windows.entry(millis - millis % self.length).or_default();
        match keys.get_mut(key) {
            Some(figures) => {
                let overflow = || Refusal::Unreadable("the sum would overflow".into());
                *figures = figures.plus(Figures::of(value)).ok_or_else(overflow)?;
            }
            None => {
                keys.insert(key.into(), Figures::of(value));
                self.open_bytes += if is_late { 0 } else { BYTES_PER_ENTRY + key.len() };
            }
        }
        if is_late { Err(Refusal::Late) } else { Ok(()) }
    }

    pub fn time_of(&self, partition: i32) -> Option<i64> {
        self.clocks.get(&partition).map(Clock::time)
    }

    /// How many windows lie between this partition's time and the furthest one's.
    pub fn behind_by(&self, partition: i32) -> i64 {
        let times = self.furthest().zip(self.time_of(partition));
        times.map_or(0, |(furthest, time)| (furthest - time) / self.length)
    }

    pub fn closed_before(&self) -> i64 {
        self.closed_before
    }

    pub fn open_bytes(&self) -> usize {
        self.open_bytes
    }

    /// Closes the windows that every `active` partition's clock has passed by `lateness`. If no partition is
    /// active, the furthest clock decides. No window closes before `now` has passed it too.
    pub fn close_behind(&mut self, active: impl Iterator<Item = i32>, lateness: Duration, now: i64) {
        let slowest = active.map(|partition| self.time_of(partition).unwrap_or(0)).min();
        let watermark = slowest.or(self.furthest()).unwrap_or(0).min(now) - lateness.as_millis() as i64;
        self.closed_before = self.closed_before.max(watermark - watermark % self.length);
    }

    /// `last_spilled` is the start of the last window that is on disk.
    pub fn close_all(&mut self, last_spilled: Option<i64>) {
        let last = self.open.keys().next_back().copied().max(last_spilled);
        self.closed_before = self.closed_before.max(last.map_or(0, |start| start + self.length));
    }

    pub fn has_closed(&self) -> bool {
        self.open.keys().next().is_some_and(|start| *start < self.closed_before)
    }

    /// Takes out the windows that start before `edge`.
    pub fn take_before(&mut self, edge: i64) -> impl Iterator<Item = Total> + use<> {
        let kept = self.open.split_off(&edge);
        let taken = std::mem::replace(&mut self.open, kept);
        self.count_open_bytes();
        totals(taken, self.length)
    }

    /// Call it after loading a checkpoint.
    pub fn count_open_bytes(&mut self) {
        self.open_bytes =
            self.open.values().flat_map(BTreeMap::keys).map(|key| BYTES_PER_ENTRY + key.len()).sum();
    }

    pub fn take_corrections(&mut self) -> impl Iterator<Item = Total> + use<> {
        totals(std::mem::take(&mut self.late), self.length)
    }

    fn furthest(&self) -> Option<i64> {
        self.clocks.values().map(Clock::time).max()
    }
}

fn totals(windows: FiguresByWindow, length: i64) -> impl Iterator<Item = Total> {
    windows.into_iter().flat_map(move |(start, keys)| {
        keys.into_iter().map(move |(key, figures)| Total { start, end: start + length, key, figures })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::reassemble::total::{SortedTotals, merged};

    const SECOND: Duration = Duration::from_secs(1);
    const NOW: i64 = 1_000_000_000;

    fn event(key: &str, millis: i64, tenths: i64) -> Event<'_> {
        Event { key, millis, value: Decimal::new(tenths, 1) }
    }

    fn close(windows: &mut Windows, active: std::ops::Range<i32>) -> Vec<Total> {
        windows.close_behind(active, Duration::ZERO, NOW);
        windows.take_before(windows.closed_before()).collect()
    }

    #[test]
    fn a_window_waits_for_the_slowest_partition_and_then_refuses_stragglers() {
        let mut windows = Windows::new(SECOND);
        windows.add(0, event("a", 10, 1), NOW).unwrap();
        windows.add(1, event("a", 20, 2), NOW).unwrap();
        windows.add(1, event("a", 9_000, 5), NOW).unwrap();
        assert_eq!(close(&mut windows, 0..2), []);
        let expected = r#"{"key":"a","window_start":"1970-01-01T00:00:00Z","window_end":"1970-01-01T00:00:01Z","count":2,"sum":0.3,"min":0.1,"max":0.2}"#;
        assert_eq!(close(&mut windows, 1..2)[0].to_string(), expected);
        assert_eq!(windows.add(0, event("a", 30, 1), NOW), Err(Refusal::Late));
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
                plain.add(0, event(key, millis, *value), NOW).unwrap();
                queues[*partition].push_back(event(key, millis, *value));
            }
            for partition in turns.into_iter().chain((0..320).map(|turn| turn % 4)) {
                if let Some(event) = queues[partition].pop_front() {
                    spread.add(partition as i32, event, NOW).unwrap();
                    totals.extend(close(&mut spread, 0..4));
                }
            }
            totals.extend(spread.take_before(i64::MAX));
            prop_assert_eq!(totals, Vec::from_iter(plain.take_before(i64::MAX)));
        }

        #[test]
        fn totals_and_corrections_add_up_to_the_same_however_late_the_records_are(
            records in prop::collection::vec((0..9_000_i64, "[ab\"\n]", -99..99_i64), 0..80),
        ) {
            let (mut plain, mut hasty) = (Windows::new(SECOND), Windows::new(SECOND));
            let mut parts = Vec::<SortedTotals>::new();
            for (millis, key, value) in &records {
                plain.add(0, event(key, *millis, *value), NOW).unwrap();
                _ = hasty.add(0, event(key, *millis, *value), NOW);
                let lines = hasty.take_corrections().chain(close(&mut hasty, 0..1));
                parts.push(Box::new(lines.map(|total| Total::parse(&total.to_string()))));
            }
            parts.push(Box::new(hasty.take_before(i64::MAX).map(Ok)));
            let corrected = Vec::from_iter(merged(parts).map(|total| total.unwrap()));
            prop_assert_eq!(corrected, Vec::from_iter(plain.take_before(i64::MAX)));
        }
    }
}
