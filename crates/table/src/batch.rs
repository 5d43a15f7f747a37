//! Batch reads and writes. Duplicate keys and unprocessed items are dealt with here.

use std::collections::{BTreeMap, HashMap, HashSet};

use aws_sdk_dynamodb::types::{DeleteRequest, KeysAndAttributes, PutRequest, WriteRequest};
use futures::{StreamExt, TryStreamExt, stream};

use crate::selection::Selection;
use crate::write::incomplete;
use crate::{Error, Item, Key, Readable, Result, Schema, Stored, Table, Throttle};

/// The most items that DynamoDB takes in one batch of writes.
pub const BATCH_SIZE: usize = 25;
const KEYS_PER_READ: usize = 100;
const CONCURRENT_BATCHES: usize = 8;

impl<S: Schema> Table<S> {
    /// What [`Table::get`] would give for each key, in the keys' order, at 100 keys to a request. It fails
    /// rather than leave a key unread. A key may repeat.
    pub async fn get_all<E: Readable<Schema = S>>(
        &self,
        keys: impl IntoIterator<Item = Key<E>>,
    ) -> Result<Vec<Option<E>>> {
        let keys = Vec::from_iter(keys);
        let (mut positions, mut distinct) = (HashMap::<_, Vec<usize>>::new(), Vec::new());
        for (position, key) in keys.iter().enumerate() {
            key.check()?;
            let of_key = positions.entry(key.clone().into_texts()).or_default();
            if of_key.is_empty() {
                distinct.push(key.clone().into_item()?);
            }
            of_key.push(position);
        }
        let reads: Vec<_> = distinct.chunks(KEYS_PER_READ).map(|keys| self.read_batch::<E>(keys)).collect();
        let mut replies = stream::iter(reads).buffer_unordered(CONCURRENT_BATCHES);
        let mut found = Vec::from_iter(keys.iter().map(|_| None));
        while let Some(items) = replies.try_next().await? {
            for item in items {
                let wanted = positions.remove(&key_of::<S>(&item)?).unwrap_or_default();
                for (position, item) in wanted.iter().zip(std::iter::repeat_n(item, wanted.len())) {
                    found[*position] = self.decode(item)?;
                }
            }
        }
        Ok(found)
    }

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
        let left = items.map(key_of::<S>).collect::<Result<HashSet<_>>>()?;
        let is_left = |key: Key<E>| left.contains(&key.into_texts());
        Ok((0..entities.len()).filter(|&position| is_left(entities[position].primary_key())).collect())
    }

    async fn read_batch<E: Readable>(&self, keys: &[Item]) -> Result<Vec<Item>> {
        let (mut left, mut items, mut backoff) = (keys.to_vec(), Vec::new(), self.backoff());
        loop {
            let wanted = KeysAndAttributes::builder()
                .set_keys(Some(left))
                .consistent_read(self.reads_consistently(None));
            let (projection, names) = Selection::of::<E>(None)?.alone();
            let wanted = wanted.set_projection_expression(projection).set_expression_attribute_names(names);
            let request = self.database.client.batch_get_item();
            let request = request.request_items(&*self.name, wanted.build().map_err(incomplete)?);
            let reply = self.send(request).await?;
            items.extend(reply.responses.into_iter().flatten().flat_map(|(_, items)| items));
            left = reply.unprocessed_keys.into_iter().flatten().flat_map(|(_, left)| left.keys).collect();
            if left.is_empty() {
                return Ok(items);
            }
            backoff.pause_or(Error::Throttled(Throttle::Unexplained)).await?;
        }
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
        let reply = self.send(request).await?;
        let left: Vec<_> = reply.unprocessed_items.into_iter().flatten().flat_map(|(_, left)| left).collect();
        self.ambient().metrics.count("Throttles", usize::from(!left.is_empty()));
        Ok(left)
    }
}

fn key_of<S: Schema>(item: &Item) -> Result<(String, Option<String>)> {
    Key::<()>::of_item::<S>(item).map(Key::into_texts)
}

fn put(item: Item) -> Result<WriteRequest> {
    let put = PutRequest::builder().set_item(Some(item)).build().map_err(incomplete)?;
    Ok(WriteRequest::builder().put_request(put).build())
}

/// One duplicate key would make DynamoDB refuse the whole batch.
fn distinct<E>(requests: impl Iterator<Item = Result<(Key<E>, WriteRequest)>>) -> Result<Vec<WriteRequest>> {
    let by_key = requests.map(|keyed| keyed.map(|(key, request)| (key.into_texts(), request)));
    Ok(by_key.collect::<Result<BTreeMap<_, _>>>()?.into_values().collect())
}
