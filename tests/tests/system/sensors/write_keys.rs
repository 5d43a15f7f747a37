//! A user's write keys, and who may register devices.

use evenkeel_tests::{Client, MINUTE, World, reading};
use serde_json::json;

const KEYS: &str = "/v1/users/ann/keys";

async fn store(gateway: &Client, device: &str) -> u16 {
    gateway.ingest("", [(device, reading(1, 1))]).await.status
}

#[tokio::test]
async fn a_key_is_shown_once_and_stops_within_two_seconds_of_being_revoked() {
    let world = World::with(|options| options.api_instances = 2).await;
    let answer = world.send("POST", KEYS, r#"{"name": "cellar"}"#).await;
    assert_eq!(answer.headers["cache-control"], "no-store");
    let mut made = answer.is(201);
    let secret = made.as_object_mut().unwrap().remove("key").unwrap();
    let (secret, id) = (secret.as_str().unwrap(), made["id"].as_str().unwrap());
    assert_eq!(json!([made["device_tags"], made["prefix"], made["register"]]), json!([["device"], "", true]));
    assert_eq!(world.all(KEYS).await, [made.clone()]);
    assert!(!json!(world.items("ShardTable").await).to_string().contains(&secret[4..]));

    let gateway = world.bearing(secret);
    assert_eq!([store(&gateway, "d").await, store(&gateway, "d").await], [200, 200]);
    assert_eq!(world.column("/v1/users/ann/devices", "id").await, ["d"]);
    world.delete(&format!("/v1/users/bob/keys/{id}")).await.refuses(404, "no such key");
    world.delete(&format!("{KEYS}/{id}")).await.is(204);
    world.advance(MINUTE / 30);
    assert_eq!([store(&gateway, "d").await, store(&gateway, "d").await], [401, 401]);
    assert_eq!(world.all(KEYS).await.len(), 0);
}

#[tokio::test]
async fn bad_settings_are_refused_by_name() {
    let world = World::new().await;
    for (body, field) in [
        (json!({}), "name"),
        (json!({"name": ""}), "name"),
        (json!({"name": "n", "device_tags": []}), "device_tags"),
        (json!({"name": "n", "device_tags": ["a", "b", "a"]}), "twice"),
        (json!({"name": "n", "prefix": "site/"}), "prefix"),
        (json!({"name": "n", "registre": false}), "registre"),
    ] {
        world.send("POST", KEYS, body.to_string()).await.refuses(400, field);
    }
}

#[tokio::test]
async fn where_only_operators_register_a_user_keeps_the_devices_that_they_have() {
    let world = World::with(|options| options.set("ONLY_OPERATORS_REGISTER", true)).await;
    let ann = world.bearing("user:ann");
    ann.put("/v1/users/ann/devices/d").await.refuses(403, "operator");
    ann.send("POST", KEYS, r#"{"name": "n"}"#).await.refuses(403, "register");
    let (own, given) =
        (ann.gateway("ann", json!({"register": false})).await, world.gateway("ann", json!({})).await);
    assert_eq!([store(&own, "d").await, store(&given, "d").await, store(&own, "d").await], [403, 200, 200]);
    assert_eq!(
        ann.put_json("/v1/users/ann/devices/d", json!({"tags": {"a": "b"}})).await.is(200)["tags"]["a"],
        "b"
    );

    // A key that a user made before the setting was turned on.
    let earlier = ann.gateway("ann", json!({"register": false})).await;
    for mut key in world.items("ShardTable").await.into_iter().filter(|item| item["type"]["S"] == "key") {
        key["register"] = json!({"BOOL": true});
        world.forge(key).await;
    }
    assert_eq!(store(&earlier, "e").await, 403);
}
