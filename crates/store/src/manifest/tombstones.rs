//! Deletes a range of a device's readings.
//!
//! Each deletion raises the device's **generation**, a counter that writers store with every pack. It applies
//! only to packs and objects of lower generations, so readings that are sent afterwards stay.
//!
//! A deletion is recorded in two places:
//!
//! - Its **pending** entry makes readers hide the range. It is dropped once the compactor has removed the
//!   readings from DynamoDB and S3.
//! - Its **history** item stays until the device is purged, and whoever writes an S3 object applies it. This
//!   is needed because an old pack can reach the archiver at any later time, through the stream or a replay.

use std::time::Duration;

use evenkeel_series::{Bounds, EARLIEST, Tombstone, Tombstones, day_ends};
use evenkeel_shard::{Layout, Policy, ShardTable};
use evenkeel_table::jobs::{DUE, due_lane};
use evenkeel_table::{Entity, Expiry, Id, Stored, Transaction};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::hex64::Hex64;
use crate::settings::later;
use crate::{Device, Error, Iot, Result};

/// The most pending deletions of a device. Each adds about 130 bytes to an item that every reader and writer
/// loads.
const MOST_PENDING: usize = 500;
/// Added to the wait for other processes' caches to expire, because clocks run at slightly different speeds.
const CACHE_MARGIN: Duration = Duration::from_millis(100);
/// This long after a deletion, every writer that still used the old generation has passed its deadline. The
/// clean-up waits this long on top of the grace period, which may be set very short.
const WRITERS_END: Duration = Duration::from_secs(13);

/// A device's generation and pending deletions. Its sort key starts with `sources`, so the query that loads
/// the device's shard layout returns it too, and writers and readers need no extra request.
#[derive(Clone, Debug, PartialEq, Entity)]
#[entity(table = ShardTable, name = "generation", partition("device", device), sort("sources", "generation", registration))]
#[entity(index(due = DUE, partition("compact", lane()), sort(due_at)))]
pub(crate) struct GenerationItem {
    pub device: Id,
    pub registration: Hex64,
    /// What writers put in their packs' keys.
    pub generation: u32,
    pub pending: Vec<Pending>,
    pub due_at: Option<Timestamp>,
    #[entity(version)]
    pub version: u64,
}

/// The part of a deletion whose bytes may still be stored, and when the job is to remove them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pending(pub Tombstone, pub Expiry);

#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "deleted", partition("device", device), sort("deleted", registration, generation))]
pub(crate) struct DeletedItem {
    device: Id,
    registration: Hex64,
    generation: u32,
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
    fn first(device: &Device) -> Self {
        let (device, registration) = (device.id.clone(), device.registration);
        Self { device, registration, generation: 0, pending: Vec::new(), due_at: None, version: 0 }
    }

    pub fn of(device: &Device, layout: &Layout) -> Result<Self> {
        let own = layout.neighbours::<Self>()?.into_iter().find(|it| it.registration == device.registration);
        Ok(own.unwrap_or_else(|| Self::first(device)))
    }

    /// What readers must leave out.
    pub fn tombstones(&self) -> Tombstones {
        self.pending.iter().map(|pending| pending.0).collect()
    }

    /// Drops the pending entries that are finished, and makes the record due when the earliest of the rest
    /// is.
    pub fn schedule(&mut self) {
        self.pending.retain(|Pending(tombstone, _)| tombstone.from < tombstone.to);
        self.due_at = self.pending.iter().map(|pending| pending.1.timestamp()).min();
    }

    fn lane(&self) -> u8 {
        due_lane(&self.device)
    }
}

impl Iot {
    /// Deletes the readings from `from`, inclusive, to `to`, exclusive. Once it returns, no read shows one that
    /// was stored before the call, and whatever is sent stays. That takes two seconds.
    pub async fn delete_readings(&self, device: &Device, from: Timestamp, to: Timestamp) -> Result<()> {
        if from >= to {
            return Err(Error::Invalid("from: must be earlier than to, which is exclusive".into()));
        }
        let next = |current: u32| Some(Tombstone { generation: current + 1, from: from.max(EARLIEST), to });
        self.begin_generation(device, next).await?;
        // Until their caches expire, other processes still write packs of the old generation, which this
        // deletion hides. Wait for that, so that whatever the caller sends next is kept.
        tokio::time::sleep(Policy::CACHE_LIFETIME + CACHE_MARGIN).await;
        Ok(())
    }

    /// When the job may remove the bytes of a deletion that is pending from `now`.
    fn cleaning_due(&self, now: Timestamp) -> Expiry {
        Expiry::at(self.after_grace(later(now, WRITERS_END)))
    }

