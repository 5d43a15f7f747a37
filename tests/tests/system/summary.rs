use std::collections::{BTreeMap, BTreeSet};

use evenkeel_iot::{Batch, Range, Reading, Value as Measured};
use evenkeel_table::PageRequest;
use evenkeel_tests::{DAY, World, reading};
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::ingest::with_device;
use crate::sealing::{count, seal, sealing_device};

#[tokio::test]
async fn buckets_are_whole_aligned_and_drawn_from_both_tiers() {
    let world = with_device().await;
    world
        .store(
            "d",
            [
                reading(-1, 7),
                reading(0, 1),
                json!({"time": 10, "values": {"v": 2.5, "w": 1e308, "door": "open"}}),
            ],
        )
        .await;
    world.expire().await;
    world
        .store(
            "d",
            [reading(0, 1), json!({"time": 3_599, "values": {"v": -0.5, "w": 1e308}}), reading(3_600, true)],
        )
        .await;
    world.store("d", [reading(7_200, i64::MAX), reading(7_201, i64::MAX - 1)]).await;

    let (big, bigger) = (i64::MAX - 1, i64::MAX);
    let expected = [
        json!({"time": "1969-12-31T23:00:00Z", "fields": {
            "v": {"count": 1, "min": 7, "max": 7, "mean": 7.0, "sum": 7, "first": 7, "last": 7},
        }}),
        json!({"time": "1970-01-01T00:00:00Z", "fields": {
            "v": {"count": 3, "min": -0.5, "max": 2.5, "mean": 1.0, "sum": 3.0, "first": 1, "last": -0.5},
            "w": {"count": 2, "min": 1e308, "max": 1e308, "mean": 1e308, "sum": null, "first": 1e308, "last": 1e308},
        }}),
        json!({"time": "1970-01-01T02:00:00Z", "fields": {
            "v": {"count": 2, "min": big, "max": bigger, "mean": big as f64, "sum": 2.0 * big as f64, "first": bigger, "last": big},
        }}),
    ];
    assert_eq!(world.all("/v1/devices/d/summary").await, expected);
    assert_eq!(
        world.pages("/v1/devices/d/summary?limit=1").await,
        expected.clone().map(|bucket| vec![bucket])
    );
    assert_eq!(world.all("/v1/devices/d/summary?from=5&to=11&every=60m").await, expected[1..2]);
    assert_eq!(world.all("/v1/devices/d/summary?from=0&every=1d").await[0]["fields"]["v"]["count"], 5);
    for every in ["0s", "-1h", "1.5s", "1mo", "400d", "soon"] {
        world.get(&format!("/v1/devices/d/summary?every={every}")).await.refuses(400, "every");
    }
}

#[tokio::test]
async fn a_small_value_between_two_large_ones_counts() {
    let world = sealing_device().await;
    world.store("d", [reading(0, 1e16), reading(1, 1), reading(2, -1e16)]).await;
    for _ in ["from readings", "from the rollup"] {
        assert_eq!(world.all("/v1/devices/d/summary?every=1d").await[0]["fields"]["v"]["mean"], 1.0 / 3.0);
        seal(&world).await;
    }
}

fn plain_summary(points: &BTreeSet<(i64, i64)>, every: i64, from: i64, to: i64) -> Vec<Value> {
    let mut buckets = BTreeMap::<i64, Vec<i64>>::new();
    for (second, value) in points {
        buckets.entry(second.div_euclid(every) * every).or_default().push(*value);
    }
    let bucket = |(start, all): (i64, Vec<i64>)| {
        let (count, sum) = (all.len(), all.iter().sum::<i64>());
        json!({"time": Timestamp::from_second(start).unwrap(), "fields": {"v": {
            "count": count, "min": all.iter().min(), "max": all.iter().max(), "mean": sum as f64 / count as f64,
            "sum": sum, "first": all[0], "last": all[count - 1],
        }}})
    };
    buckets.into_iter().filter(|(start, _)| start + every > from && *start < to).map(bucket).collect()
}

