//! The move from version 0.1, whose functions run beside these for a while during a deployment.
//!
//! The old functions break this version's rules: their API writes without opening days, their archiver drops
//! packs, and their compactor deletes objects that a day's list names. So for the `upgrade_wait`, no pack
//! expires, no object is added to a list, and the compactor does nothing. The API is deployed last, so the
//! wait counts from the first reading that the new API stores.

use evenkeel_shard::ShardTable;
use evenkeel_table::{Entity, PageRequest};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use jiff::civil::Date;

use crate::settings::later;
use crate::{Device, Iot, Result};

const RELEASE: u8 = 2;
const ITEMS_PER_SCAN: usize = 1_000;
const CONCURRENT_DEVICES: usize = 16;

#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "release", partition("release", number), sort("release"))]
struct Release {
    number: u8,
    since: Timestamp,
    #[entity(version)]
    version: u64,
}

impl Iot {
    /// Opens all past days of every device, so that the job seals what version 0.1 stored. Returns the
    /// number of devices. It scans the SHARD table, and is safe to repeat.
    ///
    /// A device's first new reading does the same for it, so only silent devices need this.
    pub async fn seal_earlier_releases(&self) -> Result<usize> {
        self.announce_release().await?;
        let (mut cursor, mut devices) = (None, 0);
        loop {
            let mut page = self.control.scan::<Device>(&PageRequest::new(ITEMS_PER_SCAN, cursor)).await?;
            page.items.retain(Device::is_live);
            devices += page.items.len();
            let past = [Date::MIN..=evenkeel_series::utc_day(self.now())];
            let opens = Vec::from_iter(page.items.iter().map(|it| self.open_days(&it.id, &past, self.now())));
            stream::iter(opens).buffer_unordered(CONCURRENT_DEVICES).try_collect::<()>().await?;
            let Some(next) = page.next else { return Ok(devices) };
            cursor = Some(next);
        }
    }

    /// For a writer: the time from which none of version 0.1's functions runs.
    pub(crate) async fn old_release_ends_at(&self) -> Result<Timestamp> {
        if self.settings.upgrade_wait.is_zero() {
            return Ok(Timestamp::MIN);
        }
        Ok(later(self.announce_release().await?, self.settings.upgrade_wait))
    }

    pub(crate) async fn old_release_may_run(&self) -> Result<bool> {
        if self.settings.upgrade_wait.is_zero() {
            return Ok(false);
        }
        if self.upgraded_at.get().is_none() && self.control.get(Release::key(RELEASE)).await?.is_none() {
            return Ok(true);
        }
        Ok(self.now() < self.old_release_ends_at().await?)
    }

    pub(crate) async fn announce_release(&self) -> Result<Timestamp> {
        if let Some(since) = self.upgraded_at.get() {
            return Ok(*since);
        }
        let since = self.now();
        let create =
            |stored: Option<_>| stored.is_none().then_some(Release { number: RELEASE, since, version: 0 });
        let stored = self.control.modify(Release::key(RELEASE), create).await?;
        Ok(*self.upgraded_at.get_or_init(|| stored.map_or(since, |release| release.since)))
    }
}
