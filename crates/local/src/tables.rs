//! Gives a server the template's tables, indexes and streams, where it lacks them.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::BuildError;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, CreateGlobalSecondaryIndexAction, GlobalSecondaryIndex,
    GlobalSecondaryIndexUpdate, IndexStatus, KeySchemaElement, KeyType, Projection, ProjectionType,
    ScalarAttributeType, StreamSpecification, TableDescription, TableStatus,
};

use crate::template::{Index, KeyElement, Stream, Table};

const PAUSE: Duration = Duration::from_millis(50);
/// With [`PAUSE`], five minutes, as a new index must first take in every item.
const MOST_LOOKS: usize = 6_000;

/// Returns the ARN of the table's stream, if it has one. TTL stays off, as `ttl` does that work.
pub(crate) async fn ensure(client: &Client, table: &Table) -> Result<Option<String>> {
    for _ in 0..MOST_LOOKS {
        let found = match client.describe_table().table_name(&table.name).send().await {
            Ok(reply) => reply.table,
            Err(error)
                if error.as_service_error().is_some_and(|error| error.is_resource_not_found_exception()) =>
            {
                create(client, table).await?;
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        let Some(found) = found.filter(is_settled) else {
            tokio::time::sleep(PAUSE).await;
            continue;
        };
        // DynamoDB takes one change at a time.
        if let Some(index) = table.global_secondary_indexes.iter().find(|index| !has_index(&found, index)) {
            add_index(client, table, index).await?;
        } else if let Some(stream) = table.stream_specification.as_ref().filter(|_| !has_stream(&found)) {
            let update = client.update_table().table_name(&table.name);
            update.stream_specification(stream_specification(stream)?).send().await?;
        } else {
            return Ok(found.latest_stream_arn);
        }
    }
    bail!("table {} did not become active", table.name)
}

fn is_settled(found: &TableDescription) -> bool {
    let mut statuses = found.global_secondary_indexes().iter().filter_map(|index| index.index_status());
    found.table_status == Some(TableStatus::Active) && statuses.all(|status| *status == IndexStatus::Active)
}

fn has_index(found: &TableDescription, wanted: &Index) -> bool {
    found.global_secondary_indexes().iter().any(|index| index.index_name() == Some(&wanted.index_name))
}

fn has_stream(found: &TableDescription) -> bool {
    found.stream_specification().is_some_and(|stream| stream.stream_enabled)
}

async fn create(client: &Client, table: &Table) -> Result<()> {
    let indexes = &table.global_secondary_indexes;
    let keys = table.key_schema.iter().chain(indexes.iter().flat_map(|index| &index.key_schema));
    let indexes = indexes.iter().map(index).collect::<Result<Vec<_>, _>>()?;
    client
        .create_table()
        .table_name(&table.name)
        .billing_mode(BillingMode::PayPerRequest)
        .set_attribute_definitions(Some(attributes(keys)?))
        .set_key_schema(Some(key_schema(&table.key_schema)?))
        .set_global_secondary_indexes(Some(indexes).filter(|indexes| !indexes.is_empty()))
        .set_stream_specification(table.stream_specification.as_ref().map(stream_specification).transpose()?)
        .send()
        .await?;
    Ok(())
}

async fn add_index(client: &Client, table: &Table, wanted: &Index) -> Result<()> {
    let GlobalSecondaryIndex { index_name, key_schema, projection, .. } = index(wanted)?;
    let action = CreateGlobalSecondaryIndexAction::builder().index_name(index_name);
    let action = action.set_key_schema(Some(key_schema)).set_projection(projection).build()?;
    client
        .update_table()
        .table_name(&table.name)
        .set_attribute_definitions(Some(attributes(wanted.key_schema.iter())?))
        .global_secondary_index_updates(GlobalSecondaryIndexUpdate::builder().create(action).build())
        .send()
        .await?;
    Ok(())
}

fn attributes<'a>(
    keys: impl Iterator<Item = &'a KeyElement>,
) -> Result<Vec<AttributeDefinition>, BuildError> {
    let names: BTreeSet<_> = keys.map(|key| &key.attribute_name).collect();
    let attribute = |name| {
        AttributeDefinition::builder().attribute_name(name).attribute_type(ScalarAttributeType::S).build()
    };
    names.into_iter().map(attribute).collect()
}

fn stream_specification(stream: &Stream) -> Result<StreamSpecification, BuildError> {
    let view = stream.stream_view_type.as_str().into();
    StreamSpecification::builder().stream_enabled(true).stream_view_type(view).build()
}

fn index(index: &Index) -> Result<GlobalSecondaryIndex, BuildError> {
    GlobalSecondaryIndex::builder()
        .index_name(&index.index_name)
        .set_key_schema(Some(key_schema(&index.key_schema)?))
        .projection(Projection::builder().projection_type(ProjectionType::All).build())
        .build()
}

fn key_schema(keys: &[KeyElement]) -> Result<Vec<KeySchemaElement>, BuildError> {
    let element = |(key, kind): (&KeyElement, _)| {
        KeySchemaElement::builder().attribute_name(&key.attribute_name).key_type(kind).build()
    };
    keys.iter().zip([KeyType::Hash, KeyType::Range]).map(element).collect()
}
