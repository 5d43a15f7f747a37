//! Devices and their time series, over DynamoDB and the S3 archive.
//!
//! - A reading is identified by its device, its instant and its values, so a resend changes nothing.
//! - Readings are written to DynamoDB in **packs**, items that each hold a compressed batch. A read merges
//!   the two **tiers**, DynamoDB and S3, and returns each reading once, in order.
//! - A finished UTC day is **sealed**: it is copied to S3 before TTL removes any of it, and is then read from
//!   there alone. The compactor does this. Comments here call it "the job".
//! - A deleted range is hidden at once and removed soon. What is sent afterwards stays.
//! - Everything stored for a device carries its **registration**, a random number that is new each time the
//!   id is registered. So a deleted device's data never reaches the id's next owner.
//!
//! Much of the safety rests on the **grace period**, a setting that is longer than any request or function
//! runs. One grace period after a change, nothing that started before the change can still be running.

#[path = "../../store/src/maintenance/archiver.rs"]
mod archiver;
#[path = "../../store/src/maintenance/compactor/mod.rs"]
mod compactor;
#[path = "../../store/src/manifest/list.rs"]
mod day;
#[path = "../../store/src/manifest/days.rs"]
mod day_items;
#[path = "../../store/src/manifest/tombstones.rs"]
mod deletion;
mod device;
mod device_list;
mod device_tags;
#[path = "../../store/src/error.rs"]
mod error;
mod fleet;
#[path = "../../store/src/hex64.rs"]
mod hex64;
#[path = "../../store/src/writer/mod.rs"]
mod ingest;
#[path = "../../store/src/data/item.rs"]
mod item;
#[path = "../../store/src/manifest/openings.rs"]
mod openings;
#[path = "../../store/src/data/select.rs"]
mod partition;
#[path = "../../store/src/maintenance/purger.rs"]
mod purge;
#[path = "../../query/src/readings.rs"]
mod read;
#[path = "../../store/src/old_formats/rows.rs"]
mod reading_item;
#[path = "../../store/src/maintenance/rebuild/mod.rs"]
mod rebuild;
#[path = "../../store/src/reader/scan.rs"]
mod scan;
mod secret;
#[path = "../../store/src/settings.rs"]
mod settings;
#[path = "../../store/src/reader/mod.rs"]
mod silence;
#[path = "../../store/src/reader/snapshot.rs"]
mod snapshot;
mod store;
#[path = "../../query/src/summary/mod.rs"]
mod summary;
#[path = "../../store/src/old_formats/marks.rs"]
mod unlisted;
#[path = "../../store/src/old_formats/upgrade.rs"]
mod upgrade;
mod write_key;

pub use device::{Device, DeviceKey};
pub use device_list::{DeviceFilter, ListedDevice};
pub use device_tags::DeviceTags;
pub use error::{Error, Result};
pub use fleet::Ingested;
pub use item::{DataItem, PackItem};
pub use read::Range;
pub use reading_item::{DataTable, ReadingItem};
pub use rebuild::Rebuilt;
pub use settings::Settings;
pub use store::Iot;
pub use summary::{Summary, parse_calendar};
pub use upgrade::Upgraded;
pub use write_key::{KeySettings, WriteKey, WriteKeySecret};
