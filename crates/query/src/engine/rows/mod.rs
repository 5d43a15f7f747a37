//! The rows of one page, while they are made. A **row** is a bucket and the tags that an answer shows.
//!
//! Series add to them in any order. Only those that can still be on the page are kept, and they say which readings are
//! still needed. So memory follows the page, and so does most of the work.

mod filled;
mod sparse;

use std::sync::Arc;

use evenkeel_series::Series;
use evenkeel_store::{Error, Result};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::filled::Filled;
pub(crate) use self::sparse::Sparse;
use super::{Figures, Question};
use crate::lanes::Period;

/// How much of its tags a row is sorted by. A cursor must have room for that.
const SORTED_CHARS: usize = 100;
const MOST_DIFFERENT_VALUES: usize = 8_000_000;
/// The most entries in the distributions of a page, at 16 bytes each.
const MOST_ENTRIES: usize = 2 * MOST_DIFFERENT_VALUES;

/// A row's place within its bucket: its device if it has one, the start of its tags, and their hash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Rank(Arc<str>, Arc<str>, u64);

/// What a series is shown as.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Label {
    pub rank: Rank,
    pub series: Series,
    /// The most that its row counts towards a page's size, without its fields.
    pub bytes: usize,
}

/// Where a page starts: a bucket's start, and its first row if some were on the page before.
pub(crate) type Start = (Timestamp, Option<Rank>);

pub(crate) trait Rows: Serialize + DeserializeOwned + Send + Sync {
    type Item;

    fn new(question: &Question, start: Start, limit: usize) -> Self;

    /// Changes a field's figures, unless they cannot be on the page.
    fn change(
        &mut self,
        question: &Question,
        bucket: Timestamp,
        label: &Label,
        field: &Arc<str>,
        change: impl FnOnce(&mut Figures),
    );

    /// The readings that are still needed of a device whose rows [sort under](Question::sorts_under) this. Its start
    /// stays as it is, and its end can only come nearer.
    fn needed(&self, device: &str) -> Period;

    /// The buckets in which a value that only holds can be on the page.
    fn shown(&self) -> Period;

    /// Ends the page before this bucket, if that leaves it a row. Returns whether it did.
    fn end_before(&mut self, bucket: Timestamp) -> bool;

    /// Fails if not even one row can be given.
    fn check(&self) -> Result<()>;

    /// At most `limit` items, and where the next page starts.
    fn finish(self, question: &Question, limit: usize) -> (Vec<Self::Item>, Option<Start>);
}

/// What some rows take of a page's limits.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Size {
    bytes: usize,
    entries: usize,
}

impl Rank {
    pub fn new(device: &str, series: &Series) -> Self {
        let text = series.tags().flat_map(|(name, text)| [name, "\t", text, "\t"]).flat_map(str::chars);
        Self(device.into(), String::from_iter(text.take(SORTED_CHARS)).into(), series.hash())
    }

    fn device(&self) -> &str {
        &self.0
    }
}

impl Size {
    /// Makes the change, and counts what it adds or takes away.
    fn changing(&mut self, figures: &mut Figures, change: impl FnOnce(&mut Figures)) {
        *self = *self - Self::of(figures);
        change(figures);
        *self = *self + Self::of(figures);
    }

    fn of(figures: &Figures) -> Self {
        Self { bytes: figures.text_bytes(), entries: figures.distribution.len() }
    }

    fn check(self) -> Result<()> {
        let cause = if self.bytes > crate::PAGE_BYTES {
            "field: one item has more fields than fit in 4 MB; name some of them, or use a shorter every or range".into()
        } else if self.entries > MOST_ENTRIES {
            format!(
                "stat: a percentile is of over {MOST_DIFFERENT_VALUES} different values; use a shorter every, or fewer series or fields"
            )
        } else {
            return Ok(());
        };
        Err(Error::Invalid(cause))
    }
}

impl std::ops::Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, entries: self.entries + other.entries }
    }
}

impl std::ops::Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { bytes: self.bytes - other.bytes, entries: self.entries - other.entries }
    }
}
