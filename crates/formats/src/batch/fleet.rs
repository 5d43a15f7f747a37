//! The readings of one request for many devices, sorted by device.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use evenkeel_id::Id;
use evenkeel_series::{Mode, Reading};
use jiff::Timestamp;

use super::{Fault, Refusal, Rejection, check, latest_allowed, shortened, too_old};
use crate::epoch::check_epoch;
use crate::line_protocol::{numbered_lines, series_of_all_tags};
use crate::{Error, Line, LineReader, Result};

/// The readings of one request for many devices.
#[derive(Debug)]
pub struct FleetBatch {
    devices: Vec<DeviceReadings>,
    /// Where each id is in `devices`.
    places: HashMap<String, usize>,
    /// The lines that have no device of their own, if there is one to take them.
    catch_all: Option<DeviceReadings>,
    rejected: Vec<Rejection>,
    format: Format,
    /// Whether the good readings are stored although some are bad.
    partial: bool,
    mode: Mode,
    latest_allowed: Timestamp,
}

#[derive(Debug)]
pub struct DeviceReadings {
    pub id: Id,
    pub readings: Vec<Reading>,
    /// See [`Line::naming_tags`](crate::Line::naming_tags).
    pub naming_tags: Vec<(String, String)>,
    /// Each reading's, in case the device is refused.
    origins: Vec<Origin>,
}

#[derive(Debug)]
pub(super) struct Origin {
    /// See [`Rejection::index`].
    pub index: usize,
    /// A line's measurement and tags.
    pub head: Option<Arc<str>>,
    /// Its naming tags, if they are not those of the device's first line.
    pub rival_tags: Option<Box<[(String, String)]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Json,
    Lines,
}

/// Whether other texts of the same tags could spell the same id, as `a` and `b:c` do with `a:b` and `c`.
pub fn is_ambiguous(naming_tags: &[(String, String)]) -> bool {
    join_ambiguously(naming_tags.iter().map(|(_, text)| text.as_str()))
}

pub(crate) fn join_ambiguously<'a>(mut parts: impl ExactSizeIterator<Item = &'a str>) -> bool {
    parts.len() > 1 && parts.any(|part| part.contains(':'))
}

impl DeviceReadings {
    /// Whether some of its lines spell its id with other naming tags than the first.
    pub fn has_rivals(&self) -> bool {
        self.origins.iter().any(|origin| origin.rival_tags.is_some())
    }

    fn new(id: Id, naming_tags: &[(String, String)]) -> Self {
        // Most have one, and room for more would be most of a gateway's request in memory.
        let (readings, origins) = (Vec::with_capacity(1), Vec::with_capacity(1));
        Self { id, readings, naming_tags: naming_tags.into(), origins }
    }
}

impl FleetBatch {
    /// In JSON. Lines may each have a device of their own, because their clients cannot cut a batch by device.
    pub const MAX_DEVICES: usize = 1_000;
    pub const MAX_LINES: usize = 100_000;

    /// Reads line protocol, in which a line without a time gets `now`. A bad line fails the batch, unless it is
    /// `partial`.
    pub fn parse_lines(text: &[u8], reader: LineReader, now: Timestamp, partial: bool) -> Result<Self> {
        let lines = Vec::from_iter(numbered_lines(text).take(Self::MAX_LINES + 1));
        if lines.len() > Self::MAX_LINES {
            return Err(Error::TooLarge(format!("body: at most {} lines in one request", Self::MAX_LINES)));
        }
        let mut batch = Self::new(Format::Lines, Mode::Replace, now, partial);
        batch.catch_all = reader.catch_all().map(|id| DeviceReadings::new(id.clone(), &[]));
        batch.places.reserve(lines.len().min(Self::MAX_DEVICES));
        let mut reader = reader.with_default_time(now);
        for (number, line) in lines {
            match str::from_utf8(line).map_err(|_| "is not UTF-8".into()).and_then(|line| reader.read(line)) {
                Ok(line) => batch.add_line(number, line),
                Err(mut problem) => {
                    // After a quote that was left open, the sender must learn which other lines are lost.
                    if let breaks @ 1.. = line.iter().filter(|byte| **byte == b'\n').count() {
                        problem += &format!(" (its quotes run on to line {})", number + breaks);
                    }
                    batch.add_refusal(number, problem.into());
                }
            }
        }
        batch.refuse_whole().map(|()| batch)
    }

    pub(super) fn of_json(mode: Mode, now: Timestamp, partial: bool) -> Self {
        Self::new(Format::Json, mode, now, partial)
    }

    fn new(format: Format, mode: Mode, now: Timestamp, partial: bool) -> Self {
        let (devices, places, catch_all, rejected) = Default::default();
        Self {
            devices,
            places,
            catch_all,
            rejected,
            format,
            partial,
            mode,
            latest_allowed: latest_allowed(now),
        }
    }

    fn add_line(&mut self, index: usize, Line { device, naming_tags, head, epoch, reading }: Line) {
        match epoch.map_or(Ok(()), |number| check_epoch(number, reading.time())) {
            _ if reading.fields().as_slice().is_empty() => {}
            Ok(()) => self.add(
                Origin { index, head: Some(head.clone()), rival_tags: None },
                device,
                naming_tags,
                reading,
            ),
            Err(cause) => self.add_refusal(index, format!(".time: {cause}").into()),
        }
    }

