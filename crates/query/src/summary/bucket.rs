//! One bucket of time, with the figures of as many of its series as fit on the page.
//!
//! A bucket can have any number of series. It keeps only the first few in order of their tags, and a later page reads
//! it again for the next ones. So memory is bounded by the page.

use std::collections::BTreeMap;

use evenkeel_series::{Figures, Series, Totals};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Summary, json_cost};

/// How much of its tags a series is sorted by. A cursor must have room for that.
const SORTED_CHARS: usize = 100;
/// The JSON of an item without its tags and fields.
const ITEM_BYTES: usize = 70;

/// A series' place among a bucket's: the start of its tags, and its hash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Rank(String, u64);

impl Rank {
    pub fn of(series: &Series) -> Self {
        let text = series.tags().flat_map(|(name, text)| [name, "\t", text, "\t"]).flat_map(str::chars);
        Self(text.take(SORTED_CHARS).collect(), series.hash())
    }
}

/// Which of a bucket's series a page has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Share {
    /// Those before it were on earlier pages.
    pub first: Option<Rank>,
    /// It and those after it are left for later pages.
    pub end: Option<Rank>,
}

/// What is left of a page.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub items: usize,
    pub bytes: usize,
}

#[derive(Clone)]
pub(super) struct Bucket {
    pub start: Timestamp,
    pub share: Share,
    series: BTreeMap<Rank, (Series, Figures)>,
    weight: usize,
}

impl Bucket {
    pub fn new(start: Timestamp, share: Share) -> Self {
        Self { start, share, series: BTreeMap::new(), weight: 0 }
    }

    /// Changes the series' figures, unless it belongs on another page.
    pub fn change(&mut self, rank: &Rank, series: &Series, room: Room, change: impl FnOnce(&mut Figures)) {
        let figures = match self.series.get_mut(rank) {
            Some((_, figures)) => figures,
            None if Some(rank) < self.share.first.as_ref()
                || self.share.end.as_ref().is_some_and(|end| rank >= end) =>
            {
                return;
            }
            None => {
                self.weight += series.weight();
                &mut self.series.entry(rank.clone()).or_insert((series.clone(), Figures::default())).1
            }
        };
        let before = figures.weight();
        change(figures);
        self.weight += figures.weight() - before;
        while (self.series.len() > room.items || self.weight > room.bytes)
            && let Some((rank, (series, figures))) = self.series.pop_last()
        {
            (self.share.end, self.weight) = (Some(rank), self.weight - series.weight() - figures.weight());
        }
    }

    /// Whether the page has no room for its first series, or any other that could still come.
    pub fn is_left_out(&self) -> bool {
        self.series.is_empty() && self.share.end.is_some()
    }

    pub fn totals(&self) -> Totals {
        self.series.values().map(|(series, figures)| (series, figures)).collect()
    }

    /// Adds its items to a page. Returns the first series that is left for the next one.
    pub fn close(self, items: &mut Vec<Summary>, room: &mut Room) -> Option<Rank> {
        for (rank, (series, figures)) in self.series {
            let escapes: usize = figures.iter().map(|(name, _)| json_cost(&name) - name.len()).sum();
            let cost = ITEM_BYTES + json_cost(&Vec::from_iter(series.tags())) + figures.weight() + escapes;
            if room.items == 0 || cost > room.bytes {
                return Some(rank);
            }
            *room = Room { items: room.items - 1, bytes: room.bytes - cost };
            items.push(Summary { time: self.start, series, figures });
        }
        self.share.end
    }
}
