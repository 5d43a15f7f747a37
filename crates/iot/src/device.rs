//! A device's item: who owns the id, and the key that the device signs in with.

use std::collections::BTreeMap;

use evenkeel_ambient::Random;
use evenkeel_shard::ShardTable;
use evenkeel_store::{GroupId, Hex64};
use evenkeel_table::jobs::{DUE, due_lane};
use evenkeel_table::{Entity, Id, Index};
use jiff::Timestamp;

use crate::secret;

/// Several keys can name one device, each by its own tags. Every writer loads them.
const MOST_NAMING_TAGS: usize = 16;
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
    /// The tags that have named it in line protocol, such as `host`. They apply to all of its readings.
    pub(crate) named_by: Option<BTreeMap<String, String>>,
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
            named_by: None,
            deleted_at: None,
            purge_at: None,
            version: 0,
        }
    }

    /// Where the store keeps its readings.
    pub fn group(&self) -> GroupId {
        GroupId { name: self.id.clone(), registration: self.registration }
    }

    /// The tags that have named it in line protocol.
    pub fn naming_tags(&self) -> BTreeMap<String, String> {
        self.named_by.clone().unwrap_or_default()
    }

    /// Those of these that it has yet to remember. A name keeps its first text.
    pub(crate) fn unknown_names<'a>(&self, tags: &'a [(String, String)]) -> Vec<&'a (String, String)> {
        let known = self.named_by.as_ref();
        let room = MOST_NAMING_TAGS.saturating_sub(known.map_or(0, BTreeMap::len));
        tags.iter()
            .filter(|(name, _)| known.is_none_or(|known| !known.contains_key(name)))
            .take(room)
            .collect()
    }

    pub(crate) fn named_by(mut self, tags: &[(String, String)]) -> Self {
        for (name, text) in self.unknown_names(tags) {
            self.named_by.get_or_insert_default().insert(name.clone(), text.clone());
        }
        self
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
