//! The steps that derived code takes between an entity and its item. Not for direct use.

use aws_sdk_dynamodb::types::AttributeValue;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use crate::attribute_type::{of as attribute_type, of_set as set_type};
pub use crate::checksum::{add as add_checksum, verify};
pub use crate::declaration::{Declaration, Field, Keys, Role};
pub use crate::declared_key::DeclaredKey;
use crate::declared_key::Values;
pub use crate::key_attribute::KeyAttribute;
pub use crate::key_part::Kind;
pub use crate::pattern::{FinerTime, Part, Pattern, Segment, Style};
pub use crate::recognition::{holds, pass_over};
pub use crate::spelling::Spelling;
use crate::spelling::{Problem, TOO_FINE, hold_all_of, iso_time};
use crate::{
    Attribute, Clock, Entity, Error, Expiry, Index, Item, Key, KeyPart, Member, Query, Result, Schema,
    Stored, set,
};

pub const fn is_local(index: Index) -> bool {
    index.is_local()
}

pub const fn spelled<T, Access>(name: &'static str, spelling: Spelling) -> Attribute<T, Access> {
    Attribute::spelled(name, spelling)
}

pub const fn member<Parent, T>(name: &'static str) -> Member<Parent, T> {
    Member::named(name)
}

pub fn key<E>(partition: (&DeclaredKey, Values), sort: Option<(&DeclaredKey, Values)>) -> Key<E> {
    let write = |(key, values): (&DeclaredKey, Values)| key.1.write(key.0, values);
    let key = Key::new(write(partition).and_then(|partition| Ok((partition, sort.map(write).transpose()?))));
    key.unless(shared_by_times([Some(partition), sort]))
}

/// Two times must not give one primary key, also where an attribute keeps what the key leaves out.
fn shared_by_times(keys: [Option<(&DeclaredKey, Values)>; 2]) -> Option<Problem> {
    let parts = keys.into_iter().flatten().flat_map(|(DeclaredKey(key, pattern), values)| {
        pattern.parts().zip(values).map(move |(part, value)| (*key, part, *value))
    });
    let mut times = parts.clone().filter(|(_, part, _)| part.spelling.is_time() && !part.is_source);
    times.find_map(|(key, part, value)| {
        let places = parts.clone().filter(|(_, other, _)| other.name == part.name);
        let spellings = Vec::from_iter(places.map(|(_, other, _)| other.spelling));
        let cure = "or make the key of a field that holds no more than it spells";
        (!hold_all_of(&spellings, value)).then(|| part.refusal(key, &format!("{TOO_FINE}, {cure}")))
    })
}

/// `values` has those of each attribute of the partition key.
pub fn query<E: Stored>(keys: &'static Keys, values: &[Values]) -> Query<E> {
    let write =
        |(DeclaredKey(key, pattern), values): (&DeclaredKey, &Values)| pattern.write_fitted(*key, values);
    Query::new(keys, keys.partition.iter().zip(values).map(write).collect())
}

