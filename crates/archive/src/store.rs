//! Writes, lists and deletes a day's objects.

use evenkeel_series::{leading_u64, runs, sort_and_drop_copies};
use sha2::{Digest, Sha256};

use crate::encode::encode;
use crate::name::Origin;
use crate::{Bucket, Day, Error, Object, Reading, Result, utc_day};

/// Keeps every archived object well within one compaction step.
const MAX_ARCHIVED_WEIGHT: usize = 8 << 20;

/// The readings in one bucket. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Archive {
    pub(crate) bucket: Bucket,
}

impl Archive {
    pub fn new(bucket: Bucket) -> Self {
        Self { bucket }
    }

    /// Stores readings, in one object for each day unless they are very many. Safe to repeat.
    pub async fn write(&self, device: &str, registration: u64, mut readings: Vec<Reading>) -> Result<()> {
        sort_and_drop_copies(&mut readings);
        let days = readings.chunk_by(|a, b| utc_day(a.time()) == utc_day(b.time()));
        for readings in days.flat_map(|day| runs(day, MAX_ARCHIVED_WEIGHT)).collect::<Vec<_>>() {
            let mut hash = Sha256::new();
            for position in readings.iter().map(Reading::position) {
                hash.update(position.time.as_nanosecond().to_be_bytes());
                hash.update(position.digest.to_be_bytes());
            }
            let day = Day { registration, date: utc_day(readings[0].time()) };
            self.put(device, day, readings, Origin::Archived(leading_u64(&hash.finalize()))).await?;
        }
        Ok(())
    }

    pub(crate) async fn put(
        &self,
        device: &str,
        day: Day,
        readings: &[Reading],
        origin: Origin,
    ) -> Result<()> {
        let Some(object) = Object::holding(day, readings, origin) else { return Ok(()) };
        let bytes = encode(device, readings).map_err(Error::corrupt)?;
        self.bucket.put(&object.key(), "application/vnd.apache.parquet", bytes).await
    }

    /// The day's objects, by their first reading. Other files in its folder are passed over.
    pub async fn list(&self, day: Day) -> Result<Vec<Object>> {
        Ok(self.list_with_sizes(day).await?.into_iter().map(|(object, _)| object).collect())
    }

    pub(crate) async fn list_with_sizes(&self, day: Day) -> Result<Vec<(Object, i64)>> {
        let folder = day.folder();
        let parse = |key: String, size| Some((Object::parse(day, key.strip_prefix(&folder)?)?, size));
        let mut objects = self.bucket.list_with(&folder, Some("/"), parse).await?;
        objects.sort();
        Ok(objects)
    }

    pub async fn delete(&self, objects: &[Object]) -> Result<()> {
        self.bucket.delete(&objects.iter().map(Object::key).collect::<Vec<_>>()).await
    }

    pub async fn delete_day(&self, day: Day) -> Result<()> {
        self.delete(&self.list(day).await?).await
    }
}
