//! Stores one request's readings for many devices.
//!
//! Most of a fleet is quiet, and those devices share their reads and writes. Each of the others is then stored
//! on its own, as a request for one device is. So a device that is throttled holds back no other.

#[path = "../../../store/src/writer/quiet.rs"]
mod quiet;

use evenkeel_formats::{DeviceReadings, Fault, FleetBatch, Rejection};
use evenkeel_series::Pack;
use evenkeel_table::Id;
use futures::{StreamExt, stream};
use tokio::time::Instant;

use crate::ingest::pack;
use crate::{Device, Error, Iot, Result, WriteKey};

pub(crate) use quiet::Caches;

const CONCURRENT_DEVICES: usize = 64;
/// A device with more packs than this in one request is not quiet.
const MOST_QUIET_PACKS: usize = 4;

/// What became of a [`FleetBatch`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Ingested {
    /// The number of distinct readings, all of which are now stored.
    pub stored: usize,
    /// In the order of the request.
    pub rejected: Vec<Rejection>,
}

/// What one device has in a request.
struct Append {
    device: Device,
    packs: Vec<Pack>,
}

/// The outcome of the registrations of a request.
#[derive(Default)]
struct Registered {
    admitted: Vec<(Device, DeviceReadings)>,
    /// Someone else got there first.
    lost: Vec<(Error, DeviceReadings)>,
    failure: Option<Error>,
}

impl Iot {
    /// Stores the readings of the key's owner's devices, and registers unused ids if the key may. A reading of
    /// any other device is a bad one. After a failure some may be stored, and sending the batch again completes it.
    pub async fn ingest_fleet(
        &self,
        key: &WriteKey,
        mut batch: FleetBatch,
        deadline: Instant,
    ) -> Result<Ingested> {
        let groups = batch.take_devices();
        let found = self.recent_devices(&Vec::from_iter(groups.iter().map(|it| &it.id)), &key.owner).await?;
        let (mut known, mut unused) = (Vec::new(), Vec::new());
        for (group, device) in groups.into_iter().zip(found) {
            match device {
                Some(device) if !device.is_live() => refuse(&mut batch, &group, Fault::BeingDeleted),
                Some(device) if device.owner != key.owner => refuse(&mut batch, &group, Fault::NotYours),
                Some(device) => known.push((device, group)),
                None if key.register && self.may_register(key.by_operator) => unused.push(group),
                None => refuse(&mut batch, &group, Fault::Unregistered),
            }
        }
        batch.refuse_whole()?;

        let new = async {
            let Registered { admitted, lost, failure } =
                self.register_all(&key.owner, unused, deadline).await;
            let stored = self.append_all(admitted, deadline).await?;
            failure.map_or(Ok((stored, lost)), Err)
        };
        let (known, new) = futures::join!(self.append_all(known, deadline), new);
        let (known, (new, lost)) = (known?, new?);
        for (error, group) in lost {
            let fault = if matches!(error, Error::Taken(_)) { Fault::NotYours } else { Fault::BeingDeleted };
            refuse(&mut batch, &group, fault);
        }
        // Other devices' readings are stored by now, so a refusal, which means that nothing was stored, would
        // be untrue. Ask for a retry instead. The retry is refused before it stores anything.
        batch.refuse_whole().map_err(|error| Error::Busy(error.to_string()))?;
        Ok(Ingested { stored: known + new, rejected: batch.into_rejected() })
    }

    async fn register_all(&self, owner: &Id, groups: Vec<DeviceReadings>, deadline: Instant) -> Registered {
        let register = |group: DeviceReadings| async move {
            let outcome = match Instant::now() < deadline {
                true => self.register(owner, &group.id).await,
                false => Err(out_of_time()),
            };
            (outcome, group)
        };
        let mut outcomes = stream::iter(groups).map(register).buffer_unordered(CONCURRENT_DEVICES);
        let mut registered = Registered::default();
        while let Some((outcome, group)) = outcomes.next().await {
            match outcome {
                Ok((device, _)) => registered.admitted.push((device, group)),
                Err(error @ (Error::Taken(_) | Error::BeingDeleted(_))) => {
                    registered.lost.push((error, group))
                }
                Err(error) => _ = registered.failure.get_or_insert(error),
            }
        }
        registered
    }

    /// Returns the number of distinct readings. It fails only once every device has had its turn.
    async fn append_all(&self, groups: Vec<(Device, DeviceReadings)>, deadline: Instant) -> Result<usize> {
        let (now, is_alone) = (self.now(), groups.len() == 1);
        let appends = groups.into_iter().map(|(device, it)| Append { device, packs: pack(it.readings, now) });
        let (quiet, busy): (Vec<_>, Vec<_>) =
            appends.partition(|it| !is_alone && it.packs.len() <= MOST_QUIET_PACKS);
        let stored = quiet.iter().chain(&busy).flat_map(|it| &it.packs).map(Pack::count).sum();

        let together =
            async { self.append_each(self.append_together(quiet, deadline).await?, deadline).await };
        let (quiet, busy) = futures::join!(together, self.append_each(busy, deadline));
        quiet.and(busy).map(|()| stored)
    }

    async fn append_each(&self, appends: Vec<Append>, deadline: Instant) -> Result<()> {
        let store = |Append { device, packs }| async move {
            if Instant::now() < deadline {
                self.store_packs(&device, packs, deadline).await
            } else {
                Err(out_of_time())
            }
        };
        let outcomes = stream::iter(appends).map(store).buffer_unordered(CONCURRENT_DEVICES);
        outcomes.fold(Ok(()), |first, next| std::future::ready(first.and(next))).await
    }
}

fn out_of_time() -> Error {
    Error::Busy("not every device could be stored in time; send the request again".into())
}

fn refuse(batch: &mut FleetBatch, group: &DeviceReadings, fault: Fault) {
    let (id, has_prefix) = (&group.id, batch.is_named_by_key());
    let cause = match fault {
        Fault::BeingDeleted => format!("{id} is still being deleted"),
        Fault::NotYours if has_prefix => {
            format!("{id} belongs to another user; use a key with a prefix of your own")
        }
        Fault::NotYours => format!("{id} belongs to another user"),
        _ => format!("{id} is not registered; register it, or use a key whose register setting is on"),
    };
    batch.reject(group, fault, &cause);
}
