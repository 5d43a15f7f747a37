//! Merges a day's small objects, one step of bounded size at a time.

use evenkeel_series::sort_and_drop_copies;
use futures::{StreamExt, TryStreamExt, stream};

use crate::object::Opened;
use crate::{Archive, Error, Lineage, Listed, Object, ObjectWriter, Result};

const CONCURRENT_GETS: usize = 8;

/// The most that one step reads, which bounds its memory and time.
#[derive(Clone, Copy, Debug)]
pub struct CompactionLimits {
    weight: usize,
    objects: usize,
}

impl Default for CompactionLimits {
    fn default() -> Self {
        Self::new(64 << 20, 256)
    }
}

impl CompactionLimits {
    /// `weight` is in [`Reading::weight`](crate::Reading::weight)'s bytes.
    pub fn new(weight: usize, objects: usize) -> Self {
        Self { weight, objects: objects.max(2) }
    }

    /// The most that a step's readings weigh, and so the size that merged objects come to.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// The objects to merge next, out of a day's listing, if any.
    ///
    /// A day is `settled` once no more objects are expected. Until then only a full step is returned, because
    /// the result of a smaller one would soon have to be merged again.
    pub fn next_step(&self, objects: &[Object], settled: bool) -> Option<Vec<Object>> {
        let (mut step, mut weight) = (Vec::new(), 0);
        for object in objects.iter().filter(|object| object.weight() <= self.weight / 2) {
            weight += object.weight();
            if weight > self.weight || step.len() == self.objects {
                return Some(step);
            }
            step.push(*object);
        }
        (settled && step.len() > 1).then_some(step)
    }
}

impl Archive {
    /// Writes the readings of `inputs`, all of one day and one generation, as one object. Safe to repeat.
    ///
    /// The inputs stay. Delete them only when no reader can still be using a listing from before.
    pub async fn compact(&self, device: &str, inputs: &[Object]) -> Result<()> {
        let Some(day) = inputs.first().map(|input| input.day) else { return Ok(()) };
        let open = |&object| Opened::whole(&self.bucket, Listed::seen(object, 0));
        let opens: Vec<_> = inputs.iter().map(open).collect();
        let mut opened = stream::iter(opens).buffer_unordered(CONCURRENT_GETS);
        let (mut readings, mut generation) = (Vec::new(), None);
        while let Some(object) = opened.try_next().await? {
            let own = object.generation()?;
            if *generation.get_or_insert(own) != own {
                return Err(Error::Refused("readings were deleted between these objects".into()));
            }
            for group in object.row_groups() {
                readings.extend(object.readings(group, |times| 0..times.len())?);
            }
        }
        sort_and_drop_copies(&mut readings);
        let mut writer = ObjectWriter::new(device, day)?;
        writer.add(&readings)?;
        let replaces = inputs.iter().map(Object::name).collect();
        let lineage = Lineage { replaces, ..Lineage::new(0, generation.unwrap_or(0)) };
        self.put(writer, &lineage, None).await.map(drop)
    }
}
