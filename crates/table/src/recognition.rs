//! Which entity an item is: by its type attribute if the table has one, and otherwise by its primary key.

use crate::declaration::Declaration;
use crate::key::describe;
use crate::key_attribute::primary_key;
use crate::{Error, Item, Result, Schema, Stored};

/// Whether the item is the declared entity. An index may leave out the type attribute.
pub fn holds<S: Schema>(entity: &Declaration, item: &Item, holds_type: bool) -> bool {
    match S::TYPE_ATTRIBUTE.filter(|_| holds_type) {
        Some(_) => type_of::<S>(item) == Some(entity.type_name),
        None => (entity.has_shape)(item),
    }
}

/// The first of `E`'s entities that the item is.
pub(crate) fn entity_of<E: Stored>(item: &Item, holds_type: bool) -> Option<&'static Declaration> {
    let mut found = None;
    E::declarations(&mut |entity| {
        if found.is_none() && holds::<E::Table>(entity, item, holds_type) {
            found = Some(entity);
        }
    });
    found
}

/// Passes over an item that is no `E`, unless only a mistake about its type keeps it from being one. Such a mistake
/// would make every read find nothing. `read` names the attributes that were asked for, if not all were.
pub fn pass_over<E: Stored, T>(item: &Item, read: Option<&[&str]>) -> Result<Option<T>> {
    let Some(attribute) = E::Table::TYPE_ATTRIBUTE else { return Ok(None) };
    // A failed transaction also gives the items of its other tables.
    if !primary_key::<E::Table>().all(|key| item.contains_key(key.name)) {
        return Ok(None);
    }
    let (stored, mut mistaken) = (type_of::<E::Table>(item), None);
    E::declarations(&mut |entity| {
        let resembles = match stored {
            Some(name) => name.eq_ignore_ascii_case(entity.type_name),
            None => has_its_marks(entity, item, read),
        };
        if resembles && (entity.has_shape)(item) {
            mistaken = Some(entity);
        }
    });
    let Some(Declaration { name, type_name, .. }) = mistaken else { return Ok(None) };
    let problem = match stored {
        Some(stored) => format!("its {attribute} is {stored:?}, and the declared name is {type_name:?}"),
        None => format!(
            "it has no attribute {attribute}; set the schema's TYPE_ATTRIBUTE to the table's, or to None if it has none"
        ),
    };
    Err(Error::Corrupt(format!(
        "the item {} has the key of a {name}, but {problem}",
        describe::<E::Table>(item)
    )))
}

pub(crate) fn type_of<S: Schema>(item: &Item) -> Option<&str> {
    item.get(S::TYPE_ATTRIBUTE?)?.as_s().ok().map(String::as_str)
}

/// Where its key has no literal to know it by, an item must have one of the entity's attributes.
fn has_its_marks(entity: &Declaration, item: &Item, read: Option<&[&str]>) -> bool {
    let mut asked = entity.attributes().filter(|name| read.is_none_or(|read| read.contains(name))).peekable();
    entity.has_literal() || asked.peek().is_none() || asked.any(|name| item.contains_key(name))
}
