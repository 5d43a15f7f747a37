//! Public data through the whole system. `EVENKEEL_DATA` names the folder that `docs/testing.md` describes.
//!
//! With `--nocapture` it prints the figures in the docs. No assertion depends on time.

mod online_shop;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use evenkeel_functions::Job;
use evenkeel_table::PageRequest;
use evenkeel_tests::{DAY, Seen, World};
use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

const LIKES: usize = 32_029;
const MATCHES: usize = 13_438;

fn data_file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("EVENKEEL_DATA").expect("EVENKEEL_DATA must name the data folder")).join(name)
}

fn rows<Row: serde::de::DeserializeOwned>(file: &str, has_header: bool) -> Vec<Row> {
    let reader = csv::ReaderBuilder::new().has_headers(has_header).from_path(data_file(file));
    reader.unwrap().deserialize().map(Result::unwrap).collect()
}

fn rated(keep: fn(i32) -> bool) -> Vec<(String, String)> {
    let ratings = rows::<(String, String, i32)>("trust_graph.csv", false).into_iter();
    ratings.filter(|(.., rating)| keep(*rating)).map(|(from, to, _)| (from, to)).collect()
}

fn likes() -> Vec<(String, String)> {
    rated(i32::is_positive)
}

fn passes() -> Vec<(String, String)> {
    rated(i32::is_negative)
}

fn temperatures() -> Vec<(Timestamp, f64)> {
    let rows = rows::<(String, f64)>("machine_temperature.csv", true).into_iter();
    rows.map(|(time, value)| (format!("{time}Z").parse().unwrap(), value)).collect()
}

/// Sends the items in tenths, and prints the first and the last tenth's rate.
async fn load<T>(what: &str, items: &[T], per_request: usize, send: impl AsyncFn(&[T])) {
    let mut rates = Vec::new();
    for tenth in items.chunks(items.len().div_ceil(10)) {
        let began = Instant::now();
        stream::iter(tenth.chunks(per_request)).for_each_concurrent(8, |request| send(request)).await;
        rates.push(tenth.len() as f64 / began.elapsed().as_secs_f64());
    }
    println!("{what} a second: {:.0} in the first tenth, {:.0} in the last", rates[0], rates[9]);
}

async fn load_likes(world: &World) {
    load("likes", &likes(), 1, async |like| drop(world.like(&like[0].0, &like[0].1).await)).await;
}

async fn load_readings(world: &World, readings: &[(Timestamp, f64)]) {
    let reading = |(time, value): &(Timestamp, f64)| json!({"time": time, "values": {"value": value}});
    load("readings", readings, 100, async |batch| _ = world.store("d", batch.iter().map(reading)).await)
        .await;
}

async fn assert_every_match(world: &World) {
    let likes: BTreeSet<_> = likes().into_iter().collect();
    let mutual = likes.iter().filter(|(from, to)| from < to && likes.contains(&(to.clone(), from.clone())));
    let side = |item: &Value, side: &str| item[side]["S"].as_str().unwrap().to_owned();
    let found: BTreeSet<_> = world
        .items("MatchTable")
        .await
        .iter()
        .map(|item| (side(item, "left"), side(item, "right")))
        .collect();
    assert_eq!((likes.len(), found.len()), (LIKES, MATCHES));
    assert!(found.iter().eq(mutual));
    assert_eq!(world.all("/v1/users/23/liked-by").await.len(), 535);
    assert_eq!(world.matches("23").await.len(), 500);
}

async fn assert_every_swipe_screen(world: &World) {
    let (likes, passes) = (BTreeSet::from_iter(likes()), BTreeSet::from_iter(passes()));
    let mut screens = BTreeMap::<&str, (BTreeSet<String>, usize)>::new();
    for (from, to) in likes.iter().chain(&passes) {
        screens.entry(from).or_default();
        screens.entry(to).or_default();
    }
    for (from, to) in &likes {
        let (answer, (pending, matches)) =
            ((to.clone(), from.clone()), screens.get_mut(to.as_str()).unwrap());
        if likes.contains(&answer) {
            *matches += 1;
        } else if !passes.contains(&answer) {
            pending.insert(from.clone());
        }
    }
    let all_pending: usize = screens.values().map(|(pending, _)| pending.len()).sum();
    println!("{} users, {} passes, {all_pending} pending likes", screens.len(), passes.len());
    assert!(all_pending < LIKES - 2 * MATCHES, "no like is answered by a pass");
    let check = async |(user, (pending, matches)): (&str, (BTreeSet<String>, usize))| {
        let mut listed = world.pending(user).await;
        listed.sort();
        assert!(listed.iter().eq(&pending), "{user}");
        let counts = json!({"pending_likes": pending.len(), "matches": matches, "capped": false});
        assert_eq!(world.get(&format!("/v1/users/{user}/counts")).await.is(200), counts, "{user}");
    };
    stream::iter(screens).for_each_concurrent(8, check).await;
}

fn print_calls(what: &str, calls: &[Seen]) {
    let mut counts = BTreeMap::<_, usize>::new();
    for call in calls {
        *counts.entry((call.operation.as_str(), call.resource.split('/').next().unwrap())).or_default() += 1;
    }
    println!("{what}: {counts:?}");
}

