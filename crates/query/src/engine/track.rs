//! A **track** follows one field of one series through time, and hands each bucket to the rows as it leaves it.
//!
//! Readings and rollups' cells both come here, so the steps between them are counted once, wherever they lie.

use std::sync::Arc;

use evenkeel_series::{Cell, Point, Stretch, Value};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Question;
use super::distribution::Distribution;
use super::figures::{Figures, Latest, Source};
use super::rows::{Label, Rows};
use crate::lanes::Period;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Track {
    /// The last value before the open bucket, or before the page.
    previous: Option<Point>,
    /// The end of the last bucket that it has handed over.
    done_until: Option<Timestamp>,
    open: Option<Box<Open>>,
    /// Its first bucket and value, and the last value that has been found before the page, while that is looked for.
    unjoined: Option<Box<(Timestamp, Point, Option<Point>)>>,
    /// For the state.
    latest: Option<Box<Latest>>,
}

#[derive(Serialize, Deserialize)]
struct Open {
    bucket: Period,
    stretch: Stretch,
    values: Distribution,
}

/// Where a track's figures go.
pub(super) struct Sink<'a, R> {
    pub question: &'a Question<'a>,
    pub rows: &'a mut R,
    pub label: &'a Label,
    pub field: &'a Arc<str>,
    pub source: Source,
    /// Where the page starts for this device. What is earlier is only looked back at.
    pub start: Timestamp,
}

impl<R: Rows> Sink<'_, R> {
    fn change(&mut self, bucket: Timestamp, change: impl FnOnce(&mut Figures)) {
        self.rows.change(self.question, bucket, self.label, self.field, change);
    }
}

impl Track {
    #[inline]
    pub fn add(&mut self, time: Timestamp, value: &Value, sink: &mut Sink<impl Rows>) {
        if sink.question.summarising.is_none() {
            let latest = Latest(time, sink.source, value.clone());
            match &mut self.latest {
                Some(boxed) => **boxed = latest,
                none => *none = Some(latest.into()),
            }
            return;
        }
        let Some(point) = sink.question.number_of(value).map(|value| Point { time, value }) else { return };
        match &mut self.open {
            _ if time < sink.start => return self.look_back_at(point),
            Some(open) if time < open.bucket.end => open.stretch.add(point, sink.question.now),
            _ => self.begin(Stretch::of(point), sink),
        }
        if let Some(open) = self.open.as_mut().filter(|_| sink.question.needs_values) {
            open.values.add(point.value);
        }
    }

    /// Unless only its last value matters, the cell must lie within one bucket.
    #[inline]
    pub fn add_cell(&mut self, cell: Cell, sink: &mut Sink<impl Rows>) {
        let time = cell.last_time();
        match (cell, &mut self.open) {
            (Cell::One(time, value), _) => self.add(time, &value, sink),
            (cell, _) if sink.question.summarising.is_none() || time < sink.start => {
                self.add(time, &cell.last().1, sink)
            }
            (Cell::Several { are_booleans: true, .. }, _) if !sink.question.counts_booleans() => {}
            (Cell::Several { stretch, .. }, Some(open)) if time < open.bucket.end => {
                open.stretch.append(&stretch, sink.question.now)
            }
            (Cell::Several { stretch, .. }, _) => self.begin(*stretch, sink),
        }
    }

    fn look_back_at(&mut self, point: Point) {
        match &mut self.unjoined {
            Some(unjoined) => unjoined.2 = Some(point),
            None if self.done_until.is_none() => self.previous = Some(point),
            None => {}
        }
    }

    fn begin(&mut self, stretch: Stretch, sink: &mut Sink<impl Rows>) {
        let bucket = sink.question.bucket_of(stretch.aggregate.first.time);
        self.advance(bucket.start, sink);
        self.open = Some(Open { bucket, stretch, values: Distribution::default() }.into());
    }

    /// Hands over every bucket that ends by `until`. All values before that time must have been added.
    pub fn advance(&mut self, until: Timestamp, sink: &mut Sink<impl Rows>) {
        if let Some(latest) = self.latest.take() {
            sink.change(Timestamp::MIN, |figures| figures.add_latest(*latest));
        }
        // The rows keep count of these, so they do not wait for the bucket's end.
        if let Some(open) = self.open.as_mut().filter(|open| open.values.len() > 0) {
            sink.change(open.bucket.start, |figures| {
                figures.distribution.merge(std::mem::take(&mut open.values))
            });
        }
        if let Some(open) = self.open.take_if(|open| open.bucket.end <= until) {
            self.close(&open, sink);
        }
        if let Some(held) = self.previous.filter(|_| sink.question.needs_time_mean && self.open.is_none()) {
            self.hold(held, until, sink);
        }
    }

    fn close(&mut self, Open { bucket, stretch, .. }: &Open, sink: &mut Sink<impl Rows>) {
        let (question, source, previous) = (sink.question, sink.source, self.previous);
        let (first, last) = (stretch.aggregate.first, stretch.aggregate.last);
        sink.change(bucket.start, |figures| {
            figures.add(&stretch.aggregate, source);
            if question.needs_increase {
                figures.increase.merge(&stretch.increase());
                previous.into_iter().for_each(|previous| figures.increase.merge(&previous.change_to(first)));
            }
            if question.needs_time_mean {
                let mean = stretch.time_mean(previous, bucket.clone(), question.now);
                mean.into_iter().for_each(|mean| figures.add_time_mean(mean));
            }
        });
        // A time mean has looked back already, for every series.
        if previous.is_none() && question.needs_increase && !question.needs_time_mean {
            self.unjoined = Some((bucket.start, first, None).into());
        }
        (self.previous, self.done_until) = (Some(last), Some(bucket.end));
    }

    /// Hands over the buckets without readings in which the value holds.
    fn hold(&mut self, held: Point, until: Timestamp, sink: &mut Sink<impl Rows>) {
        let end = held.holds_until(sink.question.now).min(sink.question.range.end);
        let mut from = self.done_until.unwrap_or(sink.start);
        while from < end
            && let bucket = sink.question.bucket_of(from)
            && bucket.end <= until
        {
            sink.change(bucket.start, |figures| figures.add_time_mean(held.value.as_float()));
            let shown = sink.rows.shown();
            from =
                if bucket.end < shown.end { bucket.end.max(shown.start.min(until)) } else { Timestamp::MAX };
            self.done_until = Some(from);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.previous.is_none() && self.open.is_none()
    }

    /// Whether the change to its first value is still to be added.
    pub fn is_unjoined(&self) -> bool {
        self.unjoined.is_some()
    }

    /// Adds that change, if the value before it has been found.
    pub fn join(&mut self, sink: &mut Sink<impl Rows>) {
        if let Some((bucket, first, Some(before))) = self.unjoined.take_if(|it| it.2.is_some()).map(|it| *it)
        {
            sink.change(bucket, |figures| figures.increase.merge(&before.change_to(first)));
        }
    }
}
