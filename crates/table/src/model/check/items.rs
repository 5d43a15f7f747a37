//! What a model makes of one stored item, and what writing it back would do to it.

use std::collections::{BTreeSet, HashMap};

use aws_sdk_dynamodb::types::AttributeValue::{self, Bs, L, M, N, Ns, Ss};

use super::FindingKind;
use crate::declaration::{Declaration, Role};
use crate::key::describe;
use crate::key_attribute::primary_key;
use crate::model::definition::{Definition, IndexDefinition};
use crate::recognition::{holds, type_of};
use crate::{Item, Schema, checksum, number};

#[derive(Default)]
pub(super) struct Verdict {
    /// The position of the one entity that recognises it.
    pub entity: Option<usize>,
    /// Words that fit every item with the same fault, so that those count as one finding.
    pub faults: BTreeSet<(FindingKind, String)>,
    /// What only this item has of its fault.
    pub detail: Option<String>,
}

pub(super) fn examine<S: Schema>(entities: &[&Declaration], table: &Definition, item: &Item) -> Verdict {
    let claiming = Vec::from_iter((0..entities.len()).filter(|at| holds::<S>(entities[*at], item, true)));
    let only = |kind, message| Verdict { faults: [(kind, message)].into(), ..Verdict::default() };
    let [position] = claiming[..] else {
        let names = Vec::from_iter(claiming.iter().map(|at| entities[*at].name)).join(" and ");
        return match claiming.is_empty() {
            true => only(FindingKind::Unrecognised, format!("no entity recognises {}", stranger::<S>(item))),
            false => only(FindingKind::Ambiguous, format!("{names} recognise the same items")),
        };
    };
    let (entity, name) = (entities[position], entities[position].name);
    let failure = |kind, message: String| {
        let (general, detail) =
            message.split_once(": ").map_or((&*message, None), |(it, rest)| (it, Some(rest)));
        Verdict { detail: detail.map(Into::into), ..only(kind, general.into()) }
    };
    let verdict = match (entity.rewrite)(item.clone()) {
        Err(_) if checksum::verify::<S>(item).is_err() => {
            only(FindingKind::Unreadable, format!("a stored {name} does not match its checksum"))
        }
        Err(error) => failure(FindingKind::Unreadable, error.to_string()),
        Ok(Err(error)) => failure(FindingKind::Unwritable, format!("a put of {name} is refused: {error}")),
        // A get would miss it, and a put would store a second item.
        Ok(Ok(written)) if primary_key::<S>().any(|key| key.find(item) != key.find(&written)) => {
            let problem = format!("a stored {name} has another key than its declaration gives");
            failure(FindingKind::Unreadable, format!("{problem}: {}", describe::<S>(&written)))
        }
        Ok(Ok(written)) => {
            let mut faults = effects::<S>(entity, table, item, &written);
            faults.extend(late_expiry(entity, item));
            Verdict { faults, ..Verdict::default() }
        }
    };
    Verdict { entity: Some(position), ..verdict }
}

fn late_expiry(entity: &Declaration, item: &Item) -> Option<(FindingKind, String)> {
    let field = entity.fields.iter().find(|field| matches!(field.role, Role::Expiry { .. }))?;
    let expiry: f64 = item.get(field.attribute)?.as_n().ok()?.parse().ok()?;
    let message = || {
        format!(
            "attribute {} of a stored {} is not in seconds, so it never expires",
            field.attribute, entity.name
        )
    };
    // The last second of the year 9999 is a usual way to say never.
    (expiry > 253_402_300_799.0).then(|| (FindingKind::Expiry, message()))
}

