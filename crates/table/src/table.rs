//! One table, and its single-item operations.

use std::marker::PhantomData;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::write::Action;
use crate::{
    Ambient, Attribute, Backoff, Condition, Database, Entity, Error, Item, Key, Result, Schema, Stored,
    Versioned, Write,
};

/// A table whose entities declare `table = S`. Clones are cheap.
///
/// Reads of the table itself are strongly consistent. Every operation retries throttles, conflicts
/// and server faults for 8 seconds, or as [`Table::until`] and [`Table::once`] say.
#[derive(Debug)]
pub struct Table<S> {
    pub(crate) database: Database,
    pub(crate) name: Arc<str>,
    schema: PhantomData<fn() -> S>,
}

impl<S> Clone for Table<S> {
    fn clone(&self) -> Self {
        Self { database: self.database.clone(), name: self.name.clone(), schema: PhantomData }
    }
}

impl<S: Schema> Table<S> {
    pub(crate) fn new(database: Database, name: &str) -> Self {
        Self { database, name: name.into(), schema: PhantomData }
    }

    pub fn ambient(&self) -> &Ambient {
        self.database.ambient()
    }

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

    /// Pauses for a loop of your own, within this table's time for retries.
    pub fn backoff(&self) -> Backoff {
        self.database.backoff()
    }

    /// `None` if the key is vacant, holds another type, or holds an entity that expiry hides.
    pub async fn get<E: Stored<Table = S>>(&self, key: Key<E>) -> Result<Option<E>> {
        let request = self.database.client.get_item().table_name(&*self.name);
        let request = request.set_key(Some(key.into_item()?)).consistent_read(true);
        let item = self.database.send(request, |request| request.send()).await?.item;
        item.map_or(Ok(None), |item| self.decode(item))
    }

    /// Stores the entity, replacing whatever has its key.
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

    /// Stores the entity if nobody else has since it was read, and advances its version.
    ///
    /// When the condition fails, the entity in hand is stale: read it again.
    pub fn save<E: Versioned<Table = S>>(&self, entity: &mut E) -> Write<E> {
        let read_at = entity.version();
        entity.set_version(read_at + 1);
        match read_at {
            0 => self.create(entity),
            _ => self.put(entity).when(Attribute::<u64>::named(E::VERSION_ATTRIBUTE).equals(read_at)),
        }
    }

    /// Reads, changes and saves an entity, starting over whenever another writer got there first.
    /// Returns what is stored afterwards.
    ///
    /// `change` returns `None` to write nothing. It may meet its own result, after a timeout that
    /// hid a success, so it should describe a state to reach and not a step to take.
    pub async fn modify<E: Versioned<Table = S> + Clone>(
        &self,
        key: Key<E>,
        mut change: impl FnMut(Option<E>) -> Option<E>,
    ) -> Result<Option<E>> {
        let mut current = self.get(key).await?;
        let mut backoff = self.backoff();
        loop {
            let Some(mut changed) = change(current.clone()) else { return Ok(current) };
            changed.set_version(current.as_ref().map_or(0, E::version));
            match self.save(&mut changed).await {
                Ok(()) => return Ok(Some(changed)),
                Err(error) if error.is_condition_failed() => {
                    current = error.found::<E>()?.filter(|found| found.is_visible(self.now()));
                    backoff.pause_or(Error::Contended).await?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub(crate) fn decode<E: Stored>(&self, item: Item) -> Result<Option<E>> {
        Ok(E::from_item(item)?
            .filter(|entity| entity.hidden_from().is_none() || entity.is_visible(self.now())))
    }
}
