//! Brings what earlier releases stored up to date.

use evenkeel_table::PageRequest;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::civil::Date;

use crate::{Device, Iot, Result};

const ITEMS_PER_SCAN: usize = 1_000;
const CONCURRENT_DEVICES: usize = 16;

impl Iot {
    /// Opens all past days of every device, so that the job seals what version 0.1 stored. Returns the
    /// number of devices. It scans the SHARD table, and is safe to repeat.
    ///
    /// A device's first new reading does the same for it, so only silent devices need this.
    pub async fn seal_earlier_releases(&self) -> Result<usize> {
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
}
