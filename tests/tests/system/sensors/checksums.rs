//! Damage to an item that a read rests on is an error, and never another answer.

use evenkeel_functions::Job;
use evenkeel_tests::{DAY, Fault, MINUTE, World, reading};
use serde_json::{Value, json};

use crate::sensors::damage::{flip_a_bit, name};
use crate::sensors::deletion::delete;
use crate::sensors::ingest::with_device;
use crate::sensors::rebuild::rebuild;
use crate::sensors::sealing::seal;

const BASE64: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// The text with one bit flipped, in a way that leaves a digit a digit.
fn flipped(text: &str, at: usize, is_base64: bool) -> String {
    let mut bytes = text.as_bytes().to_vec();
    let digit = BASE64.iter().position(|it| *it == bytes[at]).filter(|_| is_base64);
    bytes[at] = digit.map_or(bytes[at] ^ 1, |digit| BASE64[digit ^ 1]);
    String::from_utf8(bytes).unwrap()
}

/// Copies of a value in DynamoDB's JSON, each with one bit flipped. Bytes are tried at every place.
fn damaged(value: &Value) -> Vec<Value> {
    let (kind, inner) = value.as_object().unwrap().iter().next().unwrap();
    let copies: Vec<Value> = match (kind.as_str(), inner) {
        ("B", Value::String(text)) => (0..text.len() - 3).map(|at| flipped(text, at, true).into()).collect(),
        (_, Value::String(text)) => {
            (0..text.len()).rev().step_by(9).map(|at| flipped(text, at, false).into()).collect()
        }
        (_, Value::Array(parts)) => (0..parts.len())
            .flat_map(|at| damaged(&parts[at]).into_iter().map(move |part| with(inner, at, part)))
            .collect(),
        (_, Value::Object(parts)) => parts
            .iter()
            .flat_map(|(name, part)| damaged(part).into_iter().map(move |part| with(inner, name, part)))
            .collect(),
        _ => Vec::new(),
    };
    copies.into_iter().map(|inner| json!({kind: inner})).collect()
}

fn with(whole: &Value, at: impl serde_json::value::Index, part: Value) -> Value {
    let mut whole = whole.clone();
    whole[at] = part;
    whole
}

/// Copies of an item, each with one bit flipped in an attribute's value or name. A key cannot change in place.
fn damaged_copies(item: &Value) -> Vec<Value> {
    let mut copies = Vec::new();
    for (name, value) in item.as_object().unwrap() {
        if !name.ends_with("pk") && !name.ends_with("sk") {
            copies.extend(damaged(value).into_iter().map(|value| with(item, name, value)));
            let mut renamed = with(item, flipped(name, 0, false), value.clone());
            renamed.as_object_mut().unwrap().remove(name);
            copies.push(renamed);
        }
    }
    copies
}

pub async fn item_of_type(world: &World, kind: &str) -> Value {
    world.items("ShardTable").await.into_iter().find(|item| item["type"]["S"] == kind).unwrap()
}

/// Flips a bit in the first item of this type, and returns the item as it then is.
pub async fn damage(world: &World, kind: &str, attribute: &str) -> Value {
    let item = item_of_type(world, kind).await;
    let item = with(&item, attribute, damaged(&item[attribute]).remove(0));
    world.put_item("ShardTable", item.clone()).await;
    item
}

/// A sealed day, one with a pending deletion, one that is open again, and one in DynamoDB alone.
async fn with_every_kind_of_day() -> World {
    let world = with_device().await;
    world.patch_device("d", json!({"tags": {"site": "hill"}})).await.is(200);
    world.set_shards("d", 2).await;
    world.store("d", (0..6).map(|n| reading(n / 2 * 86_400 + n, n))).await;
    seal(&world).await;
    delete(&world, 86_402, 86_403).await;
    world.store("d", (6..10).map(|n| reading((n / 2 - 1) * 86_400 + n, n))).await;
    world
}

