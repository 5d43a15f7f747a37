//! The few S3 requests that evenkeel makes.
//!
//! Their futures are boxed, because the SDK's are very large, and would otherwise be compiled again in
//! every crate that awaits them.

mod error;

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::operation::list_objects_v2::builders::ListObjectsV2FluentBuilder;
use aws_sdk_s3::types::{Delete, ObjectIdentifier};
use bytes::Bytes;
use evenkeel_ambient::RequestLimit;
use futures::future::BoxFuture;

pub use crate::error::{Error, Result};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(8);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const KEYS_PER_DELETE: usize = 1_000;

/// One bucket. Each request is tried three times.
#[derive(Clone, Debug)]
pub struct Bucket {
    client: Client,
    name: Arc<str>,
    limit: RequestLimit,
}

impl Bucket {
    pub fn new(config: impl Into<aws_sdk_s3::Config>, name: &str, limit: RequestLimit) -> Self {
        let config = config
            .into()
            .to_builder()
            .retry_config(RetryConfig::standard().with_initial_backoff(FIRST_PAUSE))
            .timeout_config(TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT).build())
            .build();
        Self { client: Client::from_conf(config), name: name.into(), limit }
    }

    pub fn put<'a>(
        &'a self,
        key: &'a str,
        content_type: &'a str,
        body: Vec<u8>,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let request = self.client.put_object().bucket(&*self.name).key(key).content_type(content_type);
            let reply = self.limit.run(Box::pin(request.body(body.into()).send())).await;
            reply.map(drop).map_err(Error::from_sdk)
        })
    }

    pub async fn get(&self, key: &str) -> Result<Bytes> {
        Ok(self.get_range(key, None).await?.1)
    }

    /// The bytes that an HTTP `Range` asks for, or all, and where in the object they start.
    pub fn get_range<'a>(
        &'a self,
        key: &'a str,
        range: Option<String>,
    ) -> BoxFuture<'a, Result<(u64, Bytes)>> {
        let request = self.client.get_object().bucket(&*self.name).key(key).set_range(range);
        Box::pin(self.limit.run(Box::pin(async move {
            let reply = request.send().await.map_err(Error::from_sdk)?;
            let start = |range: &str| range.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok();
            let offset = reply.content_range().and_then(start).unwrap_or(0);
            let body = reply.body.collect().await.map_err(|error| Error::Unavailable(error.into()))?;
            Ok((offset, body.into_bytes()))
        })))
    }

    /// Every key that starts with `prefix`, in order.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        self.list_with(prefix, None, |key, _| Some(key)).await
    }

    /// What `parse` makes of the keys, and their sizes, that start with `prefix` and hold no `delimiter` after it.
    pub async fn list_with<T>(
        &self,
        prefix: &str,
        delimiter: Option<&str>,
        parse: impl Fn(String, i64) -> Option<T>,
    ) -> Result<Vec<T>> {
        let request = self.client.list_objects_v2().bucket(&*self.name).prefix(prefix);
        let (mut request, mut found) = (request.set_delimiter(delimiter.map(Into::into)), Vec::new());
        loop {
            let page = self.list_page(request.clone()).await?;
            let objects = page.contents.into_iter().flatten();
            found.extend(objects.filter_map(|object| parse(object.key?, object.size?)));
            let Some(next) = page.next_continuation_token.filter(|next| !next.is_empty()) else {
                return Ok(found);
            };
            request = request.continuation_token(next);
        }
    }

    fn list_page(&self, request: ListObjectsV2FluentBuilder) -> BoxFuture<'_, Result<ListObjectsV2Output>> {
        Box::pin(async move { self.limit.run(Box::pin(request.send())).await.map_err(Error::from_sdk) })
    }

    /// Up to 1,000 keys that start with `prefix`, in order.
    pub fn list_after<'a>(
        &'a self,
        prefix: &'a str,
        after: Option<String>,
    ) -> BoxFuture<'a, Result<Vec<String>>> {
        Box::pin(async move {
            let request =
                self.client.list_objects_v2().bucket(&*self.name).prefix(prefix).set_start_after(after);
            let page = self.list_page(request).await?;
            Ok(page.contents.into_iter().flatten().filter_map(|object| object.key).collect())
        })
    }

    /// A key that holds nothing is no error.
    pub fn delete<'a>(&'a self, keys: &'a [String]) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            for keys in keys.chunks(KEYS_PER_DELETE) {
                let objects = keys.iter().map(|key| ObjectIdentifier::builder().key(key).build());
                let delete = objects.collect::<Result<_, _>>();
                let delete = delete
                    .and_then(|objects| Delete::builder().set_objects(Some(objects)).quiet(true).build());
                let delete = delete.map_err(|error| Error::Refused(error.into()))?;
                let request = self.client.delete_objects().bucket(&*self.name).delete(delete);
                let reply = self.limit.run(Box::pin(request.send())).await.map_err(Error::from_sdk)?;
                // The request succeeds even when some of its keys fail.
                if let Some(failed) = reply.errors().first() {
                    return Err(Error::Unavailable(format!("an object was not deleted: {failed:?}").into()));
                }
            }
            Ok(())
        })
    }
}
