//! `evenkeel export readings`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::Result;
use clap::{Args, ValueEnum};
use evenkeel_table::Id;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use crate::cells::{row, text_cell};
use crate::choice::Choice;
use crate::client::Target;
use crate::failure::is_absent;

/// Write readings from both tiers, in a form that imports back equal
#[derive(Args)]
#[command(after_help = "Examples:
  evenkeel export readings --device boiler --from 2026-01-01 > boiler.csv
  evenkeel export readings --user ann > fleet.csv")]
pub struct Readings {
    #[arg(long, required_unless_present = "user")]
    device: Option<Id>,
    /// All of this user's devices, one after another, with a device column
    #[arg(long, conflicts_with = "device")]
    user: Option<Id>,
    #[command(flatten)]
    choice: Choice,
    #[arg(long, default_value = "csv")]
    format: Format,
    /// The same as --format jsonl
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Csv,
    Jsonl,
}

impl Readings {
    pub async fn run(self) -> Result<()> {
        let mut out = BufWriter::new(std::io::stdout());
        if self.json || self.format == Format::Jsonl {
            self.each(|reading| Ok(writeln!(out, "{reading}")?)).await?;
            return Ok(out.flush()?);
        }

        // The header needs every field's name, so the rows wait in a file.
        let (mut spool, mut has_text) =
            (BufWriter::new(tempfile::tempfile()?), BTreeMap::<String, bool>::new());
        let keep = |reading: &Value| {
            for (name, value) in reading["values"].as_object().into_iter().flatten() {
                *has_text.entry(name.clone()).or_default() |= value.is_string();
            }
            Ok(writeln!(spool, "{reading}")?)
        };
        self.each(keep).await?;
        let mut spool = spool.into_inner()?;
        spool.rewind()?;
        if self.user.is_some() && has_text.contains_key("device") {
            eprintln!("note: a field is named device too; the first column of that name has the device's id");
        }
        let header = self.user.iter().map(|_| "device").chain(has_text.keys().map(String::as_str));
        out.write_all(&row("time", header.map(text_cell)))?;
        for line in BufReader::new(spool).lines() {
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

    async fn each(&self, mut take: impl FnMut(&Value) -> Result<()>) -> Result<()> {
        let client = self.target.client()?;
        let devices = match &self.user {
            Some(user) => client.device_ids(user).await?,
            None => Vec::from_iter(self.device.clone()),
        };
        let progress = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("{spinner} {human_pos} readings")?);
        for device in &devices {
            let take = |reading: &Value| {
                progress.inc(1);
                match self.user {
                    Some(_) => {
                        take(&json!({"device": device, "time": reading["time"], "values": reading["values"]}))
                    }
                    None => take(reading),
                }
            };
            match client.list(self.choice.url(&client, device, "readings")?, take).await {
                Err(error) if self.user.is_some() && is_absent(&error) => {
                    eprintln!("note: {device} was deleted during the export");
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }
}
