use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use evenkeel_formats::Batch;
use evenkeel_query::{Fleet, FleetQuery, Plan, Subject, Summarising, Summary, parse_calendar};
use evenkeel_series::{Mode, Reading, Rollup, Value as Measured};
use evenkeel_table::{Page, PageRequest};
use evenkeel_tests::{DAY, World, at_second, reading};
use futures::{StreamExt, stream};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::sensors::ingest::with_device;
use crate::sensors::sealing::{count, seal};

#[tokio::test]
async fn buckets_are_whole_aligned_and_drawn_from_both_tiers() {
    let world = with_device().await;
    world
        .store(
            "d",
            [
                reading(-1, 7),
                reading(0, 1),
                json!({"time": at_second(10), "values": {"v": 2.5, "w": 1e308, "door": "open"}}),
            ],
        )
        .await;
    world.move_to_s3().await;
    world
        .store(
            "d",
            [
                reading(0, 1),
                json!({"time": at_second(3_599), "values": {"v": -0.5, "w": 1e308}}),
                reading(3_600, true),
            ],
        )
        .await;
    world.store("d", [reading(7_200, i64::MAX), reading(7_201, i64::MAX - 1)]).await;

    let (big, bigger) = (i64::MAX - 1, i64::MAX);
    let expected = [
        json!({"time": "1969-12-31T23:00:00Z", "tags": {}, "fields": {
            "v": {"count": 1, "min": 7, "max": 7, "mean": 7.0, "sum": 7, "first": 7, "last": 7},
        }}),
        json!({"time": "1970-01-01T00:00:00Z", "tags": {}, "fields": {
            "v": {"count": 3, "min": -0.5, "max": 2.5, "mean": 1.0, "sum": 3.0, "first": 1, "last": -0.5},
            "w": {"count": 2, "min": 1e308, "max": 1e308, "mean": 1e308, "sum": null, "first": 1e308, "last": 1e308},
        }}),
        json!({"time": "1970-01-01T02:00:00Z", "tags": {}, "fields": {
            "v": {"count": 2, "min": big, "max": bigger, "mean": big as f64, "sum": 2.0 * big as f64, "first": bigger, "last": big},
        }}),
    ];
    assert_eq!(world.all("/v1/devices/d/summary").await, expected);
    assert_eq!(
        world.pages("/v1/devices/d/summary?limit=1").await,
        expected.clone().map(|bucket| vec![bucket])
    );
    assert_eq!(
        world.all("/v1/devices/d/summary?from=1970-01-01T00:00:05Z&to=1970-01-01T00:00:11Z&every=60m").await,
        expected[1..2]
    );
    assert_eq!(world.all("/v1/devices/d/summary?from=0&every=1d").await[0]["fields"]["v"]["count"], 5);
    for every in ["0s", "-1h", "1.5s", "13mo", "2y", "1mo1d", "-1mo", "400d", "soon"] {
        world.get(&format!("/v1/devices/d/summary?every={every}")).await.refuses(400, "every");
    }
}

#[tokio::test]
async fn a_small_value_between_two_large_ones_counts() {
    let world = with_device().await;
    world.store("d", [reading(0, 1e16), reading(1, 1), reading(2, -1e16)]).await;
    for _ in ["from readings", "from the rollup"] {
        assert_eq!(world.all("/v1/devices/d/summary?every=1d").await[0]["fields"]["v"]["mean"], 1.0 / 3.0);
        seal(&world).await;
    }
}

/// The start of a second's bucket, in the plainest way. In a zone, `every` is one of [`IN_A_ZONE`].
pub fn plain_start(second: i64, every: &str, zone: Option<&TimeZone>) -> i64 {
    let Some(zone) = zone else {
        let length: i64 = every.trim_end_matches('s').parse().unwrap();
        return second.div_euclid(length) * length;
    };
    let local = Timestamp::from_second(second).unwrap().to_zoned_datetime(zone.clone());
    let first = match every {
        "1h" => return second - i64::from(local.minute()) * 60 - i64::from(local.second()),
        "1d" => local.date(),
        "1w" => local.date() - local.weekday().to_monday_zero_offset().days(),
        "1mo" => local.date().first_of_month(),
        _ => local.date().first_of_year(),
    };
    first.to_zoned_datetime(zone.clone()).unwrap().timestamp().as_second()
}

fn plain_summary(
    points: &BTreeSet<(i64, i64)>,
    start_of: impl Fn(i64) -> i64,
    from: i64,
    to: i64,
) -> Vec<Value> {
    let mut buckets = BTreeMap::<i64, Vec<i64>>::new();
    for (second, value) in points {
        buckets.entry(start_of(*second)).or_default().push(*value);
    }
    let bucket = |(start, all): (i64, Vec<i64>)| {
        let (count, sum) = (all.len(), all.iter().sum::<i64>());
        json!({"time": Timestamp::from_second(start).unwrap(), "tags": {}, "fields": {"v": {
            "count": count, "min": all.iter().min(), "max": all.iter().max(), "mean": sum as f64 / count as f64,
            "sum": sum, "first": all[0], "last": all[count - 1],
        }}})
    };
    buckets.into_iter().filter(|(start, _)| (start_of(from)..to).contains(start)).map(bucket).collect()
}

