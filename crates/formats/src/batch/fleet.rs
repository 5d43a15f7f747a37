//! The readings of one request for many devices, sorted by device.

use std::collections::HashMap;

use evenkeel_id::Id;
use evenkeel_series::{Mode, Reading};
use jiff::Timestamp;

use super::{Fault, Refusal, Rejection, check, latest_allowed, shortened};
use crate::line_protocol::numbered_lines;
use crate::{Error, Line, LineReader, Result};

/// The readings of one request for many devices.
#[derive(Debug)]
pub struct FleetBatch {
    devices: Vec<DeviceReadings>,
    /// Where each id is in `devices`.
    places: HashMap<String, usize>,
    rejected: Vec<Rejection>,
    format: Format,
    mode: Mode,
    latest_allowed: Timestamp,
}

#[derive(Debug)]
pub struct DeviceReadings {
    pub id: Id,
    pub readings: Vec<Reading>,
    /// See [`Line::naming_tags`](crate::Line::naming_tags).
    pub naming_tags: Vec<(String, String)>,
    /// Each one's [`Rejection::index`], in case the device is refused.
    indexes: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Json { partial: bool },
    Lines,
}

impl FleetBatch {
    /// In JSON. Lines may each have a device of their own, because their clients cannot cut a batch by device.
    pub const MAX_DEVICES: usize = 1_000;
    pub const MAX_LINES: usize = 10_000;

    /// Reads line protocol, in which a line without a time gets `now`. A bad line never fails the batch.
    pub fn parse_lines(text: &[u8], reader: LineReader, now: Timestamp) -> Result<Self> {
        let lines = Vec::from_iter(numbered_lines(text).take(Self::MAX_LINES + 1));
        if lines.len() > Self::MAX_LINES {
            return Err(Error::TooLarge(format!("body: at most {} lines in one request", Self::MAX_LINES)));
        }
        let mut batch = Self::new(Format::Lines, Mode::Replace, now);
        batch.places.reserve(lines.len().min(Self::MAX_DEVICES));
        let mut reader = reader.with_default_time(now);
        for (number, line) in lines {
            match str::from_utf8(line).map_err(|_| "is not UTF-8".into()).and_then(|line| reader.read(line)) {
                Ok(Line { device, naming_tags, reading }) => batch.add(number, device, naming_tags, reading),
                Err(mut problem) => {
                    // After a quote that was left open, the sender must learn which other lines are lost.
                    if let breaks @ 1.. = line.iter().filter(|byte| **byte == b'\n').count() {
                        problem += &format!(" (its quotes run on to line {})", number + breaks);
                    }
                    batch.add_refusal(number, problem.into());
                }
            }
        }
        Ok(batch)
    }

    pub(super) fn of_json(mode: Mode, now: Timestamp, partial: bool) -> Self {
        Self::new(Format::Json { partial }, mode, now)
    }

    fn new(format: Format, mode: Mode, now: Timestamp) -> Self {
        let (devices, places, rejected) = Default::default();
        Self { devices, places, rejected, format, mode, latest_allowed: latest_allowed(now) }
    }

    pub(super) fn add(
        &mut self,
        index: usize,
        device: &str,
        naming_tags: &[(String, String)],
        reading: Reading,
    ) {
        match check(&reading, self.latest_allowed).and_then(|()| self.place_of(device, naming_tags)) {
            Ok(place) => {
                self.devices[place].readings.push(reading);
                self.devices[place].indexes.push(index);
            }
            Err(refusal) => self.add_refusal(index, refusal),
        }
    }

    fn place_of(&mut self, device: &str, naming_tags: &[(String, String)]) -> Result<usize, Refusal> {
        if let Some(place) = self.places.get(device) {
            return Ok(*place);
        }
        let cure = if self.is_named_by_key() { "; see the key's device_tags" } else { "" };
        let id =
            device.parse().map_err(|error| format!(".device: {:?}: {error}{cure}", shortened(device)))?;
        self.places.insert(device.into(), self.devices.len());
        self.devices.push(DeviceReadings {
            id,
            // Most have one, and room for more would be most of a gateway's request in memory.
            readings: Vec::with_capacity(1),
            naming_tags: naming_tags.into(),
            indexes: Vec::new(),
        });
        Ok(self.devices.len() - 1)
    }

    pub(super) fn add_refusal(&mut self, index: usize, Refusal { fault, problem }: Refusal) {
        let detail = match self.format {
            Format::Json { .. } => format!("readings[{index}]{problem}"),
            Format::Lines => format!("line {index}: {}", problem.trim_start_matches('.')),
        };
        self.rejected.push(Rejection { index, fault, detail });
    }

    pub(super) fn device_count(&self) -> usize {
        self.devices.len()
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn take_devices(&mut self) -> Vec<DeviceReadings> {
        self.places.clear();
        std::mem::take(&mut self.devices)
    }

    /// Whether its devices' ids come from the key's `prefix` and `device_tags`.
    pub fn is_named_by_key(&self) -> bool {
        self.format == Format::Lines
    }

    /// Makes each of a device's readings a bad one.
    pub fn reject(&mut self, device: &DeviceReadings, fault: Fault, cause: &str) {
        for &index in &device.indexes {
            self.add_refusal(index, Refusal { fault, problem: format!(".device: {cause}") });
        }
    }

    /// Fails if the batch has a bad reading, and is to be stored whole or not at all.
    pub fn refuse_whole(&self) -> Result<()> {
        let first = self.rejected.iter().min_by_key(|bad| bad.index);
        let first = first.filter(|_| self.format == Format::Json { partial: false });
        first.map_or(Ok(()), |bad| Err(Error::Rejected(bad.clone())))
    }

    pub fn into_rejected(mut self) -> Vec<Rejection> {
        self.rejected.sort_by_key(|bad| bad.index);
        self.rejected
    }
}
