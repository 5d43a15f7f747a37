//! One attribute of a key, between DynamoDB's form and the crate's.

use std::borrow::Cow;

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;

use crate::{Error, Index, Item, KeyType, Result, Schema, number};

const MAX_PARTITION_BYTES: u16 = 2048;
const MAX_SORT_BYTES: u16 = 1024;

/// One key attribute of a table or an index.
///
/// Inside this crate every key is text that sorts as DynamoDB sorts the key: a String as it is, a Number as
/// [`number::to_sortable`] writes it, and Binary in hex. So ranges, cursors and merges need only one form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyAttribute {
    pub(crate) name: &'static str,
    pub(crate) key_type: KeyType,
    max_bytes: u16,
}

impl KeyAttribute {
    pub(crate) const fn partition(name: &'static str, key_type: KeyType) -> Self {
        Self { name, key_type, max_bytes: MAX_PARTITION_BYTES }
    }

    pub(crate) const fn sort(name: &'static str, key_type: KeyType) -> Self {
        Self { name, key_type, max_bytes: MAX_SORT_BYTES }
    }

    /// The attribute at this position in the partition key of an index, or of the table.
    pub const fn partition_of<S: Schema>(index: Option<Index>, position: usize) -> Option<Self> {
        match index {
            Some(index) if !index.is_local() && position < index.partition_key.len() => {
                index.partition_key[position]
            }
            _ if position == 0 => Some(Self::partition(S::PARTITION_KEY, S::PARTITION_KEY_TYPE)),
            _ => None,
        }
    }

    /// The same for the sort key.
    pub const fn sort_of<S: Schema>(index: Option<Index>, position: usize) -> Option<Self> {
        match (index, S::SORT_KEY) {
            (Some(index), _) if position < index.sort_key.len() => index.sort_key[position],
            (None, Some(name)) if position == 0 => Some(Self::sort(name, S::SORT_KEY_TYPE)),
            _ => None,
        }
    }

    /// Refuses a key that DynamoDB would, before any request is made.
    pub(crate) fn value(self, key: String) -> Result<AttributeValue> {
        let Self { name, key_type, max_bytes } = self;
        let length = if key_type == KeyType::Binary { key.len() / 2 } else { key.len() };
        if !(1..=usize::from(max_bytes)).contains(&length) {
            return Err(Error::Invalid(format!("key {name} is {length} bytes; it must be 1 to {max_bytes}")));
        }
        let value = match key_type {
            KeyType::String => Some(AttributeValue::S(key)),
            KeyType::Number => number::from_sortable(&key).map(AttributeValue::N),
            KeyType::Binary => hex::decode(key).ok().map(Blob::new).map(AttributeValue::B),
        };
        value.ok_or_else(|| Error::Invalid(format!("key {name} must be of type {key_type:?}")))
    }

    /// The item's key, unless it lacks one of this type.
    pub(crate) fn find(self, item: &Item) -> Option<Cow<'_, str>> {
        match (self.key_type, item.get(self.name)?) {
            (KeyType::String, AttributeValue::S(text)) => Some(text.into()),
            (KeyType::Number, AttributeValue::N(digits)) => number::to_sortable(digits).map(Cow::from),
            (KeyType::Binary, AttributeValue::B(bytes)) => Some(hex::encode(bytes).into()),
            _ => None,
        }
    }

    /// The key of an item that DynamoDB found by it. It can only be missing if the declaration is wrong.
    pub(crate) fn text(self, item: &Item) -> Result<Cow<'_, str>> {
        let Self { name, key_type, .. } = self;
        let wrong = || Error::Corrupt(format!("a stored item has no key {name} of type {key_type:?}"));
        self.find(item).ok_or_else(wrong)
    }
}

/// The table's one or two key attributes.
pub(crate) fn primary_key<S: Schema>() -> impl Iterator<Item = KeyAttribute> + Clone {
    KeyAttribute::partition_of::<S>(None, 0).into_iter().chain(KeyAttribute::sort_of::<S>(None, 0))
}

/// The key to continue a read after, from the texts that a cursor holds.
pub(crate) fn start_key(keys: impl Iterator<Item = (KeyAttribute, String)>) -> Result<Item> {
    keys.map(|(key, text)| Ok((key.name.into(), key.value(text).or(Err(Error::InvalidCursor))?))).collect()
}

pub(crate) fn is_primary_key<S: Schema>(attribute: &str) -> bool {
    attribute == S::PARTITION_KEY || Some(attribute) == S::SORT_KEY
}
