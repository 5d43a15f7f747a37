//! Reads a range of one day. Each object is one source of the merge, and is fetched a row group at a time.

use std::collections::VecDeque;

use evenkeel_series::{Bounds, Members, Merge, Position, Selection, Tombstones, Window};
use futures::future::try_join_all;

use crate::object::{Opened, Run};
use crate::{Archive, Listed, Result};

enum Source {
    Closed(Listed),
    Open(Box<OpenObject>),
}

struct OpenObject {
    listed: Listed,
    opened: Opened,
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

impl Archive {
    /// Begins to read these members in `window`. What is of other members, or deleted, is never fetched.
    pub async fn open_day(
        &self,
        mut objects: Vec<Listed>,
        members: Members,
        window: Window,
        tombstones: &Tombstones,
    ) -> Result<DayReader<'_>> {
        let is_deleted = |it: &Listed| it.readings.is_some() && tombstones.cover(it.bounds().of(members));
        objects.retain(|it| window.touches(it.object.range().0, it.object.range().1) && !is_deleted(it));
        objects.sort_by_key(|it| window.near_end(it.object.range().0, it.object.range().1));
        let nearest = if window.is_descending() { objects.len().checked_sub(1) } else { Some(0) };
        let mut sources = Vec::with_capacity(objects.len());
        for (number, listed) in objects.into_iter().enumerate() {
            sources.push(match Some(number) == nearest {
                true => Source::Open(
                    self.fetch_next_group(Source::Closed(listed), members, window, tombstones).await?,
                ),
                false => Source::Closed(listed),
            });
        }
        Ok(DayReader { archive: self, members, tombstones: tombstones.clone(), sources })
    }

    async fn fetch_next_group(
        &self,
        source: Source,
        members: Members,
        window: Window,
        tombstones: &Tombstones,
    ) -> Result<Box<OpenObject>> {
        let mut object = match source {
            Source::Closed(listed) => Box::new(self.open(listed, members, window, tombstones).await?),
            Source::Open(object) => object,
        };
        if let Some((run, ..)) = object.runs.front() {
            object.opened.fetch(&self.bucket, run.group).await?;
        }
        Ok(object)
    }

    async fn open(
        &self,
        listed: Listed,
        members: Members,
        window: Window,
        tombstones: &Tombstones,
    ) -> Result<OpenObject> {
        let opened = match is_read_whole(&listed, members) {
            true => Opened::whole(&self.bucket, listed).await?,
            false => Opened::remembering(self, listed).await?,
        };
        let (mut runs, generation) = (Vec::new(), opened.generation()?);
        for run in opened.runs() {
            let bounds @ Bounds { range: (first, last), .. } = opened.bounds(run, generation)?.of(members);
            if window.touches(first, last) && !tombstones.cover(bounds) {
                runs.push((run, bounds, window.near_end(first, last)));
            }
        }
        runs.sort_by_key(|(.., nearest)| *nearest);
        if window.is_descending() {
            runs.reverse();
        }
        Ok(OpenObject { listed, opened, runs: runs.into() })
    }
}

impl OpenObject {
    /// Offers the run that was fetched. Several members' runs all overlap, and each offer passes over what the selection
    /// holds, so those go a few at a time.
    fn offer_next(&mut self, selection: &mut Selection) -> Result<()> {
        let (mut readings, is_in_hand) = (Vec::new(), is_read_whole(&self.listed, selection.members()));
        while let Some((run, bounds, nearest)) = self.runs.pop_front() {
            readings.append(&mut selection.decode(bounds, |part| self.opened.readings(run, part))?);
            if !is_in_hand || selection.is_worth_offering(readings.len(), nearest) {
                break;
            }
        }
        selection.offer_all(readings);
        Ok(())
    }
}

/// Several members may lie in many row groups, which would take many requests.
fn is_read_whole(listed: &Listed, members: Members) -> bool {
    (listed.members & members).len() > 1
}

impl DayReader<'_> {
    /// Offers the objects' readings to `selection`, whose window must lie within the one that was opened.
    pub async fn select(self, selection: &mut Selection) -> Result<()> {
        let mut merge = Merge::new(selection);
        for source in self.sources {
            let (first, last) = match &source {
                Source::Closed(listed) => listed.object.range(),
                Source::Open(open) => open.listed.object.range(),
            };
            merge.add_spanning(source, first, last);
        }
        loop {
            let (turns, window) = (merge.next_turns(), merge.selection().window());
            if turns.is_empty() {
                return Ok(());
            }
            let fetch =
                |object| self.archive.fetch_next_group(object, self.members, window, &self.tombstones);
            let fetches = Vec::from_iter(turns.into_iter().map(|turn| fetch(turn.source)));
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
