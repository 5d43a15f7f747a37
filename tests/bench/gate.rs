//! Hot devices through the capacity gate, so every figure here is simulated.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_local::Capacity;
use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use crate::meter::Meter;
use crate::rig::{Rig, medians, now_millis, readings};

const PARTITION_UNITS: u32 = 50;
/// Twenty times a partition's capacity, in ten requests a second.
const HOT_BATCH: i64 = 100;
const TICK: Duration = Duration::from_millis(100);
const COLD_DEVICES: usize = 100;
/// How fast an automatic count rises depends on sampling, and on where in a counter's window the load begins.
const RUNS: usize = 3;

async fn gated(meter: &Arc<Meter>) -> Rig {
    Rig::with(|options| {
        (options.capacity, options.api_instances) = (Some(Capacity::of_partition(PARTITION_UNITS)), 3);
        options.layers.push(meter.clone());
    })
    .await
}

/// Offers the hot load whatever the answers, and returns the number of batches that were refused.
async fn offer(rig: &Rig, ticks: u32) -> usize {
    let (began, start) = (Instant::now(), now_millis());
    let send = async |tick: u32| {
        sleep_until(began + TICK * tick).await;
        let first = i64::from(tick) * HOT_BATCH;
        rig.post_readings("hot", readings(start, first..first + HOT_BATCH)).await.status
    };
    join_all((0..ticks).map(send)).await.into_iter().filter(|status| *status != 200).count()
}

/// The readings a second that reach the table in the first ten seconds and in the five after them, and
/// the writes that were throttled.
async fn accepted(fixed: bool) -> [f64; 3] {
    let meter = Arc::default();
    let rig = gated(&meter).await;
    rig.register("hot").await;
    if fixed {
        rig.set_shards("hot", 1).await;
    }
    let began = Instant::now();
    let stored_at = async |second| {
        sleep_until(began + Duration::from_secs(second)).await;
        let count = rig.stack.dynamodb().scan().table_name(rig.table("DataTable")).select("COUNT".into());
        let pages = count.into_paginator().send().try_collect().await.unwrap();
        pages.iter().map(|page| f64::from(page.count)).sum::<f64>()
    };
    let (_, early, late) = tokio::join!(offer(&rig, 150), stored_at(10), stored_at(15));
    rig.stop().await;
    [early / 10.0, (late - early) / 5.0, meter.take("api").items_throttled]
}

pub async fn step() {
    let (ours, fixed) = (medians(RUNS, || accepted(false)).await, accepted(true).await);
    for (when, (ours, fixed)) in ["0 to 10 s", "10 to 15 s"].into_iter().zip(ours.into_iter().zip(fixed)) {
        println!(
            "{when}: {ours:.0} readings a second, {:.1} times the {fixed:.0} of one fixed shard",
            ours / fixed
        );
    }
    println!("{:.0} throttled writes, against {:.0}", ours[2], fixed[2]);
}

/// Per 100 readings, the throttled writes and the readings refused for good; and the queries for a page.
async fn fleet_with(count: Option<u16>, seconds: u32) -> [f64; 3] {
    let meter = Arc::default();
    let rig = gated(&meter).await;
    let devices: Vec<_> = (0..COLD_DEVICES).map(|n| format!("cold{n}")).chain(["hot".into()]).collect();
    for device in &devices {
        rig.register(device).await;
        if let Some(count) = count {
            rig.put_json(&format!("/v1/devices/{device}/shards"), json!({"count": count})).await.is(200);
        }
    }
    let (began, start) = (Instant::now(), now_millis());
    // Each cold device sends ten readings every ten seconds.
    let cold = async |tick: u32| {
        sleep_until(began + TICK * tick).await;
        let first = i64::from(tick) * 10;
        rig.store(&devices[tick as usize % COLD_DEVICES], readings(start, first..first + 10)).await;
    };
    let ticks = seconds * 10;
    let (refused, ()) =
        tokio::join!(offer(&rig, ticks), stream::iter(0..ticks).for_each_concurrent(None, cold));
    let (throttled, offered) =
        (meter.take("api").items_throttled, f64::from(ticks) * (HOT_BATCH + 10) as f64);
    for device in &devices {
        rig.get(&format!("/v1/devices/{device}/readings?order=desc")).await.is(200);
    }
    let queries = meter.take("api").queries / devices.len() as f64;
    rig.stop().await;
    [100.0 * throttled / offered, 100.0 * refused as f64 * HOT_BATCH as f64 / offered, queries]
}

pub async fn fleet() {
    // A fixed count behaves the same throughout, so one short run says all there is.
    for (count, seconds, runs) in [(None, 300, RUNS), (Some(32), 60, 1), (Some(10), 20, 1), (Some(1), 20, 1)]
    {
        let [throttled, refused, queries] = medians(runs, || fleet_with(count, seconds)).await;
        println!(
            "{:8} for {seconds:3} s: {throttled:7.2} throttled writes per 100 readings, {refused:4.1}% answered 503, {queries:4.1} queries a read",
            count.map_or("auto".into(), |count| format!("fixed {count}")),
        );
    }
}
