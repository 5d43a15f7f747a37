//! Reads a range of one day. Each object is a source of the merge, and hands over a row group a turn.

use std::collections::VecDeque;

use evenkeel_series::{Merge, Position};
use futures::future::try_join_all;

use crate::object::Opened;
use crate::{Archive, Day, Object, Result, Selection, Window};

enum Source {
    /// With its size.
    Listed(Object, i64),
    Open(Box<OpenObject>),
}

struct OpenObject {
    opened: Opened,
    /// The row groups still to read, nearest first, each with the position where a reader meets it.
    groups: VecDeque<(usize, Position)>,
}

impl Archive {
    /// Offers the day's readings to `selection`. After [`Gone`](crate::Error::Gone), call it again.
    pub async fn select(&self, day: Day, selection: &mut Selection) -> Result<()> {
        let mut merge = Merge::new(selection);
        for (object, size) in self.list_with_sizes(day).await? {
            merge.add_spanning(Source::Listed(object, size), object.first, object.last);
        }
        loop {
            let (turns, window) = (merge.next_turns(), merge.selection().window());
            if turns.is_empty() {
                return Ok(());
            }
            let fetches: Vec<_> =
                turns.into_iter().map(|turn| self.fetch_next_group(turn.source, window)).collect();
            for mut object in try_join_all(fetches).await? {
                if let Some((group, _)) = object.groups.pop_front() {
                    let selection = merge.selection();
                    let readings = object.opened.readings(group, |times| selection.useful(times))?;
                    selection.offer_all(readings);
                }
                if let Some(&(_, frontier)) = object.groups.front() {
                    // As a new source, so that its next row group is fetched only once it is the nearest.
                    merge.add(Source::Open(object), frontier);
                }
            }
        }
    }

    async fn fetch_next_group(&self, source: Source, window: Window) -> Result<Box<OpenObject>> {
        let mut object = match source {
            Source::Listed(object, size) => Box::new(self.open(&object, size, window).await?),
            Source::Open(object) => object,
        };
        if let Some(&(group, _)) = object.groups.front() {
            object.opened.fetch(&self.bucket, group).await?;
        }
        Ok(object)
    }

    async fn open(&self, object: &Object, size: i64, window: Window) -> Result<OpenObject> {
        let opened = Opened::tail(&self.bucket, object, size).await?;
        let mut groups = Vec::new();
        for group in opened.row_groups() {
            let (first, last) = opened.range(group)?;
            groups.extend(window.touches(first, last).then(|| (group, window.near_end(first, last))));
        }
        if window.is_descending() {
            groups.reverse();
        }
        Ok(OpenObject { opened, groups: groups.into() })
    }
}
