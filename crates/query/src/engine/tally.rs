//! All that has been counted for a page: its rows, and the tracks that feed them. It does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_series::{Reading, Rollup, Series, UnusableFigures, Value};
use evenkeel_store::{Error, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rows::{Label, Rows};
use super::track::{Sink, Track};
use super::{Question, cells_in};
use crate::Subject;
use crate::lanes::Period;

/// The most that are followed from one chunk of readings to the next, at up to a kilobyte each.
const MOST_TRACKS: usize = 400_000;
/// How many of a device's series are kept within a chunk, where that only saves time.
const MOST_KEPT_SERIES: usize = 10_000;

#[derive(Serialize, Deserialize)]
pub(super) struct Tally<R> {
    pub rows: R,
    devices: Vec<Device>,
    /// Once set, only the tracks that there are take values.
    pub is_joining: bool,
    tracks: usize,
}

#[derive(Serialize, Deserialize)]
struct Device {
    start: Timestamp,
    /// By hash. `None` is one that is not wanted.
    series: BTreeMap<u64, Option<Followed>>,
    /// How many tracks it had when they were last counted.
    tracks: usize,
}

#[derive(Serialize, Deserialize)]
struct Followed {
    label: Label,
    fields: BTreeMap<Arc<str>, Track>,
}

impl<R: Rows> Tally<R> {
    pub fn new(question: &Question, subjects: &[Arc<Subject>], rows: R) -> Self {
        let device = |subject: &Arc<Subject>| Device {
            start: rows.needed(question.sorts_under(subject)).start,
            series: BTreeMap::new(),
            tracks: 0,
        };
        Self { devices: subjects.iter().map(device).collect(), rows, is_joining: false, tracks: 0 }
    }

    /// Where the page starts for a device.
    pub fn start_of(&self, device: usize) -> Timestamp {
        self.devices[device].start
    }

    /// Each series' values must come in order of time.
    #[inline]
    pub fn add_reading(
        &mut self,
        question: &Question,
        device: (usize, &Subject),
        reading: &Reading,
    ) -> Result<()> {
        let counts = |value: &Value| question.summarising.is_none() || question.number_of(value).is_some();
        let fields =
            reading.fields().as_slice().iter().filter(|it| counts(&it.value)).map(|it| (&it.name, &it.value));
        self.feed(question, device, reading.series(), fields, |value, track, sink| {
            track.add(reading.time(), value, sink)
        });
        if self.devices[device.0].series.len() > MOST_KEPT_SERIES && !question.looks_back() {
            self.advance(question, device.0, Timestamp::MAX)?;
        }
        Ok(())
    }

    /// Adds the cells that end within the period.
    pub fn add_rollup(
        &mut self,
        question: &Question,
        device: (usize, &Subject),
        rollup: &Rollup,
        period: &Period,
    ) -> Result<(), UnusableFigures> {
        let mut outcome = Ok(());
        for (series, columns) in rollup.series() {
            self.feed(question, device, series, columns.iter(), |column, track, sink| {
                let page = sink.start;
                // Of what lies before the page, only the last value matters.
                let may_join =
                    |first, last| last < page || question.detail.may_join(period.start, first, last);
                for cell in cells_in(column, period, may_join) {
                    match cell {
                        Ok(cell) => track.add_cell(cell, sink),
                        Err(damage) => outcome = Err(damage),
                    }
                }
            });
        }
        outcome
    }

    #[inline]
    fn feed<'f, T>(
        &mut self,
        question: &Question,
        (number, subject): (usize, &Subject),
        series: &Series,
        fields: impl Iterator<Item = (&'f Arc<str>, T)>,
        mut add: impl FnMut(T, &mut Track, &mut Sink<R>),
    ) {
        let (Self { rows, devices, is_joining, .. }, source) = (self, (number, series.hash()));
        let Device { start, series: all, .. } = &mut devices[number];
        let follow = || {
            let label = question.label(subject, series).filter(|_| !*is_joining)?;
            Some(Followed { label, fields: BTreeMap::new() })
        };
        let Some(Followed { label, fields: tracks }) = all.entry(series.hash()).or_insert_with(follow) else {
            return;
        };
        for (field, values) in fields.filter(|(name, _)| question.plan.fields.has(name)) {
            let track = match tracks.get_mut(field) {
                Some(track) => track,
                None if *is_joining => continue,
                None => tracks.entry(field.clone()).or_default(),
            };
            add(values, track, &mut Sink { question, rows, label, field, source, start: *start });
        }
    }

    /// Hands the rows what is whole, given that all of the device's values before `until` have been added.
    pub fn advance(&mut self, question: &Question, device: usize, until: Timestamp) -> Result<()> {
        // Other statistics add up from parts of a bucket, so nothing need be kept of a series.
        let until = if question.looks_back() { until } else { Timestamp::MAX };
        if !self.is_joining {
            self.each_track(question, device, |track, sink| track.advance(until, sink));
        }
        let Device { series, tracks, .. } = &mut self.devices[device];
        series.retain(|_, followed| {
            let Some(Followed { fields, .. }) = followed else { return false };
            fields.retain(
                |_, track| if until == Timestamp::MAX { track.is_unjoined() } else { !track.is_empty() },
            );
            !fields.is_empty()
        });
        let count = series.values().flatten().map(|followed| followed.fields.len()).sum();
        self.tracks = self.tracks + count - std::mem::replace(tracks, count);
        if self.tracks > MOST_TRACKS {
            return Err(Error::Invalid(format!(
                "stat: increase and time_mean follow at most {MOST_TRACKS} fields, counted for each series; give field or tag"
            )));
        }
        self.rows.check()
    }

    /// Adds the changes whose earlier value has been found.
    pub fn join(&mut self, question: &Question) -> Result<()> {
        for device in self.unjoined() {
            self.each_track(question, device, Track::join);
            self.advance(question, device, Timestamp::MAX)?;
        }
        Ok(())
    }

    /// Once every device has been advanced to the end, those that have a change whose earlier value is unknown.
    pub fn unjoined(&self) -> Vec<usize> {
        (0..self.devices.len()).filter(|device| self.devices[*device].tracks > 0).collect()
    }

    fn each_track(
        &mut self,
        question: &Question,
        device: usize,
        mut step: impl FnMut(&mut Track, &mut Sink<R>),
    ) {
        let (Device { start, series, .. }, rows) = (&mut self.devices[device], &mut self.rows);
        for (hash, Followed { label, fields }) in
            series.iter_mut().filter_map(|(hash, it)| Some((hash, it.as_mut()?)))
        {
            for (field, track) in fields {
                step(
                    track,
                    &mut Sink { question, rows, label, field, source: (device, *hash), start: *start },
                );
            }
        }
    }
}
