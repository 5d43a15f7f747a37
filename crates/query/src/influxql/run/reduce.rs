//! What a call keeps of one bucket's values, and what it makes of that. Values may come in any order, but for those of one
//! series and instant.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use evenkeel_series::{Aggregate, Number, Point, Series, Value};
use jiff::Timestamp;

use super::row::Sample;
use crate::influxql::expression::{Operator, finite};
use crate::influxql::plan::Reduction;

pub(super) enum Kept {
    Count(u64),
    Figures(Option<Box<Aggregate>>),
    /// The one that is selected so far, and after it the newest, whose series may have another at its instant.
    One(Vec<Sample>),
    /// One for each different value, or each combination of some tags.
    Each(BTreeMap<Sorted, Sample>),
    All(Vec<Sample>),
}

/// A value as a key.
#[derive(PartialEq)]
pub(super) struct Sorted(Value);

impl Eq for Sorted {}

impl PartialOrd for Sorted {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Sorted {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.compare(&other.0)
    }
}

impl Kept {
    /// About the bytes that one takes, with its place in a map.
    pub const WEIGHT: usize = 320;

    pub fn new(reduction: &Reduction) -> Self {
        match reduction {
            Reduction::Count => Self::Count(0),
            Reduction::Sum | Reduction::Mean | Reduction::Spread | Reduction::Stddev => Self::Figures(None),
            Reduction::Min | Reduction::Max | Reduction::First | Reduction::Last => {
                Self::One(Vec::with_capacity(2))
            }
            Reduction::Distinct | Reduction::CountDistinct => Self::Each(BTreeMap::new()),
            Reduction::Ranked { tags, .. } if !tags.is_empty() => Self::Each(BTreeMap::new()),
            _ => Self::All(Vec::new()),
        }
    }

