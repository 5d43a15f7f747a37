//! Decides which lane to read next, and how much of it. It does no I/O.
//!
//! The lane that is furthest behind goes first, so that the earliest buckets become whole first. A device's lanes are read
//! one after another, so that its series come in order of time.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use evenkeel_series::{Member, Position};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fetch::{Fetched, MOST_WEIGHT, StepSize, time_after};
use crate::lanes::{CONCURRENT_LANES, Lane};

/// How far a lane has been read.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) enum Frontier {
    #[default]
    Start,
    /// A position, whose own form postcard cannot read back.
    After(Timestamp, Member, u64, u64),
    Done,
}

pub(super) struct Schedule<'a> {
    lanes: &'a [Lane],
    pub frontiers: Vec<Frontier>,
    sizes: Vec<StepSize>,
    /// For each lane, how many others it waits for, and those that wait for it.
    waits: Vec<(usize, Vec<usize>)>,
    /// By the time that they have reached, and then by their first device, which is the order of rows too.
    ready: BinaryHeap<Reverse<(Timestamp, Option<usize>, usize)>>,
    /// Where the page starts for each lane's devices. A lane that looks back counts as being there.
    starts: Vec<Timestamp>,
    /// The steps under way, and their weight.
    running: (usize, usize),
}

impl Frontier {
    pub fn after(Position { time, member, series, digest }: Position) -> Self {
        Self::After(time, member, series, digest)
    }

    pub fn position(self) -> Option<Position> {
        let Self::After(time, member, series, digest) = self else { return None };
        Some(Position { time, member, series, digest })
    }
}

impl<'a> Schedule<'a> {
    /// `frontiers` are those of an earlier page, or none. `days` is how many days a first step takes.
    pub fn new(lanes: &'a [Lane], mut frontiers: Vec<Frontier>, starts: Vec<Timestamp>, days: usize) -> Self {
        frontiers.resize(lanes.len(), Frontier::Start);
        let (mut waits, mut last_of) = (vec![(0, Vec::new()); lanes.len()], HashMap::new());
        let unfinished = || (0..lanes.len()).filter(|at| !matches!(frontiers[*at], Frontier::Done));
        for at in unfinished() {
            let earlier = BTreeSet::from_iter(
                lanes[at].seats.values().filter_map(|device| last_of.insert(*device, at)),
            );
            waits[at].0 = earlier.len();
            earlier.into_iter().for_each(|earlier| waits[earlier].1.push(at));
        }
        let free = Vec::from_iter(unfinished().filter(|at| waits[*at].0 == 0));
        let mut schedule = Self {
            lanes,
            frontiers,
            sizes: vec![StepSize::first(lanes.len(), days); lanes.len()],
            waits,
            ready: BinaryHeap::new(),
            starts,
            running: (0, 0),
        };
        free.into_iter().for_each(|at| schedule.make_ready(at));
        schedule
    }

    /// All of the lane's readings before this time have been read.
    pub fn reached(&self, lane: usize) -> Timestamp {
        match self.frontiers[lane] {
            Frontier::Done => self.lanes[lane].period.end,
            frontier => frontier.position().map_or(self.lanes[lane].period.start, time_after),
        }
    }

    /// The lane to read next, if there is room for it. Give it back with [`Schedule::take_back`].
    pub fn next(&mut self) -> Option<(usize, StepSize)> {
        let (&Reverse((.., lane)), (steps, weight)) = (self.ready.peek()?, self.running);
        let size = self.sizes[lane];
        (steps < CONCURRENT_LANES && weight + size.weight <= MOST_WEIGHT).then(|| {
            self.ready.pop();
            self.running = (steps + 1, weight + size.weight);
            (lane, size)
        })
    }

    /// Without anything fetched, no more of the lane is needed.
    pub fn take_back(&mut self, lane: usize, fetched: Option<&Fetched>) {
        let size = &mut self.sizes[lane];
        self.running = (self.running.0 - 1, self.running.1 - size.weight);
        if let Some(fetched @ Fetched { end: Some(end), .. }) = fetched {
            *size = size.after(fetched);
            self.frontiers[lane] = Frontier::after(*end);
            return self.make_ready(lane);
        }
        self.frontiers[lane] = Frontier::Done;
        for later in std::mem::take(&mut self.waits[lane].1) {
            self.waits[later].0 -= 1;
            if self.waits[later].0 == 0 {
                self.make_ready(later);
            }
        }
    }

    /// The time before which every lane has been read, unless all are done. No step may be under way.
    pub fn behind(&self) -> Option<Timestamp> {
        self.ready.peek().map(|Reverse((time, ..))| *time)
    }

    fn make_ready(&mut self, lane: usize) {
        let first_device = self.lanes[lane].seats.values().min().copied();
        self.ready.push(Reverse((self.reached(lane).max(self.starts[lane]), first_device, lane)));
    }
}
