//! Merges sorted sources of readings, such as DynamoDB partitions or S3 objects. It decides which sources to
//! fetch next, until no further fetch could change the [`Selection`] that collects the result.
//!
//! Each source has a **frontier**: none of its unread readings comes before that position. The result is
//! therefore final up to the nearest frontier, and a source whose frontier is past the selection's end need
//! never be fetched. For example, if the first 100 readings are wanted and 100 from before 09:05 are in hand,
//! a source that begins at 09:10 stays unopened. "Before" and "nearest" follow the read's direction.
//!
//! The merge does no I/O. It hands out sources as [`Turn`]s. The caller fetches from each, offers the
//! readings to the selection, and gives the source back with its new frontier.

use jiff::Timestamp;

use crate::{Position, Selection};

/// The most sources to open early, together with the nearest one, because their ranges overlap it.
const MOST_OVERLAPPING: usize = 16;

/// `S` is whatever the caller needs to fetch a source.
#[derive(Debug)]
pub struct Merge<'a, S> {
    selection: &'a mut Selection,
    waiting: Vec<Waiting<S>>,
}

#[derive(Debug)]
struct Waiting<S> {
    source: S,
    frontier: Position,
    state: State,
}

#[derive(Clone, Copy, Debug)]
enum State {
    /// With the position of its furthest reading, if that is known.
    Unopened(Option<Position>),
    Open(Pace),
}

/// How much a source has handed over. It only helps to size the next fetches.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    pub readings: usize,
    /// Its readings for each second of their times, or zero while that is unknown.
    pub rate: f64,
}

/// A source to fetch now. Give it back with [`Merge::resume`], unless it has nothing more.
#[derive(Debug)]
#[non_exhaustive]
pub struct Turn<S> {
    pub source: S,
    /// About how many readings are worth fetching from it. Any other number is only slower.
    pub wanted: usize,
}

impl<'a, S> Merge<'a, S> {
    pub fn new(selection: &'a mut Selection) -> Self {
        Self { selection, waiting: Vec::new() }
    }

    /// Where to offer what was fetched.
    pub fn selection(&mut self) -> &mut Selection {
        self.selection
    }

    /// Adds a source that has nothing before `frontier`. It stays closed until the merge gets there.
    pub fn add(&mut self, source: S, frontier: Position) {
        self.waiting.push(Waiting { source, frontier, state: State::Unopened(None) });
    }

    /// Adds a source that is known to hold readings from `first` to `last`. Sources that overlap it
    /// are likely to be needed too, so they open together.
    pub fn add_spanning(&mut self, source: S, first: Position, last: Position) {
        let window = self.selection.window();
        if window.touches(first, last) {
            let state = State::Unopened(Some(window.near_end(last, first)));
            self.waiting.push(Waiting { source, frontier: window.near_end(first, last), state });
        }
    }

    /// Takes back a source that has more, once its readings were offered.
    pub fn resume(&mut self, source: S, frontier: Position, pace: Pace) {
        self.waiting.push(Waiting { source, frontier, state: State::Open(pace) });
    }

    /// Ends the selection just before the nearest frontier, so that it needs no more fetches. It does nothing
    /// if that would leave no part of the window. Every turn must have been given back first.
    pub fn stop_early(&mut self) {
        let window = self.selection.window();
        let nearest = self.waiting.iter().map(|it| it.frontier).min_by(|a, b| window.direct(a.cmp(b)));
        if let Some(end) = nearest.and_then(|it| window.step_back(it)).filter(|end| window.contains(*end)) {
            self.selection.stop_at(end);
        }
    }

