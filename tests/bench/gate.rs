//! Hot devices through the capacity gate, so every figure here is simulated.
//!
//! Small readings pack too well to throttle anything, so the hot device sends ones of a write unit each.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_local::Capacity;
use evenkeel_tests::heavy_reading;
use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use crate::meter::Meter;
use crate::rig::{Rig, medians, now_millis, readings, real_values};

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
        rig.post_readings("hot", (first..first + HOT_BATCH).map(|n| heavy_reading(start + n, n))).await.status
    };
    join_all((0..ticks).map(send)).await.into_iter().filter(|status| *status != 200).count()
}

/// The write units a second that reach the table in the first ten seconds and in the five after them, and
/// the units that were throttled.
async fn accepted(fixed: bool) -> [f64; 3] {
    let meter = Arc::<Meter>::default();
    let rig = gated(&meter).await;
    rig.register("hot").await;
    if fixed {
        rig.set_shards("hot", 1).await;
    }
    let began = Instant::now();
    let usage_until = async |second| {
        sleep_until(began + Duration::from_secs(second)).await;
        meter.take("api")
    };
    let (_, early, late) = tokio::join!(offer(&rig, 150), usage_until(10), usage_until(15));
    rig.stop().await;
    let throttled = early.throttled_units + late.throttled_units;
    assert!(throttled > 0.0, "nothing was throttled");
    [early.data_write_units / 10.0, late.data_write_units / 5.0, throttled]
}

pub async fn step() {
    let (ours, fixed) = (medians(RUNS, || accepted(false)).await, accepted(true).await);
    for (when, (ours, fixed)) in ["0 to 10 s", "10 to 15 s"].into_iter().zip(ours.into_iter().zip(fixed)) {
        println!(
            "{when}: {ours:.0} write units a second, {:.1} times the {fixed:.0} of one fixed shard",
            ours / fixed
        );
    }
    println!("{:.0} throttled units, against {:.0}", ours[2], fixed[2]);
}

/// Per 100 hot readings, the throttled write units and the readings refused for good; and the queries for a page.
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
    let (throttled, offered) = (meter.take("api").throttled_units, f64::from(ticks) * HOT_BATCH as f64);
    assert!(throttled > 0.0 || count == Some(32), "nothing was throttled");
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
            "{:8} for {seconds:3} s: {throttled:7.2} throttled units per 100 readings, {refused:4.1}% answered 503, {queries:4.1} queries a read",
            count.map_or("auto".into(), |count| format!("fixed {count}")),
        );
    }
}

/// The real values a second that one shard takes, when clients send as fast as they are answered.
pub async fn one_shard() {
    const SECONDS: u64 = 20;
    for per_request in [1, 15, 100, 1_000] {
        let meter = Arc::default();
        let rig = gated(&meter).await;
        rig.register("d").await;
        rig.set_shards("d", 1).await;
        let (end, stored) = (Instant::now() + Duration::from_secs(SECONDS), Cell::new(0));
        let source = RefCell::new((now_millis() - 3_600_000..).zip(real_values()));
        let client = async |_| {
            while Instant::now() < end {
                let reading = |(time, value)| json!({"time": time, "values": {"value": value}});
                let batch: Vec<_> = source.borrow_mut().by_ref().take(per_request).map(reading).collect();
                let is_stored = rig.post_readings("d", batch).await.status == 200 && Instant::now() < end;
                stored.set(stored.get() + if is_stored { per_request } else { 0 });
            }
        };
        join_all((0..4).map(client)).await;
        assert!(meter.take("api").throttled_units > 0.0, "nothing was throttled");
        // The gate starts with one second's units in hand.
        let rate = stored.get() as f64 / (SECONDS + 1) as f64;
        println!(
            "{per_request:5} to a request: {rate:.0} readings a second at {PARTITION_UNITS} units, so {:.0} at 1,000",
            rate * 1_000.0 / f64::from(PARTITION_UNITS)
        );
        rig.stop().await;
    }
}
