//! The primary key of an item.

use std::fmt;
use std::marker::PhantomData;

use aws_sdk_dynamodb::types::AttributeValue;

use crate::key_attribute::{KeyAttribute, primary_key};
use crate::spelling::Problem;
use crate::{Error, Item, Projection, Readable, Result, Schema, Stored};

/// The primary key of an `E`. Make one with the entity's `key` function.
///
/// Making one cannot fail. If its parts do not fit the table, the request that uses it says so.
pub struct Key<E> {
    partition: String,
    sort: Option<String>,
    problem: Option<Problem>,
    entity: PhantomData<fn() -> E>,
}

impl<E> Key<E> {
    /// The partition key. A Number or Binary key is in a form of this crate's own, which sorts as the key does.
    pub fn partition(&self) -> &str {
        &self.partition
    }

    /// The sort key, in the same form as [`Key::partition`].
    pub fn sort(&self) -> Option<&str> {
        self.sort.as_deref()
    }

    pub(crate) fn new(parts: Result<(String, Option<String>), Problem>) -> Self {
        let problem = parts.as_ref().err().cloned();
        let (partition, sort) = parts.unwrap_or_default();
        Self { partition, sort, problem, entity: PhantomData }
    }

    /// The same key, which no request may use if there is a problem.
    pub(crate) fn unless(self, problem: Option<Problem>) -> Self {
        Self { problem: self.problem.or(problem), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.problem.clone().map_or(Ok(()), |problem| Err(Error::Invalid(problem)))
    }

    /// The key of a stored item.
    pub(crate) fn of_item<S: Schema>(item: &Item) -> Result<Self> {
        let mut texts = primary_key::<S>().map(|key| key.text(item).map(String::from));
        let (partition, sort) = (texts.next().transpose()?, texts.next().transpose()?);
        Ok(Self::new(Ok((partition.unwrap_or_default(), sort))))
    }

    pub(crate) fn into_texts(self) -> (String, Option<String>) {
        (self.partition, self.sort)
    }

    fn retype<Other>(self) -> Key<Other> {
        Key { partition: self.partition, sort: self.sort, problem: self.problem, entity: PhantomData }
    }
}

impl<E: Stored> Key<E> {
    /// The same key, for another type that may be stored under it.
    pub fn cast<Other: Stored<Table = E::Table>>(self) -> Key<Other> {
        self.retype()
    }

    /// The same key, to get only the fields of a `P`.
    pub fn project<P: Projection<E>>(self) -> Key<P> {
        self.retype()
    }
}

impl<E: Readable> Key<E> {
    pub(crate) fn into_item(self) -> Result<Item> {
        self.check()?;
        let mut item = Item::with_capacity(8);
        for (key, text) in primary_key::<E::Schema>().zip([self.partition].into_iter().chain(self.sort)) {
            item.insert(key.name.into(), key.value(text)?);
        }
        Ok(item)
    }
}

impl<E> Clone for Key<E> {
    fn clone(&self) -> Self {
        let Self { partition, sort, problem, entity } = self;
        Self { partition: partition.clone(), sort: sort.clone(), problem: problem.clone(), entity: *entity }
    }
}

impl<E> fmt::Debug for Key<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Key").field(&self.partition).field(&self.sort).finish()
    }
}

/// A stored item's primary key, for a message.
pub(crate) fn describe<S: Schema>(item: &Item) -> String {
    let text = |key: KeyAttribute| match item.get(key.name) {
        Some(AttributeValue::S(text) | AttributeValue::N(text)) => text.clone(),
        Some(AttributeValue::B(bytes)) => hex::encode(bytes),
        _ => format!("with no {}", key.name),
    };
    Vec::from_iter(primary_key::<S>().map(text)).join(", ")
}
