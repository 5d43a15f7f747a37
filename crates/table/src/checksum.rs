//! An item's checksum, in a table whose [`Schema`] asks for one.
//!
//! ```text
//! <CRC-32: 8 hex digits> [<version attribute>=<version>] <attribute>...
//! ```
//!
//! It covers the primary key, the type, and the attributes that it names. Naming them lets any program check any
//! item, also one of a type or with attributes that it does not know. A program that keeps no checksums leaves
//! this one behind when it changes the item, but it does advance the version. So a checksum of another version is
//! stale, and counts as none.

use std::collections::BTreeMap;

use aws_sdk_dynamodb::types::AttributeValue;
use crc32fast::Hasher;

use crate::declaration::Role;
use crate::key::describe;
use crate::key_attribute::primary_key;
use crate::{Entity, Error, Item, Result, Schema, number};

/// Adds the checksum to an entity's item.
pub fn add<E: Entity>(item: &mut Item) {
    let Some(attribute) = E::Table::CHECKSUM_ATTRIBUTE else { return };
    let version = E::DECLARATION.attribute_with(Role::Version);
    let lock = version.and_then(|name| Some(format!("{name}={}", item.get(name)?.as_n().ok()?)));
    let fields =
        E::DECLARATION.attributes().filter(|name| item.contains_key(*name) && Some(*name) != version);
    let words = Vec::from_iter(lock.into_iter().chain(fields.map(|name| name.to_string()))).join(" ");
    item.insert(attribute.into(), AttributeValue::S(checksum::<E::Table>(item, &words)));
}

/// Works the checksum out again, over the same attributes.
pub(crate) fn renew<S: Schema>(item: &mut Item) {
    if let Some((attribute, text)) = stored::<S>(item) {
        item.insert(attribute.into(), AttributeValue::S(checksum::<S>(item, words_of(text))));
    }
}

/// Fails for an item that does not match its checksum. One that has none passes.
pub fn verify<S: Schema>(item: &Item) -> Result<()> {
    let Some((_, text)) = stored::<S>(item) else { return Ok(()) };
    let words = words_of(text);
    let is_stale = words.split(' ').filter_map(|word| word.split_once('=')).any(|(name, version)| {
        item.get(name).and_then(|value| value.as_n().ok()).is_some_and(|stored| stored != version)
    });
    if is_stale || checksum::<S>(item, words) == text {
        return Ok(());
    }
    Err(Error::Corrupt(format!("the item {} does not match its checksum", describe::<S>(item))))
}

fn stored<S: Schema>(item: &Item) -> Option<(&'static str, &str)> {
    let attribute = S::CHECKSUM_ATTRIBUTE?;
    Some((attribute, item.get(attribute)?.as_s().ok()?))
}

fn words_of(checksum: &str) -> &str {
    checksum.split_once(' ').unwrap_or_default().1
}

fn checksum<S: Schema>(item: &Item, words: &str) -> String {
    let mut hasher = Hasher::new();
    hasher.update(words.as_bytes());
    let always = primary_key::<S>().map(|key| -> &str { key.name }).chain(S::TYPE_ATTRIBUTE);
    for value in always.chain(words.split(' ')).filter_map(|name| item.get(name)) {
        hash(value, &mut hasher);
    }
    format!("{:08x} {words}", hasher.finalize())
}

/// DynamoDB keeps neither a number's spelling nor the order of a set or a map, so those do not count.
fn hash(value: &AttributeValue, hasher: &mut Hasher) {
    let number = |digits: &String| number::to_sortable(digits).unwrap_or_default();
    match value {
        AttributeValue::S(text) => hash_bytes(b'S', text.as_bytes(), hasher),
        AttributeValue::N(digits) => hash_bytes(b'N', number(digits).as_bytes(), hasher),
        AttributeValue::B(bytes) => hash_bytes(b'B', bytes.as_ref(), hasher),
        AttributeValue::Bool(truth) => hash_bytes(b'T', &[u8::from(*truth)], hasher),
        AttributeValue::Ss(texts) => hash_set(b's', texts.iter().map(String::as_bytes).collect(), hasher),
        AttributeValue::Ns(all) => hash_set(b'n', all.iter().map(number).collect(), hasher),
        AttributeValue::Bs(all) => {
            hash_set(b'b', all.iter().map(|it| -> &[u8] { it.as_ref() }).collect(), hasher)
        }
        AttributeValue::L(values) => {
            hash_bytes(b'L', &(values.len() as u32).to_be_bytes(), hasher);
            values.iter().for_each(|value| hash(value, hasher));
        }
        AttributeValue::M(map) => {
            hash_bytes(b'M', &(map.len() as u32).to_be_bytes(), hasher);
            for (name, value) in BTreeMap::from_iter(map) {
                hash_bytes(b'S', name.as_bytes(), hasher);
                hash(value, hasher);
            }
        }
        _ => hash_bytes(b'0', &[], hasher),
    }
}

fn hash_set(kind: u8, mut members: Vec<impl AsRef<[u8]> + Ord>, hasher: &mut Hasher) {
    members.sort();
    members.iter().for_each(|member| hash_bytes(kind, member.as_ref(), hasher));
}

fn hash_bytes(kind: u8, bytes: &[u8], hasher: &mut Hasher) {
    hasher.update(&[kind]);
    hasher.update(&(bytes.len() as u32).to_be_bytes());
    hasher.update(bytes);
}