const FROM_THE_EPOCH: [&str; 7] = ["420s", "900s", "3600s", "18000s", "86400s", "100000s", "259200s"];
const IN_A_ZONE: [&str; 5] = ["1h", "1d", "1w", "1mo", "1y"];
/// Monrovia was 44 and a half minutes behind in 1970, so no rollup fits its days.
const ZONES: [&str; 6] = [
    "Europe/Berlin",
    "America/St_Johns",
    "Asia/Kathmandu",
    "Australia/Adelaide",
    "America/Santiago",
    "Africa/Monrovia",
];
/// Days since the epoch. After 1970 begins, clocks change in the north and the south, in spring and in autumn.
const FIRST_DAYS: [i64; 3] = [-4, 20_175, 20_386];

#[tokio::test]
async fn rollups_and_readings_give_the_same_answer_as_a_plain_computation() {
    let (world, mut random, mut points) = (with_device().await, StdRng::seed_from_u64(1), BTreeSet::new());
    for round in 0..12 {
        let first_day = FIRST_DAYS[round / 4];
        // Some days are large enough for quarter hours, some are not, and a late batch opens one again.
        for _ in 0..3 {
            let (day, count) =
                (first_day + random.random_range(0..10), *[3, 650].choose(&mut random).unwrap());
            let seconds = (0..count)
                .map(|_| day * 86_400 + random.random_range(0..864) * 100 + random.random_range(-1..=0));
            let mut batch = Vec::from_iter(seconds.map(|second: i64| (second, second * 7 % 101)));
            batch.extend(points.iter().skip(random.random_range(0..=points.len())).take(5));
            world.store("d", batch.iter().map(|(second, value)| reading(second, value))).await;
            points.extend(batch);
        }
        if round % 3 != 2 {
            seal(&world).await;
        }
        let zoned =
            [IN_A_ZONE; 2].concat().into_iter().map(|every| (every, ZONES.choose(&mut random).copied()));
        for (every, name) in Vec::from_iter(zoned.chain(FROM_THE_EPOCH.map(|every| (every, None)))) {
            let from = first_day * 86_400 + random.random_range(-86_400..5 * 86_400);
            let is_short = ["420s", "900s", "3600s", "1h"].contains(&every);
            let limit = if is_short { random.random_range(30..200) } else { random.random_range(1..6) };
            let (to, zone) =
                (from + random.random_range(1..12 * 86_400), name.map(|it| TimeZone::get(it).unwrap()));
            let query = format!(
                "every={every}&timezone={}&from={}&to={}&limit={limit}",
                name.unwrap_or(""),
                at_second(from),
                at_second(to)
            );
            let pages = world.pages(&format!("/v1/devices/d/summary?{query}")).await;
            let expected =
                plain_summary(&points, |second| plain_start(second, every, zone.as_ref()), from, to);
            assert_eq!(pages.concat(), expected, "{query}");
            assert!(pages[..pages.len() - 1].iter().all(|page| page.len() == limit));
        }
    }
}

#[tokio::test]
async fn sealed_days_are_summarised_without_reading_their_readings() {
    let world = with_device().await;
    world.store("d", (0..5_000).map(|n| reading(n * 50, n))).await;
    seal(&world).await;
    let bytes = world.objects("archive")[0].metadata().unwrap().len() as usize;
    for (every, gets) in [("1d", 0), ("1y", 0), ("15m", 3), ("7h", 3), ("1d&timezone=Asia/Kolkata", 3)] {
        world.tap.take();
        let buckets = world
            .all(&format!("/v1/devices/d/summary?from=0&to=1970-01-04T00:00:00Z&every={every}&limit=1000"))
            .await;
        assert_eq!(buckets.iter().map(|it| it["fields"]["v"]["count"].as_u64().unwrap()).sum::<u64>(), 5_000);
        let calls =
            Vec::from_iter(world.tap.take().into_iter().filter(|call| call.resource.starts_with("Archive")));
        assert_eq!((calls.len(), count(&calls, "GetObject", "")), (gets, gets), "{every}");
        assert!(calls.iter().all(|call| call.amount < bytes / 2), "{calls:?} of {bytes}");
    }
}

