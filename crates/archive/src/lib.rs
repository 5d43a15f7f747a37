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
mod reading;
mod store;
mod values;
mod window;

pub use bucket::Bucket;
pub use compact::CompactionLimits;
pub use error::{Error, Result};
pub use name::{Day, Object};
pub use reading::{Position, Reading, utc_day};
pub use store::Archive;
pub use values::{Value, Values};
pub use window::{Selection, Window};
