//! Devices: who owns an id, and the key that a device signs in with.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use evenkeel_archive::Day;
use evenkeel_shard::{DUE, ShardTable, due_lane};
use evenkeel_table::{Entity, Id, Index, Page, PageRequest, Random};
use jiff::Timestamp;
use jiff::civil::Date;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::tag::Tag;
use crate::{Error, Iot, Result};

const OWNER: Index = Index::new("owner", "owner_pk", "owner_sk");

#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "device", partition("device", id), sort("device"))]
#[entity(index(owned_by = OWNER, partition(owner), sort(id), when = is_live))]
#[entity(index(due = DUE, partition("purge", lane()), sort(purge_at)))]
pub struct Device {
    pub id: Id,
    pub owner: Id,
    pub created_at: Timestamp,
    /// Random, and new each time that the id is registered.
    pub(crate) registration: Tag,
    key_hash: String,
    pub(crate) deleted_at: Option<Timestamp>,
    pub(crate) purge_at: Option<Timestamp>,
    #[entity(version)]
    version: u64,
}

impl Device {
    /// Takes the same time however much of the key is right.
    pub fn accepts_key(&self, key: &str) -> bool {
        hash(key).as_bytes().ct_eq(self.key_hash.as_bytes()).into()
    }

    /// Makes a device that is not stored yet.
    pub(crate) fn new(id: &Id, owner: &Id, registration: Tag, key: &DeviceKey, now: Timestamp) -> Self {
        Self {
            id: id.clone(),
            owner: owner.clone(),
            created_at: now,
            registration,
            key_hash: hash(&key.0),
            deleted_at: None,
            purge_at: None,
            version: 0,
        }
    }

    pub(crate) fn day(&self, date: Date) -> Day {
        Day { registration: self.registration.0, date }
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
        Self(format!("ek_{}", URL_SAFE_NO_PAD.encode(random.bytes::<32>())))
    }

    pub fn reveal(self) -> String {
        self.0
    }
}

/// A key has 256 random bits, so a slow hash would add nothing.
fn hash(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}

impl Iot {
    /// Gives the id to `owner`. The key comes only from the call that did so.
    pub async fn register(&self, owner: &Id, id: &Id) -> Result<(Device, Option<DeviceKey>)> {
        let random = &self.control.ambient().random;
        let key = DeviceKey::new(random);
        let mut device = Device::new(id, owner, Tag(random.number()), &key, self.now());
        let Err(error) = self.control.save(&mut device).await else { return Ok((device, Some(key))) };
        match error.found::<Device>()? {
            // A retry after a timeout met its own first attempt.
            Some(found) if found.registration == device.registration => Ok((found, Some(key))),
            Some(found) if !found.is_live() => Err(Error::BeingDeleted(found.id)),
            Some(found) if found.owner == *owner => Ok((found, None)),
            Some(found) => Err(Error::Taken(found.id)),
            None => Err(error.into()),
        }
    }

    /// The device as it is now. One that is being deleted is not found.
    pub async fn device(&self, id: &Id) -> Result<Device> {
        let read_at = self.now();
        let Some(device) = self.control.get(Device::key(id)).await?.filter(Device::is_live) else {
            self.devices.forget(id);
            return Err(Error::NoDevice(id.clone()));
        };
        self.devices.insert(id.clone(), device.clone(), read_at);
        Ok(device)
    }

    /// For writers: a copy up to two seconds old if `admits` it, and otherwise the device as it is now.
    /// So a new key works at once, and an old one for at most those seconds.
    pub async fn recent_device(&self, id: &Id, admits: impl Fn(&Device) -> bool) -> Result<Device> {
        match self.devices.get(id).filter(admits) {
            Some(device) => Ok(device),
            None => self.device(id).await,
        }
    }

    pub async fn devices_of(&self, owner: &Id, page: &PageRequest) -> Result<Page<Device>> {
        Ok(self.control.page(Device::owned_by(owner), page).await?)
    }

    pub async fn replace_key(&self, device: &Device) -> Result<DeviceKey> {
        let key = DeviceKey::new(&self.control.ambient().random);
        let key_hash = hash(&key.0);
        let stored = self.change(device, |device| Device { key_hash: key_hash.clone(), ..device }).await?;
        stored
            .filter(|stored| stored.key_hash == key_hash)
            .map(|_| key)
            .ok_or(Error::NoDevice(device.id.clone()))
    }

    /// Hides the device at once. The purger deletes its readings, and then frees the id.
    pub async fn delete(&self, device: &Device) -> Result<()> {
        let now = Some(self.now());
        self.change(device, |device| Device { deleted_at: now, purge_at: now, ..device }).await.map(drop)
    }

    /// Changes the device if it is still this live registration.
    async fn change(&self, device: &Device, change: impl Fn(Device) -> Device) -> Result<Option<Device>> {
        let is_same = |stored: &Device| stored.is_live() && stored.registration == device.registration;
        let stored =
            self.control.modify(Device::key(&device.id), |stored| stored.filter(is_same).map(&change)).await;
        self.devices.forget(&device.id);
        Ok(stored?)
    }
}
