//! The readings that a read keeps.

use std::ops::Range;

use jiff::Timestamp;

use crate::combine::combine;
use crate::{Bounds, Fields, Members, Part, Position, Reading, Tombstones, Window};

/// A slot with more added readings than this may be too large to hold whole.
const CROWD: usize = 4;

/// Collects the first readings of a window, each once, however many sources offer them and in whatever order.
/// Once it is full, its window is cut off after the last reading kept, since nothing beyond can be needed.
///
/// Any source may yet replace what it holds. So it ends with a whole slot, even if that is a few readings too many, and
/// it can shrink after it was full. Only a crowded slot is cut: see [`Selection::reopen`].
#[derive(Debug)]
pub struct Selection {
    window: Window,
    max_count: usize,
    max_weight: usize,
    weight: usize,
    /// In the window's direction.
    readings: Vec<Reading>,
    end: Option<Position>,
    tombstones: Tombstones,
    members: Members,
    fields: Fields,
}

impl Selection {
    /// It is full at `max_count` readings, or once they [weigh](Reading::weight) `max_weight`.
    pub fn new(window: Window, max_count: usize, max_weight: usize) -> Self {
        let max_count = max_count.max(1);
        let (tombstones, members) = (Tombstones::default(), Members::ALL);
        Self {
            window,
            max_count,
            max_weight,
            weight: 0,
            readings: Vec::new(),
            end: None,
            tombstones,
            members,
            fields: Fields::ALL,
        }
    }

    /// Makes it take only these members' readings.
    #[must_use]
    pub fn of(self, members: Members) -> Self {
        Self { members, ..self }
    }

    /// Lets [`Selection::decode`] leave out other fields.
    #[must_use]
    pub fn only(self, fields: Fields) -> Self {
        Self { fields, ..self }
    }

    pub fn members(&self) -> Members {
        self.members
    }

    /// Makes [`Selection::decode`] leave out what is deleted.
    #[must_use]
    pub fn without(self, tombstones: Tombstones) -> Self {
        Self { tombstones, ..self }
    }

    /// Decodes those of a source's readings that could still be kept, without the deleted ones.
    ///
    /// Tombstones must be applied here, while the source's generation is known. Once copies are dropped, a
    /// deleted reading can no longer be told from an equal one that was sent after the deletion.
    pub fn decode<Error>(
        &self,
        bounds: Bounds,
        decode: impl FnOnce(Part) -> Result<Vec<Reading>, Error>,
    ) -> Result<Vec<Reading>, Error> {
        let bounds = bounds.of(self.members);
        if !self.window.touches(bounds.range.0, bounds.range.1) || self.tombstones.cover(bounds) {
            return Ok(Vec::new());
        }
        // Some of those picked may turn out to be deleted, so the count cannot limit how many are decoded.
        let most = if self.tombstones.touch(bounds) { usize::MAX } else { self.max_count };
        let rows = &|times: &[_]| self.useful(times, most);
        let mut readings = decode(Part { members: bounds.members, fields: &self.fields, rows })?;
        self.tombstones.apply(bounds, &mut readings);
        Ok(readings)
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
        let replaced = self.readings.iter().find(|it| it.replaces() && it.slot() == position.slot_ends().0);
        self.cut_at(replaced.map_or(position, |reading| self.window.past_slot_of(reading)));
        // Only at the far end: after `reopen`, what it holds lies before its window.
        let start_of = |(first, last)| self.window.near_end(first, last);
        while self.readings.pop_if(|last| self.window.ends_before(start_of(last.range()))).is_some() {}
        self.weight = self.readings.iter().map(Reading::weight).sum();
    }

    /// It never widens the window.
    fn cut_at(&mut self, end: Position) {
        if !self.window.ends_before(end) {
            (self.end, self.window) = (Some(end), self.window.through(end));
        }
    }

    /// Call it once every source was offered. If it had cut a slot that then turned out to be replaced, its window
    /// becomes that whole slot, and it returns true. The sources must then be offered once more.
    pub fn reopen(&mut self) -> bool {
        let is_cut =
            |last: &&Reading| last.replaces() && self.window.ends_before(self.window.past_slot_of(last));
        let Some(last) = self.readings.last().filter(is_cut) else { return false };
        (self.end, self.window) = (Some(self.window.past_slot_of(last)), self.window.slot_of(last));
        true
    }

