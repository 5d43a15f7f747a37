//! Gathers the quiet devices of a request into shared groups, and registers those that are new.
//!
//! A roster and the devices that join it are written in one transaction. A new device is a member for all time, and
//! one that has been alone from the first day that no writer can have a reading for.

use std::collections::BTreeSet;
use std::time::Duration;

use evenkeel_ambient::Cache;
use evenkeel_formats::DeviceReadings;
use evenkeel_series::utc_day;
use evenkeel_shard::Shards;
use evenkeel_store::{Hex64, Stay};
use evenkeel_table::{Id, Transaction};
use futures::{StreamExt, stream};
use jiff::civil::Date;
use tokio::time::Instant;

use super::Roster;
use super::plan::{group_sizes, is_quiet};
use crate::{Device, DeviceKey, DeviceTags, Devices, Error, Result};

const CONCURRENT_WRITES: usize = 16;
/// Each stay is in the device's item, and may be a step of a transaction.
const MOST_STAYS: usize = 16;
/// After this many lost races, new devices get groups of their own, which nobody else can be changing.
const ROUNDS_THAT_JOIN: usize = 3;
const REMEMBERED_DEVICES: u64 = 10_000;
const REMEMBERED_FOR: Duration = Duration::from_secs(3_600);

/// Clones share their cache.
#[derive(Clone)]
pub struct Gatherer {
    devices: Devices,
    shards: Shards,
    /// The registrations of devices that were found to be sharded.
    sharded: Cache<Hex64, ()>,
}

/// A device of the request that is alone, or yet to be registered.
pub(crate) enum Arrival {
    Alone(Device),
    New(Newcomer),
}

pub(crate) struct Newcomer {
    pub id: Id,
    pub naming_tags: Vec<(String, String)>,
    pub is_quiet: bool,
}

/// What became of a new device. Its key comes only from the call that registered it.
type Registration = (Id, Result<(Device, Option<DeviceKey>)>);

impl Newcomer {
    pub fn of(sent: &DeviceReadings) -> Self {
        Self { id: sent.id.clone(), naming_tags: sent.naming_tags.clone(), is_quiet: is_quiet(sent) }
    }
}

impl Arrival {
    /// `None` unless the device is one to gather.
    pub fn of(device: &Device, sent: &DeviceReadings) -> Option<Self> {
        let may_join = device.last_seat().is_none() && device.stays().len() < MOST_STAYS && is_quiet(sent);
        may_join.then(|| Self::Alone(device.clone().named_by(&sent.naming_tags)))
    }

    fn id(&self) -> &Id {
        let (Self::Alone(Device { id, .. }) | Self::New(Newcomer { id, .. })) = self;
        id
    }

    fn into_new(self) -> Option<Newcomer> {
        if let Self::New(sent) = self { Some(sent) } else { None }
    }
}

impl Gatherer {
    pub(crate) fn new(devices: Devices, shards: Shards) -> Self {
        let sharded =
            Cache::new(REMEMBERED_DEVICES, |_| 1, REMEMBERED_FOR, devices.table.ambient().clock.clone());
        Self { devices, shards, sharded }
    }

    /// `groups` are those of the request's other devices, which are filled first. Returns the outcome for each new
    /// device. One that is alone and could not be gathered gets its turn with a later request.
    pub(crate) async fn gather(
        &self,
        owner: &Id,
        arrivals: Vec<Arrival>,
        groups: &[Hex64],
        deadline: Instant,
    ) -> Vec<Registration> {
        let is_busy = |it: &Arrival| matches!(it, Arrival::New(sent) if !sent.is_quiet);
        let (mut alone, quiet): (Vec<_>, Vec<_>) = arrivals.into_iter().partition(is_busy);
        let (mut quiet, mut done) = (self.without_sharded(quiet, groups).await, Vec::new());
        for round in 0.. {
            if quiet.is_empty() || Instant::now() >= deadline {
                break;
            }
            // So requests that race make the same groups, and a list of devices meets a group's members together.
            quiet.sort_by(|a, b| a.id().cmp(b.id()));
            let mut rosters =
                self.with_room(owner, if round < ROUNDS_THAT_JOIN { groups } else { &[] }).await;
            let sizes = group_sizes(quiet.len(), rosters.iter().map(Roster::room));
            rosters.resize_with(sizes.len(), || self.new_roster(owner));
            let join =
                |(roster, size)| self.join(roster, Vec::from_iter(quiet.drain(..size)), None, deadline);
            let joins = stream::iter(Vec::from_iter(rosters.into_iter().zip(sizes).map(join)));
            alone.append(&mut quiet);
            for (joined, again) in joins.buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await {
                done.extend(joined);
                quiet.extend(again.into_iter().map(Arrival::New));
            }
        }
        let register = |sent: Newcomer| async move {
            if Instant::now() >= deadline {
                return (sent.id, Err(evenkeel_store::Error::out_of_time().into()));
            }
            let outcome =
                self.devices.register_new(owner, &sent.id, &DeviceTags::default(), &sent.naming_tags).await;
            (sent.id, outcome)
        };
        let alone =
            Vec::from_iter(alone.into_iter().chain(quiet).filter_map(Arrival::into_new).map(register));
        done.extend(stream::iter(alone).buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await);
        done
    }

