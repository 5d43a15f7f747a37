//! Takes one file's readings, whatever its format, and holds each to the API's own rules.

use anyhow::Result;
use evenkeel_id::Id;
use evenkeel_series::{Mode, Reading};
use jiff::Timestamp;

use super::missing::{Missing, Suspects};
use super::names::Naming;
use super::report::{Report, Skipped};
use super::spool::Spool;
use crate::Batch;
use crate::files::bad_line;

pub struct Intake<'a> {
    pub now: Timestamp,
    /// The device of every reading, unless each names its own.
    pub device: Option<&'a Id>,
    /// How the readings are to be written.
    pub mode: Mode,
    missing: &'a Missing,
    /// Set for a file that may be a logger's, and so have codes for no value.
    pub suspects: Option<Suspects>,
    pub report: Report,
    pub spool: &'a mut Spool,
}

impl<'a> Intake<'a> {
    pub fn new(
        spool: &'a mut Spool,
        device: Option<&'a Id>,
        missing: &'a Missing,
        skip_rows: u64,
        now: Timestamp,
    ) -> Self {
        let mut report = Report::default();
        report.skipped = Skipped::of_first(skip_rows);
        Self { now, device, mode: Mode::Add, missing, suspects: None, report, spool }
    }

    /// The id that these cells spell, unless other cells have spelled it before.
    pub fn device_id<'c>(
        &mut self,
        naming: &Naming,
        cells: impl ExactSizeIterator<Item = &'c str> + Clone,
    ) -> Result<String, String> {
        let id = naming.device_id(cells.clone());
        self.spool.spellings.check(&id, cells).map(|()| id)
    }

    pub fn add(&mut self, line: u64, device: &str, reading: Reading) -> Result<()> {
        let (reading, missing) = self.missing.remove_from(reading);
        self.report.missing += missing;
        self.suspects.iter_mut().for_each(|suspects| suspects.see(line, &reading));
        if reading.fields().as_slice().is_empty() {
            self.spool.rows_without_values += 1;
            return Ok(());
        }
        let own = || {
            device.parse::<Id>().map_err(|error| bad_line(line, format!("the device {device:?}: {error}")))
        };
        let device = self.device.cloned().map_or_else(own, Ok)?;
        let batch = Batch::new(vec![reading], self.now, false).map_err(|error| api_refusal(line, &error))?;
        batch.accepted.iter().try_for_each(|reading| {
            self.report.see(line, reading);
            self.spool.add(&device, self.mode, reading)
        })
    }

    pub fn suspect_codes(&mut self) {
        if !self.missing.keep_codes {
            self.suspects.get_or_insert_default();
        }
    }

    /// Whether this tag only repeats the device that the user named. The line protocol routes would not store it.
    pub fn is_own_device_tag(&self, name: &str, text: &str) -> bool {
        name == "device" && self.device.is_some_and(|device| device.as_str() == text)
    }
}

pub fn api_refusal(line: u64, error: &crate::Error) -> anyhow::Error {
    bad_line(line, error.to_string().trim_start_matches("readings[0]."))
}
