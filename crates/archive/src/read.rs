//! Reads a range of one day. Each object is one source of the merge, and is fetched a few row groups at a time.

use std::collections::VecDeque;

use evenkeel_series::{Bounds, Members, Merge, Position, Selection, Tombstones, Window};
use futures::future::try_join_all;
use jiff::SignedDuration;

use crate::object::{Opened, Run};
use crate::{Archive, Listed, Result};

/// The most of a day's objects that are opened before the merge gets to them.
const MOST_OPENED_AHEAD: usize = 8;

/// An estimate for fewer readings than this would often end a chunk too soon.
const FEWEST_ESTIMATED: usize = 2_000;

enum Source {
    Closed(Listed),
    Open(Box<OpenObject>),
}

struct OpenObject {
    listed: Listed,
    opened: Opened,
    has_offered: bool,
    /// The runs still to read, nearest first, each with the position where a reader meets it.
    runs: VecDeque<(Run, Bounds, Position)>,
}

/// Some objects of one day, with the nearest already fetched. Opening days side by side hides S3's delay.
pub struct DayReader<'a> {
    archive: &'a Archive,
    members: Members,
    tombstones: Tombstones,
    sources: Vec<Source>,
}

/// What a read still has room for. It is only a guide to how far to fetch ahead.
#[derive(Clone, Copy)]
pub struct Room {
    pub window: Window,
    pub readings: usize,
    pub weight: usize,
}

impl Room {
    pub fn of(selection: &Selection) -> Self {
        Self { window: selection.window(), readings: selection.room(), weight: selection.max_weight() }
    }

    /// Takes so many readings of an object out of it. Returns whether any room was left for them.
    fn take(&mut self, readings: usize, of: &Listed) -> bool {
        let had_room = self.readings > 0 && self.weight > 0;
        self.readings = self.readings.saturating_sub(readings);
        self.weight = self.weight.saturating_sub(readings.saturating_mul(weight_of_a_reading(of)));
        had_room
    }
}

/// On average. Where the readings are not counted, it is the whole object's.
fn weight_of_a_reading(of: &Listed) -> usize {
    (of.object.weight() / of.readings.unwrap_or(1).max(1) as usize).max(1)
}

impl Archive {
    /// Begins to read these members in the room's window. What is of other members, or deleted, is never asked for.
    pub async fn open_day(
        &self,
        mut objects: Vec<Listed>,
        members: Members,
        mut room: Room,
        tombstones: &Tombstones,
    ) -> Result<DayReader<'_>> {
        let (window, mut day) = (
            room.window,
            DayReader { archive: self, members, tombstones: tombstones.clone(), sources: Vec::new() },
        );
        let is_deleted = |it: &Listed| it.readings.is_some() && tombstones.cover(it.bounds().of(members));
        objects.retain(|it| window.touches(it.object.range().0, it.object.range().1) && !is_deleted(it));
        objects.sort_by_key(|it| window.near_end(it.object.range().0, it.object.range().1));
        if window.is_descending() {
            objects.reverse();
        }
        let open = |(number, listed): (usize, Listed)| {
            let (left, day) = (room, &day);
            let share = listed.readings.map_or(u64::MAX, |all| listed.members.share(all, members));
            let is_needed = (room.take(share as usize, &listed) && number < MOST_OPENED_AHEAD) || number == 0;
            async move {
                let closed = Source::Closed(listed);
                if is_needed { day.fetch_next(closed, left).await.map(Source::Open) } else { Ok(closed) }
            }
        };
        let opened = Vec::from_iter(objects.into_iter().enumerate().map(open));
        day.sources = try_join_all(opened).await?;
        Ok(day)
    }
}

impl OpenObject {
    /// The next row group, and those after it that are likely to be needed. Several members' runs overlap, so all are.
    fn groups_ahead(&self, mut room: Room) -> Vec<usize> {
        let Some((first, Bounds { range, .. }, _)) = self.runs.front() else { return Vec::new() };
        room.take(first.rows, &self.listed);
        let is_needed = |(run, Bounds { range: own, .. }, _): &&(Run, Bounds, _)| {
            room.take(run.rows, &self.listed)
                || (run.member != first.member && own.0 <= range.1 && range.0 <= own.1)
        };
        let ahead = self.runs.iter().skip(1).take_while(is_needed).map(|(run, ..)| run.group);
        [first.group].into_iter().chain(ahead).collect()
    }

