//! What a release stored must open in every later release. Its files, in `released/`, never change.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, read_to_string};
use std::path::Path;

use evenkeel_functions::Job;
use evenkeel_series::Reading;
use evenkeel_table::CursorScope;
use evenkeel_tests::{DAY, MINUTE, World, reading};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::sensors::checksums::damage;
use crate::sensors::damage::name;
use crate::sensors::gathering::membership;
use crate::sensors::rebuild::{rebuild, restore};
use crate::sensors::sealing::{self, seal};
use crate::stack::formats::{answers, archived, at_a_fixed_time};

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/released/format-1");
const FORMAT_2: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/released/format-2");

#[tokio::test]
async fn format_one_s_items_and_object_still_open() {
    let world = at_a_fixed_time().await;
    let stored = read_to_string(format!("{FORMAT_1}/stored.txt")).unwrap();
    for (place, content) in stored.lines().filter_map(|line| line.split_once(' ')) {
        if place == "object" {
            std::fs::create_dir_all(world.buckets().join(Path::new(content).parent().unwrap())).unwrap();
            std::fs::copy(format!("{FORMAT_1}/object.parquet"), world.buckets().join(content)).unwrap();
        } else {
            world.put_item(place, serde_json::from_str(content).unwrap()).await;
        }
    }
    assert!(world.stack.upgrade().await.unwrap());
    let (now, then) = (answers(&world).await, read_to_string(format!("{FORMAT_1}/answers.txt")).unwrap());
    assert_eq!(now.lines().count(), then.lines().count());
    for lines in now.lines().zip(then.lines()) {
        let [now, then] = <[&str; 2]>::from(lines).map(|line| line.split_once(' ').unwrap());
        let [answer, released] = [now.1, then.1].map(|text| serde_json::from_str(text).unwrap());
        assert_holds(&answer, &released, then.0);
    }
    assert_eq!(world.all("/v1/devices/온도계-1/readings").await[0], archived());
    assert_eq!((world.run(Job::Digest).await, world.run(Job::Eraser).await), (1, 1));
}

/// What a release answered, just before its data folder was packed.
#[derive(Deserialize)]
struct Recorded {
    time: Timestamp,
    device_key: String,
    write_key: Option<String>,
    revoked_key: Option<String>,
    answers: Vec<RecordedAnswer>,
}

#[derive(Deserialize)]
struct RecordedAnswer {
    path: String,
    /// For a list, where to start. `json` is then all of its items from there on.
    cursor: Option<String>,
    status: u16,
    json: Value,
}

async fn open_data_folder(format: &str) -> (World, Recorded) {
    open(format, true).await
}

/// As a deployed stack has it, if nobody has run `evenkeel upgrade`.
async fn open_without_upgrade(format: &str) -> (World, Recorded) {
    open(format, false).await
}

async fn open(format: &str, upgrades: bool) -> (World, Recorded) {
    let folder = TempDir::new().unwrap();
    let packed = File::open(format!("{format}/data-folder.tar.gz")).unwrap();
    tar::Archive::new(GzDecoder::new(packed)).unpack(&folder).unwrap();
    let recorded = read_to_string(format!("{format}/data-folder.json")).unwrap();
    let recorded: Recorded = serde_json::from_str(&recorded).unwrap();
    (World::open_with(folder, recorded.time, |options| options.upgrades = upgrades).await, recorded)
}

impl Recorded {
    /// Asks again for each path that is `wanted`.
    async fn check(&self, world: &World, wanted: impl Fn(&str) -> bool) {
        let mut checked = 0;
        for RecordedAnswer { path, cursor, status, json } in self.answers.iter().filter(|it| wanted(&it.path))
        {
            let answer = match cursor {
                Some(cursor) => world.pages_from(path, cursor.as_str().into()).await.concat().into(),
                None => world.get(path).await.is(*status),
            };
            let [answer, json] =
                [&answer, json].map(|it| if path.contains("kitchen/") { unordered(it) } else { it.clone() });
            assert_holds(&answer, &json, &format!("{path} from {cursor:?}"));
            checked += 1;
        }
        assert!(checked > 10, "{checked}");
    }
}

/// The kitchen has two series, which release two ordered otherwise within an instant, and summarised together.
fn unordered(items: &Value) -> Value {
    let mut instants = BTreeMap::<&str, (BTreeSet<String>, usize, f64, f64)>::new();
    for item in items.as_array().unwrap() {
        let (readings, items, count, sum) = instants.entry(item["time"].as_str().unwrap()).or_default();
        match item.pointer("/fields/t.value") {
            Some(it) => {
                (*count, *sum) = (*count + it["count"].as_f64().unwrap(), *sum + it["sum"].as_f64().unwrap())
            }
            None => (_, *items) = (readings.insert(item["values"].to_string()), *items + 1),
        }
    }
    json!(Vec::from_iter(instants))
}

