//! `evenkeel summary`.

use std::io::{BufRead, BufReader, BufWriter, IsTerminal, Seek, Write};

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
use crate::devices::tags_in_words;

const COLUMNS: [&str; 9] = ["time", "field", "count", "min", "max", "mean", "sum", "first", "last"];
/// A table is for reading, so its numbers are rounded to this many digits.
const DIGITS: usize = 7;

/// Show the figures of each series' numeric fields for every hour, day, week, month or year
#[derive(Args)]
#[command(after_help = "Examples:
  evenkeel summary --device boiler --from now-24h
  evenkeel summary --device kitchen --tag site:hill --by probe
  evenkeel summary --device meter --every 1d --timezone Europe/Berlin --field kwh > days.csv")]
pub struct Summary {
    #[arg(long)]
    device: Id,
    #[command(flatten)]
    choice: Choice,
    /// The buckets' length, such as 15m, 1d, 1w, 1mo or 1y
    #[arg(long, default_value = "1h", value_name = "LENGTH")]
    every: String,
    /// Summarise together the series that agree in this tag. It may repeat, and '' puts all together [default: each
    /// series apart]
    #[arg(long, value_name = "NAME")]
    by: Vec<String>,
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
        url.query_pairs_mut()
            .append_pair("every", &self.every)
            .extend_pairs(self.by.iter().map(|name| ("by", name)));
        // The API refuses a zone that is unknown.
        let zone = self.choice.timezone.as_deref().and_then(|name| parse_zone(name).ok());

        let mut out = BufWriter::new(std::io::stdout());
        if format == Format::Jsonl {
            client.list(url, |bucket| Ok(writeln!(out, "{bucket}")?)).await?;
            return Ok(out.flush()?);
        }
        // The header says whether any series has tags, so the buckets wait in a file.
        let (mut waiting, mut has_tags) = (BufWriter::new(tempfile::tempfile()?), false);
        let keep = |bucket: &Value| {
            has_tags |= !tags_in_words(bucket).is_empty();
            Ok(writeln!(waiting, "{bucket}")?)
        };
        client.list(url, keep).await?;
        let mut waiting = waiting.into_inner()?;
        waiting.rewind()?;
        let buckets = BufReader::new(waiting).lines().map(|line| Ok(serde_json::from_str(&line?)?));
        let write = if format == Format::Csv { write_csv } else { write_table };
        write(&mut out, buckets, zone.as_ref(), has_tags)?;
        Ok(out.flush()?)
    }
}

fn fields_of(bucket: &Value) -> impl Iterator<Item = (&str, impl Iterator<Item = &Value>)> {
    let fields = bucket["fields"].as_object().into_iter().flatten();
    fields.map(|(name, figures)| (name.as_str(), COLUMNS[2..].iter().map(move |column| &figures[column])))
}

/// The tags come last, so that the other columns keep their places.
fn write_csv(
    out: &mut impl Write,
    buckets: impl Iterator<Item = Result<Value>>,
    zone: Option<&TimeZone>,
    has_tags: bool,
) -> Result<()> {
    writeln!(out, "{}{}", COLUMNS.join(","), if has_tags { ",tags" } else { "" })?;
    for bucket in buckets {
        let bucket = bucket?;
        let (start, tags) = (start_of(&bucket, zone)?, tags_in_words(&bucket));
        let tags = has_tags.then(|| if tags.is_empty() { Vec::new() } else { text_cell(&tags) });
        for (name, numbers) in fields_of(&bucket) {
            let cells = numbers.map(|it| if it.is_null() { Vec::new() } else { it.to_string().into() });
            out.write_all(&row(&start, [text_cell(name)].into_iter().chain(cells).chain(tags.clone())))?;
        }
    }
    Ok(())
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

fn write_table(
    out: &mut impl Write,
    buckets: impl Iterator<Item = Result<Value>>,
    zone: Option<&TimeZone>,
    has_tags: bool,
) -> Result<()> {
    let header =
        [COLUMNS[0]].into_iter().chain(has_tags.then_some("tags")).chain(COLUMNS.into_iter().skip(1));
    let mut table = vec![Vec::from_iter(header.map(String::from))];
    for bucket in buckets {
        let bucket = bucket?;
        let (start, tags) = (start_of(&bucket, zone)?, has_tags.then(|| printable(&tags_in_words(&bucket))));
        for (name, numbers) in fields_of(&bucket) {
            let labels = [start.clone()].into_iter().chain(tags.clone()).chain([printable(name)]);
            table.push(labels.chain(numbers.map(rounded)).collect());
        }
    }
    let width = |column: usize| table.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..table[0].len()).map(width));
    for line in &table {
        let cell =
            |(column, (text, &width)): (usize, (&String, &usize))| match column < 2 + usize::from(has_tags) {
                true => format!("{text:<width$}"),
                false => format!("{text:>width$}"),
            };
        writeln!(out, "{}", Vec::from_iter(line.iter().zip(&widths).enumerate().map(cell)).join("  "))?;
    }
    Ok(())
}
