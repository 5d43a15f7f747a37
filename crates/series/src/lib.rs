//! Readings, and what is done with them apart from any store. It knows neither DynamoDB nor S3.
//!
//! - A reading belongs to a [`Series`], which is a set of tags. It is added beside the others of its instant, or
//!   replaces their values: see [`Mode`]. Readings sort by their [`Position`].
//! - Where devices are stored together, each reading has its device's [`Member`] number.
//! - A [`Merge`] of any sources gives a range's readings in order, each once.
//! - A [`Pack`] holds some readings of one day in a few bytes each, and damage to it is an error.
//! - A [`Rollup`] holds a [`Stretch`] of each series' fields for each quarter hour, and those add up to any longer time.
//! - A [`Calendar`] says where a summary's buckets start, and a [`Tombstone`] which readings no longer count.

mod aggregate;
mod calendar;
mod combine;
mod fields;
mod member;
mod merge;
mod number;
mod pack;
mod part;
mod position;
mod reading;
mod rollup;
mod selection;
mod series;
mod stretch;
mod sum;
mod tombstone;
mod unread;
mod values;
mod window;

pub use aggregate::Aggregate;
pub use calendar::{Calendar, Every, first_instant_of};
pub use combine::{Mode, sort_and_combine};
pub use fields::Fields;
pub use member::{Member, Members};
pub use merge::{Merge, Pace, Turn};
pub use number::{Number, Point};
pub use pack::{Class, Damaged, Pack, inflate};
pub use part::Part;
pub use position::{EARLIEST, Position, day_ends, utc_day};
pub use reading::{Reading, by_member, runs};
pub use rollup::{Cell, Column, Rollup, Rollups, UnusableFigures, bucket_of};
pub use selection::Selection;
pub use series::{Series, SeriesCache, Shape};
pub use stretch::{LONGEST_GAP, Stretch};
pub use sum::Sum;
pub use tombstone::{Bounds, Tombstone, Tombstones};
pub use unread::{Encoded, Unread};
pub use values::{
    AllValues, EXACT_AS_DOUBLE, Field, Names, Stamp, Value, Values, leading_u64, measurement_of,
    stated_measurement,
};
pub use window::Window;
