//! Runs statements. Only this file does I/O.
//!
//! ```text
//! walk ─ Feed ─┬─▶ Gather: groups of rows, or of tracks' buckets ─▶ tables ─┬─▶ the answer
//!              │     ▲                                                      │
//!              │     └───────────────────── of a subquery ──────────────────┘
//!              └─▶ Census, for SHOW
//! ```

mod approach;
mod budget;
mod census;
mod columns;
mod feed;
mod gather;
mod group;
mod reduce;
mod row;
mod schema;
mod sent;
mod tables;
mod track;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use evenkeel_series::{Fields, Series, Value, utc_day};
use evenkeel_store::{Floors, Reader, Result};
use futures::future::BoxFuture;
use jiff::Timestamp;
use tokio::time::Instant;

use self::approach::Guess;
use self::budget::Budget;
pub use self::budget::HOW_TO_NARROW;
pub use self::census::spelled_tag;
use self::census::{Census, FieldNames};
use self::feed::{Feed, Met, Scope, Sink};
use self::gather::Gather;
use super::name::Name;
use super::plan::{Filter, Operand, Select};
use super::syntax::{self, Show};
use super::{Answer, Statement, Table};
use crate::engine::{Detail, Visitor, Walk};
use crate::lanes::{Period, period};
use crate::{Directory, Fleet, FleetQuery, Plan, Subject, TagChoice};

/// A dashboard's panels all ask at once, so a list of the fleet that is this old will do.
const LIST_AGE: Duration = Duration::from_secs(1);
/// As long as a shard of InfluxDB, which is what knows the fields there.
const NEARBY: Duration = Duration::from_hours(7 * 24);
/// How far back a `SHOW` without a time looks. It goes on to the next unless it has met so many readings, and in the end
/// looks at all of time. So a large fleet is not read for long, and a small or idle one is seen whole.
const RECENT: [(Duration, usize); 2] =
    [(Duration::from_hours(1), 50_000), (Duration::from_hours(31 * 24), 1)];

/// One user's readings, as far as a key may see them.
pub struct Database<'a> {
    /// Clients look for the one that they were given in the list.
    pub name: &'a str,
    pub reader: &'a Reader,
    pub directory: &'a dyn Directory,
    pub limits: TagChoice,
    /// A statement is answered from what these leave, as in InfluxDB.
    pub floors: Floors,
    pub now: Timestamp,
    pub deadline: Instant,
}

/// What to read of some measurements.
struct Read<'a> {
    measurements: &'a [Name],
    filter: &'a Filter,
    period: Period,
    fields: Fields,
    walk: Walk<'a>,
}