    /// Registers up to a group's worth of devices whose history is to be imported, and returns the keys of the new ones.
    /// It registers all or none. They share a group until today: nothing says yet how they will write from then on.
    pub async fn register(
        &self,
        owner: &Id,
        ids: &BTreeSet<Id>,
        by_operator: bool,
        deadline: Instant,
    ) -> Result<Vec<(Id, DeviceKey)>> {
        loop {
            let mut new = Vec::new();
            for (found, id) in
                self.devices.recent_all(&Vec::from_iter(ids), owner).await?.into_iter().zip(ids)
            {
                match found {
                    Some(device) => drop(device.claimed_by(owner)?),
                    None => {
                        self.devices.check_registration(owner, id, by_operator)?;
                        new.push(Arrival::New(Newcomer {
                            id: id.clone(),
                            naming_tags: Vec::new(),
                            is_quiet: true,
                        }));
                    }
                }
            }
            let (done, again) = match new.len() {
                ..=1 => (self.gather(owner, new, &[], deadline).await, Vec::new()),
                _ => {
                    self.join(self.new_roster(owner), new, Some(utc_day(self.devices.table.now())), deadline)
                        .await
                }
            };
            let keys = done
                .into_iter()
                .filter_map(|(id, outcome)| outcome.map(|(_, key)| Some((id, key?))).transpose());
            let keys = keys.collect::<Result<_>>()?;
            if again.is_empty() {
                return Ok(keys);
            }
        }
    }

    fn new_roster(&self, owner: &Id) -> Roster {
        Roster::new(Hex64(self.devices.table.ambient().random.number()), owner)
    }

    /// Leaves out the devices that have several shards or a fixed count, and any for which it cannot tell.
    async fn without_sharded(&self, arrivals: Vec<Arrival>, groups: &[Hex64]) -> Vec<Arrival> {
        let (mut alone, mut kept) = (Vec::new(), Vec::new());
        for arrival in arrivals {
            match arrival {
                Arrival::Alone(device) if self.sharded.get(&device.registration()).is_some() => {}
                Arrival::Alone(device) => alone.push(device),
                new => kept.push(new),
            }
        }
        if alone.len() + kept.len() + groups.len() < 2 {
            return kept;
        }
        let names = Vec::from_iter(alone.iter().map(|device| device.id.as_str()));
        let found = self.shards.are_unsharded(&names).await.unwrap_or_default();
        for (device, is_unsharded) in alone.into_iter().zip(found) {
            match is_unsharded {
                true => kept.push(Arrival::Alone(device)),
                false => self.sharded.insert(device.registration(), (), self.devices.table.now()),
            }
        }
        kept
    }

    /// If they cannot be read, new groups will do.
    async fn with_room(&self, owner: &Id, groups: &[Hex64]) -> Vec<Roster> {
        let rosters =
            self.devices.rosters.recent(groups.iter().copied()).await.unwrap_or_default().into_values();
        rosters
            .filter(|it| it.room() > 0 && it.seats.owner == *owner && it.is_live())
            .map(|it| (*it).clone())
            .collect()
    }

    /// One attempt. Also returns the new devices that lost a race, and still do not exist.
    async fn join(
        &self,
        mut roster: Roster,
        arrivals: Vec<Arrival>,
        until: Option<Date>,
        deadline: Instant,
    ) -> (Vec<Registration>, Vec<Newcomer>) {
        let (Devices { table, rosters, .. }, owner) = (&self.devices, &roster.seats.owner.clone());
        let (random, now) = (&table.ambient().random, table.now());
        let (mut writes, mut new, mut ids) = (Transaction::new(), Vec::new(), Vec::new());
        for arrival in arrivals {
            let (mut device, first, sent) = match arrival {
                Arrival::Alone(device) => (device, Stay::earliest_start(now), None),
                Arrival::New(sent) => {
                    let key = DeviceKey::new(random);
                    let device = Device::new(&sent.id, owner, Hex64(random.number()), &key, now);
                    (device.named_by(&sent.naming_tags), Date::MIN, Some((sent, key)))
                }
            };
            // A device of that id that was deleted and registered again can have the same version.
            let is_same = sent.is_none().then(|| device.is_unchanged());
            roster.admit(&mut device, first, until);
            let save = table.until(deadline).save(&mut device);
            writes = writes.with("device", is_same.into_iter().fold(save, |save, it| save.when(it)));
            ids.push(device.id.clone());
            new.extend(sent.map(|sent| (device, sent)));
        }
        let saved = match Instant::now() < deadline {
            true => writes.with("roster", rosters.table.save(&mut roster)).await.map_err(Error::from),
            false => Err(evenkeel_store::Error::out_of_time().into()),
        };
        rosters.forget(roster.registration);
        ids.iter().for_each(|id| self.devices.forget(id));
        match saved {
            Ok(()) => (
                new.into_iter().map(|(device, (sent, key))| (sent.id, Ok((device, Some(key))))).collect(),
                Vec::new(),
            ),
            Err(error) => {
                self.after_failure(owner, error, new.into_iter().map(|(_, (sent, _))| sent).collect()).await
            }
        }
    }

    async fn after_failure(
        &self,
        owner: &Id,
        error: Error,
        new: Vec<Newcomer>,
    ) -> (Vec<Registration>, Vec<Newcomer>) {
        let found = match error {
            Error::Store(evenkeel_store::Error::Table(error)) if error.is_condition_failed() => {
                self.devices.recent_all(&Vec::from_iter(new.iter().map(|sent| &sent.id)), owner).await
            }
            error => Err(error),
        };
        let (mut done, mut again) = (Vec::new(), Vec::new());
        match found {
            Ok(found) => {
                for (device, sent) in found.into_iter().zip(new) {
                    match device {
                        Some(device) => {
                            done.push((sent.id, device.claimed_by(owner).map(|device| (device, None))))
                        }
                        None => again.push(sent),
                    }
                }
            }
            // One failure fails the request, and stands for the others.
            Err(error) => done.extend(new.into_iter().next().map(|sent| (sent.id, Err(error)))),
        }
        (done, again)
    }
}
