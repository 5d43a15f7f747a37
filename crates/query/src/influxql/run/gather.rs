//! Sorts a `SELECT`'s values into groups and buckets. It does no I/O.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use evenkeel_series::{Cell, Number, Series, Value};
use evenkeel_store::{Result, later};
use jiff::Timestamp;

use super::approach::{Guess, can_end_early};
use super::budget::{Budget, weight_of};
use super::feed::Sink;
use super::group::Group;
use super::reduce::Kept;
use super::row::{Row, Sample};
use super::schema::Schema;
use crate::engine::Detail;
use crate::influxql::Table;
use crate::influxql::expression::Expression;
use crate::influxql::name::Kind;
use crate::influxql::plan::{Call, Reduction, Select};
use crate::lanes::{Period, TICK, period};

pub(super) struct Gather<'a> {
    select: &'a Select,
    budget: &'a Budget,
    guess: &'a Guess,
    /// Set once the guess has turned out wrong. All must then be gathered again.
    pub better_guess: Option<Guess>,
    /// The names that are guessed to be tags, but that no series has had.
    pub unseen: BTreeSet<Arc<str>>,
    pub schema: Schema,
    pub groups: Vec<Group>,
    /// By measurement, and the hash of their tags.
    numbers: HashMap<(Arc<str>, u64), usize>,
    /// For each call, the times that it takes.
    periods: Vec<Period>,
    /// The last one that was used.
    bucket: Period,
    shows_rows: bool,
    keeps_latest_rows: bool,
    /// How many rows it has taken from subqueries.
    inner_rows: u64,
}

pub(super) struct Source {
    group: usize,
    tags: Series,
    /// See [`Sample::series`].
    identity: u64,
    /// Whether a row counts though it has no value to show.
    keeps_empty_rows: bool,
    /// On the fields with these numbers.
    condition: Expression<usize>,
}

impl<'a> Gather<'a> {
    pub fn new(select: &'a Select, guess: &'a Guess, budget: &'a Budget) -> Self {
        let (calls, mut schema) = (&select.outputs.calls, Schema::default());
        let named = select.outputs.keys().map(|key| &key.name).chain(calls.iter().map(|call| &call.field));
        for (name, _) in select.filter.condition.leaves().filter(|(_, kind)| *kind != Kind::Tag) {
            schema.add(name, select, true);
        }
        for name in named.filter_map(|name| name.exact()) {
            schema.add(name, select, false);
        }
        // A subquery's first bucket may start before the range, and still counts.
        let period_of = |look_back| {
            Some(select.period(look_back)).filter(|it| *it != select.reach()).unwrap_or(period(None, None))
        };
        Self {
            select,
            budget,
            guess,
            better_guess: None,
            unseen: guess.tags.clone(),
            schema,
            groups: Vec::new(),
            numbers: HashMap::new(),
            periods: calls.iter().map(|call| period_of(call.look_back())).collect(),
            bucket: Timestamp::MAX..Timestamp::MAX,
            shows_rows: select.outputs.keys().next().is_some(),
            keeps_latest_rows: matches!(guess.detail(select), Detail::Last),
            inner_rows: 0,
        }
    }

    /// The times at which some call begins or ends.
    pub fn cuts(&self) -> Vec<Timestamp> {
        self.periods.iter().flat_map(|period| [period.start, period.end]).collect()
    }

