//! Whether a device has any reading in a window. Any one will do, so it costs less than finding the latest.

use evenkeel_series::{Selection, Window};

use crate::deletion::GenerationRecord;
use crate::read::MAX_WEIGHT;
use crate::stretch::Ask;
use crate::survey::ArchivedDay;
use crate::{Device, Iot, Result};

impl Iot {
    pub(crate) async fn has_reading_in(&self, device: &Device, window: Window) -> Result<bool> {
        let layout = self.shards.layout(device.id.as_str()).await?;
        let deletions = GenerationRecord::of(device, &layout)?.deletions();
        let selection = || Selection::new(window, 1, MAX_WEIGHT).without(deletions.clone());
        // DynamoDB goes first. In the other order, a reading that moved to S3 between the two reads would be
        // missed.
        if self.stores_any(device, &layout, &deletions, selection).await? {
            return Ok(true);
        }
        let mut ask = Ask { window, after: None, count: 1, weight: MAX_WEIGHT };
        loop {
            let read = || async {
                let more_days = |days: &[ArchivedDay]| if days.is_empty() { 2 } else { 0 };
                let mut survey = self.survey_with(device, layout.clone(), ask.rest(), more_days).await?;
                survey.layout = None;
                self.stretch(device, &survey, &Vec::from_iter(&survey.days), ask).await
            };
            let stretch = self.with_fresh_lists(read).await?;
            if !stretch.readings.is_empty() || stretch.end.is_none() {
                return Ok(!stretch.readings.is_empty());
            }
            ask.after = stretch.end;
        }
    }
}
