//! A call such as `derivative(mean(kwh), 1h)`: a field, what is made of each bucket's values, and what is then made of that.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_series::Value;

use crate::influxql::expression::Expression;
use crate::influxql::name::{Kind, Name};
use crate::influxql::syntax::{Term, Written};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub(in crate::influxql) struct Call {
    pub field: Name,
    /// The innermost function's.
    pub name: String,
    pub reduction: Reduction,
    /// From the innermost on.
    pub transformations: Vec<Transformation>,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::influxql) enum Reduction {
    Count,
    Sum,
    Mean,
    Spread,
    Stddev,
    Median,
    CountDistinct,
    Min,
    Max,
    First,
    Last,
    Percentile(f64),
    /// With tags, at most one of each of their combinations.
    Ranked {
        is_top: bool,
        count: usize,
        tags: Vec<Arc<str>>,
    },
    Distinct,
    Integral {
        unit: Duration,
    },
    /// The values themselves, for a transformation.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::influxql) enum Transformation {
    /// With a unit it is a derivative.
    Change {
        unit: Option<Duration>,
        is_non_negative: bool,
    },
    MovingAverage(usize),
    CumulativeSum,
}

impl Call {
    /// `every` is the length of the statement's buckets.
    pub(super) fn of(name: &str, arguments: &[Written], every: Option<Duration>) -> Result<Self, String> {
        let (first, rest) = arguments
            .split_first()
            .ok_or_else(|| format!("{name:.40}() is not supported without a field"))?;
        let Some(transformation) = Transformation::of(name, rest, every)? else {
            return match first {
                Expression::Leaf(Term::Call(inner, arguments))
                    if [name, inner] == ["count", "distinct"] && rest.is_empty() =>
                {
                    Ok(Self { reduction: Reduction::CountDistinct, ..Self::of(inner, arguments, every)? })
                }
                _ => Self::reducing(name, first, Reduction::of(name, rest)?),
            };
        };
        let mut call = match first {
            Expression::Leaf(Term::Call(inner, arguments)) => {
                let inner = Self::of(inner, arguments, every)?;
                every
                    .map(|_| inner)
                    .ok_or_else(|| format!("{name}() of another function needs GROUP BY time()"))?
            }
            _ => Self::reducing(name, first, Reduction::None)?,
        };
        call.transformations.push(transformation);
        Ok(call)
    }

    fn reducing(name: &str, field: &Written, reduction: Reduction) -> Result<Self, String> {
        match field {
            Expression::Leaf(Term::Key(key)) if key.kind != Kind::Tag && !key.is_time() => Ok(Self {
                field: key.name.clone(),
                name: name.into(),
                reduction,
                transformations: Vec::new(),
            }),
            _ => Err(format!("{name}() takes a field; work anything else out in a subquery")),
        }
    }

    /// How many buckets before its range it reads, so that the first one has a change too.
    pub fn look_back(&self) -> u32 {
        self.transformations.iter().filter(|it| **it != Transformation::CumulativeSum).count() as u32
    }

    /// It passes over other values.
    pub fn takes(&self, value: &Value) -> bool {
        match self.reduction {
            _ if self.reduction.is_a_count() => true,
            _ if !self.transformations.is_empty() => value.as_number().is_some(),
            Reduction::Distinct | Reduction::First | Reduction::Last => true,
            Reduction::Min | Reduction::Max => value.as_text().is_none(),
            _ => value.as_number().is_some(),
        }
    }

    /// Whether each value that it gives is that of one row.
    pub fn is_a_selector(&self) -> bool {
        use Reduction::{First, Last, Max, Min, Percentile, Ranked};
        self.transformations.is_empty()
            && matches!(self.reduction, Min | Max | First | Last | Percentile(_) | Ranked { .. })
    }
}

