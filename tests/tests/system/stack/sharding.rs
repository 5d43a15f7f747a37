//! The control loop through HTTP and the capacity gate.

use std::collections::BTreeSet;
use std::ops::Range;

use evenkeel_functions::Job;
use evenkeel_local::Capacity;
use evenkeel_tests::{DAY, MINUTE, Seen, World, heavy_reading, reading};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use jiff::civil::Date;
use serde_json::{Value, json};

use crate::sensors::ingest::with_device;

async fn gated(capacity: Capacity) -> World {
    World::with(|options| (options.capacity, options.api_instances) = (Some(capacity), 3)).await
}

/// Sends readings of a write unit each as fast as they are taken, and again after each 503.
async fn flood(world: &World, device: &str, start: Timestamp, numbers: Range<i64>) {
    let send = async |first: i64| {
        let batch = || (first..first + 25).map(|n| heavy_reading(start.as_millisecond() + n, n));
        while world.post_readings(device, batch()).await.status != 200 {}
    };
    stream::iter(numbers.step_by(25)).for_each_concurrent(8, send).await;
}

async fn shards(world: &World, path: &str) -> Value {
    world.get(&format!("/v1/{path}/shards")).await.is(200)
}

pub fn data_queries(world: &World) -> Vec<Seen> {
    world
        .tap
        .take()
        .into_iter()
        .filter(|call| call.operation == "Query" && call.resource == "DataTable")
        .collect()
}

#[tokio::test]
async fn a_hot_device_widens_and_narrows_and_every_reading_reads_back_once() {
    let world = gated(Capacity::of_partition(50)).await;
    world.register("d").await;
    let start = world.now();
    let reader = async {
        for _ in 0..5 {
            assert!(world.numbers("d", "limit=300").await.is_sorted_by(|a, b| a < b));
            tokio::time::sleep(MINUTE / 120).await;
        }
    };
    tokio::join!(flood(&world, "d", start, 0..2_000), reader);
    let hot = shards(&world, "devices/d").await;
    assert!(hot["count"].as_u64() > Some(2) && world.metric("Throttles") > 0, "{hot}");
    assert!(
        hot["changes"]
            .as_array()
            .unwrap()
            .iter()
            .all(|change| change["reason"] == "throttle" || change["reason"] == "rate")
    );

    world.run(Job::Rebalancer).await;
    assert_eq!(shards(&world, "devices/d").await["count"], hot["count"], "the hold time has not passed");
    world.advance(6 * MINUTE);
    world.run(Job::Rebalancer).await;
    flood(&world, "d", start, 2_000..2_025).await;
    let quiet = shards(&world, "devices/d").await;
    assert_eq!((&quiet["count"], &quiet["changes"][0]["reason"]), (&json!(1), &json!("quiet")));
    assert_eq!(world.numbers("d", "limit=1000").await, Vec::from_iter(0..2_025));
}

#[tokio::test]
async fn a_hot_index_key_widens_and_each_like_is_listed_once() {
    let world = gated(Capacity::of_partition(50)).await;
    let admirers: BTreeSet<_> = (0..2_000).map(|number| format!("u{number}")).collect();
    let like =
        async |name: &String| while world.put(&format!("/v1/users/{name}/likes/star")).await.status != 200 {};
    stream::iter(&admirers).for_each_concurrent(128, like).await;
    assert!(shards(&world, "users/star").await["count"].as_u64() > Some(1));
    for _ in ["wide", "narrow"] {
        let mut listed = world.column("/v1/users/star/liked-by?limit=300", "from").await;
        listed.sort();
        assert_eq!(listed, Vec::from_iter(admirers.clone()));
        world.finish(Job::Rebalancer).await;
    }
    assert_eq!(shards(&world, "users/star").await["count"], 1);
}

#[tokio::test]
async fn a_cold_key_on_a_hot_key_s_partition_gets_no_shard() {
    let mut capacity = Capacity::of_partition(50);
    capacity.partition_of = |key| if key.ends_with("#00000") { "shared" } else { key };
    let world = gated(capacity).await;
    for device in ["hot", "cold"] {
        world.register(device).await;
    }
    world.set_shards("hot", 1).await;
    let cold = async {
        for n in 0..15 {
            while world.post_readings("cold", [reading(n, n)]).await.status != 200 {}
            tokio::time::sleep(MINUTE / 300).await;
        }
    };
    tokio::join!(flood(&world, "hot", world.now(), 0..250), cold);
    assert!(world.metric("Throttles") > 0);
    assert_eq!(shards(&world, "devices/cold").await["changes"], json!([]));
    assert_eq!(shards(&world, "devices/hot").await["count"], 1, "it is fixed");
}

