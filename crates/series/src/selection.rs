//! The readings that a read keeps.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;

use crate::{Position, Reading, Window};

/// The first readings of a window, each once, however many sources offer them and in whatever order.
/// It holds no more than its limits, and its window shrinks as it fills.
#[derive(Debug)]
pub struct Selection {
    window: Window,
    max_count: usize,
    max_weight: usize,
    weight: usize,
    readings: BTreeMap<Position, Reading>,
    end: Option<Position>,
}

impl Selection {
    /// It is full at `max_count` readings, or once they [weigh](Reading::weight) `max_weight`.
    pub fn new(window: Window, max_count: usize, max_weight: usize) -> Self {
        let max_count = max_count.max(1);
        Self { window, max_count, max_weight, weight: 0, readings: BTreeMap::new(), end: None }
    }

    /// Where a reading must lie to be of any use now.
    pub fn window(&self) -> Window {
        self.window
    }

    /// Where it stopped, if a limit or [`Selection::stop_at`] cut the window short.
    pub fn end(&self) -> Option<Position> {
        self.end
    }

    /// Gives up on whatever lies beyond `position`, which must be within the window.
    pub fn stop_at(&mut self, position: Position) {
        (self.end, self.window) = (Some(position), self.window.through(position));
        self.readings.retain(|position, _| self.window.contains(*position));
        self.weight = self.readings.values().map(Reading::weight).sum();
    }

    /// How many more readings it takes before its count is reached.
    pub fn room(&self) -> usize {
        self.max_count - self.readings.len()
    }

    /// Which of some sorted, distinct readings it could keep, judged by their times alone.
    pub fn useful(&self, times: &[Timestamp]) -> Range<usize> {
        let start = times.partition_point(|time| !self.window.is_above_low(Position::last_at(*time)));
        let end = times.partition_point(|time| self.window.is_below_high(Position::first_at(*time)));
        if start >= end {
            return 0..0;
        }
        // The nearest instant's readings may lie before a cursor, so they do not count towards the limit.
        if self.window.is_descending() {
            let nearest = times.partition_point(|time| *time < times[end - 1]);
            start.max(nearest.saturating_sub(self.max_count))..end
        } else {
            let nearest = times.partition_point(|time| *time <= times[start]);
            start..end.min(nearest.saturating_add(self.max_count))
        }
    }

    pub fn offer(&mut self, reading: Reading) {
        if !self.window.contains(reading.position()) || self.readings.contains_key(&reading.position()) {
            return;
        }
        self.weight += reading.weight();
        self.readings.insert(reading.position(), reading);
        while self.readings.len() >= self.max_count || self.weight >= self.max_weight {
            let count = self.readings.len();
            let furthest = if self.window.is_descending() {
                self.readings.first_entry()
            } else {
                self.readings.last_entry()
            };
            let Some(furthest) = furthest else { return };
            (self.end, self.window) = (Some(*furthest.key()), self.window.through(*furthest.key()));
            let without = self.weight - furthest.get().weight();
            if count <= self.max_count && (without < self.max_weight || count == 1) {
                return;
            }
            furthest.remove();
            self.weight = without;
        }
    }

    /// The readings, in the window's direction.
    pub fn finish(self) -> Vec<Reading> {
        let readings = self.readings.into_values();
        if self.window.is_descending() { readings.rev().collect() } else { readings.collect() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::Value;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn a_selection_is_a_prefix_of_the_sorted_distinct_readings(
            offered in prop::collection::vec((0..20_i64, 0..300_usize), 0..60),
            max_count in 1..30_usize,
            max_weight in 1..6_000_usize,
            descending: bool,
        ) {
            let reading = |&(second, length): &(i64, usize)| {
                let values = [("v", Value::Text("x".repeat(length / 100 * 400)))].into_iter().collect();
                Reading::new(Timestamp::from_second(second).unwrap(), values)
            };
            let mut all: Vec<_> = offered.iter().map(reading).collect();
            let mut selection = Selection::new(Window::new(None, None, descending), max_count, max_weight);
            all.iter().cloned().for_each(|reading| selection.offer(reading));
            crate::reading::sort_and_drop_copies(&mut all);
            if descending {
                all.reverse();
            }
            let first_run = crate::reading::runs(&all, max_weight).next().unwrap_or_default();
            let expected = &first_run[..first_run.len().min(max_count)];
            prop_assert!(selection.end().is_some() || expected.len() == all.len());
            prop_assert_eq!(selection.finish(), expected);
        }

        #[test]
        fn leaving_out_the_useless_readings_changes_no_selection(
            offered in prop::collection::vec((0..12_i64, 0..6_i64), 1..60),
            (from, to) in (0..6_i64, 4..14_i64),
            cursor: Option<prop::sample::Index>,
            max_count in 1..12_usize,
            descending: bool,
        ) {
            let time = |second| Timestamp::from_second(second).unwrap();
            let reading = |&(second, value): &(i64, i64)| {
                Reading::new(time(second), [("v", Value::Integer(value))].into_iter().collect())
            };
            let mut all: Vec<_> = offered.iter().map(reading).collect();
            crate::reading::sort_and_drop_copies(&mut all);
            let window = Window::new(Some(time(from)), Some(time(to)), descending);
            let window = cursor.map_or(window, |cursor| window.after(cursor.get(&all).position()));
            let empty = || Selection::new(window, max_count, usize::MAX);
            let select = |readings: &[Reading]| {
                let mut selection = empty();
                readings.iter().cloned().for_each(|reading| selection.offer(reading));
                (selection.end(), selection.finish())
            };
            let useful = empty().useful(&Vec::from_iter(all.iter().map(Reading::time)));
            prop_assert_eq!(select(&all[useful]), select(&all));
        }
    }
}
