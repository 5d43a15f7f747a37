//! Deleted ranges of time, and which stored readings they apply to.
//!
//! Clocks cannot tell whether a reading was sent before a deletion or after it. So each deletion raises its
//! device's **generation**, whatever is stored carries one, and a deletion applies only to lower ones.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Position, Reading};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deletion {
    /// The generation that it began.
    pub generation: u32,
    /// Inclusive.
    pub from: Timestamp,
    /// Exclusive.
    pub to: Timestamp,
}

/// Stored readings, as far as they are known without decoding them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holding {
    pub generation: u32,
    /// The earliest and the latest position that they can have.
    pub range: (Position, Position),
}

impl Deletion {
    /// Whether some of the readings may be deleted.
    pub fn touches(&self, Holding { generation, range: (first, last) }: Holding) -> bool {
        generation < self.generation && self.from <= last.time && first.time < self.to
    }

    /// Whether all of them are.
    pub fn covers(&self, Holding { generation, range: (first, last) }: Holding) -> bool {
        generation < self.generation && self.from <= first.time && last.time < self.to
    }
}

/// Any number of deletions. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct Deletions(Arc<[Deletion]>);

impl Deletions {
    pub fn touch(&self, holding: Holding) -> bool {
        self.0.iter().any(|deletion| deletion.touches(holding))
    }

    /// Whether one of them covers it.
    pub fn cover(&self, holding: Holding) -> bool {
        self.0.iter().any(|deletion| deletion.covers(holding))
    }

    /// Drops what is deleted from some of the holding's readings, which must be in order.
    pub fn apply(&self, holding: Holding, readings: &mut Vec<Reading>) {
        for deletion in self.0.iter().filter(|deletion| deletion.touches(holding)) {
            let [start, end] =
                [deletion.from, deletion.to].map(|time| readings.partition_point(|it| it.time() < time));
            readings.drain(start..end.max(start));
        }
    }
}

impl FromIterator<Deletion> for Deletions {
    fn from_iter<I: IntoIterator<Item = Deletion>>(deletions: I) -> Self {
        Self(deletions.into_iter().collect())
    }
}
