//! Sorts readings and rollups into the buckets of one page.

use evenkeel_series::{Calendar, Figures, Reading};
use evenkeel_store::{Error, Result};
use jiff::Timestamp;

use crate::{PAGE_BYTES, Summary, json_cost};

/// Give it everything in order of time.
pub(super) struct Buckets<'a> {
    pub calendar: &'a Calendar,
    /// The bucket that was last asked for. Working one out in a zone costs more than adding to it.
    latest: Option<(Timestamp, Option<Timestamp>)>,
    limit: usize,
    pub closed: Vec<Summary>,
    bytes: usize,
    /// The start of the bucket that may get more, and its figures so far.
    pub open: Option<(Timestamp, Figures)>,
    /// Once the page is full, the start of the first bucket that is not on it.
    pub left_out: Option<Timestamp>,
}

impl<'a> Buckets<'a> {
    pub fn new(calendar: &'a Calendar, limit: usize, open: Option<(Timestamp, Figures)>) -> Self {
        Self { calendar, latest: None, limit, closed: Vec::new(), bytes: 0, open, left_out: None }
    }

    fn bucket_of(&mut self, time: Timestamp) -> (Timestamp, Option<Timestamp>) {
        self.latest.take_if(|(start, end)| time < *start || end.is_some_and(|end| end <= time));
        *self.latest.get_or_insert_with(|| self.calendar.bucket_of(time))
    }

    pub fn add_readings(&mut self, mut readings: &[Reading]) -> Result<()> {
        let has_number =
            |reading: &Reading| reading.values().iter().any(|(_, value)| value.as_number().is_some());
        while let Some(first) = readings.iter().position(has_number).filter(|_| self.left_out.is_none()) {
            let (time, (_, end)) = (readings[first].time(), self.bucket_of(readings[first].time()));
            let (within, rest) =
                readings.split_at(readings.partition_point(|it| end.is_none_or(|end| it.time() < end)));
            self.add(time, |figures| within[first..].iter().for_each(|reading| figures.add(reading)))?;
            readings = rest;
        }
        Ok(())
    }

    /// The figures must be of a period that starts at `time`, and lies within one bucket.
    pub fn add_figures(&mut self, time: Timestamp, later: &Figures) -> Result<()> {
        if later.is_empty() { Ok(()) } else { self.add(time, |figures| figures.merge(later)) }
    }

    fn add(&mut self, time: Timestamp, add: impl FnOnce(&mut Figures)) -> Result<()> {
        let (start, _) = self.bucket_of(time);
        if self.open.as_ref().is_some_and(|(open, _)| *open != start) {
            self.close()?;
        }
        if self.left_out.is_some() || self.closed.len() >= self.limit {
            self.left_out.get_or_insert(start);
            return Ok(());
        }
        let (_, figures) = self.open.get_or_insert_with(|| (start, Figures::default()));
        add(figures);
        if figures.weight() <= PAGE_BYTES { Ok(()) } else { Err(too_wide(start)) }
    }

    pub fn close(&mut self) -> Result<()> {
        let Some((time, figures)) = self.open.take() else { return Ok(()) };
        let (weight, fields) = (figures.weight(), figures.into_fields());
        self.bytes += weight + fields.keys().map(|name| json_cost(name) - name.len()).sum::<usize>();
        match self.bytes <= PAGE_BYTES {
            true => self.closed.push(Summary { time, fields }),
            false if self.closed.is_empty() => return Err(too_wide(time)),
            false => self.left_out = Some(time),
        }
        Ok(())
    }
}

fn too_wide(start: Timestamp) -> Error {
    Error::Invalid(format!(
        "every: the bucket at {start} has more fields than fit in 4 MB; use a shorter one, or name some fields"
    ))
}