const ALL_THAT_IS_LEFT: [i64; 9] = [0, 1, 3, 4, 5, 6, 7, 8, 9];

#[tokio::test]
async fn no_flipped_bit_in_either_table_gives_another_answer() {
    let world = with_every_kind_of_day().await;
    let paths = ["", "/readings", "/summary?every=1d"].map(|view| format!("/v1/devices/d{view}"));
    let ask = async || futures::future::join_all(paths.iter().map(|path| world.get(path))).await;
    let (right, mut refused) = (ask().await, std::collections::BTreeSet::new());
    assert_eq!(world.numbers("d", "").await, ALL_THAT_IS_LEFT);
    for table in ["ShardTable", "DataTable"] {
        for item in world.items(table).await {
            let kind = item["type"]["S"].as_str().unwrap().to_owned();
            for copy in damaged_copies(&item).into_iter().filter(|_| kind != "heat" && kind != "change") {
                world.put_item(table, copy.clone()).await;
                for (answer, right) in ask().await.into_iter().zip(&right) {
                    if answer.json != right.json {
                        assert_eq!(answer.json["code"], "archive_damaged", "{copy} gives {}", answer.json);
                        refused.insert(kind.clone());
                    }
                }
            }
            world.put_item(table, item).await;
        }
    }
    let kinds = ["device", "generation", "list", "openings", "pack", "shards", "sources", "tags"];
    assert_eq!(Vec::from_iter(refused), kinds);
}

#[tokio::test]
async fn a_damaged_record_of_a_day_is_named_and_a_rebuild_mends_it() {
    let world = with_every_kind_of_day().await;
    seal(&world).await;
    world.advance(2 * DAY);
    world.expire().await;
    for attribute in ["totals", "objects", "type"] {
        let item = damage(&world, "list", attribute).await;
        world.get("/v1/devices/d/summary").await.refuses(500, item["sk"]["S"].as_str().unwrap());
        assert_eq!(world.metric("DamagedReads"), 1);
        assert_eq!(rebuild(&world, None).await.days, 1);
        assert_eq!(world.numbers("d", "").await, ALL_THAT_IS_LEFT);
        seal(&world).await;
    }
}

#[tokio::test]
async fn other_damaged_records_are_rebuilt_once_they_are_deleted() {
    let world = with_every_kind_of_day().await;
    for (kind, attribute) in [("sources", "extents"), ("openings", "ranges"), ("generation", "generation")] {
        let item = damage(&world, kind, attribute).await;
        world.get("/v1/devices/d/readings").await.refuses(500, item["sk"]["S"].as_str().unwrap());
        world.delete_item("ShardTable", &item).await;
        assert_eq!(rebuild(&world, None).await.problems.len(), 0);
        assert_eq!(world.numbers("d", "").await, ALL_THAT_IS_LEFT, "{kind}");
    }
    // This is in the range that was deleted, so it stays only if the generation is back.
    world.advance(MINUTE);
    world.store("d", [reading(86_402, 2)]).await;
    seal(&world).await;
    assert_eq!(world.numbers("d", "").await, Vec::from_iter(0..10));
}

#[tokio::test]
async fn a_damaged_deletion_removes_no_other_readings() {
    let world = with_every_kind_of_day().await;
    let mut item = item_of_type(&world, "deleted").await;
    item["to"]["S"] = "1970-01-03T00:00:03Z".into();
    world.put_item("ShardTable", item).await;
    world.advance(DAY);
    world.stack.run(Job::Compactor).await.unwrap_err();
    assert_eq!(world.numbers("d", "").await, ALL_THAT_IS_LEFT);
}

