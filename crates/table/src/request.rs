//! The SDK's requests that the library sends.
//!
//! Rust compiles an `async fn` again in every crate that awaits it, and the SDK's are very large. A boxed
//! future is compiled once, here. The box also keeps the SDK's tens of kilobytes out of every caller's future.

use std::sync::Arc;

use aws_sdk_dynamodb::operation;
use futures::future::BoxFuture;

use crate::{Error, Result};

pub(crate) trait Request: Clone {
    type Reply: Send + 'static;

    /// `table` is for the error, if there is one.
    fn send_once(self, table: Arc<str>) -> BoxFuture<'static, Result<Self::Reply>>;
}

macro_rules! requests {
    ($($(#[$only:meta])? $module:ident: $builder:ident -> $reply:ident,)*) => {$(
        $(#[$only])?
        impl Request for operation::$module::builders::$builder {
            type Reply = operation::$module::$reply;

            fn send_once(self, table: Arc<str>) -> BoxFuture<'static, Result<Self::Reply>> {
                Box::pin(async move { self.send().await.map_err(|error| Error::from_sdk(error, &table)) })
            }
        }
    )*};
}

requests! {
    batch_get_item: BatchGetItemFluentBuilder -> BatchGetItemOutput,
    batch_write_item: BatchWriteItemFluentBuilder -> BatchWriteItemOutput,
    create_table: CreateTableFluentBuilder -> CreateTableOutput,
    delete_item: DeleteItemFluentBuilder -> DeleteItemOutput,
    #[cfg(feature = "testing")]
    delete_table: DeleteTableFluentBuilder -> DeleteTableOutput,
    describe_table: DescribeTableFluentBuilder -> DescribeTableOutput,
    describe_time_to_live: DescribeTimeToLiveFluentBuilder -> DescribeTimeToLiveOutput,
    get_item: GetItemFluentBuilder -> GetItemOutput,
    put_item: PutItemFluentBuilder -> PutItemOutput,
    query: QueryFluentBuilder -> QueryOutput,
    scan: ScanFluentBuilder -> ScanOutput,
    transact_get_items: TransactGetItemsFluentBuilder -> TransactGetItemsOutput,
    transact_write_items: TransactWriteItemsFluentBuilder -> TransactWriteItemsOutput,
    update_item: UpdateItemFluentBuilder -> UpdateItemOutput,
    update_time_to_live: UpdateTimeToLiveFluentBuilder -> UpdateTimeToLiveOutput,
}
