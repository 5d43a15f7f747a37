//! Writes of a whole entity that leave other programs' attributes as they are.

use std::collections::BTreeSet;

use aws_sdk_dynamodb::types::AttributeValue;

use crate::key_attribute::is_primary_key;
use crate::update::Change;
use crate::write::Action;
use crate::{
    Attribute, Condition, Entity, Error, Item, Key, Result, Schema, Table, Versioned, Write, checksum,
    overlay,
};

impl<S: Schema> Table<S> {
    /// Stores the entity if nobody else has since it was read, and advances its version. Attributes that the
    /// entity does not declare are kept. One that it declares is replaced whole.
    ///
    /// When the condition fails, the entity in hand is stale: read it again.
    pub fn save<E: Versioned<Table = S>>(&self, entity: &mut E) -> Write<E> {
        let (read_at, version) = (entity.version(), Attribute::<u64>::named(E::VERSION_ATTRIBUTE));
        entity.set_version(read_at + 1);
        match read_at {
            0 if E::MAY_LACK_VERSION => {
                let unversioned = Condition::is::<E>().and(!version.is_set());
                self.set_declared(entity).when(Condition::absent::<E>(self.now()).or(unversioned))
            }
            0 => self.create(entity),
            _ => self.set_declared(entity).when(version.equals(read_at)),
        }
    }

    /// Reads, changes and saves an entity, starting over whenever another writer got there first.
    /// Returns what is stored afterwards. It writes only what changed, and keeps what the entity does not
    /// declare, inside maps and lists too. An element of a list that is changed in its place counts as the same one.
    ///
    /// `change` returns `None` to write nothing. It may meet its own result, after a timeout that
    /// hid a success, so it should describe a state to reach and not a step to take.
    pub async fn modify<E: Versioned<Table = S> + Clone>(
        &self,
        key: Key<E>,
        mut change: impl FnMut(Option<E>) -> Option<E>,
    ) -> Result<Option<E>> {
        let change_and_advance = |stored: Option<E>| {
            let read_at = stored.as_ref().map_or(0, E::version);
            let mut changed = change(stored)?;
            changed.set_version(read_at + 1);
            Some(changed)
        };
        self.rewrite(key, change_and_advance, false).await
    }

    /// As [`Table::modify`], for an entity with no version. It starts over if any attribute that the entity
    /// declares has changed since the read.
    pub async fn patch<E: Entity<Table = S> + Clone>(
        &self,
        key: Key<E>,
        change: impl FnMut(Option<E>) -> Option<E>,
    ) -> Result<Option<E>> {
        self.rewrite(key, change, true).await
    }

    /// With no version to tell of other writers, it `compares_all`: every attribute that the change could see
    /// must be as it was read.
    async fn rewrite<E: Entity<Table = S> + Clone>(
        &self,
        key: Key<E>,
        mut change: impl FnMut(Option<E>) -> Option<E>,
        compares_all: bool,
    ) -> Result<Option<E>> {
        let mut item = self.consistent().get_item(key.clone()).await?;
        let mut backoff = self.backoff();
        loop {
            let stored = item.clone().map_or(Ok(None), |item| self.decode::<E>(item))?;
            let Some(changed) = change(stored.clone()) else { return Ok(stored) };
            let write = match item.as_ref().zip(stored.as_ref()) {
                Some((item, stored)) => self.set_changed(item, stored, &changed, compares_all)?,
                None => Some(self.create(&changed)),
            };
            let Some(write) = write else { return Ok(Some(changed)) };
            match write.await {
                Ok(()) => return Ok(Some(changed)),
                Err(error) if error.is_condition_failed() => {
                    item = error.into_found_item();
                    backoff.pause_or(Error::Contended).await?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn set_declared<E: Entity<Table = S>>(&self, entity: &E) -> Write<E> {
        let action = entity.to_item().map(|item| {
            let lacking = declared::<E>().filter(|name| !item.contains_key(*name));
            let removes = BTreeSet::from_iter(lacking).into_iter().map(|name| (name.into(), Change::Remove));
            let (key, rest): (Item, Item) = item.into_iter().partition(|(name, _)| is_primary_key::<S>(name));
            let sets = rest.into_iter().map(|(name, value)| (name, Change::Set(value)));
            Action::Update(key, sets.chain(removes).collect())
        });
        Write::new(self, action)
    }

    /// The update that turns the stored item into the changed entity, if it is still as it was read.
    /// `None` if they do not differ.
    fn set_changed<E: Entity<Table = S>>(
        &self,
        item: &Item,
        stored: &E,
        changed: &E,
        compares_all: bool,
    ) -> Result<Option<Write<E>>> {
        let (before, after) = (stored.to_item()?, changed.to_item()?);
        if stored.primary_key().into_texts() != changed.primary_key().into_texts() {
            let problem = format!("a change to a stored {} must keep its primary key", E::TYPE);
            return Err(Error::Invalid(problem));
        }
        let names = declared::<E>().chain(before.keys().chain(after.keys()).map(String::as_str));
        let names = BTreeSet::from_iter(names.filter(|name| !is_primary_key::<S>(name)));
        let key = changed.primary_key().into_item()?;
        let mut result = key.clone();
        for &name in &names {
            let is_derived = E::DECLARATION.composed.contains(&name) || Some(name) == S::CHECKSUM_ATTRIBUTE;
            let wanted = match (item.get(name), before.get(name), after.get(name)) {
                // These follow from the fields, so what is stored has no say.
                (_, _, after) if is_derived => after.cloned(),
                (Some(held), Some(before), Some(after)) => {
                    Some(overlay::apply(held, before, after).ok_or_else(|| unclear(name))?)
                }
                (held @ Some(AttributeValue::Null(_)), None, None) => held.cloned(),
                (_, _, after) => after.cloned(),
            };
            result.extend(wanted.map(|value| (name.to_owned(), value)));
        }
        checksum::renew::<S>(&mut result);
        // The checksum is of every field. An update changes one without the version, and shows only by removing
        // the checksum, so it would not show in an item that has none.
        let compares_all = compares_all || S::CHECKSUM_ATTRIBUTE.is_some_and(|name| !item.contains_key(name));

        let (mut changes, mut condition) = (Vec::new(), Condition::present::<E>(self.now()));
        for name in names {
            let (held, wanted) = (item.get(name), result.remove(name));
            let differs = wanted.as_ref() != held;
            if differs || compares_all {
                condition = condition.and(Condition::holds(name, held));
            }
            if differs {
                changes.push((name.to_owned(), wanted.map_or(Change::Remove, Change::Set)));
            }
        }
        let is_needed = !changes.is_empty();
        let action = Action::Update(key, changes.into_iter().collect());
        Ok(is_needed.then(|| Write::new(self, Ok(action)).when(condition)))
    }
}

fn unclear(attribute: &str) -> Error {
    Error::Invalid(format!(
        "attribute {attribute}: a list's elements hold more than is declared, and that could be lost; \
         change or remove elements in one step, and add them in another"
    ))
}

fn declared<'a, E: Entity>() -> impl Iterator<Item = &'a str> {
    E::DECLARATION.attributes().chain(E::DECLARATION.composed.iter().copied()).map(|name| -> &str { name })
}
