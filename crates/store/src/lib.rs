//! A **group**'s readings, in DynamoDB and S3. A group is what is stored together: a device, or up to 63 quiet ones,
//! its **members**. A device's [`Placement`] says which group has each of its days.
//!
//! ```text
//! Writer ── packs ──▶ DATA ── Compactor, Archiver ── objects ──▶ S3        Reader merges DATA and S3
//!    │                               │                                        │
//!    └────────────── Manifest, in SHARD: where readings are, and which are deleted
//! ```
//!
//! - Readings are written in **packs**, items that each hold a compressed batch. A resend adds nothing.
//! - A finished UTC day is **sealed**: it is copied to S3 before TTL removes any of it, and is then read from
//!   there alone.
//! - A **tombstone** hides a deleted range at once, and compaction removes it soon. What is sent afterwards stays.
//! - A member's days below its **floors** are dropped. Where only its readings are to go, their rollups stay in a **summary**.
//!
//! Much of the safety rests on the **grace period**, a setting that is longer than any request or function
//! runs. One grace period after a change, nothing that started before the change can still be running.

mod data;
mod error;
mod floors;
mod group;
mod hex64;
mod maintenance;
mod manifest;
mod old_formats;
mod placement;
mod reader;
mod settings;
pub mod tables;
mod writer;

use std::sync::Arc;

use evenkeel_archive::Archive;
use evenkeel_shard::ShardTable;
use evenkeel_table::Table;

pub use data::{DataItem, DataTable, PackItem};
pub use error::{Error, Result};
pub use floors::Floors;
pub use group::{GroupId, GroupName, Named, Registered, Registry};
pub use hex64::Hex64;
pub use maintenance::{Archiver, Compactor, Purger, Rebalancer, Rebuilder, Rebuilt, SeenMember};
pub use manifest::Manifest;
pub use old_formats::{ReadingItem, Upgraded, Upgrader};
pub use placement::{Membership, Placement, Stay};
pub use reader::{Chunk, DaySnapshot, Presence, Reader, Scan, Snapshot};
pub use settings::{Settings, later};
pub use writer::{Append, Writer};

/// The store's parts. Make them once for the process; clones share their caches.
pub struct Store {
    pub manifest: Manifest,
    pub writer: Writer,
    pub reader: Reader,
    pub archiver: Archiver,
    pub compactor: Compactor,
    pub rebalancer: Rebalancer,
    pub purger: Purger,
    pub rebuilder: Rebuilder,
    pub upgrader: Upgrader,
}

impl Store {
    pub fn new(
        data: Table<DataTable>,
        table: Table<ShardTable>,
        archive: Archive,
        registry: Arc<dyn Registry>,
        settings: Settings,
    ) -> Self {
        let manifest = Manifest::new(table.clone(), registry, settings);
        let reader = Reader { manifest: manifest.clone(), data: data.clone(), archive: archive.clone() };
        let compactor = Compactor {
            manifest: manifest.clone(),
            data: data.clone(),
            archive: archive.clone(),
            reader: reader.clone(),
            settings,
        };
        Self {
            writer: Writer::new(manifest.clone(), data.clone(), settings),
            archiver: Archiver { manifest: manifest.clone(), archive: archive.clone() },
            rebalancer: Rebalancer { manifest: manifest.clone(), data: data.clone() },
            purger: Purger { manifest: manifest.clone(), data: data.clone(), archive: archive.clone() },
            rebuilder: Rebuilder { manifest: manifest.clone(), data, archive },
            upgrader: Upgrader { table, compactor: compactor.clone() },
            manifest,
            reader,
            compactor,
        }
    }
}
