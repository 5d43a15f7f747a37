//! What a table and its indexes are like: the names and types of their key attributes.

use std::borrow::Cow;

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;

use crate::{Error, Item, Result, number};

const MAX_PARTITION_BYTES: usize = 2048;
const MAX_SORT_BYTES: usize = 1024;

/// A table's key attributes and type attribute. Implement it on a unit struct.
///
/// The defaults describe a table with the String keys `pk` and `sk`, whose items have a `type`.
///
/// ```
/// use evenkeel_table::{KeyType, Schema};
///
/// struct Scores;
///
/// impl Schema for Scores {
///     const PARTITION_KEY: &str = "Player";
///     const SORT_KEY: Option<&str> = Some("Round");
///     const SORT_KEY_TYPE: KeyType = KeyType::Number;
///     const TYPE_ATTRIBUTE: Option<&str> = None;
/// }
/// ```
pub trait Schema: 'static {
    /// The name of the partition key attribute.
    const PARTITION_KEY: &'static str = "pk";
    /// The name of the sort key attribute, if the table has one.
    const SORT_KEY: Option<&'static str> = Some("sk");
    /// What the partition key attribute holds.
    const PARTITION_KEY_TYPE: KeyType = KeyType::String;
    /// What the sort key attribute holds.
    const SORT_KEY_TYPE: KeyType = KeyType::String;
    /// The attribute that says which entity an item is. Without one, the shape of the primary key says so.
    const TYPE_ATTRIBUTE: Option<&'static str> = Some("type");
    /// The attribute in which each item keeps a checksum. Reading a whole item that does not match it is an error.
    /// An item without one is read unchecked, and an `update` or `upsert` removes it.
    ///
    /// Another program may change such an item in place only if it advances the version or removes this attribute.
    /// The checksum does not cover index keys, nor an attribute whose name has a space.
    const CHECKSUM_ATTRIBUTE: Option<&'static str> = None;
}

/// The DynamoDB type of a key attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyType {
    /// Text, made of any number of parts.
    String,
    /// One number, or one time that is spelled as a number.
    Number,
    /// One [`Bytes`](crate::Bytes).
    Binary,
}

/// A secondary index. Its keys are Strings, and it projects all attributes, unless you say otherwise.
///
/// ```
/// use evenkeel_table::{Index, KeyType};
///
/// const BY_CUSTOMER: Index = Index::new("GSI2", "GSI2-PK", "GSI2-SK");
/// const BY_EMAIL: Index = Index::unsorted("by-email", "Email").including(&["Name"]).of_one_type();
/// const BY_POINTS: Index = Index::local("by-points", "Points").sort_key_type(KeyType::Number);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Index {
    pub(crate) name: &'static str,
    /// `None` for a local index, which shares the table's.
    pub(crate) partition_key: Option<KeyAttribute>,
    pub(crate) sort_key: Option<KeyAttribute>,
    included: Option<&'static [&'static str]>,
    pub(crate) has_one_type: bool,
}

impl Index {
    /// A global index with a partition key and a sort key.
    pub const fn new(name: &'static str, partition_key: &'static str, sort_key: &'static str) -> Self {
        Self { sort_key: Self::local(name, sort_key).sort_key, ..Self::unsorted(name, partition_key) }
    }

    /// A global index with no sort key.
    pub const fn unsorted(name: &'static str, partition_key: &'static str) -> Self {
        let partition_key = Some(KeyAttribute::partition(partition_key, KeyType::String));
        Self { name, partition_key, sort_key: None, included: None, has_one_type: false }
    }

    /// A local index. Reads of it are strongly consistent.
    pub const fn local(name: &'static str, sort_key: &'static str) -> Self {
        let sort_key = Some(KeyAttribute::sort(sort_key, KeyType::String));
        Self { name, partition_key: None, sort_key, included: None, has_one_type: false }
    }

