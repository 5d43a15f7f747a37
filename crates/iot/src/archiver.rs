//! Moves readings that TTL removed into the archive.

use std::collections::BTreeMap;

use evenkeel_series::{Reading, utc_day};
use evenkeel_table::Id;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::civil::Date;

use crate::day::ArchivedDay;
use crate::tag::Tag;
use crate::{Device, Iot, Result, Row};

const CONCURRENT_DEVICES: usize = 16;
const CONCURRENT_DAYS: usize = 4;

impl Iot {
    /// Returns once every row is in S3, or was dropped because its device is deleted. Safe to
    /// repeat, with the same rows or others among them.
    pub async fn archive_rows(&self, rows: Vec<Row>) -> Result<()> {
        let mut devices = BTreeMap::<(Id, Tag), BTreeMap<Date, Vec<Reading>>>::new();
        for row in rows {
            let reading = row.reading()?;
            let days = devices.entry((row.device, row.registration)).or_default();
            days.entry(utc_day(row.time)).or_default().push(reading);
        }
        let jobs: Vec<_> =
            devices.into_iter().map(|((id, tag), days)| self.archive_device(id, tag, days)).collect();
        stream::iter(jobs).buffer_unordered(CONCURRENT_DEVICES).try_collect().await
    }

    async fn archive_device(
        &self,
        id: Id,
        registration: Tag,
        days: BTreeMap<Date, Vec<Reading>>,
    ) -> Result<()> {
        let metrics = &self.control.ambient().metrics;
        let count = days.values().map(Vec::len).sum();
        if !self.is_registered(&id, registration).await? {
            metrics.count("ReadingsDropped", count);
            return Ok(());
        }
        let id = &id;
        let archive_day = |(date, readings)| async move {
            self.mark_day(id, registration, date).await?;
            Result::<()>::Ok(self.archive.write(id.as_str(), registration.0, readings).await?)
        };
        let jobs: Vec<_> = days.into_iter().map(archive_day).collect();
        stream::iter(jobs).buffer_unordered(CONCURRENT_DAYS).try_collect::<()>().await?;
        metrics.count("ReadingsArchived", count);
        Ok(())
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
