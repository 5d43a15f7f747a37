//! Erasing a user's dating data.

use evenkeel_functions::Job;
use evenkeel_tests::{DAY, Fault, MINUTE, World};
use futures::{StreamExt, stream};
use serde_json::json;

use crate::dating::jobs::match_with_hub;

const LISTS: [&str; 6] = ["likes", "liked-by", "liked-by?pending=true", "passes", "matches", "blocks"];

/// The request deletes nothing, as when a user has more than it can get through.
async fn record_erasure(world: &World) {
    world.tap.inject(|call| (call.operation == "Query").then_some(Fault::Refused));
    world.delete("/v1/users/hub/dating").await.is(202);
    world.tap.heal();
}

async fn assert_nothing_shows(world: &World) {
    for list in LISTS {
        assert_eq!(world.all(&format!("/v1/users/hub/{list}")).await.len(), 0, "{list}");
    }
    let counts = world.get("/v1/users/hub/counts").await.is(200);
    assert_eq!(counts, json!({"pending_likes": 0, "matches": 0, "capped": false}));
}

async fn everything_stored(world: &World) -> String {
    json!([world.items("LikeTable").await, world.items("MatchTable").await, world.items("ShardTable").await])
        .to_string()
}

#[tokio::test]
async fn from_the_answer_on_nothing_shows_or_matches() {
    let world = World::new().await;
    world.put_json("/v1/users/hub/shards", json!({"count": 4})).await.is(200);
    stream::iter(0..600)
        .for_each_concurrent(8, async |n| _ = world.like(&format!("fan{n}"), "hub").await)
        .await;
    match_with_hub(&world, 0..1).await;
    world.drain().await;
    match_with_hub(&world, 1..2).await;
    world.put_json("/v1/users/hub/likes/crush", json!({"note": "secret"})).await.is(200);
    world.pass("hub", "dull").await;
    world.put("/v1/users/hub/blocks/pest").await.is(204);
    record_erasure(&world).await;

    world.drain().await;
    assert_eq!(world.items("MatchTable").await.len(), 1, "likes whose records came late make no match");
    assert_nothing_shows(&world).await;
    assert_eq!(world.run(Job::Digest).await, 0);
    world.get("/v1/users/hub/likes/crush").await.is(404);
    world.get("/v1/users/hub/matches/u0").await.is(404);
    assert_eq!(
        world.get("/v1/users/hub/shards").await.is(200),
        json!({"count": 1, "mode": "auto", "changes": []})
    );
    let everyone = ["u0", "u1", "crush", "dull", "pest"];
    assert_eq!(world.unseen("hub", &everyone).await, everyone);

    for (from, to) in [("hub", "fan7"), ("crush", "hub"), ("hub", "u0"), ("hub", "pest")] {
        assert_eq!(world.like(from, to).await["mutual"], false, "{from} likes {to}");
    }
    world.drain().await;
    assert_eq!(world.items("MatchTable").await.len(), 0);
    let again = world.like("hub", "crush").await;
    assert_eq!((again.get("note"), &again["mutual"]), (None, &json!(true)));
    world.finish(Job::Eraser).await;
    world.drain().await;
    assert_eq!(world.matches("hub").await, ["crush"]);
    assert_eq!(world.column("/v1/users/hub/likes", "to").await, ["crush", "fan7", "pest", "u0"]);
    assert_eq!(world.items("LikeTable").await.len(), 5);
}

#[tokio::test]
async fn a_match_that_is_being_erased_gives_way_to_a_new_one_at_once() {
    let world = World::new().await;
    match_with_hub(&world, 0..1).await;
    world.drain().await;
    world.advance(91 * DAY);
    record_erasure(&world).await;
    match_with_hub(&world, 0..1).await;
    world.drain().await;
    assert_eq!(world.matches("hub").await, ["u0"]);
}

#[tokio::test]
async fn a_match_that_was_being_made_during_the_request_is_erased_too() {
    let world = World::new().await;
    match_with_hub(&world, 0..1).await;
    record_erasure(&world).await;
    // The matcher looked for the record just before it was there.
    let record = world.items("ShardTable").await.remove(0);
    world.delete_item("ShardTable", &record).await;
    world.drain().await;
    world.put_item("ShardTable", record).await;
    assert_eq!(world.items("MatchTable").await.len(), 1);
    assert_nothing_shows(&world).await;
}

#[tokio::test]
async fn no_cache_shows_what_is_erased() {
    let world = World::with(|options| options.set("CACHE_LIFETIME", "1h")).await;
    match_with_hub(&world, 0..1).await;
    for list in ["likes", "liked-by"] {
        assert_eq!(world.all(&format!("/v1/users/hub/{list}")).await.len(), 1);
    }
    world.delete("/v1/users/hub/dating").await.is(202);
    world.finish(Job::Eraser).await;
    assert_nothing_shows(&world).await;
}