    /// About where the room runs out, if that is well within the runs of several members. Without this, the first members'
    /// readings would be decoded far beyond there, only to be dropped for the others'.
    fn likely_end(&self, room: Room) -> Option<Position> {
        let ((front, _, nearest), window) = (self.runs.front()?, room.window);
        let span = |(first, last): (Position, Position)| last.time.duration_since(first.time).as_secs_f64();
        let start = window
            .times()
            .0
            .filter(|_| !window.is_descending())
            .or(window.times().1.filter(|_| window.is_descending()));
        let start = start.filter(|_| !window.contains(*nearest)).unwrap_or(nearest.time);
        let under_way =
            self.runs.iter().filter(|(_, it, _)| (it.range.0.time..=it.range.1.time).contains(&start));
        let rate: f64 = under_way.clone().map(|(run, it, _)| run.rows as f64 / span(it.range)).sum();
        let fitting = room.readings.min(room.weight / weight_of_a_reading(&self.listed));
        let length = SignedDuration::try_from_secs_f64(fitting as f64 / rate).ok()?;
        let time = start.checked_add(if window.is_descending() { -length } else { length }).ok()?;
        let end = window.near_end(Position::last_at(time), Position::first_at(time));
        let is_shared = under_way.clone().any(|(run, ..)| run.member != front.member);
        let is_within = under_way.into_iter().any(|(_, it, _)| (it.range.0..it.range.1).contains(&end));
        (is_shared && is_within && fitting >= FEWEST_ESTIMATED && !length.is_zero() && window.contains(end))
            .then_some(end)
    }

    /// Offers the run that was fetched. Several members' runs all overlap, and each offer passes over what the selection
    /// holds, so those go a few at a time.
    fn offer_next(&mut self, selection: &mut Selection) -> Result<()> {
        if !std::mem::replace(&mut self.has_offered, true)
            && let Some(end) = self.likely_end(Room::of(selection))
        {
            selection.stop_at(end);
        }
        let mut readings = Vec::new();
        while let Some((run, bounds, nearest)) = self.runs.pop_front() {
            readings.append(&mut selection.decode(bounds, |part| self.opened.readings(run, part))?);
            let has_another =
                |(next, ..): &(Run, _, _)| next.member != run.member && self.opened.has_in_hand(next.group);
            if !self.runs.front().is_some_and(has_another)
                || selection.is_worth_offering(readings.len(), nearest)
            {
                break;
            }
        }
        selection.offer_all(readings);
        Ok(())
    }
}

impl DayReader<'_> {
    async fn fetch_next(&self, source: Source, room: Room) -> Result<Box<OpenObject>> {
        let mut object = match source {
            Source::Closed(listed) => Box::new(self.open(listed, room.window).await?),
            Source::Open(object) => object,
        };
        if object.runs.front().is_some_and(|(run, ..)| !object.opened.has_in_hand(run.group)) {
            object
                .runs
                .retain(|(_, Bounds { range: (first, last), .. }, _)| room.window.touches(*first, *last));
            object.opened.fetch(&self.archive.bucket, &object.groups_ahead(room)).await?;
        }
        Ok(object)
    }

    async fn open(&self, listed: Listed, window: Window) -> Result<OpenObject> {
        let opened = Opened::remembering(self.archive, listed, self.members).await?;
        let (mut runs, generation) = (Vec::new(), opened.generation()?);
        for run in opened.runs().into_iter().filter(|run| self.members.has(run.member)) {
            let bounds @ Bounds { range: (first, last), .. } = opened.bounds(run, generation)?;
            if window.touches(first, last) && !self.tombstones.cover(bounds) {
                runs.push((run, bounds, window.near_end(first, last)));
            }
        }
        runs.sort_by_key(|(.., nearest)| *nearest);
        if window.is_descending() {
            runs.reverse();
        }
        Ok(OpenObject { listed, opened, has_offered: false, runs: runs.into() })
    }

    /// Offers the objects' readings to `selection`, whose window must lie within the one that was opened.
    pub async fn select(mut self, selection: &mut Selection) -> Result<()> {
        let mut merge = Merge::new(selection);
        for source in std::mem::take(&mut self.sources) {
            let (first, last) = match &source {
                Source::Closed(listed) => listed.object.range(),
                Source::Open(open) => open.listed.object.range(),
            };
            merge.add_spanning(source, first, last);
        }
        loop {
            let (turns, room) = (merge.next_turns(), Room::of(merge.selection()));
            if turns.is_empty() {
                return Ok(());
            }
            let fetches = Vec::from_iter(turns.into_iter().map(|turn| self.fetch_next(turn.source, room)));
            for mut object in try_join_all(fetches).await? {
                object.offer_next(merge.selection())?;
                if let Some(&(.., frontier)) = object.runs.front() {
                    // `add`, not `resume`, so that the next row group is fetched only when the merge reaches
                    // it.
                    merge.add(Source::Open(object), frontier);
                }
            }
        }
    }
}