/// A later release may add fields, and nothing else. A cursor is opaque.
#[track_caller]
fn assert_holds(answer: &Value, released: &Value, place: &str) {
    match (answer, released) {
        (Value::Array(now), Value::Array(then)) => {
            assert_eq!(now.len(), then.len(), "{place}");
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place));
        }
        (Value::Object(_), Value::Object(then)) if !place.ends_with(".values") => {
            then.iter()
                .for_each(|(name, then)| assert_holds(&answer[name], then, &format!("{place}.{name}")));
        }
        (Value::String(_), Value::String(_)) if place.ends_with(".next") => {}
        // Release one summed without compensation.
        (Value::Number(now), Value::Number(then)) if place.ends_with(".mean") => {
            let [now, then] = [now, then].map(|mean| mean.as_f64().unwrap());
            assert!((now - then).abs() <= then.abs() * 1e-12, "{place}: {now} was {then}");
        }
        _ => assert_eq!(answer, released, "{place}"),
    }
}

async fn count(world: &World, table: &str, kind: &str) -> usize {
    world.items(table).await.iter().filter(|item| item["type"]["S"] == kind).count()
}

async fn run_every_job(world: &World) {
    for _ in 0..4 {
        world.advance(11 * MINUTE);
        world.expire().await;
        for &job in Job::ALL {
            world.run(job).await;
        }
    }
}

#[tokio::test]
async fn release_one_s_data_folder_gives_the_same_answers_before_and_after_the_jobs() {
    let (world, recorded) = open_data_folder(FORMAT_1).await;
    for kind in ["heat", "change", "erasure"] {
        assert!(count(&world, "ShardTable", kind).await > 0, "the folder has no {kind}");
    }
    recorded.check(&world, |_| true).await;

    run_every_job(&world).await;
    recorded.check(&world, |path| !path.ends_with("/shards")).await;
    assert_eq!(count(&world, "ShardTable", "step").await + count(&world, "ShardTable", "erasure").await, 0);
    assert_eq!(world.objects("archive/readings/date=2020-09-14").len(), 1);
    assert_eq!(world.get("/v1/devices/hot/shards").await.is(200)["count"], 1);
    assert_eq!(world.objects("archive/matches").len(), 1);
    world.put("/v1/users/bob/devices/deleted").await.is(201);

    world.advance(100 * DAY);
    run_every_job(&world).await;
    assert_eq!(world.items("DataTable").await, [(); 0].map(|()| Value::Null));
    let outlives_the_likes = |path: &str| !path.contains("/like") && !path.ends_with("/shards");
    recorded.check(&world, |path| outlives_the_likes(path) && !path.ends_with("/deleted")).await;
    assert_eq!(world.objects("setaside").len(), 0);
}

#[tokio::test]
async fn release_one_s_data_folder_takes_new_writes() {
    let (world, recorded) = open_data_folder(FORMAT_1).await;
    let path = "/v1/devices/온도계-1/readings?limit=1000";
    let mut readings = world.all(path).await;
    readings.push(reading(world.now() + MINUTE, "new"));
    let resend = json!({"readings": readings}).to_string();
    world.bearing(&recorded.device_key).send("POST", "/v1/ingest/온도계-1", resend).await.is(200);
    assert_eq!(world.all(path).await, readings);

    world.like("ann", "fan-3").await;
    world.like("eve", "ann").await;
    world.drain().await;
    assert_eq!(world.matches("fan-3").await, ["ann"]);
    world.get("/v1/users/eve/likes/ann").await.is(200);
    assert!(!world.column("/v1/users/ann/liked-by", "from").await.contains(&"eve".into()));
}

