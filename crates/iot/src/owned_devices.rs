//! Reads the index of owners, and joins each device to its tags. The two share a sort key, in either order.

use std::collections::VecDeque;

use evenkeel_shard::ShardTable;
use evenkeel_store::{Error, Result};
use evenkeel_table::{Entity, Fetched, Id, Reader, Table};

use crate::device_tags::TagsItem;
use crate::{Device, DeviceTags};

pub(crate) struct OwnedDevice {
    pub device: Device,
    pub tags: DeviceTags,
}

/// A device, or its id and the damage to its record or its tags.
pub(crate) type Owned = Result<OwnedDevice, (Id, Error)>;

#[derive(Debug, Entity)]
enum OwnedItem {
    Device(Device),
    Tags(TagsItem),
}

/// An item, or the damage to it.
type Read = evenkeel_table::Result<OwnedItem>;

pub(crate) struct OwnedDevices {
    reader: Reader<Read>,
    /// The rows of the last id so far, which may have one more.
    unfinished: Vec<Fetched<Read>>,
    ready: VecDeque<Owned>,
    devices_read: usize,
}

impl OwnedDevices {
    pub fn new(table: &Table<ShardTable>, owner: &Id, after: Option<&Id>) -> Self {
        let mut query = Device::owned_by(owner).collection::<OwnedItem>();
        if let Some(after) = after {
            query = query.after_key(after.as_str());
        }
        Self {
            reader: table.reader(query.project()),
            unfinished: Vec::new(),
            ready: VecDeque::new(),
            devices_read: 0,
        }
    }

    pub fn is_done(&self) -> bool {
        self.ready.is_empty() && self.reader.is_done()
    }

    /// Up to `most` more, by id. Its fetches start at `wanted`, and grow.
    pub async fn take(&mut self, wanted: usize, most: usize) -> Result<Vec<Owned>> {
        while self.ready.is_empty() && !self.reader.is_done() {
            let mut rows = std::mem::take(&mut self.unfinished);
            rows.append(&mut self.reader.fetch(2 + wanted.max(self.devices_read.min(1_000))).await?);
            if let Some(last) = rows.last().filter(|_| !self.reader.is_done()).map(|row| row.sort_key.clone())
            {
                self.unfinished = rows.split_off(rows.partition_point(|row| row.sort_key < last));
            }
            for rows in rows.chunk_by_mut(|a, b| a.sort_key == b.sort_key) {
                self.ready.extend(joined(rows)?);
            }
            self.devices_read += self.ready.len();
        }
        Ok(self.ready.drain(..most.min(self.ready.len())).collect())
    }
}

/// `None` if the rows, which are all of one id, hold no device.
fn joined(rows: &mut [Fetched<Read>]) -> Result<Option<Owned>> {
    let (mut device, mut tags) = (None, None);
    for row in rows {
        match row.entity.take() {
            Some(Ok(OwnedItem::Device(found))) => device = Some(found),
            Some(Ok(OwnedItem::Tags(found))) => tags = Some(found),
            Some(Err(damage)) => {
                let Ok(id) = row.sort_key.parse() else { return Err(damage.into()) };
                return Ok(Some(Err((id, damage.into()))));
            }
            None => {}
        }
    }
    Ok(device.map(|device| {
        Ok(OwnedDevice { tags: tags.map(|tags| tags.tags_for(&device)).unwrap_or_default(), device })
    }))
}
