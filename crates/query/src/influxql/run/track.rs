//! Makes a track's points: its buckets' values, with the gaps filled, and then transformed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_series::{Number, Sum, Value};
use evenkeel_store::Result;
use jiff::Timestamp;

use super::budget::Budget;
use super::reduce::Kept;
use super::row::{Row, Sample};
use crate::influxql::expression::{Operator, finite};
use crate::influxql::plan::{Call, Reduction, Select, Transformation};
use crate::influxql::syntax::Fill;
use crate::lanes::{Period, TICK};

#[derive(Clone)]
pub(super) struct Point {
    pub time: Timestamp,
    pub value: Option<Value>,
    pub row: Option<Arc<Row>>,
}

pub(super) struct Track<'a> {
    pub select: &'a Select,
    pub call: &'a Call,
    /// What `fill()` with a number gives. It suits only numbers.
    pub filler: Option<Value>,
    /// Whether it is the statement's only one.
    pub is_alone: bool,
}

impl Point {
    fn new(time: Timestamp, value: Option<Value>) -> Self {
        Self { time, value, row: None }
    }
}

impl Track<'_> {
    /// In the statement's order.
    pub fn points(&self, buckets: BTreeMap<Timestamp, Kept>, budget: &Budget) -> Result<Vec<Point>> {
        let mut points =
            Vec::from_iter(buckets.into_iter().flat_map(|(start, kept)| self.of_bucket(start, kept)));
        if self.select.is_descending {
            points.reverse();
        }
        if self.select.every().is_some() && self.call.reduction.is_filled() && self.select.fill != Fill::None
        {
            points = self.filled(points, budget)?;
        }
        Ok(self.call.transformations.iter().fold(points, |points, it| it.apply(points)))
    }

    fn of_bucket(&self, start: Timestamp, kept: Kept) -> Vec<Point> {
        let (Self { select, call, .. }, has_buckets) = (self, self.select.every().is_some());
        let from = Some(select.filter.period.start)
            .filter(|it| *it > Timestamp::MIN)
            .unwrap_or(Timestamp::UNIX_EPOCH);
        let start = if has_buckets { start } else { from };
        let Some(samples) = kept.finish(&call.reduction, start) else { return vec![Point::new(start, None)] };
        let keeps_its_time = match call.reduction {
            Reduction::Integral { unit } => return self.integrals(&samples, unit),
            Reduction::None | Reduction::Ranked { .. } => true,
            _ => self.is_alone && call.is_a_selector() && !has_buckets,
        };
        let point = |Sample { time, value, row, .. }| Point {
            time: if keeps_its_time { time } else { start },
            value: Some(value),
            row,
        };
        samples.into_iter().map(point).collect()
    }

    /// The area under the lines between the samples. What lies in empty buckets goes to the next one that has a sample.
    fn integrals(&self, samples: &[Sample], unit: Duration) -> Vec<Point> {
        let mut points = samples.iter().filter_map(|it| Some((it.time, it.value.as_number()?)));
        let Some(mut last) = points.next() else { return Vec::new() };
        let seconds = |from: Timestamp, to: Timestamp| to.duration_since(from).as_secs_f64();
        let area = |a: (_, f64), b: (_, f64)| a.1.midpoint(b.1) * seconds(a.0, b.0) / unit.as_secs_f64();
        let (mut all, mut bucket, mut sum) = (Vec::new(), self.select.buckets.of(last.0), 0.0);
        for next in points {
            if next.0 >= bucket.end {
                let edge = (
                    bucket.end,
                    last.1 + (next.1 - last.1) * seconds(last.0, bucket.end) / seconds(last.0, next.0),
                );
                all.push(Point::new(bucket.start, finite(sum + area(last, edge))));
                (bucket, sum, last) = (self.select.buckets.of(next.0), 0.0, edge);
            }
            (sum, last) = (sum + area(last, next), next);
        }
        // Without buckets, InfluxDB dates it 1970.
        let start = if self.select.every().is_some() { bucket.start } else { Timestamp::UNIX_EPOCH };
        all.extend((last.0 != start || sum != 0.0).then(|| Point::new(start, finite(sum))));
        all
    }

    /// One point for each bucket of the range. Without a start, that begins with the earliest point.
    fn filled(&self, points: Vec<Point>, budget: &Budget) -> Result<Vec<Point>> {
        let (Self { select, call, .. }, mut all) = (self, Vec::<Point>::new());
        let Some(earliest) = points.iter().map(|point| point.time).min() else { return Ok(points) };
        let Period { start, end } = select.period(call.look_back());
        let range = select.buckets.of(if start > Timestamp::MIN { start } else { earliest }).start..end;
        let before = |time: Timestamp| time.checked_sub(TICK).ok();
        let step =
            |time: Option<Timestamp>| Some(select.buckets.of(time.filter(|time| range.contains(time))?));
        let first = step(if select.is_descending { before(end) } else { Some(range.start) });
        let buckets = std::iter::successors(first, |it| {
            step(if select.is_descending { before(it.start) } else { Some(it.end) })
        });

        let most = select.rows.end().filter(|_| call.transformations.is_empty()).unwrap_or(usize::MAX);
        let length = select.every().unwrap_or(TICK).as_secs_f64();
        let count = (range.end.duration_since(range.start).as_secs_f64() / length) as usize;
        budget.spend(count.min(most).saturating_mul(size_of::<Point>()))?;
        let (mut points, mut previous) =
            (points.into_iter().filter(|it| range.contains(&it.time)).peekable(), None);
        for Period { start: time, .. } in buckets.take(most) {
            let found = points.next_if(|point| point.time == time);
            previous = found.as_ref().map_or(previous, |_| Some(all.len()));
            let point =
                found.unwrap_or_else(|| self.gap(time, previous.map(|at| &all[at]), points.peek(), length));
            budget.spend(point.value.as_ref().map_or(0, Value::text_bytes))?;
            all.push(point);
        }
        Ok(all)
    }

    fn gap(&self, time: Timestamp, previous: Option<&Point>, next: Option<&Point>, length: f64) -> Point {
        let between = |from: &Point, to: &Point| {
            // In whole buckets, as a day can have 23 or 25 hours.
            let steps = |time: Timestamp| (time.duration_since(from.time).as_secs_f64() / length).round();
            let (start, end) = (from.value.as_ref()?.as_number()?, to.value.as_ref()?.as_number()?);
            finite(start + (end - start) / steps(to.time) * steps(time))
        };
        match &self.select.fill {
            Fill::Previous => Point { time, ..previous.cloned().unwrap_or(Point::new(time, None)) },
            Fill::Linear => Point::new(time, previous.zip(next).and_then(|(from, to)| between(from, to))),
            Fill::Number(_) => Point::new(time, self.filler.clone()),
            _ => Point::new(time, self.call.reduction.is_a_count().then_some(Value::Integer(0))),
        }
    }
}

