//! Both applications at once, with alerts and a lifetime, on three API instances whose clocks disagree, with writers that race and
//! every kind of fault on the wire.
//!
//! A seed fixes the actions and the faults; how concurrent requests interleave is left to chance.
//! `EVENKEEL_FAULT_SEEDS=1000` runs more of them, and `126..127` just that one.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use evenkeel_ambient::Clock;
use evenkeel_archive::CompactionLimits;
use evenkeel_functions::{Consumer, Job};
use evenkeel_tests::{Client, DAY, Fault, MINUTE, World};
use futures::future::{OptionFuture, join_all};
use futures::{FutureExt, StreamExt, stream};
use jiff::SignedDuration;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::dating::model::{Model, replay_likes};
use crate::sensors::model::Series;
use crate::sensors::model::watched::Watched;
use crate::stack::sabotage::Sabotage;
use crate::stack::streams::{deliver, ttl_removal};

const STEPS: usize = 40;
const FAULT_RATE: f64 = 0.12;
/// How often a writer dies after it has registered its packs, and before it has written them all.
const DEATH_RATE: f64 = 0.08;
const JOB_DEATH_RATE: f64 = 0.01;
/// A deletion takes two seconds, so there are only a few in a run.
const DELETE_RATE: f64 = 0.1;
const STALE_RATE: f64 = 0.5;
const SKEW_SECONDS: i64 = 20;
const GRACE: Duration = Duration::from_secs(11 * 60);
/// Twice so many grace periods are still under the day for which sealing may be stopped.
const MOST_RUNS: usize = 50;
const FAULTS: [Fault; 7] = [
    Fault::Unavailable,
    Fault::TimedOut,
    Fault::TimedOut,
    Fault::Throttled("TableWriteKeyRangeThroughputExceeded"),
    Fault::Throttled("TableWriteAccountLimitExceeded"),
    Fault::Conflict,
    Fault::Unprocessed(3),
];

struct Run {
    seed: u64,
    /// With sealing, no read may ever miss a reading. Without it, TTL's stream carries them all.
    seals: bool,
    delete_rate: f64,
    world: World,
    /// How many seconds each instance's clock is off.
    skews: [Arc<AtomicI64>; 3],
    random: StdRng,
    dating: Model,
    series: Vec<Series>,
    /// In every other seed, most readings come through this, and the devices share groups.
    gateway: Option<Client>,
    /// `None` where the run is only to show that the checker works.
    watched: Option<Watched>,
    /// Every item that was ever stored, to be replayed as stream records at any later time.
    likes: Vec<Value>,
    rows: Vec<Value>,
}

fn off_by(clock: &Clock, seconds: &Arc<AtomicI64>) -> Clock {
    let (clock, seconds) = (clock.clone(), seconds.clone());
    Clock::from_fn(move || clock.now() + SignedDuration::from_secs(seconds.load(Ordering::Relaxed)))
}

