//! Reads a range of one day. Each object is one source of the merge, and is fetched a few row groups at a time.

use evenkeel_series::{Bounds, Members, Merge, Selection, Tombstones, Window};
use futures::future::try_join_all;

use crate::ahead::{Room, Runs};
use crate::object::{Opened, Run};
use crate::{Archive, Listed, Result};

/// The most of a day's objects that are opened before the merge gets to them.
const MOST_OPENED_AHEAD: usize = 8;

enum Source {
    Closed(Listed),
    Open(Box<OpenObject>),
}

struct OpenObject {
    listed: Listed,
    opened: Opened,
    has_offered: bool,
    runs: Runs,
}

/// Some objects of one day, with the nearest already fetched. Opening days side by side hides S3's delay.
pub struct DayReader<'a> {
    archive: &'a Archive,
    members: Members,
    tombstones: Tombstones,
    sources: Vec<Source>,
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
        let mut day =
            DayReader { archive: self, members, tombstones: tombstones.clone(), sources: Vec::new() };
        let window = room.window;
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
    /// Offers the run that was fetched. Several members' runs all overlap, and each offer passes over what the selection
    /// holds, so those go a few at a time.
    fn offer_next(&mut self, selection: &mut Selection) -> Result<()> {
        if !std::mem::replace(&mut self.has_offered, true)
            && let Some(end) = Room::of(selection).likely_end(&self.runs, &self.listed)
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
            object.opened.fetch(&self.archive.bucket, &room.row_groups(&object.runs, &object.listed)).await?;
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