impl Transformation {
    /// It passes over what is no number.
    fn apply(self, points: Vec<Point>) -> Vec<Point> {
        let number = |it: Point| {
            Some((it.time, Number::of(it.value.as_ref().filter(|it| it.as_number().is_some())?)?))
        };
        let (mut numbers, mut sum) = (Vec::from_iter(points.into_iter().filter_map(number)), Sum::default());
        match self {
            Self::Change { unit, is_non_negative } => {
                numbers.dedup_by_key(|(time, _)| *time);
                let change = |&[(then, old), (time, new)]: &[(Timestamp, Number); 2]| {
                    let change = Operator::Subtract.apply(&new.into(), &old.into())?;
                    let (size, elapsed) =
                        (change.as_number()?, time.duration_since(then).abs().as_secs_f64());
                    let value =
                        unit.map_or(Some(change), |unit| finite(size / (elapsed / unit.as_secs_f64())));
                    (size >= 0.0 || !is_non_negative).then(|| Point::new(time, value))
                };
                numbers.array_windows().filter_map(change).collect()
            }
            Self::MovingAverage(count) => {
                let average = |(at, &(time, number)): (usize, &(Timestamp, Number))| {
                    sum.add(number);
                    at.checked_sub(count).into_iter().for_each(|old| sum.subtract(numbers[old].1));
                    (at + 1 >= count).then(|| Point::new(time, finite(sum.divided_by(count as f64))))
                };
                numbers.iter().enumerate().filter_map(average).collect()
            }
            Self::CumulativeSum => {
                let total = |(time, number)| {
                    sum.add(number);
                    Point::new(time, sum.value().map(Value::from))
                };
                numbers.into_iter().map(total).collect()
            }
        }
    }
}
