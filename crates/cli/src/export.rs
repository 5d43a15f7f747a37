//! `evenkeel export`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use evenkeel_table::Id;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use crate::cells::guard;
use crate::client::Target;

/// Write data to standard output
#[derive(Subcommand)]
pub enum Export {
    Readings(Readings),
}

/// Write a device's readings from both tiers, in a form that imports back equal
#[derive(Args)]
#[command(
    after_help = "Example:\n  evenkeel export readings --device boiler --from 2026-01-01T00:00:00Z > boiler.csv"
)]
pub struct Readings {
    #[arg(long)]
    device: Id,
    /// Inclusive: RFC 3339 or an epoch number
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Exclusive
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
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

/// Text with any separator in it is quoted, so that no spreadsheet's choice of one starts a new cell.
fn text_cell(text: &str) -> Vec<u8> {
    let text = guard(text);
    if text.contains([',', ';', '\t', '"', '\r', '\n']) {
        format!("\"{}\"", text.replace('"', "\"\"")).into()
    } else {
        text.into()
    }
}

fn row(first: &str, cells: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    let mut row = [first.into()].into_iter().chain(cells).collect::<Vec<_>>().join(&b',');
    row.push(b'\n');
    row
}

impl Readings {
    async fn each(&self, mut take: impl FnMut(&Value) -> Result<()>) -> Result<()> {
        let client = self.target.client()?;
        let mut url = client.url(&["devices", self.device.as_str(), "readings"])?;
        let bounds = [("from", &self.from), ("to", &self.to)];
        url.query_pairs_mut()
            .extend_pairs(bounds.into_iter().filter_map(|(name, time)| Some((name, time.as_ref()?))));
        let progress = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("{spinner} {human_pos} readings")?);
        client.list(url, |reading| take(reading).inspect(|()| progress.inc(1))).await
    }
}
