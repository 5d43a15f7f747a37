//! `evenkeel export readings`.

use std::io::{BufWriter, Write};

use anyhow::Result;
use clap::{Args, ValueEnum};
use evenkeel_formats::files::CsvExport;
use evenkeel_table::Id;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Map, Value, json};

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

        let mut csv = CsvExport::new(self.user.is_some())?;
        self.each(|reading| csv.add(reading)).await?;
        if self.user.is_some() && csv.has_field("device") {
            eprintln!("note: a field is named device too; the first column of that name has the device's id");
        }
        csv.write(out)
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
                        let mut whole = Map::from_iter([("device".into(), json!(device))]);
                        whole.extend(reading.as_object().cloned().unwrap_or_default());
                        take(&whole.into())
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
