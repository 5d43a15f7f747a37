//! The application's tables, bucket and settings.

use std::time::Duration;

use evenkeel_archive::{Archive, CompactionLimits};
use evenkeel_shard::{Family, Policy, ShardTable, Shards};
use evenkeel_table::{Cache, Id, Table};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::partition::items_of;
use crate::{DataTable, Device, Result};

const DEVICES: Family = Family::of_table_keys("device").with_classes();
const CACHED_DEVICES: u64 = 20_000;

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// How long a reading stays in DynamoDB.
    pub retention: Duration,
    /// No pack expires sooner than this after it arrives, however old its readings are.
    pub min_pack_lifetime: Duration,
    /// Longer than any request or function runs. Whatever they might still rely on is kept this long.
    pub grace: Duration,
    pub policy: Policy,
    pub compaction: CompactionLimits,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            retention: Duration::from_secs(90 * 86_400),
            min_pack_lifetime: Duration::ZERO,
            grace: Duration::from_secs(600),
            policy: Policy::default(),
            compaction: CompactionLimits::default(),
        }
    }
}

/// The IoT store. Make one for the process; clones share its caches.
#[derive(Clone)]
pub struct Iot {
    pub(crate) data: Table<DataTable>,
    pub(crate) control: Table<ShardTable>,
    pub(crate) shards: Shards,
    pub(crate) archive: Archive,
    pub(crate) devices: Cache<Id, Device>,
    pub(crate) settings: Settings,
}

impl Iot {
    pub fn new(
        data: Table<DataTable>,
        control: Table<ShardTable>,
        archive: Archive,
        settings: Settings,
    ) -> Self {
        let devices =
            Cache::new(CACHED_DEVICES, |_| 1, Policy::CACHE_LIFETIME, control.ambient().clock.clone());
        let shards = Shards::new(control.clone(), DEVICES, settings.policy);
        Self { data, control, shards, archive, devices, settings }
    }

    /// The devices' shard counts, keyed by device id.
    pub fn shards(&self) -> &Shards {
        &self.shards
    }

    pub fn archive(&self) -> &Archive {
        &self.archive
    }

    /// Lowers quiet devices' counts, and returns how many devices it looked at.
    pub async fn review_shards(&self, deadline: Instant) -> Result<usize> {
        let is_empty = |key: String, source| async move {
            let Ok(id) = key.parse::<Id>() else { return Ok(false) };
            match self.control.get(Device::key(&id)).await? {
                Some(device) => self.data.is_empty(items_of(&device, &source)).await,
                None => Ok(true),
            }
        };
        Ok(self.shards.review_sources(deadline, is_empty).await?)
    }

    pub fn now(&self) -> Timestamp {
        self.control.now()
    }

    pub(crate) fn after_grace(&self, time: Timestamp) -> Timestamp {
        time.checked_add(self.settings.grace).unwrap_or(Timestamp::MAX)
    }
}
