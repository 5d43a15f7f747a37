//! Typed single-table modelling for DynamoDB, on a new table or on one that you already have.
//!
//! An entity declares its keys, index keys and expiry once, with [`derive@Entity`]. A [`Table`]
//! then reads and writes it, pages through it, and joins it in batches and transactions. A [`Model`]
//! lists a table's entities, and makes, describes and checks the table. The feature `testing` adds tables for tests.
//!
//! ```no_run
#![doc = include_str!("../examples/first.rs")]
//! ```
//!
//! - An unknown type or attribute never breaks a reader, and only a put erases an unknown attribute.
//!   [`Table::modify`] also keeps what is unknown inside a map or a list.
//! - Distinct key parts never give the same key.
//! - A page is full unless it is the last or its work budget ran out, and then it has a cursor.
//! - A batch stores everything or reports failure.

#![deny(missing_docs)]

mod attribute;
mod attribute_type;
mod batch;
mod checksum;
#[doc(hidden)]
pub mod codec;
mod condition;
mod count;
mod cursor;
mod database;
mod declaration;
mod declared_key;
mod entity;
mod error;
mod expiry;
mod index;
pub mod jobs;
mod key;
mod key_attribute;
mod key_part;
mod merge;
mod model;
mod narrowing;
mod number;
mod operand;
mod overlay;
mod page;
mod pattern;
mod placeholders;
mod query;
mod range;
mod read;
mod reader;
mod recognition;
mod request;
mod save;
mod scan;
mod schema;
mod selection;
mod set;
mod size;
mod slot;
mod spelling;
mod table;
#[cfg(feature = "testing")]
mod testing;
mod transaction;
mod update;
mod write;

pub use attribute::{Attribute, Member, Ordered, ReadOnly, Updatable};
pub use batch::BATCH_SIZE;
/// A Binary key or attribute.
pub use bytes::Bytes;
pub use condition::Condition;
pub use cursor::CursorScope;
pub use database::{Backoff, Database};
pub use entity::{Entity, Item, Projection, Readable, Stored, Versioned};
pub use error::{Error, FailedCondition, Result, Throttle};
pub use evenkeel_ambient::{Ambient, Clock, Metrics, Random, RequestLimit};
pub use evenkeel_id::{Id, InvalidId};
/// Declares a struct as an entity, or an enum of entities as an item collection.
///
/// | On the struct | Meaning |
/// |---|---|
/// | `table = Shop` | Its table's [`Schema`] |
/// | `name = "order"` | The value of its type attribute. A table with no such attribute needs none |
/// | `partition("customer", customer)`, `sort("order", id)` | A key as a list of literals and fields, which are escaped and joined by `#` |
/// | `partition = "c#{customer}"`, `sort = "o#{id}"` | A key as a template, written exactly so |
/// | `partition = customer`, `sort = id` | A key that is the field itself: a String, a Number or Binary |
/// | `index(by_status = STATUS, partition(status), sort(id))` | Its keys in an [`Index`], in any of the three forms, and the name of the function that queries them. A local index takes only `sort` |
/// | `partition = [tenant, region]`, `sort = [status, "{at:%FT%T}"]` | In a global index, a key of several attributes: a field or a template for each |
/// | `projection(Summary { id, total })` | Also declares a struct `Summary` with these fields, as a [`Projection`] |
/// | `rename_all = "PascalCase"` | How its attributes are named, with serde's choices |
/// | `stored = "attribute"` | As on a field, for all of them |
/// | `lowercase_keys` | Templates are written in lower case, as ElectroDB does. All fields are then stored as attributes |
///
/// An index key may also hold `method()` parts, or `{method()}` in a template. The entity stays out of an index
/// while one of the key's fields is `None`, or while the method named by `when = method` returns false.
///
/// | In a template | Meaning |
/// |---|---|
/// | `{id}` | Text, or a number with no padding |
/// | `{number:06}` | A number, filled with zeros to this width |
/// | `{at:%FT%T}` | A time in UTC, by a [`strftime` format](jiff::fmt::strtime) |
/// | `{at:epoch_seconds}`, `{at:epoch_millis}` | A time as a number |
/// | `{at:padded_epoch_seconds}`, `{at:padded_epoch_millis}` | The same, filled with zeros to 10 or 13 digits, so that a String key sorts by time |
/// | `{shard:suffix #}` | At the end of a partition key: nothing for 0, and otherwise `#` and the number |
/// | `{path:any}` | In a table with no type attribute, a last part that may hold the separator before it |
/// | `{{`, `}}` | A brace |
///
/// | On a field | Meaning |
/// |---|---|
/// | `rename = "Email"` | Its attribute's name |
/// | `spelling = "%FT%T"` | How this time is written, in its attribute and in templates. Also `epoch_seconds` or `epoch_millis` |
/// | `stored = "attribute"` | It has an attribute, though it is in the primary key |
/// | `stored = "key"` | It has no attribute, and is read from an index key |
/// | `expiry = "hide"`, `expiry = "show"` | The TTL attribute, and whether reads hide the item once it has passed |
/// | `version` | The `u64` that [`Table::save`] and [`Table::modify`] lock on |
/// | `default` | Stored items may lack the attribute |
///
/// The struct gains `key(...)`, `query(...)`, one function for each index, and one [`Attribute`]
/// constant for each field that has an attribute. Fields in the primary key are stored only there, unless they
/// say otherwise.
pub use evenkeel_table_derive::Entity;
/// Makes an enum, or a struct around one key part, a [`trait@KeyPart`] and a [`FromKeyPart`].
///
/// A variant is written by its name, after serde's `rename` and `rename_all`. A range over an enum is refused unless
/// its names sort in the order of its variants.
pub use evenkeel_table_derive::KeyPart;
/// Gives a struct that is stored as a map one [`Member`] constant for each field, for [`Attribute::field`].
///
/// It follows serde's `rename` and `rename_all`. A field that serde flattens, skips or writes `with` a function
/// gets no constant. An `Option` needs `skip_serializing_if`, so that `None` is stored as nothing.
pub use evenkeel_table_derive::Nested;
pub use expiry::Expiry;
pub use index::Index;
pub use key::Key;
pub use key_part::{FromKeyPart, KeyPart, PlainPart, spread};
pub use merge::{Merge, MergeInput, MergePosition};
pub use model::{Check, Finding, FindingKind, Model, Report};
pub use page::{Page, PageFiller, PageRequest};
pub use query::{Order, Query};
pub use read::{Read, Reads};
pub use reader::{Fetched, Reader};
pub use scan::Scan;
pub use schema::{KeyType, Schema};
pub use set::{Set, SetMember};
pub use size::{item_size, write_units};
pub use table::Table;
#[cfg(feature = "testing")]
pub use testing::TestTable;
pub use transaction::Transaction;
pub use update::Update;
pub use write::Write;
