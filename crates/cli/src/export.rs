//! `evenkeel export`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use crate::cells::{row, text_cell};
use crate::choice::Choice;
use crate::client::Target;

/// Write data to standard output
#[derive(Subcommand)]
pub enum Export {
    Readings(Readings),
}

/// Write a device's readings from both tiers, in a form that imports back equal
#[derive(Args)]
#[command(after_help = "Example:\n  evenkeel export readings --device boiler --from 2026-01-01 > boiler.csv")]
pub struct Readings {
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

impl Export {
    pub async fn run(self) -> Result<()> {
        let Self::Readings(export) = self;
        let mut out = BufWriter::new(std::io::stdout());
        if export.json || export.format == Format::Jsonl {
            export.each(|reading| Ok(writeln!(out, "{reading}")?)).await?;
            return Ok(out.flush()?);
        }

        // The header needs every field's name, so the rows wait in a file.
        let (mut spool, mut names) = (BufWriter::new(tempfile::tempfile()?), BTreeSet::new());
        let keep = |reading: &Value| {
            names.extend(reading["values"].as_object().into_iter().flat_map(|values| values.keys().cloned()));
            Ok(writeln!(spool, "{reading}")?)
        };
        export.each(keep).await?;
        let mut spool = spool.into_inner()?;
        spool.rewind()?;
        out.write_all(&row("time", names.iter().map(|name| text_cell(name))))?;
        for line in BufReader::new(spool).lines() {
            let reading: Value = serde_json::from_str(&line?)?;
            let cell = |name: &String| match &reading["values"][name] {
                Value::Null => Vec::new(),
                Value::String(text) => text_cell(text),
                other => other.to_string().into(),
            };
            out.write_all(&row(reading["time"].as_str().unwrap_or_default(), names.iter().map(cell)))?;
        }
        Ok(out.flush()?)
    }
}

impl Readings {
    async fn each(&self, mut take: impl FnMut(&Value) -> Result<()>) -> Result<()> {
        let client = self.target.client()?;
        let url = self.choice.url(&client, "readings")?;
        let progress = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("{spinner} {human_pos} readings")?);
        client.list(url, |reading| take(reading).inspect(|()| progress.inc(1))).await
    }
}