    /// The same index, with a partition key of this type.
    #[must_use]
    pub const fn partition_key_type(mut self, key_type: KeyType) -> Self {
        if let Some(key) = &mut self.partition_key {
            key.key_type = key_type;
        }
        self
    }

    /// The same index, with a sort key of this type.
    #[must_use]
    pub const fn sort_key_type(mut self, key_type: KeyType) -> Self {
        if let Some(key) = &mut self.sort_key {
            key.key_type = key_type;
        }
        self
    }

    /// The same index, holding only the keys and these attributes. Read a global one through a
    /// [`Projection`](crate::Projection).
    #[must_use]
    pub const fn including(self, attributes: &'static [&'static str]) -> Self {
        Self { included: Some(attributes), ..self }
    }

    /// The same index, with your word that a query of it finds only one type of item. Without that, a global index
    /// that leaves out the table's type attribute cannot be read.
    #[must_use]
    pub const fn of_one_type(self) -> Self {
        Self { has_one_type: true, ..self }
    }

    pub(crate) const fn is_local(&self) -> bool {
        self.partition_key.is_none()
    }

    /// DynamoDB fetches from the table whatever a local index lacks.
    pub(crate) fn gives_whole_items(&self) -> bool {
        self.is_local() || self.included.is_none()
    }

    pub(crate) fn gives<S: Schema>(&self, attribute: &str) -> bool {
        let mut keys = primary_key::<S>().chain(self.partition_key).chain(self.sort_key);
        self.gives_whole_items()
            || self.included.is_some_and(|included| included.contains(&attribute))
            || keys.any(|key| key.name == attribute)
    }
}

/// One key attribute of a table or an index.
///
/// Inside this crate every key is text that sorts as DynamoDB sorts the key: a String as it is, a Number as
/// [`number::to_sortable`] writes it, and Binary in hex. So ranges, cursors and merges need only one form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyAttribute {
    pub(crate) name: &'static str,
    pub(crate) key_type: KeyType,
    max_bytes: usize,
}

impl KeyAttribute {
    const fn partition(name: &'static str, key_type: KeyType) -> Self {
        Self { name, key_type, max_bytes: MAX_PARTITION_BYTES }
    }

    const fn sort(name: &'static str, key_type: KeyType) -> Self {
        Self { name, key_type, max_bytes: MAX_SORT_BYTES }
    }

    /// The partition key of an index, or of the table.
    pub const fn partition_of<S: Schema>(index: Option<Index>) -> Self {
        match index {
            Some(Index { partition_key: Some(key), .. }) => key,
            _ => Self::partition(S::PARTITION_KEY, S::PARTITION_KEY_TYPE),
        }
    }

    /// The sort key of an index, or of the table.
    pub const fn sort_of<S: Schema>(index: Option<Index>) -> Option<Self> {
        match (index, S::SORT_KEY) {
            (Some(index), _) => index.sort_key,
            (None, Some(name)) => Some(Self::sort(name, S::SORT_KEY_TYPE)),
            (None, None) => None,
        }
    }

    /// Refuses a key that DynamoDB would, before any request is made.
    pub(crate) fn value(self, key: String) -> Result<AttributeValue> {
        let Self { name, key_type, max_bytes } = self;
        let length = if key_type == KeyType::Binary { key.len() / 2 } else { key.len() };
        if !(1..=max_bytes).contains(&length) {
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
    [KeyAttribute::partition_of::<S>(None)].into_iter().chain(KeyAttribute::sort_of::<S>(None))
}

/// The key to continue a read after, from the texts that a cursor holds.
pub(crate) fn start_key(keys: impl Iterator<Item = (KeyAttribute, String)>) -> Result<Item> {
    keys.map(|(key, text)| Ok((key.name.into(), key.value(text).or(Err(Error::InvalidCursor))?))).collect()
}

pub(crate) fn is_primary_key<S: Schema>(attribute: &str) -> bool {
    attribute == S::PARTITION_KEY || Some(attribute) == S::SORT_KEY
}
