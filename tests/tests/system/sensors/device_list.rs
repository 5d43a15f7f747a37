//! Tags, moves, and the list that shows who is silent.

use evenkeel_functions::Job;
use evenkeel_tests::{DAY, Fault, MINUTE, World, reading};
use serde_json::{Value, json};

use crate::sensors::damage::name;
use crate::sensors::deletion::delete;
use crate::sensors::fleet::with_gateway;
use crate::sensors::sealing::{count, seal};

const LIST: &str = "/v1/users/ann/devices";

async fn ids(world: &World, query: &str) -> Vec<String> {
    world.column(&format!("{LIST}?{query}"), "id").await
}

#[tokio::test]
async fn tags_choose_devices_on_pages_of_any_size() {
    let world = World::new().await;
    let devices =
        [("a", "hill"), ("a b", "dale"), ("a!", ""), ("b", "hill"), ("c", ""), ("d", "hill"), ("e", "a:b")];
    for (id, site) in devices {
        let body = if site.is_empty() { json!({}) } else { json!({"tags": {"site": site, "id": id}}) };
        world.put_json(&format!("{LIST}/{id}"), body).await.is(201);
    }
    for limit in 1..=7 {
        let pages = world.pages(&format!("{LIST}?limit={limit}")).await;
        assert_eq!(pages.len(), devices.len().div_ceil(limit));
        let listed =
            pages.concat().into_iter().map(|it| json!([it["id"], it["tags"]["site"].as_str().unwrap_or("")]));
        assert_eq!(Value::from_iter(listed), json!(devices));
        assert_eq!(ids(&world, &format!("limit={limit}&tag=site:hill")).await, ["a", "b", "d"]);
    }
    assert_eq!(ids(&world, "tag=site:hill&tag=id:b").await, ["b"]);
    assert_eq!(ids(&world, "tag=site:a:b").await, ["e"]);
    let cursor = world.get(&format!("{LIST}?tag=site:hill&limit=1")).await.is(200)["next"].take();
    world
        .get(&format!("{LIST}?tag=site:dale&cursor={}", cursor.as_str().unwrap()))
        .await
        .refuses(400, "cursor");
    for query in ["tag=site", "silent_for=0s", "silent_for=soon", "include=all"] {
        world.get(&format!("{LIST}?{query}")).await.refuses(400, query.split_once('=').unwrap().0);
    }
}

