//! Whether a device has any reading in a window. Any one will do, so it costs less than finding the latest.

use evenkeel_series::{Selection, Window};

use crate::deletion::GenerationItem;
use crate::read::MAX_WEIGHT;
use crate::scan::Scan;
use crate::snapshot::DaySnapshot;
use crate::{Device, Iot, Result};

impl Iot {
    pub(crate) async fn has_reading_in(&self, device: &Device, window: Window) -> Result<bool> {
        let layout = self.shards.layout(device.id.as_str()).await?;
        let tombstones = GenerationItem::of(device, &layout)?.tombstones();
        let selection = || Selection::new(window, 1, MAX_WEIGHT).without(tombstones.clone());
        // DynamoDB goes first. In the other order, a reading that moved to S3 between the two reads would be
        // missed.
        if self.stores_any(device, &layout, &tombstones, selection).await? {
            return Ok(true);
        }
        let mut scan = Scan { window, after: None, count: 1, weight: MAX_WEIGHT };
        loop {
            let read = || async {
                let more_days = |days: &[DaySnapshot]| if days.is_empty() { 2 } else { 0 };
                let mut snapshot = self.snapshot_with(device, layout.clone(), scan.rest(), more_days).await?;
                snapshot.layout = None;
                self.scan(device, &snapshot, &Vec::from_iter(&snapshot.days), scan).await
            };
            let chunk = self.retry_if_stale(read).await?;
            if !chunk.readings.is_empty() || chunk.end.is_none() {
                return Ok(!chunk.readings.is_empty());
            }
            scan.after = chunk.end;
        }
    }
}