#[tokio::test]
async fn rollups_and_readings_give_the_same_answer_as_a_plain_computation() {
    let (world, mut random, mut points) = (sealing_device().await, StdRng::seed_from_u64(1), BTreeSet::new());
    for round in 0..8 {
        // Some days are large enough for quarter hours, some are not, and a late batch opens one again.
        for _ in 0..2 {
            let (day, count) = (random.random_range(-4..8), *[3, 250].choose(&mut random).unwrap());
            let seconds = (0..count)
                .map(|_| day * 86_400 + random.random_range(0..288) * 300 + random.random_range(-1..=0));
            let batch = Vec::from_iter(seconds.map(|second: i64| (second, second * 7 % 101)));
            world.store("d", batch.iter().map(|(second, value)| reading(second, value))).await;
            points.extend(batch);
        }
        if round % 3 != 2 {
            seal(&world).await;
        }
        for every in [420, 900, 3_600, 5 * 3_600, 86_400, 100_000, 3 * 86_400] {
            let from = random.random_range(-5 * 86_400..3 * 86_400);
            let (to, limit) =
                (from + random.random_range(1..10 * 86_400), 1 + random.random_range(0..4) * 90_000 / every);
            let limit = if every < 86_400 { limit.max(30) } else { limit };
            let pages = world
                .pages(&format!("/v1/devices/d/summary?every={every}s&from={from}&to={to}&limit={limit}"))
                .await;
            assert_eq!(pages.concat(), plain_summary(&points, every, from, to), "{every} {from} {to}");
            assert!(pages[..pages.len() - 1].iter().all(|page| page.len() as i64 == limit));
        }
    }
}

#[tokio::test]
async fn sealed_days_are_summarised_without_reading_their_readings() {
    let world = sealing_device().await;
    world.store("d", (0..5_000).map(|n| reading(n * 50, n))).await;
    seal(&world).await;
    let bytes = world.objects("archive")[0].metadata().unwrap().len() as usize;
    for (every, gets) in [("1d", 0), ("365d", 0), ("15m", 3), ("7h", 3)] {
        world.tap.take();
        let buckets =
            world.all(&format!("/v1/devices/d/summary?from=0&to=259200&every={every}&limit=1000")).await;
        assert_eq!(buckets.iter().map(|it| it["fields"]["v"]["count"].as_u64().unwrap()).sum::<u64>(), 5_000);
        let calls =
            Vec::from_iter(world.tap.take().into_iter().filter(|call| call.resource.starts_with("Archive")));
        assert_eq!((calls.len(), count(&calls, "GetObject", "")), (gets, gets), "{every}");
        assert!(calls.iter().all(|call| call.amount < bytes / 2), "{calls:?} of {bytes}");
    }
}

/// Stores more than one stretch of readings, so that a page whose time is up ends inside the bucket.
async fn one_large_bucket(fields: usize, readings: i64) -> World {
    let world = sealing_device().await;
    let names = Vec::from_iter((0..fields).map(|field| format!("field-{field}")));
    let reading = |n: i64| {
        let values = names.iter().map(|name| (name.as_str(), Measured::Integer(n)));
        Reading::new(Timestamp::from_second(n).unwrap(), values.collect())
    };
    let (iot, all) = (world.stack.instance("api").iot().clone(), Vec::from_iter((0..readings).map(reading)));
    for batch in all.chunks(4_000) {
        let (device, batch) = (
            iot.device(&"d".parse().unwrap()).await.unwrap(),
            Batch::new(batch.to_vec(), world.now(), false),
        );
        iot.ingest(&device, batch.unwrap(), Instant::now() + DAY / 1_440).await.unwrap();
    }
    world
}

#[tokio::test]
async fn a_bucket_that_outlasts_a_page_arrives_whole_however_many_fields_it_has() {
    for (fields, readings, is_parked) in [(1, 10_001, false), (300, 1_300, true)] {
        let world = one_large_bucket(fields, readings).await;
        let iot = world.stack.instance("api").iot().clone();
        let (device, page) = (iot.device(&"d".parse().unwrap()).await.unwrap(), PageRequest::new(10, None));
        let first = iot.summary(&device, Range::default(), DAY, &page, Instant::now()).await.unwrap();
        assert_eq!(first.items, []);
        assert_eq!(
            world.items("ShardTable").await.iter().any(|item| item["type"]["S"] == "parked"),
            is_parked
        );

        let last = readings - 1;
        let figures = json!({"count": readings, "min": 0, "max": last, "mean": last as f64 / 2.0,
                             "sum": last * readings / 2, "first": 0, "last": last});
        // The second time, the day has been sealed since the first page, and parked figures have expired.
        for _ in 0..2 {
            let rest = world.pages_from("/v1/devices/d/summary?every=1d", json!(first.next)).await.concat();
            let found = rest[0]["fields"].as_object().unwrap();
            assert!(rest.len() == 1 && found.len() == fields && found.values().all(|it| *it == figures));
            world.advance(DAY);
            seal(&world).await;
        }
    }
}
