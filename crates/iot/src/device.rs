//! A device's item: who owns the id, and the key that the device signs in with.

use evenkeel_ambient::Random;
use evenkeel_shard::ShardTable;
use evenkeel_store::{GroupId, Hex64};
use evenkeel_table::jobs::{DUE, due_lane};
use evenkeel_table::{Entity, Id, Index};
use jiff::Timestamp;

use crate::secret;

pub(crate) const OWNER: Index = Index::new("owner", "owner_pk", "owner_sk");

#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "device", partition("device", id), sort("device"))]
#[entity(index(owned_by = OWNER, partition(owner), sort(id), when = is_live))]
#[entity(index(due = DUE, partition("purge", lane()), sort(purge_at)))]
pub struct Device {
    pub id: Id,
    pub owner: Id,
    pub created_at: Timestamp,
    /// Random, and new each time that the id is registered.
    pub(crate) registration: Hex64,
    pub(crate) key_hash: String,
    pub(crate) deleted_at: Option<Timestamp>,
    pub(crate) purge_at: Option<Timestamp>,
    #[entity(version)]
    pub(crate) version: u64,
}

impl Device {
    /// Takes the same time however much of the key is right.
    pub fn accepts_key(&self, key: &str) -> bool {
        secret::matches(key, &self.key_hash)
    }

    /// Makes a device that is not stored yet.
    pub(crate) fn new(id: &Id, owner: &Id, registration: Hex64, key: &DeviceKey, now: Timestamp) -> Self {
        Self {
            id: id.clone(),
            owner: owner.clone(),
            created_at: now,
            registration,
            key_hash: key.hash(),
            deleted_at: None,
            purge_at: None,
            version: 0,
        }
    }

    /// Where the store keeps its readings.
    pub fn group(&self) -> GroupId {
        GroupId { name: self.id.clone(), registration: self.registration }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.deleted_at.is_none()
    }

    fn lane(&self) -> u8 {
        due_lane(&self.id)
    }
}

/// A device's secret. Only its hash is stored, and it has no `Debug`, so that it cannot be logged.
pub struct DeviceKey(String);

impl DeviceKey {
    pub(crate) fn new(random: &Random) -> Self {
        Self(secret::generate("ek_", random))
    }

    pub(crate) fn hash(&self) -> String {
        secret::hash(&self.0)
    }

    pub fn reveal(self) -> String {
        self.0
    }
}
