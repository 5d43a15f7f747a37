//! Deletes a deleted device's readings from both tiers, and then frees its id.
//!
//! A writer or archiver that loaded the device just before its deletion may still add data. So the purger
//! goes over the device again after the grace period, and only that last pass frees the id. A pass saves no
//! progress: it deletes whatever it finds, and so can stop anywhere.

use std::collections::BTreeSet;

use evenkeel_archive::Day;
use evenkeel_table::jobs::work_through;
use evenkeel_table::{Id, Query, Stored, Table};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::civil::Date;
use tokio::time::Instant;

use crate::day::{DayList, ListOrMark};
use crate::device_tags::TagsItem;
use crate::hex64::Hex64;
use crate::openings::Openings;
use crate::summary::ParkedItem;
use crate::unlisted::DayItem;
use crate::{DataItem, Device, Iot, Result};

const CONCURRENT_DEVICES: usize = 4;
const CONCURRENT_PARTITIONS: usize = 4;
const ITEMS_PER_READ: usize = 1_000;

impl Iot {
    /// Purges until nothing is due or `deadline` passes, and returns how many devices it looked at.
    pub async fn purge(&self, deadline: Instant) -> Result<usize> {
        let job = |listed| self.purge_device(listed, deadline);
        work_through(&self.control, Device::due, CONCURRENT_DEVICES, deadline, job).await
    }

    async fn purge_device(&self, listed: Device, deadline: Instant) -> Result<()> {
        let began = self.now();
        let stored = self.control.get(listed.primary_key()).await?;
        let Some(mut device) = stored.filter(|device| device.purge_at.is_some_and(|due| due <= began)) else {
            return Ok(());
        };
        let Some(last_pass_at) = device.deleted_at.map(|time| self.after_grace(time)) else { return Ok(()) };

        // Moving `purge_at` acts as a lease that keeps other purgers away. Otherwise one could finish and
        // free the id, and a slower one could then erase the shard record of the id's next owner.
        device.purge_at = Some(self.after_grace(began));
        match self.control.save(&mut device).when(Device::REGISTRATION.equals(device.registration)).await {
            Err(error) if error.is_condition_failed() => return Ok(()),
            leased => leased?,
        }

        let is_last_pass = began >= last_pass_at;
        let finished = self.purge_readings(&device, is_last_pass, deadline).await?;
        if finished && is_last_pass {
            self.control.delete(Openings::key(&device.id)).await?;
            self.control.delete(TagsItem::key(&device.id)).await?;
            self.purge_tombstones(&device.id, device.registration).await?;
            self.shards.erase(device.id.as_str()).await?;
            let same_registration = Device::REGISTRATION.equals(device.registration);
            return Ok(self.control.delete(device.primary_key()).when(same_registration).await?);
        }
        device.purge_at = Some(if finished { last_pass_at } else { self.now() });
        Ok(self.control.save(&mut device).await?)
    }

    /// Returns whether it reached the end in time.
    async fn purge_readings(&self, device: &Device, is_last_pass: bool, deadline: Instant) -> Result<bool> {
        let mut sources = self.shards.sources(device.id.as_str(), Date::MIN..=Date::MAX).await?;
        sources.dedup_by_key(|source| (source.shard, source.class));
        let empty = |source| delete_range(&self.data, DataItem::in_partition(device, source), deadline);
        let tombstones: Vec<_> = sources.iter().map(empty).collect();
        let finished: Vec<_> =
            stream::iter(tombstones).buffer_unordered(CONCURRENT_PARTITIONS).try_collect().await?;
        if finished.contains(&false) {
            return Ok(false);
        }
        for day in self.dates_with_items(device).await?.into_iter().map(|date| device.day(date)) {
            if Instant::now() >= deadline {
                return Ok(false);
            }
            match is_last_pass {
                true => self.purge_day(&device.id, day).await?,
                // Keep the day's items for now. The archiver or the compactor may still add an object, and
                // the last pass finds objects only through those items.
                false => self.archive.delete_day(day).await?,
            }
        }
        delete_range(&self.control, ParkedItem::query(&device.id), deadline).await
    }

    /// It goes by the items' keys alone, so that a damaged day is purged too.
    async fn dates_with_items(&self, device: &Device) -> Result<BTreeSet<Date>> {
        let items = ListOrMark::between(device, Date::MIN, Date::MAX);
        let mut reader = self.control.reader(items.project::<evenkeel_table::Result<_>>());
        let mut dates = BTreeSet::new();
        while !reader.is_done() {
            let rows = reader.fetch(ITEMS_PER_READ).await?;
            dates.extend(rows.iter().filter_map(|row| ListOrMark::date_in(&row.sort_key)));
        }
        Ok(dates)
    }

    /// The day's items go last, as they are the only pointers to the rest.
    pub(crate) async fn purge_day(&self, device: &Id, day: Day) -> Result<()> {
        self.archive.delete_day(day).await?;
        self.delete_steps(device, day).await?;
        self.control.delete(DayItem::key(device, Hex64(day.registration), day.date)).await?;
        Ok(self.control.delete(DayList::key(device, Hex64(day.registration), day.date)).await?)
    }
}

async fn delete_range<E: Stored>(
    table: &Table<E::Table>,
    query: Query<E>,
    deadline: Instant,
) -> Result<bool> {
    let mut reader = table.reader(query);
    while !reader.is_done() && Instant::now() < deadline {
        reader.delete(ITEMS_PER_READ).await?;
    }
    Ok(reader.is_done())
}
