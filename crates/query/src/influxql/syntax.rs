//! Statements as they were written.

use evenkeel_series::Value;
use jiff::tz::TimeZone;

use super::expression::Expression;
use super::name::{Key, Name};

/// It keeps this form once its parts are planned.
pub(super) enum Statement<Select, Filter> {
    CreateDatabase,
    ShowDatabases,
    ShowRetentionPolicies,
    Show(Show<Filter>),
    Select(Box<Select>),
}

pub(super) type Written = Expression<Term>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Term {
    Key(Key),
    /// In nanoseconds.
    Duration(i64),
    /// Its name is in lower case.
    Call(String, Vec<Written>),
}

pub(super) struct Select {
    /// Each with its alias.
    pub fields: Vec<(Written, Option<String>)>,
    pub sources: Vec<Source>,
    pub condition: Option<Written>,
    pub by: Vec<Written>,
    pub fill: Fill,
    /// `None` if it has no `ORDER BY`.
    pub is_descending: Option<bool>,
    pub rows: Slice,
    pub series: Slice,
    pub zone: Option<TimeZone>,
}

pub(super) enum Source {
    Measurement(Name),
    Subquery(Box<Select>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Fill {
    Null,
    None,
    Previous,
    Linear,
    Number(Value),
}

/// An offset and a limit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slice {
    pub offset: usize,
    pub limit: Option<usize>,
}

pub(super) struct Show<Filter> {
    pub listing: Listing,
    pub measurements: Vec<Name>,
    pub filter: Filter,
    pub rows: Slice,
}

pub(super) enum Listing {
    Measurements,
    TagKeys,
    TagValues { keys: Vec<Name>, is_negated: bool },
    FieldKeys,
    Series,
}

impl Slice {
    /// How many it reaches, from the first on.
    pub fn end(self) -> Option<usize> {
        self.limit.map(|limit| limit.saturating_add(self.offset))
    }

    pub fn of<T>(self, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        all.into_iter().skip(self.offset).take(self.limit.unwrap_or(usize::MAX))
    }
}
