//! What reads cost: over many shards, and while waiting for a match.

use std::sync::Arc;
use std::time::{Duration, Instant};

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
