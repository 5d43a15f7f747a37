//! One request for many devices.

use evenkeel_functions::Job;
use evenkeel_local::Capacity;
use evenkeel_tests::{Client, DAY, Fault, MINUTE, World, heavy_reading, reading};
use serde_json::{Value, json};

use crate::sensors::deletion::delete;
use crate::sensors::sealing::{count, seal};

pub async fn with_gateway(world: World) -> (World, Client) {
    let gateway = world.gateway("ann", json!({})).await;
    (world, gateway)
}

/// For each of the devices `d0`, `d1` and so on, readings of these numbers, a second apart up to `now`.
fn round(devices: usize, now: i64, numbers: &[i64]) -> Vec<(String, Value)> {
    let of = |device| {
        numbers.iter().rev().zip(0..).map(move |(n, back)| (format!("d{device}"), reading(now - back, n)))
    };
    (0..devices).flat_map(of).collect()
}

/// Devices that were registered by themselves stay alone for two days.
async fn register(world: &World, devices: usize) {
    for device in 0..devices {
        world.register(&format!("d{device}")).await;
    }
}

async fn send_round(world: &World, gateway: &Client, devices: usize, numbers: &[i64]) {
    let stored = gateway.ingest("", round(devices, world.now().as_second(), numbers)).await.is(200);
    assert_eq!(stored, json!({"stored": devices * numbers.len()}));
}

#[tokio::test]
async fn quiet_devices_share_their_reads_and_writes_while_they_are_alone() {
    let (world, gateway) = with_gateway(World::new().await).await;
    register(&world, 100).await;
    let first = round(100, world.now().as_second(), &[0]);
    for _ in 0..2 {
        gateway.ingest("", first.clone()).await.is(200);
    }
    world.advance(MINUTE);
    world.tap.take();
    send_round(&world, &gateway, 100, &[1]).await;
    let calls = world.tap.take();
    let counts = ["GetItem", "BatchWriteItem", "Query"].map(|operation| count(&calls, operation, ""));
    assert_eq!(counts, [1, 4, 0]);
    // The devices, and the four items of the heads of any that were sampled.
    assert!([1, 5].contains(&count(&calls, "BatchGetItem", "ShardTable")), "{calls:?}");
    assert!(!calls.iter().any(|call| call.stores_an_item()), "{calls:?}");
    assert_eq!(world.numbers("d99", "").await, [0, 1]);
}

#[tokio::test]
async fn what_an_instance_remembers_of_a_device_never_hides_a_reading() {
    let (world, gateway) = with_gateway(World::new().await).await;
    register(&world, 2).await;
    // A source that is new to the day.
    send_round(&world, &gateway, 2, &[0]).await;
    world.advance(MINUTE);
    send_round(&world, &gateway, 2, &[1, 2]).await;
    assert_eq!(world.numbers("d1", "").await, [0, 1, 2]);

    // A day that was sealed since, and a range that was deleted.
    gateway.ingest("", round(2, 10, &[10])).await.is(200);
    seal(&world).await;
    gateway.ingest("", round(2, 11, &[11])).await.is(200);
    assert_eq!(world.numbers("d1", "to=1970-01-02").await, [10, 11]);
    let late = || [("d", reading(20, 20)), ("d0", reading(20, 20))];
    world.register("d").await;
    gateway.ingest("", late()).await.is(200);
    delete(&world, 0, 100).await;
    gateway.ingest("", late()).await.is(200);
    assert_eq!(world.numbers("d", "").await, [20]);

    // An id that was purged with all its records, and is registered again.
    send_round(&world, &gateway, 2, &[3, 4]).await;
    world.delete("/v1/devices/d1").await.is(202);
    gateway.ingest("", round(2, 5, &[5])).await.refuses(409, "d1 is still being deleted");
    world.finish(Job::Purger).await;
    world.put("/v1/users/ann/devices/d1").await.is(201);
    send_round(&world, &gateway, 2, &[6, 7]).await;
    assert_eq!(world.numbers("d1", "").await, [6, 7]);

    world.advance(100 * DAY);
    seal(&world).await;
    assert_eq!(world.objects("archive/readings/date=2026-06-01").len(), 2);
}

