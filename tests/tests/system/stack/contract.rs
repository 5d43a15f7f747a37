//! Conventions that hold on every route.

use evenkeel_tests::{World, reading};
use expect_test::expect_file;
use serde_json::json;

use crate::sensors::ingest::with_device;

#[tokio::test]
async fn the_checked_in_openapi_document_is_the_served_one() {
    let served = World::new().await.get("/openapi.json").await.is(200);
    expect_file!["../../../../docs/openapi.json"].assert_eq(&format!("{served:#}\n"));
}

#[tokio::test]
async fn identifiers_are_kept_as_they_are() {
    let world = World::new().await;
    let longest = "x".repeat(128);
    for id in [
        "auth0|5f7c",
        "AA:BB:CC",
        "a@b.example",
        "온도계-1",
        "a b ",
        "a\\b",
        "a+b&c=d",
        "<b>\"'",
        "...",
        "blocks",
        &longest,
    ] {
        let escaped: String = id.bytes().map(|byte| format!("%{byte:02X}")).collect();
        assert_eq!(world.put(&format!("/v1/users/{escaped}/devices/{escaped}")).await.is(201)["id"], id);
        world.store(&escaped, [reading(1, 1)]).await;
        world.like(&escaped, "z").await;
        world.like("z", &escaped).await;
        world.move_to_s3().await;
        assert_eq!((world.numbers(&escaped, "").await, &*world.matches("z").await[0]), (vec![1], id));
    }
}

#[tokio::test]
async fn a_bad_identifier_is_refused_by_name_and_cause() {
    let world = World::new().await;
    let long = "x".repeat(129);
    for (id, cause) in [
        ("a%2Fb", "'/'"),
        ("a%23", "'#'"),
        ("a%3F", "'?'"),
        ("a%25", "'%'"),
        ("a%0A", "'\\n'"),
        (&long, "128"),
    ] {
        for (field, path) in [
            ("user", format!("{id}/likes/b")),
            ("other", format!("a/likes/{id}")),
            ("device", format!("a/devices/{id}")),
        ] {
            let problem = world.put(&format!("/v1/users/{path}")).await.refuses(400, cause);
            assert!(problem["detail"].as_str().unwrap().starts_with(field), "{problem}");
        }
    }
    world.put("/v1/users/%FF/likes/b").await.refuses(400, "UTF-8");
}

