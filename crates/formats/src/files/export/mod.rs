//! Readings as the files that other tools open.
//!
//! A file's first line depends on all of its readings. So they wait on disk, which also brings each device's together.

mod csv;
mod line;
mod parquet;

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result};
use evenkeel_series::EXACT_AS_DOUBLE;
use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde_json::Value;

use super::missing::is_usual_code;
use super::spool::scratch_database;

pub use self::csv::Spreadsheet;
pub(super) use line::HEADER as LINE_HEADER;

pub struct Export {
    rows: Connection,
    with_devices: bool,
    /// By the name of each field and tag.
    columns: BTreeMap<String, Kinds>,
    decimals: Decimals,
    has_tags: bool,
    has_codes: bool,
    /// The last reading's device and time.
    last: (Value, Timestamp),
    /// How many readings it has, and how many of them share their instant with the one before.
    count: usize,
    clashes: usize,
}

/// Which kinds of value a name has.
#[derive(Clone, Copy, Default)]
struct Kinds {
    text: bool,
    boolean: bool,
    /// A number that is no 64-bit integer.
    float: bool,
    /// An integer that a float holds exactly, and one that it does not.
    integer: bool,
    large_integer: bool,
}

/// How many decimals all times of a file get. pandas leaves a column as text if they differ.
#[derive(Clone, Copy, Default)]
pub struct Decimals(pub usize);

impl Decimals {
    pub fn allow_for(&mut self, time: Timestamp) {
        let is_enough = |digits: &u32| time.subsec_nanosecond() % 10_i32.pow(9 - digits) == 0;
        self.0 = self.0.max([0, 3, 6].into_iter().find(is_enough).unwrap_or(9) as usize);
    }
}

fn is_large(integer: i64) -> bool {
    integer.unsigned_abs() > EXACT_AS_DOUBLE
}

fn values_of(reading: &Value) -> impl Iterator<Item = (&String, &Value)> {
    reading["values"].as_object().into_iter().flatten()
}

impl Export {
    pub fn new(with_devices: bool) -> Result<Self> {
        let rows =
            scratch_database("PRAGMA threads = 2; CREATE TABLE readings (device, second, nanosecond, json)")?;
        let (columns, decimals, has_tags, has_codes, last, count, clashes) = Default::default();
        Ok(Self { rows, with_devices, columns, decimals, has_tags, has_codes, last, count, clashes })
    }

    /// Takes a reading as the API gives it. One device's must come in order, but those of a fleet may be mixed.
    pub fn add(&mut self, reading: &Value) -> Result<()> {
        for (name, value) in values_of(reading) {
            match self.columns.get_mut(name) {
                Some(kinds) => kinds.see(value),
                None => self.columns.entry(name.clone()).or_default().see(value),
            }
            self.has_codes |= value.as_f64().is_some_and(is_usual_code);
        }
        let time: Timestamp = reading["time"].as_str().context("a reading has no time")?.parse()?;
        self.decimals.allow_for(time);
        self.has_tags |= reading["tags"].get(0).is_some();
        let earlier = std::mem::replace(&mut self.last, (reading["device"].clone(), time));
        self.clashes += usize::from(self.count > 0 && earlier == self.last);
        self.count += 1;
        let row = params![
            reading["device"].as_str(),
            time.as_second(),
            time.subsec_nanosecond(),
            serde_json::to_string(reading)?
        ];
        let mut insert = self.rows.prepare_cached("INSERT INTO readings VALUES (?, ?, ?, ?)")?;
        insert.execute(row).map(drop).context("cannot keep the readings in a temporary file; see TMPDIR")
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.columns.contains_key(name)
    }

    pub fn write_json_lines(&self, mut out: impl Write) -> Result<()> {
        self.each(|time, mut reading| {
            reading["time"] = format!("{time:.*}", self.decimals.0).into();
            Ok(writeln!(out, "{reading}")?)
        })?;
        Ok(out.flush()?)
    }

    /// By device, and then by time.
    fn each(&self, mut visit: impl FnMut(Timestamp, Value) -> Result<()>) -> Result<()> {
        let order = if self.with_devices { "device, second, nanosecond, rowid" } else { "rowid" };
        let mut query =
            self.rows.prepare(&format!("SELECT second, nanosecond, json FROM readings ORDER BY {order}"))?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let reading = serde_json::from_str(row.get_ref(2)?.as_str()?)?;
            visit(Timestamp::new(row.get(0)?, row.get(1)?)?, reading)?;
        }
        Ok(())
    }
}

impl Kinds {
    fn see(&mut self, value: &Value) {
        let kind = match (value, value.as_i64()) {
            (Value::String(_), _) => &mut self.text,
            (Value::Bool(_), _) => &mut self.boolean,
            (_, Some(integer)) if is_large(integer) => &mut self.large_integer,
            (_, Some(_)) => &mut self.integer,
            _ => &mut self.float,
        };
        *kind = true;
    }

    fn has_numbers(self) -> bool {
        self.float || self.integer || self.large_integer
    }

    /// Numbers are floats wherever those hold them, so that a column's type is the same in every export.
    fn are_integers(self) -> bool {
        self.large_integer && !self.float
    }
}
