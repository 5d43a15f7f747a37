//! A position as a cursor holds it.

use evenkeel_series::{Position, Reading, Window};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Earlier versions ordered an instant's readings by digest alone. Their cursors have no series, and mean that the
/// instant's readings up to that digest are done. A page that goes on from one reads the whole instant, and leaves
/// those out.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Place {
    time: Timestamp,
    series: Option<u64>,
    digest: u64,
    /// The digest of such a cursor, for as long as paging is within its instant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    done: Option<u64>,
}

impl Place {
    /// `previous` is where the page began.
    pub fn new(Position { time, series, digest }: Position, previous: Option<Self>) -> Self {
        let done = previous.filter(|previous| previous.time == time).and_then(Self::done_digest);
        Self { time, series: Some(series), digest, done }
    }

    fn done_digest(self) -> Option<u64> {
        if self.series.is_some() { self.done } else { Some(self.digest) }
    }

    /// What a read goes on after.
    pub fn position(self, window: Window) -> Position {
        let (first, last) = (Position::first_at(self.time), Position::last_at(self.time));
        match self.series {
            Some(series) => Position { time: self.time, series, digest: self.digest },
            None if self.digest == window.near_end(last, first).digest => window.near_end(last, first),
            None => window.step_back(window.near_end(first, last)).unwrap_or(first),
        }
    }

    /// For a summary, whose cursor never lies among the readings of an instant that count.
    pub fn position_between_buckets(self) -> Position {
        let series = self.series.unwrap_or(if self.digest == u64::MAX { u64::MAX } else { 0 });
        Position { time: self.time, series, digest: self.digest }
    }

    pub fn has_passed(self, reading: &Reading, window: Window) -> bool {
        let done = self.done_digest().filter(|_| reading.time() == self.time);
        done.is_some_and(|done| {
            if window.is_descending() { reading.digest() >= done } else { reading.digest() <= done }
        })
    }
}
