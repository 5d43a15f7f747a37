//! Deleted ranges of a group's readings.
//!
//! Each tombstone raises the group's **generation**, a counter that writers store with every pack. It applies
//! only to packs and objects of lower generations, so readings that are sent afterwards stay. It is kept twice:
//!
//! - Its **pending** entry makes readers hide the range. It is dropped once the compactor has removed the
//!   readings from DynamoDB and S3.
//! - Its `deleted` item stays until the group is purged, and whoever writes an S3 object applies it. This
//!   is needed because an old pack can reach the archiver at any later time, through the stream or a replay.

use std::time::Duration;

use evenkeel_series::{Bounds, EARLIEST, Member, Tombstone, Tombstones, day_ends};
use evenkeel_shard::ShardTable;
use evenkeel_table::Error::Contended;
use evenkeel_table::jobs::{DUE, due_lane};
use evenkeel_table::{Entity, Expiry, Key, Stored, Transaction};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::Manifest;
use crate::{Error, GroupId, GroupName, Hex64, Membership, Result, later};

/// The most pending tombstones of a group. Each adds about 130 bytes to an item that every reader and writer
/// loads.
const MOST_PENDING: usize = 500;
/// This long after a deletion, every writer that still used the old generation has passed its deadline. The
/// clean-up waits this long on top of the grace period, which may be set very short.
const WRITERS_END: Duration = Duration::from_secs(13);

/// A group's generation and pending tombstones. Its sort key starts with `sources`, so it is part of
/// the [`Head`](super::Head).
#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = ShardTable, name = "generation", partition("device", group), sort("sources", "generation", registration))]
#[entity(index(due = DUE, partition("compact", lane()), sort(due_at)))]
pub(crate) struct GenerationItem {
    pub group: GroupName,
    pub registration: Hex64,
    /// What writers put in their packs' keys.
    pub generation: u32,
    pub pending: Vec<Pending>,
    pub due_at: Option<Timestamp>,
    #[entity(version)]
    pub version: u64,
}

/// The part of a tombstone whose bytes may still be stored, and when the compactor is to remove them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pending(pub Tombstone, pub Expiry);

#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "deleted", partition("device", group), sort("deleted", registration, generation))]
pub(crate) struct DeletedItem {
    group: GroupName,
    registration: Hex64,
    generation: u32,
    /// `None` in a group of one.
    member: Option<Member>,
    from: Timestamp,
    to: Timestamp,
    /// For operators who inspect the table. No code reads it.
    deleted_at: Timestamp,
}

/// What a new object of some day must leave out, and the generation that it then has.
pub(crate) struct History {
    pub tombstones: Tombstones,
    pub generation: u32,
}

impl GenerationItem {
    fn first(group: &GroupId) -> Self {
        let (group, registration) = (group.name.clone(), group.registration);
        Self { group, registration, generation: 0, pending: Vec::new(), due_at: None, version: 0 }
    }

    /// Drops the pending entries that are finished, and makes the item due when the earliest of the rest is.
    fn schedule(&mut self) {
        self.pending.retain(|Pending(tombstone, _)| tombstone.from < tombstone.to);
        self.due_at = self.pending.iter().map(|pending| pending.1.timestamp()).min();
    }

    fn lane(&self) -> u8 {
        due_lane(&self.group)
    }
}

fn key(group: &GroupId) -> Key<GenerationItem> {
    GenerationItem::key(&group.name, group.registration)
}

impl Manifest {
    /// Raises the generation with a tombstone for this range.
    pub(crate) async fn add_tombstone(&self, of: &Membership, from: Timestamp, to: Timestamp) -> Result<()> {
        let (member, from) = (of.member, from.max(EARLIEST));
        self.begin_generation(&of.group, |current| {
            Some(Tombstone { generation: current + 1, member, from, to })
        })
        .await
    }

    /// Notes what is `left` of some pending tombstones, and drops those that are finished.
    pub(crate) async fn shorten_pending(&self, group: &GroupId, left: &[Pending]) -> Result<()> {
        let note = |stored: Option<GenerationItem>| {
            let mut stored = stored?;
            for pending in &mut stored.pending {
                let same = left.iter().find(|it| it.0.generation == pending.0.generation);
                *pending = *same.filter(|it| it.0.from >= pending.0.from).unwrap_or(pending);
            }
            stored.schedule();
            Some(stored)
        };
        Ok(self.table.modify(key(group), note).await.map(drop)?)
    }

    /// When the compactor may remove the bytes of a deletion that is pending from `now`.
    fn cleaning_due(&self, now: Timestamp) -> Expiry {
        Expiry::at(later(now, WRITERS_END + self.settings.grace))
    }

