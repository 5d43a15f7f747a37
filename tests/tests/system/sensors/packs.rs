//! Readings in packs: what a request stores, and what a page fetches.

use std::collections::BTreeSet;
use std::ops::Range;

use evenkeel_functions::Consumer;
use evenkeel_tests::{DAY, Fault, World, at_second, heavy_reading, reading};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::sensors::archive::unsealed_device;
use crate::sensors::ingest::with_device;
use crate::stack::sharding::data_queries;
use crate::stack::streams::{deliver, replay_all, ttl_removal};

/// 2026-06-01T00:00:00Z, the start of each test's first day, in milliseconds.
const MIDNIGHT: i64 = 1_780_272_000_000;

/// Numbered readings, `step` milliseconds apart from `start` on.
fn spaced(start: i64, step: i64, numbers: Range<i64>) -> impl Iterator<Item = Value> {
    numbers.map(move |n| reading(start + n * step, n))
}

fn items_fetched(world: &World) -> usize {
    data_queries(world).iter().map(|query| query.amount).sum()
}

#[tokio::test]
async fn a_request_is_one_item_a_day_and_a_resend_adds_none() {
    let world = with_device().await;
    for _resend in 0..2 {
        assert_eq!(world.store("d", spaced(MIDNIGHT - 50_000, 1_000, 0..100)).await, 100);
        let items = world.items("DataTable").await;
        let expiries =
            items.iter().map(|item| item["expires_at"]["N"].as_str().unwrap().parse::<i64>().unwrap());
        // Each expires with its last reading.
        assert_eq!(Vec::from_iter(expiries), [-1, 49].map(|last| MIDNIGHT / 1_000 + last + 90 * 86_400));
    }
}

#[tokio::test]
async fn no_item_passes_eight_kilobytes_unless_one_reading_does() {
    let world = World::new().await;
    let device = "d".repeat(128);
    world.register(&device).await;
    world.store(&device, (0..100).map(|n| heavy_reading(n, n))).await;
    let size =
        |item| evenkeel_table::item_size(&serde_json::from_value::<serde_dynamo::Item>(item).unwrap().into());
    let sizes: Vec<_> = world.items("DataTable").await.into_iter().map(size).collect();
    assert!(sizes.len() < 16 && sizes.iter().all(|size| *size <= 8_192), "{sizes:?}");
}

/// Writers take turns with the readings, at rates from one instant to hours apart, and resend in other cuts.
#[tokio::test]
async fn overlapping_packs_of_every_class_read_back_once_and_in_order() {
    for seed in 0..6 {
        let (world, mut random) = (with_device().await, StdRng::seed_from_u64(seed));
        world.set_shards("d", random.random_range(1..4)).await;
        let mut times = vec![MIDNIGHT - 10 * 86_400_000];
        for _ in 0..12 {
            let (start, step) = (times[times.len() - 1], 4_i64.pow(random.random_range(0..12)) / 2);
            times.extend((1..=25).map(|n| start + n * step));
        }
        let mut sent = BTreeSet::new();
        for _ in 0..50 {
            let (first, stride) = (random.random_range(0..times.len()), random.random_range(1..5));
            let numbers: Vec<_> =
                (first..times.len()).step_by(stride).take(random.random_range(1..25)).collect();
            world.store("d", numbers.iter().map(|n| reading(times[*n], n))).await;
            sent.extend(numbers);
        }

        for _ in 0..5 {
            let [a, b] = [(); 2].map(|()| times[random.random_range(0..times.len())]);
            let (range, limit) = (a.min(b)..a.max(b), random.random_range(3..60));
            let query = format!("from={}&to={}&limit={limit}", range.start, range.end);
            let mut found = world.numbers("d", &query).await;
            let descending = world.numbers("d", &format!("{query}&order=desc")).await;
            assert_eq!(found, Vec::from_iter(descending.into_iter().rev()), "seed {seed}: {query}");
            assert!(found.is_sorted_by_key(|n| times[*n as usize]), "seed {seed}: {query}");
            found.sort();
            let expected = sent.iter().filter(|n| range.contains(&times[**n])).map(|n| *n as i64);
            assert_eq!(found, Vec::from_iter(expected), "seed {seed}: {query}");
        }
    }
}

#[tokio::test]
async fn a_page_from_a_device_that_was_quiet_and_then_hot_fetches_at_most_three_times_its_packs() {
    let world = with_device().await;
    world.store_alone("d", spaced(MIDNIGHT, 60_000, 0..120)).await;
    for request in 8..40 {
        world.store("d", spaced(MIDNIGHT, 60_000, 15 * request..15 * (request + 1))).await;
    }
    let hot = MIDNIGHT + 600 * 60_000;
    for request in 0..100 {
        world.store("d", spaced(hot, 1, 100 * request..100 * (request + 1))).await;
    }

    for query in [
        format!("from={hot}"),
        format!("from={}", hot + 5_050),
        "order=desc".into(),
        format!("order=desc&to={}", hot + 5_050),
    ] {
        world.tap.take();
        let page = world.get(&format!("/v1/devices/d/readings?limit=1000&{query}")).await.is(200);
        let fetched = items_fetched(&world);
        assert!(page["items"][999].is_object() && (10..=30).contains(&fetched), "{query}: {fetched} packs");
    }
    assert_eq!(world.get("/v1/devices/d/latest").await.is(200)["values"]["v"], 9_999);
    assert!(items_fetched(&world) <= 10);
    assert_eq!(
        world.pages("/v1/devices/d/readings?limit=10000").await.iter().map(Vec::len).collect::<Vec<_>>(),
        [10_000, 600]
    );
}

