//! A user cannot tell someone who has blocked them, or passed on them, from someone who ignores them.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use evenkeel_ambient::{Ambient, Clock, Random};
use evenkeel_tests::World;
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

/// `m` is the one who may block `me`. The others' ids lie on both sides of it, so that pages end beside it.
const OTHERS: [&str; 6] = ["a", "b", "m", "m", "m", "z"];
const STEPS: usize = 250;

/// A call to any dating route that `me` may use, or an answer from one of the users who do not block.
fn random_call(random: &mut StdRng) -> (&'static str, &'static str, String, String) {
    let other = *OTHERS.choose(random).unwrap();
    let list = *["likes?", "liked-by?", "liked-by?pending=true&", "passes?", "matches?", "blocks?"]
        .choose(random)
        .unwrap();
    let bodies = [
        json!({}),
        json!({"note": random.random::<u8>().to_string()}),
        json!({"note": "", "label": "super"}),
    ];
    let (method, path) = match random.random_range(0..40) {
        0..2 if other != "m" => return (other, "PUT", format!("{other}/likes/me"), String::new()),
        0..10 => {
            return ("me", "PUT", format!("me/likes/{other}"), bodies.choose(random).unwrap().to_string());
        }
        10..13 => ("PUT", format!("passes/{other}")),
        13 => ("PUT", format!("blocks/{other}")),
        14..17 => ("DELETE", format!("blocks/{other}")),
        17..22 => (
            "DELETE",
            format!("{}/{other}", ["likes", "passes", "liked-by", "matches"].choose(random).unwrap()),
        ),
        22..26 => ("GET", format!("{}/{other}", ["likes", "likes", "matches"].choose(random).unwrap())),
        26 => ("GET", ["counts", "shards"].choose(random).unwrap().to_string()),
        27 if random.random_ratio(1, 3) => ("DELETE", "dating".into()),
        _ => ("GET", format!("{list}limit={}", random.random_range(1..4))),
    };
    ("me", method, format!("me/{path}"), String::new())
}

/// Every call with its whole answer, cursors and times included. At some step, `m` may put a block or a pass.
async fn transcript(seed: u64, of_m: Option<&str>) -> Vec<(String, u16, Value)> {
    let second = Arc::new(AtomicI64::new(1_767_225_600));
    let now = second.clone();
    let clock = Clock::from_fn(move || Timestamp::from_second(now.load(Ordering::Relaxed)).unwrap());
    let world = World::with(|options| options.ambient = Ambient::new(clock, Random::seeded(1))).await;
    let (mut random, mut lines) = (StdRng::seed_from_u64(seed), Vec::new());
    for step in 0..STEPS {
        if let Some(list) = of_m.filter(|_| step == 15 * seed as usize) {
            world.put(&format!("/v1/users/m/{list}/me")).await.is(204);
        }
        second.fetch_add(if random.random_ratio(1, 25) { 40 * 86_400 } else { 1 }, Ordering::Relaxed);
        // In every other seed, expired likes and passes stay in the table, as they may for days.
        if seed.is_multiple_of(2) {
            world.stack.sweep().await.unwrap();
        }
        world.drain().await;
        let (caller, method, path, body) = random_call(&mut random);
        let answer =
            world.bearing(&format!("user:{caller}")).send(method, &format!("/v1/users/{path}"), body).await;
        lines.push((format!("{step}: {method} {path}"), answer.status, answer.json));
    }
    lines
}

#[tokio::test]
async fn the_same_random_calls_get_the_same_answers() {
    for seed in 0..4 {
        let (ignored, blocked, passed) = tokio::join!(
            transcript(seed, None),
            transcript(seed, Some("blocks")),
            transcript(seed, Some("passes"))
        );
        assert!(ignored.iter().any(|(call, status, _)| call.ends_with("GET me/likes/m") && *status == 200));
        for (expected, line) in ignored.iter().cycle().zip(blocked.iter().chain(&passed)) {
            assert_eq!(line, expected, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_cursor_never_names_a_blocker() {
    let world = World::new().await;
    tokio::join!(world.like("me", "a"), world.like("me", "z"));
    let before = world.get("/v1/users/me/likes?limit=1").await.is(200);
    world.put("/v1/users/m/blocks/me").await.is(204);
    world.pass("me", "n").await;
    assert_eq!(
        world.get("/v1/users/me/likes?limit=1").await.is(200),
        before,
        "a full page names only what it shows"
    );
}

#[tokio::test]
async fn unblocking_delivers_no_hidden_like_and_keeps_a_pass() {
    let world = World::new().await;
    for user in ["liker", "passer"] {
        world.put(&format!("/v1/users/m/blocks/{user}")).await.is(204);
    }
    tokio::join!(world.like("liker", "m"), world.pass("passer", "m"));
    for user in ["liker", "passer"] {
        world.delete(&format!("/v1/users/m/blocks/{user}")).await.is(204);
    }
    assert_eq!(world.all("/v1/users/m/liked-by").await.len(), 0);
    assert_eq!(world.like("m", "liker").await["mutual"], false);
    assert_eq!(world.column("/v1/users/passer/passes", "to").await, ["m"]);
}
