//! Writes that spread over a hot key's shards, and reads that merge them again.
//!
//! A busy key is spread over several partition keys, its **shards**. The key's shard record holds its
//! **count**, the number of shards that writers use now. Its **extents** each say how many
//! shards may hold rows in a range of days. Readers ask every shard that an extent names for a day that they
//! want, whatever the count is. They always ask shard 0, so it needs no extent.
//!
//! - No row is hidden from readers. A writer adds an extent before it puts a row outside the others, and
//!   readers read the extents consistently. So a stale cache, a skewed clock or a lowered count can change
//!   which shard a row goes to, but not whether it is found.
//! - A shard is **retired** when the count is lowered so that writers no longer use it. It leaves the extents
//!   only once it is empty and no writer can still be using the old count.
//! - Readers merge shards in exact order, and drop the copy that a resend left on another shard.
//!
//! Shard 0 can be a key that a table already has, so its rows need no backfill:
//!
//! ```
//! use evenkeel_shard::{Family, Policy, Shard, ShardTable, Sharded, Shards};
//! use evenkeel_table::{Entity, Page, PageRequest, Result, Schema, Table};
//! use jiff::Timestamp;
//! use tokio::time::{Duration, Instant};
//!
//! struct Site;
//! impl Schema for Site {}
//!
//! #[derive(Entity)]
//! #[entity(table = Site, name = "click", partition = "page#{page}{shard:suffix ~}", sort = "{at:%FT%T%.6f}")]
//! struct Click {
//!     page: String,
//!     shard: Shard,
//!     at: Timestamp,
//! }
//!
//! impl Sharded for Click {
//!     fn set_shard(&mut self, shard: Shard) {
//!         self.shard = shard;
//!     }
//!
//!     fn time(&self) -> Timestamp {
//!         self.at
//!     }
//! }
//!
//! async fn record(site: Table<Site>, records: Table<ShardTable>, clicks: Vec<Click>) -> Result<Page<Click>> {
//!     let shards = Shards::new(records, Family::of_table_keys("clicks"), Policy::default());
//!     shards.put_all(&site, "/home", clicks, Instant::now() + Duration::from_secs(10)).await?;
//!     shards.page(&site, "/home", |shard| Click::query("/home", shard), &PageRequest::first(20)).await
//! }
//! # assert_eq!(Click::key("/home", 0, Timestamp::UNIX_EPOCH).partition(), "page#/home");
//! # assert_eq!(Click::key("/home", 3, Timestamp::UNIX_EPOCH).partition(), "page#/home~3");
//! ```

#![deny(missing_docs)]

mod control;
mod erase;
mod old_formats;
mod place;
mod read;
mod records;
mod review;
mod shards;
mod sources;
mod write;

pub use evenkeel_skew::{Policy, Reason};
pub use records::{Change, HeatCounter, Mode, Shard, ShardTable};
pub use shards::{Family, ShardState, Shards};
pub use sources::{Layout, Source};
pub use write::{KeyRows, Sharded};
