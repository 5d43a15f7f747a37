//! Batch writes. Duplicate keys and unprocessed items are dealt with here.

use std::collections::{BTreeMap, HashSet};

use aws_sdk_dynamodb::types::{DeleteRequest, PutRequest, WriteRequest};
use futures::{StreamExt, TryStreamExt, stream};

use crate::write::incomplete;
use crate::{Error, Item, Key, Result, Schema, Stored, Table, Throttle, codec};

/// The most items that DynamoDB takes in one batch request.
pub const BATCH_SIZE: usize = 25;
const CONCURRENT_BATCHES: usize = 8;

impl<S: Schema> Table<S> {
    /// Stores every entity, or fails with some of them stored. Of two with one key, the later wins.
    /// Returns the number of distinct keys.
    pub async fn put_all<'a, E: Stored<Table = S>>(
        &self,
        entities: impl IntoIterator<Item = &'a E>,
    ) -> Result<usize> {
        let requests = entities.into_iter().map(|entity| Ok((entity.primary_key(), put(entity.to_item()?)?)));
        self.write_all(distinct(requests)?).await
    }

    /// Deletes every key, or fails with some of them deleted. Returns the number of distinct keys.
    pub async fn delete_all<E: Stored<Table = S>>(
        &self,
        keys: impl IntoIterator<Item = Key<E>>,
    ) -> Result<usize> {
        let requests = keys.into_iter().map(|key| {
            let delete = DeleteRequest::builder().set_key(Some(key.clone().into_item()?));
            Ok((key, WriteRequest::builder().delete_request(delete.build().map_err(incomplete)?).build()))
        });
        self.write_all(distinct(requests)?).await
    }

    /// Sends up to [`BATCH_SIZE`] entities with distinct keys, and returns the positions of those
    /// that DynamoDB left unprocessed. For callers that would move them; others want [`Table::put_all`].
    pub async fn offer<E: Stored<Table = S>>(&self, entities: &[&E]) -> Result<Vec<usize>> {
        let requests = entities.iter().map(|entity| put(entity.to_item()?)).collect::<Result<_>>()?;
        let left = self.send_batch(requests).await?;
        if left.is_empty() {
            return Ok(Vec::new());
        }
        let items = left.iter().filter_map(WriteRequest::put_request).map(PutRequest::item);
        let left: HashSet<_> = items
            .map(|item| {
                (codec::text(item, S::PARTITION_KEY), S::SORT_KEY.and_then(|name| codec::text(item, name)))
            })
            .collect();
        let is_left = |key: Key<E>| left.contains(&(Some(key.partition()), key.sort()));
        Ok((0..entities.len()).filter(|&position| is_left(entities[position].primary_key())).collect())
    }

    async fn write_all(&self, requests: Vec<WriteRequest>) -> Result<usize> {
        let batches: Vec<_> = requests.chunks(BATCH_SIZE).map(|batch| self.complete_batch(batch)).collect();
        stream::iter(batches).buffer_unordered(CONCURRENT_BATCHES).try_collect::<()>().await?;
        Ok(requests.len())
    }

    async fn complete_batch(&self, batch: &[WriteRequest]) -> Result<()> {
        let mut backoff = self.backoff();
        let mut left = self.send_batch(batch.to_vec()).await?;
        while !left.is_empty() {
            backoff.pause_or(Error::Throttled(Throttle::Unexplained)).await?;
            left = self.send_batch(left).await?;
        }
        Ok(())
    }

    async fn send_batch(&self, batch: Vec<WriteRequest>) -> Result<Vec<WriteRequest>> {
        let request = self.database.client.batch_write_item().request_items(&*self.name, batch);
        let reply = self.database.send(request, |request| request.send()).await?;
        let left: Vec<_> = reply.unprocessed_items.into_iter().flatten().flat_map(|(_, left)| left).collect();
        self.ambient().metrics.count("Throttles", usize::from(!left.is_empty()));
        Ok(left)
    }
}

fn put(item: Item) -> Result<WriteRequest> {
    let put = PutRequest::builder().set_item(Some(item)).build().map_err(incomplete)?;
    Ok(WriteRequest::builder().put_request(put).build())
}

/// One duplicate key would make DynamoDB refuse the whole batch.
fn distinct<E>(requests: impl Iterator<Item = Result<(Key<E>, WriteRequest)>>) -> Result<Vec<WriteRequest>> {
    let by_key = requests.map(|keyed| keyed.map(|(key, request)| ((key.partition, key.sort), request)));
    Ok(by_key.collect::<Result<BTreeMap<_, _>>>()?.into_values().collect())
}