#[tokio::test]
async fn release_one_s_days_are_refused_until_the_upgrade_command_has_sealed_them() {
    let (world, recorded) = open_without_upgrade(FORMAT_1).await;
    assert!(count(&world, "ShardTable", "step").await > 0);
    for path in ["readings", "summary?every=1d", "latest?to=2020-09-15"] {
        let problem = world.get(&format!("/v1/devices/온도계-1/{path}")).await.is(500);
        assert_eq!(problem["code"], "upgrade_needed");
        assert!(problem["detail"].as_str().unwrap().contains("`evenkeel upgrade`"), "{problem}");
    }
    world.get("/v1/devices/온도계-1/readings?from=2021-01-01").await.is(200);

    // Objects that were marked just now may still be on their way.
    let iot = world.stack.instance("upgrade").iot().clone();
    for (wait, days, problems) in [(MINUTE, 0, 2), (10 * MINUTE, 2, 0)] {
        world.advance(wait);
        let upgraded = evenkeel_iot::upgrade(&iot).await.unwrap();
        assert_eq!((upgraded.days, upgraded.problems.len()), (days, problems), "{upgraded:?}");
    }
    recorded.check(&world, |path| !path.ends_with("/shards")).await;
    run_every_job(&world).await;
    for _ in 0..2 {
        world.advance(DAY);
        seal(&world).await;
    }
    assert_eq!(count(&world, "ShardTable", "day").await, 0);
    let is_of_readings = |path: &str| path.contains("/readings") || path.contains("/summary");
    world.tap.take();
    recorded.check(&world, is_of_readings).await;
    assert_eq!(sealing::count(&world.tap.take(), "ListBucket", ""), 0);

    world.advance(100 * DAY);
    world.metric("ReadingsArchived");
    world.stack.sweep().await.unwrap();
    assert_eq!(world.items("DataTable").await.len(), 0);
    recorded.check(&world, is_of_readings).await;
    world.drain().await;
    assert_eq!(world.metric("ReadingsArchived"), 0);
}

#[tokio::test]
async fn sealing_does_not_vouch_for_an_object_of_release_one_that_fails_its_name() {
    let (world, _) = open_without_upgrade(FORMAT_1).await;
    let objects = world.objects("archive/readings/date=2020-09-16");
    std::fs::copy(&objects[0], &objects[1]).unwrap();
    world.advance(11 * MINUTE);
    let failure = world.stack.run(Job::Compactor).await.unwrap_err();
    assert!(failure.to_string().contains(name(&objects[1])), "{failure}");
    assert_eq!(world.objects("archive/readings/date=2020-09-16"), objects);
}

#[tokio::test]
async fn release_one_s_objects_are_read_again_after_the_table_was_lost() {
    let (world, recorded) = open_without_upgrade(FORMAT_1).await;
    restore(&world, &[]).await;
    assert_eq!(rebuild(&world, Some("ann")).await.problems.len(), 0);
    let path = "/v1/devices/온도계-1/readings";
    let released =
        recorded.answers.iter().find(|it| it.path.starts_with(path) && it.cursor.as_deref() == Some(""));
    let released = released.unwrap();
    assert_holds(&world.all(&released.path).await.into(), &released.json, path);
}

#[tokio::test]
async fn release_two_s_spans_become_extents_when_a_writer_needs_a_new_one() {
    let (world, _) = open_data_folder(FORMAT_2).await;
    let has_spans = async || {
        let items = world.items("ShardTable").await;
        items.iter().any(|item| item["pk"]["S"] == "admirers#ann" && item.get("spans").is_some())
    };
    let mut admirers = world.column("/v1/users/ann/liked-by", "from").await;
    assert!(admirers.len() > 3 && has_spans().await);
    world.advance(DAY);
    for admirer in (0..8).map(|n| format!("new-{n}")) {
        world.like(&admirer, "ann").await;
        admirers.insert(0, admirer);
    }
    assert_eq!((world.column("/v1/users/ann/liked-by", "from").await, has_spans().await), (admirers, false));
}

#[tokio::test]
async fn release_two_s_data_folder_gives_the_same_answers_before_and_after_the_jobs() {
    let (world, recorded) = open_data_folder(FORMAT_2).await;
    for kind in ["list", "generation", "deleted", "key", "tags", "erasure"] {
        assert!(count(&world, "ShardTable", kind).await > 0, "the folder has no {kind}");
    }
    recorded.check(&world, |_| true).await;

    run_every_job(&world).await;
    recorded.check(&world, |path| !path.ends_with("/shards")).await;
    assert_eq!(count(&world, "ShardTable", "day").await + count(&world, "ShardTable", "erasure").await, 0);
    let items = world.items("ShardTable").await;
    assert!(items.iter().all(|item| item["pending"]["L"].as_array().is_none_or(Vec::is_empty)));

    world.advance(DAY);
    seal(&world).await;
    world.advance(100 * DAY);
    run_every_job(&world).await;
    assert_eq!(world.items("DataTable").await.len() + world.objects("setaside").len(), 0);
    recorded.check(&world, |path| path.contains("/devices") && !path.ends_with("/shards")).await;
}

