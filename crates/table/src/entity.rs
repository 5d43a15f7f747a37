//! What an entity declares about itself. [`derive@crate::Entity`] implements all of it.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;
use jiff::Timestamp;

use crate::declaration::Declaration;
use crate::recognition::entity_of;
use crate::{Clock, Expiry, Key, Result, Schema};

/// An item as the SDK holds it.
pub type Item = HashMap<String, AttributeValue>;

/// An entity, or an enum of a table's entities. Derive it with [`derive@crate::Entity`].
pub trait Stored: Sized + Send + Sync + 'static {
    /// The table that holds it.
    type Table: Schema;

    /// Visits the declaration of each entity that it may be.
    #[doc(hidden)]
    fn declarations(visit: &mut dyn FnMut(&'static Declaration));

    /// The key that it is stored under.
    fn primary_key(&self) -> Key<Self>;

    /// The expiry after which reads hide it, if they do.
    fn hidden_from(&self) -> Option<Expiry>;

    /// The whole item, with its keys and its type.
    fn to_item(&self) -> Result<Item>;

    /// `None` for an item of another type. An expired item is decoded like any other, which is
    /// what a stream consumer needs.
    fn from_item(item: Item) -> Result<Option<Self>>;

    /// Whether a read at `now` would show it.
    fn is_visible(&self, now: Timestamp) -> bool {
        self.hidden_from().is_none_or(|expiry| !expiry.has_passed(now))
    }

    /// Whether the item is one of these, by its type attribute or else by the shape of its key.
    fn recognises(item: &Item) -> bool {
        entity_of::<Self>(item, true).is_some()
    }
}

/// One type of item.
pub trait Entity: Stored {
    /// The value of its type attribute.
    const TYPE: &'static str;
    /// All that it declares.
    #[doc(hidden)]
    const DECLARATION: &'static Declaration;
}

/// An entity with an optimistic lock. Version 0 means that it has never been stored with a version.
pub trait Versioned: Entity {
    /// The attribute that holds the version.
    const VERSION_ATTRIBUTE: &'static str;
    /// Whether other programs store this entity with no version.
    const MAY_LACK_VERSION: bool = false;

    /// The version that it was read at.
    fn version(&self) -> u64;

    /// Used by [`Table::save`](crate::Table::save). Your code has no need of it.
    fn set_version(&mut self, version: u64);
}

/// What a read can give: anything [`Stored`], or a [`Projection`].
pub trait Readable: Sized + Send + Sync + 'static {
    /// The table that it is read from.
    type Schema: Schema;

    /// The attributes to ask for, besides the keys and the type. `None` asks for all.
    #[doc(hidden)]
    fn projected() -> Option<Vec<&'static str>> {
        None
    }

    /// `None` for an item of another type, or one that expiry hides. An index may leave out the type attribute.
    #[doc(hidden)]
    fn read(item: Item, holds_type: bool, clock: &Clock) -> Result<Option<Self>>;
}

impl<E: Stored> Readable for E {
    type Schema = E::Table;

    fn read(item: Item, _holds_type: bool, clock: &Clock) -> Result<Option<Self>> {
        Ok(E::from_item(item)?
            .filter(|entity| entity.hidden_from().is_none() || entity.is_visible(clock.now())))
    }
}

/// Some of the fields of an `E`. Declare one with `#[entity(projection(Name { field, ... }))]`.
///
/// It saves transfer and decoding, but not read units. It cannot be written back.
pub trait Projection<E: Stored>: Readable<Schema = E::Table> {}

/// Read as a `Result`, an item that is damaged fails only itself, and not the items that are read with it.
impl<E: Stored> Readable for Result<E> {
    type Schema = E::Table;

    fn read(item: Item, holds_type: bool, clock: &Clock) -> Result<Option<Self>> {
        Ok(E::read(item, holds_type, clock).transpose())
    }
}

impl<E: Stored> Projection<E> for Result<E> {}