    /// Takes a table of a subquery. Its tags are as good as columns, as in `distinct(host)`.
    pub fn table(&mut self, Table { name, tags, columns, rows }: &Table) -> Result<()> {
        let fields = columns[1..].iter().map(|name| self.field(name)).collect::<Result<Vec<_>>>()?;
        let series =
            tags.iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| (&**name, text)).collect();
        let Some((mut source, _)) = self.source(&name.clone().unwrap_or_default(), &series)? else {
            return Ok(());
        };
        self.schema.tags.extend(tags.iter().map(|(name, _)| name.clone()));
        let (outputs, mut taken_tags) = (&self.select.outputs, Vec::new());
        for (name, text) in tags.iter().filter(|(name, _)| !columns.iter().any(|it| **it == **name)) {
            if outputs.calls.iter().any(|call| call.field.exact() == Some(name)) {
                taken_tags.push((self.field(name)?, Some(Value::Text(text.clone()))));
            }
        }
        source.keeps_empty_rows = fields.iter().flatten().any(|field| self.schema.fields[*field].is_shown)
            || outputs.keys().any(|key| tags.iter().any(|(name, _)| key.matches(Kind::Tag, name)));
        for (time, values) in rows {
            let all = fields.iter().zip(values).chain(taken_tags.iter().map(|(field, text)| (field, text)));
            let values = Vec::from_iter(all.filter_map(|(field, value)| field.zip(value.as_ref())));
            self.budget.spend(0)?;
            (source.identity, self.inner_rows) = (self.inner_rows, self.inner_rows + 1);
            self.row(&source, time.unwrap_or_default(), &values)?;
        }
        Ok(())
    }

    fn learn(&mut self, change: impl FnOnce(&mut Guess)) {
        change(self.better_guess.get_or_insert_with(|| self.guess.clone()));
    }

    /// Changes what each call keeps of the field, if it takes a value like this one at this time. A sample of it would weigh so much.
    #[inline]
    fn each_call(
        &mut self,
        (source, field): (&Source, usize),
        (time, value, weight): (Timestamp, &Value, usize),
        mut change: impl FnMut(&Reduction, &mut Kept),
    ) -> Result<()> {
        if !self.bucket.contains(&time) {
            self.bucket = self.select.buckets.of(time);
        }
        let tracks = &mut self.groups[source.group].tracks;
        for &(call, track) in &self.schema.fields[field].tracks {
            let taker @ Call { reduction, .. } = &self.select.outputs.calls[call];
            if !taker.takes(value) || !self.periods[call].contains(&time) {
                continue;
            }
            let mut spent = (track + 1).saturating_sub(tracks.len()) * size_of::<Vec<()>>();
            tracks.resize_with(tracks.len().max(track + 1), Default::default);
            let is_whole = matches!(reduction, Reduction::None | Reduction::Integral { .. });
            let kept = tracks[track]
                .entry(if is_whole { Timestamp::MIN } else { self.bucket.start })
                .or_insert_with(|| {
                    spent += Kept::WEIGHT;
                    Kept::new(reduction)
                });
            let before = kept.len();
            change(reduction, kept);
            if spent > 0 || kept.len() != before {
                self.budget.release(before * weight);
                self.budget.spend(spent + kept.len() * weight)?;
            }
        }
        Ok(())
    }
}

