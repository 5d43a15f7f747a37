//! Where a table's definition is not what the model needs.

use super::FindingKind;
use crate::Schema;
use crate::declaration::Declaration;
use crate::model::definition::{Definition, IndexDefinition};
use crate::model::live::LiveTable;

pub(super) fn between(declared: &Definition, live: &LiveTable) -> Vec<(FindingKind, String)> {
    let (table, mut found) = (&live.definition, Vec::new());
    if declared.primary != table.primary {
        let message = format!("the table has {}, and the schema has {}", table.primary, declared.primary);
        found.push((FindingKind::Keys, message));
    }
    for (name, index) in &declared.indexes {
        let problem = match table.indexes.get(name) {
            None => Some("is declared, and the table does not have it".into()),
            Some(_) if live.unready.contains(name) => Some("is being built or deleted".into()),
            Some(own) => in_index(index, own),
        };
        found.extend(problem.map(|problem| (FindingKind::Index, format!("index {name} {problem}"))));
    }
    for (name, index) in table.indexes.iter().filter(|(name, _)| !declared.indexes.contains_key(*name)) {
        found.push((
            FindingKind::UndeclaredIndex,
            format!("no entity declares index {name}, with {}", index.keys),
        ));
    }
    let expiry = match (&declared.expiry, &table.expiry) {
        (Some(declared), None) => Some(format!("TTL is off, so nothing deletes items by {declared}")),
        (None, Some(own)) => Some(format!("TTL deletes items by {own}, and no entity declares that expiry")),
        (Some(declared), Some(own)) if declared != own => {
            Some(format!("TTL deletes items by {own}, and the entities expire by {declared}"))
        }
        _ => None,
    };
    found.extend(expiry.map(|message| (FindingKind::Expiry, message)));
    found
}

/// The indexes that the library would refuse to read, because their items cannot be told apart.
pub(super) fn unreadable_indexes<S: Schema>(entity: &Declaration) -> impl Iterator<Item = String> {
    entity.indexes.iter().filter_map(|keys| {
        let (index, attribute) = keys.index.zip(S::TYPE_ATTRIBUTE)?;
        index.mixes_types::<S>().then(|| {
            let problem = format!("does not hold {attribute}, so {} cannot be read from it", entity.name);
            format!("index {} {problem}; include that, or add `.of_one_type()`", index.name)
        })
    })
}

/// An index that holds more than is declared does no harm.
fn in_index(declared: &IndexDefinition, own: &IndexDefinition) -> Option<String> {
    let scope = |index: &IndexDefinition| if index.is_local { "local" } else { "global" };
    if declared.is_local != own.is_local {
        return Some(format!("is {}, and is declared as {}", scope(own), scope(declared)));
    }
    if declared.keys != own.keys {
        return Some(format!("has {}, and is declared with {}", own.keys, declared.keys));
    }
    // DynamoDB fetches from the table whatever a local index lacks.
    let held = own.included.as_ref().filter(|_| !own.is_local)?;
    let Some(needed) = &declared.included else {
        return Some(format!(
            "holds only some attributes; declare it with `.including(&{:?})`",
            Vec::from_iter(held)
        ));
    };
    let lacking = Vec::from_iter(needed.difference(held).map(String::as_str));
    (!lacking.is_empty()).then(|| format!("does not hold {}, which is declared", lacking.join(", ")))
}
