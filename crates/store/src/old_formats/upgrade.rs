//! Brings what earlier releases stored up to date.
//!
//! - Version 0.1 opened no days, so nothing would seal those of a device that has stopped sending.
//! - Both left days whose objects no list names, and those cannot be read.
//! - Version 0.2 wrote no checksums, so damage to its items goes unnoticed, and its days' totals are not used.

use evenkeel_series::{Figures, Rollup, Tombstones, Window, utc_day};
use evenkeel_shard::ShardTable;
use evenkeel_table::{Entity, Stored};
use futures::TryStreamExt;
use jiff::civil::Date;
use tokio::time::Instant;

use crate::compactor::Run;
use crate::day::{DayList, parse_all};
use crate::deletion::{DeletedItem, GenerationItem};
use crate::device_tags::TagsItem;
use crate::openings::Openings;
use crate::scan::Scan;
use crate::settings::DAY;
use crate::snapshot::{DaySnapshot, Snapshot};
use crate::unlisted::DayItem;
use crate::{Device, Iot, Result, WriteKey};

const CONCURRENT_ITEMS: usize = 32;
/// How much of each day is in memory at a time.
const READINGS_PER_CHUNK: usize = 10_000;
const CHUNK_WEIGHT: usize = 4 << 20;

/// What an upgrade did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Upgraded {
    pub devices: usize,
    /// How many days it sealed, or worked out the totals of.
    pub days: usize,
    /// The damaged items and objects that it had to pass over, and the days that it could not seal yet.
    pub problems: Vec<String>,
}

#[derive(Entity)]
enum OldItem {
    Device(Device),
    Tags(TagsItem),
    Key(WriteKey),
    Openings(Openings),
    Generation(GenerationItem),
    Deleted(DeletedItem),
    Day(DayList),
    Unlisted(DayItem),
}

enum Outcome {
    Device,
    Day,
    Problem(String),
    Other,
}

impl Iot {
    /// It scans the SHARD table. It is safe to repeat, and beside live traffic.
    pub async fn upgrade(&self) -> Result<Upgraded> {
        let items = self
            .control
            .scan_all(evenkeel_table::Scan::<evenkeel_table::Result<OldItem>>::new(), 1)
            .err_into();
        let run = &Run::until(Instant::now() + 365 * DAY);
        let upgrade = |item: evenkeel_table::Result<_>| async move {
            match async { self.upgrade_item(run, item?).await }.await {
                Err(damage) if damage.is_damage() => Ok(Outcome::Problem(damage.to_string())),
                outcome => outcome,
            }
        };
        let mut outcomes = items.map_ok(upgrade).try_buffer_unordered(CONCURRENT_ITEMS);
        let mut done = Upgraded::default();
        while let Some(outcome) = outcomes.try_next().await? {
            match outcome {
                Outcome::Device => done.devices += 1,
                Outcome::Day => done.days += 1,
                Outcome::Problem(problem) => done.problems.push(problem),
                Outcome::Other => {}
            }
        }
        Ok(done)
    }

    async fn upgrade_item(&self, run: &Run, item: OldItem) -> Result<Outcome> {
        match item {
            OldItem::Device(device) if device.is_live() => {
                if self.control.get(Openings::key(&device.id)).await?.is_none() {
                    self.open_days(&device.id, &[Date::MIN..=utc_day(self.now())], self.now()).await?;
                }
                self.shards.add_checksums(device.id.as_str()).await?;
                self.add_checksum(device).await.map(|_| Outcome::Device)
            }
            OldItem::Day(record) if record.totals.is_some() && record.intact_totals().is_none() => {
                Box::pin(self.renew_totals(record)).await
            }
            OldItem::Device(_) => Ok(Outcome::Other),
            OldItem::Tags(item) => self.add_checksum(item).await,
            OldItem::Key(item) => self.add_checksum(item).await,
            OldItem::Openings(item) => self.add_checksum(item).await,
            OldItem::Generation(item) => self.add_checksum(item).await,
            OldItem::Deleted(item) => self.add_checksum(item).await,
            OldItem::Unlisted(mark) => {
                let problem = format!(
                    "{} was being archived on {}; run this again in 15 minutes",
                    mark.device, mark.date
                );
                Ok(if Box::pin(self.migrate_now(run, mark)).await? {
                    Outcome::Day
                } else {
                    Outcome::Problem(problem)
                })
            }
            OldItem::Day(item) => self.add_checksum(item).await,
        }
    }

    async fn add_checksum<E: Entity<Table = ShardTable> + Clone>(&self, item: E) -> Result<Outcome> {
        self.control.patch(item.primary_key(), |stored| stored).await?;
        Ok(Outcome::Other)
    }

    /// The stored totals may be damaged, so they are worked out again from the objects, which have checksums.
    async fn renew_totals(&self, record: DayList) -> Result<Outcome> {
        let device = self.control.get(Device::key(&record.device)).await?;
        let Some(device) = device.filter(|it| it.is_live() && it.registration == record.registration) else {
            return Ok(Outcome::Other);
        };
        let day = DaySnapshot::of_objects(record.day(), parse_all(record.day(), record.sealed_objects())?);
        let totals = match self.totals_of(&device, &day).await {
            // The job has sealed the day again since the scan, and so has written new totals.
            Err(error) if error.is_gone() => return Ok(Outcome::Other),
            totals => Some(totals?.to_bytes().into()),
        };
        let renew = |stored: Option<DayList>| {
            let stored = stored.filter(|stored| stored.sealed_objects() == record.sealed_objects())?;
            Some(DayList { totals: totals.clone(), ..stored })
        };
        self.control.modify(record.primary_key(), renew).await?;
        Ok(Outcome::Day)
    }

    async fn totals_of(&self, device: &Device, day: &DaySnapshot) -> Result<Figures> {
        if let Some(last) = day.objects.last()
            && let Some(rollup) = self.checked(device, day, self.archive.rollup(last).await).await?
        {
            return Ok(rollup.totals());
        }
        let (snapshot, mut rollup) = (Snapshot::of_objects(0, Tombstones::default()), Rollup::default());
        let window = Window::new(None, None, false);
        let mut scan = Scan { window, after: None, count: READINGS_PER_CHUNK, weight: CHUNK_WEIGHT };
        loop {
            let chunk = self.scan(device, &snapshot, &[day], scan).await?;
            rollup.add(&chunk.readings);
            let Some(end) = chunk.end else { return Ok(rollup.totals()) };
            scan.after = Some(end);
        }
    }
}
