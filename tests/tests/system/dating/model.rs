//! Random histories, with late, shuffled and replayed stream records and injected conflicts, settle
//! to what a plain model says.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_functions::{Consumer, Job};
use evenkeel_tests::{DAY, Fault, World};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::stack::streams::{event, record};

const USERS: [&str; 4] = ["a", "b", "c", "d"];

type Pair = (&'static str, &'static str);

/// What the first of a pair does about the second.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Like,
    Unlike,
    Pass,
    Unpass,
    Dismiss,
    Unmatch,
    Block,
    Unblock,
}

impl Action {
    fn random(random: &mut StdRng) -> Self {
        let weights = [
            (Self::Like, 50),
            (Self::Unlike, 4),
            (Self::Pass, 8),
            (Self::Unpass, 4),
            (Self::Dismiss, 4),
            (Self::Unmatch, 5),
            (Self::Block, 6),
            (Self::Unblock, 12),
        ];
        weights.choose_weighted(random, |(_, weight)| *weight).unwrap().0
    }

    /// Returns the answer's status.
    async fn send(self, world: &World, (a, b): Pair) -> u16 {
        let (method, list) = match self {
            Self::Like => ("PUT", "likes"),
            Self::Unlike => ("DELETE", "likes"),
            Self::Pass => ("PUT", "passes"),
            Self::Unpass => ("DELETE", "passes"),
            Self::Dismiss => ("DELETE", "liked-by"),
            Self::Unmatch => ("DELETE", "matches"),
            Self::Block => ("PUT", "blocks"),
            Self::Unblock => ("DELETE", "blocks"),
        };
        world.insist(method, &format!("/v1/users/{a}/{list}/{b}"), "").await.status
    }
}

fn random_pair(random: &mut StdRng) -> Pair {
    let mut users = USERS;
    users.shuffle(random);
    (users[0], users[1])
}

#[derive(Clone, Default)]
pub struct Model {
    today: u32,
    /// The day on which each like expires. One towards a blocker is here too, but only its giver sees it.
    likes: BTreeMap<Pair, u32>,
    passes: BTreeMap<Pair, u32>,
    blocks: BTreeSet<Pair>,
    /// Both ways round.
    matches: BTreeSet<Pair>,
}

impl Model {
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
        self.passes.retain(|(from, _), _| *from != user);
        self.blocks.retain(|(from, _)| *from != user);
    }

    /// Returns the status that the action must get.
    fn apply(&mut self, action: Action, (a, b): Pair) -> u16 {
        match action {
            Action::Like | Action::Pass if self.blocks.contains(&(a, b)) => return 409,
            Action::Like => {
                self.passes.remove(&(a, b));
                self.likes.insert((a, b), self.today + 90);
                if self.likes.contains_key(&(b, a)) {
                    self.matches.extend([(a, b), (b, a)]);
                }
                return 200;
            }
            Action::Pass => {
                self.unlike((a, b));
                self.passes.insert((a, b), self.today + 90);
            }
            Action::Unpass => drop(self.passes.remove(&(a, b))),
            Action::Unlike => self.unlike((a, b)),
            Action::Dismiss => self.unlike((b, a)),
            Action::Unmatch if self.matches.contains(&(a, b)) => self.part((a, b)),
            Action::Block => {
                for action in [Action::Unmatch, Action::Unlike, Action::Unpass] {
                    self.apply(action, (a, b));
                }
                self.blocks.insert((a, b));
            }
            Action::Unblock if self.blocks.remove(&(a, b)) => self.unlike((b, a)),
            Action::Unmatch | Action::Unblock => {}
        }
        204
    }

    fn has_seen(&self, (a, b): Pair) -> bool {
        let has_swiped = self.likes.contains_key(&(a, b)) || self.passes.contains_key(&(a, b));
        let is_blocked = self.blocks.contains(&(a, b)) || self.blocks.contains(&(b, a));
        a == b || has_swiped || is_blocked || self.matches.contains(&(a, b))
    }

    /// Does one random thing to the system and to the model. Returns whether it was an erasure.
    pub async fn act(&mut self, world: &World, random: &mut StdRng) -> bool {
        let (pair, action) = (random_pair(random), Action::random(random));
        let erases = random.random_ratio(1, 30);
        if erases {
            world.insist("DELETE", &format!("/v1/users/{}/dating", pair.0), "").await.is(202);
            self.erase(pair.0);
        } else {
            assert_eq!(action.send(world, pair).await, self.apply(action, pair), "{action:?} of {pair:?}");
        }
        erases
    }

    /// Two requests about one pair at once. They must leave what some order of the two would. A request
    /// whose reply was lost is sent again, so either one may also take effect again after the other.
    pub async fn race(&mut self, world: &World, random: &mut StdRng, seed: u64) {
        let (a, b) = random_pair(random);
        let mut racers = [(Action::random(random), (a, b)), (Action::random(random), (b, a))];
        if random.random_bool(0.3) {
            racers[1].1 = (a, b);
        }
        let statuses = futures::future::join_all(racers.map(|(action, pair)| action.send(world, pair))).await;
        world.drain().await;
        let stored = stored_about(world, (a, b)).await;

        let orders: [&[usize]; 4] = [&[0, 1], &[1, 0], &[0, 1, 0], &[1, 0, 1]];
        let explain = |order: &[usize]| {
            let (mut model, mut expected) = (self.clone(), [0; 2]);
            for &racer in order {
                expected[racer] = model.apply(racers[racer].0, racers[racer].1);
            }
            (statuses == expected && model.about((a, b)) == stored).then_some(model)
        };
        let (before, explained) = (self.about((a, b)), orders.into_iter().find_map(explain));
        *self = explained.unwrap_or_else(|| {
            panic!("seed {seed}: no order of {racers:?} answers {statuses:?} and turns {before:?} into {stored:?}")
        });
    }

    fn about(&self, (a, b): Pair) -> Standing {
        let both = [(a, b), (b, a)];
        Standing {
            likes: both.map(|pair| self.likes.contains_key(&pair)),
            passes: both.map(|pair| self.passes.contains_key(&pair)),
            blocks: both.map(|pair| self.blocks.contains(&pair)),
            matches: self.matches.contains(&(a, b)),
        }
    }

    pub async fn compare(&self, world: &World, seed: u64) {
        let likes: BTreeSet<_> = self.likes.keys().copied().collect();
        let passes = self.passes.keys().copied().collect();
        let received = likes.iter().map(|&(a, b)| (b, a)).filter(|pair| !self.blocks.contains(pair));
        let pending: BTreeSet<_> = received.clone().filter(|pair| !self.has_seen(*pair)).collect();
        for (list, field, expected) in [
            ("matches?", "with", &self.matches),
            ("likes?", "to", &likes),
            ("passes?", "to", &passes),
            ("liked-by?", "from", &received.collect()),
            ("liked-by?pending=true&", "from", &pending),
            ("blocks?", "to", &self.blocks),
        ] {
            assert_eq!(&listed(world, list, field).await, expected, "seed {seed}: {list}");
        }
        for user in USERS {
            let count = |pairs: &BTreeSet<Pair>| pairs.iter().filter(|pair| pair.0 == user).count();
            let counts =
                json!({"pending_likes": count(&pending), "matches": count(&self.matches), "capped": false});
            assert_eq!(
                world.get(&format!("/v1/users/{user}/counts")).await.is(200),
                counts,
                "seed {seed}: {user}"
            );
            let unseen = Vec::from_iter(USERS.into_iter().filter(|other| !self.has_seen((user, other))));
            assert_eq!(world.unseen(user, &USERS).await, unseen, "seed {seed}: unseen by {user}");
        }
    }

    pub fn wait(&mut self, days: u32) {
        self.today += days;
        self.likes.retain(|_, expiry| *expiry > self.today);
        self.passes.retain(|_, expiry| *expiry > self.today);
    }
}