impl Reduction {
    fn of(name: &str, rest: &[Written]) -> Result<Self, String> {
        let plain = match name {
            "count" => Self::Count,
            "sum" => Self::Sum,
            "mean" => Self::Mean,
            "spread" => Self::Spread,
            "stddev" => Self::Stddev,
            "median" => Self::Median,
            "min" => Self::Min,
            "max" => Self::Max,
            "first" => Self::First,
            "last" => Self::Last,
            "distinct" => Self::Distinct,
            "integral" => return Ok(Self::Integral { unit: unit(name, rest)?.unwrap_or(SECOND) }),
            "percentile" => {
                let percent =
                    if let [Expression::Constant(Some(value))] = rest { value.as_number() } else { None };
                let percent = percent.filter(|it| (0.0..=100.0).contains(it));
                return percent
                    .map(Self::Percentile)
                    .ok_or("percentile() takes a field, and a number from 0 to 100".into());
            }
            "top" | "bottom" => {
                let tag = |written: &Written| match written {
                    Expression::Leaf(Term::Key(key)) => key.name.exact().cloned(),
                    _ => None,
                };
                let ranked = rest.split_last().and_then(|(last, tags)| {
                    Some(Self::Ranked {
                        is_top: name == "top",
                        count: count(last)?,
                        tags: tags.iter().map(tag).collect::<Option<_>>()?,
                    })
                });
                return ranked
                    .ok_or_else(|| format!("{name}() takes a field, any tags, and a whole number from 1"));
            }
            _ => return Err(format!("the function {name:.40}() is not supported")),
        };
        rest.is_empty().then_some(plain).ok_or_else(|| format!("{name}() takes one field"))
    }

    pub fn is_a_count(&self) -> bool {
        matches!(self, Self::Count | Self::CountDistinct)
    }

    /// Whether a rollup's cells have all that it needs.
    pub fn adds_up(&self) -> bool {
        use Reduction::{Count, First, Last, Max, Mean, Min, Spread, Stddev, Sum};
        matches!(self, Count | Sum | Mean | Spread | Stddev | Min | Max | First | Last)
    }

    /// Whether it gives one value for a bucket, and `fill()` one for an empty bucket.
    pub fn is_filled(&self) -> bool {
        !matches!(self, Self::Ranked { .. } | Self::Distinct | Self::Integral { .. } | Self::None)
    }
}

impl Transformation {
    /// `None` if the name is that of no transformation.
    fn of(name: &str, rest: &[Written], every: Option<Duration>) -> Result<Option<Self>, String> {
        let is_non_negative = name.starts_with("non_negative_");
        Ok(Some(match (name, rest) {
            ("derivative" | "non_negative_derivative", _) => {
                Self::Change { unit: unit(name, rest)?.or(every).or(Some(SECOND)), is_non_negative }
            }
            ("difference" | "non_negative_difference", []) => Self::Change { unit: None, is_non_negative },
            ("cumulative_sum", []) => Self::CumulativeSum,
            ("difference" | "non_negative_difference" | "cumulative_sum", _) => {
                return Err(format!("{name}() takes one argument"));
            }
            ("moving_average", _) => {
                let count =
                    if let [written] = rest { count(written).filter(|count| *count > 1) } else { None };
                Self::MovingAverage(count.ok_or("moving_average() takes a field, and a whole number from 2")?)
            }
            _ => return Ok(None),
        }))
    }
}

fn count(written: &Written) -> Option<usize> {
    let Expression::Constant(Some(Value::Integer(count @ 1..))) = written else { return None };
    usize::try_from(*count).ok()
}

fn unit(name: &str, rest: &[Written]) -> Result<Option<Duration>, String> {
    match rest {
        [] => Ok(None),
        [Expression::Leaf(Term::Duration(nanos @ 1..))] => {
            Ok(Some(Duration::from_nanos(nanos.unsigned_abs())))
        }
        _ => Err(format!("{name}() takes a field, and perhaps a duration such as 1s")),
    }
}
