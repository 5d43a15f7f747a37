//! Changes to some attributes of an item, made on the server without reading it first.

use std::borrow::Borrow;

use aws_sdk_dynamodb::types::{AttributeValue, ReturnValue};
use futures::future::BoxFuture;
use serde::Serialize;

use crate::key_attribute::is_primary_key;
use crate::placeholders::{Path, PathStep, Placeholders};
use crate::write::Action;
use crate::{Attribute, Condition, Entity, Error, Item, Key, Result, Schema, Set, SetMember, Table, Write};

/// An update of an `E` that has not been sent yet. Awaiting it gives the updated entity.
///
/// It does not advance a version lock.
///
/// ```
/// # use evenkeel_table::{Entity, Result, Schema, Set, Table};
/// # struct Shop;
/// # impl Schema for Shop {}
/// #[derive(Entity)]
/// #[entity(table = Shop, name = "customer", partition(id), sort("profile"))]
/// struct Customer {
///     id: String,
///     credit: i64,
///     tags: Set<String>,
/// }
///
/// # async fn charge(shop: Table<Shop>) -> Result<Customer> {
/// let update = shop.update(Customer::key("ann")).add(Customer::CREDIT, -25).insert(Customer::TAGS, ["paid".into()]);
/// update.when(Customer::CREDIT.at_least(25)).await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "an update does nothing until it is awaited or added to a transaction"]
pub struct Update<E>(Write<E>);

#[derive(Debug, Default)]
pub(crate) struct Changes(Vec<(Path, Change)>);

#[derive(Debug)]
pub(crate) enum Change {
    Set(AttributeValue),
    SetIfAbsent(AttributeValue),
    /// What an upsert gives a new item, unless the update names the attribute.
    Initial(AttributeValue),
    Add(AttributeValue),
    Append(AttributeValue),
    Discard(AttributeValue),
    Remove,
}

impl<S: Schema> Table<S> {
    /// Changes a visible entity. The condition fails if there is none.
    pub fn update<E: Entity<Table = S>>(&self, key: Key<E>) -> Update<E> {
        let action = key.into_item().map(|key| Action::Update(key, drop_checksum::<S>().collect()));
        Update(Write::new(self, action).if_present())
    }

    /// Changes the entity with `initial`'s key, or creates it in the same request. Attributes that
    /// the update names take no value from `initial`, so a counter starts at zero. For the same reason, DynamoDB
    /// refuses a change inside a map or a list while there is no item yet.
    pub fn upsert<E: Entity<Table = S>>(&self, initial: &E) -> Update<E> {
        let action = initial.to_item().map(|item| {
            let (key, rest): (Item, Item) = item.into_iter().partition(|(name, _)| is_primary_key::<S>(name));
            let rest = rest.into_iter().filter(|(name, _)| Some(name.as_str()) != S::CHECKSUM_ATTRIBUTE);
            let initial = rest.map(|(name, value)| (name, Change::Initial(value)));
            Action::Update(key, initial.chain(drop_checksum::<S>()).collect())
        });
        Update(Write::new(self, action).unless_another_type())
    }
}

/// An update does not see the whole item, so it cannot work out a checksum.
fn drop_checksum<S: Schema>() -> impl Iterator<Item = (String, Change)> {
    S::CHECKSUM_ATTRIBUTE.into_iter().map(|name| (name.into(), Change::Remove))
}

impl<E: Entity> Update<E> {
    /// Stores a value. A map or a list that it is inside must exist already.
    pub fn set<T: Serialize>(self, attribute: Attribute<T>, value: impl Borrow<T>) -> Self {
        // As in a put, an attribute that is null, as an empty set is, is stored as nothing.
        let is_element = matches!(attribute.path.steps.last(), Some(PathStep::Position(_)));
        let set = |value: AttributeValue| {
            if value.is_null() && !is_element { Change::Remove } else { Change::Set(value) }
        };
        let change = attribute.encode(value.borrow()).map(set);
        self.change(attribute.path, change)
    }

    /// Stores a value where there is none yet.
    pub fn set_if_absent<T: Serialize>(self, attribute: Attribute<T>, value: impl Borrow<T>) -> Self {
        let change = attribute.encode(value.borrow()).map(Change::SetIfAbsent);
        self.change(attribute.path, change)
    }

    /// Adds to a number. A retry after a timeout may add twice; use [`Table::once`] if it must not.
    pub fn add<T: Serialize>(self, attribute: Attribute<T>, amount: T) -> Self {
        let change = attribute.encode(&amount).map(Change::Add);
        self.change(attribute.path, change)
    }

    /// Adds to the end of a list, or starts one. Like [`Update::add`], a retry may do so twice.
    pub fn append<T: Serialize>(
        self,
        list: Attribute<Vec<T>>,
        elements: impl IntoIterator<Item = T>,
    ) -> Self {
        let change = list.encode(&Vec::from_iter(elements)).map(Change::Append);
        self.change(list.path, change)
    }