    /// The sources to fetch next, nearest first. Fetch them concurrently. An empty list means that the
    /// selection is final.
    pub fn next_turns(&mut self) -> Vec<Turn<S>> {
        let (window, last_kept) = (self.selection.window(), self.selection.last_kept());
        // At the position of the last reading that is kept, a source can only have a copy of it.
        self.waiting.retain(|it| !window.ends_before(it.frontier) && Some(it.frontier) != last_kept);
        self.waiting.sort_by(|a, b| window.direct(a.frontier.cmp(&b.frontier)));

        let rooms = self.rooms();
        let chosen = rooms.iter().flatten().count();
        let handed = |it: &Waiting<S>| if let State::Open(pace) = it.state { pace.readings } else { 0 };
        let rivals = if chosen > 1 { self.waiting.iter().map(handed).sum() } else { 0 };
        let mut turns = Vec::with_capacity(chosen);
        for (waiting, room) in std::mem::take(&mut self.waiting).into_iter().zip(rooms) {
            let Some(room) = room else {
                self.waiting.push(waiting);
                continue;
            };
            let wanted = match waiting.state {
                // Assume that it supplies the same share of the missing readings as of those seen so far.
                State::Open(pace) => {
                    let known = self.selection.held_before(waiting.frontier).max(rivals).max(1);
                    room.saturating_mul(pace.readings).div_ceil(known).min(room)
                }
                State::Unopened(_) => room / chosen,
            };
            turns.push(Turn { source: waiting.source, wanted: wanted.max(1) });
        }
        turns
    }

    /// For each waiting source, an estimate of how many readings the selection will still lack on reaching
    /// its frontier. `None` for a source that is not worth fetching in this round.
    fn rooms(&self) -> Vec<Option<usize>> {
        let Some(nearest) = self.waiting.first() else { return Vec::new() };
        let window = self.selection.window();
        let opens_now = |number: usize, frontier: Position| match nearest.state {
            State::Unopened(Some(far)) => {
                number < MOST_OVERLAPPING && window.direct(frontier.cmp(&far)).is_le()
            }
            _ => frontier == nearest.frontier,
        };
        // `expected` is how many more readings the nearer sources should supply before this source's
        // frontier, if they keep their rates so far.
        let (mut expected, mut total_rate, mut reached) = (0.0, 0.0, nearest.frontier.time);
        let room = |(number, waiting): (usize, &Waiting<S>)| {
            expected += total_rate * seconds_between(reached, waiting.frontier.time);
            reached = waiting.frontier.time;
            let room = (self.selection.max_count() - self.selection.held_before(waiting.frontier))
                .saturating_sub(expected as usize);
            match (waiting.state, nearest.state) {
                (State::Open(pace), State::Open(_)) => total_rate += pace.rate,
                (State::Unopened(_), _) if number == 0 || opens_now(number, waiting.frontier) => {}
                // Until the nearest source is open, nothing says how much the others are needed.
                _ => return None,
            }
            // The nearest is always fetched, so the merge always moves on.
            (room > 0 || number == 0).then_some(room)
        };
        self.waiting.iter().enumerate().map(room).collect()
    }
}

