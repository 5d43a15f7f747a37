//! The application's tables, bucket and settings.

use evenkeel_ambient::Cache;
use evenkeel_archive::Archive;
use evenkeel_shard::{Family, Policy, ShardTable, Shards};
use evenkeel_table::{Id, Table};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::fleet::Caches;
use crate::partition::items_of;
use crate::settings::later;
use crate::{DataTable, Device, Result, Settings, WriteKey};

const DEVICES: Family = Family::of_table_keys("device").with_classes();
pub(crate) const CACHED_DEVICES: u64 = 20_000;
const CACHED_KEYS: u64 = 2_000;

/// The IoT store. Make one for the process; clones share its caches.
#[derive(Clone)]
pub struct Iot {
    pub(crate) data: Table<DataTable>,
    pub(crate) control: Table<ShardTable>,
    pub(crate) shards: Shards,
    pub(crate) archive: Archive,
    pub(crate) devices: Cache<Id, Device>,
    pub(crate) write_keys: Cache<String, WriteKey>,
    pub(crate) caches: Caches,
    pub(crate) settings: Settings,
}

impl Iot {
    pub fn new(
        data: Table<DataTable>,
        control: Table<ShardTable>,
        archive: Archive,
        settings: Settings,
    ) -> Self {
        let clock = &control.ambient().clock;
        let devices = Cache::new(CACHED_DEVICES, |_| 1, Policy::CACHE_LIFETIME, clock.clone());
        let write_keys = Cache::new(CACHED_KEYS, |_| 1, Policy::CACHE_LIFETIME, clock.clone());
        let caches = Caches::new(clock);
        let shards = Shards::new(control.clone(), DEVICES, settings.policy);
        Self { data, control, shards, archive, devices, write_keys, caches, settings }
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

    /// Counts the answers that damage spoiled, which an alarm watches.
    pub fn report_damage(&self, answers: usize) {
        self.count("DamagedReads", answers);
    }

    pub(crate) fn after_grace(&self, time: Timestamp) -> Timestamp {
        later(time, self.settings.grace)
    }

    pub(crate) fn count(&self, metric: &'static str, amount: usize) {
        self.control.ambient().metrics.count(metric, amount);
    }

    pub(crate) fn random_number(&self) -> u64 {
        self.control.ambient().random.number()
    }
}
