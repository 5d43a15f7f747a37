//! CSV that imports back equal, and CSV for Excel.

use std::io::Write;

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{Export, Kinds};
use crate::files::Refusal;
use crate::files::cells::{Decimal, row, spreadsheet_cell, text_cell};
use crate::files::tagging::{Hint, TAGS_COLUMN, are_many_clashes, numbers_sensors};
use crate::files::times::zone_name;
use crate::files::workbook::{MOST_COLUMNS, MOST_ROWS};

/// Excel keeps 15 digits of a number.
const LEAST_ROUNDED: u64 = 10_u64.pow(15);

/// What the user's Excel expects.
pub struct Spreadsheet {
    pub zone: TimeZone,
    pub decimal: Decimal,
}

impl Export {
    pub fn write_csv(&self, mut out: impl Write) -> Result<()> {
        let has_tags = self.needs_tags_column();
        out.write_all(&row("time", self.names(has_tags).map(text_cell)))?;
        // Finding out whether a text needs a guard is slow, and a device's id is in row after row.
        let mut last_device = (String::new(), text_cell(""));
        self.each(|time, reading| {
            let device = reading["device"].as_str().filter(|_| self.with_devices).map(|id| {
                if last_device.0 != id {
                    last_device = (id.into(), text_cell(id));
                }
                last_device.1.clone()
            });
            let cell = |(value, kinds): (&Value, Kinds)| match value {
                Value::Null => Vec::new(),
                Value::String(text) => text_cell(text),
                // Among codes such as 12A, bare digits would import as one more code.
                Value::Number(whole) if kinds.text && whole.is_i64() => format!("{whole}.0").into(),
                other => other.to_string().into(),
            };
            let tags = has_tags.then(|| tags_cell(&reading));
            Ok(out.write_all(&row(
                &format!("{time:.*}", self.decimals.0),
                device.into_iter().chain(self.cells(&reading, &tags).map(cell)),
            ))?)
        })?;
        Ok(out.flush()?)
    }

    /// Excel takes a file for UTF-8 only by its byte order mark, and a time for one only without a zone.
    pub fn write_for_excel(
        &self,
        Spreadsheet { zone, decimal }: &Spreadsheet,
        mut out: impl Write,
    ) -> Result<()> {
        // The column also keeps an import from lower-casing the names.
        let has_tags =
            self.needs_tags_column() || self.columns.keys().any(|name| name.contains(char::is_uppercase));
        let (rows, columns) = (self.count + 1, self.names(has_tags).count() + 1);
        let problem = format!(
            "Excel opens {MOST_ROWS} rows of {MOST_COLUMNS} columns, and this would be {rows} of {columns}; \
             give --from and --to, or --field"
        );
        ensure!(rows <= MOST_ROWS && columns <= MOST_COLUMNS, Refusal::BadUsage(problem));
        let (separator, mark) = if *decimal == Decimal::Comma { (b';', ",") } else { (b',', ".") };
        let mut write_row = |first: String, cells: &mut dyn Iterator<Item = Vec<u8>>| {
            out.write_all(
                &[Vec::from_iter([first.into()].into_iter().chain(cells)).join(&separator), b"\r\n".into()]
                    .concat(),
            )
        };
        write_row(
            format!("\u{feff}time ({})", zone_name(zone)),
            &mut self.names(has_tags).map(spreadsheet_cell),
        )?;
        self.each(|time, reading| {
            let cell = |(value, _): (&Value, Kinds)| match value {
                Value::Null => Vec::new(),
                Value::String(text) => spreadsheet_cell(text),
                Value::Number(whole)
                    if whole.as_i64().is_some_and(|it| it.unsigned_abs() >= LEAST_ROUNDED) =>
                {
                    spreadsheet_cell(&whole.to_string())
                }
                other => other.to_string().replace('.', mark).into(),
            };
            let local = format!("{:.*}", self.decimals.0, zone.to_datetime(time))
                .replace('T', " ")
                .replace('.', mark);
            let tags = has_tags.then(|| tags_cell(&reading));
            let device = reading["device"].as_str().filter(|_| self.with_devices).map(spreadsheet_cell);
            Ok(write_row(local, &mut device.into_iter().chain(self.cells(&reading, &tags).map(cell)))?)
        })?;
        Ok(out.flush()?)
    }

    /// Whether an import must be told the tags: there are some, or it might take a column for one, or a value for a
    /// logger's code.
    fn needs_tags_column(&self) -> bool {
        let may_pass_for_one = |(name, kinds): (&String, &Kinds)| {
            name.trim().eq_ignore_ascii_case(TAGS_COLUMN)
                || numbers_sensors(name)
                || (kinds.text && Hint::of(name, "").names_a_sensor())
        };
        let may_tell_instants_apart = self.columns.len() > 1 && are_many_clashes(self.clashes, self.count);
        self.has_tags
            || self.has_codes
            || may_tell_instants_apart
            || self.columns.iter().any(may_pass_for_one)
    }

    /// Those of the columns after the time.
    fn names(&self, has_tags: bool) -> impl Iterator<Item = &str> {
        let device = self.with_devices.then_some("device").into_iter();
        device.chain(self.columns.keys().map(String::as_str)).chain(has_tags.then_some(TAGS_COLUMN))
    }

    /// Those after the time and the device.
    fn cells<'a>(
        &'a self,
        reading: &'a Value,
        tags: &'a Option<Value>,
    ) -> impl Iterator<Item = (&'a Value, Kinds)> {
        let values = self.columns.iter().map(|(name, kinds)| (&reading["values"][name], *kinds));
        values.chain(tags.iter().map(|tags| (tags, Kinds::default())))
    }
}

fn tags_cell(reading: &Value) -> Value {
    reading["tags"].get(0).map_or(Value::Null, |_| reading["tags"].to_string().into())
}
