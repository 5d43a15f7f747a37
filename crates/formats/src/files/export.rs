//! Readings as CSV that imports back equal. The header needs every field's name, so the rows wait in a file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use super::tagging::{Hint, TAGS_COLUMN, are_many_clashes, numbers_sensors};
use anyhow::Result;
use serde_json::Value;

use super::cells::{row, text_cell};

pub struct CsvExport {
    rows: BufWriter<File>,
    /// Whether each field has text in some reading.
    has_text: BTreeMap<String, bool>,
    with_devices: bool,
    has_tags: bool,
    /// The last reading's device and time.
    last: [Value; 2],
    /// How many readings it has, and how many of them share their instant with the one before.
    count: usize,
    clashes: usize,
}

impl CsvExport {
    pub fn new(with_devices: bool) -> Result<Self> {
        let (rows, (has_text, has_tags, last, count, clashes)) =
            (BufWriter::new(tempfile::tempfile()?), Default::default());
        Ok(Self { rows, has_text, with_devices, has_tags, last, count, clashes })
    }

    /// Takes a reading as the API gives it.
    pub fn add(&mut self, reading: &Value) -> Result<()> {
        for (name, value) in reading["values"].as_object().into_iter().flatten() {
            *self.has_text.entry(name.clone()).or_default() |= value.is_string();
        }
        let instant = [reading["device"].clone(), reading["time"].clone()];
        self.has_tags |= reading["tags"].get(0).is_some();
        self.count += 1;
        self.clashes += usize::from(std::mem::replace(&mut self.last, instant) == self.last);
        Ok(writeln!(self.rows, "{reading}")?)
    }

    pub fn has_field(&self, name: &str) -> bool {
        self.has_text.contains_key(name)
    }

    /// Whether an import must be told the tags, because there are some, or because it might take a column for one.
    fn needs_tags_column(&self) -> bool {
        let may_pass_for_one = |(name, has_text): (&String, &bool)| {
            name.trim().eq_ignore_ascii_case(TAGS_COLUMN)
                || numbers_sensors(name)
                || (*has_text && Hint::of(name, "").names_a_sensor())
        };
        let may_tell_instants_apart = self.has_text.len() > 1 && are_many_clashes(self.clashes, self.count);
        self.has_tags || may_tell_instants_apart || self.has_text.iter().any(may_pass_for_one)
    }

    pub fn write(self, mut out: impl Write) -> Result<()> {
        let tags_column = self.needs_tags_column().then_some(TAGS_COLUMN);
        let (mut rows, has_text) = (self.rows.into_inner()?, self.has_text);
        rows.rewind()?;
        let device = self.with_devices.then_some("device").into_iter();
        out.write_all(&row(
            "time",
            device.chain(has_text.keys().map(String::as_str)).chain(tags_column).map(text_cell),
        ))?;
        for line in BufReader::new(rows).lines() {
            let reading: Value = serde_json::from_str(&line?)?;
            let cell = |(name, has_text): (&String, &bool)| match &reading["values"][name] {
                Value::Null => Vec::new(),
                Value::String(text) => text_cell(text),
                // Among codes such as 12A, bare digits would import as one more code.
                Value::Number(whole) if *has_text && whole.is_i64() => format!("{whole}.0").into(),
                other => other.to_string().into(),
            };
            let cells =
                reading["device"].as_str().map(text_cell).into_iter().chain(has_text.iter().map(cell));
            let tags =
                || reading["tags"].get(0).map_or(Vec::new(), |_| text_cell(&reading["tags"].to_string()));
            let cells = cells.chain(tags_column.map(|_| tags()));
            out.write_all(&row(reading["time"].as_str().unwrap_or_default(), cells))?;
        }
        Ok(out.flush()?)
    }
}