    /// Records the deletion that `next` makes of the current generation.
    async fn begin_generation(&self, device: &Device, next: impl Fn(u32) -> Option<Tombstone>) -> Result<()> {
        let (id, registration, mut backoff) = (&device.id, device.registration, self.control.backoff());
        loop {
            let stored = self.control.get(GenerationItem::key(id, registration)).await?;
            let mut record = stored.unwrap_or_else(|| GenerationItem::first(device));
            let Some(tombstone @ Tombstone { generation, from, to }) = next(record.generation) else {
                return Ok(());
            };
            let now = self.now();
            record.generation = generation;
            record.pending.push(Pending(tombstone, self.cleaning_due(now)));
            record.schedule();
            if record.pending.len() > MOST_PENDING {
                return Err(Error::Busy(format!(
                    "device: {MOST_PENDING} deletions are still being carried out; send this one again later"
                )));
            }
            let item =
                DeletedItem { device: id.clone(), registration, generation, from, to, deleted_at: now };
            let mut writes = Transaction::new()
                .with("record", self.control.save(&mut record))
                .with("history", self.control.put(&item));
            // Fleet writers cache the generation by the device record's version. Saving the record, even
            // unchanged, makes them read the generation again.
            if let Some(mut live) = self.control.get(Device::key(id)).await?.filter(Device::is_live) {
                writes = writes.with("device", self.control.save(&mut live));
            }
            let saved = writes.await;
            self.shards.forget(id.as_str());
            match saved {
                Err(error) if error.is_condition_failed() => {
                    backoff.pause_or(evenkeel_table::Error::Contended).await?
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    pub(crate) async fn history(&self, device: &Device, date: Date) -> Result<History> {
        let (all, day) =
            (self.all_tombstones(device).await?, Bounds { generation: 0, range: day_ends(date) });
        let generation = all.last().map_or(0, |tombstone| tombstone.generation);
        Ok(History {
            tombstones: all.into_iter().filter(|tombstone| tombstone.touches(day)).collect(),
            generation,
        })
    }

    async fn all_tombstones(&self, device: &Device) -> Result<Vec<Tombstone>> {
        let items = self.control.all(DeletedItem::query(&device.id).within(device.registration)).await?;
        Ok(items
            .into_iter()
            .map(|DeletedItem { generation, from, to, .. }| Tombstone { generation, from, to })
            .collect())
    }

    /// Repairs the device's deletion records after a restore, when they can be older or newer than the stored
    /// readings that `bounds` describes. Each past deletion that applies to those readings becomes pending
    /// again. The generation is raised to the highest among them, so that future deletions apply to them too.
    /// Returns the device's generation.
    pub(crate) async fn catch_up_with(&self, device: &Device, bounds: &[Bounds]) -> Result<u32> {
        let mut all = self.all_tombstones(device).await?;
        let known = all.last().map_or(0, |tombstone| tombstone.generation);
        let generation = bounds.iter().map(|it| it.generation).fold(known, u32::max);
        if generation > known {
            let nothing = Tombstone { generation, from: EARLIEST, to: EARLIEST };
            self.begin_generation(device, |current| (current < generation).then_some(nothing)).await?;
        }
        all.retain(|tombstone| bounds.iter().any(|it| tombstone.touches(*it)));
        let due_at = self.cleaning_due(self.now());
        let add = |stored: Option<GenerationItem>| {
            let mut record = stored.clone().unwrap_or_else(|| GenerationItem::first(device));
            record.generation = record.generation.max(generation);
            record.pending.retain(|it| all.iter().all(|tombstone| tombstone.generation != it.0.generation));
            record.pending.extend(all.iter().map(|tombstone| Pending(*tombstone, due_at)));
            record.schedule();
            Some(record).filter(|record| Some(record) != stored.as_ref())
        };
        if generation > 0 {
            self.control.modify(GenerationItem::key(&device.id, device.registration), add).await?;
        }
        Ok(generation)
    }

    /// Deletes the history, and then the generation record. The record goes last because the compactor finds
    /// leftover history only through it, such as when a slow request wrote both after the purge.
    pub(crate) async fn purge_tombstones(&self, device: &Id, registration: Hex64) -> Result<()> {
        let items = self.control.all(DeletedItem::query(device).within(registration)).await?;
        self.control.delete_all(Vec::from_iter(items.iter().map(Stored::primary_key))).await?;
        Ok(self.control.delete(GenerationItem::key(device, registration)).await?)
    }
}