    /// How many more readings it takes before its count is reached.
    pub fn room(&self) -> usize {
        self.max_count.saturating_sub(self.readings.len())
    }

    /// Which of some ascending readings can be among the window's first `most`, judged by their times alone.
    fn useful(&self, times: &[Timestamp], most: usize) -> Range<usize> {
        let start = times.partition_point(|time| !self.window.is_above_low(Position::last_at(*time)));
        let end = times.partition_point(|time| self.window.is_below_high(Position::first_at(*time)));
        if start >= end {
            return 0..0;
        }
        if end - start <= most {
            return start..end;
        }
        // An instant's readings may all become one, so it counts once. The first may have been on the previous page.
        let (instants, most) =
            (times[start..end].chunk_by(|a, b| a == b).map(<[_]>::len), most.saturating_add(1));
        match self.window.is_descending() {
            true => end - instants.rev().take(most).sum::<usize>()..end,
            false => start..start + instants.take(most).sum::<usize>(),
        }
    }

    pub(crate) fn last_kept(&self) -> Option<Position> {
        self.end.filter(|end| {
            self.readings.last().is_some_and(|last| !last.replaces() && last.position() == *end)
        })
    }

    pub(crate) fn max_count(&self) -> usize {
        self.max_count
    }

    /// How many of the readings kept so far come at or before `position`, in the window's direction.
    pub(crate) fn held_before(&self, position: Position) -> usize {
        let is_before = |reading: &Reading| self.window.direct(reading.compare_to(position)).is_le();
        self.readings.partition_point(is_before)
    }

    /// Whether to offer so many readings, which begin at `nearest`, before decoding more. An offer costs a pass over all
    /// that it holds beyond there, so offers grow with that. But until one is made the window does not narrow.
    pub fn is_worth_offering(&self, count: usize, nearest: Position) -> bool {
        let passed_over = self.readings.len() - self.held_before(nearest);
        count >= passed_over.min(self.max_count / 2).max(64)
    }

    pub fn max_weight(&self) -> usize {
        self.max_weight
    }

    /// They may come in any order. It is quickest when they come as a few sorted runs.
    pub fn offer_all(&mut self, mut offered: Vec<Reading>) {
        let window = self.window;
        let order = |a: &Reading, b: &Reading| window.direct(a.compare(b));
        offered.retain(|reading| self.members.has(reading.member()) && window.holds(reading));
        let Some(nearest) = offered.iter().min_by(|a, b| order(a, b)) else { return };

        // What is held from before the nearest new reading stays as it is, unless their slot is replaced.
        let mut overlap = self.slot_range(nearest).start;
        if !offered.iter().chain(self.readings.get(overlap)).any(Reading::replaces) {
            overlap = self.readings.partition_point(|held| order(held, nearest).is_lt());
        }
        self.weight -= self.readings[overlap..].iter().map(Reading::weight).sum::<usize>();
        offered.extend(self.readings.drain(overlap..));
        offered.sort_by(order);
        combine(&mut offered);
        match self.readings.is_empty() {
            true => self.readings = offered,
            false => self.readings.append(&mut offered),
        }
        let fills = |at: &usize| {
            self.weight = self.weight.saturating_add(self.readings[*at].weight());
            at + 1 >= self.max_count || self.weight >= self.max_weight
        };
        if let Some(last) = (overlap..self.readings.len()).find(fills) {
            self.end_with(last);
        }
    }

    /// Drops what lies beyond the slot of the reading that filled it, or beyond that reading if its slot is crowded.
    fn end_with(&mut self, last: usize) {
        let (reading, slot) = (&self.readings[last], self.slot_range(&self.readings[last]));
        let (count, end) = match slot.len() > CROWD {
            true => (last + 1, reading.position()),
            false => (slot.end, self.window.past_slot_of(reading)),
        };
        self.readings.truncate(count);
        self.weight += self.readings[last + 1..].iter().map(Reading::weight).sum::<usize>();
        self.cut_at(end);
    }

