//! The device `@USER`, which takes the lines that name no device of that user's.

use evenkeel_tests::{Client, World};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::sensors::fleet::with_gateway;

/// In an order that does not depend on their times.
async fn values(world: &Client, device: &str) -> Vec<Value> {
    let mut readings = world.all(&format!("/v1/devices/{device}/readings")).await;
    readings.sort_by_key(|it| it["values"]["m.v"].as_i64());
    readings.into_iter().map(|mut it| it["values"].take()).collect()
}

#[tokio::test]
async fn a_line_that_names_no_device_of_the_sender_s_is_kept_with_all_its_tags() {
    let (world, gateway) = with_gateway(World::new().await).await;
    world.put("/v1/users/bob/devices/sda1").await.is(201);
    let long = "x".repeat(129);
    let lines = format!(
        "m,device=barn/north v=1\nm,host=a v=2\nm v=3\nm,device=sda1,host=a v=4\nm,device={long} v=5\n\
         m,device=@bob v=6\nm,device=@ann,host=b v=7\nm,device=own,host=a v=8"
    );
    gateway.write_lines(lines).await.is(204);
    let expected = [
        json!({"m.v": 1, "device": "barn/north"}),
        json!({"m.v": 2, "host": "a"}),
        json!({"m.v": 3}),
        json!({"m.v": 4, "device": "sda1", "host": "a"}),
        json!({"m.v": 5, "device": long}),
        json!({"m.v": 6, "device": "@bob"}),
        json!({"m.v": 7, "host": "b"}),
    ];
    assert_eq!(values(&world, "@ann").await, expected);
    assert_eq!(values(&world, "own").await, [json!({"m.v": 8, "host": "a"})]);
    assert_eq!(values(&world, "sda1").await.len(), 0);
    assert_eq!(world.column("/v1/users/ann/devices", "id").await, ["@ann", "own"]);
    let north = world.all("/v1/devices/@ann/readings?tag=_device:barn/north").await;
    assert_eq!(Vec::from_iter(north.iter().map(|it| &it["values"])), [&expected[0]]);
}

#[tokio::test]
async fn the_tags_that_would_have_named_a_device_keep_its_series_apart() {
    let world = World::new().await;
    let gateway = world.gateway("ann", json!({"device_tags": ["site", "host"], "prefix": "x-"})).await;
    world.put("/v1/users/bob/devices/x-a:b").await.is(201);
    let lines = ["site=a,host=b v=1", "site=a v=2", "host=a v=3", "site=a/,host=b v=4"];
    gateway.write_lines(lines.map(|rest| format!("m,{rest} 1773482400\n")).concat()).await.is(204);
    let expected = [
        json!({"m.v": 1, "site": "a", "host": "b"}),
        json!({"m.v": 2, "site": "a"}),
        json!({"m.v": 3, "host": "a"}),
        json!({"m.v": 4, "site": "a/", "host": "b"}),
    ];
    assert_eq!(values(&world, "@ann").await, expected);
}

#[tokio::test]
async fn of_users_who_race_for_new_ids_none_loses_a_line() {
    let world = World::new().await;
    let users = ["ann", "bob", "cy"];
    let gateways = join_all(users.map(|user| world.gateway(user, json!({})))).await;
    for round in 0..5 {
        let lines = String::from_iter((0..3).map(|n| format!("m,device=d{round}-{n} v=1 1773482400\n")));
        for answer in join_all(gateways.iter().map(|it| it.write_lines(lines.clone()))).await {
            answer.is(204);
        }
    }
    for user in users {
        let mut stored = 0;
        for device in world.column(&format!("/v1/users/{user}/devices"), "id").await {
            stored += values(&world, &device).await.len();
        }
        assert_eq!(stored, 15, "{user}");
    }
}

#[tokio::test]
async fn only_its_user_can_have_it() {
    let (world, gateway) = with_gateway(World::new().await).await;
    world.put("/v1/users/bob/devices/@ann").await.refuses(403, "kept for the user");
    world.send("POST", "/v1/users/bob/devices", r#"{"ids": ["a", "@ann"]}"#).await.refuses(403, "kept for");
    let reading = json!({"time": 1e9, "values": {"v": 1}});
    world.gateway("bob", json!({})).await.ingest("", [("@ann", reading)]).await.refuses(403, "another user");
    assert_eq!(world.all("/v1/users/bob/devices").await.len(), 0);

    gateway.write_lines("m v=1").await.is(204);
    world.patch_device("@ann", json!({"owner": "bob"})).await.refuses(403, "kept for the user");
    world.put("/v1/users/bob/devices/@bob").await.is(201);
}

#[tokio::test]
async fn a_key_that_may_not_register_has_none() {
    let world = World::with(|options| options.set("ONLY_OPERATORS_REGISTER", "true")).await;
    let gateway = world.bearing("user:ann").gateway("ann", json!({"register": false})).await;
    world.register("@ann").await;
    gateway.write_lines("m v=1").await.refuses(400, "device_tags");
    assert_eq!(values(&world, "@ann").await.len(), 0);
}
