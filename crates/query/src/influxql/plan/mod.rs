//! Turns statements into plans, and refuses what cannot be answered. It does no I/O.

mod call;
mod filter;
mod outputs;

use std::sync::Arc;
use std::time::Duration;

use evenkeel_series::{Calendar, Every};
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub(super) use self::call::{Call, Reduction, Transformation};
use self::filter::{Clock, instant};
pub(super) use self::filter::{Filter, Operand};
pub(super) use self::outputs::{Input, Output, Outputs};
use super::expression::Expression;
use super::name::{Kind, Name};
use super::syntax::{self, Fill, Show, Slice, Source, Statement, Term, Written};
use crate::engine::Buckets;
use crate::lanes::{Period, overlap, period};

pub(super) struct Select {
    pub outputs: Outputs,
    pub measurements: Vec<Name>,
    pub subqueries: Vec<Select>,
    pub filter: Filter,
    /// What the statement around it reads. It does not look back beyond that.
    bounds: Period,
    /// The tags that keep series apart.
    pub by: Vec<Name>,
    pub buckets: Arc<Buckets>,
    pub fill: Fill,
    pub is_descending: bool,
    pub rows: Slice,
    pub series: Slice,
    pub zone: Option<TimeZone>,
}

impl Select {
    /// A subquery takes its order from the statement around it, and its buckets if it has none. It keeps within that
    /// one's range, and keeps the same tags apart.
    fn of(written: &syntax::Select, outer: Option<&Self>, now: Timestamp) -> Result<Self, String> {
        let zone = written.zone.clone();
        let clock = Clock { now, zone: zone.as_ref() };
        let mut filter = Filter::of(written.condition.as_ref(), &clock)?;
        let (mut by, every) = dimensions(&written.by, &clock)?;
        let mut calendar = every.and_then(|every| Calendar::new(every, zone.clone()));
        let mut is_descending = written.is_descending == Some(true);
        let bounds = outer.map_or(period(None, None), Self::reach);
        if let Some(outer) = outer {
            if written.is_descending.is_some_and(|own| own != outer.is_descending) {
                return Err("a subquery must have the ORDER BY of the statement around it".into());
            }
            filter.period = overlap(&filter.period, &bounds);
            for call in &outer.outputs.calls {
                if let Reduction::Ranked { tags, .. } = &call.reduction {
                    by.extend(tags.iter().cloned().map(Name::Is));
                }
            }
            by.extend(outer.by.iter().filter(|name| name.exact().is_some()).cloned());
            (calendar, is_descending) = (calendar.or(outer.buckets.calendar.clone()), outer.is_descending);
        }
        if calendar.is_some() && filter.period.end == Timestamp::MAX {
            filter.period.end = instant(now.as_nanosecond() + 1);
        }
        let outputs = Outputs::of(&written.fields, calendar.as_ref().map(Calendar::usual_length))?;
        if every.is_some()
            && (outputs.calls.is_empty() || outputs.calls.iter().any(|it| it.reduction == Reduction::None))
        {
            return Err("GROUP BY time() needs a function such as mean() around each field".into());
        }
        let fill = match &written.fill {
            Fill::None | Fill::Linear if outputs.calls.is_empty() => {
                return Err("fill(none) and fill(linear) need a function".into());
            }
            Fill::Null if outer.is_some() => Fill::None,
            fill => fill.clone(),
        };
        let mut select = Self {
            outputs,
            measurements: Vec::new(),
            subqueries: Vec::new(),
            filter,
            bounds,
            by,
            buckets: Buckets::new(calendar),
            fill,
            is_descending,
            rows: written.rows,
            series: written.series,
            zone,
        };
        for source in &written.sources {
            match source {
                Source::Measurement(name) => select.measurements.push(name.clone()),
                Source::Subquery(inner) => select.subqueries.push(Self::of(inner, Some(&select), now)?),
            }
        }
        Ok(select)
    }

    /// The length of its buckets.
    pub fn every(&self) -> Option<Duration> {
        self.buckets.calendar.as_ref().map(Calendar::usual_length)
    }

    /// Its range, and so many buckets before that in its order.
    pub fn period(&self, look_back: u32) -> Period {
        let Period { start, end } = self.filter.period;
        let more = self.every().map_or(0, |every| every.as_nanos() as i128 * i128::from(look_back));
        let widened = match self.is_descending {
            _ if start >= end => start..end,
            true => start..instant(end.as_nanosecond() + more),
            false => instant(start.as_nanosecond() - more)..end,
        };
        overlap(&widened, &self.bounds)
    }

    /// All that it reads.
    pub fn reach(&self) -> Period {
        self.period(self.outputs.calls.iter().map(Call::look_back).max().unwrap_or(0))
    }
}

/// The tags and the buckets of `GROUP BY`.
fn dimensions(written: &[Written], clock: &Clock) -> Result<(Vec<Name>, Option<Every>), String> {
    let (mut tags, mut every) = (Vec::new(), None);
    for dimension in written {
        match dimension {
            Expression::Leaf(Term::Key(key)) if key.kind != Kind::Field && !key.is_time() => {
                tags.push(key.name.clone())
            }
            Expression::Leaf(Term::Call(name, arguments)) if name == "time" && every.is_none() => {
                every = Some(interval(arguments, clock)?)
            }
            _ => return Err("GROUP BY takes tags, and once time() with a duration".into()),
        }
    }
    Ok((tags, every))
}

fn interval(arguments: &[Written], clock: &Clock) -> Result<Every, String> {
    let has_a_unit = |written: &Written| written.leaves().any(|term| matches!(term, Term::Duration(_)));
    let (length, offset) = match arguments {
        [length] if has_a_unit(length) => (clock.nanos(length)?, 0),
        [length, offset] if has_a_unit(length) => (clock.nanos(length)?, clock.nanos(offset)?),
        _ => (0, 0),
    };
    match i64::try_from(length) {
        Ok(whole @ 1..) => {
            Ok(Every::Nanoseconds { length: whole.unsigned_abs(), offset: (offset % length) as i64 })
        }
        _ => Err("time() takes a duration above zero such as 5m, and perhaps an offset".into()),
    }
}

pub(super) fn statement(
    written: Statement<syntax::Select, Option<Written>>,
    now: Timestamp,
) -> Result<Statement<Select, Filter>, String> {
    Ok(match written {
        Statement::CreateDatabase => Statement::CreateDatabase,
        Statement::ShowDatabases => Statement::ShowDatabases,
        Statement::ShowRetentionPolicies => Statement::ShowRetentionPolicies,
        Statement::Show(written) => Statement::Show(show(written, now)?),
        Statement::Select(written) => Statement::Select(Select::of(&written, None, now)?.into()),
    })
}

fn show(written: Show<Option<Written>>, now: Timestamp) -> Result<Show<Filter>, String> {
    let Show { listing, measurements, filter, rows } = written;
    let filter = Filter::of(filter.as_ref(), &Clock { now, zone: None })?;
    let is_of_a_field = |node: &Expression<Operand>| {
        match node {
        Expression::Leaf((name, kind)) => *kind == Kind::Field || ["_name", "_tagKey", "_tagValue"].contains(&&**name),
        Expression::Apply(_, operands) => {
            operands.iter().any(|it| matches!(it, Expression::Constant(value) if value.as_ref().is_none_or(|it| it.as_text().is_none())))
        }
        Expression::Constant(_) => false,
    }
    };
    if filter.condition.nodes().any(is_of_a_field) {
        return Err("SHOW supports conditions only on tags and time".into());
    }
    Ok(Show { listing, measurements, filter, rows })
}
