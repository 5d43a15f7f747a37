//! A table's definition in DynamoDB: making it, and reading it.

use std::time::Duration;

use aws_sdk_dynamodb::error::BuildError;
use aws_sdk_dynamodb::operation::create_table::builders::CreateTableFluentBuilder;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, GlobalSecondaryIndex, IndexStatus, KeySchemaElement, KeyType,
    LocalSecondaryIndex, Projection, ProjectionType, TableDescription, TableStatus, TimeToLiveSpecification,
    TimeToLiveStatus,
};
use tokio::time::Instant;

use super::definition::{Definition, IndexDefinition, KeyDefinition, KeySchema};
use crate::write::incomplete;
use crate::{Backoff, Error, Model, Result, Schema, Table};

const TIME_TO_BECOME_ACTIVE: Duration = Duration::from_secs(300);

/// A table as DynamoDB describes it.
pub(super) struct LiveTable {
    pub definition: Definition,
    /// The global indexes that are being built or deleted.
    pub unready: Vec<String>,
    /// DynamoDB brings it up to date every six hours or so.
    pub item_count: usize,
}

impl<S: Schema> Model<S> {
    /// Creates the table, billed on demand, with its indexes and TTL, and waits until it can be used. It fails if a
    /// table has that name already. A table for production is better made from [`Model::cloud_formation`].
    pub async fn create_table(&self, table: &Table<S>) -> Result<()> {
        let (definition, client) = (self.definition()?, &table.database.client);
        table
            .send(define(client.create_table().table_name(table.name()), &definition).map_err(incomplete)?)
            .await?;

        let mut backoff =
            Backoff::until(Instant::now() + TIME_TO_BECOME_ACTIVE, table.ambient().random.clone());
        loop {
            let error = match description(table).await {
                Ok(found) if found.table_status == Some(TableStatus::Active) => break,
                Ok(_) => Error::Unavailable(format!("table {} is not active yet", table.name()).into()),
                // A new table may not be found at first.
                Err(error) if error.is_missing_table() => error,
                Err(error) => return Err(error),
            };
            backoff.pause_or(error).await?;
        }
        let Some(attribute) = definition.expiry else { return Ok(()) };
        let ttl = TimeToLiveSpecification::builder().enabled(true).attribute_name(attribute);
        let request = client.update_time_to_live().table_name(table.name());
        table.send(request.time_to_live_specification(ttl.build().map_err(incomplete)?)).await.map(drop)
    }
}

impl LiveTable {
    pub async fn read<S: Schema>(table: &Table<S>) -> Result<Self> {
        let found = description(table).await?;
        let request = table.database.client.describe_time_to_live().table_name(table.name());
        let ttl = table.send(request).await?.time_to_live_description.filter(|ttl| {
            matches!(ttl.time_to_live_status, Some(TimeToLiveStatus::Enabled | TimeToLiveStatus::Enabling))
        });
        let index = |name: Option<&str>, keys, projection: Option<&Projection>, is_local| {
            let partial = projection.filter(|it| it.projection_type != Some(ProjectionType::All));
            let included = partial.map(|it| it.non_key_attributes().iter().cloned().collect());
            (
                name.unwrap_or_default().to_owned(),
                IndexDefinition { keys: schema_of(&found, keys), is_local, included },
            )
        };
        let (globals, locals) =
            (found.global_secondary_indexes().iter(), found.local_secondary_indexes().iter());
        let unready = globals
            .clone()
            .filter(|it| matches!(it.index_status, Some(IndexStatus::Creating | IndexStatus::Deleting)));
        let globals = globals.map(|it| index(it.index_name(), it.key_schema(), it.projection(), false));
        let locals = locals.map(|it| index(it.index_name(), it.key_schema(), it.projection(), true));
        let definition = Definition {
            primary: schema_of(&found, found.key_schema()),
            indexes: globals.chain(locals).collect(),
            expiry: ttl.and_then(|ttl| ttl.attribute_name),
        };
        let item_count = found.item_count.and_then(|count| count.try_into().ok()).unwrap_or_default();
        Ok(Self { definition, unready: unready.filter_map(|it| it.index_name.clone()).collect(), item_count })
    }
}

async fn description<S: Schema>(table: &Table<S>) -> Result<TableDescription> {
    let reply = table.send(table.database.client.describe_table().table_name(table.name())).await?;
    reply.table.ok_or_else(|| Error::Unavailable("a table's description is empty".into()))
}

fn schema_of(table: &TableDescription, elements: &[KeySchemaElement]) -> KeySchema {
    let define = |element: &KeySchemaElement| {
        let name = element.attribute_name.clone();
        let attribute = table.attribute_definitions().iter().find(|it| it.attribute_name == name);
        KeyDefinition {
            name,
            attribute_type: attribute.map(|it| it.attribute_type.to_string()).unwrap_or_default(),
        }
    };
    let with_role = |role| elements.iter().filter(|element| element.key_type == role).map(define).collect();
    KeySchema { partition: with_role(KeyType::Hash), sort: with_role(KeyType::Range) }
}

fn define(
    request: CreateTableFluentBuilder,
    table: &Definition,
) -> Result<CreateTableFluentBuilder, BuildError> {
    let mut request =
        request.billing_mode(BillingMode::PayPerRequest).set_key_schema(elements(&table.primary)?);
    for (name, attribute_type) in table.key_attributes() {
        let attribute =
            AttributeDefinition::builder().attribute_name(name).attribute_type(attribute_type.into());
        request = request.attribute_definitions(attribute.build()?);
    }
    for (name, index) in &table.indexes {
        let projection = Projection::builder().projection_type(index.projection().into());
        let projection = projection.set_non_key_attributes(index.non_key_attributes()).build();
        let keys = elements(&index.keys)?;
        request = if index.is_local {
            let local = LocalSecondaryIndex::builder().index_name(name).set_key_schema(keys);
            request.local_secondary_indexes(local.projection(projection).build()?)
        } else {
            let global = GlobalSecondaryIndex::builder().index_name(name).set_key_schema(keys);
            request.global_secondary_indexes(global.projection(projection).build()?)
        };
    }
    Ok(request)
}

fn elements(keys: &KeySchema) -> Result<Option<Vec<KeySchemaElement>>, BuildError> {
    let element = |(key, role): (&KeyDefinition, &str)| {
        KeySchemaElement::builder().attribute_name(&key.name).key_type(role.into()).build()
    };
    keys.elements().map(element).collect::<Result<_, _>>().map(Some)
}
