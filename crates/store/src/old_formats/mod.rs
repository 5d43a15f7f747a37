//! What earlier releases stored, and how it is read today.
//!
//! | Stored by | What | Today |
//! |---|---|---|
//! | 0.1 | One reading to an item | Read in place, by `rows` |
//! | 0.1 | No openings | `upgrade` opens the group's past, so that it is sealed |
//! | 0.1 | Its compactor's steps | `upgrade` deletes them |
//! | 0.1, 0.2 | Objects that no list names, under a mark on their day | `upgrade` seals the day, as does the compactor if the mark is due. Until then, reads of it fail |
//! | 0.2 | Items and totals without a checksum | `upgrade` adds them. Until then, the totals are not used |
//! | 0.1, 0.2 | Readings that state no tags | Read in place: they are added, and get tags by their shape |
//! | 0.2 | Rollups with a dotted field, which may mix series | Not used. `upgrade` has the compactor seal the day again |
//! | 0.2 | A compaction that is half done | Begun again |
//!
//! `evenkeel_archive` reads version 0.1's objects, which have no checksums, and `evenkeel_shard` its spans.
//! `evenkeel_series` reads the old formats of packs and rollups, and `evenkeel_query` old cursors.

mod marks;
mod rows;
mod upgrade;

pub(crate) use marks::{DayItem, Marks, StepItem};
pub use rows::ReadingItem;
pub use upgrade::{Upgraded, Upgrader};
