//! The names and texts that an owner sorts devices by.

use std::collections::BTreeMap;

use evenkeel_formats::shortened;
use evenkeel_shard::ShardTable;
use evenkeel_store::Hex64;
use evenkeel_table::{Entity, Id, Table, Write};
use serde::Serialize;

use crate::device::OWNER;
use crate::{Device, Error, Result};

/// A device's tags. They describe the device as it is now, and are not part of its readings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct DeviceTags(BTreeMap<String, String>);

/// The tags are an item of their own, so that writers of readings need not load them. The item has the
/// device's keys in the index of owners, so a list gets both in one query.
#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "tags", partition("device", device), sort("tags"))]
#[entity(index(owned_by = OWNER, partition(owner), sort(device)))]
pub(crate) struct TagsItem {
    device: Id,
    registration: Hex64,
    owner: Id,
    tags: BTreeMap<String, String>,
}

impl DeviceTags {
    pub const MAX_TAGS: usize = 20;
    pub const MAX_NAME_BYTES: usize = 128;
    pub const MAX_TEXT_BYTES: usize = 256;

    pub fn new(tags: BTreeMap<String, String>) -> Result<Self> {
        if tags.len() > Self::MAX_TAGS {
            return Err(Error::Invalid(format!("tags: there can be at most {}", Self::MAX_TAGS)));
        }
        for (name, text) in &tags {
            let cause = if name.is_empty() || name.len() > Self::MAX_NAME_BYTES {
                format!("a name must be 1 to {} bytes", Self::MAX_NAME_BYTES)
            } else if name.contains(':') {
                "a name must not contain ':', which ends it in a filter".into()
            } else if text.len() > Self::MAX_TEXT_BYTES {
                format!("a text is at most {} bytes", Self::MAX_TEXT_BYTES)
            } else if name.chars().chain(text.chars()).any(char::is_control) {
                "must not contain a control character".into()
            } else {
                continue;
            };
            return Err(Error::Invalid(format!("tags.{}: {cause}", shortened(name))));
        }
        Ok(Self(tags))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<DeviceTags> for BTreeMap<String, String> {
    fn from(tags: DeviceTags) -> Self {
        tags.0
    }
}

impl TagsItem {
    /// None, if they were an earlier registration's.
    pub fn tags_for(self, device: &Device) -> DeviceTags {
        if self.registration == device.registration() { DeviceTags(self.tags) } else { DeviceTags::default() }
    }

    pub fn write(table: &Table<ShardTable>, device: &Device, tags: &DeviceTags) -> Write<Self> {
        if tags.is_empty() {
            return table.delete(Self::key(&device.id));
        }
        let (Device { id, owner, .. }, registration) = (device.clone(), device.registration());
        table.put(&Self { device: id, registration, owner, tags: tags.0.clone() })
    }
}
