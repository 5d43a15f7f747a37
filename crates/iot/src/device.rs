//! Devices: who owns an id, and the key that a device signs in with.

use evenkeel_ambient::Random;
use evenkeel_archive::Day;
use evenkeel_shard::ShardTable;
use evenkeel_table::jobs::{DUE, due_lane};
use evenkeel_table::{Entity, Id, Index, Transaction};
use jiff::Timestamp;
use jiff::civil::Date;

use crate::device_tags::TagsItem;
use crate::hex64::Hex64;
use crate::secret::{self, hash};
use crate::{DeviceTags, Error, Iot, Result};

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
    key_hash: String,
    pub(crate) deleted_at: Option<Timestamp>,
    pub(crate) purge_at: Option<Timestamp>,
    #[entity(version)]
    version: u64,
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
        Self(secret::generate("ek_", random))
    }

    pub fn reveal(self) -> String {
        self.0
    }
}

impl Iot {
    /// Gives the id to `owner`. The key comes only from the call that did so.
    pub async fn register(&self, owner: &Id, id: &Id) -> Result<(Device, Option<DeviceKey>)> {
        self.register_new(owner, id, &DeviceTags::default()).await
    }

    /// As [`Iot::register`], and sets the tags if there are any, also of a device that was theirs already. Where
    /// [only operators register](crate::Settings::only_operators_register), others get no new device.
    pub async fn register_with(
        &self,
        owner: &Id,
        id: &Id,
        tags: Option<&DeviceTags>,
        by_operator: bool,
    ) -> Result<(Device, Option<DeviceKey>)> {
        let (device, key) = if self.may_register(by_operator) {
            self.register_new(owner, id, tags.unwrap_or(&DeviceTags::default())).await?
        } else {
            let own =
                self.control.get(Device::key(id)).await?.filter(|it| it.is_live() && it.owner == *owner);
            (
                own.ok_or_else(|| Error::Forbidden("device: only an operator may register one here".into()))?,
                None,
            )
        };
        if key.is_none() && tags.is_some() {
            self.amend(&device, None, tags).await?;
        }
        Ok((device, key))
    }

    pub(crate) fn may_register(&self, by_operator: bool) -> bool {
        by_operator || !self.settings.only_operators_register
    }

    async fn register_new(
        &self,
        owner: &Id,
        id: &Id,
        tags: &DeviceTags,
    ) -> Result<(Device, Option<DeviceKey>)> {
        let random = &self.control.ambient().random;
        let key = DeviceKey::new(random);
        let mut device = Device::new(id, owner, Hex64(random.number()), &key, self.now());
        let save = self.control.save(&mut device);
        // Both at once: after a failure between them, the retry would not show the key.
        let saved = match tags.is_empty() {
            true => save.await,
            false => {
                Transaction::new().with("device", save).with("tags", self.write_tags(&device, tags)).await
            }
        };
        let Err(error) = saved else { return Ok((device, Some(key))) };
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

    /// As [`Iot::recent_device`] for many ids, read in batches. Devices that are being deleted are given too.
    pub(crate) async fn recent_devices(&self, ids: &[&Id], owner: &Id) -> Result<Vec<Option<Device>>> {
        let cached = |id: &&Id| self.devices.get(id).filter(|device| device.owner == *owner);
        let mut devices = Vec::from_iter(ids.iter().map(cached));
        let (missing, read_at) =
            (Vec::from_iter((0..ids.len()).filter(|at| devices[*at].is_none())), self.now());
        let found =
            self.control.get_all(Vec::from_iter(missing.iter().map(|at| Device::key(ids[*at])))).await?;
        for (at, device) in missing.into_iter().zip(found) {
            if let Some(live) = device.as_ref().filter(|device| device.is_live()) {
                self.devices.insert(live.id.clone(), live.clone(), read_at);
            }
            devices[at] = device;
        }
        Ok(devices)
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
        let stored =
            self.change(device, |device| Device { deleted_at: now, purge_at: now, ..device }).await?;
        match stored.filter(|stored| stored.is_live() && stored.registration == device.registration) {
            Some(moved) => Err(Error::Taken(moved.id)),
            None => Ok(()),
        }
    }

    /// Moves the device to another owner, replaces its tags, or both. It keeps its readings when it moves, and
    /// its key stops working.
    pub async fn amend(
        &self,
        device: &Device,
        owner: Option<&Id>,
        tags: Option<&DeviceTags>,
    ) -> Result<(Device, DeviceTags)> {
        let (owner, mut backoff) = (owner.unwrap_or(&device.owner), self.control.backoff());
        loop {
            let mut stored = self.device(&device.id).await?;
            if stored.registration != device.registration || ![owner, &device.owner].contains(&&stored.owner)
            {
                return Err(Error::Taken(stored.id));
            }
            if stored.owner != *owner {
                let unknown_key = DeviceKey::new(&self.control.ambient().random);
                (stored.owner, stored.key_hash) = (owner.clone(), hash(&unknown_key.0));
            }
            let tags = match tags {
                Some(tags) => tags.clone(),
                None => self.tags_of(&stored).await?,
            };
            // The device's version locks its tags too, which must name the same owner.
            let both = Transaction::new().with("device", self.control.save(&mut stored));
            let saved = both.with::<TagsItem>("tags", self.write_tags(&stored, &tags)).await;
            self.devices.forget(&device.id);
            match saved {
                Err(error) if error.is_condition_failed() => {
                    backoff.pause_or(evenkeel_table::Error::Contended).await?;
                }
                outcome => return Ok(outcome.map(|()| (stored, tags))?),
            }
        }
    }

    /// Changes the device if it is still this live registration, and still its owner's.
    async fn change(&self, device: &Device, change: impl Fn(Device) -> Device) -> Result<Option<Device>> {
        let is_same = |stored: &Device| {
            stored.is_live() && (stored.registration, &stored.owner) == (device.registration, &device.owner)
        };
        let stored =
            self.control.modify(Device::key(&device.id), |stored| stored.filter(is_same).map(&change)).await;
        self.devices.forget(&device.id);
        Ok(stored?)
    }
}
