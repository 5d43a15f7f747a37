//! Which devices come to share a group, and what a gateway's request then costs.

use evenkeel_store::{GroupId, Membership};
use evenkeel_tests::{Client, DAY, MINUTE, World, reading};
use jiff::civil::Date;
use serde_json::json;

use crate::sensors::fleet::with_gateway;
use crate::sensors::sealing::{count, seal};

/// Where the device's readings of this many days from now go.
pub async fn membership(world: &World, device: &str, days_ahead: u32) -> Membership {
    let device = world.stack.instance("test").iot().devices.get(&device.parse().unwrap()).await.unwrap();
    device.placement().on(evenkeel_series::utc_day(world.now() + days_ahead * DAY))
}

async fn groups_of(
    world: &World,
    devices: impl IntoIterator<Item = impl AsRef<str>>,
    days_ahead: u32,
) -> Vec<GroupId> {
    let mut groups = Vec::new();
    for device in devices {
        groups.push(membership(world, device.as_ref(), days_ahead).await.group);
    }
    groups.sort();
    groups.dedup();
    groups
}

fn names(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|n| format!("d{n:03}")).collect()
}

/// One reading of each, of now.
pub async fn send(world: &World, gateway: &Client, devices: &[impl ToString], value: i64) {
    gateway
        .ingest("", devices.iter().map(|device| (device.to_string(), reading(world.now(), value))))
        .await
        .is(200);
}

#[tokio::test]
async fn a_gateway_s_request_is_a_few_items_and_reads_no_device() {
    let (world, gateway) = with_gateway(World::new().await).await;
    let lines = |n: i64| {
        String::from_iter(
            names(0..200).iter().map(|id| format!("m,device={id} v={n} {}\n", 1_780_315_200 + n)),
        )
    };
    gateway.write_lines(lines(0)).await.is(204);
    gateway.write_lines(lines(1)).await.is(204);
    world.advance(MINUTE);
    let (before, _) = (world.items("DataTable").await.len(), world.tap.take());
    gateway.write_lines(lines(2)).await.is(204);
    let calls = world.tap.take();
    // The key, and the four items of the heads of any groups that were sampled.
    assert_eq!((count(&calls, "GetItem", ""), count(&calls, "Query", "")), (1, 0));
    assert!([0, 4].contains(&count(&calls, "BatchGetItem", "ShardTable")), "{calls:?}");
    assert_eq!(["BatchGetItem", "BatchWriteItem"].map(|it| count(&calls, it, "DataTable")), [1, 1]);
    assert_eq!(world.items("DataTable").await.len() - before, 4);

    world.advance(DAY);
    seal(&world).await;
    assert_eq!(world.objects("archive").len(), 4);
    let readings = world.all("/v1/devices/d137/readings").await;
    assert!(
        readings.iter().map(|it| it["values"].clone()).eq((0..3).map(|n| json!({"m.v": n}))),
        "{readings:?}"
    );
}

#[tokio::test]
async fn a_new_instance_learns_of_devices_from_their_rosters() {
    let (world, gateway) = with_gateway(World::with(|options| options.api_instances = 2).await).await;
    send(&world, &gateway, &names(0..300), 0).await;
    world.tap.take();
    send(&world, &gateway, &names(0..300), 1).await;
    // Four are for the groups' heads. Reading all devices would take three more.
    assert_eq!(count(&world.tap.take(), "BatchGetItem", "ShardTable"), 4 + 1);
    assert_eq!(world.numbers("d299", "").await, [0, 1]);
}

#[tokio::test]
async fn newcomers_fill_the_groups_of_their_request_and_no_number_is_used_twice() {
    let (world, gateway) = with_gateway(World::new().await).await;
    send(&world, &gateway, &names(0..60), 0).await;
    world.delete("/v1/devices/d059").await.is(202);
    for end in [101, 102, 103, 105] {
        send(&world, &gateway, &names((0..2).chain(100..end)), 1).await;
    }
    assert_eq!(groups_of(&world, names([0, 100, 102]), 0).await.len(), 1);
    assert_eq!(membership(&world, "d102", 0).await.member, 63);
    assert_eq!(groups_of(&world, names([0, 103, 104]), 0).await.len(), 2);
    assert_eq!(world.numbers("d102", "").await, [1, 1]);
}

#[tokio::test]
async fn a_device_that_writes_alone_or_is_busy_or_sharded_stays_alone() {
    let (world, gateway) = with_gateway(World::new().await).await;
    send(&world, &gateway, &["single"], 0).await;
    for (device, count) in [("sharded", 2), ("fixed", 1)] {
        world.register(device).await;
        world.set_shards(device, count).await;
    }
    let busy = (0..10).map(|n| ("busy", reading(1_780_000_000_000_i64 + n * 100, n)));
    let quiet = ["a", "b", "sharded", "fixed"].map(|device| (device, reading(world.now(), 0)));
    gateway.ingest("", busy.chain(quiet)).await.is(200);
    for (device, member) in [("single", 0), ("sharded", 0), ("fixed", 0), ("busy", 0), ("a", 1), ("b", 2)] {
        assert_eq!(membership(&world, device, 9).await.member, member, "{device}");
    }

    world.set_shards("a", 4).await;
    send(&world, &gateway, &["a", "b"], 1).await;
    assert_eq!([membership(&world, "a", 1).await.member, membership(&world, "a", 2).await.member], [1, 0]);
    assert_eq!(world.get("/v1/devices/a/shards").await.is(200)["count"], 4);
    assert_eq!(world.get("/v1/devices/b/shards").await.is(200)["count"], 1);
}

