//! Guesses how far a read of an object will get, so that it fetches and decodes about that much. A wrong guess is only slower.

use std::collections::VecDeque;

use evenkeel_series::{Bounds, Position, Selection, Window};
use jiff::SignedDuration;

use crate::Listed;
use crate::object::Run;

/// An estimate for fewer readings than this would often end a chunk too soon.
const FEWEST_ESTIMATED: usize = 2_000;

/// The runs still to read, nearest first, each with the position where a reader meets it.
pub(crate) type Runs = VecDeque<(Run, Bounds, Position)>;

/// What a read still has room for.
#[derive(Clone, Copy)]
pub struct Room {
    pub window: Window,
    pub readings: usize,
    pub weight: usize,
}

impl Room {
    pub fn of(selection: &Selection) -> Self {
        Self { window: selection.window(), readings: selection.room(), weight: selection.max_weight() }
    }

    /// Takes so many readings of an object out of it. Returns whether any room was left for them.
    pub(crate) fn take(&mut self, readings: usize, object: &Listed) -> bool {
        let had_room = self.readings > 0 && self.weight > 0;
        self.readings = self.readings.saturating_sub(readings);
        self.weight = self.weight.saturating_sub(readings.saturating_mul(weight_of_a_reading(object)));
        had_room
    }

    /// The next row group, and those after it that are likely to be needed. Other members' runs that overlap it always are.
    pub(crate) fn row_groups(mut self, runs: &Runs, object: &Listed) -> Vec<usize> {
        let Some((first, Bounds { range, .. }, _)) = runs.front() else { return Vec::new() };
        self.take(first.rows, object);
        let is_needed = |(run, Bounds { range: own, .. }, _): &&(Run, Bounds, _)| {
            self.take(run.rows, object)
                || (run.member != first.member && own.0 <= range.1 && range.0 <= own.1)
        };
        let ahead = runs.iter().skip(1).take_while(is_needed).map(|(run, ..)| run.group);
        [first.group].into_iter().chain(ahead).collect()
    }

    /// About where it runs out, if that is within the runs of several members. Without this, the first members' readings
    /// would be decoded far beyond there, only to be dropped for the others'.
    pub(crate) fn likely_end(self, runs: &Runs, object: &Listed) -> Option<Position> {
        let (&(front, _, nearest), window) = (runs.front()?, self.window);
        let (start, direction) = match window.times() {
            (_, high) if window.is_descending() => (high.map_or(nearest.time, |it| it.min(nearest.time)), -1),
            (low, _) => (low.map_or(nearest.time, |it| it.max(nearest.time)), 1),
        };
        let all =
            runs.iter().map(|(run, Bounds { range: (first, last), .. }, _)| (run, first.time, last.time));
        let under_way = Vec::from_iter(all.filter(|(_, first, last)| (*first..=*last).contains(&start)));
        let rates = under_way
            .iter()
            .map(|(run, first, last)| run.rows as f64 / last.duration_since(*first).as_secs_f64());
        let fitting = self.readings.min(self.weight / weight_of_a_reading(object));
        let length = SignedDuration::try_from_secs_f64(fitting as f64 / rates.sum::<f64>()).ok()?;
        let time = start.checked_add(length * direction).ok().filter(|time| *time != start)?;
        let is_shared = under_way
            .iter()
            .any(|(run, first, last)| run.member != front.member && (*first..*last).contains(&time));
        let end = window.near_end(Position::last_at(time), Position::first_at(time));
        (is_shared && fitting >= FEWEST_ESTIMATED && window.contains(end)).then_some(end)
    }
}

/// On average. Where the readings are not counted, it is the whole object's.
fn weight_of_a_reading(object: &Listed) -> usize {
    (object.object.weight() / object.readings.unwrap_or(1).max(1) as usize).max(1)
}
