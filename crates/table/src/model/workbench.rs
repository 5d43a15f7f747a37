//! A model as a file that NoSQL Workbench imports.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::definition::{IndexDefinition, KeyDefinition, KeySchema};
use crate::declaration::Declaration;
use crate::key_attribute::is_primary_key;
use crate::recognition::holds;
use crate::{Item, Model, Result, Schema};

impl<S: Schema> Model<S> {
    /// The JSON of a NoSQL Workbench model, dated `now`, with a facet for each entity. `samples` are items to show in
    /// it, as [`Stored::to_item`](crate::Stored::to_item) gives them.
    ///
    /// Version 1.0 of that format has no local indexes and no keys of several attributes. The model's description
    /// names the indexes that are left out for that.
    pub fn workbench(&self, table_name: &str, samples: &[Item], now: Timestamp) -> Result<String> {
        let definition = self.definition()?;
        let fits = |index: &IndexDefinition| {
            !index.is_local && index.keys.partition.len().max(index.keys.sort.len()) == 1
        };
        let (indexes, left_out): (Vec<_>, Vec<_>) =
            definition.indexes.iter().partition(|(_, index)| fits(index));

        // Workbench gives each attribute one type, and needs one.
        let fields = self.entities.iter().rev().flat_map(|entity| entity.fields);
        let mut types = BTreeMap::<&str, &str>::from_iter(
            fields.map(|it| (it.attribute, (it.attribute_type)().unwrap_or("S"))),
        );
        types.extend(bookkeeping::<S>().map(|name| -> (&str, &str) { (name, "S") }));
        types.extend(definition.key_attributes());
        types.retain(|name, _| !is_primary_key::<S>(name));

        let table = json!({
            "TableName": table_name,
            "KeyAttributes": key_attributes(&definition.primary),
            "NonKeyAttributes": Vec::from_iter(types.into_iter().map(|(name, it)| attribute(name, it))),
            "TableFacets": Vec::from_iter(self.entities.iter().map(|entity| facet::<S>(entity, samples))),
            "GlobalSecondaryIndexes": Vec::from_iter(indexes.into_iter().map(|(name, it)| index(name, it))),
            "TableData": data(samples, |item| !self.entities.iter().any(|entity| holds::<S>(entity, item, true))),
            "DataAccess": {"MySql": {}},
        });
        let left_out = left_out
            .into_iter()
            .map(|(name, index)| format!("Not shown: index {name}, with {}.", index.keys));
        let date = now.strftime("%b %d, %Y, %I:%M %p").to_string();
        let metadata = json!({
            "Author": "",
            "DateCreated": date,
            "DateLastModified": date,
            "Description": Vec::from_iter(left_out).join(" "),
            "Version": "1.0",
        });
        Ok(format!(
            "{:#}\n",
            json!({"ModelName": table_name, "ModelMetadata": metadata, "DataModel": [table]})
        ))
    }
}

fn bookkeeping<S: Schema>() -> impl Iterator<Item = &'static str> {
    S::TYPE_ATTRIBUTE.into_iter().chain(S::CHECKSUM_ATTRIBUTE)
}

fn facet<S: Schema>(entity: &Declaration, samples: &[Item]) -> Value {
    let aliases = ["PartitionKeyAlias", "SortKeyAlias"].into_iter();
    let aliases = BTreeMap::from_iter(aliases.zip(entity.primary.all().map(|key| key.1.to_string())));
    let names = entity.attributes().chain(entity.composed.iter().copied()).chain(bookkeeping::<S>());
    json!({
        "FacetName": entity.name,
        "KeyAttributeAlias": aliases,
        "NonKeyAttributes": BTreeSet::from_iter(names.filter(|name| !is_primary_key::<S>(name))),
        "TableData": data(samples, |item| holds::<S>(entity, item, true)),
        "DataAccess": {"MySql": {}},
    })
}

fn data(samples: &[Item], is_wanted: impl Fn(&Item) -> bool) -> Value {
    let wanted = samples.iter().filter(|item| is_wanted(item));
    let mut data = json!(Vec::from_iter(wanted.cloned().map(serde_dynamo::Item::from)));
    data.sort_all_objects();
    data
}

fn index(name: &str, index: &IndexDefinition) -> Value {
    let mut projection = json!({"ProjectionType": index.projection()});
    if let Some(included) = index.non_key_attributes() {
        projection["NonKeyAttributes"] = included.into();
    }
    json!({"IndexName": name, "KeyAttributes": key_attributes(&index.keys), "Projection": projection})
}

fn key_attributes(keys: &KeySchema) -> Value {
    let entry = |(role, (key, _)): (&str, (&KeyDefinition, _))| {
        (role.to_owned(), attribute(&key.name, &key.attribute_type))
    };
    Value::Object(["PartitionKey", "SortKey"].into_iter().zip(keys.elements()).map(entry).collect())
}

fn attribute(name: &str, attribute_type: &str) -> Value {
    json!({"AttributeName": name, "AttributeType": attribute_type})
}