/// What an entity's method gives.
pub fn kind_of<'a, E: 'a, T: KeyPart>(_method: fn(&'a E) -> T) -> Kind {
    T::kind()
}

pub fn rewrite<E: Entity>(item: Item) -> Result<Result<Item>> {
    Ok(E::from_item(item)?.ok_or_else(|| Error::Invalid(format!("the item is no {}", E::TYPE)))?.to_item())
}

pub fn start<E: Entity>(entity: &E) -> Result<Item> {
    let mut item = entity.primary_key().into_item()?;
    if let Some(name) = E::Table::TYPE_ATTRIBUTE {
        insert(&mut item, name, AttributeValue::S(E::TYPE.into()))?;
    }
    Ok(item)
}

/// A field as the table holds it, and whether nothing of it was lost. An empty set is null, like `None`.
pub(crate) fn value(
    attribute: &str,
    spelling: Spelling,
    field: &(impl Serialize + ?Sized),
) -> Result<(AttributeValue, bool)> {
    let invalid = |problem: String| Error::Invalid(format!("attribute {attribute}: {problem}"));
    let mut value = serde_dynamo::to_attribute_value(field).map_err(|error| invalid(error.to_string()))?;
    set::drop_empty_sets(&mut value);
    spelling.write_attribute(value).map_err(invalid)
}

pub fn write(item: &mut Item, attribute: &str, spelling: Spelling, field: &impl Serialize) -> Result<()> {
    match value(attribute, spelling, field)?.0 {
        AttributeValue::Null(_) => Ok(()),
        value => insert(item, attribute, value),
    }
}

/// The attribute of a field that is in the primary key too. If it held less, the entity that is read would have
/// another key.
pub fn write_whole(
    item: &mut Item,
    attribute: &str,
    spelling: Spelling,
    field: &impl Serialize,
) -> Result<()> {
    match value(attribute, spelling, field)? {
        (value, true) => insert(item, attribute, value),
        (_, false) => Err(Error::Invalid(format!("attribute {attribute} {TOO_FINE}"))),
    }
}

pub(crate) fn insert(item: &mut Item, attribute: &str, value: AttributeValue) -> Result<()> {
    match item.insert(attribute.into(), value) {
        Some(earlier) if item.get(attribute) != Some(&earlier) => {
            Err(Error::Invalid(format!("attribute {attribute} is declared twice, with different values")))
        }
        _ => Ok(()),
    }
}

pub fn read<E: Entity, T: DeserializeOwned>(
    item: &mut Item,
    attribute: &str,
    spelling: Spelling,
) -> Result<T> {
    let value = item.remove(attribute);
    let absent = value.is_none();
    let value = spelling.read_attribute(value.unwrap_or(AttributeValue::Null(true)));
    let field =
        value.and_then(|value| serde_dynamo::from_attribute_value(value).map_err(|error| error.to_string()));
    field.map_err(|problem| match absent {
        true => corrupt(E::TYPE, attribute, "is missing"),
        false => corrupt(E::TYPE, attribute, &format!("is unreadable: {problem}")),
    })
}

pub fn read_or_default<E: Entity, T: DeserializeOwned + Default>(
    item: &mut Item,
    attribute: &str,
    spelling: Spelling,
) -> Result<T> {
    if item.contains_key(attribute) { read::<E, T>(item, attribute, spelling) } else { Ok(T::default()) }
}

pub fn time(item: &Item, attribute: &str, spelling: Spelling) -> Option<Timestamp> {
    iso_time(spelling.read_attribute(item.get(attribute)?.clone()).ok()?.as_s().ok()?).ok()
}

pub fn expiry<T: Into<Option<Expiry>>>(field: T) -> Option<Expiry> {
    field.into()
}

/// Whether expiry hides the item, for a projection that may not have that field.
pub fn is_hidden(entity: &Declaration, item: &Item, clock: &Clock) -> Result<bool> {
    let hiding = entity.attribute_with(Role::Expiry { hides: true });
    let Some((name, value)) = hiding.and_then(|name| item.get_key_value(name)) else { return Ok(false) };
    let expiry: Option<Expiry> = serde_dynamo::from_attribute_value(value.clone())
        .map_err(|problem| corrupt(entity.type_name, name, &format!("is unreadable: {problem}")))?;
    Ok(expiry.is_some_and(|expiry| expiry.has_passed(clock.now())))
}

/// The key that an item was found under, for [`check_key`].
pub fn stored_key<E: Entity>(item: &Item) -> Result<Key<E>> {
    Key::of_item::<E::Table>(item)
}

/// An entity that would be written back under another key, as `007` is when read as 7, is not as declared.
pub fn check_key<E: Entity>(entity: &E, stored: &Key<E>) -> Result<()> {
    let own = entity.primary_key();
    if (own.partition(), own.sort()) == (stored.partition(), stored.sort()) {
        return Ok(());
    }
    let problem = format!("a stored {} has another key than its declaration gives", E::TYPE);
    Err(Error::Corrupt(format!("{problem}: {stored:?}, not {own:?}")))
}

pub(crate) fn corrupt(type_name: &str, attribute: &str, problem: &str) -> Error {
    Error::Corrupt(format!("attribute {attribute} of a stored {type_name} {problem}"))
}