    /// How many samples it holds.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Count(_) | Self::Figures(_) => 0,
            Self::Each(samples) => samples.len(),
            Self::One(samples) | Self::All(samples) => samples.len(),
        }
    }

    /// Its call must take its value.
    #[inline]
    pub fn add(&mut self, reduction: &Reduction, sample: Sample) {
        match self {
            Self::Count(count) => *count += 1,
            Self::Figures(figures) => {
                let Some(point) = Number::of(&sample.value).map(|value| Point { time: sample.time, value })
                else {
                    return;
                };
                match figures {
                    Some(figures) => figures.add(point),
                    None => *figures = Some(Aggregate::of(point).into()),
                }
            }
            Self::One(samples) => match (samples.last_mut(), reduction) {
                // Within one series and instant the order of readings decides, as it does in a rollup.
                (Some(newest), Reduction::First | Reduction::Last)
                    if (newest.time, newest.series) == (sample.time, sample.series) =>
                {
                    if *reduction == Reduction::Last {
                        *newest = sample;
                    }
                }
                _ => {
                    keep_the_best(reduction, samples);
                    samples.push(sample);
                }
            },
            Self::Each(samples) => match samples.entry(key_of(reduction, &sample)) {
                Entry::Occupied(mut old) if rank(reduction, &sample, old.get()).is_lt() => {
                    *old.get_mut() = sample
                }
                Entry::Occupied(_) => {}
                Entry::Vacant(none) => drop(none.insert(sample)),
            },
            Self::All(samples) => {
                samples.push(sample);
                if let Reduction::Ranked { count, .. } = reduction
                    && samples.len() / 2 > *count
                {
                    keep_best(reduction, *count, samples);
                }
            }
        }
    }

    /// For a reduction that [adds up](Reduction::adds_up). `value_of` gives a number the type that it was stored with.
    #[inline]
    pub fn add_figures(
        &mut self,
        reduction: &Reduction,
        more: &Aggregate,
        series: u64,
        value_of: impl Fn(Number) -> Value,
    ) {
        let Point { time, value } = match (&mut *self, reduction) {
            (Self::Count(count), _) => return *count += more.count(),
            (Self::Figures(Some(figures)), _) => return figures.merge(more),
            (Self::Figures(none), _) => return *none = Some(more.clone().into()),
            (_, Reduction::Min) => more.min,
            (_, Reduction::Max) => more.max,
            (_, Reduction::First) => more.first,
            _ => more.last,
        };
        self.add(reduction, Sample { time, value: value_of(value), series, row: None });
    }

    /// In order of time. What is of no one row has the time `start`, and `None` is a value that cannot be worked out.
    pub fn finish(self, reduction: &Reduction, start: Timestamp) -> Option<Vec<Sample>> {
        let figure = |value| Some(vec![Sample { time: start, value, series: 0, row: None }]);
        let mut samples = match (self, reduction) {
            (Self::Count(count), _) => return figure(Value::Integer(count.cast_signed())),
            (Self::Each(samples), Reduction::CountDistinct) => {
                return figure(Value::Integer(samples.len() as i64));
            }
            (Self::Figures(all), Reduction::Sum) => return figure(all?.sum()?.into()),
            (Self::Figures(all), Reduction::Mean) => return figure(finite(all?.mean())?),
            (Self::Figures(all), Reduction::Stddev) => return figure(Value::Float(all?.deviation()?)),
            (Self::Figures(all), _) => {
                return figure(
                    all.and_then(|it| Operator::Subtract.apply(&it.max.value.into(), &it.min.value.into()))?,
                );
            }
            (Self::One(mut samples), _) => {
                keep_the_best(reduction, &mut samples);
                return Some(samples);
            }
            (Self::Each(samples), _) => samples.into_values().collect(),
            (Self::All(samples), _) => samples,
        };
        let count = samples.len();
        let mut nth = |at| samples.select_nth_unstable_by(at, |a, b| rank(&Reduction::Min, a, b)).1.clone();
        match reduction {
            Reduction::Median => {
                let [low, high] = [(count - 1) / 2, count / 2].map(|at| nth(at).value);
                return figure(if low == high {
                    low
                } else {
                    finite(low.as_number()?.midpoint(high.as_number()?))?
                });
            }
            // InfluxDB rounds the rank, so a low percentile of few values has none.
            Reduction::Percentile(percent) => {
                let rank = (count as f64 * percent / 100.0 + 0.5).floor() as usize;
                return Some(Vec::from_iter(rank.checked_sub(1).map(nth)));
            }
            Reduction::Ranked { count, .. } => keep_best(reduction, *count, &mut samples),
            _ => {}
        }
        samples.sort_by_key(|sample| (sample.time, sample.series));
        Some(samples)
    }
}

/// `Less` if the reduction would select the new one rather than the old.
#[inline]
fn rank(reduction: &Reduction, new: &Sample, old: &Sample) -> Ordering {
    let (earlier, lower) = (new.time.cmp(&old.time), || new.value.compare(&old.value));
    match reduction {
        Reduction::Min | Reduction::Ranked { is_top: false, .. } => lower().then(earlier),
        Reduction::Max | Reduction::Ranked { is_top: true, .. } => lower().reverse().then(earlier),
        Reduction::First => earlier.then_with(|| lower().reverse()),
        Reduction::Last => earlier.then_with(lower).reverse(),
        _ => earlier,
    }
    .then(new.series.cmp(&old.series))
}

/// Of at most two.
#[inline]
fn keep_the_best(reduction: &Reduction, samples: &mut Vec<Sample>) {
    if let [old, new] = &samples[..] {
        samples.swap_remove(usize::from(rank(reduction, new, old).is_ge()));
    }
}

fn keep_best(reduction: &Reduction, count: usize, samples: &mut Vec<Sample>) {
    samples.sort_by(|a, b| rank(reduction, a, b));
    samples.truncate(count);
}

fn key_of(reduction: &Reduction, sample: &Sample) -> Sorted {
    let (Reduction::Ranked { tags, .. }, Some(row)) = (reduction, &sample.row) else {
        return Sorted(sample.value.clone());
    };
    let apart = Series::from_iter(row.tags.tags().filter(|(name, _)| tags.iter().any(|tag| **tag == **name)));
    Sorted(Value::Integer(apart.hash().cast_signed()))
}
