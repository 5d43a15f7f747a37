//! A table's entities as one list, from which the table is made, described and checked.

mod check;
mod cloud_formation;
mod definition;
mod live;
mod markdown;
mod workbench;

use std::fmt;
use std::marker::PhantomData;

pub use self::check::{Check, Finding, FindingKind, Report};
use crate::declaration::Declaration;
use crate::{Schema, Stored};

/// The entities of one table. Their declarations give its keys, its indexes and its TTL attribute.
///
/// ```
/// # use evenkeel_table::{Entity, Model, Result, Schema, Table};
/// # struct Shop;
/// # impl Schema for Shop {}
/// # #[derive(Entity)]
/// # #[entity(table = Shop, name = "customer", partition(id), sort("profile"))]
/// # struct Customer { id: String }
/// # #[derive(Entity)]
/// # #[entity(table = Shop, name = "order", partition(customer), sort("order", number))]
/// # struct Order { customer: String, number: u32 }
/// # async fn check(shop: Table<Shop>) -> Result<()> {
/// let model = Model::of::<Customer>().with::<Order>();
/// println!("{}", model.cloud_formation("ShopTable")?);
/// println!("{}", model.check(&shop).await?);
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Model<S> {
    entities: Vec<&'static Declaration>,
    schema: PhantomData<fn() -> S>,
}

impl<S: Schema> Model<S> {
    /// Starts the list with an entity, or with all those of an enum.
    pub fn of<E: Stored<Table = S>>() -> Self {
        Self { entities: Vec::new(), schema: PhantomData }.with::<E>()
    }

    /// Adds an entity, or all those of an enum. One that is there already is not added again.
    pub fn with<E: Stored<Table = S>>(mut self) -> Self {
        E::declarations(&mut |entity| self.add(entity));
        self
    }

    /// Adds the entities of another model, such as that of another crate which shares the table.
    pub fn and(mut self, other: Self) -> Self {
        other.entities.into_iter().for_each(|entity| self.add(entity));
        self
    }

    /// The names of the entities' structs, in the order in which they were added.
    pub fn entities(&self) -> impl Iterator<Item = &'static str> {
        self.entities.iter().map(|entity| entity.name)
    }

    fn add(&mut self, entity: &'static Declaration) {
        if !self.entities.iter().any(|earlier| (earlier.type_id)() == (entity.type_id)()) {
            self.entities.push(entity);
        }
    }
}

impl<S> Clone for Model<S> {
    fn clone(&self) -> Self {
        Self { entities: self.entities.clone(), schema: PhantomData }
    }
}

impl<S: Schema> fmt::Debug for Model<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entities()).finish()
    }
}
