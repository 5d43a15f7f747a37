//! Stores a request's readings, of one device or of a gateway's many.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_formats::{Batch, DeviceReadings, Fault, FleetBatch, LineReader, Precision, Rejection};
use evenkeel_series::{Member, Mode, Reading, utc_day};
use evenkeel_store::Error::Busy;
use evenkeel_store::{Append, GroupId, Hex64, Writer};
use evenkeel_table::Id;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::groups::{self, Arrival, Directory, Gatherer, Newcomer};
use crate::{Device, Devices, Error, Result, UserKey, catch_all};

const CONCURRENT_DEVICES: usize = 64;

pub struct Ingest {
    devices: Devices,
    directory: Directory,
    gatherer: Gatherer,
    writer: Writer,
}

/// What became of a batch.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ingested {
    /// The number of distinct readings, all of which are now stored.
    pub stored: usize,
    /// In the order of the request.
    pub rejected: Vec<Rejection>,
}

/// Readings by the group that they go to.
#[derive(Default)]
struct Sorted {
    /// Each with its revision.
    alone: Vec<(GroupId, u64, Vec<Reading>)>,
    shared: BTreeMap<Hex64, Vec<Reading>>,
    /// The devices whose own items were read, and the tags that named them.
    named: Vec<(Device, Vec<(String, String)>)>,
}

/// What is to be done with a gateway's readings.
#[derive(Default)]
struct Plan {
    known: Sorted,
    arrivals: Vec<Arrival>,
    /// The readings of ids that are yet to be registered.
    unused: BTreeMap<Id, DeviceReadings>,
}

impl Sorted {
    fn add_seated(&mut self, (group, member): (Hex64, Member), readings: impl IntoIterator<Item = Reading>) {
        self.shared.entry(group).or_default().extend(readings.into_iter().map(|it| it.of_member(member)));
    }

    fn add(&mut self, device: &Device, mut readings: Vec<Reading>) {
        let placement = device.placement();
        for (days, of) in placement.runs().filter(|(_, of)| of.member > 0) {
            let mut own =
                readings.extract_if(.., |reading| days.contains(&utc_day(reading.time()))).peekable();
            if own.peek().is_some() {
                self.add_seated((of.group.registration, of.member), own);
            }
        }
        self.alone.extend((!readings.is_empty()).then(|| (placement.alone(), placement.revision, readings)));
    }

    fn add_named(&mut self, device: Device, sent: DeviceReadings) {
        self.add(&device, sent.readings);
        self.named.push((device, sent.naming_tags));
    }
}

impl Ingest {
    pub(crate) fn new(devices: Devices, gatherer: Gatherer, writer: Writer) -> Self {
        Self { directory: Directory::new(devices.clone()), gatherer, devices, writer }
    }

    /// Stores the batch's accepted readings. After a failure some may be stored, and sending the batch again completes it.
    pub async fn device(
        &self,
        device: &Device,
        mut batch: Batch,
        mode: Mode,
        deadline: Instant,
    ) -> Result<Ingested> {
        let floors = self
            .devices
            .lifetimes
            .floors(&device.owner, earliest(&batch.accepted))
            .await?
            .highest(device.floors());
        floors.readings_from().map(|start| batch.refuse_before(start)).transpose()?;
        let mut sorted = Sorted::default();
        sorted.add(device, batch.accepted);
        Ok(Ingested { stored: self.store(&mut sorted, mode, deadline).await?, rejected: batch.rejected })
    }

    /// Takes the readings that are past the owner's lifetime out, before they can register a device.
    async fn within_lifetime(
        &self,
        owner: &Id,
        mut all: Vec<DeviceReadings>,
        batch: &mut FleetBatch,
    ) -> Result<Vec<DeviceReadings>> {
        let earliest = earliest(all.iter().flat_map(|sent| &sent.readings));
        if let Some(start) = self.devices.lifetimes.floors(owner, earliest).await?.readings_from() {
            all.iter_mut().for_each(|sent| batch.refuse_before(sent, start));
            all.retain(|sent| !sent.readings.is_empty());
        }
        Ok(all)
    }

