//! Hot keys spread, and cold ones share. Quiet devices that arrive together are stored together, in shared groups.

mod directory;
mod gather;
mod plan;
mod restore;
mod roster;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_ambient::Cache;
use evenkeel_shard::Policy;
use evenkeel_store::{DataTable, GroupId, Hex64};
use evenkeel_table::{Error, Result, Table, Transaction};

pub(crate) use self::directory::Directory;
pub use self::gather::Gatherer;
pub(crate) use self::gather::{Arrival, Newcomer};
pub use self::plan::is_quiet_rate;
pub(crate) use self::restore::restore;
pub(crate) use self::roster::{Roster, Standing};
use crate::Device;

const CACHED_ROSTERS: u64 = 2_000;

/// By the group's registration.
pub(crate) type SomeRosters = BTreeMap<Hex64, Arc<Roster>>;

/// Clones share their cache.
#[derive(Clone)]
pub(crate) struct Rosters {
    pub table: Table<DataTable>,
    cache: Cache<Hex64, Arc<Roster>>,
}

impl Rosters {
    pub fn new(table: Table<DataTable>) -> Self {
        let cache = Cache::new(CACHED_ROSTERS, |_| 1, Policy::CACHE_LIFETIME, table.ambient().clock.clone());
        Self { table, cache }
    }

    pub async fn get(&self, group: Hex64) -> Result<Option<Roster>> {
        self.table.get(Roster::key(group)).await
    }

    pub async fn require(&self, group: Hex64) -> Result<Roster> {
        self.get(group).await?.ok_or_else(|| lost(group))
    }

    /// For writers: those that exist, as they were at most two seconds ago.
    pub async fn recent(&self, groups: impl IntoIterator<Item = Hex64>) -> Result<SomeRosters> {
        let (mut found, mut missing, read_at) = (SomeRosters::new(), Vec::new(), self.table.now());
        for group in BTreeSet::from_iter(groups) {
            match self.cache.get(&group) {
                Some(roster) => _ = found.insert(group, roster),
                None => missing.push(Roster::key(group)),
            }
        }
        for roster in self.table.get_all(missing).await?.into_iter().flatten().map(Arc::new) {
            self.cache.insert(roster.registration, roster.clone(), read_at);
            found.insert(roster.registration, roster);
        }
        Ok(found)
    }

    pub fn forget(&self, group: Hex64) {
        self.cache.forget(&group);
    }

    /// Adds the writes that make the device's seats say what it does.
    pub async fn following(&self, device: &Device, mut writes: Transaction) -> Result<Transaction> {
        for group in BTreeSet::from_iter(device.seats().map(|(group, _)| group)) {
            let Some(stored) = self.get(group).await? else { continue };
            let mut roster = stored.clone();
            roster.follow(device);
            if roster != stored {
                writes = writes.with("roster", self.table.save(&mut roster));
            }
        }
        Ok(writes)
    }
}

pub(crate) fn lost(group: Hex64) -> Error {
    Error::Corrupt(format!("{} has no roster; see `evenkeel rebuild`", GroupId::shared(group).name))
}