impl Run {
    async fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let skews: [Arc<AtomicI64>; 3] = Default::default();
        let seals = sabotage.map_or(seed % 4 != 3, |it| matches!(it, Sabotage::UnopenedDays));
        let mut dating = Model::default();
        let world = World::with(|options| {
            dating = Model::new(seed, options);
            options.set("SEAL_AFTER", if seals { "1h" } else { "off" });
            options.instance_clocks = skews.iter().map(|skew| off_by(&options.ambient.clock, skew)).collect();
            (options.api_instances, options.compaction) = (3, CompactionLimits::new(4 << 10, 3));
            options.layers.splice(..0, sabotage.map(|sabotage| Arc::new(sabotage) as _));
        })
        .await;
        let has_gateway = sabotage.map_or(seed % 2 == 1, |it| matches!(it, Sabotage::UnlockedRosters));
        let gateway = if has_gateway { Some(world.gateway("ann", json!({})).await) } else { None };
        let watched = if sabotage.is_none() { Some(Watched::new(&world).await) } else { None };
        let random = StdRng::seed_from_u64(seed);
        let mut run = Self {
            seed,
            seals,
            delete_rate: match sabotage {
                None => DELETE_RATE,
                Some(Sabotage::ForgottenDeletions | Sabotage::UnchangedGeneration) => 2.0 * DELETE_RATE,
                Some(_) => 0.0,
            },
            world,
            skews,
            random,
            dating,
            series: Vec::new(),
            gateway,
            watched,
            likes: Vec::new(),
            rows: Vec::new(),
        };
        run.inject();
        run.add_devices(if has_gateway { &["d1"] } else { &["d1", "d10"] }).await;
        run.add_devices(if has_gateway { &["d10", "d2", "d3"] } else { &[] }).await;
        run
    }

    /// Gateways race to gather them, each with its own choice, and a user to register the first.
    async fn add_devices(&mut self, devices: &[&'static str]) {
        let (new, world) = (Vec::from_iter(devices.iter().map(|device| Series::new(device))), &self.world);
        if let Some(gateway) = &self.gateway {
            let choices = new.iter().map(|it| vec![it]).chain([new.iter().collect()]);
            let writes = choices.map(|all| Series::write_together(world, gateway, all, self.random.fork()));
            let writes = join_all(Vec::from_iter(writes));
            let alone = new.iter().take(self.random.random_range(0..2)).map(|it| it.register(world));
            tokio::join!(writes, join_all(alone));
        }
        join_all(new.iter().map(|it| it.register(world))).await;
        self.series.extend(new);
    }

    /// The device goes to another owner and comes back, while it writes alone and its days are sealed.
    async fn move_a_device(&mut self) {
        let (world, series) = (&self.world, self.series.choose(&mut self.random).unwrap());
        for owner in ["bob", "ann"] {
            let (path, body) =
                (format!("/v1/devices/{}", series.device), json!({"owner": owner}).to_string());
            let write = series.write(world, None, &[], self.random.fork());
            let (moved, ..) =
                tokio::join!(world.insist("PATCH", &path, &body), write, world.stack.run(Job::Compactor));
            moved.is(200);
        }
    }

    /// As if a member were hot.
    async fn shard_a_group(&mut self) {
        let (functions, series) =
            (self.world.stack.instance("test"), self.series.choose(&mut self.random).unwrap());
        let (iot, count) = (functions.iot(), self.random.random_range(1..5));
        if let Ok(device) = iot.devices.get(&series.device.parse().unwrap()).await {
            let group = device.placement().on(jiff::civil::Date::MAX).group;
            drop(iot.store.manifest.shards.set(group.name.as_str(), Default::default(), Some(count)).await);
        }
    }

    fn inject(&mut self) {
        let mut random = self.random.fork();
        self.world.tap.inject(move |call| {
            let writes_packs = call.function == "api"
                && call.resource == "DataTable"
                && ["PutItem", "BatchWriteItem"].contains(&&*call.operation);
            let death_rate = match call.function {
                "compactor" | "alerter" => JOB_DEATH_RATE,
                _ => DEATH_RATE * f64::from(writes_packs),
            };
            if random.random_bool(death_rate) {
                Some(Fault::Refused)
            } else if random.random_bool(FAULT_RATE) {
                FAULTS.choose(&mut random).cloned()
            } else {
                random.random_bool(STALE_RATE).then_some(Fault::Stale)
            }
        });
    }

    /// One or two users, three writers of one device, a reader, maybe a deletion, and one piece of background work, all at once.
    async fn step(&mut self) {
        let Self { world, random, seed, seals, .. } = self;
        let skew = self.skews.choose(random).unwrap();
        skew.store(random.random_range(-SKEW_SECONDS..=SKEW_SECONDS), Ordering::Relaxed);
        let (work, users_race) = (random.random_range(0..10), random.random_bool(0.4));
        let (series, [mut user, writer, rival, mut reader, mut replays, mut deleter]) =
            (self.series.choose(random).unwrap(), [(); 6].map(|()| random.fork()));
        let users = async {
            if users_race {
                self.dating.race(world, &mut user, *seed).await;
            }
            !users_race && self.dating.act(world, &mut user).await
        };
        let background = async {
            match work {
                0..3 => world.expire().await,
                3 => drop(replay_likes(world, &mut self.likes, &mut replays).await),
                4 => {
                    self.rows.shuffle(&mut replays);
                    deliver(world, Consumer::Archiver, self.rows.iter().take(8).map(ttl_removal).collect())
                        .await;
                }
                // A job that fails leaves its work due, so failing is no fault.
                5..8 => drop(tokio::join!(world.stack.run(Job::Compactor), world.stack.run(Job::Compactor))),
                _ => drop(tokio::join!(world.stack.run(Job::Rebalancer), world.stack.run(Job::Digest))),
            }
        };
        let deletion = async {
            if deleter.random_bool(self.delete_rate) {
                series.delete(world, deleter).await;
            }
        };
        let watched =
            OptionFuture::from(self.watched.as_mut().map(|it| Box::pin(it.step(world, random.fork()))));
        let (erased, ..) = tokio::join!(
            users,
            watched,
            series.write(world, self.gateway.as_ref(), &self.series, writer),
            series.write(world, self.gateway.as_ref(), &self.series, rival),
            series.correct(world, self.gateway.as_ref(), reader.fork()),
            series.check(world, reader, work < 3 && !*seals, *seed),
            deletion,
            background
        );
        self.likes.extend(world.items("LikeTable").await);
        if work == 9 {
            self.rows
                .extend(world.items("DataTable").await.into_iter().filter(|it| it["type"]["S"] == "pack"));
        }
        if erased {
            // An erasure takes what is older than itself, which the clocks must agree on.
            self.finish(Job::Eraser).await;
        }
    }

    /// An index lags by less than a grace period, and no request lasts as long.
    fn wait(&self, time: Duration) {
        self.world.advance(time);
        self.world.tap.catch_up();
    }

    async fn finish(&mut self, job: Job) {
        self.world.advance(MINUTE);
        drop(self.world.stack.run(job).await);
        if self.run_until_idle(job).await.is_err() {
            // A long task can meet a fault in every run, so only runs without faults show that it is stuck.
            self.world.tap.heal();
            if let Err(last) = self.run_until_idle(job).await {
                panic!("seed {}: {job:?} never finishes, and last gave {last}", self.seed);
            }
            self.inject();
        }
    }

    /// The error is the last run's outcome.
    async fn run_until_idle(&self, job: Job) -> Result<(), String> {
        let mut last = String::new();
        for _ in 0..MOST_RUNS {
            self.wait(GRACE);
            match self.world.stack.run(job).await {
                Ok(0) => return Ok(()),
                outcome => last = format!("{outcome:?}"),
            }
        }
        Err(last)
    }

    async fn settle_and_compare(&mut self) {
        self.world.drain().await;
        self.world.tap.heal();
        self.dating.compare(&self.world, self.seed).await;
        if let Some(watched) = &mut self.watched {
            watched.compare(&self.world, self.seed).await;
        }
        for series in &self.series {
            series.check_all(&self.world, self.seed).await;
        }
        self.inject();
    }

    /// With sealing, what TTL then takes must be readable while it is still in the stream.
    async fn wait_40_days(&mut self) {
        if self.seals {
            // The promise's condition: the job is not stopped for a day.
            self.wait(GRACE);
            self.finish(Job::Compactor).await;
        }
        self.wait(40 * DAY);
        self.dating.wait(40);
        if self.seals {
            self.world.stack.sweep().await.unwrap();
            for series in &self.series {
                series.check_all(&self.world, self.seed).await;
            }
        }
    }

    async fn replace_a_device(&mut self) {
        let device = self.series.swap_remove(self.random.random_range(0..self.series.len())).device;
        let status = self.world.insist("DELETE", &format!("/v1/devices/{device}"), "").await.status;
        assert!(matches!(status, 202 | 404), "seed {}: deleting gave {status}", self.seed);
        self.finish(Job::Purger).await;
        self.add_devices(&[device]).await;
    }

    async fn play(mut self) {
        for _ in 0..STEPS {
            self.step().await;
            match self.random.random_range(0..40) {
                0..8 => self.wait(GRACE),
                8..11 => {
                    self.settle_and_compare().await;
                    self.wait_40_days().await;
                }
                11 => self.replace_a_device().await,
                12..14 => self.move_a_device().await,
                14..17 if self.gateway.is_some() => self.shard_a_group().await,
                _ => {}
            }
        }
        self.world.expire().await;
        self.finish(Job::Purger).await;
        self.finish(Job::Compactor).await;
        self.finish(Job::Digest).await;
        self.settle_and_compare().await;
        if let Some(watched) = &self.watched {
            self.world.tap.heal();
            watched.assert_nothing_is_too_old(&self.world, self.seed).await;
        }

        let reports = self
            .world
            .objects("archive/matches")
            .into_iter()
            .map(|file| std::fs::read_to_string(file).unwrap());
        let reported: String = reports.collect();
        for item in self.world.items("MatchTable").await {
            assert!(
                reported.contains(&item["matched_at"]["S"].to_string()),
                "seed {}: a match is in no report",
                self.seed
            );
        }
        if let Some(file) = self.world.objects("setaside").first() {
            panic!(
                "seed {}: a batch was set aside: {:.2000}",
                self.seed,
                std::fs::read_to_string(file).unwrap()
            );
        }
        assert!(crate::stack::models::check_every_item(&self.world).await > 0);
    }
}