    pub(super) fn add(
        &mut self,
        mut origin: Origin,
        device: &str,
        naming_tags: &[(String, String)],
        reading: Reading,
    ) {
        match check(&reading, self.latest_allowed).and_then(|()| self.readings_of(device, naming_tags)) {
            Ok(device) => {
                let is_rival = is_ambiguous(naming_tags)
                    && !device.naming_tags.is_empty()
                    && device.naming_tags != naming_tags;
                origin.rival_tags = is_rival.then(|| naming_tags.into());
                device.readings.push(reading);
                device.origins.push(origin);
            }
            Err(refusal) => self.add_refusal(origin.index, refusal),
        }
    }

    fn readings_of(
        &mut self,
        device: &str,
        naming_tags: &[(String, String)],
    ) -> Result<&mut DeviceReadings, Refusal> {
        let cure = if self.is_named_by_key() { "; see the key's device_tags" } else { "" };
        if let Some(catch_all) = self.catch_all.as_mut().filter(|it| it.id.as_str() == device) {
            return Ok(catch_all);
        }
        if let Some(place) = self.places.get(device) {
            return Ok(&mut self.devices[*place]);
        }
        let id =
            device.parse().map_err(|error| format!(".device: {:?}: {error}{cure}", shortened(device)))?;
        self.places.insert(device.into(), self.devices.len());
        Ok(self.devices.push_mut(DeviceReadings::new(id, naming_tags)))
    }

    pub(super) fn add_refusal(&mut self, index: usize, Refusal { fault, problem }: Refusal) {
        let detail = match self.format {
            Format::Json => format!("readings[{index}]{problem}"),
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

    /// All but the catch-all.
    pub fn take_devices(&mut self) -> Vec<DeviceReadings> {
        self.places.clear();
        std::mem::take(&mut self.devices)
    }

    /// The catch-all's lines so far, if it has any.
    pub fn take_catch_all(&mut self) -> Option<DeviceReadings> {
        let catch_all = self.catch_all.as_mut().filter(|it| !it.readings.is_empty())?;
        let emptied = DeviceReadings::new(catch_all.id.clone(), &[]);
        Some(std::mem::replace(catch_all, emptied))
    }

    /// Gives the lines of a device that is not the sender's to the catch-all, with all their tags. If there is none to
    /// take them, they come back.
    pub fn divert(&mut self, sent: DeviceReadings) -> Option<DeviceReadings> {
        let Some(catch_all) = self.catch_all.as_ref().map(|it| it.id.clone()).filter(|id| *id != sent.id)
        else {
            return Some(sent);
        };
        let mut known = HashMap::new();
        for (reading, origin) in sent.readings.into_iter().zip(sent.origins) {
            let head = origin.head.clone().unwrap_or_default();
            let series = known.entry(head).or_insert_with_key(|head| series_of_all_tags(head)).clone();
            let reading = Reading::in_series(reading.time(), series, reading.into_fields());
            self.add(origin, catch_all.as_str(), &[], reading);
        }
        None
    }

    /// Whether its devices' ids come from the key's `prefix` and `device_tags`.
    pub fn is_named_by_key(&self) -> bool {
        self.format == Format::Lines
    }

    /// Makes each of a device's readings a bad one.
    pub fn reject(&mut self, device: &DeviceReadings, fault: Fault, cause: &str) {
        for &Origin { index, .. } in &device.origins {
            self.add_refusal(index, Refusal { fault, problem: format!(".device: {cause}") });
        }
    }

    /// Makes a device's readings from before their lifetime's `start` bad ones.
    pub fn refuse_before(&mut self, device: &mut DeviceReadings, start: Timestamp) {
        self.refuse_some(device, |reading, _| (reading.time() < start).then(|| too_old(start)));
    }

    /// Makes those lines bad ones whose tags spell the device's id, but are not the ones that it is `named_by`. If it
    /// has none yet, its first line's count.
    pub fn refuse_rivals(
        &mut self,
        device: &mut DeviceReadings,
        named_by: Option<&BTreeMap<String, String>>,
    ) {
        if !is_ambiguous(&device.naming_tags) {
            return;
        }
        let first = device.naming_tags.clone();
        let own = first.iter().map(|(name, _)| Some((name.clone(), named_by?.get(name)?.clone())));
        let own = own.collect::<Option<Vec<_>>>().unwrap_or_else(|| first.clone());
        let problem =
            format!(".device: other tags spell the same id, {}; use a key with other device_tags", device.id);
        self.refuse_some(device, |_, origin| {
            (origin.rival_tags.as_deref().unwrap_or(&first) != own).then(|| problem.clone().into())
        });
        device.naming_tags = own;
    }

    fn refuse_some(
        &mut self,
        device: &mut DeviceReadings,
        refusal: impl Fn(&Reading, &Origin) -> Option<Refusal>,
    ) {
        let DeviceReadings { readings, origins, .. } = device;
        for (reading, origin) in std::mem::take(readings).into_iter().zip(std::mem::take(origins)) {
            if let Some(refusal) = refusal(&reading, &origin) {
                self.add_refusal(origin.index, refusal);
            } else {
                readings.push(reading);
                origins.push(origin);
            }
        }
    }

    /// Fails if the batch has a bad reading, and is to be stored whole or not at all.
    pub fn refuse_whole(&self) -> Result<()> {
        let first = self.rejected.iter().min_by_key(|bad| bad.index);
        let first = first.filter(|_| !self.partial);
        first.map_or(Ok(()), |bad| Err(Error::Rejected(bad.clone())))
    }

    pub fn into_rejected(mut self) -> Vec<Rejection> {
        self.rejected.sort_by_key(|bad| bad.index);
        self.rejected
    }
}
