//! The answer's columns, once it is known what the wildcards stand for.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use evenkeel_store::{Error, Result};

use super::budget::Budget;
use super::row::Place;
use super::schema::{Field, Schema};
use crate::influxql::expression::Expression;
use crate::influxql::name::{Key, Kind};
use crate::influxql::plan::{Input, Output, Select};

pub(super) struct Columns {
    /// With that of the time first.
    pub names: Arc<[String]>,
    pub expressions: Vec<Expression<Place>>,
    /// The call and the field of each track that is shown, by its number. In a row, its value comes that far after the fields'.
    pub tracks: BTreeMap<usize, (usize, usize)>,
}

impl Columns {
    pub fn of(select: &Select, schema: &Schema, budget: &Budget) -> Result<Self> {
        let (mut names, mut expressions, mut tracks) = (Vec::new(), Vec::new(), BTreeMap::new());
        for output @ Output { expression, name, is_aliased } in &select.outputs.all {
            for matched in matches(output, select, schema) {
                budget
                    .spend(expression.weight() + name.len() + matched.as_ref().map_or(0, |it| it.0.len()))?;
                names.push(match (&matched, expression) {
                    (None, _) => (name.clone(), *is_aliased),
                    (Some((matched, _)), Expression::Leaf(Input::Key(_))) => (matched.to_string(), false),
                    (Some((matched, _)), _) if name.is_empty() => (matched.to_string(), false),
                    (Some((matched, _)), _) => (format!("{name}_{matched}"), true),
                });
                expressions.push(expression.try_replace(&mut |input| {
                    let exact = select.outputs.name_of(input).exact();
                    let Some(name) = exact.or(matched.as_ref().map(|it| &it.0)) else {
                        return Ok(Expression::Constant(None));
                    };
                    let field = schema.numbers.get(name).copied();
                    Ok::<_, Error>(Expression::Leaf(match (input, field) {
                        (Input::Key(key), _) => {
                            let kind =
                                matched.as_ref().filter(|_| exact.is_none()).map_or(key.kind, |it| it.1);
                            Place {
                                field: field.filter(|_| kind != Kind::Tag),
                                tag: (kind != Kind::Field).then(|| name.clone()),
                            }
                        }
                        (Input::Call(_), None) => Place { field: None, tag: None },
                        (Input::Call(call), Some(field)) => {
                            let track = track_of(select, *call, &schema.fields[field])?;
                            tracks.extend(track.map(|track| (track, (*call, field))));
                            Place { field: track.map(|track| schema.fields.len() + track), tag: None }
                        }
                    }))
                })?);
            }
        }
        let names = [select.outputs.time_name.clone()].into_iter().chain(told_apart(names)).collect();
        Ok(Self { names, expressions, tracks })
    }
}

/// It fails if the field has only values that the call cannot take.
fn track_of(select: &Select, number: usize, field: &Field) -> Result<Option<usize>> {
    let call = &select.outputs.calls[number];
    match field.types.names().next().filter(|_| !field.types.suit(call)) {
        Some(kind) => Err(Error::Invalid(format!(
            "q: {}() needs numbers, but {:?} is a {kind} field",
            call.name, field.name
        ))),
        None => Ok(field.tracks.iter().find(|it| it.0 == number).map(|it| it.1)),
    }
}

/// What the output's wildcard stands for, in order of name. Without one, it is a single `None`.
fn matches(output: &Output, select: &Select, schema: &Schema) -> Vec<Option<(Arc<str>, Kind)>> {
    let fields = |is_wanted: &dyn Fn(&Field) -> bool| {
        Vec::from_iter(
            schema
                .met()
                .filter(|(_, field)| is_wanted(field))
                .map(|(_, field)| Some((field.name.clone(), Kind::Field))),
        )
    };
    match output.expression.leaves().find(|input| select.outputs.name_of(input).exact().is_none()) {
        None => vec![None],
        Some(Input::Call(call)) => {
            let call = &select.outputs.calls[*call];
            fields(&|field| call.field.matches(&field.name) && field.types.suit(call))
        }
        Some(Input::Key(key)) => {
            let mut all = fields(&|field| key.matches(Kind::Field, &field.name));
            all.extend(shown_tags(key, select, schema).map(|name| Some((name.clone(), Kind::Tag))));
            all.sort_by(|a, b| a.as_ref().map(|it| &it.0).cmp(&b.as_ref().map(|it| &it.0)));
            all
        }
    }
}

/// Those that keep series apart are shown with their table instead. After a wildcard in `GROUP BY`, InfluxDB shows none.
fn shown_tags<'a>(
    key: &'a Key,
    select: &'a Select,
    schema: &'a Schema,
) -> impl Iterator<Item = &'a Arc<str>> {
    let is_apart = |name: &Arc<str>| select.by.iter().any(|by| by.exact().is_none_or(|by| by == name));
    schema.tags.iter().filter(move |name| key.matches(Kind::Tag, name) && !is_apart(name))
}

/// Each name comes with whether it is fixed. Of the others, a second `max` is `max_1`.
fn told_apart(names: Vec<(String, bool)>) -> Vec<String> {
    let mut taken: HashSet<_> = names.iter().filter(|it| it.1).map(|it| it.0.clone()).collect();
    let mut counts = BTreeMap::<String, usize>::new();
    let free = |(name, is_fixed): (String, bool)| {
        let (mut free, count) = (name.clone(), counts.entry(name.clone()).or_default());
        while !is_fixed && !taken.insert(free.clone()) {
            *count += 1;
            free = format!("{name}_{count}");
        }
        free
    };
    names.into_iter().map(free).collect()
}
