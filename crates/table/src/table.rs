//! One table, and its single-item operations.

use std::marker::PhantomData;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::request::Request;
use crate::selection::Selection;
use crate::write::Action;
use crate::{
    Ambient, Backoff, Condition, Database, Entity, Index, Item, Key, Readable, Result, Schema, Stored, Write,
};

/// A table whose entities declare `table = S`. Clones are cheap.
///
/// Reads of the table itself are strongly consistent, unless [`Table::eventually_consistent`] says otherwise. Every
/// operation retries throttles, conflicts and server faults for 8 seconds, or as [`Table::until`] and
/// [`Table::once`] say.
#[derive(Debug)]
pub struct Table<S> {
    pub(crate) database: Database,
    pub(crate) name: Arc<str>,
    is_consistent: bool,
    schema: PhantomData<fn() -> S>,
}

impl<S> Clone for Table<S> {
    fn clone(&self) -> Self {
        Self { database: self.database.clone(), name: self.name.clone(), ..*self }
    }
}

impl<S: Schema> Table<S> {
    pub(crate) fn new(database: Database, name: &str) -> Self {
        Self { database, name: name.into(), is_consistent: true, schema: PhantomData }
    }

    /// Its name in DynamoDB.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The clock, randomness and metrics that it was made with.
    pub fn ambient(&self) -> &Ambient {
        self.database.ambient()
    }

    /// The time by its clock.
    pub fn now(&self) -> Timestamp {
        self.ambient().clock.now()
    }

    /// The same table, retrying until `deadline`.
    pub fn until(&self, deadline: Instant) -> Self {
        let mut table = self.clone();
        table.database.deadline = Some(deadline);
        table
    }

    /// The same table, making one attempt, so that the caller sees each throttle.
    pub fn once(&self) -> Self {
        self.until(Instant::now())
    }

    /// The same table, with reads that cost half and may miss the latest writes. [`Table::modify`] and
    /// [`Table::patch`] still read consistently.
    pub fn eventually_consistent(&self) -> Self {
        Self { is_consistent: false, ..self.clone() }
    }

    /// The same table, with the consistent reads that it has by default.
    pub fn consistent(&self) -> Self {
        Self { is_consistent: true, ..self.clone() }
    }

    /// Pauses for a loop of your own, within this table's time for retries.
    pub fn backoff(&self) -> Backoff {
        self.database.backoff()
    }

    /// `None` if the key is vacant, holds another type, or holds an entity that expiry hides.
    pub async fn get<E: Readable<Schema = S>>(&self, key: Key<E>) -> Result<Option<E>> {
        self.get_item(key).await?.map_or(Ok(None), |item| self.decode(item))
    }

    /// Stores the entity, replacing whatever has its key, other programs' attributes too.
    pub fn put<E: Stored<Table = S>>(&self, entity: &E) -> Write<E> {
        Write::new(self, entity.to_item().map(Action::Put))
    }

    /// Stores the entity unless its key is taken. One that expiry hides does not take it.
    pub fn create<E: Entity<Table = S>>(&self, entity: &E) -> Write<E> {
        self.put(entity).when(Condition::absent::<E>(self.now()))
    }

    /// Deletes whatever has this key. A vacant key is no error.
    pub fn delete<E: Stored<Table = S>>(&self, key: Key<E>) -> Write<E> {
        Write::new(self, key.into_item().map(Action::Delete))
    }

    /// A transaction step that writes nothing, and requires a visible `E` under this key.
    pub fn check<E: Entity<Table = S>>(&self, key: Key<E>) -> Write<E> {
        Write::new(self, key.into_item().map(Action::Check)).if_present()
    }

    /// A transaction step that writes nothing, and requires only this condition. So the key may be vacant.
    pub fn check_that<E: Stored<Table = S>>(&self, key: Key<E>, condition: Condition) -> Write<E> {
        Write::new(self, key.into_item().map(Action::Check)).when(condition)
    }

    /// The stored item as it is, with only the attributes that an `E` needs.
    pub(crate) async fn get_item<E: Readable<Schema = S>>(&self, key: Key<E>) -> Result<Option<Item>> {
        let (projection, names) = Selection::of::<E>(None)?.alone();
        let request = self
            .database
            .client
            .get_item()
            .table_name(&*self.name)
            .consistent_read(self.reads_consistently(None));
        let request = request.set_projection_expression(projection).set_expression_attribute_names(names);
        Ok(self.send(request.set_key(Some(key.into_item()?))).await?.item)
    }

    /// A global index has no consistent reads.
    pub(crate) fn reads_consistently(&self, index: Option<Index>) -> bool {
        self.is_consistent && index.is_none_or(|index| index.is_local())
    }

    pub(crate) fn send<R: Request>(&self, request: R) -> impl Future<Output = Result<R::Reply>> {
        self.database.send(&self.name, request)
    }

    pub(crate) fn decode<E: Readable>(&self, item: Item) -> Result<Option<E>> {
        E::read(item, true, &self.ambient().clock)
    }
}
