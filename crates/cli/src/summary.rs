//! `evenkeel summary`.

use std::io::{BufWriter, IsTerminal, Write};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use evenkeel_formats::files::cells::{row, text_cell};
use evenkeel_formats::parse_zone;
use evenkeel_table::Id;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::choice::Choice;
use crate::client::Target;

const COLUMNS: [&str; 9] = ["time", "field", "count", "min", "max", "mean", "sum", "first", "last"];
/// A table is for reading, so its numbers are rounded to this many digits.
const DIGITS: usize = 7;

/// Show each numeric field's figures for every hour, day, week, month or year
#[derive(Args)]
#[command(after_help = "Examples:
  evenkeel summary --device boiler --from now-24h
  evenkeel summary --device meter --every 1d --timezone Europe/Berlin --field kwh > days.csv")]
pub struct Summary {
    #[arg(long)]
    device: Id,
    #[command(flatten)]
    choice: Choice,
    /// The buckets' length, such as 15m, 1d, 1w, 1mo or 1y
    #[arg(long, default_value = "1h", value_name = "LENGTH")]
    every: String,
    /// [default: table on a terminal, and csv otherwise]
    #[arg(long)]
    format: Option<Format>,
    /// The same as --format jsonl
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Csv,
    Jsonl,
}

impl Summary {
    pub async fn run(self) -> Result<()> {
        let usual = if std::io::stdout().is_terminal() { Format::Table } else { Format::Csv };
        let format = if self.json { Format::Jsonl } else { self.format.unwrap_or(usual) };
        let client = self.target.client()?;
        let mut url = self.choice.url(&client, &self.device, "summary")?;
        url.query_pairs_mut().append_pair("every", &self.every);
        // The API refuses a zone that is unknown.
        let zone = self.choice.timezone.as_deref().and_then(|name| parse_zone(name).ok());

        let (mut out, mut table) =
            (BufWriter::new(std::io::stdout()), vec![COLUMNS.map(String::from).to_vec()]);
        // It waits for the first answer, so that a refusal writes nothing.
        let mut header = (format == Format::Csv).then(|| COLUMNS.join(",") + "\n");
        let write = |bucket: &Value| {
            if format == Format::Jsonl {
                return Ok(writeln!(out, "{bucket}")?);
            }
            out.write_all(header.take().unwrap_or_default().as_bytes())?;
            let start = start_of(bucket, zone.as_ref())?;
            for (name, figures) in bucket["fields"].as_object().into_iter().flatten() {
                let numbers = COLUMNS[2..].iter().map(|column| &figures[column]);
                if format == Format::Csv {
                    let cells =
                        numbers.map(|it| if it.is_null() { Vec::new() } else { it.to_string().into() });
                    out.write_all(&row(&start, [text_cell(name)].into_iter().chain(cells)))?;
                } else {
                    let labels = [start.clone(), printable(name)];
                    table.push(labels.into_iter().chain(numbers.map(rounded)).collect());
                }
            }
            Ok(())
        };
        client.list(url, write).await?;
        match format {
            Format::Table => write_table(&mut out, &table)?,
            _ => out.write_all(header.unwrap_or_default().as_bytes())?,
        }
        Ok(out.flush()?)
    }
}

/// In a zone it is written as its clocks show it, so that a day has its own date.
fn start_of(bucket: &Value, zone: Option<&TimeZone>) -> Result<String> {
    let time: Timestamp = bucket["time"].as_str().context("a bucket has no time")?.parse()?;
    // RFC 3339 has no seconds in an offset, and some zones once had.
    let offset = zone.map(|zone| zone.to_offset(time)).filter(|offset| offset.seconds() % 60 == 0);
    Ok(offset.map_or_else(|| time.to_string(), |offset| time.display_with_offset(offset).to_string()))
}

/// A terminal would obey a control character.
fn printable(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.into() }).collect()
}

fn rounded(number: &Value) -> String {
    let float = number.as_f64().filter(|_| number.is_f64());
    let short = float.and_then(|float| format!("{float:.*e}", DIGITS - 1).parse::<f64>().ok());
    short.map_or_else(|| number.to_string(), |short| format!("{short:?}"))
}

fn write_table(out: &mut impl Write, table: &[Vec<String>]) -> Result<()> {
    let width = |column: usize| table.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..COLUMNS.len()).map(width));
    for line in table {
        let cell = |(column, (text, &width)): (usize, (&String, &usize))| match column {
            0 | 1 => format!("{text:<width$}"),
            _ => format!("{text:>width$}"),
        };
        writeln!(out, "{}", Vec::from_iter(line.iter().zip(&widths).enumerate().map(cell)).join("  "))?;
    }
    Ok(())
}
