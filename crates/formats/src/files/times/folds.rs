//! The hour that a clock change repeats. Where a device's rows go through it twice, their order shows which is which.

use std::collections::HashMap;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};

use super::Repeat;

/// A smaller step back is a row out of order, and no clock change.
const LEAST_TURN: SignedDuration = SignedDuration::from_mins(30);

#[derive(Clone, Default)]
pub struct Folds(HashMap<String, Clock>);

/// One device's local times.
#[derive(Clone)]
struct Clock {
    first: DateTime,
    last: DateTime,
    /// Whether it has one time twice outside a repeated hour. If so, that proves nothing inside one.
    has_doubles: bool,
    folds: HashMap<Date, Fold>,
}

/// A device's rows within one repeated hour.
#[derive(Clone, Default)]
struct Fold {
    rows: usize,
    previous: Option<DateTime>,
    /// The steps against the file's direction, if it runs forwards and if it runs backwards.
    turns: [Turns; 2],
    rows_read: usize,
}

#[derive(Clone, Copy, Default)]
struct Turns {
    count: usize,
    /// How many rows came before the last turn, and how far it went back.
    last: (usize, SignedDuration),
}

impl Folds {
    pub fn see(&mut self, device: &str, local: DateTime, is_repeated: bool) {
        let is_known = self.0.contains_key(device);
        let new = || Clock { first: local, last: local, has_doubles: false, folds: HashMap::new() };
        let clock = self.0.entry(device.into()).or_insert_with(new);
        clock.has_doubles |= is_known && !is_repeated && clock.last == local;
        clock.last = local;
        if !is_repeated {
            return;
        }
        let fold = clock.folds.entry(local.date()).or_default();
        if let Some(step) = fold.previous.replace(local).map(|previous| local.duration_since(previous)) {
            for (turns, back) in
                fold.turns.iter_mut().zip([-step, step]).filter(|(_, back)| !back.is_negative())
            {
                *turns = Turns { count: turns.count + 1, last: (fold.rows, back) };
            }
        }
        fold.rows += 1;
    }

    /// Call it for the same repeated times as [`Folds::see`], in the same order.
    pub(super) fn side_of_next(&mut self, device: &str, local: DateTime) -> Option<Repeat> {
        let clock = self.0.get_mut(device)?;
        let (is_backwards, fold) = (clock.last < clock.first, clock.folds.get_mut(&local.date())?);
        let Turns { count, last: (rows_before, back) } = fold.turns[usize::from(is_backwards)];
        // Hourly rows have the hour twice, and never step back.
        let is_clock_change =
            count == 1 && (back >= LEAST_TURN || (back.is_zero() && fold.rows == 2 && !clock.has_doubles));
        let is_after_turn = fold.rows_read >= rows_before;
        fold.rows_read += 1;
        is_clock_change.then_some(if is_after_turn == is_backwards { Repeat::Earlier } else { Repeat::Later })
    }
}
