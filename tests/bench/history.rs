//! Summaries and long reads, from rollups and from readings.

use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_functions::Job;
use serde_json::{Value, json};

use crate::meter::S3Requests;
use crate::rig::{DAY_MILLIS, Rig, median, now_millis, real_values};
use crate::server::{Kind, Server};

const READINGS: i64 = 300_000;
const ROUNDS: usize = 41;

/// The readings that an hourly summary counts.
fn counted(kind: Kind, answer: &str) -> i64 {
    let answer: Value = serde_json::from_str(answer).unwrap();
    let (list, count) = match kind {
        Kind::Evenkeel => (&answer["items"], "/fields/value/count"),
        Kind::InfluxDb => (&answer["results"][0]["series"][0]["values"], "/1"),
        Kind::VictoriaMetrics => {
            let series = answer["data"]["result"].as_array().unwrap();
            (&series.iter().find(|it| it["metric"]["rollup"] == "count_over_time").unwrap()["values"], "/1")
        }
    };
    let number = |count: &Value| count.as_i64().or_else(|| count.as_str()?.parse().ok()).unwrap();
    list.as_array().unwrap().iter().map(|bucket| number(bucket.pointer(count).unwrap())).sum()
}

pub async fn summaries_beside_time_series_databases() {
    let from = (now_millis() / DAY_MILLIS - 6) * DAY_MILLIS;
    let to = from + 4 * DAY_MILLIS;
    let readings = |per_second: i64| {
        Vec::from_iter(
            (0..READINGS * per_second).map(|n| from + 1 + n * 1_000 / per_second).zip(real_values()),
        )
    };
    let sealed = Server::start(Kind::Evenkeel, &["--schedule-every", "2s", "--ttl-sweep", "off"]).await;
    let unsealed = Server::start(Kind::Evenkeel, &["--seal-after", "off", "--ttl-sweep", "off"]).await;
    let [influx, victoria] =
        [Server::start(Kind::InfluxDb, &[]).await, Server::start(Kind::VictoriaMetrics, &[]).await];
    sealed.write("dense", &readings(10)).await;
    for server in [&sealed, &unsealed, &influx, &victoria] {
        server.write("d", &readings(1)).await;
    }
    victoria.call("GET", "/internal/force_flush", String::new()).await;
    let is_sealed = async || {
        let lists = sealed.call("GET", "/_local/tables/ShardTable?type=list", String::new()).await;
        lists.matches(r#""totals""#).count() == 8
    };
    while !is_sealed().await {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    tokio::time::sleep(Duration::from_secs(5)).await;

    let ours = |device| format!("/v1/devices/{device}/summary?every=1h&from={from}&to={to}");
    let influx_query = |figures: &[&str]| {
        let figures = Vec::from_iter(figures.iter().map(|name| format!("{name}(value)"))).join(",");
        let range = format!("time >= {from}ms AND time < {to}ms");
        format!(
            "/query?db=bench&q=SELECT {figures} FROM sensor WHERE device='d' AND {range} GROUP BY time(1h) fill(none)"
        )
    };
    let functions =
        ["count", "min", "max", "avg", "sum", "first", "last"].map(|name| format!("\"{name}_over_time\""));
    let victoria_query = format!(
        "/api/v1/query_range?nocache=1&step=1h&start={}&end={}&query=aggr_over_time(({}), sensor_value[1h])",
        from / 1_000 + 3_600,
        to / 1_000,
        functions.join(",")
    );
    let mut cases = [
        (
            "InfluxDB, all seven figures",
            &influx,
            influx_query(&["count", "min", "max", "mean", "sum", "first", "last"]),
            1,
        ),
        ("InfluxDB, count, min, max and mean", &influx, influx_query(&["count", "min", "max", "mean"]), 1),
        ("VictoriaMetrics", &victoria, victoria_query, 1),
        ("evenkeel, sealed", &sealed, ours("d"), 1),
        ("evenkeel, sealed, ten times the readings", &sealed, ours("dense"), 10),
        ("evenkeel, not sealed", &unsealed, ours("d"), 1),
    ]
    .map(|case| (case, Vec::new()));
    // In turn, so that a machine whose speed drifts does not move the ratios.
    for _ in 0..ROUNDS {
        for ((name, server, path, times), milliseconds) in &mut cases {
            // One server's garbage collection is not to be counted against the next.
            tokio::time::sleep(Duration::from_millis(50)).await;
            let began = Instant::now();
            let answer = server.call("GET", path, String::new()).await;
            milliseconds.push(began.elapsed().as_secs_f64() * 1e3);
            assert_eq!(counted(server.kind, &answer), READINGS * *times, "{name}");
        }
    }
    let baseline = median(cases[0].1.clone());
    for ((name, ..), milliseconds) in cases {
        let time = median(milliseconds);
        println!("{name}: {time:.1} ms, {:.2} of the first", time / baseline);
    }
}

pub async fn ten_years() {
    const DAYS: i64 = 3_650;
    let s3_requests = Arc::new(S3Requests::default());
    let load = async |name, value| {
        let rig = Rig::with(|options| {
            options.set(name, value);
            options.layers.push(s3_requests.clone());
        })
        .await;
        let reading =
            |(day, value)| json!({"time": (15_000 + day) * 86_400 + 60, "values": {"value": value}});
        rig.register("d").await;
        rig.store("d", (0..DAYS).zip(real_values()).map(reading)).await;
        rig
    };
    let in_dynamodb = load("SEAL_AFTER", "off").await;
    let sealed = load("GRACE_PERIOD", "1s").await;
    tokio::time::sleep(Duration::from_secs(13)).await;
    while sealed.stack.run(Job::Compactor).await.unwrap() > 0 {}

    for (what, path, items) in [
        ("summarised by day", "summary?every=1d&limit=1000", DAYS),
        ("summarised by year", "summary?every=1y", 11),
        ("paged", "readings?limit=1000", DAYS),
    ] {
        let seconds = async |rig: &Rig| {
            let began = Instant::now();
            assert_eq!(rig.all(&format!("/v1/devices/d/{path}")).await.len() as i64, items);
            began.elapsed().as_secs_f64()
        };
        let (mut live, mut archived) = (Vec::new(), Vec::new());
        s3_requests.take();
        for _ in 0..7 {
            live.push(seconds(&in_dynamodb).await);
            archived.push(seconds(&sealed).await);
        }
        let (live, archived, usage) = (median(live), median(archived), s3_requests.take());
        println!(
            "{what}: {archived:.3} s sealed, with {} S3 requests; {live:.3} s from DynamoDB; ratio {:.2}",
            usage.values().sum::<usize>() / 7,
            archived / live,
        );
    }
    for rig in [in_dynamodb, sealed] {
        rig.stop().await;
    }
}
