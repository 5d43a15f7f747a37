//! Makes the SHARD table agree with the bucket and the DATA table again, after a table was restored or lost.

mod day;

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_archive::{Damage, Day};
use evenkeel_table::{Id, PageRequest};
use futures::{StreamExt, stream};
use jiff::civil::Date;

use self::day::Depth;
use crate::day::DayList;
use crate::hex64::Hex64;
use crate::{DataItem, Device, DeviceKey, Error, Iot, Result};

const CONCURRENT_DAYS: usize = 16;
const ITEMS_PER_SCAN: usize = 1_000;

/// What a rebuild did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Rebuilt {
    /// The devices that had no record. Each needs a new key.
    pub devices: Vec<Id>,
    /// How many days' records were changed.
    pub days: usize,
    /// What could not be put right. Readings may be missing or unreadable until it is.
    pub problems: BTreeSet<String>,
}

/// A rebuild in progress.
struct Rebuild<'a> {
    iot: &'a Iot,
    owner: Option<&'a Id>,
    /// By registration. `None` is one whose readings are passed over.
    devices: BTreeMap<u64, Option<Device>>,
    done: Rebuilt,
}

impl Iot {
    /// Lists the whole bucket and scans the DATA table, and makes all that they hold readable. Devices that
    /// have no record are given to `owner`. It is safe to repeat.
    pub async fn rebuild(&self, owner: Option<&Id>) -> Result<Rebuilt> {
        let mut rebuild = Rebuild { iot: self, owner, devices: BTreeMap::new(), done: Rebuilt::default() };
        rebuild.archived_days().await?;
        rebuild.stored_items().await?;
        Ok(rebuild.done)
    }

    /// Reads all of one day's objects, and rebuilds its record. Returns `None` if that was right already. A
    /// missing or damaged object is an error. With `accepts_loss` it is dropped instead, so that the rest of the
    /// day can be read and sealed again, and its name is returned.
    pub async fn rebuild_day(
        &self,
        device: &Device,
        date: Date,
        accepts_loss: bool,
    ) -> Result<Option<Vec<String>>> {
        self.relist(device, device.day(date), if accepts_loss { Depth::AcceptLoss } else { Depth::Contents })
            .await
    }
}

impl Rebuild<'_> {
    async fn archived_days(&mut self) -> Result<()> {
        let (iot, mut after) = (self.iot, None);
        loop {
            let days = iot.archive.days_after(after).await?;
            let Some(&last) = days.last() else { return Ok(()) };
            let mut jobs = Vec::new();
            for day in days {
                let device = self.device_of(day).await;
                if let Some(device) = self.noting_damage(device)?.flatten() {
                    jobs.push(async move { iot.relist(&device, day, Depth::Names).await });
                }
            }
            for outcome in stream::iter(jobs).buffer_unordered(CONCURRENT_DAYS).collect::<Vec<_>>().await {
                self.done.days += usize::from(self.noting_damage(outcome)?.flatten().is_some());
            }
            after = Some(last);
        }
    }

    /// Registers each item's source, and opens its day.
    async fn stored_items(&mut self) -> Result<()> {
        let (iot, mut cursor) = (self.iot, None);
        loop {
            let page = iot.data.scan::<DataItem>(&PageRequest::new(ITEMS_PER_SCAN, cursor)).await?;
            for items in page.items.chunk_by(|a, b| a.device() == b.device()) {
                let outcome = self.items_of_one_device(items).await;
                self.noting_damage(outcome)?;
            }
            let Some(next) = page.next else { return Ok(()) };
            cursor = Some(next);
        }
    }

    async fn items_of_one_device(&mut self, items: &[DataItem]) -> Result<()> {
        let (iot, (id, registration)) = (self.iot, items[0].device());
        let Some(device) = self.device(&id, registration).await? else { return Ok(()) };
        iot.catch_up_with(&device, &Vec::from_iter(items.iter().map(DataItem::bounds))).await?;
        iot.shards.register(id.as_str(), &Vec::from_iter(items.iter().map(DataItem::place))).await?;
        let mut dates = Vec::from_iter(items.iter().map(|item| item.place().2));
        dates.dedup();
        // An earlier copy may have missed this partition. Forget the copies, or the archiver would drop these
        // packs when they expire, in the belief that they are in S3.
        for &date in &dates {
            let distrust = |stored: Option<DayList>| {
                Some(DayList { copies: Vec::new(), ..stored.filter(|it| !it.copies.is_empty())? })
            };
            iot.control.modify(DayList::key(&id, registration, date), distrust).await?;
        }
        iot.open_days(&id, &Vec::from_iter(dates.iter().map(|date| *date..=*date)), iot.now()).await
    }

    /// A path holds no device id, so that is read from one of the day's objects.
    async fn device_of(&mut self, day: Day) -> Result<Option<Device>> {
        if let Some(known) = self.devices.get(&day.registration) {
            return Ok(known.clone());
        }
        let mut damage = None;
        for listed in self.iot.archive.list_folder(day).await? {
            match self.iot.archive.device_of(listed).await.map_err(Error::from) {
                Ok(id) => {
                    let id =
                        id.parse().map_err(|_| Damage::new(listed.object(), "it names no valid device"))?;
                    return self.device(&id, Hex64(day.registration)).await;
                }
                Err(error) if error.is_damage() || error.is_gone() => damage = Some(error),
                Err(error) => return Err(error),
            }
        }
        damage.map_or(Ok(None), Err)
    }

    async fn device(&mut self, id: &Id, registration: Hex64) -> Result<Option<Device>> {
        if let Some(known) = self.devices.get(&registration.0) {
            return Ok(known.clone());
        }
        let (control, mut problem) = (&self.iot.control, None);
        let device = match (control.get(Device::key(id)).await?, self.owner) {
            (Some(device), _) if device.registration == registration => Some(device).filter(Device::is_live),
            (Some(_), _) => {
                problem = Some("belong to an earlier registration of that id; delete the new one first");
                None
            }
            (None, Some(owner)) => {
                let key = DeviceKey::new(&control.ambient().random);
                let mut device = Device::new(id, owner, registration, &key, self.iot.now());
                control.save(&mut device).await?;
                self.done.devices.push(id.clone());
                Some(device)
            }
            (None, None) => {
                problem = Some("have no device; name an owner to register it again");
                None
            }
        };
        self.done.problems.extend(problem.map(|problem| format!("the readings of {id} {problem}")));
        Ok(self.devices.entry(registration.0).or_insert(device).clone())
    }

    /// One bad day or device is reported, and does not stop the others.
    fn noting_damage<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(damage) if damage.is_damage() => {
                self.done.problems.insert(damage.to_string());
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}
