//! What a table, an index and an entity declare about themselves.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;
use jiff::Timestamp;

use crate::{Expiry, Key, Result};

/// The attribute that says which entity an item is.
pub(crate) const TYPE_ATTRIBUTE: &str = "type";

/// An item as the SDK holds it.
pub type Item = HashMap<String, AttributeValue>;

/// A table's key attributes, both of type String. Implement it on a unit struct.
pub trait Schema: 'static {
    const PARTITION_KEY: &'static str = "pk";
    const SORT_KEY: Option<&'static str> = Some("sk");
}

/// A global secondary index that projects all attributes, with String keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Index {
    pub(crate) name: &'static str,
    pub(crate) partition_key: &'static str,
    pub(crate) sort_key: &'static str,
}

impl Index {
    pub const fn new(name: &'static str, partition_key: &'static str, sort_key: &'static str) -> Self {
        Self { name, partition_key, sort_key }
    }
}

/// An entity, or an enum of a table's entities. Derive it with [`derive@crate::Entity`].
pub trait Stored: Sized + Send + Sync + 'static {
    type Table: Schema;

    /// Whether an item with this `type` is one of these.
    fn accepts(type_name: &str) -> bool;

    fn primary_key(&self) -> Key<Self>;

    /// The expiry after which reads hide it, if they do.
    fn hidden_from(&self) -> Option<Expiry>;

    fn to_item(&self) -> Result<Item>;

    /// `None` for an item of another type. An expired item is decoded like any other, which is
    /// what a stream consumer needs.
    fn from_item(item: Item) -> Result<Option<Self>>;

    fn is_visible(&self, now: Timestamp) -> bool {
        self.hidden_from().is_none_or(|expiry| !expiry.has_passed(now))
    }
}

/// One type of item.
pub trait Entity: Stored {
    const TYPE: &'static str;
    /// The attribute behind [`Stored::hidden_from`].
    const HIDING_ATTRIBUTE: Option<&'static str>;
}

/// An entity with an optimistic lock. Version 0 means that it has never been stored.
pub trait Versioned: Entity {
    const VERSION_ATTRIBUTE: &'static str;

    fn version(&self) -> u64;

    fn set_version(&mut self, version: u64);
}
