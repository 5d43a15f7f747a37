//! Creates the template's tables where they are missing.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail};
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::BuildError;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, GlobalSecondaryIndex, KeySchemaElement, KeyType, Projection,
    ProjectionType, ScalarAttributeType, StreamSpecification, TableStatus,
};

use crate::template::{Index, KeyElement, Table};

/// Returns the ARN of the table's stream, if it has one. TTL stays off, as `ttl` does that work.
pub(crate) async fn ensure(client: &Client, table: &Table) -> Result<Option<String>> {
    for _ in 0..600 {
        match client.describe_table().table_name(&table.name).send().await {
            Ok(reply) => match reply.table.filter(|found| found.table_status == Some(TableStatus::Active)) {
                Some(active) => return Ok(active.latest_stream_arn),
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            },
            Err(error)
                if error.as_service_error().is_some_and(|error| error.is_resource_not_found_exception()) =>
            {
                create(client, table).await?;
            }
            Err(error) => return Err(error.into()),
        }
    }
    bail!("table {} did not become active", table.name)
}

async fn create(client: &Client, table: &Table) -> Result<()> {
    let indexes = &table.global_secondary_indexes;
    let keys = table.key_schema.iter().chain(indexes.iter().flat_map(|index| &index.key_schema));
    let names: BTreeSet<_> = keys.map(|key| &key.attribute_name).collect();
    let attribute = |name| {
        AttributeDefinition::builder().attribute_name(name).attribute_type(ScalarAttributeType::S).build()
    };
    let stream = table.stream_specification.as_ref().map(|stream| {
        StreamSpecification::builder()
            .stream_enabled(true)
            .stream_view_type(stream.stream_view_type.as_str().into())
            .build()
    });
    let indexes = indexes.iter().map(index).collect::<Result<Vec<_>, _>>()?;
    client
        .create_table()
        .table_name(&table.name)
        .billing_mode(BillingMode::PayPerRequest)
        .set_attribute_definitions(Some(names.into_iter().map(attribute).collect::<Result<_, _>>()?))
        .set_key_schema(Some(key_schema(&table.key_schema)?))
        .set_global_secondary_indexes(Some(indexes).filter(|indexes| !indexes.is_empty()))
        .set_stream_specification(stream.transpose()?)
        .send()
        .await?;
    Ok(())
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