#[tokio::test]
async fn many_days_are_read_side_by_side_and_each_once() {
    // Runs of days with gaps between them. The first reading's record stands in for each of the others.
    let (world, days) = (with_device().await, Vec::from_iter((0..2_400).filter(|day| day % 700 < 450)));
    world.store("d", [reading(0, 1)]).await;
    seal(&world).await;
    let record =
        world.items("ShardTable").await.into_iter().find(|item| item["type"]["S"] == "list").unwrap();
    let date = |day: &i64| (jiff::civil::date(1970, 1, 1) + day.days()).to_string();
    let copy = |day| {
        let mut copy: Value =
            serde_json::from_str(&record.to_string().replace("1970-01-01", &date(day))).unwrap();
        let own = Reading::new(at_second(day * 86_400), [("v", Measured::Integer(1))].into_iter().collect());
        copy["totals"]["B"] =
            STANDARD.encode(Rollup::default().with(&[own]).unwrap().totals_to_bytes().unwrap()).into();
        copy
    };
    stream::iter(&days).for_each_concurrent(8, |day| world.forge(copy(day))).await;

    for (query, first, end) in [("", 0, 2_400), ("&from=1970-01-11&to=1975-06-24", 10, 2_000)] {
        let times = world.column(&format!("/v1/devices/d/summary?every=1d&limit=1000{query}"), "time").await;
        let expected =
            days.iter().filter(|day| (first..end).contains(*day)).map(|day| date(day) + "T00:00:00Z");
        assert_eq!(times, Vec::from_iter(expected));
    }
    // Backwards, a read passes over all the days that are deleted.
    crate::sensors::deletion::delete(&world, 86_400, 2_400 * 86_400).await;
    assert_eq!(world.numbers("d", "order=desc").await, [1]);
}

/// Stores more than one chunk of readings, so that a page whose time is up ends inside the bucket.
async fn one_large_bucket(fields: usize, readings: i64) -> World {
    let world = with_device().await;
    let names = Vec::from_iter((0..fields).map(|field| format!("field-{field}")));
    let reading = |n: i64| {
        let values = names.iter().map(|name| (name.as_str(), Measured::Integer(n)));
        Reading::new(Timestamp::from_second(n).unwrap(), values.collect())
    };
    let (iot, all) = (world.stack.instance("api").iot().clone(), Vec::from_iter((0..readings).map(reading)));
    for batch in all.chunks(4_000) {
        let (device, batch) = (
            iot.devices.get(&"d".parse().unwrap()).await.unwrap(),
            Batch::new(batch.to_vec(), world.now(), false),
        );
        iot.ingest.device(&device, batch.unwrap(), Mode::Add, Instant::now() + DAY / 1_440).await.unwrap();
    }
    world
}

/// A page of the daily summary of `d`, whose time is up at once.
pub async fn hurried_page(world: &World, page: PageRequest) -> Page<Summary> {
    let iot = world.stack.instance("api").iot().clone();
    let device = iot.devices.get(&"d".parse().unwrap()).await.unwrap();
    let (fleet, plan) = (Fleet::One(Subject::from(device.placement()).into()), Plan::default());
    let query =
        FleetQuery { reader: &iot.store.reader, fleet, plan, now: world.now(), deadline: Instant::now() };
    query.summary(&Summarising::new(parse_calendar("1d", None).unwrap()), &page).await.unwrap()
}

pub async fn cursor_inside_the_first_day(world: &World) -> Value {
    let first = hurried_page(world, PageRequest::first(10)).await;
    assert_eq!(first.items, []);
    json!(first.next)
}

#[tokio::test]
async fn a_bucket_that_outlasts_a_page_arrives_whole_however_many_fields_it_has() {
    for (fields, readings) in [(1, 10_001), (300, 1_300)] {
        let world = one_large_bucket(fields, readings).await;
        let cursor = cursor_inside_the_first_day(&world).await;

        let last = readings - 1;
        let figures = json!({"count": readings, "min": 0, "max": last, "mean": last as f64 / 2.0,
                             "sum": last * readings / 2, "first": 0, "last": last});
        // The second time, the day has been sealed since the first page, and parked figures have expired.
        for _ in 0..2 {
            let rest = world.pages_from("/v1/devices/d/summary?every=1d", cursor.clone()).await.concat();
            let found = rest[0]["fields"].as_object().unwrap();
            assert!(rest.len() == 1 && found.len() == fields && found.values().all(|it| *it == figures));
            world.advance(DAY);
            seal(&world).await;
        }
    }
}

#[tokio::test]
async fn weeks_start_on_monday_without_a_zone_too() {
    let world = with_device().await;
    let days = ["2026-03-01", "2026-03-02", "2026-03-05", "2026-03-08"];
    world.store("d", days.map(|day| reading(format!("{day}T12:00:00Z"), 1))).await;
    for every in ["1w", "7d", "1w&timezone=UTC"] {
        let starts = world.column(&format!("/v1/devices/d/summary?every={every}&limit=1"), "time").await;
        assert_eq!(starts, ["2026-02-23T00:00:00Z", "2026-03-02T00:00:00Z"], "{every}");
    }
}
