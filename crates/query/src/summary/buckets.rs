//! Sorts readings and rollups into the buckets of one page.

use std::collections::BTreeMap;

use evenkeel_series::{Calendar, Fields, Figures, Reading, Series, Totals};
use evenkeel_store::{Error, Result};
use jiff::Timestamp;

use super::bucket::{Bucket, Rank, Room, Share};
use super::cursor::Start;
use crate::{PAGE_BYTES, Query, Summary};

const MOST_REMEMBERED_SERIES: usize = 2_000;

/// Give it everything in order of time.
pub(super) struct Buckets<'a> {
    query: &'a Query<'a>,
    pub calendar: &'a Calendar,
    /// The bucket that was last asked for. Working one out in a zone costs more than adding to it.
    latest: Option<(Timestamp, Option<Timestamp>)>,
    /// What each series is shown as, by its hash. `None` is one that is not wanted.
    shown: BTreeMap<u64, Option<(Rank, Series)>>,
    room: Room,
    pub items: Vec<Summary>,
    /// The bucket that may get more.
    pub open: Option<Bucket>,
    /// Once the page is full, where the next one starts.
    pub next: Option<Start>,
}

impl<'a> Buckets<'a> {
    pub fn new(query: &'a Query<'a>, calendar: &'a Calendar, limit: usize, open: Option<Bucket>) -> Self {
        let (room, shown) = (Room { items: limit, bytes: PAGE_BYTES }, BTreeMap::new());
        Self { query, calendar, latest: None, shown, room, items: Vec::new(), open, next: None }
    }

    pub fn add_readings(&mut self, mut readings: &[Reading]) -> Result<()> {
        let fields = &self.query.fields;
        let has_number = |reading: &Reading| {
            reading.fields().iter().any(|(name, value)| value.as_number().is_some() && fields.has(name))
        };
        while let Some(first) = readings.iter().position(has_number).filter(|_| self.next.is_none()) {
            let (reading, (_, end)) = (&readings[first], self.bucket_of(readings[first].time()));
            let is_alike =
                |it: &&Reading| it.series() == reading.series() && end.is_none_or(|end| it.time() < end);
            let run;
            (run, readings) =
                readings[first..].split_at(readings[first..].iter().take_while(is_alike).count());
            self.add(reading.time(), reading.series(), |figures| figures.add(run, fields))?;
        }
        Ok(())
    }

    /// The totals must be of a period that starts at `time`, and lies within one bucket.
    pub fn add_totals(&mut self, time: Timestamp, totals: &Totals) -> Result<()> {
        let fields: &Fields = &self.query.fields;
        for (series, other) in
            totals.iter().filter(|(_, figures)| figures.iter().any(|(name, _)| fields.has(name)))
        {
            self.add(time, series, |figures| figures.merge(other, fields))?;
        }
        Ok(())
    }

    fn bucket_of(&mut self, time: Timestamp) -> (Timestamp, Option<Timestamp>) {
        self.latest.take_if(|(start, end)| time < *start || end.is_some_and(|end| end <= time));
        *self.latest.get_or_insert_with(|| self.calendar.bucket_of(time))
    }

    fn add(&mut self, time: Timestamp, series: &Series, add: impl FnOnce(&mut Figures)) -> Result<()> {
        let (start, _) = self.bucket_of(time);
        if self.open.as_ref().is_some_and(|open| open.start != start) {
            self.close()?;
        }
        if self.shown.len() > MOST_REMEMBERED_SERIES {
            self.shown.clear();
        }
        let (tags, device) = (&self.query.tags, self.query.placement.device.as_str());
        let show =
            || tags.admits(device, series).then(|| tags.shown(device, series)).map(|it| (Rank::of(&it), it));
        let (Some((rank, shown)), None) = (self.shown.entry(series.hash()).or_insert_with(show), &self.next)
        else {
            return Ok(());
        };
        let open = self.open.get_or_insert_with(|| Bucket::new(start, Share::default()));
        open.change(rank, shown, self.room, add);
        if open.is_left_out() {
            // A series before the one that did not fit may still come, so the next page has all that this one would.
            let first = open.share.first.clone();
            self.leave(start, first)?;
        }
        Ok(())
    }

    pub fn close(&mut self) -> Result<()> {
        let Some(open) = self.open.take() else { return Ok(()) };
        let start = open.start;
        open.close(&mut self.items, &mut self.room).map_or(Ok(()), |first| self.leave(start, Some(first)))
    }

    /// Leaves the bucket to the next page, from this series on.
    fn leave(&mut self, start: Timestamp, first: Option<Rank>) -> Result<()> {
        (self.open, self.next) = (None, Some(Start::at(start, first)));
        if !self.items.is_empty() {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "every: the bucket at {start} has more fields than fit in 4 MB; use a shorter one, or name some fields"
        )))
    }
}