#[tokio::test]
async fn release_two_s_fleet_gathers_by_itself_and_keeps_its_history() {
    let (world, _) = open_data_folder(FORMAT_2).await;
    let (devices, mut expected) = (world.column("/v1/users/ann/devices", "id").await, Vec::new());
    let path = |device: &str| format!("/v1/devices/{device}/readings?limit=1000");
    world.advance(2 * DAY);
    for device in &devices {
        expected.push(world.all(&path(device)).await);
    }
    let gateway = world.gateway("ann", json!({})).await;
    for _ in 0..4 {
        let new = reading(world.now(), 1);
        gateway.ingest("", devices.iter().map(|device| (device, new.clone()))).await.is(200);
        expected.iter_mut().for_each(|all| all.push(new.clone()));
        world.advance(DAY);
        run_every_job(&world).await;
    }
    let mut members = 0;
    for (device, expected) in devices.iter().zip(expected) {
        assert!(world.all(&path(device)).await == expected, "{device}");
        members += usize::from(membership(&world, device, 0).await.member > 0);
    }
    assert!(members >= 2, "{members} of {devices:?}");
}

#[tokio::test]
async fn release_two_s_keys_passes_and_blocks_still_hold() {
    let (world, recorded) = open_data_folder(FORMAT_2).await;
    let line = format!("energy,device=meter kwh=103 {}", world.now().as_second());
    world.bearing(&recorded.revoked_key.unwrap()).write_lines(line.clone()).await.is(401);
    world.bearing(&recorded.write_key.unwrap()).write_lines(line).await.is(204);
    assert_eq!(world.get("/v1/devices/meter/latest").await.is(200)["values"]["energy.kwh"], 103);
    let nothing = json!({"readings": []}).to_string();
    world.bearing(&recorded.device_key).send("POST", "/v1/ingest/온도계-1", nothing).await.is(200);

    assert_eq!(world.unseen("ann", &["eve", "fan-3", "fan-4", "stranger"]).await, ["fan-3"]);
    world.like("eve", "ann").await;
    world.like("ann", "fan-4").await;
    world.drain().await;
    assert_eq!((world.matches("eve").await.len(), world.matches("fan-4").await), (0, vec!["ann".into()]));
}

#[tokio::test]
async fn release_two_s_totals_are_not_trusted_until_an_upgrade_has_worked_them_out_again() {
    let (world, recorded) = open_without_upgrade(FORMAT_2).await;
    world.advance(11 * MINUTE);
    for mut item in world.items("ShardTable").await {
        // This is in the first field's name.
        if let Some(totals) = item["totals"]["B"].as_str() {
            item["totals"]["B"] = format!("{}A{}", &totals[..6], &totals[7..]).into();
            world.put_item("ShardTable", item).await;
        }
    }
    let gets_of_a_summary = async || {
        recorded
            .check(&world, |path| {
                // These three need the day that is still unlisted.
                path.contains("/devices")
                    && !["unlisted", "latest", "tag="].iter().any(|it| path.contains(it))
            })
            .await;
        world.tap.take();
        world.get("/v1/devices/kitchen/summary?every=1d").await.is(200);
        world.get("/v1/devices/meter/summary?every=1d").await.is(200);
        sealing::count(&world.tap.take(), "GetObject", "")
    };
    assert_eq!(gets_of_a_summary().await, 3);
    let iot = world.stack.instance("upgrade").iot().clone();
    // Three days have a dotted field. They are read until the compactor has sealed them again.
    for (days, gets) in [(6, 2), (4, 2)] {
        let upgraded = evenkeel_iot::upgrade(&iot).await.unwrap();
        assert_eq!((upgraded.groups, upgraded.days, upgraded.problems.len()), (6, days, 0));
        assert_eq!(gets_of_a_summary().await, gets);
    }
    world.run(Job::Compactor).await;
    assert_eq!(gets_of_a_summary().await, 0);

    for item in world.items("ShardTable").await {
        let (partition, kind) = (item["pk"]["S"].as_str().unwrap(), item["type"]["S"].as_str().unwrap());
        let is_of_a_live_device = partition.starts_with("device#") && partition != "device#deleted";
        let is_needed = is_of_a_live_device && kind != "change";
        assert!(item.get("checksum").is_some() || !is_needed, "{item}");
    }
    damage(&world, "tags", "tags").await;
    world.get("/v1/devices/kitchen").await.refuses(500, "checksum");
}

