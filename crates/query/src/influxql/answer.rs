//! What a statement answers.

use std::sync::Arc;

use evenkeel_series::Value;
use jiff::Timestamp;
use jiff::tz::TimeZone;

#[derive(Debug, Default)]
pub struct Answer {
    pub tables: Vec<Table>,
    /// What its times are shown in.
    pub zone: Option<TimeZone>,
}

/// What InfluxDB's answers call a series. It has at least one row.
#[derive(Debug)]
pub struct Table {
    pub name: Option<Arc<str>>,
    /// In order of name. One that the series lacks is empty.
    pub tags: Vec<(Arc<str>, String)>,
    /// If the rows have times, theirs is the first.
    pub columns: Arc<[String]>,
    pub rows: Vec<(Option<Timestamp>, Vec<Option<Value>>)>,
}

impl Table {
    /// One without tags or times.
    pub(super) fn listing(
        name: Option<Arc<str>>,
        columns: &[&str],
        rows: impl Iterator<Item = Vec<Value>>,
    ) -> Option<Self> {
        let rows = Vec::from_iter(rows.map(|row| (None, row.into_iter().map(Some).collect())));
        let columns = columns.iter().map(ToString::to_string).collect();
        (!rows.is_empty()).then_some(Self { name, tags: Vec::new(), columns, rows })
    }
}
