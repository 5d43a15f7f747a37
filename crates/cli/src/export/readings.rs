//! `evenkeel export readings`.

use std::io::{BufWriter, Write};

use anyhow::Result;
use clap::{Args, ValueEnum};
use evenkeel_formats::files::CsvExport;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use crate::choice::Choice;
use crate::client::Target;

/// Write readings from both tiers, in a form that imports back equal
#[derive(Args)]
#[command(after_help = "Examples:
  evenkeel export readings --device boiler --from 2026-01-01 > boiler.csv
  evenkeel export readings --user ann > fleet.csv

With --user, the devices come one after another, and there is a device column.")]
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

impl Readings {
    pub async fn run(self) -> Result<()> {
        let mut out = BufWriter::new(std::io::stdout());
        if self.json || self.format == Format::Jsonl {
            self.each(|reading| Ok(writeln!(out, "{reading}")?)).await?;
            return Ok(out.flush()?);
        }

        let mut csv = CsvExport::new(self.choice.user.is_some())?;
        self.each(|reading| csv.add(reading)).await?;
        if self.choice.user.is_some() && csv.has_field("device") {
            eprintln!("note: a field is named device too; the first column of that name has the device's id");
        }
        csv.write(out)
    }

    async fn each(&self, mut take: impl FnMut(&Value) -> Result<()>) -> Result<()> {
        let progress = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("{spinner} {human_pos} readings")?);
        let take = |reading: &Value| {
            progress.inc(1);
            take(reading)
        };
        self.choice.list(&self.target.client()?, "readings", &[], take).await
    }
}