#[tokio::test]
async fn tags_are_replaced_whole_and_go_with_their_device() {
    let (world, path) = (World::new().await, format!("{LIST}/d"));
    world.put_json(&path, json!({"tags": {"a": "1", "b": "2"}})).await.is(201);
    assert_eq!(world.put(&path).await.is(200)["tags"], json!({"a": "1", "b": "2"}));
    world.patch_device("d", json!({"tags": {"c": "3"}})).await.is(200);
    let many = Value::from_iter((0..21).map(|n| (n.to_string(), "")));
    for tags in
        [many, json!({"a:b": ""}), json!({"": ""}), json!({"a": 1}), json!({"a": "x".repeat(257)}), json!([])]
    {
        world.patch_device("d", json!({"tags": tags})).await.refuses(400, "tags");
        world.put_json(&path, json!({"tags": tags})).await.refuses(400, "tags");
    }
    world.send("PUT", &path, r#"{"tags": {"a": 1"#).await.refuses(400, "body");
    world.with("content-encoding", "gzip").put(&path).await.is(200);
    world.patch_device("d", json!({})).await.refuses(400, "tags");
    assert_eq!(world.get("/v1/devices/d").await.is(200)["tags"], json!({"c": "3"}));

    world.delete("/v1/devices/d").await.is(202);
    assert_eq!(world.all(LIST).await.len(), 0);
    world.finish(Job::Purger).await;
    assert_eq!(world.items("ShardTable").await.len(), 0);
}

#[tokio::test]
async fn a_device_moves_with_its_history_and_its_old_owner_keeps_no_way_in() {
    let (world, gateway) = with_gateway(World::with(|options| options.api_instances = 2).await).await;
    let made = world.put_json(&format!("{LIST}/d"), json!({"tags": {"a": "1"}})).await.is(201);
    let (device, ann) = (world.bearing(made["key"].as_str().unwrap()), world.bearing("user:ann"));
    let iot = world.stack.instance("api").iot().clone();
    let as_it_was = iot.devices.get(&"d".parse().unwrap()).await.unwrap();
    gateway.ingest("", [("d", reading(1, 1))]).await.is(200);
    ann.patch_device("d", json!({"owner": "bob"})).await.refuses(403, "operator");
    assert_eq!(world.patch_device("d", json!({"owner": "bob"})).await.is(200)["owner"], "bob");

    world.advance(MINUTE / 30);
    assert_eq!(world.bearing("user:bob").numbers("d", "").await, [1]);
    assert_eq!(world.column("/v1/users/bob/devices?tag=a:1", "id").await, ["d"]);
    assert_eq!(world.all(LIST).await.len(), 0);
    ann.get("/v1/devices/d/readings").await.is(403);
    gateway.ingest("", [("d", reading(2, 2))]).await.is(403);
    device.send("POST", "/v1/ingest/d", r#"{"readings": []}"#).await.is(401);
    // Requests of hers that were let in just before the move.
    assert!(iot.devices.replace_key(&as_it_was).await.is_err());
    assert!(iot.devices.delete(&as_it_was).await.is_err());
    assert!(iot.devices.amend(&as_it_was, None, Some(&Default::default())).await.is_err());
}

#[tokio::test]
async fn a_device_is_silent_exactly_when_neither_tier_has_a_reading_near_now() {
    let (world, gateway) =
        with_gateway(World::with(|options| options.set("READING_RETENTION", "2d")).await).await;
    let now = world.now().as_second();
    let minutes: [(&str, &[i64]); 7] = [
        ("ahead", &[5]),
        ("d", &[-70, -30, -20]),
        ("far-ahead", &[-600, 600]),
        ("lone", &[-50]),
        ("old", &[-3_000]),
        ("old-pack", &[-80, -70]),
        ("pack", &[-200, -50]),
    ];
    let readings =
        minutes.iter().flat_map(|(id, times)| times.iter().map(move |n| (id, reading(now + 60 * n, n))));
    gateway.ingest("", readings).await.is(200);
    world.register("never").await;
    delete(&world, now - 3_600, now).await;
    for limit in [1, 100] {
        assert_eq!(
            ids(&world, &format!("silent_for=1h&limit={limit}")).await,
            ["d", "far-ahead", "never", "old", "old-pack"]
        );
    }
    let listed = world.all(&format!("{LIST}?silent_for=1d&include=latest")).await;
    assert_eq!(
        (listed[0].get("latest"), &listed[1]["latest"]["values"]["v"]),
        (Some(&Value::Null), &json!(-3_000))
    );

    world.tap.take();
    ids(&world, "silent_for=3h").await;
    let calls = world.tap.take();
    assert!(calls.len() <= 3 * 8 + 1 && count(&calls, "Query", "") == calls.len() - 1, "{calls:?}");
    assert_eq!(count(&calls, "BatchGetItem", "ShardTable"), 1);

    // The second page counts from the first one's time.
    let first = world.get(&format!("{LIST}?silent_for=1h&limit=2")).await.is(200);
    world.advance(DAY);
    let rest = world.pages_from(&format!("{LIST}?silent_for=1h"), first["next"].clone()).await.concat();
    assert_eq!(rest.len(), 3);

    seal(&world).await;
    world.advance(3 * DAY);
    world.expire().await;
    assert!(world.items("DataTable").await.iter().all(|item| item["type"]["S"] == "roster"));
    assert_eq!(ids(&world, "silent_for=5d").await, ["never", "old"]);
    assert_eq!(ids(&world, "silent_for=999999d").await, ["never"]);
}

#[tokio::test]
async fn a_page_of_large_latest_readings_stops_at_four_megabytes() {
    let (world, gateway) = with_gateway(World::new().await).await;
    for first in [0, 130] {
        gateway.ingest("", (first..first + 130).map(|n| (n, reading(1, "x".repeat(16_000))))).await.is(200);
    }
    let path = format!("{LIST}?include=latest&limit=1000");
    let answer = world.get(&path).await;
    assert!((3_500_000..4_000_000).contains(&answer.bytes));
    let rest = world.pages_from(&path, answer.json["next"].clone()).await.concat();
    assert_eq!(answer.json["items"].as_array().unwrap().len() + rest.len(), 260);
}

#[tokio::test]
async fn a_lagging_index_shows_no_device_that_has_moved_or_is_deleted() {
    let world = World::new().await;
    for id in ["deleted", "kept", "moved"] {
        world.register(id).await;
    }
    // A stale answer is the one that the same request got before, so each limit has one of its own.
    let queries = ["limit=10", "limit=11&include=latest", "limit=12&silent_for=1h&include=latest"];
    world.tap.inject(|_| Some(Fault::Stale));
    for query in queries {
        assert_eq!(ids(&world, query).await.len(), 3);
    }
    world.patch_device("moved", json!({"owner": "bob"})).await.is(200);
    world.delete("/v1/devices/deleted").await.is(202);
    world.store("moved", [reading(world.now() - DAY, "bob's")]).await;
    for query in queries {
        assert_eq!(ids(&world, query).await, ["kept"], "{query}");
    }
}

#[tokio::test]
async fn a_damaged_device_is_marked_and_the_rest_are_answered_for() {
    let (world, gateway) = with_gateway(World::new().await).await;
    gateway.ingest("", [("b-object", reading(world.now() - 2 * DAY, 1))]).await.is(200);
    seal(&world).await;
    let object = &world.objects("archive")[0];
    std::fs::remove_file(object).unwrap();
    world.delete_item("DataTable", &world.items("DataTable").await[0]).await;
    let (old, now) = (reading(world.now() - 2 * DAY, 2), reading(world.now(), 3));
    gateway.ingest("", [("a-silent", old), ("d-alive", now.clone())]).await.is(200);
    gateway.ingest("", [("c-pack", now)]).await.is(200);
    let is_pack = |item: &Value| item["pk"]["S"].as_str().unwrap().starts_with("c-pack");
    let mut pack = world.items("DataTable").await.into_iter().find(is_pack).unwrap();
    pack["data"]["B"] = "AQID".into();
    world.put_item("DataTable", pack).await;

    for (query, sound) in [("silent_for=1d&include=latest&limit=1", 1), ("include=latest", 2)] {
        let (marked, rest): (Vec<_>, Vec<_>) = world
            .all(&format!("{LIST}?{query}"))
            .await
            .into_iter()
            .partition(|it| it.get("problem").is_some());
        assert_eq!((rest.len(), &rest[0]["latest"]["values"]["v"]), (sound, &json!(2)));
        assert_eq!(Value::from_iter(marked.iter().map(|it| it["id"].clone())), json!(["b-object", "c-pack"]));
        assert!(
            marked.iter().all(|it| it["problem"]["code"] == "archive_damaged" && it.get("latest").is_none())
        );
        assert!(marked[0]["problem"]["detail"].as_str().unwrap().contains(name(object)));
    }
    assert_eq!(ids(&world, "silent_for=3d").await, ["b-object", "c-pack"]);
    world.tap.inject(|call| (call.resource == "DataTable").then_some(Fault::Refused));
    world.get(&format!("{LIST}?silent_for=1d")).await.is(500);
}