#[tokio::test]
async fn a_table_s_limit_adds_no_shard() {
    let mut capacity = Capacity::of_partition(200);
    capacity.table = Some(80);
    let world = gated(capacity).await;
    world.register("d").await;
    flood(&world, "d", world.now(), 0..400).await;
    assert!(world.metric("Throttles") > 0);
    assert_eq!(shards(&world, "devices/d").await["changes"], json!([]));
}

#[tokio::test]
async fn the_cap_holds_and_is_a_metric() {
    let world = World::with(|options| {
        options.capacity = Some(Capacity::of_partition(50));
        options.set("SHARD_CAP", 2);
    })
    .await;
    world.register("d").await;
    // The load is sampled, so it takes an uncertain time to show.
    for round in 0.. {
        flood(&world, "d", world.now(), 0..600).await;
        if world.metric("ShardCapReached") > 0 {
            break;
        }
        assert!(round < 10, "the cap is never reported");
    }
    assert_eq!(shards(&world, "devices/d").await["count"], 2);
}

#[tokio::test]
async fn a_read_asks_only_the_shards_of_its_days_and_fetches_little_more_than_it_returns() {
    let world = with_device().await;
    let (today, ms) = (world.now(), world.now().as_millisecond());
    world.shift(-jiff::SignedDuration::from_hours(48));
    world.store("d", [reading(world.now(), -1)]).await;
    world.advance(2 * DAY);
    world.set_shards("d", 32).await;
    world.store_alone("d", (0..4_000).map(|n| reading(ms + n, n))).await;
    world.set_shards("d", 1).await;
    world.advance(2 * DAY);
    world.store("d", [reading(world.now(), 4_000)]).await;

    for (query, expected) in [(format!("to={}", today - DAY), -1), (format!("from={}", today + DAY), 4_000)] {
        world.tap.take();
        assert_eq!((world.numbers("d", &query).await, data_queries(&world).len()), (vec![expected], 1));
    }
    for order in ["asc", "desc"] {
        world.get(&format!("/v1/devices/d/readings?limit=1000&order={order}")).await.is(200);
        let read: usize = data_queries(&world).iter().map(|query| query.amount).sum();
        assert!((1_000..=1_500).contains(&read), "{read} items read");
    }
    let returned = world.numbers("d", "limit=100").await.len();
    let read: usize = data_queries(&world).iter().map(|query| query.amount).sum();
    assert!(returned == 4_002 && read <= 6_000, "{read} items read for {returned}, in pages of 100");
}

#[tokio::test]
async fn a_shard_is_forgotten_only_once_it_is_empty() {
    let world = with_device().await;
    world.set_shards("d", 4).await;
    let now = world.now();
    // Lone readings on some day, and packs on the next, which alone keep their shards in use.
    // A hash places them, so it takes this many to be sure of reaching every shard.
    world.shift(-jiff::SignedDuration::from_hours(24));
    world.store_alone("d", (0..60).map(|n| reading(now - DAY, n))).await;
    world.advance(DAY);
    for pack in 0..60 {
        world.store("d", (0..2).map(|n| reading(now, 60 + 2 * pack + n))).await;
    }
    world.set_shards("d", 1).await;
    for (wait, partitions) in [(DAY, 8), (88 * DAY + MINUTE, 5), (2 * DAY, 2)] {
        world.advance(wait);
        world.expire().await;
        world.run(Job::Rebalancer).await;
        let shards = world.stack.instance("test").iot().store.manifest.shards.clone();
        let sources = shards.sources("d", Date::MIN..=Date::MAX).await;
        assert_eq!((world.numbers("d", "limit=1000").await.len(), sources.unwrap().len()), (180, partitions));
    }
}