fn archive_bytes(world: &World) -> u64 {
    world.objects("archive").iter().map(|object| object.metadata().unwrap().len()).sum()
}

async fn on_disk() -> World {
    World::with(|options| options.in_memory = false).await
}

#[tokio::test]
async fn the_trust_graph_s_likes_give_its_matches_by_stream_and_by_reconcile() {
    let world = on_disk().await;
    world.put_json("/v1/users/23/shards", json!({"count": 8})).await.is(200);
    load_likes(&world).await;
    print_calls("liking", &world.tap.take());
    load("passes", &passes(), 1, async |pass| world.pass(&pass[0].0, &pass[0].1).await).await;
    print_calls("passing", &world.tap.take());

    let (dating, mut cursor, mut made) = (world.stack.instance("reconcile").dating().clone(), None, 0);
    while made == 0 || cursor.is_some() {
        let step = dating.reconcile(&PageRequest::new(1_000, cursor)).await.unwrap();
        assert_eq!(step.removed, 0);
        (cursor, made) = (step.next, made + step.made);
    }
    print_calls("reconciling", &world.tap.take());
    assert_eq!(made, MATCHES);
    assert_every_match(&world).await;

    // The stream has not been read yet, so it can do the same from an empty MATCH table.
    let matches = world.table::<evenkeel_dating::MatchTable>("MatchTable");
    let keys = likes()
        .into_iter()
        .map(|(a, b)| evenkeel_dating::Match::id_of(&a.parse().unwrap(), &b.parse().unwrap()));
    matches.delete_all(keys.map(evenkeel_dating::Match::key)).await.unwrap();
    assert_eq!(world.items("MatchTable").await.len(), 0);
    world.tap.take();
    world.drain().await;
    print_calls("matching", &world.tap.take());
    assert_every_match(&world).await;
    assert_every_swipe_screen(&world).await;
}

#[tokio::test]
async fn machine_temperatures_cross_four_shards_and_the_stream_and_read_back_equal() {
    let (world, mut expected) = (on_disk().await, temperatures());
    world.register("d").await;
    world.set_shards("d", 4).await;
    load_readings(&world, &expected).await;
    expected.sort_by(|a, b| a.partial_cmp(b).unwrap());
    let assert_equal = async || {
        let pair = |item: &Value| {
            (
                item["time"].as_str().unwrap().parse::<Timestamp>().unwrap(),
                item["values"]["value"].as_f64().unwrap(),
            )
        };
        let mut found: Vec<_> =
            world.all("/v1/devices/d/readings?limit=1000").await.iter().map(pair).collect();
        assert!(found.is_sorted_by_key(|(time, _)| time));
        found.sort_by(|a, b| a.partial_cmp(b).unwrap());
        assert!(found.len() == 22_695 && found == expected);
    };

    assert_equal().await;
    let shard = |item: &Value| item["pk"]["S"].as_str().unwrap().rsplit('#').next().unwrap()[..5].to_owned();
    assert_eq!(BTreeSet::from_iter(world.items("DataTable").await.iter().map(shard)).len(), 4);
    // The job has not run, so TTL gets there first.
    world.advance(2 * DAY);
    world.expire().await;
    assert_eq!(world.items("DataTable").await.len(), 0);
    assert_equal().await;
    world.finish(Job::Compactor).await;
    assert_equal().await;
    let each = archive_bytes(&world) as f64 / expected.len() as f64;
    println!("sealed: {each:.1} bytes a reading, in {} objects", world.objects("archive").len());
    assert!(each <= 16.0);
}

#[tokio::test]
async fn a_busy_day_takes_no_more_than_gzip_makes_of_its_csv() {
    let world = World::new().await;
    world.register("d").await;
    let start: Timestamp = "2026-01-01T00:00:00Z".parse().unwrap();
    // Each round of the values is shifted, so that neither format can gain from repeats.
    let values = (0..).flat_map(|round| {
        temperatures().into_iter().map(move |(_, value)| value + f64::from(round) * 0.012_345_67)
    });
    let value = |value: f64| format!("{value:.8}").parse::<f64>().unwrap();
    let day: Vec<_> =
        (0..100_000).map(|n| start + SignedDuration::from_millis(864 * n)).zip(values.map(value)).collect();
    let mut csv = GzEncoder::new(Vec::new(), Compression::best());
    csv.write_all(day.iter().map(|(time, value)| format!("{time},{value}\n")).collect::<String>().as_bytes())
        .unwrap();

    load_readings(&world, &day).await;
    world.tap.take();
    world.advance(DAY);
    world.finish(Job::Compactor).await;
    assert_eq!(world.objects("archive").len(), 1);
    print_calls("sealing 100,000 readings of one device", &world.tap.take());
    let (parquet, gzip) = (archive_bytes(&world), csv.finish().unwrap().len() as u64);
    println!("a busy day: {parquet} bytes, and gzip -9 makes {gzip}");
    assert!(parquet <= gzip);
    assert_eq!(world.all("/v1/devices/d/summary?every=1d").await[0]["fields"]["value"]["count"], 100_000);
}
