//! The checked readings, in a temporary SQLite file. It sorts them by device and time in bounded memory,
//! which brings each device's readings together, and repeats next to each other.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::{Context, Result};
use evenkeel_id::Id;
use evenkeel_series::{Mode, Reading};
use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, Row, Statement, params};
use serde_json::json;

use super::Guesses;
use super::spellings::Spellings;

pub struct Spool {
    database: Connection,
    /// For each file so far.
    files: Vec<BTreeMap<Id, Extent>>,
    /// How many readings it was given, with their repeats.
    pub rows: u64,
    pub rows_without_values: u64,
    pub skipped_lines: u64,
    pub guesses: Guesses,
    pub(super) spellings: Spellings,
}

/// A reading, with its values as JSON. Equal readings have equal text.
#[derive(Clone)]
pub struct Spooled {
    pub device: Id,
    pub time: Timestamp,
    pub mode: Mode,
    pub(super) series: i64,
    pub(super) values: String,
    /// The JSON of what follows its values.
    pub(super) rest: String,
}

/// A device's readings from `from` up to `to`.
pub struct DeviceRange {
    pub device: Id,
    pub from: Timestamp,
    pub to: Timestamp,
}

/// What one file has of a device.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Extent {
    first: Timestamp,
    last: Timestamp,
    /// How often its time changes from one row to the next, plus one.
    instants: u64,
    latest_row: Timestamp,
}

/// A prepared query, which its rows borrow.
pub struct Cursor<'a>(Statement<'a>);

/// A database that SQLite keeps in the temporary folder, and deletes when it is closed.
pub fn scratch_database(schema: &str) -> Result<Connection> {
    let database = Connection::open("")?;
    database.execute_batch(&format!("PRAGMA journal_mode = OFF; BEGIN; {schema}"))?;
    Ok(database)
}

/// The time in two columns, from `at` on.
pub fn time_in(row: &Row, at: usize) -> Result<Timestamp> {
    Ok(Timestamp::new(row.get(at)?, row.get(at + 1)?)?)
}

impl Spool {
    pub fn new() -> Result<Self> {
        let database = scratch_database(
            "CREATE TABLE readings (device, second, nanosecond, replaces, series, json, rest)",
        )?;
        Ok(Self {
            database,
            files: Vec::new(),
            rows: 0,
            rows_without_values: 0,
            skipped_lines: 0,
            guesses: Guesses::default(),
            spellings: Spellings::default(),
        })
    }

    pub fn begin_file(&mut self) {
        self.files.push(BTreeMap::new());
    }

    pub fn add(&mut self, device: &Id, mode: Mode, reading: &Reading) -> Result<()> {
        let (time, json) = (reading.time(), serde_json::to_string(&reading.values())?);
        let (series, replaces) = (reading.series().hash().cast_signed(), mode == Mode::Replace);
        let measurements = Some(reading.stated_measurements()).filter(|all| !all.is_empty());
        let tags = reading.stated_tags().map(|names| format!(r#","tags":{}"#, json!(names)));
        let rest = String::from_iter(
            tags.into_iter().chain(measurements.map(|it| format!(r#","measurements":{}"#, json!(it)))),
        );
        let row = params![
            device.as_str(),
            time.as_second(),
            time.subsec_nanosecond(),
            replaces,
            series,
            json,
            rest
        ];
        self.rows += 1;
        let times = self.files.last_mut().context("no file was begun")?;
        match times.get_mut(device) {
            Some(it) => {
                let instants = it.instants + u64::from(time != it.latest_row);
                *it =
                    Extent { first: time.min(it.first), last: time.max(it.last), instants, latest_row: time }
            }
            None => {
                _ = times
                    .insert(device.clone(), Extent { first: time, last: time, instants: 1, latest_row: time })
            }
        }
        let mut insert = self.database.prepare_cached("INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?, ?)")?;
        insert.execute(row).map(drop).context("cannot keep the readings in a temporary file; see TMPDIR")
    }

    /// Writes the readings as JSON Lines, in the order in which they were read.
    pub fn print(&self, with_devices: bool, mut out: impl Write) -> Result<()> {
        for reading in Cursor(self.database.prepare("SELECT * FROM readings ORDER BY rowid")?).readings()? {
            let reading = reading?;
            let device = with_devices.then(|| format!(r#""device":{},"#, json!(reading.device)));
            writeln!(out, "{}", reading.json(&device.unwrap_or_default()))?;
        }
        Ok(out.flush()?)
    }

    /// Of the readings that replace each other, the last in the files comes first.
    pub fn by_device_and_time(&self) -> Result<Cursor<'_>> {
        let order = "device, replaces, second, nanosecond, series, iif(replaces, -rowid, json)";
        Ok(Cursor(self.database.prepare(&format!("SELECT * FROM readings ORDER BY {order}"))?))
    }

    pub fn devices(&self) -> Vec<Id> {
        BTreeSet::from_iter(self.files.iter().flat_map(BTreeMap::keys)).into_iter().cloned().collect()
    }

    /// About how many instants the device has in its files, and how many seconds those span.
    pub fn pace_of(&self, device: &Id) -> (u64, f64) {
        let extents = self.files.iter().filter_map(|file| file.get(device));
        extents.fold((0, 0.0), |sum, it| {
            (sum.0 + it.instants, sum.1 + it.last.duration_since(it.first).as_secs_f64())
        })
    }

    /// From each device's first time in each file through its last, joined where files overlap. The range
    /// between two files is in neither.
    pub fn ranges(&self) -> Vec<DeviceRange> {
        let mut joined = Vec::<DeviceRange>::new();
        for (device, &Extent { first: from, last, .. }) in BTreeSet::from_iter(self.files.iter().flatten()) {
            let to = last + SignedDuration::from_nanos(1);
            match joined.last_mut().filter(|range| range.device == *device && from <= range.to) {
                Some(range) => range.to = range.to.max(to),
                None => joined.push(DeviceRange { device: device.clone(), from, to }),
            }
        }
        joined
    }
}

impl Cursor<'_> {
    pub fn readings(&mut self) -> Result<impl Iterator<Item = Result<Spooled>>> {
        let read = |row: &Row| {
            let device = row.get::<_, String>(0)?.parse()?;
            let mode = if row.get(3)? { Mode::Replace } else { Mode::Add };
            Ok(Spooled {
                device,
                time: time_in(row, 1)?,
                mode,
                series: row.get(4)?,
                values: row.get(5)?,
                rest: row.get(6)?,
            })
        };
        Ok(self.0.query_and_then([], read)?)
    }
}

impl Spooled {
    /// As the API takes it, with `start` before its time.
    pub fn json(&self, start: &str) -> String {
        format!(r#"{{{start}"time":"{}","values":{}{}}}"#, self.time, self.values, self.rest)
    }
}
