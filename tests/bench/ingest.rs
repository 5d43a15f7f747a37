//! Batched ingest through the HTTP API, beside the SDK writing the same items with nothing between.

use std::time::Instant;

use aws_sdk_dynamodb::types::{PutRequest, WriteRequest};
use futures::{StreamExt, stream};

use crate::rig::{Rig, median, now_millis};

const READINGS: i64 = 30_000;
const ROUNDS: usize = 5;

/// Readings a second through the API, and then by the bare loop into a new stack.
async fn round(in_memory: bool) -> [f64; 2] {
    let rig = Rig::with(|options| options.in_memory = in_memory).await;
    rig.register("d").await;
    let began = Instant::now();
    rig.load("d", now_millis(), 0..READINGS).await;
    let ours = began.elapsed();
    let scan = rig.stack.dynamodb().scan().table_name(rig.table("DataTable")).into_paginator().items().send();
    let mut items = scan.try_collect().await.unwrap();
    items.sort_by_key(|item| item["sk"].as_s().unwrap().clone());
    assert_eq!(items.len() as i64, READINGS);
    rig.stop().await;

    let rig = Rig::with(|options| options.in_memory = in_memory).await;
    let put = |item| {
        WriteRequest::builder().put_request(PutRequest::builder().set_item(Some(item)).build().unwrap())
    };
    let writes: Vec<_> = items.into_iter().map(|item| put(item).build()).collect();
    let send = async |batch: &[WriteRequest]| {
        let request =
            rig.stack.dynamodb().batch_write_item().request_items(rig.table("DataTable"), batch.to_vec());
        request.send().await.unwrap();
    };
    let began = Instant::now();
    // As many batches in flight as the API's eight requests make.
    stream::iter(writes.chunks(25)).for_each_concurrent(32, send).await;
    let bare = began.elapsed();
    rig.stop().await;
    [ours, bare].map(|time| READINGS as f64 / time.as_secs_f64())
}

pub async fn beside_a_bare_loop() {
    for (tables, in_memory) in [("in memory", true), ("in a file", false)] {
        let rounds: Vec<_> = stream::iter(0..ROUNDS).then(|_| round(in_memory)).collect().await;
        let [ours, bare] = [0, 1].map(|side| median(rounds.iter().map(|rates| rates[side])));
        println!(
            "tables {tables}: {ours:.0} readings a second, {:.0}% of the bare loop's {bare:.0}",
            100.0 * ours / bare
        );
    }
}