/// The checker's complaint, if it has one.
pub async fn verdict(seed: u64, sabotage: Option<Sabotage>) -> Option<String> {
    let panic =
        AssertUnwindSafe(Box::pin(Run::new(seed, sabotage).await.play())).catch_unwind().await.err()?;
    Some(format!("[{seed}] {}", panic.downcast_ref::<String>().map_or("a panic", String::as_str)))
}

#[tokio::test(flavor = "multi_thread")]
async fn the_invariants_hold_under_every_fault() {
    let seeds = std::env::var("EVENKEEL_FAULT_SEEDS").unwrap_or("4".into());
    let (first, end) = seeds.split_once("..").unwrap_or(("0", &seeds));
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    let runtime = tokio::runtime::Handle::current();
    let on_its_own_thread = |seed| {
        let runtime = runtime.clone();
        tokio::task::spawn_blocking(move || {
            let verdict = runtime.block_on(verdict(seed, None));
            eprintln!("seed {seed}: {}", verdict.as_deref().unwrap_or("passed"));
            verdict
        })
    };
    let verdicts: Vec<_> = stream::iter(seeds).map(on_its_own_thread).buffer_unordered(12).collect().await;
    assert_eq!(Vec::from_iter(verdicts.into_iter().filter_map(Result::unwrap)), [""; 0]);
}
