//! `evenkeel import readings`.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use anyhow::{Context, Result, ensure};
use clap::Args;
use evenkeel_ambient::Clock;
use evenkeel_formats::Precision;
use evenkeel_table::Id;
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::intake::Intake;
use super::names::Naming;
use super::send::send;
use super::source::{Input, Source};
use super::spool::Spool;
use super::table::{Types, Wishes};
use super::times::Times;
use super::{CONCURRENT_REQUESTS, annotated, json, line_protocol, table};
use crate::client::{Client, Target};
use crate::deletion::{Deletion, Range, confirm};
use crate::failure::{Failure, is_absent};

/// Load readings from CSV, JSON, line protocol or InfluxDB's annotated CSV
#[derive(Args)]
#[command(
    after_help = "It first prints how it reads each file. --dry-run stops there, and prints the readings.

Examples:
  evenkeel import readings boiler.csv --device boiler --owner ann
  evenkeel import readings export.csv --device boiler --timezone Europe/Berlin --date-order dmy
  evenkeel import readings 2026-*.csv.gz --device-column meter --owner ann
  evenkeel import readings corrected.csv --device boiler --replace"
)]
pub struct Readings {
    #[command(flatten)]
    input: Input,
    /// The device of every reading
    #[arg(long, required_unless_present = "device_column")]
    device: Option<Id>,
    /// Register the devices that do not exist, for this user
    #[arg(long, value_name = "USER")]
    owner: Option<Id>,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    times: Times,
    #[command(flatten)]
    types: Types,
    /// The unit of line protocol's times: ns, us, ms, s, m or h [default: as the first line shows]
    #[arg(long, value_name = "UNIT", value_parser = str::parse::<Precision>)]
    precision: Option<Precision>,
    /// First delete all of each device's readings from its first time in each file through its last. It counts
    /// them, and asks
    #[arg(long)]
    replace: bool,
    /// Do not ask before --replace deletes
    #[arg(long, short, requires = "replace")]
    yes: bool,
    /// Print the readings as JSON Lines, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON, with the key of each device that it registers
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

/// All files, checked to their ends.
pub(super) struct Checked {
    pub spool: Spool,
    rows_without_values: u64,
    skipped_lines: u64,
}

impl Readings {
    pub async fn run(self) -> Result<()> {
        let has_owner = self.device.is_some() || self.owner.is_some() || self.dry_run;
        ensure!(has_owner, Failure::BadUsage("--device-column needs --owner, whose devices they are".into()));
        let checked = self.check(Clock::system().now(), |plan| eprintln!("{plan}"))?;
        let replaced = if self.replace { checked.spool.ranges()? } else { Vec::new() };
        for Range { device, from: first, to } in &replaced {
            let last = *to - SignedDuration::from_nanos(1);
            eprintln!("note: --replace deletes all readings of {device} from {first} through {last}");
        }
        if self.dry_run {
            return self.print(&checked.spool, BufWriter::new(std::io::stdout()));
        }

        let (client, mut keys) = (self.target.client()?, BTreeMap::new());
        let devices =
            self.device.clone().map_or_else(|| checked.spool.devices(), |device| Ok(vec![device]))?;
        let deletion = Deletion::count(&client, &replaced).await?;
        let deletes = deletion.count != Some(0);
        if deletes && !self.yes {
            confirm(&format!(
                "Delete {}, and import {} in their place?",
                deletion.amount(),
                checked.spool.rows
            ))?;
        }
        let sent = async {
            self.find_devices(&client, &devices, &mut keys).await?;
            if deletes {
                deletion
                    .run()
                    .await
                    .context("stopped while deleting what is to be replaced; run it again")?;
            }
            send(&client, &checked.spool).await
        };
        let sent = sent.await;
        let mut result = match &self.device {
            Some(device) => keys.get(device).map_or(json!({}), |key| json!({"key": key})),
            None => json!({"devices": devices.len(), "keys": keys}),
        };
        // A key is shown once, so it must be printed whatever else went wrong.
        if self.json && sent.is_err() && !keys.is_empty() {
            println!("{result}");
        }
        let imported = sent?;
        let counts = [
            ("repeats", checked.spool.rows - imported, "Rows that were repeats"),
            ("rows_without_values", checked.rows_without_values, "Rows without values"),
            ("skipped_lines", checked.skipped_lines, "Lines that were skipped"),
        ];
        if self.json {
            result["imported"] = imported.into();
            if self.replace {
                result["deleted"] = deletion.count.into();
            }
            counts.iter().for_each(|(name, count, _)| result[name] = (*count).into());
            println!("{result}");
        } else {
            let of =
                if self.device.is_some() { String::new() } else { format!(" of {} devices", devices.len()) };
            let rest = counts
                .iter()
                .filter(|(_, count, _)| *count > 0)
                .map(|(_, count, words)| format!(" {words}: {count}."));
            if self.replace {
                println!("Deleted {}.", deletion.amount());
            }
            println!("Imported {imported} readings{of}.{}", String::from_iter(rest));
        }
        Ok(())
    }