impl Sink for Gather<'_> {
    type Source = Source;

    fn field(&mut self, name: &str) -> Result<Option<usize>> {
        if self.guess.tags.contains(name) {
            self.learn(|guess| guess.tags.retain(|tag| **tag != *name));
        }
        self.budget.spend(size_of::<(usize, usize)>() * self.periods.len())?;
        Ok(self.schema.add(name, self.select, false))
    }

    fn source(&mut self, measurement: &Arc<str>, tags: &Series) -> Result<Option<(Source, usize)>> {
        self.unseen.retain(|name| tags.get(name).is_none());
        let condition = self
            .select
            .filter
            .given(|operand| tags.get(&operand.0).or(self.guess.is_a_tag(operand).then_some("")));
        if condition.truth() == Some(false) {
            return Ok(None);
        }
        let condition = condition.replace(|(name, _)| Expression::Leaf(self.schema.numbers[name]));
        for (name, _) in tags.tags() {
            if !self.schema.tags.contains(name) {
                self.budget.spend(64 + name.len())?;
                self.schema.tags.insert(name.into());
            }
        }
        let apart = Series::from_iter(
            tags.tags().filter(|(name, _)| self.select.by.iter().any(|by| by.matches(name))),
        );
        let group = match self.numbers.entry((measurement.clone(), apart.hash())) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                self.budget.spend(256 + apart.weight())?;
                self.groups.push(Group::new(measurement.clone(), apart));
                *new.insert(self.groups.len() - 1)
            }
        };
        // Rows keep their series' tags.
        self.budget.spend(if self.shows_rows { tags.weight() } else { 0 })?;
        let weight = size_of::<Source>() + condition.weight();
        Ok(Some((
            Source { group, tags: tags.clone(), identity: tags.hash(), keeps_empty_rows: false, condition },
            weight,
        )))
    }

    #[inline]
    fn row(&mut self, source: &Source, time: Timestamp, values: &[(usize, &Value)]) -> Result<()> {
        values.iter().for_each(|(field, value)| self.schema.fields[*field].types.add(value));
        let value_of = |field: &usize| values.iter().find(|it| it.0 == *field).map(|it| Cow::Borrowed(it.1));
        if source.condition.truth().is_none() {
            // A pattern can take long on a long text.
            values
                .iter()
                .filter(|it| it.1.text_bytes() > 0)
                .take(1)
                .try_for_each(|_| self.budget.check_time())?;
        }
        if !source.condition.holds(&value_of) {
            return Ok(());
        }
        let (select, group) = (self.select, &mut self.groups[source.group]);
        if select.outputs.calls.is_empty() {
            let is_shown = |(field, _): &(usize, _)| self.schema.fields[*field].is_shown;
            if !group.may_take(time, select) || !(source.keeps_empty_rows || values.iter().any(is_shown)) {
                return Ok(());
            }
            let row = Row::new(time, &source.tags, values);
            return if self.keeps_latest_rows {
                group.add_if_latest(row, self.budget)
            } else {
                group.add(row, select, self.budget)
            };
        }
        let row = self.shows_rows.then(|| Arc::new(Row::new(time, &source.tags, values)));
        let least_weight = size_of::<Sample>() + row.as_ref().map_or(0, |row| weight_of(&row.values));
        for &(field, value) in values {
            let sample = || Sample { time, value: value.clone(), series: source.identity, row: row.clone() };
            let like = (time, value, least_weight + value.text_bytes());
            self.each_call((source, field), like, |reduction, kept| kept.add(reduction, sample()))?;
        }
        Ok(())
    }

    #[inline]
    fn cell(&mut self, source: &Source, field: usize, cell: &Cell) -> Result<()> {
        let ((time, last), calls) = (cell.last(), &self.select.outputs.calls);
        let needs_all = |(call, _): &(usize, usize)| {
            matches!(calls[*call].reduction, Reduction::Count | Reduction::First)
        };
        if last.as_text().is_some() && self.schema.fields[field].tracks.iter().any(needs_all) {
            self.learn(|guess| guess.needs_texts = true);
        }
        let (Cell::Several { stretch, are_booleans }, false) = (cell, calls.is_empty()) else {
            return self.row(source, time, &[(field, &last)]);
        };
        self.schema.fields[field].types.add(&last);
        let value_of = |number: Number| {
            if *are_booleans { Value::Boolean(number.as_float() > 0.0) } else { number.into() }
        };
        self.each_call((source, field), (time, &last, 0), |reduction, kept| {
            kept.add_figures(reduction, &stretch.aggregate, source.identity, value_of)
        })
    }

    fn needed(&mut self) -> Period {
        let only = self.groups.first_mut().filter(|_| can_end_early(self.select));
        match only.and_then(|group| group.last_needed(self.select, self.budget)) {
            _ if self.better_guess.is_some() => Timestamp::MAX..Timestamp::MAX,
            Some(last) if self.select.is_descending => period(Some(last), None),
            last => period(None, last.map(|last| later(last, TICK))),
        }
    }
}
