//! A series' values at one time, and one value of those.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use evenkeel_series::{Series, Value};
use jiff::Timestamp;

#[derive(Clone)]
pub(super) struct Row {
    pub time: Timestamp,
    pub tags: Series,
    /// By their fields' numbers. It may end before the last.
    pub values: Vec<Option<Value>>,
}

/// Where a row has a value: as this field, or else as this tag.
pub(super) struct Place {
    pub field: Option<usize>,
    pub tag: Option<Arc<str>>,
}

#[derive(Clone)]
pub(super) struct Sample {
    pub time: Timestamp,
    pub value: Value,
    /// The hash of its tags. Rows of a subquery each have a number of their own.
    pub series: u64,
    /// Only where other columns are shown beside it.
    pub row: Option<Arc<Row>>,
}

impl Row {
    pub fn new(time: Timestamp, tags: &Series, values: &[(usize, &Value)]) -> Self {
        let width = values.iter().map(|(field, _)| field + 1).max().unwrap_or(0);
        let mut row = Self { time, tags: tags.clone(), values: vec![None; width] };
        values.iter().for_each(|(field, value)| row.values[*field] = Some((*value).clone()));
        row
    }

    pub fn set(&mut self, field: usize, value: Option<Value>) {
        self.values.resize(self.values.len().max(field + 1), None);
        self.values[field] = value;
    }

    pub fn get(&self, Place { field, tag }: &Place) -> Option<Cow<'_, Value>> {
        let value = field.and_then(|field| self.values.get(field)?.as_ref()).map(Cow::Borrowed);
        value.or_else(|| Some(Cow::Owned(Value::Text(self.tags.get(tag.as_ref()?)?.into()))))
    }

    /// By time, and then by tags.
    pub fn compare(&self, other: &Self) -> Ordering {
        let by_tags = || {
            if self.tags == other.tags { Ordering::Equal } else { self.tags.tags().cmp(other.tags.tags()) }
        };
        self.time.cmp(&other.time).then_with(by_tags)
    }
}