#[tokio::test]
async fn all_that_remains_is_other_users_blocks_and_passes() {
    let world = World::new().await;
    world.put_json("/v1/users/hub/likes/expired", json!({"note": "secret"})).await.is(200);
    world.like("expired", "hub").await;
    world.pass("hub", "expired-too").await;
    world.advance(91 * DAY);
    world.put_json("/v1/users/hub/shards", json!({"count": 8, "mode": "auto"})).await.is(200);
    let heat = json!({
        "pk": {"S": "admirers#hub"}, "sk": {"S": "heat#2026-06-01T00:00:00.000000000Z#00001"}, "type": {"S": "heat"},
        "units": {"N": "9"}, "throttled": {"N": "0"}, "samples": {"N": "1"}, "expires_at": {"N": "1"},
        "first_at": {"S": "2026-06-01T00:00:00.000000000Z"}, "last_at": {"S": "2026-06-01T00:00:00.000000000Z"},
    });
    world.put_item("ShardTable", heat).await;
    match_with_hub(&world, 0..20).await;
    world.drain().await;
    world.pass("hub", "dull").await;
    for blocker in ["wary", "shy"] {
        world.put(&format!("/v1/users/{blocker}/blocks/hub")).await.is(204);
    }
    world.put_json("/v1/users/hub/likes/wary", json!({"note": "secret"})).await.is(200);
    world.pass("hub", "shy").await;
    world.pass("picky", "hub").await;

    world.delete("/v1/users/hub/dating").await.is(202);
    world.finish(Job::Eraser).await;
    let left = world.items("LikeTable").await.into_iter().map(|item| {
        assert_eq!(item.get("hidden"), None);
        ["pk", "type", "sk"].map(|name| item[name]["S"].as_str().unwrap()).join(" ")
    });
    let expected =
        ["hub blocked shy", "hub blocked wary", "picky pass hub", "shy block hub", "wary block hub"];
    assert_eq!(Vec::from_iter(left), expected);
    assert!(everything_stored(&world).await.ends_with(",[],[]]"), "{}", everything_stored(&world).await);
}

#[tokio::test]
async fn the_shard_record_outlasts_a_late_sweep_that_still_found_likes() {
    let world = World::new().await;
    world.put_json("/v1/users/hub/shards", json!({"count": 4})).await.is(200);
    match_with_hub(&world, 0..8).await;
    record_erasure(&world).await;
    world.advance(11 * MINUTE);
    world.run(Job::Eraser).await;
    let types =
        Vec::from_iter(world.items("ShardTable").await.into_iter().map(|mut item| item["type"]["S"].take()));
    assert_eq!(
        types,
        ["shards", "sources", "erasure"],
        "the index cannot yet be trusted to show that the shards are empty"
    );
    world.finish(Job::Eraser).await;
    assert_eq!(world.items("ShardTable").await.len(), 0);
}

#[tokio::test]
async fn the_shard_record_stays_while_a_later_like_needs_it() {
    let world = World::new().await;
    let like = async |fan| _ = world.like(&format!("fan{fan}"), "hub").await;
    for raised_again in [true, false] {
        world.put_json("/v1/users/hub/shards", json!({"count": 8})).await.is(200);
        world.advance(MINUTE);
        stream::iter(0..20).for_each(like).await;
        let late = world.items("LikeTable").await.into_iter().find(|like| like["shard"]["N"] != "0");
        world.delete("/v1/users/hub/dating").await.is(202);
        if raised_again {
            world.put_json("/v1/users/hub/shards", json!({"count": 2})).await.is(200);
        } else {
            // A writer that still went by the old count.
            let mut late = late.unwrap();
            late["renewed_at"]["S"] = format!("{:.9}", world.now()).into();
            world.put_item("LikeTable", late).await;
        }
        world.finish(Job::Eraser).await;
        let count = world.get("/v1/users/hub/shards").await.is(200)["count"].take();
        let admirers = world.all("/v1/users/hub/liked-by").await.len();
        assert_eq!((count, admirers), if raised_again { (json!(2), 0) } else { (json!(1), 1) });
    }
}

#[tokio::test]
async fn the_eraser_finishes_what_a_lagging_index_hid_and_spares_what_came_later() {
    let world = World::new().await;
    world.tap.inject(|_| Some(Fault::Stale));
    world.delete("/v1/users/hub/dating").await.is(202);
    match_with_hub(&world, 0..3).await;
    world.like("admirer", "hub").await;
    world.put("/v1/users/hub/blocks/pest").await.is(204);
    world.put("/v1/users/wary/blocks/hub").await.is(204);
    world.drain().await;

    world.delete("/v1/users/hub/dating").await.is(202);
    world.tap.heal();
    assert_eq!(world.column("/v1/users/admirer/likes", "to").await, ["hub"], "the index hid it");
    match_with_hub(&world, 7..8).await;
    world.drain().await;
    world.finish(Job::Eraser).await;

    assert_eq!(world.matches("hub").await, ["u7"]);
    assert_eq!(world.column("/v1/users/hub/liked-by", "from").await, ["u7"]);
    assert_eq!(world.column("/v1/users/hub/likes", "to").await, ["u7"]);
    assert_eq!(world.all("/v1/users/hub/blocks").await.len(), 0);
    assert_eq!(world.column("/v1/users/wary/blocks", "to").await, ["hub"]);
    assert_eq!(world.items("ShardTable").await.len(), 0);
}

#[tokio::test]
async fn the_eraser_does_it_all_when_the_request_could_only_record_it() {
    let world = World::new().await;
    match_with_hub(&world, 0..2).await;
    world.drain().await;
    world.advance(91 * DAY);
    world.put("/v1/users/hub/blocks/pest").await.is(204);
    world.put("/v1/users/pest/blocks/hub").await.is(204);
    record_erasure(&world).await;
    match_with_hub(&world, 1..2).await;
    world.drain().await;
    world.finish(Job::Eraser).await;
    assert_eq!(world.matches("hub").await, ["u1"], "likes given since make a new match");
    assert_eq!(world.all("/v1/users/hub/blocks").await.len(), 0);
    assert_eq!(world.like("hub", "pest").await["mutual"], false);
    assert_eq!(world.column("/v1/users/pest/blocks", "to").await, ["hub"]);
    assert_eq!(world.all("/v1/users/pest/liked-by").await.len(), 0);
}
