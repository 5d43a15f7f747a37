//! Reads of many chunks, and how much a statement reads.

use evenkeel_tests::{Client, World};
use serde_json::{Value, json};

use super::{T, rows, started};
use crate::sensors::sealing::seal;

const DEVICES: i64 = 3;
/// Each has a reading every quarter minute for two days, and all at the same times.
const READINGS: i64 = 2 * 5_760;

/// Each value is its reading's place among all, in order of time and device.
async fn filled() -> (World, Client) {
    let (world, gateway, reader) = started().await;
    let line = |n: i64| format!("m,device=d{} v={n} {}\n", n % DEVICES, T + n / DEVICES * 15);
    // A first small request gathers them in one group.
    for part in [0..DEVICES, DEVICES..DEVICES * READINGS] {
        gateway.write_lines(String::from_iter(part.map(line))).await.is(204);
    }
    (world, reader)
}

/// The rows, and the items and bytes that were read for them.
async fn measured(world: &World, reader: &Client, query: &str) -> (Value, usize) {
    world.tap.take();
    let (rows, calls) = (rows(reader, query).await, world.tap.take());
    assert!(
        calls
            .iter()
            .all(|call| ["Query", "GetItem", "BatchGetItem", "GetObject"].contains(&&*call.operation)),
        "{calls:?}"
    );
    (rows, calls.iter().map(|call| call.amount).sum())
}

#[tokio::test]
async fn a_read_of_many_chunks_loses_and_repeats_nothing_in_either_order() {
    let ((world, reader), all) = (filled().await, DEVICES * READINGS);
    let row = |n: i64| json!([n / DEVICES * 15, n]);
    for _ in ["open", "sealed"] {
        for (query, expected) in [
            ("SELECT v FROM m".to_owned(), Value::from_iter((0..all).map(row))),
            ("SELECT v FROM m ORDER BY time DESC".into(), (0..all).rev().map(row).collect()),
            ("SELECT v FROM m LIMIT 4 OFFSET 9998".into(), (9_998..10_002).map(row).collect()),
            (
                "SELECT v FROM m ORDER BY time DESC LIMIT 4 OFFSET 9998".into(),
                (all - 10_002..all - 9_998).rev().map(row).collect(),
            ),
            ("SELECT v FROM m WHERE v < 2 ORDER BY time DESC LIMIT 1".into(), json!([row(1)])),
            (
                "SELECT v FROM m GROUP BY device ORDER BY time DESC LIMIT 1".into(),
                (all - 3..all).rev().map(row).collect(),
            ),
            ("SELECT top(v, 2) FROM m".into(), (all - 2..all).map(row).collect()),
            // The first chunk ends within the last bucket of each.
            (
                "SELECT count(v) FROM m WHERE v >= 0 GROUP BY time(14h) fill(none) LIMIT 2".into(),
                json!([[-7_200, 8_640], [43_200, 10_080]]),
            ),
            (
                "SELECT count(v) FROM m WHERE v >= 0 GROUP BY time(1d) fill(none) ORDER BY time DESC LIMIT 1"
                    .into(),
                json!([[86_400, all / 2]]),
            ),
            (
                format!(
                    "SELECT count(v), min(v), max(v) FROM m WHERE time >= {T}s + 1m AND time < {T}s + 2d - 1m"
                ),
                json!([[60, all - 24, 12, all - 13]]),
            ),
        ] {
            assert!(rows(&reader, &query).await == expected, "{query}");
        }
        seal(&world).await;
    }
}

#[tokio::test]
async fn a_limit_a_named_device_and_rollups_each_spare_reading_the_rest() {
    let (world, reader) = filled().await;
    let by_host = world.gateway("ann", json!({"device_tags": ["host"]})).await;
    for host in ["pi", "nas"] {
        by_host
            .write_lines(String::from_iter((0..3_000).map(|n| format!("cpu,host={host} v={n} {}\n", T + n))))
            .await
            .is(204);
    }
    seal(&world).await;
    let read = async |query: &str| measured(&world, &reader, query).await.1;
    let all = read("SELECT median(v) FROM m WHERE device =~ /d/").await;
    for query in [
        "SELECT mean(v) FROM m GROUP BY time(1h) fill(none)",
        "SELECT max(v) FROM m",
        "SELECT * FROM m GROUP BY * ORDER BY time DESC LIMIT 1",
        "SHOW SERIES",
    ] {
        assert!(read(query).await < all / 3, "{query}");
    }
    assert!(read("SELECT v FROM m ORDER BY time DESC LIMIT 5").await < all * 3 / 4);
    let [one, both] = [
        read("SELECT v FROM cpu WHERE host =~ /^pi$/ AND device = ''").await,
        read("SELECT v FROM cpu WHERE device = ''").await,
    ];
    assert!(one < both * 3 / 4 && both < all, "{one} {both} {all}");
}
