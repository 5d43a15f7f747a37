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
pub struct Model {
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

    /// Does one random thing to the system and to the model. Returns whether it was an erasure.
    pub async fn act(&mut self, world: &World, random: &mut StdRng) -> bool {
        let mut users = USERS;
        users.shuffle(random);
        let (a, b) = (users[0], users[1]);
        let send =
            async |method, list: &str| world.insist(method, &format!("/v1/users/{a}/{list}/{b}"), "").await;
        match random.random_range(0..82) {
            0..50 => {
                send("PUT", "likes").await.is(if self.blocks.contains(&(a, b)) { 409 } else { 200 });
                self.like((a, b));
            }
            50..54 => {
                send("DELETE", "likes").await.is(204);
                self.unlike((a, b));
            }
            54..58 => {
                send("DELETE", "liked-by").await.is(204);
                self.unlike((b, a));
            }
            58..63 => {
                send("DELETE", "matches").await.is(204);
                if self.matches.contains(&(a, b)) {
                    self.part((a, b));
                }
            }
            63..68 => {
                send("PUT", "blocks").await.is(204);
                self.part((a, b));
                self.blocks.insert((a, b));
            }
            68..80 => {
                send("DELETE", "blocks").await.is(204);
                self.blocks.remove(&(a, b));
            }
            _ => {
                world.insist("DELETE", &format!("/v1/users/{a}/dating"), "").await.is(202);
                self.erase(a);
                return true;
            }
        }
        false
    }

    pub async fn compare(&self, world: &World, seed: u64) {
        let likes: BTreeSet<_> = self.likes.keys().copied().collect();
        let received = likes.iter().map(|&(a, b)| (b, a)).collect();
        assert_eq!(listed(world, "likes", "to").await, likes, "seed {seed}: likes given");
        assert_eq!(listed(world, "liked-by", "from").await, received, "seed {seed}: likes received");
        assert_eq!(listed(world, "blocks", "to").await, self.blocks, "seed {seed}: blocks");
        assert_eq!(listed(world, "matches", "with").await, self.matches, "seed {seed}: matches");
    }

    pub fn wait(&mut self, days: u32) {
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

/// Delivers a few of the likes that were ever stored, in two batches at once. Returns whether all went through.
pub async fn replay_likes(world: &World, images: &mut [Value], random: &mut StdRng) -> bool {
    let matcher = world.stack.instance("matcher");
    images.shuffle(random);
    let deliver = |images: &[Value]| {
        matcher
            .consume(Consumer::Matcher, event(images.iter().map(|image| record("MODIFY", image)).collect()))
    };
    let replies = futures::future::try_join_all(images.chunks(4).take(2).map(deliver)).await;
    replies.unwrap().iter().all(|reply| reply.batch_item_failures.is_empty())
}

async fn run(seed: u64) {
    let (world, mut model, mut random) = (World::new().await, Model::default(), StdRng::seed_from_u64(seed));
    let (mut images, mut faults) = (Vec::new(), StdRng::seed_from_u64(seed));
    world.tap.inject(move |call| {
        (call.operation == "TransactWriteItems" && faults.random_bool(0.2)).then_some(Fault::Conflict)
    });

    for _ in 0..150 {
        match random.random_range(0..100) {
            0..82 => {
                model.act(&world, &mut random).await;
                images.extend(world.items("LikeTable").await);
            }
            82..86 => {
                // A stream is never weeks behind, so it settles before time passes.
                world.drain().await;
                model.compare(&world, seed).await;
                world.advance(40 * DAY);
                model.wait(40);
                if random.random() {
                    world.stack.sweep().await.unwrap();
                }
            }
            86..89 => drop(world.run(Job::Eraser).await),
            _ => assert!(replay_likes(&world, &mut images, &mut random).await),
        }
    }
    world.finish(Job::Eraser).await;
    world.drain().await;
    model.compare(&world, seed).await;
}

#[tokio::test]
async fn random_histories_settle_to_the_model() {
    futures::future::join_all((0..6).map(run)).await;
}
