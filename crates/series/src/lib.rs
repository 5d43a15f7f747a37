//! Readings, and what is done with them apart from any store. It knows neither DynamoDB nor S3.
//!
//! - A reading is identified by its instant and its values. Its [`Position`] is that instant and a hash of
//!   the values. Readings sort by position, and two with the same position are copies.
//! - A [`Merge`] of any sources gives a range's readings in order, each once.
//! - A [`Pack`] holds some readings of one day in a few bytes each, and damage to it is an error.
//! - A [`Rollup`] holds the [`Figures`] of each quarter hour, which add up to those of any longer time.
//! - A [`Calendar`] says where a summary's buckets start, and a [`Tombstone`] which readings no longer count.

mod aggregate;
mod calendar;
mod fields;
mod merge;
mod pack;
mod reading;
mod rollup;
mod selection;
mod sum;
mod tombstone;
mod values;
mod window;

pub use aggregate::Aggregate;
pub use calendar::{Calendar, Every, first_instant_of};
pub use fields::Fields;
pub use merge::{Merge, Pace, Turn};
pub use pack::{Class, Damaged, Pack};
pub use reading::{EARLIEST, Position, Reading, day_ends, runs, sort_and_drop_copies, utc_day};
pub use rollup::{DamagedFigures, Figures, Rollup, bucket_of};
pub use selection::{Pick, Selection};
pub use tombstone::{Bounds, Tombstone, Tombstones};
pub use values::{EXACT_AS_DOUBLE, Names, Value, Values, leading_u64};
pub use window::Window;
