//! Random histories of added and replacing writes, against a plain model of what they come to.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_archive::CompactionLimits;
use evenkeel_functions::{Consumer, Job};
use evenkeel_tests::{Client, DAY, World};
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::sensors::deletion::delete;
use crate::sensors::fleet::with_gateway;
use crate::sensors::sealing::seal;
use crate::stack::streams::{deliver, ttl_removal};

/// Ten minutes before 2021 begins, so that readings lie in two days, and TTL takes them at once unless sealing is on.
const START: i64 = 1_609_458_600;
const STEPS: usize = 22;
const PROBES: [&str; 3] = ["", "in", "out"];

/// A second, a probe, and some fields.
type Point = (i64, &'static str, BTreeMap<String, i64>);

/// Each point with its arrival, which counts up, and is 0 for one that was added.
#[derive(Default)]
struct Model(Vec<(Point, usize)>, usize);

impl Model {
    fn write(&mut self, points: &[Point], replaces: bool) {
        for point in points {
            self.1 += 1;
            self.0.push((point.clone(), if replaces { self.1 } else { 0 }));
        }
    }

    fn points(&self) -> BTreeSet<Point> {
        let mut instants = BTreeMap::<_, Vec<_>>::new();
        self.0.iter().for_each(|(point, arrival)| {
            instants.entry((point.0, point.1)).or_default().push((point, *arrival))
        });
        let mut points = BTreeSet::new();
        for ((second, probe), writes) in instants {
            if writes.iter().all(|(_, arrival)| *arrival == 0) {
                points.extend(writes.into_iter().map(|(point, _)| point.clone()));
                continue;
            }
            let values = writes
                .iter()
                .flat_map(|(point, arrival)| point.2.iter().map(move |(name, value)| (name, arrival, value)));
            let oldest_first = BTreeSet::from_iter(values).into_iter();
            points.insert((
                second,
                probe,
                oldest_first.map(|(name, _, value)| (name.clone(), *value)).collect(),
            ));
        }
        points
    }
}

fn random_points(random: &mut StdRng) -> Vec<Point> {
    // Enough for quarter hours' rollups, a few at a few instants, or a crowd at one.
    let (count, seconds) = *[(260, 1_200), (1, 3), (1, 3), (6, 3), (12, 20), (12, 1)].choose(random).unwrap();
    let (step, probes) = (1_200 / seconds, if seconds == 1 { &PROBES[1..2] } else { &PROBES[..] });
    let point = |_| {
        let names = Vec::from_iter(["m.a", "m.b", "n.a"].sample(random, 2).copied());
        let fields = names
            .into_iter()
            .take(random.random_range(1..3))
            .map(|name| (name.into(), random.random_range(0..5)));
        let fields = fields.collect();
        (START + random.random_range(0..seconds) * step, *probes.choose(random).unwrap(), fields)
    };
    (0..count).map(point).collect()
}

fn as_json((second, probe, fields): &Point) -> Value {
    let mut values = json!(fields);
    if !probe.is_empty() {
        values["probe"] = json!(probe);
    }
    json!({"time": second, "values": values})
}

/// A line for each field.
fn as_lines((second, probe, fields): &Point) -> String {
    let tag = if probe.is_empty() { String::new() } else { format!(",probe={probe}") };
    let line = |(name, value): (&String, _)| {
        format!("{},device=d{tag} {}={value} {second}\n", &name[..1], &name[2..])
    };
    fields.iter().map(line).collect()
}

fn as_point(reading: &Value) -> Point {
    let second = reading["time"].as_str().unwrap().parse::<Timestamp>().unwrap().as_second();
    let probe = PROBES.into_iter().find(|probe| reading["values"]["probe"] == *probe).unwrap_or_default();
    assert_eq!(reading["tags"], if probe.is_empty() { Value::Null } else { json!(["probe"]) });
    let values = reading["values"].as_object().unwrap().iter();
    (second, probe, values.filter_map(|(name, value)| Some((name.clone(), value.as_i64()?))).collect())
}

/// The points must be in the order of their readings.
fn plain_summary(points: &[&Point], every: i64, keeps_apart: bool) -> Vec<Value> {
    let mut buckets = BTreeMap::<_, BTreeMap<&String, Vec<i64>>>::new();
    for (second, probe, fields) in points {
        let bucket =
            buckets.entry((second / every * every, if keeps_apart { *probe } else { "" })).or_default();
        fields.iter().for_each(|(name, value)| bucket.entry(name).or_default().push(*value));
    }
    let figures = |all: Vec<i64>| {
        let (count, sum) = (all.len(), all.iter().sum::<i64>());
        json!({"count": count, "min": all.iter().min(), "max": all.iter().max(), "mean": sum as f64 / count as f64, "sum": sum, "first": all[0], "last": all[count - 1]})
    };
    let item = |((start, probe), fields): ((i64, &str), BTreeMap<&String, Vec<i64>>)| {
        let tags = if probe.is_empty() { json!({}) } else { json!({"probe": probe}) };
        let fields = Value::from_iter(fields.into_iter().map(|(name, all)| (name.clone(), figures(all))));
        json!({"time": Timestamp::from_second(start).unwrap(), "tags": tags, "fields": fields})
    };
    buckets.into_iter().map(item).collect()
}

async fn check(world: &World, model: &Model, random: &mut StdRng, place: &str) {
    let expected = model.points();
    let read = async |query: String| {
        Vec::from_iter(world.all(&format!("/v1/devices/d/readings?{query}")).await.iter().map(as_point))
    };
    let mut limit = || expected.len() / 8 + random.random_range(1..4);
    let found = read(format!("limit={}", limit())).await;
    assert!(found.is_sorted_by_key(|point| point.0), "{place}");
    assert_eq!(
        (found.len(), BTreeSet::from_iter(found.clone())),
        (expected.len(), expected.clone()),
        "{place}"
    );
    assert!(
        read(format!("order=desc&limit={}", limit())).await.iter().rev().eq(&found),
        "{place}: backwards"
    );

    let probe = PROBES.choose(random).filter(|_| random.random()).copied();
    let tag = probe.map(|probe| format!("tag=probe:{probe}")).unwrap_or_default();
    let chosen = Vec::from_iter(found.iter().filter(|point| probe.is_none_or(|probe| probe == point.1)));
    assert!(read(format!("limit=200&{tag}")).await.iter().eq(chosen.iter().copied()), "{place}: {tag}");
    let latest = world.get(&format!("/v1/devices/d/latest?{tag}")).await;
    assert_eq!(
        (latest.status == 200).then(|| as_point(&latest.json)).as_ref(),
        chosen.last().copied(),
        "{place}: {tag}"
    );
    for (every, by) in [(86_400, ""), (86_400, "by="), (900, "by=probe"), (900, "by="), (420, "")] {
        let query = format!("every={every}s&limit={}&{by}&{tag}", random.random_range(1..5));
        let summary = world.all(&format!("/v1/devices/d/summary?{query}")).await;
        assert_eq!(summary, plain_summary(&chosen, every, by != "by="), "{place}: {query}");
    }
}

async fn write(world: &World, gateway: &Client, model: &mut Model, points: &[Point], way: usize) {
    let body = json!({"readings": Value::from_iter(points.iter().map(as_json))}).to_string();
    match way {
        0 => world.send("POST", "/v1/devices/d/readings", body).await.is(200),
        1 => world.send("PUT", "/v1/devices/d/readings", body).await.is(200),
        _ => gateway.write_lines(String::from_iter(points.iter().map(as_lines))).await.is(204),
    };
    model.write(points, way > 0);
}

async fn play(seed: u64) {
    let world = World::with(|options| {
        options.set("SEAL_AFTER", if seed % 3 == 2 { "off" } else { "1h" });
        options.compaction = CompactionLimits::new(if seed % 2 == 1 { 12 << 10 } else { 64 << 20 }, 4);
    });
    let ((world, gateway), random) = (with_gateway(world.await).await, &mut StdRng::seed_from_u64(seed));
    let (mut model, mut requests, mut packs) = (Model::default(), Vec::new(), Vec::new());
    world.register("d").await;
    for step in 0..STEPS {
        match random.random_range(0..16) {
            0..3 => seal(&world).await,
            3..5 => {
                world.advance(2 * DAY);
                world.expire().await;
            }
            5..7 => {
                packs.shuffle(random);
                deliver(&world, Consumer::Archiver, packs.iter().take(6).map(ttl_removal).collect()).await;
            }
            7 => {
                let from = START + random.random_range(0..3) * 400;
                let range = from..from + random.random_range(1..500);
                delete(&world, range.start, range.end).await;
                model.0.retain(|(point, _)| !range.contains(&point.0));
            }
            8 => world.set_shards("d", random.random_range(1..4)).await,
            // An earlier request again, whole or cut in two.
            9..12 if !requests.is_empty() => {
                let (points, way): &(Vec<Point>, usize) = requests.choose(random).unwrap();
                for part in <[_; 2]>::from(points.split_at(random.random_range(0..2) * points.len() / 2)) {
                    write(&world, &gateway, &mut model, part, *way).await;
                }
            }
            _ => {}
        }
        requests.push((random_points(random), random.random_range(0..4_usize).saturating_sub(1)));
        let (points, way) = &requests[step];
        write(&world, &gateway, &mut model, points, *way).await;
        packs.extend(world.items("DataTable").await);
        if random.random_bool(0.3) {
            world.finish(Job::Compactor).await;
        }
        check(&world, &model, random, &format!("seed {seed}, step {step}")).await;
    }
    seal(&world).await;
    check(&world, &model, random, &format!("seed {seed}, at the end")).await;
}

/// `EVENKEEL_MODEL_SEEDS=100` runs more of them.
#[tokio::test]
async fn pages_the_latest_and_summaries_equal_the_model_after_any_history() {
    let seeds = std::env::var("EVENKEEL_MODEL_SEEDS").map_or(6, |count| count.parse().unwrap());
    for first in (0..seeds).step_by(6) {
        futures::future::join_all((first..seeds.min(first + 6)).map(|seed| Box::pin(play(seed)))).await;
    }
}
