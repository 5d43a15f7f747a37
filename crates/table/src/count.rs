//! Counts what a query finds.
//!
//! DynamoDB's own count would include other types, expired items, and the keys that a range only passes over.
//! So the keys are fetched, for the same read units, and counted here.

use std::marker::PhantomData;

use crate::codec::is_hidden;
use crate::declaration::Role;
use crate::recognition::{entity_of, pass_over};
use crate::{Clock, Item, Query, Readable, Result, Schema, Stored, Table};

/// An `E` of which nothing is read but that it is one, and visible.
struct Sighting<E>(PhantomData<E>);

impl<E: Stored> Readable for Sighting<E> {
    type Schema = E::Table;

    fn projected() -> Option<Vec<&'static str>> {
        let mut names = Vec::new();
        E::declarations(&mut |entity| {
            names.extend(entity.attribute_with(Role::Expiry { hides: true }));
            // It tells an entity that lacks its type from another program's item.
            if E::Table::TYPE_ATTRIBUTE.is_some() && !entity.has_literal() {
                names.extend(entity.fields.iter().min_by_key(|it| it.is_optional).map(|it| it.attribute));
            }
        });
        Some(names)
    }

    fn read(item: Item, holds_type: bool, clock: &Clock) -> Result<Option<Self>> {
        match entity_of::<E>(&item, holds_type) {
            Some(entity) => Ok((!is_hidden(entity, &item, clock)?).then_some(Self(PhantomData))),
            None => pass_over::<E, _>(&item, Self::projected().as_deref()),
        }
    }
}

impl<S: Schema> Table<S> {
    /// How many entities [`Table::all`] would give. It costs as many read units, but fetches little more than keys.
    pub async fn count<E: Stored<Table = S>>(&self, query: Query<E>) -> Result<usize> {
        let (mut reader, mut count) = (self.reader(Query::<Sighting<E>>::of(query.plan)), 0);
        while !reader.is_done() {
            count += reader.fetch(usize::MAX).await?.iter().filter(|row| row.entity.is_some()).count();
        }
        Ok(count)
    }
}
