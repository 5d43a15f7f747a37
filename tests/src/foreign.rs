//! Tables that another team designed, made and read with the bare SDK.

use std::ops::Deref;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, GlobalSecondaryIndex, KeySchemaElement, KeyType, LocalSecondaryIndex,
    Projection, ProjectionType,
};
use evenkeel_local::Stack;
use evenkeel_table::{Database, Item, Schema, Table};
use serde_json::{Value, json};

/// A table's keys and indexes. A key is a String unless its name ends in `:N` or `:B`.
pub struct Design<'a> {
    keys: &'a [&'a str],
    indexes: Vec<IndexDesign<'a>>,
}

struct IndexDesign<'a> {
    name: &'a str,
    keys: &'a [&'a str],
    is_local: bool,
    /// The attributes that it includes, unless it holds all.
    included: Option<&'a [&'a str]>,
}

/// It derefs to the typed table.
pub struct ForeignTable<S> {
    pub name: String,
    client: Client,
    table: Table<S>,
}

impl<'a> Design<'a> {
    pub fn keyed(keys: &'a [&'a str]) -> Self {
        Self { keys, indexes: Vec::new() }
    }

    /// An index with the table's partition key is made a local one.
    pub fn index(self, name: &'a str, keys: &'a [&'a str]) -> Self {
        let is_local = keys[0] == self.keys[0];
        self.with(IndexDesign { name, keys, is_local, included: None })
    }

    pub fn global_index(self, name: &'a str, keys: &'a [&'a str]) -> Self {
        self.with(IndexDesign { name, keys, is_local: false, included: None })
    }

    pub fn partial_index(self, name: &'a str, keys: &'a [&'a str], included: &'a [&'a str]) -> Self {
        self.with(IndexDesign { name, keys, is_local: false, included: Some(included) })
    }

    fn with(mut self, index: IndexDesign<'a>) -> Self {
        self.indexes.push(index);
        self
    }

    pub async fn create<S: Schema>(self, stack: &Stack) -> ForeignTable<S> {
        let (client, name) =
            (stack.dynamodb().clone(), format!("{}-foreign", stack.template().tables[0].name));
        let request = client.create_table().table_name(&name).billing_mode(BillingMode::PayPerRequest);
        let mut request = request.set_key_schema(key_schema(self.keys));
        let keys = self.indexes.iter().flat_map(|index| index.keys).chain(self.keys);
        for (key, key_type) in std::collections::BTreeSet::from_iter(keys.copied().map(name_and_type)) {
            let definition =
                AttributeDefinition::builder().attribute_name(key).attribute_type(key_type.into());
            request = request.attribute_definitions(definition.build().unwrap());
        }
        for IndexDesign { name: index, keys, is_local, included } in self.indexes {
            let projection = Projection::builder()
                .projection_type(if included.is_some() {
                    ProjectionType::Include
                } else {
                    ProjectionType::All
                })
                .set_non_key_attributes(included.map(|names| names.iter().map(|it| it.to_string()).collect()))
                .build();
            request = if is_local {
                let local = LocalSecondaryIndex::builder().index_name(index).set_key_schema(key_schema(keys));
                request.local_secondary_indexes(local.projection(projection).build().unwrap())
            } else {
                let global =
                    GlobalSecondaryIndex::builder().index_name(index).set_key_schema(key_schema(keys));
                request.global_secondary_indexes(global.projection(projection).build().unwrap())
            };
        }
        request.send().await.unwrap();
        let table = Database::new(stack.dynamodb_as("library").config().clone(), stack.ambient().clone())
            .table(&name);
        ForeignTable { name, client, table }
    }
}

impl<S: Schema> ForeignTable<S> {
    /// Stores an item, given in DynamoDB's JSON, as another program would.
    pub async fn put_raw(&self, item: Value) {
        self.put_item(crate::world::sdk_item(item)).await;
    }

    /// As [`ForeignTable::put_raw`], from plain JSON.
    pub async fn put_plain(&self, item: Value) {
        self.put_item(serde_dynamo::to_item(item).unwrap()).await;
    }

    /// Every item in DynamoDB's JSON, in the order of their keys as text.
    pub async fn raw(&self) -> Vec<Value> {
        self.scan_as(|item| json!(serde_dynamo::Item::from(item))).await
    }

    /// As [`ForeignTable::raw`], in plain JSON.
    pub async fn plain(&self) -> Vec<Value> {
        self.scan_as(|item| serde_dynamo::from_item(item).unwrap()).await
    }

    async fn put_item(&self, item: Item) {
        self.client.put_item().table_name(&self.name).set_item(Some(item)).send().await.unwrap();
    }

    async fn scan_as(&self, convert: fn(Item) -> Value) -> Vec<Value> {
        let scan = self.client.scan().table_name(&self.name).into_paginator().items().send();
        let mut items = Vec::from_iter(scan.try_collect().await.unwrap().into_iter().map(convert));
        items.sort_by_key(|item| {
            (item[S::PARTITION_KEY].to_string(), S::SORT_KEY.map(|key| item[key].to_string()))
        });
        items
    }
}

impl<S> Deref for ForeignTable<S> {
    type Target = Table<S>;

    fn deref(&self) -> &Table<S> {
        &self.table
    }
}

fn name_and_type(key: &str) -> (&str, &str) {
    key.split_once(':').unwrap_or((key, "S"))
}

fn key_schema(keys: &[&str]) -> Option<Vec<KeySchemaElement>> {
    let element = |(key, role): (&&str, KeyType)| {
        KeySchemaElement::builder().attribute_name(name_and_type(key).0).key_type(role).build().unwrap()
    };
    Some(keys.iter().zip([KeyType::Hash, KeyType::Range]).map(element).collect())
}
