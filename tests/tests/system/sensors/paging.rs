use std::collections::BTreeSet;

use evenkeel_functions::Job;
use evenkeel_tests::{DAY, World, at_second, reading};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::sensors::archive::unsealed_device;
use crate::sensors::ingest::with_device;

/// Eight hours, so that a few instants span several days, on both sides of the retention period.
const TICK: i64 = 8 * 3_600;

/// Any mix of writes, resends, count changes, sealing, expiry and page sizes.
async fn reads_back_once_and_in_order(seed: u64) {
    let world = World::with(|options| {
        options.api_instances = 3;
        options.set("SEAL_AFTER", if seed.is_multiple_of(2) { "1h" } else { "off" });
    })
    .await;
    world.register("d").await;
    let (mut random, mut written) = (StdRng::seed_from_u64(seed), BTreeSet::new());
    let first = world.now().as_second() - 90 * 86_400 - 10 * TICK;
    for _ in 0..25 {
        match random.random_range(0..10) {
            0..3 => world.set_shards("d", random.random_range(1..=9)).await,
            3 => world.expire().await,
            4 if seed.is_multiple_of(2) => {
                world.advance(DAY);
                world.run(Job::Compactor).await;
            }
            _ => {
                let batch: Vec<_> = (0..random.random_range(1..30))
                    .map(|_| (first + TICK * random.random_range(0..20), random.random_range(0..8)))
                    .collect();
                world.store("d", batch.iter().map(|(time, v)| reading(time, v))).await;
                written.extend(batch);
            }
        }
    }

    for _ in 0..4 {
        let from = first + TICK * random.random_range(-2..10);
        let (to, limit) = (from + TICK * random.random_range(0..25), random.random_range(1..40));
        let path =
            format!("/v1/devices/d/readings?from={}&to={}&limit={limit}", at_second(from), at_second(to));
        let pages = world.pages(&path).await;
        assert!(
            pages[..pages.len() - 1].iter().all(|page| page.len() == limit),
            "seed {seed}: a page is short"
        );
        let pair = |item: &Value| {
            (
                item["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second(),
                item["values"]["v"].as_i64().unwrap(),
            )
        };
        let mut found: Vec<_> = pages.iter().flatten().map(pair).collect();
        let descending: Vec<_> =
            world.all(&format!("{path}&order=desc")).await.iter().rev().map(pair).collect();
        assert_eq!(found, descending, "seed {seed}");
        assert!(found.is_sorted_by_key(|(time, _)| time), "seed {seed}");
        found.sort();
        assert_eq!(found, Vec::from_iter(written.range((from, 0)..(to, 0)).copied()), "seed {seed}");
    }
}

#[tokio::test]
async fn any_history_reads_back_once_and_in_order_both_ways() {
    for seed in 0..8 {
        reads_back_once_and_in_order(seed).await;
    }
}

#[tokio::test]
async fn a_cursor_outlives_count_changes_the_move_to_s3_and_compaction() {
    for order in ["asc", "desc"] {
        let world = unsealed_device().await;
        world.set_shards("d", 5).await;
        let (path, mut cursor, mut found) =
            (format!("/v1/devices/d/readings?limit=20&order={order}"), Value::Null, Vec::new());
        world.store("d", (0..100).step_by(2).map(|n| reading(n, n))).await;
        world.expire().await;
        world.store("d", (1..100).step_by(2).map(|n| reading(n, n))).await;
        for step in 0..5 {
            let page = world.page(&path, &cursor).await;
            found.extend(
                page["items"].as_array().unwrap().iter().map(|item| item["values"]["v"].as_i64().unwrap()),
            );
            cursor = page["next"].clone();
            match step {
                0 => world.set_shards("d", 1).await,
                1 => world.expire().await,
                2 => world.finish(Job::Compactor).await,
                _ => world.finish(Job::Rebalancer).await,
            }
        }
        if order == "desc" {
            found.reverse();
        }
        assert_eq!((found, cursor), (Vec::from_iter(0..100), Value::Null));
    }
}

#[tokio::test]
async fn a_cursor_belongs_to_its_query() {
    let world = with_device().await;
    world.register("e").await;
    world.store("d", (0..3).map(|n| reading(n, n))).await;
    let page = world.get("/v1/devices/d/readings?limit=1").await.is(200);
    let cursor = page["next"].as_str().unwrap();
    assert_eq!(
        world.page("/v1/devices/d/readings?limit=5", &page["next"]).await["items"].as_array().unwrap().len(),
        2
    );
    for other in [
        "devices/e/readings?",
        "devices/d/readings?order=desc&",
        "devices/d/readings?from=0&",
        "devices/d/summary?",
        "users/d/likes?",
        "users/d/liked-by?",
        "users/d/matches?",
        "catalog?",
    ] {
        assert_eq!(
            world.get(&format!("/v1/{other}cursor={cursor}")).await.refuses(400, "cursor")["code"],
            "invalid_cursor"
        );
    }
    for forged in [&cursor[1..], "AAAA", "%00", &"A".repeat(20_000)] {
        world.get(&format!("/v1/devices/d/readings?cursor={forged}")).await.refuses(400, "cursor");
    }
}

#[tokio::test]
async fn a_page_stops_at_four_megabytes() {
    let world = with_device().await;
    for half in [0..150, 150..300] {
        world
            .store(
                "d",
                half.map(|n| json!({"time": at_second(n), "values": {"v": n, "text": "x".repeat(16_000)}})),
            )
            .await;
    }
    let first = world.get("/v1/devices/d/readings?limit=1000").await;
    assert!((3_900_000..=4_000_000).contains(&first.bytes), "{}", first.bytes);
    assert_eq!(world.numbers("d", "limit=1000").await, Vec::from_iter(0..300));
}

#[tokio::test]
async fn a_page_over_very_many_days_stops_with_a_cursor() {
    let world = unsealed_device().await;
    world.store("d", (0..1_150).map(|n| reading(n * 86_400, n))).await;
    world.expire().await;
    world.store("d", [reading(world.now(), 1_150), reading(-1, -1)]).await;
    assert_eq!(world.pages("/v1/devices/d/readings?limit=10000").await.len(), 2);
    assert_eq!(world.numbers("d", "limit=10000").await, Vec::from_iter(-1..=1_150));
    assert_eq!(world.numbers("d", "limit=10000&order=desc").await, Vec::from_iter((-1..=1_150).rev()));
}

#[tokio::test]
async fn latest_is_the_newest_of_either_tier() {
    let world = with_device().await;
    world.get("/v1/devices/d/latest").await.refuses(404, "no readings");
    world.set_shards("d", 4).await;
    world.store("d", (10..30).map(|n| reading(n * 9_000, n))).await;
    assert_eq!(world.get("/v1/devices/d/latest").await.is(200)["values"]["v"], 29);
    world.move_to_s3().await;
    world.store("d", [reading(1, 1)]).await;
    assert_eq!(world.get("/v1/devices/d/latest").await.is(200)["values"]["v"], 29);
}
