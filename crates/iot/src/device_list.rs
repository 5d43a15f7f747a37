//! A user's devices, chosen by their tags or their silence.
//!
//! Nothing is kept up to date for this: a device's readings are looked at when the list is asked for. So the
//! list is exact, and costs writers nothing.

use std::collections::VecDeque;
use std::time::Duration;

use evenkeel_series::{Fields, Reading, Window};
use evenkeel_table::{CursorScope, Entity, Fetched, Id, KeyPart, Page, PageRequest, Reader};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::device_tags::TagsItem;
use crate::instant::EARLIEST;
use crate::read::{PAGE_BYTES, json_cost};
use crate::settings::later;
use crate::{Device, DeviceTags, Iot, Range, Result};

const CONCURRENT_DEVICES: usize = 32;
/// How many devices are looked at between two looks at the page's budgets. Those past its end are looked at in vain.
const FEWEST_IN_A_ROUND: usize = 8;
const MOST_IN_A_ROUND: usize = 128;
/// More than the JSON of a device takes, without its tags and its reading's values.
const DEVICE_BYTES: usize = 1_000;

/// Which devices to list, and what to say of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeviceFilter {
    /// Names and texts. A device must have all of them.
    pub tags: Vec<(String, String)>,
    /// Only devices that have no reading timed within this of now. One stray reading that is
    /// further ahead does not hide a device that has stopped since.
    pub silent_for: Option<Duration>,
    pub with_latest: bool,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListedDevice {
    pub device: Device,
    pub tags: DeviceTags,
    /// `None` also where it was not asked for.
    pub latest: Option<Reading>,
}

#[derive(Debug, Entity)]
enum OwnedItem {
    Device(Device),
    Tags(TagsItem),
}

/// Reads the index of owners, and joins each device to its tags. The two share a sort key, in either order.
struct OwnedDevices {
    reader: Reader<OwnedItem>,
    /// The rows of the last id so far, which may have one more.
    unfinished: Vec<Fetched<OwnedItem>>,
    ready: VecDeque<ListedDevice>,
    devices_read: usize,
}

impl OwnedDevices {
    fn is_done(&self) -> bool {
        self.ready.is_empty() && self.reader.is_done()
    }

    /// Makes some devices ready, if there are none. Its fetches start at `wanted`, and grow.
    async fn fill(&mut self, wanted: usize) -> Result<()> {
        while self.ready.is_empty() && !self.reader.is_done() {
            let mut rows = std::mem::take(&mut self.unfinished);
            rows.append(&mut self.reader.fetch(2 + wanted.max(self.devices_read.min(1_000))).await?);
            if let Some(last) = rows.last().filter(|_| !self.reader.is_done()).map(|row| row.sort_key.clone())
            {
                self.unfinished = rows.split_off(rows.partition_point(|row| row.sort_key < last));
            }
            for rows in rows.chunk_by_mut(|a, b| a.sort_key == b.sort_key) {
                let (mut device, mut tags) = (None, None);
                for item in rows.iter_mut().filter_map(|row| row.entity.take()) {
                    match item {
                        OwnedItem::Device(found) => device = Some(found),
                        OwnedItem::Tags(found) => tags = Some(found),
                    }
                }
                self.ready.extend(device.map(|device| {
                    let tags = tags.map(|tags| tags.tags_for(&device)).unwrap_or_default();
                    ListedDevice { device, tags, latest: None }
                }));
            }
            self.devices_read += self.ready.len();
        }
        Ok(())
    }
}

impl DeviceFilter {
    fn scope(&self, owner: &Id) -> CursorScope {
        if self.tags.is_empty() && self.silent_for.is_none() {
            return Device::owned_by(owner).scope();
        }
        let silence = format!("{:?}", self.silent_for.map(|it| it.as_nanos()));
        let mut identity: Vec<&dyn KeyPart> = vec![&"devices", owner, &silence];
        identity.extend(self.tags.iter().flat_map(|(name, text)| [name as &dyn KeyPart, text]));
        CursorScope::new(&identity)
    }

    /// A cursor is the last id, and these notes: the time that a search for silence counts from.
    fn notes(&self, now: Timestamp) -> Vec<String> {
        Vec::from_iter(self.silent_for.map(|_| now.to_string()))
    }
}

impl Iot {
    /// One page, by id. The search ends at the work budget or the deadline, so a page can be short or empty,
    /// and have a cursor.
    pub async fn list_devices(
        &self,
        owner: &Id,
        filter: &DeviceFilter,
        page: &PageRequest,
        deadline: Instant,
    ) -> Result<Page<ListedDevice>> {
        let (scope, mut query, mut now) =
            (filter.scope(owner), Device::owned_by(owner).collection(), self.now());
        if let Some((after, notes)) = scope.open::<(Id, Vec<String>)>(page)? {
            query = query.after_key(after.as_str());
            now = notes.first().and_then(|time| time.parse().ok()).unwrap_or(now);
        }
        let (unfinished, ready) = Default::default();
        let mut owned =
            OwnedDevices { reader: self.control.reader(query), unfinished, ready, devices_read: 0 };
        let (mut items, mut bytes, mut passed_over, mut last) = (Vec::new(), 0, 0, None::<Device>);
        let is_whole = 'page: loop {
            let missing = page.limit - items.len();
            owned.fill(missing).await?;
            let size = missing.clamp(FEWEST_IN_A_ROUND, MOST_IN_A_ROUND).min(owned.ready.len());
            let round = Vec::from_iter(owned.ready.drain(..size).map(|it| self.look_at(it, filter, now)));
            let round: Vec<_> = stream::iter(round).buffered(CONCURRENT_DEVICES).try_collect().await?;
            for (listed, is_wanted) in round {
                if is_wanted {
                    let values = listed.latest.as_ref().map(Reading::values);
                    bytes += DEVICE_BYTES + json_cost(&(&listed.tags, values));
                    if items.len() == page.limit || bytes > PAGE_BYTES {
                        break 'page false;
                    }
                }
                last = Some(listed.device.clone());
                passed_over += usize::from(!is_wanted);
                items.extend(is_wanted.then_some(listed));
            }
            let is_spent = passed_over >= PageRequest::WORK_BUDGET || Instant::now() >= deadline;
            if owned.is_done() || items.len() == page.limit || is_spent {
                break owned.is_done();
            }
        };
        let next = last.filter(|_| !is_whole).map(|last| scope.seal(&(&last.id, filter.notes(now))));
        Ok(Page { items, next })
    }

    /// The device with all that was asked for, and whether the filter lets it through.
    async fn look_at(
        &self,
        mut listed: ListedDevice,
        filter: &DeviceFilter,
        now: Timestamp,
    ) -> Result<(ListedDevice, bool)> {
        if !filter.tags.iter().all(|(name, text)| listed.tags.get(name) == Some(text)) {
            return Ok((listed, false));
        }
        // Boxed, because these futures are large, and most lists need neither.
        if let Some(length) = filter.silent_for {
            let from = now.checked_sub(length).ok().filter(|from| *from > EARLIEST);
            let window = Window::new(from, Some(later(now, length)), true);
            if Box::pin(self.has_reading_in(&listed.device, window)).await? {
                return Ok((listed, false));
            }
        }
        if filter.with_latest {
            listed.latest =
                Box::pin(self.latest(&listed.device, Range::default(), &Fields::ALL, Instant::now())).await?;
        }
        Ok((listed, true))
    }
}
