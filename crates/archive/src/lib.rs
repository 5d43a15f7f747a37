//! Readings as immutable Parquet objects in S3: write them, read a range, compact.
//!
//! - An object holds one registration's readings of one UTC day, in order, and names their range.
//! - A reading may be in several objects. Reads and compaction keep one copy.
//! - No user text becomes part of a path.

mod bucket;
mod compact;
mod decode;
mod encode;
mod error;
mod name;
mod object;
mod read;
mod store;

pub use bucket::Bucket;
pub use compact::CompactionLimits;
pub use error::{Error, Result};
pub use evenkeel_series::{Position, Reading, Selection, Value, Values, Window, utc_day};
pub use name::{Day, Object};
pub use store::Archive;
