use evenkeel_functions::{Consumer, Job};
use evenkeel_tests::{Fault, MINUTE, World, reading};
use serde_json::json;

use crate::sensors::archive::expired_records;
use crate::sensors::ingest::with_device;
use crate::stack::streams::deliver;

async fn ingest(world: &World, device: &str, key: &str) -> u16 {
    let body = json!({"readings": [reading(1, 1)]}).to_string();
    world.bearing(key).send("POST", &format!("/v1/ingest/{device}"), body).await.status
}

async fn in_both_tiers() -> World {
    let world = with_device().await;
    world.set_shards("d", 2).await;
    world.store("d", (0..8).map(|n| reading(n * 20_000, n))).await;
    world.move_to_s3().await;
    world.store("d", (8..16).map(|n| reading(n, n))).await;
    world
}

async fn assert_nothing_is_left(world: &World) {
    assert_eq!(world.items("DataTable").await, [(); 0].map(|()| json!(0)));
    assert_eq!(world.items("ShardTable").await, [(); 0].map(|()| json!(0)));
    assert_eq!(world.objects("archive").len(), 0);
}

#[tokio::test]
async fn an_id_has_one_owner_and_its_key_is_shown_once() {
    let world = World::new().await;
    let mut calls = 0..;
    world.tap.inject(move |_| (calls.next() == Some(0)).then_some(Fault::TimedOut));
    let key = world.register("d").await;
    assert_eq!(world.put("/v1/users/ann/devices/d").await.is(200).get("key"), None);
    assert_eq!(world.put("/v1/users/bob/devices/d").await.refuses(409, "another")["code"], "device_taken");
    world.register("c").await;
    assert_eq!(world.column("/v1/users/ann/devices?limit=1", "id").await, ["c", "d"]);
    assert_eq!(world.get("/v1/devices/d").await.is(200)["owner"], "ann");
    assert!(!json!(world.items("ShardTable").await).to_string().contains(&key[3..]));
}

#[tokio::test]
async fn a_key_opens_only_its_own_device_and_stops_within_two_seconds_of_replacement() {
    let world = World::with(|options| options.api_instances = 2).await;
    let (old, other) = (world.register("d").await, world.register("e").await);
    for _instance in 0..2 {
        assert_eq!(ingest(&world, "d", &old).await, 200);
    }
    assert_eq!([ingest(&world, "d", &other).await, ingest(&world, "none", &old).await], [401, 401]);
    let replaced = world.send("POST", "/v1/devices/d/key", "").await.is(200);
    assert_eq!(ingest(&world, "d", replaced["key"].as_str().unwrap()).await, 200);
    world.advance(MINUTE / 30);
    assert_eq!([ingest(&world, "d", &old).await, ingest(&world, "d", &old).await], [401, 401]);
}

#[tokio::test]
async fn a_deleted_device_s_readings_never_reach_the_id_s_next_owner() {
    let world = in_both_tiers().await;
    let late = expired_records(&world, 16..20, 1).await;
    world.store("d", (20..30).map(|n| reading(n, n))).await;
    let old_cursor = world.get("/v1/devices/d/readings?limit=1").await.is(200)["next"].clone();
    world.delete("/v1/devices/d").await.is(202);
    world.get("/v1/devices/d/readings").await.is(404);
    world.post_readings("d", [reading(1, 1)]).await.is(404);
    assert_eq!(world.all("/v1/users/ann/devices").await.len(), 0);

    world.run(Job::Purger).await;
    assert_eq!((world.items("DataTable").await.len(), world.objects("archive").len()), (0, 0));
    assert_eq!(
        world.put("/v1/users/bob/devices/d").await.refuses(409, "deleted")["code"],
        "device_being_deleted"
    );
    deliver(&world, Consumer::Archiver, late.clone()).await;
    world.finish(Job::Purger).await;
    assert_nothing_is_left(&world).await;

    world.put("/v1/users/bob/devices/d").await.is(201);
    deliver(&world, Consumer::Archiver, late).await;
    world.store("d", [reading(5, 99)]).await;
    world.move_to_s3().await;
    assert_eq!((world.numbers("d", "").await, world.objects("archive").len()), (vec![99], 1));
    assert_eq!(
        world.get("/v1/devices/d/shards").await.is(200),
        json!({"count": 1, "mode": "auto", "changes": []})
    );
    world.get(&format!("/v1/devices/d/readings?cursor={}", old_cursor.as_str().unwrap())).await.is(400);
}

#[tokio::test]
async fn the_last_pass_takes_what_a_stale_writer_added() {
    let world = in_both_tiers().await;
    let stale = world.stack.instance("api");
    let device = stale.iot().devices.get(&"d".parse().unwrap()).await.unwrap();
    world.delete("/v1/devices/d").await.is(202);
    world.run(Job::Purger).await;
    let batch = evenkeel_formats::Batch::parse(
        json!({"readings": [reading(1, 1)]}).to_string().as_bytes(),
        world.now(),
        false,
    );
    stale
        .iot()
        .ingest
        .device(&device, batch.unwrap(), evenkeel_series::Mode::Add, tokio::time::Instant::now() + MINUTE)
        .await
        .unwrap();
    world.finish(Job::Purger).await;
    assert_nothing_is_left(&world).await;
}

#[tokio::test]
async fn the_purger_takes_items_that_it_cannot_read() {
    let world = in_both_tiers().await;
    let partition = world.items("DataTable").await[0]["pk"].clone();
    for kind in ["from a later release", "reading"] {
        world.put_item("DataTable", json!({"pk": partition, "sk": {"S": kind}, "type": {"S": kind}})).await;
    }
    world.delete("/v1/devices/d").await.is(202);
    world.finish(Job::Purger).await;
    assert_nothing_is_left(&world).await;
}

#[tokio::test]
async fn the_purger_can_die_at_any_step() {
    for dies_at in 0.. {
        let world = in_both_tiers().await;
        world.delete("/v1/devices/d").await.is(202);
        world.advance(11 * MINUTE);
        let mut calls = 0..;
        world.tap.inject(move |call| {
            (!call.resource.ends_with("index/due") && calls.next() >= Some(dies_at)).then_some(Fault::Refused)
        });
        let survived = world.stack.run(Job::Purger).await.is_ok();
        world.tap.heal();
        world.finish(Job::Purger).await;
        assert_nothing_is_left(&world).await;
        if survived {
            return assert!(dies_at > 15, "{dies_at}");
        }
    }
}
