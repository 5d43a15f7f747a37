//! An entity's declaration as data, which the derive writes.

use std::any::TypeId;

use crate::attribute_type::AttributeType;
use crate::declared_key::DeclaredKey;
use crate::pattern::Segment;
use crate::{Index, Item, Result};

/// What one struct declares.
pub struct Declaration {
    /// The struct's name.
    pub name: &'static str,
    /// The struct's identity.
    pub type_id: fn() -> TypeId,
    /// The value of its type attribute.
    pub type_name: &'static str,
    /// The first paragraph of its documentation.
    pub summary: &'static str,
    /// Its keys in the table.
    pub primary: Keys,
    /// Its keys in each index.
    pub indexes: &'static [Keys],
    /// The fields that have an attribute.
    pub fields: &'static [Field],
    /// The index key attributes that it makes from its fields.
    pub composed: &'static [&'static str],
    /// Whether an item's primary key could be its own.
    pub has_shape: fn(&Item) -> bool,
    /// Reads one of its items, and gives what a put of the entity would store. The outer error is the read's.
    pub rewrite: fn(Item) -> Result<Result<Item>>,
}

/// An entity's keys in the table or in one index.
#[derive(Debug)]
pub struct Keys {
    /// The function that queries them.
    pub query: &'static str,
    /// `None` for the table.
    pub index: Option<Index>,
    /// One for each attribute of the partition key.
    pub partition: &'static [DeclaredKey],
    /// One for each attribute of the sort key.
    pub sort: &'static [DeclaredKey],
    /// The optional fields that must be set for the entity to be in the index.
    pub needs: &'static [&'static str],
    /// The method that must be true for that.
    pub when: Option<&'static str>,
}

/// A field that has an attribute.
pub struct Field {
    /// The attribute's name.
    pub attribute: &'static str,
    /// What DynamoDB stores it as.
    pub attribute_type: fn() -> AttributeType,
    /// Whether a stored item may lack it.
    pub is_optional: bool,
    /// What the library does with it.
    pub role: Role,
}

/// What a field is to the library.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Only data.
    Plain,
    /// The optimistic lock.
    Version,
    /// The TTL attribute.
    Expiry {
        /// Whether reads hide the item once it has passed.
        hides: bool,
    },
}

impl Declaration {
    /// Its keys in the table, and then in each index.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &Keys> {
        [&self.primary].into_iter().chain(self.indexes)
    }

    /// The attributes that hold its fields.
    pub(crate) fn attributes(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        self.fields.iter().map(|field| field.attribute)
    }

    /// Whether its primary key has text of its own. Any item fits one that has none.
    pub(crate) fn has_literal(&self) -> bool {
        let mut segments = self.primary.all().flat_map(|key| key.1.segments);
        segments.any(|segment| matches!(segment, Segment::Literal(_)))
    }

    pub(crate) fn attribute_with(&self, role: Role) -> Option<&'static str> {
        self.fields.iter().find(|field| field.role == role).map(|field| field.attribute)
    }
}

impl Keys {
    pub(crate) fn all(&self) -> impl Iterator<Item = &'static DeclaredKey> + use<> {
        self.partition.iter().chain(self.sort)
    }
}