    /// Reads lines as the key names their devices. A key that registers devices also has its owner's catch-all.
    pub fn line_reader<'a>(&self, key: &'a UserKey, precision: Precision) -> LineReader<'a> {
        let catch_all = catch_all::of(&key.owner).filter(|_| self.registers(key));
        LineReader::new(&key.device_tags, &key.prefix, precision).with_catch_all(catch_all)
    }

    fn registers(&self, key: &UserKey) -> bool {
        key.register && self.devices.may_register(key.by_operator)
    }

    /// Stores the readings of the key's owner's devices, and registers unused ids if the key may. A reading of any other
    /// device goes to the batch's catch-all, or else is a bad one. After a failure some may be stored, and sending the
    /// batch again completes it.
    pub async fn fleet(&self, key: &UserKey, mut batch: FleetBatch, deadline: Instant) -> Result<Ingested> {
        let all_sent = self.within_lifetime(&key.owner, batch.take_devices(), &mut batch).await?;
        let (mut plan, mut others) = (Plan::default(), Vec::new());
        for (seat, sent) in self.directory.seats(&key.owner, &all_sent).await?.into_iter().zip(all_sent) {
            match seat {
                Some(seat) => plan.known.add_seated(seat, sent.readings),
                None => others.push(sent),
            }
        }
        self.look_up(key, others, &mut batch, &mut plan).await?;
        let unnamed =
            self.within_lifetime(&key.owner, Vec::from_iter(batch.take_catch_all()), &mut batch).await?;
        self.look_up(key, unnamed, &mut batch, &mut plan).await?;
        batch.refuse_whole()?;
        let mut stored = self.carry_out(plan, key, &mut batch, deadline).await?;
        // These are the lines of ids that another user registered just now.
        if let Some(diverted) = batch.take_catch_all() {
            let mut plan = Plan::default();
            self.look_up(key, vec![diverted], &mut batch, &mut plan).await?;
            stored += self.carry_out(plan, key, &mut batch, deadline).await?;
        }
        // Other devices' readings are stored by now, so a refusal, which means that nothing was stored, would
        // be untrue. Ask for a retry instead. The retry is refused before it stores anything.
        batch.refuse_whole().map_err(|error| Busy(error.to_string()))?;
        Ok(Ingested { stored, rejected: batch.into_rejected() })
    }

    /// Puts each device's readings in the plan, or back in the batch.
    async fn look_up(
        &self,
        key: &UserKey,
        all: Vec<DeviceReadings>,
        batch: &mut FleetBatch,
        plan: &mut Plan,
    ) -> Result<()> {
        let found = self.devices.recent_all(&Vec::from_iter(all.iter().map(|it| &it.id)), &key.owner).await?;
        for (mut sent, device) in all.into_iter().zip(found) {
            match device {
                Some(device) if device.owner != key.owner => refuse(batch, sent, Fault::NotYours),
                Some(device) if !device.is_live() => refuse(batch, sent, Fault::BeingDeleted),
                Some(device) => {
                    batch.refuse_rivals(&mut sent, device.named_by.as_ref());
                    plan.arrivals.extend(Arrival::of(&device, &sent));
                    // A roster stands for a device that has moved only on days since, so only this path can meet these.
                    device
                        .floors()
                        .readings_from()
                        .into_iter()
                        .for_each(|start| batch.refuse_before(&mut sent, start));
                    plan.known.add_named(device, sent);
                }
                None if catch_all::is_another_s(&sent.id, &key.owner) => refuse(batch, sent, Fault::NotYours),
                None if self.registers(key) => {
                    plan.arrivals.push(Arrival::New(Newcomer::of(&sent)));
                    plan.unused.insert(sent.id.clone(), sent);
                }
                None => refuse(batch, sent, Fault::Unregistered),
            }
        }
        Ok(())
    }

    /// Returns how many distinct readings it stored.
    async fn carry_out(
        &self,
        plan: Plan,
        key: &UserKey,
        batch: &mut FleetBatch,
        deadline: Instant,
    ) -> Result<usize> {
        let (Plan { mut known, arrivals, mut unused }, mode) = (plan, batch.mode());
        let coming = known.named.iter().filter_map(|(device, _)| Some(device.last_seat()?.0));
        let groups = Vec::from_iter(BTreeSet::from_iter(known.shared.keys().copied().chain(coming)));
        let (mut new, mut lost) = (Sorted::default(), Vec::new());
        let store_new = async {
            let mut failure = None;
            for (id, outcome) in self.gatherer.gather(&key.owner, arrivals, &groups, deadline).await {
                let Some(mut sent) = unused.remove(&id) else { continue };
                match outcome {
                    Ok((device, _)) => {
                        batch.refuse_rivals(&mut sent, device.named_by.as_ref());
                        new.add_named(device, sent);
                    }
                    Err(error @ (Error::Taken(_) | Error::BeingDeleted(_))) => lost.push((error, sent)),
                    Err(error) => _ = failure.get_or_insert(error),
                }
            }
            let stored = self.store(&mut new, mode, deadline).await?;
            failure.map_or(Ok(stored), Err)
        };
        let stored = futures::join!(self.store(&mut known, mode, deadline), Box::pin(store_new));
        let stored = stored.0? + stored.1?;
        self.remember(known.named.into_iter().chain(new.named).collect(), deadline).await?;
        for (error, sent) in lost {
            let fault = if matches!(error, Error::Taken(_)) { Fault::NotYours } else { Fault::BeingDeleted };
            refuse(batch, sent, fault);
        }
        Ok(stored)
    }

    /// Takes the readings out of `sorted`.
    async fn store(&self, sorted: &mut Sorted, mode: Mode, deadline: Instant) -> Result<usize> {
        let (rosters, now) =
            (self.devices.rosters.recent(sorted.shared.keys().copied()).await?, self.devices.table.now());
        let mut all = std::mem::take(&mut sorted.alone);
        for (registration, readings) in std::mem::take(&mut sorted.shared) {
            let revision = rosters.get(&registration).ok_or_else(|| groups::lost(registration))?.version;
            all.push((GroupId::shared(registration), revision, readings));
        }
        let appends = all
            .into_iter()
            .map(|(group, revision, readings)| Append::new(group, revision, readings, mode, now));
        Ok(self.writer.append(appends.collect(), deadline).await?)
    }

    /// Has each device remember the tags that named it. That takes a write only the first time.
    async fn remember(&self, named: Vec<(Device, Vec<(String, String)>)>, deadline: Instant) -> Result<()> {
        let (known, unknown): (Vec<_>, Vec<_>) =
            named.into_iter().partition(|(device, tags)| device.unknown_names(tags).is_empty());
        known.iter().for_each(|(device, tags)| self.directory.note(device, tags));
        let remember = |(device, tags): (Device, Vec<_>)| async move {
            match Instant::now() < deadline {
                true => self.devices.remember_naming_tags(&device, &tags).await,
                false => Err(evenkeel_store::Error::out_of_time().into()),
            }
        };
        stream::iter(unknown).map(Ok).try_for_each_concurrent(CONCURRENT_DEVICES, remember).await
    }
}

fn earliest<'a>(readings: impl IntoIterator<Item = &'a Reading>) -> Option<Timestamp> {
    readings.into_iter().map(Reading::time).min().or(Some(Timestamp::MAX))
}

fn refuse(batch: &mut FleetBatch, sent: DeviceReadings, fault: Fault) {
    let Some(sent) = (if fault == Fault::NotYours { batch.divert(sent) } else { Some(sent) }) else { return };
    let (id, has_prefix) = (&sent.id, batch.is_named_by_key() && catch_all::user_of(&sent.id).is_none());
    let cause = match fault {
        Fault::BeingDeleted => format!("{id} is still being deleted"),
        Fault::NotYours if has_prefix => {
            format!("{id} belongs to another user; use a key with a prefix of your own")
        }
        Fault::NotYours => format!("{id} belongs to another user"),
        _ => format!("{id} is not registered; register it, or use a key whose register setting is on"),
    };
    batch.reject(&sent, fault, &cause);
}