    /// Where it holds the readings of this one's slot.
    fn slot_range(&self, reading: &Reading) -> Range<usize> {
        let order = |held: &Reading| self.window.direct(held.slot().cmp(&reading.slot()));
        self.readings.partition_point(|it| order(it).is_lt())
            ..self.readings.partition_point(|it| order(it).is_le())
    }

    /// The readings, in the window's direction.
    pub fn finish(self) -> Vec<Reading> {
        self.readings
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::{Mode, Tombstone, Value};

    #[test]
    fn a_selection_that_is_stopped_while_it_completes_a_slot_keeps_what_came_before() {
        let time = |second| Timestamp::from_second(second).unwrap();
        let reading =
            |second, value| Reading::new(time(second), [("v", Value::Integer(value))].into_iter().collect());
        let mut selection = Selection::new(Window::new(None, None, false), 3, usize::MAX);
        selection.offer_all((0..9).map(|n| reading(n.min(1), n)).collect());
        selection.offer_all(Mode::Replace.apply(vec![reading(1, -1)], time(9)));
        assert!(selection.reopen());
        selection.stop_at(reading(1, 5).position());
        assert_eq!(selection.end().map(|end| end.digest), Some(u64::MAX));
        assert_eq!(selection.finish(), [reading(0, 0), reading(1, -1)]);
    }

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
            all.iter().cloned().for_each(|reading| selection.offer_all(vec![reading]));
            crate::sort_and_combine(&mut all);
            if descending {
                all.reverse();
            }
            let first_run = crate::reading::runs(&all, max_weight).next().unwrap_or_default();
            let expected = &first_run[..first_run.len().min(max_count)];
            prop_assert!(selection.end().is_some() || expected.len() == all.len());
            let kept = selection.finish();
            prop_assert!(all.starts_with(&kept) && kept.starts_with(expected) && kept.len() < expected.len() + CROWD);
        }

        #[test]
        fn a_reading_stays_unless_every_copy_is_older_than_a_deletion_of_its_time(
            sources in prop::collection::vec((0..4_u32, prop::collection::btree_set(0..30_i64, 1..20)), 0..5),
            ranges in prop::collection::vec((0..30_i64, 1..15_i64), 3),
            max_count in 1..12_usize,
            descending: bool,
        ) {
            let time = |second| Timestamp::from_second(second).unwrap();
            let tombstone = |(&(from, length), generation)| Tombstone { generation, member: 0, from: time(from), to: time(from + length) };
            let tombstones = ranges.iter().zip(1..).map(tombstone).collect();
            let mut selection = Selection::new(Window::new(None, None, descending), max_count, usize::MAX).without(tombstones);
            let mut kept = std::collections::BTreeSet::new();
            for (generation, seconds) in sources {
                let later = &ranges[generation as usize..];
                let times = Vec::from_iter(seconds.iter().copied().map(time));
                kept.extend(seconds.into_iter().filter(|it| !later.iter().any(|(from, length)| (*from..from + length).contains(it))));
                let range = (Position::first_at(times[0]), Position::last_at(times[times.len() - 1]));
                let decode = |part: Part| Ok::<_, ()>(times[(part.rows)(&times)].iter().map(|it| Reading::new(*it, Default::default())).collect());
                selection.offer_all(selection.decode(Bounds { generation, members: Members::ALONE, range }, decode).unwrap());
            }
            let mut expected = Vec::from_iter(kept.into_iter().map(time));
            if descending {
                expected.reverse();
            }
            expected.truncate(max_count);
            prop_assert_eq!(Vec::from_iter(selection.finish().iter().map(Reading::time)), expected);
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
            crate::sort_and_combine(&mut all);
            let window = Window::new(Some(time(from)), Some(time(to)), descending);
            let window = cursor.map_or(window, |cursor| window.after(cursor.get(&all).position()));
            let empty = || Selection::new(window, max_count, usize::MAX);
            let select = |readings: &[Reading]| {
                let mut selection = empty();
                readings.iter().cloned().for_each(|reading| selection.offer_all(vec![reading]));
                (selection.end(), selection.finish())
            };
            let useful = empty().useful(&Vec::from_iter(all.iter().map(Reading::time)), max_count);
            prop_assert_eq!(select(&all[useful]), select(&all));
        }
    }
}