    /// Reads every file, and gives `show` the plan of each.
    pub(super) fn check(&self, now: Timestamp, mut show: impl FnMut(String)) -> Result<Checked> {
        let mut checked = Checked { spool: Spool::new()?, rows_without_values: 0, skipped_lines: 0 };
        self.input.each(|source| {
            checked.spool.begin_file();
            let mut intake = Intake::new(&mut checked.spool, self.device.as_ref(), source.skip_rows, now);
            self.read(&source, &mut intake)?;
            show(format!("{}: {}", source.name, intake.report));
            checked.rows_without_values += intake.rows_without_values;
            checked.skipped_lines += intake.report.skipped.count;
            Ok(())
        })?;
        Ok(checked)
    }

    fn read(&self, source: &Source, intake: &mut Intake) -> Result<()> {
        let (naming, times, start) = (&self.naming, &self.times, source.start()?);
        let empty = if source.skip_rows == 0 {
            "the file is empty"
        } else {
            "--skip-rows leaves nothing of the file"
        };
        ensure!(!start.is_empty(), Failure::BadFile(empty.into()));
        if let Some(shape) = json::Shape::of(&start) {
            json::read(source, shape, naming, times, intake)?;
        } else if let Some(separator) = annotated::separator_of(source)? {
            annotated::read(source, separator, naming, times, intake)?;
        } else if line_protocol::is_in(source)? {
            line_protocol::read(source, naming, self.precision, intake)?;
        } else {
            return table::read(source, Wishes { naming, times, types: &self.types }, intake);
        }
        let problem =
            format!("--text and --number are for tables, and {} has types of its own", intake.report.format);
        ensure!(!self.types.names_columns(), Failure::BadUsage(problem));
        Ok(())
    }

    pub(super) fn print(&self, spool: &Spool, mut out: impl Write) -> Result<()> {
        for reading in spool.as_read()?.readings()? {
            let reading = reading?;
            let device = if self.device.is_some() {
                String::new()
            } else {
                format!(r#""device":{},"#, json!(reading.device))
            };
            writeln!(out, "{}", reading.json(&device))?;
        }
        Ok(out.flush()?)
    }

    /// Makes sure of every device before any reading is sent, and notes the keys of those that it registers.
    async fn find_devices(
        &self,
        client: &Client,
        devices: &[Id],
        keys: &mut BTreeMap<Id, String>,
    ) -> Result<()> {
        let find = async |device: &Id| match &self.owner {
            Some(owner) => client.put(&["users", owner.as_str(), "devices", device.as_str()]).await,
            None => {
                client.get(&["devices", device.as_str()]).await.map_err(|error| match is_absent(&error) {
                    true => error.context("give --owner to register the device"),
                    false => error,
                })
            }
        };
        // Each round is finished even if one fails, so that no new key is lost.
        for round in devices.chunks(CONCURRENT_REQUESTS) {
            let answers: Vec<_> =
                stream::iter(round).map(&find).buffered(CONCURRENT_REQUESTS).collect().await;
            let key_of = |(device, answer): (&Id, &Result<serde_json::Value>)| {
                Some((device.clone(), answer.as_ref().ok()?["key"].as_str()?.to_owned()))
            };
            keys.extend(round.iter().zip(&answers).filter_map(key_of));
            answers.into_iter().try_for_each(|answer| answer.map(drop))?;
        }
        Ok(())
    }
}
