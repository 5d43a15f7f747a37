//! Stores a request's readings, of one device or of a gateway's many.

use evenkeel_formats::{Batch, DeviceReadings, Fault, FleetBatch, Rejection};
use evenkeel_series::{Mode, Reading};
use evenkeel_store::Error::Busy;
use evenkeel_store::{Append, Writer};
use evenkeel_table::Id;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use crate::{Device, DeviceTags, Devices, Error, Result, WriteKey};

const CONCURRENT_DEVICES: usize = 64;

pub struct Ingest {
    pub(crate) devices: Devices,
    pub(crate) writer: Writer,
}

/// What became of a [`FleetBatch`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Ingested {
    /// The number of distinct readings, all of which are now stored.
    pub stored: usize,
    /// In the order of the request.
    pub rejected: Vec<Rejection>,
}

/// The outcome of the registrations of a request.
#[derive(Default)]
struct Registrations {
    admitted: Vec<(Device, DeviceReadings)>,
    /// Someone else got there first.
    lost: Vec<(Error, DeviceReadings)>,
    failure: Option<Error>,
}

impl Ingest {
    /// Stores the batch's accepted readings, and returns how many distinct ones they are. After a
    /// failure some may be stored, and sending the batch again completes it.
    pub async fn device(
        &self,
        device: &Device,
        batch: Batch,
        mode: Mode,
        deadline: Instant,
    ) -> Result<usize> {
        Ok(self.writer.append(vec![self.append_to(device, batch.accepted, mode)], deadline).await?)
    }

    /// Stores the readings of the key's owner's devices, and registers unused ids if the key may. A reading of
    /// any other device is a bad one. After a failure some may be stored, and sending the batch again completes it.
    pub async fn fleet(&self, key: &WriteKey, mut batch: FleetBatch, deadline: Instant) -> Result<Ingested> {
        let (all_sent, mode) = (batch.take_devices(), batch.mode());
        let found =
            self.devices.recent_all(&Vec::from_iter(all_sent.iter().map(|it| &it.id)), &key.owner).await?;
        let (mut known, mut unused) = (Vec::new(), Vec::new());
        for (sent, device) in all_sent.into_iter().zip(found) {
            match device {
                Some(device) if !device.is_live() => refuse(&mut batch, &sent, Fault::BeingDeleted),
                Some(device) if device.owner != key.owner => refuse(&mut batch, &sent, Fault::NotYours),
                Some(device) => known.push((device, sent)),
                None if key.register && self.devices.may_register(key.by_operator) => unused.push(sent),
                None => refuse(&mut batch, &sent, Fault::Unregistered),
            }
        }
        batch.refuse_whole()?;

        let new = async {
            let Registrations { admitted, lost, failure } =
                self.register_all(&key.owner, unused, deadline).await;
            let stored = self.append(admitted, mode, deadline).await?;
            failure.map_or(Ok((stored, lost)), Err)
        };
        let (known, new) = futures::join!(self.append(known, mode, deadline), new);
        let (known, (new, lost)) = (known?, new?);
        for (error, sent) in lost {
            let fault = if matches!(error, Error::Taken(_)) { Fault::NotYours } else { Fault::BeingDeleted };
            refuse(&mut batch, &sent, fault);
        }
        // Other devices' readings are stored by now, so a refusal, which means that nothing was stored, would
        // be untrue. Ask for a retry instead. The retry is refused before it stores anything.
        batch.refuse_whole().map_err(|error| Busy(error.to_string()))?;
        Ok(Ingested { stored: known + new, rejected: batch.into_rejected() })
    }

    async fn register_all(
        &self,
        owner: &Id,
        all_sent: Vec<DeviceReadings>,
        deadline: Instant,
    ) -> Registrations {
        let register = |sent: DeviceReadings| async move {
            let outcome = match Instant::now() < deadline {
                true => {
                    self.devices
                        .register_new(owner, &sent.id, &DeviceTags::default(), &sent.naming_tags)
                        .await
                }
                false => Err(evenkeel_store::Error::out_of_time().into()),
            };
            (outcome, sent)
        };
        let mut outcomes = stream::iter(all_sent).map(register).buffer_unordered(CONCURRENT_DEVICES);
        let mut registered = Registrations::default();
        while let Some((outcome, sent)) = outcomes.next().await {
            match outcome {
                Ok((device, _)) => registered.admitted.push((device, sent)),
                Err(error @ (Error::Taken(_) | Error::BeingDeleted(_))) => {
                    registered.lost.push((error, sent))
                }
                Err(error) => _ = registered.failure.get_or_insert(error),
            }
        }
        registered
    }

    /// Also has each device remember the tags that named it. That takes a write only the first time.
    async fn append(
        &self,
        all: Vec<(Device, DeviceReadings)>,
        mode: Mode,
        deadline: Instant,
    ) -> Result<usize> {
        let (mut appends, mut newly_named) = (Vec::with_capacity(all.len()), Vec::new());
        for (device, DeviceReadings { readings, naming_tags, .. }) in all {
            appends.push(self.append_to(&device, readings, mode));
            newly_named
                .extend((!device.unknown_names(&naming_tags).is_empty()).then_some((device, naming_tags)));
        }
        let stored = self.writer.append(appends, deadline).await?;
        let remember = |(device, tags): (Device, Vec<_>)| async move {
            match Instant::now() < deadline {
                true => self.devices.remember_naming_tags(&device, &tags).await,
                false => Err(evenkeel_store::Error::out_of_time().into()),
            }
        };
        stream::iter(newly_named)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENT_DEVICES, remember)
            .await
            .map(|()| stored)
    }

    fn append_to(&self, device: &Device, readings: Vec<Reading>, mode: Mode) -> Append {
        Append::new(device.group(), device.version, readings, mode, self.devices.table.now())
    }
}

fn refuse(batch: &mut FleetBatch, sent: &DeviceReadings, fault: Fault) {
    let (id, has_prefix) = (&sent.id, batch.is_named_by_key());
    let cause = match fault {
        Fault::BeingDeleted => format!("{id} is still being deleted"),
        Fault::NotYours if has_prefix => {
            format!("{id} belongs to another user; use a key with a prefix of your own")
        }
        Fault::NotYours => format!("{id} belongs to another user"),
        _ => format!("{id} is not registered; register it, or use a key whose register setting is on"),
    };
    batch.reject(sent, fault, &cause);
}
