//! Reads of several items, in any tables, that see them all at one moment.

use std::marker::PhantomData;
use std::sync::Arc;
use std::vec::IntoIter;

use aws_sdk_dynamodb::types::{Get, TransactGetItem};

use crate::selection::Selection;
use crate::transaction::names_of;
use crate::write::incomplete;
use crate::{Clock, Database, Error, Item, Key, Readable, Result, Schema, Table, Transaction};

/// A read of one `E` that has not been sent yet, for [`Transaction::read`].
#[derive(Debug)]
#[must_use = "a read does nothing until it is given to `Transaction::read`"]
pub struct Read<E> {
    step: ReadStep,
    entity: PhantomData<fn() -> E>,
}

#[derive(Debug)]
pub struct ReadStep {
    database: Database,
    table: Arc<str>,
    /// A failure waits here until the read is sent, so that building one cannot fail.
    request: Result<Get>,
}

/// The item of each step in turn, and the clock of its table.
type Found = IntoIter<(Option<Item>, Clock)>;

/// One [`Read`], or a `Vec` or a tuple of these. What they find comes back in the same shape.
pub trait Reads {
    /// An `Option` of the entity in the place of each read.
    type Output;

    /// Adds its steps, and returns what takes their items.
    #[doc(hidden)]
    fn plan(self, steps: &mut Vec<ReadStep>) -> Decoder<Self::Output>;
}

type Decoder<T> = Box<dyn FnOnce(&mut Found) -> Result<T> + Send>;

impl<S: Schema> Table<S> {
    /// What [`Table::get`] does, as a step of [`Transaction::read`].
    pub fn read<E: Readable<Schema = S>>(&self, key: Key<E>) -> Read<E> {
        let request = Selection::of::<E>(None).and_then(|selection| {
            let (projection, names) = selection.alone();
            let get = Get::builder().table_name(self.name()).set_key(Some(key.into_item()?));
            get.set_projection_expression(projection)
                .set_expression_attribute_names(names)
                .build()
                .map_err(incomplete)
        });
        let step = ReadStep { database: self.database.clone(), table: self.name.clone(), request };
        Read { step, entity: PhantomData }
    }
}

impl Transaction {
    /// Reads up to 100 distinct items, so that no transaction is seen half done. It costs twice what gets do.
    pub async fn read<R: Reads>(reads: R) -> Result<R::Output> {
        let mut steps = Vec::new();
        let decode = reads.plan(&mut steps);
        decode(&mut send(steps).await?)
    }
}

async fn send(steps: Vec<ReadStep>) -> Result<Found> {
    let Some(database) = steps.first().map(|first| first.database.clone()) else {
        return Ok(Found::default());
    };
    let tables = names_of(steps.iter().map(|step| &*step.table));
    let clocks = Vec::from_iter(steps.iter().map(|step| step.database.ambient().clock.clone()));
    let gets = steps.into_iter().map(|step| Ok(TransactGetItem::builder().get(step.request?).build()));
    let request = database.client.transact_get_items().set_transact_items(Some(gets.collect::<Result<_>>()?));
    let items =
        database.send(&tables, request).await?.responses.into_iter().flatten().map(|reply| reply.item);
    Ok(Vec::from_iter(items.zip(clocks)).into_iter())
}

impl<E: Readable> Reads for Read<E> {
    type Output = Option<E>;

    fn plan(self, steps: &mut Vec<ReadStep>) -> Decoder<Option<E>> {
        steps.push(self.step);
        Box::new(|found| match found.next() {
            Some((Some(item), clock)) if !item.is_empty() => E::read(item, true, &clock),
            Some(_) => Ok(None),
            None => Err(Error::Unavailable("a transaction's reply has too few items".into())),
        })
    }
}

impl<R: Reads<Output: 'static>> Reads for Vec<R> {
    type Output = Vec<R::Output>;

    fn plan(self, steps: &mut Vec<ReadStep>) -> Decoder<Self::Output> {
        let decoders = Vec::from_iter(self.into_iter().map(|reads| reads.plan(steps)));
        Box::new(|found| decoders.into_iter().map(|decode| decode(found)).collect())
    }
}

macro_rules! tuples {
    ($(($($reads:ident $position:tt),*))*) => {$(
        impl<$($reads: Reads<Output: 'static>),*> Reads for ($($reads,)*) {
            type Output = ($($reads::Output,)*);

            fn plan(self, steps: &mut Vec<ReadStep>) -> Decoder<Self::Output> {
                let decoders = ($(self.$position.plan(steps),)*);
                Box::new(|found| Ok(($(decoders.$position(found)?,)*)))
            }
        }
    )*};
}

tuples! { (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5) }
