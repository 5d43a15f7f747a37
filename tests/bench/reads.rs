//! What reads cost: over many shards, as the data grows, and while waiting for a match.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_functions::Job;
use futures::{StreamExt, stream};
use serde_json::Value;

use crate::lambda::Lambda;
use crate::meter::Meter;
use crate::rig::{Rig, built, median, now_millis, quantile};

pub async fn beside_entity_manager() {
    const ROWS: i64 = 20_000;
    let meter = Arc::<Meter>::default();
    let rig = Rig::with(|options| options.layers.push(meter.clone())).await;
    rig.register("d").await;
    rig.set_shards("d", 32).await;
    rig.load("d", now_millis(), 0..ROWS).await;
    for limit in [100, 1_000] {
        meter.take("api");
        let path = format!("/v1/devices/d/readings?limit={limit}");
        let times: Vec<jiff::Timestamp> =
            rig.column(&path, "time").await.iter().map(|time| time.parse().unwrap()).collect();
        let faults = times.windows(2).filter(|pair| pair[0] >= pair[1]).count();
        assert_eq!(times.len() as i64, ROWS);
        println!("pages of {limit}:");
        let usage = meter.take("api");
        println!(
            "  evenkeel: {:.2} items read per item returned, {faults} out of order, {:.0} queries a page",
            usage.items_read / ROWS as f64,
            usage.queries / (ROWS / limit) as f64
        );
        let mut node = tokio::process::Command::new("node");
        node.arg(built("entity-manager.mjs"))
            .arg(limit.to_string())
            .env_clear()
            .envs(rig.environment().await);
        assert!(node.status().await.unwrap().success());
    }
    rig.stop().await;
}

pub async fn match_delay() {
    let rig = Rig::with(|options| options.in_memory = false).await;
    rig.stack.run_in_background(None, None).unwrap();
    let mut delays = Vec::new();
    for pair in 0..300 {
        let (a, b) = (format!("a{pair}"), format!("b{pair}"));
        rig.like(&a, &b).await;
        // So that the second like does not always meet the trigger's poll at the same point.
        tokio::time::sleep(Duration::from_millis(pair % 50)).await;
        let began = Instant::now();
        rig.like(&b, &a).await;
        while rig.matches(&a).await.is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        delays.push(began.elapsed().as_secs_f64() * 1e3);
    }
    println!(
        "second like to listed match: p50 {:.0} ms, p99 {:.0} ms",
        median(delays.clone()),
        quantile(delays, 0.99)
    );
    rig.stop().await;
}

/// The median milliseconds of a page of 100 over a walk of the whole list, and the handler's peak megabytes.
async fn walk(rig: &Rig, path: &str) -> [f64; 2] {
    let (mut lambda, mut times) =
        (Lambda::start(Command::new(built("api")), &rig.environment().await).await, Vec::new());
    let mut cursor = Some(String::new());
    while cursor.is_some() || times.len() < 200 {
        let began = Instant::now();
        let page =
            lambda.request("GET", &format!("{path}?cursor={}", cursor.unwrap_or_default()), None).await;
        times.push(began.elapsed().as_secs_f64() * 1e3);
        cursor = serde_json::from_str::<Value>(&page).unwrap()["next"].as_str().map(Into::into);
    }
    [median(times), lambda.peak_megabytes()]
}

async fn at_size(size: i64) -> [[f64; 2]; 5] {
    let rig = Rig::with(|options| {
        options.in_memory = false;
        options.set("GRACE_PERIOD", "1s");
    })
    .await;
    for device in ["live", "archived"] {
        rig.register(device).await;
        rig.set_shards(device, 4).await;
    }
    rig.load("archived", 1_600_000_000_000, 0..5 * size).await;
    rig.stack.sweep().await.unwrap();
    rig.stack.drain_streams().await.unwrap();
    rig.load("live", now_millis(), 0..5 * size).await;
    let add = async |n| {
        rig.register(&format!("d{n}")).await;
        rig.like(&format!("u{n}"), "star").await;
    };
    stream::iter(0..size).for_each_concurrent(8, add).await;
    let uncompacted = walk(&rig, "/v1/devices/archived/readings").await;
    // One run merges, and a later one deletes the inputs.
    while rig.stack.run(Job::Compactor).await.unwrap() > 0 {
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
    let figures = [
        walk(&rig, "/v1/devices/live/readings").await,
        uncompacted,
        walk(&rig, "/v1/devices/archived/readings").await,
        walk(&rig, "/v1/users/ann/devices").await,
        walk(&rig, "/v1/users/star/liked-by").await,
    ];
    rig.stop().await;
    figures
}

pub async fn growth() {
    let (small, large) = (at_size(2_000).await, at_size(20_000).await);
    let lists = [
        "10,000 readings",
        "10,000 just archived",
        "10,000 archived and compacted",
        "2,000 devices",
        "2,000 admirers",
    ];
    for (list, ([time, memory], [later, more])) in lists.into_iter().zip(small.into_iter().zip(large)) {
        println!(
            "{list}, then ten times as many: {time:.1} and {later:.1} ms a page ({:.2}), {memory:.0} and {more:.0} MB ({:.2})",
            later / time,
            more / memory
        );
    }
}