    /// Adds members to a set, or starts one.
    pub fn insert<T: SetMember>(self, set: Attribute<Set<T>>, members: impl IntoIterator<Item = T>) -> Self {
        self.change_members(set, Set::from_iter(members), Change::Add)
    }

    /// Takes members out of a set. One that is not there is no error.
    pub fn discard<T: SetMember>(self, set: Attribute<Set<T>>, members: impl IntoIterator<Item = T>) -> Self {
        self.change_members(set, Set::from_iter(members), Change::Discard)
    }

    /// Makes an optional field `None`, or takes an entry out of a map or an element out of a list.
    pub fn remove<T>(self, attribute: Attribute<T>) -> Self {
        self.change(attribute.path, Ok(Change::Remove))
    }

    /// Adds a condition to those it already has.
    pub fn when(self, condition: Condition) -> Self {
        Self(self.0.when(condition))
    }

    fn change_members<T: SetMember>(
        self,
        set: Attribute<Set<T>>,
        members: Set<T>,
        change: fn(AttributeValue) -> Change,
    ) -> Self {
        if members.is_empty() {
            return self;
        }
        let change = set.encode(&members).map(change);
        self.change(set.path, change)
    }

    fn change(mut self, path: Path, change: Result<Change>) -> Self {
        let action = &mut self.0.step.action;
        if let Ok(Action::Update(_, changes)) = action
            && let Err(error) = change.and_then(|change| changes.add(path, change))
        {
            *action = Err(error);
        }
        self
    }
}

impl<E> From<Update<E>> for Write<E> {
    fn from(update: Update<E>) -> Self {
        update.0
    }
}

impl<E: Entity> IntoFuture for Update<E> {
    type Output = Result<E>;
    type IntoFuture = BoxFuture<'static, Result<E>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let item = self.0.step.send(ReturnValue::AllNew).await?.unwrap_or_default();
            E::from_item(item)?.ok_or_else(|| Error::Corrupt(format!("an update returned no {}", E::TYPE)))
        })
    }
}

impl FromIterator<(String, Change)> for Changes {
    fn from_iter<I: IntoIterator<Item = (String, Change)>>(changes: I) -> Self {
        Self(changes.into_iter().map(|(name, change)| (Path::of(name.into()), change)).collect())
    }
}

impl Changes {
    /// DynamoDB takes one change for each place. A later one replaces an earlier, unless that would lose elements.
    fn add(&mut self, path: Path, change: Change) -> Result<()> {
        self.0.retain(|(earlier, change)| !matches!(change, Change::Initial(_)) || earlier.root != path.root);
        if let Some(position) = self.0.iter().position(|(earlier, _)| *earlier == path) {
            let (_, earlier) = self.0.remove(position);
            if change.is_of_elements() || earlier.is_of_elements() {
                let problem = format!("attribute {} is changed twice in one update", path.root);
                return Err(Error::Invalid(problem));
            }
        }
        self.0.push((path, change));
        Ok(())
    }

    /// `None` if there is nothing to change.
    pub fn render(self, placeholders: &mut Placeholders) -> Option<String> {
        let [mut sets, mut adds, mut deletes, mut removes] = [const { Vec::new() }; 4];
        for (path, change) in self.0 {
            let place = placeholders.path(&path);
            let mut value = |value| placeholders.value(value);
            match change {
                Change::Set(new) => sets.push(format!("{place} = {}", value(new))),
                Change::SetIfAbsent(new) | Change::Initial(new) => {
                    sets.push(format!("{place} = if_not_exists({place}, {})", value(new)));
                }
                // DynamoDB promises ADD only for an attribute at the top.
                Change::Add(amount) if amount.is_n() && !path.steps.is_empty() => {
                    let zero = value(AttributeValue::N("0".into()));
                    sets.push(format!("{place} = if_not_exists({place}, {zero}) + {}", value(amount)));
                }
                Change::Add(amount) => adds.push(format!("{place} {}", value(amount))),
                Change::Append(elements) => {
                    let empty = value(AttributeValue::L(Vec::new()));
                    let elements = value(elements);
                    sets.push(format!("{place} = list_append(if_not_exists({place}, {empty}), {elements})"));
                }
                Change::Discard(members) => deletes.push(format!("{place} {}", value(members))),
                Change::Remove => removes.push(place),
            }
        }
        let clauses = [("SET", sets), ("ADD", adds), ("DELETE", deletes), ("REMOVE", removes)].into_iter();
        let clauses = clauses.filter(|(_, actions)| !actions.is_empty());
        let clauses = Vec::from_iter(clauses.map(|(verb, actions)| format!("{verb} {}", actions.join(", "))));
        (!clauses.is_empty()).then(|| clauses.join(" "))
    }
}

impl Change {
    fn is_of_elements(&self) -> bool {
        matches!(self, Self::Append(_) | Self::Discard(_))
            || matches!(self, Self::Add(amount) if !amount.is_n())
    }
}
