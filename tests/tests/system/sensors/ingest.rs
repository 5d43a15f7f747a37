use std::collections::HashSet;
use std::io::Write;

use evenkeel_tests::{DAY, Fault, Seen, World, reading};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

const READINGS: &str = "/v1/devices/d/readings";

pub async fn with_device() -> World {
    let world = World::new().await;
    world.register("d").await;
    world
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// No pack crosses midnight, so each of these is an item.
pub fn one_a_day(count: i64) -> impl Iterator<Item = Value> {
    (0..count).map(|n| reading(n * 86_400, n))
}

fn batch_of(reading: &str) -> String {
    format!(r#"{{"readings": [{{"time": 1e9, "values": {{"ok": 1}}}}, {reading}]}}"#)
}

#[tokio::test]
async fn expiry_is_a_number_of_seconds_and_never_before_arrival() {
    let world = with_device().await;
    let now = world.now().as_second();
    world.store("d", [reading("2001-01-01T00:00:00Z", 0), reading(now * 1_000, 1)]).await;
    let expiry = |item: &Value| item["expires_at"]["N"].as_str().unwrap().parse::<i64>().unwrap();
    let items = world.items("DataTable").await;
    // An old pack waits an hour to be sealed, and then a day.
    assert!((now..=world.now().as_second() + 1).contains(&(expiry(&items[0]) - 25 * 3_600)));
    assert_eq!(expiry(&items[1]), now + 90 * 86_400);
}

#[tokio::test]
async fn duplicates_in_a_batch_count_once() {
    let world = with_device().await;
    for twin in [1, 25] {
        let numbers = (0..51).map(|n| if n < twin { n } else { n - 1 });
        assert_eq!(world.store("d", numbers.map(|n| reading(n, n))).await, 50);
    }
    assert_eq!(world.numbers("d", "").await, Vec::from_iter(0..50));
}

#[tokio::test]
async fn unprocessed_items_are_sent_again() {
    let world = with_device().await;
    let mut batches = 0..;
    world.tap.inject(move |call| {
        (call.operation == "BatchWriteItem" && batches.next() < Some(4)).then_some(Fault::Unprocessed(10))
    });
    assert_eq!(world.store("d", one_a_day(100)).await, 100);
    assert_eq!(world.numbers("d", "").await, Vec::from_iter(0..100));
}

#[tokio::test]
async fn items_that_stay_unprocessed_give_503_and_a_resend_completes_it() {
    let world = with_device().await;
    world.tap.inject(|call| match (&*call.operation, &*call.resource) {
        ("BatchWriteItem", _) => Some(Fault::Unprocessed(10)),
        ("PutItem", "DataTable") => Some(Fault::Throttled("TableWriteAccountLimitExceeded")),
        _ => None,
    });
    let answer = world.post_readings("d", one_a_day(100)).await;
    assert_eq!(answer.headers["retry-after"], "1");
    answer.refuses(503, "again");
    world.tap.heal();
    assert_eq!(world.store("d", one_a_day(100)).await, 100);
    assert_eq!(world.numbers("d", "").await, Vec::from_iter(0..100));
}

#[tokio::test]
async fn a_throttled_request_retries_a_few_rows_and_not_all_of_them() {
    let world = with_device().await;
    let is_data_write = |call: &Seen| call.operation == "BatchWriteItem";
    world.tap.inject(move |call| {
        is_data_write(call).then_some(Fault::Throttled("TableWriteAccountLimitExceeded"))
    });
    world.post_readings("d", one_a_day(1_000)).await.refuses(503, "again");
    // Forty batches at first, and then one for each pause.
    let batches = world.tap.take().into_iter().filter(is_data_write).count();
    assert!((41..100).contains(&batches), "{batches}");
}

#[tokio::test]
async fn one_instant_keeps_two_readings_and_equal_ones_are_one() {
    let world = with_device().await;
    for values in [r#"{"a": 21, "b": true}"#, r#"{"a": 22}"#, r#"{"c": null, "b": true, "a": 21.0}"#] {
        for time in [r#""2026-01-01T09:00:00.25+09:00""#, "1767225600250"] {
            world
                .send(
                    "POST",
                    READINGS,
                    format!(r#"{{"readings": [{{"time": {time}, "values": {values}}}]}}"#),
                )
                .await
                .is(200);
        }
    }
    let expected = [json!({"a": 21, "b": true}), json!({"a": 22})]
        .map(|values| json!({"time": "2026-01-01T00:00:00.25Z", "values": values}));
    let found = world.all(READINGS).await;
    assert_eq!((found.len(), HashSet::from_iter(found)), (2, HashSet::from(expected)));
}

#[tokio::test]
async fn key_parts_never_collide() {
    let world = World::new().await;
    for (device, first) in [("d1", 0), ("d10", 100), ("D1", 200)] {
        world.register(device).await;
        world.set_shards(device, if first == 0 { 12 } else { 1 }).await;
        world.store(device, (first..first + 60).map(|n| reading(n * 40_000, n))).await;
    }
    for (device, first) in [("d1", 0), ("d10", 100), ("D1", 200)] {
        assert_eq!(world.numbers(device, "").await, Vec::from_iter(first..first + 60));
    }
    world.put("/v1/users/ann/devices/d1%230").await.refuses(400, "#");
}

#[tokio::test]
async fn every_value_reads_back_equal_from_both_tiers() {
    let world = with_device().await;
    let values = json!({
        "max": i64::MAX, "min": i64::MIN, "odd": 9_007_199_254_740_993_i64, "edge": 9_007_199_254_740_992_i64,
        "tiny": 5e-324, "huge": f64::MAX, "large": 1.234_567_890_123_456_8e18, "sum": 0.1 + 0.2, "zero": 0,
        "empty": "", "text": "온도 \"\\\u{0}😀", "21": "21", "yes": true, "no": false, "": 1, "a.b #:%": -1.5,
    });
    let sent = ["0001-01-01T00:00:00Z", "1969-12-31T23:59:59.999999999Z", "2026-01-01T00:00:00.000000001Z"];
    let sent = sent.map(|time| json!({"time": time, "values": values}));
    world.store("d", sent.clone()).await;
    assert_eq!(world.all(READINGS).await, sent);
    world.move_to_s3().await;
    assert_eq!(world.items("DataTable").await.len(), 0);
    assert_eq!(world.all(READINGS).await, sent);
    assert_eq!(
        world.all(&format!("{READINGS}?order=desc&limit=1")).await,
        sent.iter().rev().cloned().collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_bad_reading_refuses_the_request_by_index_unless_it_is_partial() {
    let world = with_device().await;
    let future = format!(r#"{{"time": "{}", "values": {{"v": 1}}}}"#, world.now() + 2 * DAY);
    let large = reading(2, "x".repeat(16_384)).to_string();
    let bad = [
        (r#"{"time": "2026-01-01 00:00", "values": {"v": 1}}"#, 400, "readings[1].time: must be RFC 3339"),
        (r#"{"time": true, "values": {"v": 1}}"#, 400, "readings[1].time"),
        (&future, 400, "future"),
        (r#"{"time": 29558040, "values": {"v": 1}}"#, 400, "in 1970; it looks like minutes"),
        (r#"{"time": "61.5", "values": {"v": 1}}"#, 400, "in 1970; it looks like seconds or milliseconds"),
        (r#"{"values": {"v": 1}}"#, 400, "readings[1].time: is missing"),
        (r#"{"time": 1e9, "values": {"v": null}}"#, 400, "at least one value"),
        (r#"{"time": 1e9, "values": {"v": [1]}}"#, 400, "readings[1].values.v"),
        (r#"{"time": 1e9, "values": {"v": 18446744073709551615}}"#, 400, "values.v: cannot be kept"),
        (r#"{"time": 1e9, "values": {"v": 1, "v": 2}}"#, 400, "values.v: is given twice"),
        (r#"{"time": 1e9, "values": {"v": "\ud800"}}"#, 400, "Unicode"),
        (r#"{"time": 1e9, "value": {"v": 1}}"#, 400, "readings[1].value:"),
        ("7", 400, "readings[1]: must be an object"),
        (&large, 413, "readings[1].values"),
    ];
    for (reading, status, words) in bad {
        assert_eq!(world.send("POST", READINGS, batch_of(reading)).await.refuses(status, words)["index"], 1);
    }
    assert_eq!(world.items("DataTable").await.len(), 0);
    for (reading, _, words) in bad {
        let answer = world.send("POST", &format!("{READINGS}?partial=true"), batch_of(reading)).await.is(200);
        assert_eq!((&answer["stored"], &answer["rejected"][0]["index"]), (&json!(1), &json!(1)));
        assert!(answer["rejected"][0]["detail"].as_str().unwrap().contains(words));
    }
}

#[tokio::test]
async fn limits_count_after_gzip_is_undone() {
    let world = with_device().await;
    let zipped = world.with("content-encoding", "gzip");
    assert_eq!(
        zipped.send("POST", READINGS, gzip(batch_of(&reading(2, 2).to_string()).as_bytes())).await.is(200),
        json!({"stored": 2})
    );
    zipped.send("POST", READINGS, gzip(&vec![b' '; 64 << 20])).await.refuses(413, "body");
    zipped.send("POST", READINGS, "plain").await.refuses(400, "gzip");
    world.with("content-encoding", "br").send("POST", READINGS, "{}").await.refuses(400, "Content-Encoding");
    world.send("POST", READINGS, vec![b' '; 5 << 20]).await.refuses(413, "body");
    world.post_readings("d", vec![reading(1, 1); 5_001]).await.refuses(413, "5000");
    assert_eq!(world.store("d", vec![reading(1, 1); 5_000]).await, 1);
    assert_eq!(world.store("d", []).await, 0);

    let nested =
        format!(r#"{{"time": 1e9, "values": {{"v": {}{}}}}}"#, "[".repeat(500_000), "]".repeat(500_000));
    world.send("POST", READINGS, batch_of(&nested)).await.refuses(400, "values.v");
    for body in
        [&b""[..], b"[]", b"{}", b"{\"readings\": 1}", b"\xff", b"{\"readings\": [], \"readings\": []}"]
    {
        world.send("POST", READINGS, body).await.refuses(400, ": ");
    }
}