    /// Records the tombstone that `next` makes of the current generation.
    async fn begin_generation(&self, group: &GroupId, next: impl Fn(u32) -> Option<Tombstone>) -> Result<()> {
        let (id, registration, mut backoff) = (&group.name, group.registration, self.table.backoff());
        loop {
            let stored = self.table.get(key(group)).await?;
            let mut item = stored.unwrap_or_else(|| GenerationItem::first(group));
            let Some(tombstone @ Tombstone { generation, member, from, to }) = next(item.generation) else {
                return Ok(());
            };
            let now = self.now();
            item.generation = generation;
            item.pending.push(Pending(tombstone, self.cleaning_due(now)));
            item.schedule();
            if item.pending.len() > MOST_PENDING {
                let problem = "deletions are still being carried out; send this one again later";
                return Err(Error::Busy(format!("device: {MOST_PENDING} {problem}")));
            }
            let deleted = DeletedItem {
                group: id.clone(),
                registration,
                generation,
                member: (member > 0).then_some(member),
                from,
                to,
                deleted_at: now,
            };
            let (save, put) = (self.table.save(&mut item), self.table.put(&deleted));
            let writes = Transaction::new().with("generation", save).with("history", put);
            // Writers cache the generation by the group's revision.
            let saved = self.registry.revise(id, member, writes).await?.await;
            self.shards.forget(id.as_str());
            match saved {
                Err(error) if error.is_condition_failed() => backoff.pause_or(Contended).await?,
                outcome => return Ok(outcome?),
            }
        }
    }

    pub(crate) async fn history(&self, group: &GroupId, date: Date) -> Result<History> {
        let (all, day) = (
            self.all_tombstones(group).await?,
            Bounds { generation: 0, members: group.members(), range: day_ends(date) },
        );
        let generation = all.last().map_or(0, |tombstone| tombstone.generation);
        let tombstones = all.into_iter().filter(|tombstone| tombstone.touches(day)).collect();
        Ok(History { tombstones, generation })
    }

    async fn all_tombstones(&self, group: &GroupId) -> Result<Vec<Tombstone>> {
        let items = self.table.all(DeletedItem::query(&group.name).within(group.registration)).await?;
        let tombstone = |DeletedItem { generation, member, from, to, .. }| Tombstone {
            generation,
            member: member.unwrap_or(0),
            from,
            to,
        };
        Ok(items.into_iter().map(tombstone).collect())
    }

    /// Repairs the group's deletion records after a restore, when they can be older or newer than the stored
    /// readings that `bounds` describes. Each past deletion that applies to those readings becomes pending
    /// again. The generation is raised to the highest among them, so that future deletions apply to them too.
    /// Returns the group's generation.
    pub(crate) async fn catch_up_with(&self, group: &GroupId, bounds: &[Bounds]) -> Result<u32> {
        let mut all = self.all_tombstones(group).await?;
        let known = all.last().map_or(0, |tombstone| tombstone.generation);
        let generation = bounds.iter().map(|it| it.generation).fold(known, u32::max);
        if generation > known {
            let nothing = Tombstone { generation, member: 0, from: EARLIEST, to: EARLIEST };
            self.begin_generation(group, |current| (current < generation).then_some(nothing)).await?;
        }
        all.retain(|tombstone| bounds.iter().any(|it| tombstone.touches(*it)));
        let due_at = self.cleaning_due(self.now());
        let add = |stored: Option<GenerationItem>| {
            let mut item = stored.clone().unwrap_or_else(|| GenerationItem::first(group));
            item.generation = item.generation.max(generation);
            item.pending.retain(|it| all.iter().all(|tombstone| tombstone.generation != it.0.generation));
            item.pending.extend(all.iter().map(|tombstone| Pending(*tombstone, due_at)));
            item.schedule();
            Some(item).filter(|item| Some(item) != stored.as_ref())
        };
        if generation > 0 {
            self.table.modify(key(group), add).await?;
        }
        Ok(generation)
    }

    /// Deletes the history, and then the generation item. The item goes last because the compactor finds
    /// leftover history only through it, such as when a slow request wrote both after the purge.
    pub(crate) async fn erase_tombstones(&self, group: &GroupId) -> Result<()> {
        let items = self.table.all(DeletedItem::query(&group.name).within(group.registration)).await?;
        self.table.delete_all(Vec::from_iter(items.iter().map(Stored::primary_key))).await?;
        Ok(self.table.delete(key(group)).await?)
    }
}
