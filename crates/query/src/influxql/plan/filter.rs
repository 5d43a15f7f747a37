//! `WHERE`, as a range of time and a condition on tags and fields.

use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_series::Value;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::influxql::expression::{Comparison, Expression, Operation, Operator};
use crate::influxql::name::{Key, Kind, Name};
use crate::influxql::syntax::{Term, Written};
use crate::lanes::{Period, overlap, period};

/// A field or a tag, by its name.
pub(in crate::influxql) type Operand = (Arc<str>, Kind);

pub(in crate::influxql) struct Filter {
    pub period: Period,
    pub condition: Expression<Operand>,
}

/// What a time is read by.
pub(super) struct Clock<'a> {
    pub now: Timestamp,
    pub zone: Option<&'a TimeZone>,
}

impl Filter {
    pub(super) fn of(written: Option<&Written>, clock: &Clock) -> Result<Self, String> {
        let mut period = period(None, None);
        let rest = written.map(|written| without_times(written, clock, &mut period)).transpose()?.flatten();
        let condition = rest.unwrap_or(Expression::of(true)).try_replace(&mut |term| match term {
            Term::Key(key) if key.is_time() => {
                Err("time must stand alone on one side of a comparison".to_owned())
            }
            Term::Key(key) => {
                let name = key
                    .name
                    .exact()
                    .ok_or("WHERE takes a regular expression only after =~ or !~, and no *")?;
                Ok(Expression::Leaf((name.clone(), key.kind)))
            }
            Term::Call(name, _) => {
                Err(format!("{name:.40}() is not supported in a condition on tags or fields"))
            }
            Term::Duration(_) => Err("a duration can be compared only with time".into()),
        })?;
        Ok(Self { period, condition })
    }

    /// The names that are compared with a text, and do not say whether they are tags or fields.
    pub fn compared_with_text(&self) -> BTreeSet<Arc<str>> {
        let is_text = |it: &Expression<_>| matches!(it, Expression::Constant(Some(Value::Text(_))));
        let operands = self.condition.nodes().flat_map(|node| match node {
            Expression::Apply(Operation::Match { .. }, operands) => &operands[..],
            Expression::Apply(Operation::Compare(_), operands) if operands.iter().any(is_text) => operands,
            _ => &[],
        });
        let name = |operand: &Expression<Operand>| match operand {
            Expression::Leaf((name, Kind::Either)) => Some(name.clone()),
            _ => None,
        };
        operands.filter_map(name).collect()
    }

    /// What is left of the condition, given the texts of some tags.
    pub fn given<'t>(&self, text_of: impl Fn(&Operand) -> Option<&'t str>) -> Expression<Operand> {
        self.condition.replace(|operand| match text_of(operand).filter(|_| operand.1 != Kind::Field) {
            Some(text) => Expression::Constant(Some(Value::Text(text.into()))),
            None => Expression::Leaf(operand.clone()),
        })
    }
}

fn is_time(written: &Written) -> bool {
    let Expression::Leaf(Term::Key(Key { name: Name::Is(name), kind: Kind::Either })) = written else {
        return false;
    };
    // Only here does InfluxDB take any letter case.
    name.eq_ignore_ascii_case("time")
}

/// Narrows the period by the conditions on time, and returns the others.
fn without_times(written: &Written, clock: &Clock, period: &mut Period) -> Result<Option<Written>, String> {
    match written {
        Expression::Apply(operation @ (Operation::And | Operation::Or), operands) => {
            let (mut rest, mut stated) = (Vec::new(), Vec::new());
            for operand in operands {
                let mut own = self::period(None, None);
                rest.push(without_times(operand, clock, &mut own)?);
                *period = overlap(period, &own);
                stated.extend(operand.nodes().any(is_time).then_some(own));
            }
            // Dashboards have `a OR b AND time > …`, and InfluxDB applies that time to both.
            if *operation == Operation::Or
                && (stated.iter().any(|it| *it != stated[0]) || rest.contains(&None))
            {
                return Err("OR between conditions on time is not supported; ask for each range in a statement of its own".into());
            }
            let rest = Vec::from_iter(rest.into_iter().flatten());
            Ok((!rest.is_empty()).then(|| Expression::Apply(operation.clone(), rest)))
        }
        Expression::Apply(Operation::Compare(comparison), sides) if sides.iter().any(is_time) => {
            let (comparison, other) = if is_time(&sides[0]) {
                (*comparison, &sides[1])
            } else {
                (comparison.mirrored(), &sides[0])
            };
            let nanos = clock.nanos(other)?;
            let [at, after] = [0, 1].map(|tick| instant(nanos.saturating_add(tick)));
            let (start, end) = match comparison {
                Comparison::Equal => (at, after),
                Comparison::Less => (Timestamp::MIN, at),
                Comparison::AtMost => (Timestamp::MIN, after),
                Comparison::Greater => (after, Timestamp::MAX),
                Comparison::AtLeast => (at, Timestamp::MAX),
                Comparison::Unequal => return Err("time != is not supported".into()),
            };
            *period = overlap(period, &(start..end));
            Ok(None)
        }
        Expression::Apply(Operation::Compare(_) | Operation::Match { .. }, _)
        | Expression::Constant(Some(Value::Boolean(_))) => Ok(Some(written.clone())),
        _ => Err("WHERE must compare something, as in host = 'a'".into()),
    }
}

/// The nearest that there is.
pub(super) fn instant(nanos: i128) -> Timestamp {
    let nanos = nanos.clamp(Timestamp::MIN.as_nanosecond(), Timestamp::MAX.as_nanosecond());
    Timestamp::from_nanosecond(nanos).unwrap_or(Timestamp::MAX)
}

impl Clock<'_> {
    /// A time in nanoseconds since 1970, or a duration.
    pub fn nanos(&self, written: &Written) -> Result<i128, String> {
        const RULE: &str = "a time must be now(), a text such as '2026-01-31T12:00:00Z', or a number, with durations added or taken away";
        match written {
            Expression::Leaf(Term::Call(name, arguments)) if name == "now" && arguments.is_empty() => {
                Ok(self.now.as_nanosecond())
            }
            Expression::Leaf(Term::Duration(nanos)) | Expression::Constant(Some(Value::Integer(nanos))) => {
                Ok((*nanos).into())
            }
            Expression::Constant(Some(Value::Float(nanos))) => Ok(*nanos as i128),
            Expression::Constant(Some(Value::Text(text))) => {
                let local =
                    || self.zone.unwrap_or(&TimeZone::UTC).to_timestamp(text.parse::<DateTime>().ok()?).ok();
                let time = text.parse().ok().or_else(local).filter(|_| text.get(4..5) == Some("-"));
                time.map(Timestamp::as_nanosecond).ok_or_else(|| format!("'{text:.40}' is no time; {RULE}"))
            }
            Expression::Apply(Operation::Arithmetic(operators), operands) => operators
                .iter()
                .zip(&operands[1..])
                .try_fold(self.nanos(&operands[0])?, |left, (operator, right)| {
                    let is_whole =
                        !operands.iter().any(|it| matches!(it, Expression::Constant(Some(Value::Float(_)))));
                    let right = self.nanos(right)?;
                    let result = match operator {
                        Operator::Add => left.checked_add(right),
                        Operator::Subtract => left.checked_sub(right),
                        Operator::Multiply if is_whole => left.checked_mul(right),
                        Operator::Divide if is_whole => left.checked_div(right),
                        _ => None,
                    };
                    result.ok_or_else(|| RULE.into())
                }),
            _ => Err(RULE.into()),
        }
    }
}
