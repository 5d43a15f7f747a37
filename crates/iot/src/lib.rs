//! Devices and their time series, over DynamoDB and the S3 archive.
//!
//! - A reading is its device, its instant and its values, so a resend changes nothing.
//! - A read returns both tiers' readings together, in order, each once.
//! - Everything stored for a device carries its registration, so nothing reaches the id's next owner.

mod archiver;
mod batch;
mod compactor;
mod day;
mod decimal;
mod device;
mod error;
mod ingest;
mod instant;
mod item;
mod partition;
mod purge;
mod read;
mod row;
mod store;
mod summary;
mod tag;

pub use batch::{Batch, Fault, Rejection};
pub use device::{Device, DeviceKey};
pub use error::{Error, Result};
pub use evenkeel_series::{Aggregate as FieldSummary, Reading, Value, Values};
pub use instant::parse_instant;
pub use item::{DataItem, PackItem};
pub use read::Range;
pub use row::{DataTable, Row};
pub use store::{Iot, Settings};
pub use summary::Summary;
