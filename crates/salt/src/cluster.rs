//! What the brokers say about a topic.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::client::{Client, ClientContext, DefaultClientContext};
use rdkafka::error::KafkaError;

use crate::{Error, Result};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn partition_count(client: &Client<impl ClientContext>, topic: &str) -> Result<usize> {
    let metadata = client.fetch_metadata(Some(topic), TIMEOUT)?;
    match metadata.topics().first().map(|found| found.partitions().len()) {
        Some(count @ 1..) => Ok(count),
        _ => Err(Error::Invalid(format!("topic {topic} does not exist, or may not be read"))),
    }
}

/// The topic's partition count, or `None` if it is compacted: there, a key's tombstone would leave
/// its salted records behind.
pub(crate) fn saltable_partitions(config: &ClientConfig, topic: &str) -> Result<Option<usize>> {
    let admin: AdminClient<DefaultClientContext> = config.create()?;
    let partitions = partition_count(admin.inner(), topic)?;
    // librdkafka's mock cluster cannot describe a topic, and never compacts one.
    if admin.inner().fetch_cluster_id(TIMEOUT).is_some_and(|id| id.starts_with("mockCluster")) {
        return Ok(Some(partitions));
    }
    let (resource, options) =
        (ResourceSpecifier::Topic(topic), AdminOptions::new().request_timeout(Some(TIMEOUT)));
    let described = futures::executor::block_on(admin.describe_configs([&resource], &options))?;
    let described = described.into_iter().next().transpose().map_err(KafkaError::AdminOp)?;
    match described.and_then(|topic| topic.get("cleanup.policy")?.value.clone()) {
        Some(policy) => Ok((!policy.contains("compact")).then_some(partitions)),
        None => Err(Error::Invalid(format!(
            "cannot tell whether {topic} is compacted; allow DescribeConfigs on it"
        ))),
    }
}

/// Settings for a consumer that is given its partitions, and commits only when told to.
pub(crate) fn reader_config(config: &ClientConfig, group: &str) -> ClientConfig {
    let mut config = config.clone();
    config.set("group.id", group).set("enable.auto.commit", "false").set("auto.offset.reset", "earliest");
    config.set("fetch.wait.max.ms", "50").set("enable.partition.eof", "true");
    config
}
