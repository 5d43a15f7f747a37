//! Moves readings that TTL removed into the archive.

use std::collections::BTreeMap;

use evenkeel_series::{Reading, utc_day};
use evenkeel_table::Id;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::civil::Date;

use crate::day::ArchivedDay;
use crate::item::Content;
use crate::tag::Tag;
use crate::{DataItem, Device, Iot, Result, Row};

const CONCURRENT_DEVICES: usize = 16;
const CONCURRENT_DAYS: usize = 4;
/// A stream batch of packs can decode to far more than a function's memory. So a day is written in
/// objects of at most the first weight, and only one day at a time goes on decoding past the second.
const OBJECT_WEIGHT: usize = 8 << 20;
const LIGHT_WEIGHT: usize = 512 << 10;

type HeavyTurn = tokio::sync::Mutex<()>;

impl Iot {
    /// As [`Iot::archive_items`], for release one's rows alone.
    #[deprecated = "readings are now stored in packs, which `Row` passes over: use `DataItem` and `archive_items`"]
    pub async fn archive_rows(&self, rows: Vec<Row>) -> Result<()> {
        self.archive_items(rows.into_iter().map(DataItem::Row).collect()).await
    }

    /// Returns once every reading is in S3, or was dropped because its device is deleted. Safe to
    /// repeat, with the same items or others among them.
    pub async fn archive_items(&self, items: Vec<DataItem>) -> Result<()> {
        let mut devices = BTreeMap::<(Id, Tag), BTreeMap<Date, Vec<Content>>>::new();
        for item in items {
            let (days, content) = (devices.entry(item.device()).or_default(), item.into_content()?);
            days.entry(utc_day(content.range.0.time)).or_default().push(content);
        }
        let turn = HeavyTurn::default();
        let jobs: Vec<_> =
            devices.into_iter().map(|((id, tag), days)| self.archive_device(id, tag, days, &turn)).collect();
        stream::iter(jobs).buffer_unordered(CONCURRENT_DEVICES).try_collect().await
    }

    async fn archive_device(
        &self,
        id: Id,
        registration: Tag,
        days: BTreeMap<Date, Vec<Content>>,
        turn: &HeavyTurn,
    ) -> Result<()> {
        let metrics = &self.control.ambient().metrics;
        let count = days.values().flatten().map(Content::count).sum();
        if !self.is_registered(&id, registration).await? {
            metrics.count("ReadingsDropped", count);
            return Ok(());
        }
        let id = &id;
        let archive_day = |(date, items)| async move {
            self.mark_day(id, registration, date).await?;
            self.write_objects(id, registration, items, turn).await
        };
        let jobs: Vec<_> = days.into_iter().map(archive_day).collect();
        stream::iter(jobs).buffer_unordered(CONCURRENT_DAYS).try_collect::<()>().await?;
        metrics.count("ReadingsArchived", count);
        Ok(())
    }

    async fn write_objects(
        &self,
        id: &Id,
        registration: Tag,
        mut items: Vec<Content>,
        turn: &HeavyTurn,
    ) -> Result<()> {
        items.sort_by_key(|item| item.range);
        let (mut readings, mut weight, mut held_turn) = (Vec::new(), 0, None);
        for item in items {
            if weight > LIGHT_WEIGHT && held_turn.is_none() {
                held_turn = Some(turn.lock().await);
            }
            let more = item.pick(|times| 0..times.len())?;
            let more_weight: usize = more.iter().map(Reading::weight).sum();
            if weight + more_weight > OBJECT_WEIGHT {
                self.archive.write(id.as_str(), registration.0, std::mem::take(&mut readings)).await?;
                weight = 0;
            }
            readings.extend(more);
            weight += more_weight;
        }
        Ok(self.archive.write(id.as_str(), registration.0, readings).await?)
    }

    async fn is_registered(&self, id: &Id, registration: Tag) -> Result<bool> {
        let device = self.control.get(Device::key(id)).await?;
        Ok(device.is_some_and(|device| device.is_live() && device.registration == registration))
    }

    async fn mark_day(&self, device: &Id, registration: Tag, date: Date) -> Result<()> {
        let now = self.now();
        let mark = |stored: Option<ArchivedDay>| {
            let is_fresh = |day: &ArchivedDay| {
                now.duration_since(day.marked_at).unsigned_abs() < self.settings.grace / 4
            };
            if stored.as_ref().is_some_and(|day| day.compact_at.is_some() && is_fresh(day)) {
                return None;
            }
            let compact_at = stored.and_then(|day| day.compact_at).or(Some(self.after_grace(now)));
            Some(ArchivedDay {
                device: device.clone(),
                registration,
                date,
                marked_at: now,
                compact_at,
                version: 0,
            })
        };
        self.control.modify(ArchivedDay::key(device, registration, date), mark).await?;
        Ok(())
    }
}
