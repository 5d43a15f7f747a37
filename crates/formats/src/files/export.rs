//! Readings as CSV that imports back equal. The header needs every field's name, so the rows wait in a file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::Result;
use serde_json::Value;

use super::cells::{row, text_cell};

pub struct CsvExport {
    rows: BufWriter<File>,
    /// Whether each field has text in some reading.
    has_text: BTreeMap<String, bool>,
    with_devices: bool,
}

impl CsvExport {
    pub fn new(with_devices: bool) -> Result<Self> {
        Ok(Self { rows: BufWriter::new(tempfile::tempfile()?), has_text: BTreeMap::new(), with_devices })
    }

    /// Takes a reading as the API gives it.
    pub fn add(&mut self, reading: &Value) -> Result<()> {
        for (name, value) in reading["values"].as_object().into_iter().flatten() {
            *self.has_text.entry(name.clone()).or_default() |= value.is_string();
        }
        Ok(writeln!(self.rows, "{reading}")?)
    }

    pub fn has_field(&self, name: &str) -> bool {
        self.has_text.contains_key(name)
    }

    pub fn write(self, mut out: impl Write) -> Result<()> {
        let (mut rows, has_text) = (self.rows.into_inner()?, self.has_text);
        rows.rewind()?;
        let device = self.with_devices.then_some("device").into_iter();
        out.write_all(&row("time", device.chain(has_text.keys().map(String::as_str)).map(text_cell)))?;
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
            out.write_all(&row(reading["time"].as_str().unwrap_or_default(), cells))?;
        }
        Ok(out.flush()?)
    }
}