fn seconds_between(a: Timestamp, b: Timestamp) -> f64 {
    a.duration_since(b).as_secs_f64().abs()
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::{Reading, Value, Window, sort_and_drop_copies};

    fn time(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn reading((second, value): (i64, i64)) -> Reading {
        Reading::new(time(second), [("v", Value::Integer(value))].into_iter().collect())
    }

    /// Merges the sources, whose fetches hand over what `size` makes of the wanted number. Returns the
    /// readings handed over from each.
    fn merge(
        selection: &mut Selection,
        sources: &[Vec<Reading>],
        size: impl Fn(usize) -> usize,
    ) -> Vec<usize> {
        let (window, mut handed) = (selection.window(), vec![0; sources.len()]);
        let mut merge = Merge::new(selection);
        for (number, readings) in sources.iter().enumerate() {
            let mut queue = readings.clone();
            sort_and_drop_copies(&mut queue);
            let Some((first, last)) = queue.first().zip(queue.last()) else { continue };
            let (first, last) = (first.position(), last.position());
            queue.sort_by(|a, b| window.direct(a.compare(b)));
            match number % 2 {
                0 => merge.add((number, VecDeque::from(queue)), window.near_end(first, last)),
                _ => merge.add_spanning((number, queue.into()), first, last),
            }
        }
        loop {
            let turns = merge.next_turns();
            if turns.is_empty() {
                return handed;
            }
            for Turn { source: (number, mut queue), wanted } in turns {
                let fetched: Vec<_> = queue.drain(..size(wanted).clamp(1, queue.len())).collect();
                let frontier = fetched[fetched.len() - 1].position();
                handed[number] += fetched.len();
                merge.selection().offer_all(fetched);
                if !queue.is_empty() {
                    merge.resume((number, queue), frontier, Pace { readings: handed[number], rate: 1.0 });
                }
            }
        }
    }

    #[test]
    fn a_source_that_begins_after_the_last_reading_kept_is_never_opened() {
        let sources = [0..50, 100..150, 200..250].map(|seconds| seconds.map(|n| reading((n, n))).collect());
        let mut selection = Selection::new(Window::new(None, None, false), 60, usize::MAX);
        assert_eq!(merge(&mut selection, &sources, |wanted| wanted), [50, 10, 0]);
    }

    #[test]
    fn a_source_that_begins_where_the_selection_was_stopped_is_still_read() {
        let mut selection = Selection::new(Window::new(None, None, false), 9, usize::MAX);
        selection.stop_at(reading((5, 0)).position());
        merge(&mut selection, &[vec![reading((5, 0)), reading((6, 0))]], |wanted| wanted);
        assert_eq!(selection.finish(), [reading((5, 0))]);
    }

    #[test]
    fn a_merge_that_stops_early_ends_just_short_of_the_nearest_frontier() {
        for (descending, frontier, kept) in
            [(false, Position::first_at(time(5)), 4), (true, Position::last_at(time(5)), 6)]
        {
            let mut selection = Selection::new(Window::new(None, None, descending), 9, usize::MAX);
            selection.offer_all((4..7).map(|n| reading((n, 0))).collect());
            let mut merge = Merge::new(&mut selection);
            merge.add((), frontier);
            merge.stop_early();
            assert!(merge.next_turns().is_empty());
            assert!(Window::new(None, None, descending).after(selection.end().unwrap()).contains(frontier));
            assert_eq!(selection.finish(), [reading((kept, 0))]);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::with_cases(1_000) })]

        #[test]
        fn any_sources_fetched_in_any_sizes_give_the_first_distinct_readings(
            sources in prop::collection::vec(prop::collection::vec((0..25_i64, 0..3_i64), 0..30), 0..20),
            (from, to) in (0..10_i64, 5..30_i64),
            cursor: Option<(u8, bool)>,
            (max_count, fetch_size) in (1..40_usize, 0..5_usize),
            descending: bool,
        ) {
            let sources: Vec<Vec<_>> = sources.into_iter().map(|it| it.into_iter().map(reading).collect()).collect();
            let window = Window::new(Some(time(from)), Some(time(to)), descending);
            let cursor = cursor.map(|(second, value)| reading((i64::from(second % 25), value.into())).position());
            let window = cursor.map_or(window, |cursor| window.after(cursor));
            let mut selection = Selection::new(window, max_count, usize::MAX);
            merge(&mut selection, &sources, |wanted| if fetch_size == 0 { wanted } else { fetch_size });

            let all = sources.concat().iter().map(Reading::position).collect::<std::collections::BTreeSet<_>>();
            let mut expected: Vec<_> = all.into_iter().filter(|position| window.contains(*position)).collect();
            if descending {
                expected.reverse();
            }
            prop_assert_eq!(selection.end(), expected.get(max_count - 1).copied());
            expected.truncate(max_count);
            prop_assert_eq!(Vec::from_iter(selection.finish().iter().map(Reading::position)), expected);
        }
    }
}