#[tokio::test]
async fn a_bad_parameter_is_refused_by_name() {
    let world = with_device().await;
    for query in [
        "limit=0",
        "limit=10001",
        "limit=ten",
        "limit=1&limit=2",
        "order=up",
        "from=yesterday",
        "to=2026-01-01T00:00:00",
        "from=now&to=now-1s",
        "from=2026",
        "to=0",
    ] {
        world
            .get(&format!("/v1/devices/d/readings?{query}"))
            .await
            .refuses(400, query.split_once('=').unwrap().0);
    }
    for (body, field) in [
        (r#"{"count": 0}"#, "count"),
        (r#"{"count": 65}"#, "count"),
        (r#"{"count": 1.5}"#, "count"),
        (r#"{"mode": "on"}"#, "mode"),
        ("{}", "count"),
        (r#"{"cont": 2}"#, "cont"),
    ] {
        world.send("PUT", "/v1/devices/d/shards", body).await.refuses(400, field);
    }
    world.get("/v1/nothing").await.refuses(404, "route");
    world.get("/nothing").await.refuses(404, "route");
    world.put("/v1/devices/d/latest").await.refuses(405, "PUT");
}

#[tokio::test]
async fn a_range_includes_from_and_excludes_to() {
    let world = with_device().await;
    world.store("d", (0..4).map(|n| reading(format!("2001-09-09T01:46:40.00000000{n}Z"), n))).await;
    for is_in_s3 in [false, true] {
        if is_in_s3 {
            world.move_to_s3().await;
        }
        assert_eq!(
            world.numbers("d", "from=1000000000.000000001&to=2001-09-09T10:46:40.000000003+09:00").await,
            [1, 2]
        );
        assert_eq!(
            world.numbers("d", "from=0001-01-01T00:00:00Z&to=9999-12-31T23:59:59Z").await,
            [0, 1, 2, 3]
        );
        assert_eq!(
            world.numbers("d", "to=1000000000").await.len()
                + world.numbers("d", "from=1000000000&to=1000000000").await.len(),
            0
        );
    }
}

#[tokio::test]
async fn the_local_server_turns_other_sites_away() {
    let world = World::new().await;
    world.with("host", "attacker.example").get("/healthz").await.refuses(403, "Host");
    world.with("host", "127.0.0.1.attacker.example").get("/healthz").await.refuses(403, "Host");
    for origin in ["https://attacker.example", "null", "http://127.0.0.1:1"] {
        world.with("origin", origin).put("/v1/users/a/likes/b").await.refuses(403, "Origin");
    }
    world.with("origin", world.stack.url()).get("/healthz").await.is(200);
}

#[tokio::test]
async fn every_route_refuses_a_parameter_or_field_that_it_does_not_know() {
    let world = World::new().await;
    let device = world.bearing(&world.register("d").await);
    let (gateway, before) = (world.gateway("ann", json!({})).await, world.items("ShardTable").await);
    let document = world.get("/openapi.json").await.is(200);
    for (route, item) in document["paths"].as_object().unwrap() {
        let path = route.replace("{user}", "ann").replace("{device}", "d").replace(['{', '}'], "");
        for (method, operation) in item.as_object().unwrap() {
            let (method, schemes) = (method.to_uppercase(), &operation["security"][0]);
            let keys = [("deviceKey", &device), ("writeKey", &gateway)].into_iter();
            let client = keys.filter(|(scheme, _)| schemes.get(scheme).is_some()).map(|it| it.1).next();
            let client = client.unwrap_or(&world);
            client.send(&method, &format!("{path}?surprise=1"), "").await.refuses(400, "surprise");
            if route == "/query" && method == "POST" {
                client.send(&method, &path, "surprise=1").await.refuses(400, "surprise");
            } else if !route.contains("/write") {
                let body = json!({"surprise": 1, "type": "book"}).to_string();
                client.send(&method, &path, body).await.refuses(400, "surprise");
            }
        }
    }
    assert_eq!((world.items("ShardTable").await, world.items("LikeTable").await), (before, vec![]));
    world.send("HEAD", "/v1/devices/d?surprise", "").await.is(400);
    world.get("/v1/devices/d/readings?form=now").await.refuses(400, "it takes from, to, timezone");
}

#[tokio::test]
async fn an_optional_body_is_absent_or_read_in_full() {
    let world = World::new().await;
    for path in ["/v1/users/a/likes/b", "/v1/users/a/devices/d"] {
        for (encoding, body, words) in [
            ("identity", "note=hello", "body"),
            ("identity", "[1]", "body"),
            ("gzip", "{}", "gzip"),
            ("br", "{}", "Content-Encoding"),
        ] {
            world.with("content-encoding", encoding).send("PUT", path, body).await.refuses(400, words);
        }
        world.send("PUT", path, " ".repeat(100_000) + "{}").await.refuses(413, "body");
    }
    assert_eq!(world.items("ShardTable").await.len() + world.items("LikeTable").await.len(), 0);
    for body in ["", "\n", "{}"] {
        world.send("PUT", "/v1/users/a/likes/b", body).await.is(200);
    }
}

#[tokio::test]
async fn a_deletion_that_is_meant_to_be_narrower_deletes_nothing() {
    let world = with_device().await;
    world.store("d", [reading(1, 1)]).await;
    world.like("a", "c").await;
    for (path, body) in [
        ("devices/d?from=2026-01-01&to=2026-01-02", ""),
        ("devices/d?start=2026-01-01&stop=2026-01-02", ""),
        ("devices/d?dry_run=true", ""),
        ("devices/d?from=&to=", ""),
        ("devices/d", r#"{"start": 1, "stop": 2}"#),
        ("devices/d", "from=1&to=2"),
        ("devices/d", "[1, 2]"),
        ("users/a/dating?other=b", ""),
    ] {
        world.send("DELETE", &format!("/v1/{path}"), body).await.refuses(400, "nothing was deleted");
    }
    assert_eq!(world.numbers("d", "").await, [1]);
    assert_eq!(world.column("/v1/users/a/likes", "to").await, ["c"]);
}
