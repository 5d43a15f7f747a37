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

use std::time::Duration;

use jiff::Timestamp;

use crate::{Position, Selection, bucket_of};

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

    /// No source that it holds has an unread reading before this.
    pub fn nearest_frontier(&self) -> Option<Position> {
        self.waiting.iter().map(|it| it.frontier).min_by(|a, b| self.selection.window().direct(a.cmp(b)))
    }

    /// Ends the selection just before the nearest frontier, so that it needs no more fetches. It does nothing
    /// if that would leave no part of the window. Every turn must have been given back first.
    ///
    /// Among several members, a frontier may be another's reading. The end is then a whole minute, which says little.
    pub fn stop_early(&mut self) {
        let window = self.selection.window();
        let mut nearest = self.nearest_frontier();
        if !self.selection.members().has(0) {
            nearest = nearest.and_then(|frontier| {
                let (start, end) = bucket_of(frontier.time, Duration::from_secs(60));
                Some(window.near_end(Position::first_at(start), Position::first_at(end?).step(-1)?))
            });
        }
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
            let room = self
                .selection
                .max_count()
                .saturating_sub(self.selection.held_before(waiting.frontier))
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
mod tests;