#[tokio::test]
async fn a_stuck_clock_s_readings_are_paged_without_reading_the_whole_instant() {
    let world = with_device().await;
    world.register("tagged").await;
    let tagged = |n| json!({"time": MIDNIGHT, "values": {"v": n, "probe": "a"}, "tags": ["probe"]});
    for half in [0..100, 100..200] {
        assert_eq!(world.store("d", spaced(MIDNIGHT, 0, half.clone())).await, 100);
        world.store_alone("tagged", half.map(tagged)).await;
    }
    for (device, order) in [("d", "asc"), ("d", "desc"), ("tagged", "asc"), ("tagged", "desc")] {
        world.tap.take();
        let found = world.numbers(device, &format!("limit=20&order={order}")).await;
        assert_eq!((found.len(), BTreeSet::from_iter(found).len(), items_fetched(&world)), (200, 200, 218));
    }
}

#[tokio::test]
async fn a_writer_can_die_at_any_step_and_leave_no_pack_where_no_reader_looks() {
    for dies_at in 0.. {
        let world = with_device().await;
        world.set_shards("d", 3).await;
        let batch = || spaced(MIDNIGHT - 4 * 86_400_000, 30_000_000, 0..10);
        let mut calls = 0..;
        world.tap.inject(move |_| (calls.next() >= Some(dies_at)).then_some(Fault::Refused));
        let survived = world.post_readings("d", batch()).await.status == 200;
        world.tap.heal();
        let is_stored = !world.items("DataTable").await.is_empty();
        assert_eq!(
            world.numbers("d", "").await.len(),
            if is_stored { 10 } else { 0 },
            "died at call {dies_at}"
        );
        world.store("d", batch()).await;
        assert_eq!(world.numbers("d", "").await, Vec::from_iter(0..10), "died at call {dies_at}");
        if survived {
            return assert!(dies_at >= 2, "it registers, and then writes");
        }
    }
}

#[tokio::test]
async fn a_backfill_of_many_days_registers_them_in_one_small_write() {
    let world = with_device().await;
    world.tap.take();
    world.store("d", (0..600).map(|n| reading(n / 2 * 3 * 86_400 + n % 2, n))).await;
    let writes =
        world.tap.take().into_iter().filter(|call| call.stores_an_item() && call.resource == "ShardTable");
    assert_eq!(writes.count(), 2, "the sources, and the openings");
    assert_eq!(world.numbers("d", "limit=1000").await, Vec::from_iter(0..600));
}

#[tokio::test]
async fn a_damaged_pack_fails_the_read_and_is_set_aside_when_it_expires() {
    let world = unsealed_device().await;
    world.store("d", spaced(MIDNIGHT, 1, 0..10)).await;
    world.store("d", spaced(MIDNIGHT, 1, 10..20)).await;
    let mut packs = world.items("DataTable").await;
    packs[0]["data"] = packs[1]["data"].clone();
    world.put_item("DataTable", packs[0].clone()).await;
    world.get("/v1/devices/d/readings").await.is(500);

    world.advance(91 * DAY);
    world.expire().await;
    assert_eq!((world.numbers("d", "").await, world.objects("setaside").len()), (Vec::from_iter(10..20), 1));
}

#[tokio::test]
async fn replay_brings_back_a_pack_that_was_set_aside() {
    let world = World::without_sealing(|options| {
        options.template = options.template.replace("Attempts: 10000", "Attempts: 1")
    })
    .await;
    world.register("d").await;
    world.store("d", (0..50).map(|n| reading(n, n))).await;
    world.tap.inject(|call| (call.operation == "PutObject").then_some(Fault::Refused));
    world.expire().await;
    world.tap.heal();
    assert_eq!((world.numbers("d", "").await.len(), replay_all(&world).await), (0, 1));
    assert_eq!(world.numbers("d", "").await, Vec::from_iter(0..50));
}

#[tokio::test]
async fn a_stream_batch_that_decodes_to_much_is_archived_in_several_objects() {
    let world = with_device().await;
    for request in 0..5 {
        let long = |n| json!({"time": at_second(n), "values": {"v": n, "text": "x".repeat(16_000)}});
        world.store("d", (200 * request..200 * (request + 1)).map(long)).await;
    }
    let packs = world.items("DataTable").await;
    deliver(&world, Consumer::Archiver, packs.iter().map(ttl_removal).collect()).await;
    assert_eq!((world.metric("ReadingsArchived"), world.objects("archive").len()), (1_000, 2));
}