impl Database<'_> {
    pub async fn run(&self, Statement(statement): &Statement) -> Result<Answer> {
        let (budget, text) = (Budget::new(self.deadline), |text: &str| Value::Text(text.into()));
        let one_row = |name: Option<&str>, columns, row| {
            Vec::from_iter(Table::listing(name.map(Into::into), columns, [row].into_iter()))
        };
        let tables = match statement {
            syntax::Statement::CreateDatabase => Vec::new(),
            syntax::Statement::ShowDatabases => one_row(Some("databases"), &["name"], vec![text(self.name)]),
            syntax::Statement::ShowRetentionPolicies => one_row(
                None,
                &["name", "duration", "shardGroupDuration", "replicaN", "default"],
                vec![
                    text("autogen"),
                    text(&self.retention()),
                    text("168h0m0s"),
                    Value::Integer(1),
                    Value::Boolean(true),
                ],
            ),
            syntax::Statement::Show(show) => self.show(show, &budget).await?,
            syntax::Statement::Select(select) => {
                return Ok(Answer { tables: self.select(select, &budget).await?, zone: select.zone.clone() });
            }
        };
        Ok(Answer { tables, zone: None })
    }

    /// As InfluxDB writes it, where `0s` is for ever.
    fn retention(&self) -> String {
        let hours = || utc_day(self.now).duration_since(self.floors.readings).as_hours();
        self.floors.readings_from().map_or("0s".into(), |_| format!("{}h0m0s", hours()))
    }

    fn select<'a>(&'a self, select: &'a Select, budget: &'a Budget) -> BoxFuture<'a, Result<Vec<Table>>> {
        Box::pin(async move {
            let (mut inner, mut guess) = (Vec::new(), Guess::first(select));
            for subquery in &select.subqueries {
                inner.append(&mut self.select(subquery, budget).await?);
            }
            loop {
                let (mut gather, detail) = (Gather::new(select, &guess, budget), guess.detail(select));
                inner.iter().try_for_each(|table| gather.table(table))?;
                let is_descending = matches!(detail, Detail::Readings) && approach::reads_backwards(select);
                let read = Read {
                    measurements: &select.measurements,
                    filter: &select.filter,
                    period: select.reach(),
                    fields: approach::fields(select),
                    walk: Walk { detail, is_descending, cuts: &gather.cuts() },
                };
                self.read(read, &mut gather, budget).await?;
                if gather.better_guess.is_none() && !gather.groups.is_empty() {
                    let unseen = std::mem::take(&mut gather.unseen);
                    for name in self.fields_among(&unseen, select, budget).await? {
                        gather.field(&name)?;
                    }
                }
                match gather.better_guess {
                    Some(better) => guess = better,
                    None => return tables::tables(select, &gather.schema, gather.groups, budget),
                }
            }
        })
    }

    /// Those of the names that are fields in the days around the statement's range. Without this, a rare `alarm` would count as
    /// an empty tag between its values, and `alarm != 'ok'` would hold for every row.
    async fn fields_among(
        &self,
        names: &BTreeSet<Arc<str>>,
        select: &Select,
        budget: &Budget,
    ) -> Result<Vec<String>> {
        let (mut fields, Period { start, end }) = (FieldNames::default(), select.reach());
        if !names.is_empty() {
            let read = Read {
                measurements: &select.measurements,
                filter: &select.filter,
                period: period(start.checked_sub(NEARBY).ok(), end.checked_add(NEARBY).ok()),
                fields: approach::stored(select, &names.iter().collect()),
                walk: Walk::LAST_VALUES,
            };
            self.read(read, &mut fields, budget).await?;
        }
        Ok(fields.0.into_iter().filter(|name| names.contains(name.as_str())).collect())
    }

    async fn show(&self, show: &Show<Filter>, budget: &Budget) -> Result<Vec<Table>> {
        let (Show { measurements, filter, .. }, mut census) = (show, Census::new(show, budget));
        let read =
            |period| Read { measurements, filter, period, fields: Fields::ALL, walk: Walk::LAST_VALUES };
        let stated = &filter.period;
        let subjects = self.subjects(measurements, filter, stated, budget).await?;
        let recent = RECENT.iter().filter(|_| *stated == period(None, None));
        let starts =
            recent.map(|(age, enough)| (self.now.checked_sub(*age).unwrap_or(stated.start), *enough));
        // A key's answer must not depend on series that it cannot see, so only a device that it sees whole counts as silent.
        let mut is_silent =
            Vec::from_iter(subjects.iter().map(|it| self.limits.admits(it, &Series::default())));
        let (mut end, mut count) = (stated.end, 0);
        for (start, enough) in starts.chain([(stated.start, 0)]) {
            let met = self.read_of(&subjects, read(start..end), &mut census, budget).await?;
            is_silent.iter_mut().zip(met.is_heard).for_each(|(is_silent, is_heard)| *is_silent &= !is_heard);
            (end, count) = (start, count + met.count);
            if count >= enough {
                break;
            }
        }
        // A dashboard's list must still have the devices that have stopped.
        if end > stated.start {
            let silent =
                subjects.into_iter().zip(is_silent).filter_map(|(it, is_silent)| is_silent.then_some(it));
            self.read_latest(&Vec::from_iter(silent), show, &mut census, budget).await?;
        }
        Ok(census.finish())
    }

    /// Reads each device's last readings, however old.
    async fn read_latest(
        &self,
        subjects: &[Arc<Subject>],
        Show { measurements, filter, .. }: &Show<Filter>,
        sink: &mut impl Sink,
        budget: &Budget,
    ) -> Result<()> {
        let scope = Scope { subjects, limits: &self.limits, measurements, detail: &Detail::Readings, budget };
        let (mut feed, query) = (Feed::new(sink, scope), self.query(&filter.period, Fields::ALL));
        let outcome = query.each_latest(subjects, |device, reading| feed.reading(device, reading)).await;
        budget.check_time().and(outcome)
    }

    async fn read(&self, read: Read<'_>, sink: &mut impl Sink, budget: &Budget) -> Result<()> {
        let subjects = self.subjects(read.measurements, read.filter, &read.period, budget).await?;
        self.read_of(&subjects, read, sink, budget).await.map(drop)
    }

    /// The devices that the tags which name them do not rule out.
    async fn subjects(
        &self,
        measurements: &[Name],
        filter: &Filter,
        period: &Period,
        budget: &Budget,
    ) -> Result<Vec<Arc<Subject>>> {
        let mut subjects = Vec::new();
        if measurements.is_empty() || period.is_empty() {
            return Ok(subjects);
        }
        for subject in self.query(period, Fields::ALL).subjects(self.now.checked_sub(LIST_AGE).ok()).await? {
            budget.spend(0)?;
            let naming = |(name, _): &Operand| {
                sent::naming_tags(&subject).find(|tag| *tag.0 == **name).map(|tag| tag.1)
            };
            if filter.given(naming).truth() != Some(false) {
                subjects.push(subject);
            }
        }
        Ok(subjects)
    }

    async fn read_of(
        &self,
        subjects: &[Arc<Subject>],
        read: Read<'_>,
        sink: &mut impl Sink,
        budget: &Budget,
    ) -> Result<Met> {
        let Read { measurements, period, fields, walk, .. } = read;
        let scope =
            Scope { subjects, limits: &self.limits, measurements, detail: &walk.detail.clone(), budget };
        let mut feed = Feed::new(sink, scope);
        if !subjects.is_empty() {
            self.query(&period, fields).walk(subjects, walk, &mut feed).await?;
        }
        Ok(feed.met)
    }

    fn query(&self, period: &Period, fields: Fields) -> FleetQuery<'_> {
        let Self { reader, directory, floors, now, deadline, .. } = *self;
        let plan = Plan {
            from: Some(period.start),
            to: Some(period.end),
            fields,
            tags: self.limits.clone(),
            floors,
        };
        FleetQuery { reader, fleet: Fleet::Of(directory), plan, now, deadline }
    }
}
