//! Chooses which of a day's small objects to merge, one step of bounded size at a time.

use crate::Object;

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
    /// `weight` is in [`Reading::weight`](evenkeel_series::Reading::weight)'s bytes.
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