#[tokio::test]
async fn release_two_s_series_come_apart_and_resending_its_lines_doubles_nothing() {
    for upgrades in [false, true] {
        let (world, recorded) = open(FORMAT_2, upgrades).await;
        let gateway = world.bearing(recorded.write_key.as_ref().unwrap());
        let all = async |device: &str| world.all(&format!("/v1/devices/{device}/readings?limit=1000")).await;
        let assert_apart = async || {
            for every in ["1d", "12h"] {
                let items =
                    world.all(&format!("/v1/devices/kitchen/summary?every={every}&to=2021-01-01")).await;
                let figures = |it: &Value| {
                    json!([it["tags"], it["fields"]["t.value"]["count"], it["fields"]["t.value"]["min"]])
                };
                let expected = [("freezer", -18), ("fridge", 4)]
                    .map(|(probe, min)| json!([{"probe": probe, "site": "s0"}, 105, min]));
                assert_eq!(Vec::from_iter(items.iter().map(figures)), expected, "{every}");
            }
        };
        assert_apart().await;
        let (kitchen, mut lines) = (all("kitchen").await, String::new());
        for device in ["kitchen", "soil", "meter"] {
            // The meter's wrong value was sent first.
            let mut readings = all(device).await;
            readings.sort_by_key(|it| it["values"]["energy.kwh"] != 99_991);
            lines.extend(readings.iter().map(|reading| as_lines(device, reading)));
        }
        gateway.write_lines(lines).await.is(204);
        // As they were sent, once they are sealed, and once they have expired.
        for wait in [DAY, 100 * DAY, MINUTE] {
            assert_eq!(all("kitchen").await, kitchen);
            assert_apart().await;
            let uplink =
                json!({"moisture.value": 31, "radio.rssi": -80, "status.ok": true, "status.text": "fine"});
            assert_eq!(Vec::from_iter(all("soil").await.iter().map(|it| &it["values"])), [&uplink; 2]);
            assert_eq!(
                Vec::from_iter(all("meter").await.iter().map(|it| &it["values"]["energy.kwh"])),
                [101, 102, 101, 102]
            );
            world.advance(wait);
            run_every_job(&world).await;
        }
    }
}

fn as_lines(device: &str, reading: &Value) -> String {
    let second = reading["time"].as_str().unwrap().parse::<Timestamp>().unwrap().as_second();
    let (fields, tags): (Vec<_>, Vec<_>) =
        reading["values"].as_object().unwrap().iter().partition(|(name, _)| name.contains('.'));
    let tags =
        String::from_iter(tags.into_iter().map(|(name, text)| format!(",{name}={}", text.as_str().unwrap())));
    let line = |(name, value): (&String, _)| {
        name.split_once('.').map(|(measurement, field)| {
            format!("{measurement},device={device}{tags} {field}={value} {second}\n")
        })
    };
    fields.into_iter().filter_map(line).collect()
}

#[tokio::test]
async fn release_two_s_cursor_in_the_middle_of_an_instant_skips_and_repeats_nothing() {
    let (world, _) = open_data_folder(FORMAT_2).await;
    let device =
        world.stack.instance("api").iot().devices.get(&"kitchen".parse().unwrap()).await.unwrap().placement();
    for order in ["asc", "desc"] {
        let path = format!(
            "/v1/devices/kitchen/readings?order={order}&limit=1&from=2020-09-14T00:01:00Z&to=2020-09-14T00:05:00Z"
        );
        let readings = world.all(&path).await;
        let digest = |it: &Value| {
            Reading::new(Timestamp::MIN, serde_json::from_value(it["values"].clone()).unwrap()).digest()
        };
        let mut as_then = readings.clone();
        as_then.chunks_mut(2).for_each(|instant| {
            instant.sort_by_key(|it| if order == "asc" { digest(it) } else { !digest(it) })
        });
        assert_ne!(as_then, readings);
        let scope = CursorScope::new(&[
            &"readings",
            &device.device,
            &device.registration,
            &"2020-09-14T00:01:00Z",
            &"2020-09-14T00:05:00Z",
            &order,
        ]);
        for (done, last) in (1..).zip(&as_then) {
            let cursor = scope.seal(&json!({"time": last["time"], "digest": digest(last)}));
            let rest = Vec::from_iter(readings.iter().filter(|it| !as_then[..done].contains(it)).cloned());
            assert_eq!(world.pages_from(&path, cursor.into()).await.concat(), rest, "{order}, after {done}");
        }
    }
}