/// Such items, by their type or else by how their keys start.
fn stranger<S: Schema>(item: &Item) -> String {
    let outline = |key: &str| {
        let text = item.get(key).and_then(|value| value.as_s().ok()).map_or("", String::as_str);
        let word = text.find(|letter: char| !letter.is_ascii_alphabetic());
        let label =
            word.filter(|end| text[*end..].starts_with(['#', '|', ':', '_'])).map_or("", |end| &text[..=end]);
        format!("{key} {label}…")
    };
    match (S::TYPE_ATTRIBUTE, type_of::<S>(item)) {
        (Some(attribute), Some(name)) => format!("the {attribute} {name:?}"),
        (Some(attribute), None) => format!("items without {attribute}, the schema's TYPE_ATTRIBUTE"),
        (None, _) => {
            format!("the keys {}", Vec::from_iter(primary_key::<S>().map(|key| outline(key.name))).join(", "))
        }
    }
}

fn effects<S: Schema>(
    declaration: &Declaration,
    table: &Definition,
    stored: &Item,
    written: &Item,
) -> BTreeSet<(FindingKind, String)> {
    let entity = declaration.name;
    // The attributes that need no finding of their own.
    let (mut faults, mut told) = (BTreeSet::new(), Vec::<&str>::from_iter(S::CHECKSUM_ATTRIBUTE));
    for (name, index) in &table.indexes {
        let message = match (entry(index, stored), entry(index, written)) {
            (Some(_), None) => format!("a put of {entity} would take it out of index {name}"),
            (None, Some(_)) => {
                format!("a stored {entity} is not in index {name}, so a query of that misses it")
            }
            (Some(old), Some(new)) if !old.iter().zip(&new).all(|(old, new)| is_same(old, new)) => {
                format!("a put of {entity} would give it other keys in index {name}")
            }
            _ => continue,
        };
        faults.insert((FindingKind::IndexEntry, message));
        let keys = index.keys.elements().map(|(key, _)| key.name.as_str());
        told.extend(keys.filter(|name| declaration.composed.contains(name)));
    }
    let mut note = |verb, path: &str| {
        if !told.contains(&path) {
            faults
                .insert((FindingKind::Attribute, format!("a put of {entity} would {verb} attribute {path}")));
        }
    };
    compare_maps("", stored, written, &mut note);
    faults
}

/// The item's keys in the index, if it is in it.
fn entry<'a>(index: &IndexDefinition, item: &'a Item) -> Option<Vec<&'a AttributeValue>> {
    index.keys.elements().map(|(key, _)| item.get(&key.name)).collect()
}

type Map = HashMap<String, AttributeValue>;
type Note<'a> = dyn FnMut(&'static str, &str) + 'a;

fn compare_maps(path: &str, stored: &Map, written: &Map, note: &mut Note) {
    for (name, value) in stored.iter().filter(|(_, value)| !value.is_null()) {
        let path = format!("{path}{name}");
        match written.get(name) {
            Some(new) => compare(&path, value, new, note),
            None => note("lose", &path),
        }
    }
}

fn compare(path: &str, stored: &AttributeValue, written: &AttributeValue, note: &mut Note) {
    match (stored, written) {
        (M(stored), M(written)) => compare_maps(&format!("{path}."), stored, written, note),
        (L(stored), L(written)) if stored.len() == written.len() => {
            let path = format!("{path}[]");
            stored.iter().zip(written).for_each(|(stored, written)| compare(&path, stored, written, note));
        }
        _ if !is_same(stored, written) => note("change", path),
        _ => {}
    }
}

/// DynamoDB keeps neither a number's spelling nor a set's order.
fn is_same(a: &AttributeValue, b: &AttributeValue) -> bool {
    let numbers = |all: &[String]| BTreeSet::from_iter(all.iter().map(|digits| number::to_sortable(digits)));
    match (a, b) {
        (N(a), N(b)) => number::to_sortable(a) == number::to_sortable(b),
        (Ns(a), Ns(b)) => numbers(a) == numbers(b),
        (Ss(a), Ss(b)) => BTreeSet::from_iter(a) == BTreeSet::from_iter(b),
        (Bs(a), Bs(b)) => {
            let [a, b] = [a, b].map(|all| BTreeSet::<&[u8]>::from_iter(all.iter().map(AsRef::as_ref)));
            a == b
        }
        _ => a == b,
    }
}