#[tokio::test]
async fn one_damaged_record_holds_up_no_other_device_and_can_be_purged() {
    let world = with_device().await;
    world.store("d", [reading(0, 0)]).await;
    seal(&world).await;
    world.store("d", [reading(1, 1)]).await;
    world.register("e").await;
    world.store("e", [reading(0, 0)]).await;
    let openings = item_of_type(&world, "openings").await;
    damage(&world, "openings", "ranges").await;
    world.advance(20 * MINUTE);
    let failure = world.stack.run(Job::Compactor).await.unwrap_err().to_string();
    assert!(failure.contains("sources#openings"), "{failure}");
    assert_eq!(world.objects("archive").len(), 2);

    world.put_item("ShardTable", openings).await;
    damage(&world, "list", "objects").await;
    world.delete("/v1/devices/d").await.is(202);
    world.finish(Job::Purger).await;
    assert_eq!(world.objects("archive").len(), 1);
    world.register("d").await;
}

#[tokio::test]
async fn a_list_marks_a_device_whose_own_record_or_tags_are_damaged() {
    let world = World::new().await;
    for id in ["a", "b"] {
        world
            .put_json(&format!("/v1/users/ann/devices/{id}"), json!({"tags": {"site": "hill"}}))
            .await
            .is(201);
    }
    for (kind, attribute) in [("tags", "tags"), ("device", "registration")] {
        damage(&world, kind, attribute).await;
        let listed = world.all("/v1/users/ann/devices?tag=site:hill&limit=1").await;
        let marks = Value::from_iter(listed.iter().map(|it| json!([it["id"], it["problem"]["code"]])));
        assert_eq!(marks, json!([["a", "archive_damaged"], ["b", null]]));
        assert_eq!(world.metric("DamagedReads"), 1);
    }
}

#[tokio::test]
async fn a_list_goes_by_the_device_s_own_record_where_the_index_differs() {
    let world = World::new().await;
    world.put_json("/v1/users/ann/devices/a", json!({"tags": {"site": "hill"}})).await.is(201);
    world.register("b").await;
    // Its tags stay in the index until it is purged.
    damage(&world, "tags", "tags").await;
    world.delete("/v1/devices/a").await.is(202);
    world.tap.inject(|_| Some(Fault::Stale));
    assert_eq!(world.column("/v1/users/ann/devices", "id").await, ["b"]);

    let mut device = world.items("ShardTable").await.pop().unwrap();
    device["key_hash"]["S"] = "damaged".into();
    world.put_item("ShardTable", device).await;
    assert_eq!(world.all("/v1/users/ann/devices").await[0]["problem"]["code"], "archive_damaged");
}

#[tokio::test]
async fn a_rebuild_and_an_upgrade_name_a_damaged_device_and_go_on() {
    let world = with_device().await;
    world.register("e").await;
    for device in ["d", "e"] {
        world.store(device, [reading(0, 0)]).await;
    }
    seal(&world).await;
    damage(&world, "device", "owner").await;
    let problem = "the item device#d, device does not match its checksum";
    assert_eq!(Vec::from_iter(rebuild(&world, None).await.problems), [problem]);
    let upgraded = evenkeel_iot::upgrade(world.stack.instance("upgrade").iot()).await.unwrap();
    assert_eq!((upgraded.groups, upgraded.problems), (1, [problem.into()].into()));
}

#[tokio::test]
async fn rebuilding_one_day_mends_its_record_and_reads_its_objects() {
    let world = with_device().await;
    world.store("d", [reading(0, 0)]).await;
    seal(&world).await;
    let iot = world.stack.instance("rebuild").iot().clone();
    let device = iot.devices.get(&"d".parse().unwrap()).await.unwrap();
    let rebuild = async || {
        iot.store
            .rebuilder
            .rebuild_day(&device.placement().alone(), jiff::civil::date(1970, 1, 1), false)
            .await
    };
    damage(&world, "list", "totals").await;
    assert_eq!((rebuild().await.unwrap(), rebuild().await.unwrap()), (Some(vec![]), None));
    assert_eq!(world.numbers("d", "").await, [0]);

    let object = &world.objects("archive")[0];
    flip_a_bit(object, |_| 100);
    assert!(rebuild().await.unwrap_err().to_string().contains(name(object)));
}
