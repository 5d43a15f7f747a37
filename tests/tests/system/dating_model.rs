//! Random histories, with late, shuffled and replayed stream records and injected conflicts, settle
//! to what a plain model says.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_functions::{Consumer, Job};
use evenkeel_tests::{DAY, Fault, World};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::streams::{event, record};

const USERS: [&str; 4] = ["a", "b", "c", "d"];

type Pair = (&'static str, &'static str);

#[derive(Default)]
struct Model {
    today: u32,
    /// The day on which each like expires.
    likes: BTreeMap<Pair, u32>,
    blocks: BTreeSet<Pair>,
    /// Both ways round.
    matches: BTreeSet<Pair>,
}

impl Model {
    fn like(&mut self, (a, b): Pair) {
        if !self.blocks.contains(&(a, b)) && !self.blocks.contains(&(b, a)) {
            self.likes.insert((a, b), self.today + 90);
            if self.likes.contains_key(&(b, a)) {
                self.matches.extend([(a, b), (b, a)]);
            }
        }
    }

    fn unlike(&mut self, (a, b): Pair) {
        self.likes.remove(&(a, b));
        self.matches.retain(|pair| *pair != (a, b) && *pair != (b, a));
    }

    fn part(&mut self, (a, b): Pair) {
        self.unlike((a, b));
        self.unlike((b, a));
    }

    fn erase(&mut self, user: &'static str) {
        USERS.into_iter().for_each(|other| self.part((user, other)));
        self.blocks.retain(|(from, _)| *from != user);
    }

    fn wait(&mut self, days: u32) {
        self.today += days;
        self.likes.retain(|_, expiry| *expiry > self.today);
    }
}

async fn listed(world: &World, list: &str, field: &str) -> BTreeSet<Pair> {
    let mut pairs = BTreeSet::new();
    for user in USERS {
        for other in world.column(&format!("/v1/users/{user}/{list}?limit=2"), field).await {
            assert!(
                pairs.insert((user, *USERS.iter().find(|name| **name == other).unwrap())),
                "listed twice"
            );
        }
    }
    pairs
}

async fn settle_and_compare(world: &World, model: &Model, seed: u64) {
    world.drain().await;
    let likes: BTreeSet<_> = model.likes.keys().copied().collect();
    assert_eq!(listed(world, "likes", "to").await, likes, "seed {seed}");
    assert_eq!(
        listed(world, "liked-by", "from").await,
        likes.iter().map(|&(a, b)| (b, a)).collect(),
        "seed {seed}"
    );
    assert_eq!(listed(world, "blocks", "to").await, model.blocks, "seed {seed}");
    assert_eq!(listed(world, "matches", "with").await, model.matches, "seed {seed}");
}

async fn run(seed: u64) {
    let (world, mut model, mut random) = (World::new().await, Model::default(), StdRng::seed_from_u64(seed));
    let (matcher, mut images) = (world.stack.instance("matcher"), Vec::<Value>::new());
    let mut faults = StdRng::seed_from_u64(seed);
    world.tap.inject(move |call| {
        (call.operation == "TransactWriteItems" && faults.random_bool(0.2)).then_some(Fault::Conflict)
    });

    for _ in 0..150 {
        let mut users = USERS;
        users.shuffle(&mut random);
        let (a, b) = (users[0], users[1]);
        let path = |list: &str| format!("/v1/users/{a}/{list}/{b}");
        match random.random_range(0..100) {
            0..50 => {
                world.put(&path("likes")).await.is(if model.blocks.contains(&(a, b)) { 409 } else { 200 });
                model.like((a, b));
                images.extend(world.items("LikeTable").await);
            }
            50..54 => (world.delete(&path("likes")).await.is(204), model.unlike((a, b))).1,
            54..58 => (world.delete(&path("liked-by")).await.is(204), model.unlike((b, a))).1,
            58..63 => {
                world.delete(&path("matches")).await.is(204);
                if model.matches.contains(&(a, b)) {
                    model.part((a, b));
                }
            }
            63..68 => {
                world.put(&path("blocks")).await.is(204);
                model.part((a, b));
                model.blocks.insert((a, b));
            }
            68..80 => {
                world.delete(&path("blocks")).await.is(204);
                model.blocks.remove(&(a, b));
            }
            80..82 => (world.delete(&format!("/v1/users/{a}/dating")).await.is(202), model.erase(a)).1,
            82..86 => {
                // A stream is never weeks behind, so it settles before time passes.
                settle_and_compare(&world, &model, seed).await;
                world.advance(40 * DAY);
                model.wait(40);
                if random.random() {
                    world.stack.sweep().await.unwrap();
                }
            }
            86..89 => drop(world.run(Job::Eraser).await),
            _ => {
                images.shuffle(&mut random);
                let batches = images
                    .chunks(4)
                    .take(2)
                    .map(|images| event(images.iter().map(|image| record("MODIFY", image)).collect()));
                let replies = futures::future::try_join_all(
                    batches.map(|batch| matcher.consume(Consumer::Matcher, batch)),
                )
                .await;
                assert!(replies.unwrap().iter().all(|reply| reply.batch_item_failures.is_empty()));
            }
        }
    }
    world.finish(Job::Eraser).await;
    settle_and_compare(&world, &model, seed).await;
}

#[tokio::test]
async fn random_histories_settle_to_the_model() {
    futures::future::join_all((0..6).map(run)).await;
}