#[tokio::test]
async fn devices_that_were_alone_are_gathered_from_a_day_that_no_reading_can_have_yet() {
    let (world, gateway) = with_gateway(World::new().await).await;
    let (devices, start) = (["a", "b"], world.now());
    for device in devices {
        world.register(device).await;
        world.store(device, [reading(start + DAY, 1)]).await;
    }
    for day in [0, 2, 3] {
        world.shift((start + day * DAY).duration_since(world.now()));
        send(&world, &gateway, &devices, day.into()).await;
    }
    // A backfill goes to its day's group.
    gateway
        .ingest("", [("a", reading(start - DAY, -1)), ("a", reading(start + 3 * DAY + MINUTE, 4))])
        .await
        .is(200);
    let placement =
        world.stack.instance("test").iot().devices.get(&"a".parse().unwrap()).await.unwrap().placement();
    assert!(
        placement
            .runs()
            .map(|(days, of)| (*days.start(), of.member))
            .eq([(Date::MIN, 0), (jiff::civil::date(2026, 6, 3), 1)])
    );

    for _ in 0..2 {
        assert_eq!(world.pages("/v1/devices/a/readings?order=desc").await.len(), 1);
        assert_eq!(world.numbers("a", "limit=2").await, [-1, 0, 1, 2, 3, 4]);
        assert_eq!(world.numbers("a", "limit=1&order=desc").await, [4, 3, 2, 1, 0, -1]);
        let years = world.all("/v1/devices/a/summary?every=1y").await;
        assert_eq!((years.len(), &years[0]["fields"]["v"]["count"]), (1, &json!(6)));
        assert_eq!(world.get("/v1/devices/b/latest?to=2026-06-03T06:00:00Z").await.is(200)["values"]["v"], 1);
        world.advance(DAY);
        seal(&world).await;
    }
    world.delete("/v1/devices/a/readings?from=2026-06-02&to=2026-06-04").await.is(202);
    assert_eq!([world.numbers("a", "").await, world.numbers("b", "").await], [[-1, 0, 3, 4], [0, 1, 2, 3]]);
}

#[tokio::test]
async fn gateways_that_race_put_each_device_in_one_group() {
    let (world, gateway) = with_gateway(World::with(|options| options.api_instances = 3).await).await;
    let sets = [names(0..90), names(30..120), names((0..120).step_by(2)), names(0..90)];
    futures::future::join_all(sets.iter().zip(0..).map(|(set, n)| send(&world, &gateway, set, n))).await;
    for device in names(0..120) {
        let mut found = world.numbers(&device, "").await;
        found.sort_unstable();
        assert!(found.into_iter().eq((0..4).filter(|n| sets[*n as usize].contains(&device))), "{device}");
    }
    assert!(groups_of(&world, names(0..120), 2).await.len() < 7);
}

#[tokio::test]
async fn a_member_remembers_the_tags_of_each_key_that_names_it() {
    let (world, gateway) = with_gateway(World::new().await).await;
    send(&world, &gateway, &["a", "b"], 0).await;
    let by_host = world.gateway("ann", json!({"device_tags": ["host"]})).await;
    by_host.write_lines("m,host=a v=1\nm,host=b v=1").await.is(204);
    assert_eq!(world.get("/v1/devices/b").await.is(200)["named_by"], json!({"host": "b"}));
}

#[tokio::test]
async fn devices_that_are_registered_together_share_their_past_and_get_their_keys() {
    let world = World::new().await;
    let register =
        async |ids| world.send("POST", "/v1/users/ann/devices", json!({"ids": ids}).to_string()).await;
    world.register("d000").await;
    world.put("/v1/users/bob/devices/d009").await.is(201);
    register(names(0..10)).await.refuses(409, "d009 belongs to another user");
    register(names(10..74)).await.refuses(413, "at most 63");
    assert_eq!(world.column("/v1/users/ann/devices", "id").await, ["d000"]);

    let keys = register(names(0..3)).await.is(200)["keys"].take();
    assert!(keys.as_object().unwrap().keys().eq(&names(1..3)));
    let body = json!({"readings": [reading(5, 5)]}).to_string();
    world.bearing(keys["d002"].as_str().unwrap()).send("POST", "/v1/ingest/d002", body).await.is(200);
    assert_eq!([world.numbers("d001", "").await, world.numbers("d002", "").await], [vec![], vec![5]]);
    assert_eq!(groups_of(&world, names(0..3), 0).await.len(), 3);
    world.store("d001", [reading(6, 6)]).await;
    seal(&world).await;
    assert_eq!(world.objects("archive").len(), 1);
}
