//! Makes a `SELECT`'s tables of what was gathered.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use evenkeel_series::{Series, Value};
use evenkeel_store::Result;

use super::budget::{Budget, weight_of};
use super::columns::Columns;
use super::group::Group;
use super::row::Row;
use super::schema::Schema;
use super::track::{Point, Track};
use crate::influxql::Table;
use crate::influxql::plan::Select;
use crate::influxql::syntax::Fill;

struct Tabulator<'a> {
    select: &'a Select,
    schema: &'a Schema,
    columns: Columns,
    budget: &'a Budget,
}

/// In order of measurement and then of tags, or the other way round.
pub(super) fn tables(
    select: &Select,
    schema: &Schema,
    mut groups: Vec<Group>,
    budget: &Budget,
) -> Result<Vec<Table>> {
    let matched = schema.tags.iter().filter(|name| select.by.iter().any(|by| by.matches(name)));
    let by = BTreeSet::from_iter(select.by.iter().filter_map(|name| name.exact()).chain(matched));
    let tags_of = |tags: &Series| {
        Vec::from_iter(
            by.iter().map(|name| (Arc::clone(name), tags.get(name).unwrap_or_default().to_owned())),
        )
    };
    groups.retain(|group| !group.rows.is_empty() || !group.tracks.is_empty());
    budget.spend(groups.len().saturating_mul(by.len() * 128))?;
    groups.sort_by_cached_key(|group| (group.measurement.clone(), tags_of(&group.tags)));

    let (tabulator, mut tables) =
        (Tabulator { select, schema, columns: Columns::of(select, schema, budget)?, budget }, Vec::new());
    for group in
        groups.chunk_by_mut(|a, b| a.measurement == b.measurement).flat_map(|all| select.series.of(all))
    {
        let mut table = Table {
            name: Some(group.measurement.clone()),
            tags: tags_of(&group.tags),
            columns: tabulator.columns.names.clone(),
            rows: Vec::new(),
        };
        match select.outputs.calls.is_empty() {
            true => tabulator.show(tabulator.stored_rows(group), &mut table)?,
            false => tabulator.show(tabulator.joined_tracks(group)?, &mut table)?,
        }
        tables.extend((!table.rows.is_empty()).then_some(table));
    }
    if select.is_descending {
        tables.reverse();
    }
    Ok(tables)
}

impl Tabulator<'_> {
    fn stored_rows(&self, group: &mut Group) -> impl Iterator<Item = Row> {
        group.sort(self.select, self.budget);
        let rows = self.select.rows.of(std::mem::take(&mut group.rows));
        rows.inspect(|row| self.budget.release(weight_of(&row.values)))
    }

    /// One row for each time at which some track has a point.
    fn joined_tracks(&self, group: &mut Group) -> Result<impl Iterator<Item = Row>> {
        let (Self { select, schema, columns, budget }, mut tracks) = (self, Vec::new());
        for (&number, &(call, field)) in &columns.tracks {
            let call = &select.outputs.calls[call];
            let filler =
                self.filler(call.reduction.is_a_count() || schema.fields[field].types.allow_numbers());
            let track = Track { select, call, filler, is_alone: columns.tracks.len() == 1 };
            let points =
                track.points(group.tracks.get_mut(number).map(std::mem::take).unwrap_or_default(), budget)?;
            tracks.push((schema.fields.len() + number, points.into_iter().peekable(), track.filler));
        }
        let rows = std::iter::from_fn(move || {
            let times = tracks.iter_mut().filter_map(|(_, points, _)| Some(points.peek()?.time));
            let time = if select.is_descending { times.max() } else { times.min() }?;
            let mut joined = Row { time, tags: Series::default(), values: Vec::new() };
            for (place, points, otherwise) in &mut tracks {
                let Some(Point { value, row, .. }) = points.next_if(|point| point.time == time) else {
                    joined.set(*place, otherwise.clone());
                    continue;
                };
                if select.fill == Fill::Previous {
                    otherwise.clone_from(&value);
                }
                if let Some(row) = row {
                    joined = Row { time, ..Arc::unwrap_or_clone(row) };
                }
                joined.set(*place, value);
            }
            Some(joined)
        });
        Ok(select.rows.of(rows))
    }

    fn filler(&self, allows_numbers: bool) -> Option<Value> {
        if let (Fill::Number(number), true) = (&self.select.fill, allows_numbers) {
            Some(number.clone())
        } else {
            None
        }
    }

    fn show(&self, rows: impl Iterator<Item = Row>, table: &mut Table) -> Result<()> {
        // `fill()` also stands in for the fields that a row lacks.
        let is_filled = matches!(self.select.fill, Fill::Number(_) | Fill::Previous);
        let fields = self.schema.met().filter(|(_, field)| is_filled && field.is_shown);
        let mut fillers =
            Vec::from_iter(fields.map(|(at, field)| (at, self.filler(field.types.allow_numbers()))));
        for mut row in rows {
            for (field, filler) in &mut fillers {
                match row.values.get(*field) {
                    Some(value @ Some(_)) if self.select.fill == Fill::Previous => filler.clone_from(value),
                    Some(Some(_)) => {}
                    _ => row.set(*field, filler.clone()),
                }
            }
            let values = self
                .columns
                .expressions
                .iter()
                .map(|it| it.value(&|place| row.get(place)).map(Cow::into_owned));
            let mut values = Vec::from_iter(values);
            values.iter_mut().flatten().for_each(Value::normalise);
            self.budget.spend(weight_of(&values))?;
            table.rows.push((Some(row.time), values));
        }
        Ok(())
    }
}