/// How a pair stands, the first user's side first.
#[derive(Debug, PartialEq)]
struct Standing {
    likes: [bool; 2],
    passes: [bool; 2],
    blocks: [bool; 2],
    matches: bool,
}

/// Straight from the tables, because the lists come from indexes, which may lag.
async fn stored_about(world: &World, (a, b): Pair) -> Standing {
    let (stances, matches) = (world.items("LikeTable").await, world.items("MatchTable").await);
    let is_live = |item: &Value| {
        item["expires_at"]["N"].as_str().is_none_or(|at| at.parse::<i64>().unwrap() > world.now().as_second())
    };
    let holds = |kind: &str| {
        [(a, b), (b, a)].map(|(from, to)| {
            let is_theirs = |item: &&Value| item["pk"]["S"] == from && item["sk"]["S"] == to;
            let stance = stances.iter().find(is_theirs).map(|item| item["hidden"].get("M").unwrap_or(item));
            stance.is_some_and(|item| item["type"]["S"] == kind && is_live(item))
        })
    };
    let matches = matches.iter().any(|item| item["left"]["S"] == a.min(b) && item["right"]["S"] == a.max(b));
    Standing { likes: holds("like"), passes: holds("pass"), blocks: holds("block"), matches }
}

async fn listed(world: &World, list: &str, field: &str) -> BTreeSet<Pair> {
    let mut pairs = BTreeSet::new();
    for user in USERS {
        for other in world.column(&format!("/v1/users/{user}/{list}limit=2"), field).await {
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
    let inject = |mut faults: StdRng, stops_sweeps: bool| {
        world.tap.inject(move |call| match call.operation.as_str() {
            "TransactWriteItems" => faults.random_bool(0.2).then_some(Fault::Conflict),
            "Query" if call.resource != "ShardTable" => stops_sweeps.then_some(Fault::Refused),
            _ => None,
        })
    };

    for _ in 0..150 {
        match random.random_range(0..100) {
            0..82 => {
                // In every other seed an erasure is only recorded, and the users go on while it waits for the eraser.
                inject(faults.fork(), seed % 2 == 1);
                model.act(&world, &mut random).await;
                inject(faults.fork(), false);
                images.extend(world.items("LikeTable").await);
            }
            82..86 => {
                // A stream is never weeks behind, so it settles before time passes.
                world.drain().await;
                world.run(Job::Eraser).await;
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
    futures::future::join_all((0..10).map(run)).await;
}
