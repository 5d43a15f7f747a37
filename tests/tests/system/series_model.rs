//! One device's readings as its client knows them, to hold the system's answers against.

use std::cell::RefCell;
use std::collections::BTreeSet;

use evenkeel_tests::{World, reading};
use jiff::Timestamp;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use serde_json::{Value, json};

const DAY_MILLIS: i64 = 86_400_000;
/// Three days of 2020, so that these readings expire as they arrive.
const LONG_AGO: i64 = 1_600_000_000_000;

/// Epoch milliseconds, and the value.
type Point = (i64, i64);

pub struct Series {
    pub device: &'static str,
    sent: RefCell<BTreeSet<Point>>,
    acknowledged: RefCell<BTreeSet<Point>>,
}

impl Series {
    pub async fn register(world: &World, device: &'static str) -> Self {
        let answer = world.insist("PUT", &format!("/v1/users/ann/devices/{device}"), "").await;
        assert!(matches!(answer.status, 200 | 201), "{answer:?}");
        Self { device, sent: RefCell::default(), acknowledged: RefCell::default() }
    }

    /// Sends new readings and a run of earlier ones, cut anywhere, after sometimes changing the shard count.
    pub async fn write(&self, world: &World, mut random: StdRng) {
        if random.random_bool(0.2) {
            let settings = json!({"count": random.random_range(1..6), "mode": "auto"}).to_string();
            world.insist("PUT", &format!("/v1/devices/{}/shards", self.device), &settings).await.is(200);
        }
        let start = if random.random() { LONG_AGO } else { world.now().as_millisecond() - 3 * DAY_MILLIS };
        let (skipped, resent) =
            (random.random_range(0..=self.sent.borrow().len()), random.random_range(0..6));
        let mut points: Vec<_> = self.sent.borrow().iter().skip(skipped).take(resent).copied().collect();
        // Writers start from the same few instants, so their packs overlap, in several classes.
        let start = start / DAY_MILLIS * DAY_MILLIS - 10;
        let step = *[0, 1, 1_000, DAY_MILLIS / 8].choose(&mut random).unwrap();
        for _ in 0..random.random_range(1..12) {
            points.push((start + random.random_range(0..24) * step, random.random_range(0..1_000)));
        }
        self.sent.borrow_mut().extend(&points);
        let body =
            json!({"readings": Value::from_iter(points.iter().map(|(time, value)| reading(time, value)))});
        let answer =
            world.insist("POST", &format!("/v1/devices/{}/readings", self.device), &body.to_string()).await;
        // A writer that died promised nothing, and may have stored some.
        if answer.status != 500 {
            answer.is(200);
            self.acknowledged.borrow_mut().extend(points);
        }
    }

    /// Reads a random range. While readings are `moving` through the stream, expired ones may be missed.
    pub async fn check(&self, world: &World, mut random: StdRng, moving: bool, seed: u64) {
        let some_time = self.sent.borrow().iter().choose(&mut random).map(|(time, _)| *time);
        let from = some_time.filter(|_| random.random_bool(0.3));
        self.check_from(world, from, random.random(), random.random_range(10..80), moving, seed).await;
    }

    pub async fn check_all(&self, world: &World, seed: u64) {
        self.check_from(world, None, false, 1_000, false, seed).await;
        let numbers = world.numbers(self.device, "limit=1000").await;
        let days = world.all(&format!("/v1/devices/{}/summary?every=1d", self.device)).await;
        let total = |figure| days.iter().map(|day| day["fields"]["v"][figure].as_i64().unwrap()).sum::<i64>();
        let expected = (numbers.len() as i64, numbers.iter().sum());
        assert_eq!(
            (total("count"), total("sum")),
            expected,
            "seed {seed}: a summary lost or doubled readings"
        );
    }

    async fn check_from(
        &self,
        world: &World,
        from: Option<i64>,
        descending: bool,
        limit: u32,
        moving: bool,
        seed: u64,
    ) {
        let expired_until = if moving { world.now().as_millisecond() - 89 * DAY_MILLIS } else { 0 };
        let start = from.unwrap_or(0);
        let promised: BTreeSet<_> =
            self.acknowledged.borrow().range((start.max(expired_until), 0)..).copied().collect();
        let (order, from) =
            (if descending { "desc" } else { "asc" }, from.map(|from| from.to_string()).unwrap_or_default());
        let path = format!("/v1/devices/{}/readings?limit={limit}&order={order}&from={from}", self.device);
        let point = |item: &Value| {
            (
                item["time"].as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond(),
                item["values"]["v"].as_i64().unwrap(),
            )
        };
        let mut found: Vec<_> = world.all(&path).await.iter().map(point).collect();
        if descending {
            found.reverse();
        }
        let distinct = BTreeSet::from_iter(found.iter().copied());
        assert!(found.is_sorted_by_key(|(time, _)| time), "seed {seed}: out of order in {path}");
        assert_eq!(distinct.len(), found.len(), "seed {seed}: a reading is doubled in {path}");
        let lost: Vec<_> = promised.difference(&distinct).collect();
        assert!(lost.is_empty(), "seed {seed}: lost {lost:?} in {path}");
        let is_ours = |point: &Point| point.0 >= start && self.sent.borrow().contains(point);
        assert!(found.iter().all(is_ours), "seed {seed}: a foreign reading in {path}");
    }
}
