//! Notes the measurements, series and fields that a `SHOW` meets, and lists them. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_series::{Series, Value};
use evenkeel_store::Result;
use jiff::Timestamp;

use super::budget::Budget;
use super::feed::Sink;
use super::schema::Types;
use crate::influxql::Table;
use crate::influxql::plan::Filter;
use crate::influxql::syntax::{Listing, Show};

/// What the entry of a set takes beside its texts.
const ENTRY_BYTES: usize = 128;

pub(super) struct Census<'a> {
    show: &'a Show<Filter>,
    budget: &'a Budget,
    /// Each measurement's rows, but for those of fields.
    rows: BTreeMap<Arc<str>, BTreeSet<Vec<String>>>,
    field_names: Vec<String>,
    types: BTreeMap<(Arc<str>, usize), Types>,
}

impl<'a> Census<'a> {
    pub fn new(show: &'a Show<Filter>, budget: &'a Budget) -> Self {
        Self { show, budget, rows: BTreeMap::new(), field_names: Vec::new(), types: BTreeMap::new() }
    }

    pub fn finish(mut self) -> Vec<Table> {
        for ((measurement, field), types) in self.types {
            let rows = types.names().map(|kind| vec![self.field_names[field].clone(), kind.into()]);
            self.rows.entry(measurement).or_default().extend(rows);
        }
        let table = |name, columns: &[&str], rows: Vec<Vec<String>>| {
            Table::listing(
                name,
                columns,
                self.show.rows.of(rows).map(|row| row.into_iter().map(Value::Text).collect()),
            )
        };
        let (name, columns): (_, &[_]) = match self.show.listing {
            Listing::Measurements => (Some(Some("measurements".into())), &["name"]),
            Listing::Series => (Some(None), &["key"]),
            Listing::TagKeys => (None, &["tagKey"]),
            Listing::TagValues { .. } => (None, &["key", "value"]),
            Listing::FieldKeys => (None, &["fieldKey", "fieldType"]),
        };
        match name {
            Some(name) => Vec::from_iter(table(name, columns, self.rows.into_values().flatten().collect())),
            None => self
                .rows
                .into_iter()
                .filter_map(|(name, rows)| table(Some(name), columns, Vec::from_iter(rows)))
                .collect(),
        }
    }

    fn rows_of(&self, measurement: &str, tags: &Series) -> Vec<Vec<String>> {
        match &self.show.listing {
            Listing::Measurements => vec![vec![measurement.into()]],
            Listing::Series => vec![vec![series_key(measurement, tags)]],
            Listing::TagKeys => tags.tags().map(|(name, _)| vec![name.into()]).collect(),
            Listing::TagValues { keys, is_negated } => {
                let wanted =
                    tags.tags().filter(|(name, _)| keys.iter().any(|key| key.matches(name)) != *is_negated);
                wanted.map(|(name, text)| vec![name.into(), text.into()]).collect()
            }
            Listing::FieldKeys => Vec::new(),
        }
    }
}

impl Sink for Census<'_> {
    /// Its measurement.
    type Source = Arc<str>;

    fn field(&mut self, name: &str) -> Result<Option<usize>> {
        self.field_names.push(name.into());
        Ok(Some(self.field_names.len() - 1))
    }

    fn source(&mut self, measurement: &Arc<str>, tags: &Series) -> Result<Option<(Arc<str>, usize)>> {
        if self.show.filter.given(|(name, _)| tags.get(name).or(Some(""))).truth() != Some(true) {
            return Ok(None);
        }
        for row in self.rows_of(measurement, tags) {
            let bytes = ENTRY_BYTES + row.iter().map(String::len).sum::<usize>();
            if self.rows.entry(measurement.clone()).or_default().insert(row) {
                self.budget.spend(bytes)?;
            }
        }
        Ok(matches!(self.show.listing, Listing::FieldKeys).then(|| (measurement.clone(), 0)))
    }

    fn row(&mut self, measurement: &Arc<str>, _: Timestamp, values: &[(usize, &Value)]) -> Result<()> {
        for (field, value) in values {
            self.types.entry((measurement.clone(), *field)).or_default().add(value);
        }
        Ok(())
    }
}

/// Notes only which fields there are.
#[derive(Default)]
pub(super) struct FieldNames(pub Vec<String>);

impl Sink for FieldNames {
    type Source = ();

    fn field(&mut self, name: &str) -> Result<Option<usize>> {
        self.0.push(name.into());
        Ok(None)
    }

    fn source(&mut self, _: &Arc<str>, _: &Series) -> Result<Option<((), usize)>> {
        Ok(None)
    }

    fn row(&mut self, (): &(), _: Timestamp, _: &[(usize, &Value)]) -> Result<()> {
        Ok(())
    }
}

/// As a line of line protocol starts.
fn series_key(measurement: &str, tags: &Series) -> String {
    measurement.replace(',', r"\,").replace(' ', r"\ ")
        + &String::from_iter(tags.tags().map(|tag| format!(",{}", spelled_tag(tag))))
}

/// As line protocol spells it.
pub fn spelled_tag((name, text): (&str, &str)) -> String {
    [name, text].map(|part| part.replace(',', r"\,").replace(' ', r"\ ").replace('=', r"\=")).join("=")
}