#[tokio::test]
async fn a_quiet_day_between_two_bursts_is_read_from_one_shard() {
    let world = with_device().await;
    let first = world.now();
    for (day, count) in [(0, 64), (30, 1), (60, 64)] {
        world.set_shards("d", count).await;
        for request in 0..6 {
            let numbers = (0..request % 2 + 1_u32).map(|n| 100 * day + 2 * request + n);
            world.store("d", numbers.map(|n| reading(first - 60 * DAY + day * DAY, n))).await;
        }
    }
    world.tap.take();
    let found = world.numbers("d", &format!("from={}&to={}", first - 31 * DAY, first - 29 * DAY)).await;
    let queries = data_queries(&world).len();
    assert!(found.len() == 9 && queries <= 5, "{queries} queries for {found:?}");
    assert_eq!(world.numbers("d", "").await.len(), 27);
}

#[tokio::test]
async fn likes_of_a_quiet_day_between_two_bursts_are_read_from_one_shard() {
    let (world, shards) = (World::new().await, "/v1/users/star/shards");
    let quiet_day = jiff::tz::Offset::UTC.to_datetime(world.now() + 10 * DAY).date();
    for (day, count) in [16, 1, 16].into_iter().enumerate() {
        world.put_json(shards, json!({"count": count})).await.is(200);
        for admirer in 0..5 {
            world.like(&format!("u{day}-{admirer}"), "star").await;
        }
        world.advance(10 * DAY);
    }
    let shards = world.stack.instance("test").dating().shards().clone();
    assert_eq!(shards.sources("star", quiet_day..=quiet_day).await.unwrap().len(), 1);
    assert_eq!(world.all("/v1/users/star/liked-by?limit=4").await.len(), 15);
}

#[tokio::test]
async fn a_review_forgets_very_many_shards_in_steps_and_only_classes_that_it_asked_about() {
    let world = with_device().await;
    world.set_shards("d", 64).await;
    world.store("d", (0..20).map(|n| reading(n / 2 * 864_000 + n % 2, n))).await;
    world.set_shards("d", 1).await;
    let (shards, deadline) =
        (world.stack.instance("test").iot().store.manifest.shards.clone(), tokio::time::Instant::now() + DAY);
    let sources = async || shards.sources("d", Date::MIN..=Date::MAX).await.unwrap().len();
    world.advance(DAY);
    shards.review(deadline, async |_, _| Ok(true)).await.unwrap();
    assert_eq!(sources().await, 641);
    world.advance(2 * DAY);
    for left in [141, 11] {
        shards.review_sources(deadline, async |_, _| Ok(true)).await.unwrap();
        assert_eq!(sources().await, left);
    }
}

#[tokio::test]
async fn a_review_forgets_no_shard_that_writers_have_gone_back_to() {
    let world = with_device().await;
    world.set_shards("d", 4).await;
    world.store("d", [reading(0, 0), reading(1, 1)]).await;
    world.set_shards("d", 1).await;
    world.move_to_s3().await;
    world.advance(DAY);
    // The review finds the shards empty. Before it saves that, the count rises and they fill again.
    let (shards, refill) =
        (world.stack.instance("test").iot().store.manifest.shards.clone(), tokio::sync::OnceCell::new());
    let was_empty = async |_, _| {
        let fill = async || {
            world.set_shards("d", 4).await;
            for n in 1..10 {
                world.store("d", [reading(2 * n, 2 * n), reading(2 * n + 1, 2 * n + 1)]).await;
            }
        };
        refill.get_or_init(fill).await;
        Ok(true)
    };
    assert_eq!(shards.review_sources(tokio::time::Instant::now() + MINUTE, was_empty).await.unwrap(), 1);
    assert_eq!(world.numbers("d", "").await, Vec::from_iter(0..20));
}

#[tokio::test]
async fn a_stale_writer_with_a_skewed_clock_hides_no_row() {
    let world = World::with(|options| options.api_instances = 2).await;
    world.register("d").await;
    world.set_shards("d", 8).await;
    world.store("d", (0..20).map(|n| reading(n, n))).await;
    // The other instance lowers the count. This one goes on with eight, and with days not yet in any span.
    world.set_shards("d", 1).await;
    world.store("d", (20..40).map(|n| reading(n / 2 * 172_800 + n % 2, n))).await;
    world.shift(-jiff::SignedDuration::from_hours(30));
    world.store("d", (40..60).map(|n| reading(n * 86_400, n))).await;
    assert_eq!(world.numbers("d", "").await, Vec::from_iter(0..60));
    assert_eq!(world.numbers("d", "from=1970-01-31&order=desc").await, Vec::from_iter((30..60).rev()));
}