#[tokio::test]
async fn a_bad_reading_refuses_the_request_and_registers_nothing_unless_it_is_partial() {
    let (world, gateway) = with_gateway(World::new().await).await;
    world.register("mine").await;
    world.put("/v1/users/bob/devices/his").await.is(201);
    let good = || [("mine", reading(1, 1)), ("new", reading(1, 1)), ("new", reading(1, 1))].into_iter();
    let bad = [
        (("his", reading(1, 1)), 403, "forbidden", "readings[3].device: his belongs to another user"),
        (("a#b", reading(1, 1)), 400, "invalid_reading", "'#'"),
        (("other", reading("soon", 1)), 400, "invalid_reading", "readings[3].time"),
    ];
    for (reading, status, _, words) in bad.clone() {
        assert_eq!(gateway.ingest("", good().chain([reading])).await.refuses(status, words)["index"], 3);
    }
    assert_eq!(world.items("DataTable").await.len(), 0);
    world.get("/v1/devices/new").await.is(404);

    let answer = gateway.ingest("partial=true", good().chain(bad.clone().map(|bad| bad.0))).await.is(200);
    let rejected =
        answer["rejected"].as_array().unwrap().iter().map(|bad| json!([bad["index"], bad["code"]]));
    assert!(rejected.eq((3..).zip(bad).map(|(index, bad)| json!([index, bad.2]))), "{answer}");
    assert_eq!((&answer["stored"], world.numbers("his", "").await), (&json!(2), vec![]));
    assert_eq!(world.column("/v1/users/ann/devices", "id").await, ["mine", "new"]);

    gateway.ingest("", round(1_001, 1, &[1])).await.refuses(413, "1000 devices");
    gateway.send("POST", "/v1/ingest", r#"{"readings": [], "device": "d"}"#).await.refuses(400, "device");
    let unnamed = json!({"readings": [reading(1, 1)]}).to_string();
    gateway.send("POST", "/v1/ingest", unnamed).await.refuses(400, "readings[0].device: is missing");
    let strict = world.gateway("ann", json!({"register": false})).await;
    strict.ingest("", [("unused", reading(1, 1))]).await.refuses(403, "register");
}

#[tokio::test]
async fn a_throttled_device_holds_back_no_other() {
    let world = World::with(|options| options.capacity = Some(Capacity::of_partition(50))).await;
    let (world, gateway) = with_gateway(world).await;
    world.register("a-hot").await;
    world.set_shards("a-hot", 1).await;
    send_round(&world, &gateway, 10, &[0]).await;
    let hot = (0..250).map(|n| ("a-hot".to_owned(), heavy_reading(n, n)));
    let request = gateway.ingest("", hot.chain(round(10, 1, &[1])));
    let others_are_stored = async {
        while world.numbers("d9", "").await.len() < 2 {}
        world.numbers("a-hot", "limit=1000").await.len()
    };
    let (answer, hot_so_far) = tokio::join!(request, others_are_stored);
    assert_eq!(answer.is(200)["stored"], 260);
    assert!(hot_so_far < 250);
}

#[tokio::test]
async fn a_device_that_is_hot_in_small_requests_gets_shards_and_uses_them() {
    let world = World::with(|options| options.capacity = Some(Capacity::of_partition(20))).await;
    let (world, gateway) = with_gateway(world).await;
    let is_second_shard = |item: &Value| item["pk"]["S"].as_str().unwrap().contains("#00001");
    let mut sent = 0;
    while !world.items("DataTable").await.iter().any(is_second_shard) {
        assert!(sent < 400, "it stays on one shard");
        let send = |n| {
            gateway.ingest(
                "",
                [("d", heavy_reading(n, n)), (&format!("e{}", n % 4), reading(n, n))]
                    .map(|(id, it)| (id.to_owned(), it)),
            )
        };
        futures::future::join_all((sent..sent + 8).map(send))
            .await
            .into_iter()
            .for_each(|answer| drop(answer.is(200)));
        sent += 8;
    }
    assert_eq!(world.numbers("d", "limit=1000").await, Vec::from_iter(0..sent));
}

#[tokio::test]
async fn a_busy_device_follows_a_count_that_was_set_by_hand_without_being_throttled() {
    let (world, gateway) = with_gateway(World::new().await).await;
    register(&world, 2).await;
    let send = async |first: i64| {
        let busy = (first..first + 14).map(|n| ("d0", heavy_reading(n, n)));
        gateway.ingest("", busy.chain([("d1", reading(1, 1))])).await.is(200);
    };
    send(0).await;
    send(14).await;
    world.set_shards("d0", 8).await;
    for request in 2..8 {
        send(14 * request).await;
    }
    let items = world.items("DataTable").await;
    assert!(items.iter().any(|item| !item["pk"]["S"].as_str().unwrap().contains("#00000")));
}

#[tokio::test]
async fn a_fault_at_any_step_loses_nothing() {
    let (world, gateway) = with_gateway(World::new().await).await;
    for (kind, fault) in [Fault::Unprocessed(1), Fault::TimedOut, Fault::Refused].into_iter().enumerate() {
        for step in 0.. {
            let (mut calls, injected) = (0.., fault.clone());
            world.tap.take();
            world.tap.inject(move |_| (calls.next() == Some(step)).then(|| injected.clone()));
            let devices = ["a", "b"].map(|name| format!("{name}-{kind}-{step}"));
            let send =
                || gateway.ingest("", devices.iter().flat_map(|id| [1, 2].map(|n| (id, reading(n, n)))));
            let status = send().await.status;
            world.tap.heal();
            let was_injected = status != 200 || world.tap.take().len() > step;
            if status != 200 {
                assert_eq!((status, kind), (500, 2));
                send().await.is(200);
            }
            for device in &devices {
                assert_eq!(world.numbers(device, "").await, [1, 2], "{fault:?} at {step}");
            }
            if !was_injected {
                assert!(step > 6);
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_record_that_a_batch_left_unread_is_not_taken_for_a_missing_one() {
    let (world, gateway) = with_gateway(World::new().await).await;
    send_round(&world, &gateway, 3, &[0]).await;
    world.advance(MINUTE);
    let strict = world.gateway("ann", json!({"register": false})).await;
    let mut reads = 0..;
    world.tap.inject(move |call| {
        (call.operation == "BatchGetItem" && reads.next() < Some(2)).then_some(Fault::Unprocessed(2))
    });
    send_round(&world, &strict, 3, &[1]).await;
}
