use evenkeel_archive::{Reading, Value as Measured};
use evenkeel_tests::reading;
use jiff::Timestamp;
use serde_json::json;

use crate::archive::fill_archive;
use crate::ingest::with_device;

#[tokio::test]
async fn buckets_are_whole_aligned_and_drawn_from_both_tiers() {
    let world = with_device().await;
    world
        .store(
            "d",
            [
                reading(-1, 7),
                reading(0, 1),
                json!({"time": 10, "values": {"v": 2.5, "w": 1e308, "door": "open"}}),
            ],
        )
        .await;
    world.expire().await;
    world
        .store(
            "d",
            [reading(0, 1), json!({"time": 3_599, "values": {"v": -0.5, "w": 1e308}}), reading(3_600, true)],
        )
        .await;
    world.store("d", [reading(7_200, i64::MAX), reading(7_201, i64::MAX - 1)]).await;

    let expected = [
        json!({"time": "1969-12-31T23:00:00Z", "fields": {"v": {"count": 1, "min": 7, "max": 7, "mean": 7.0}}}),
        json!({"time": "1970-01-01T00:00:00Z", "fields": {
            "v": {"count": 3, "min": -0.5, "max": 2.5, "mean": 1.0},
            "w": {"count": 2, "min": 1e308, "max": 1e308, "mean": 1e308},
        }}),
        json!({"time": "1970-01-01T02:00:00Z", "fields": {"v": {"count": 2, "min": i64::MAX - 1, "max": i64::MAX, "mean": i64::MAX as f64}}}),
    ];
    assert_eq!(world.all("/v1/devices/d/summary").await, expected);
    assert_eq!(
        world.pages("/v1/devices/d/summary?limit=1").await,
        expected.clone().map(|bucket| vec![bucket])
    );
    assert_eq!(world.all("/v1/devices/d/summary?from=5&to=11&every=60m").await, expected[1..2]);
    assert_eq!(world.all("/v1/devices/d/summary?from=0&every=1d").await[0]["fields"]["v"]["count"], 5);
    for every in ["0s", "-1h", "1.5s", "1mo", "400d", "soon"] {
        world.get(&format!("/v1/devices/d/summary?every={every}")).await.refuses(400, "every");
    }
}

#[tokio::test]
async fn a_bucket_larger_than_the_work_budget_arrives_whole_on_a_later_page() {
    let world = with_device().await;
    let reading = |n| {
        Reading::new(
            Timestamp::from_millisecond(n).unwrap(),
            [("v", Measured::Integer(n))].into_iter().collect(),
        )
    };
    fill_archive(&world, (0..110_001).map(reading).collect()).await;
    let pages = world.pages("/v1/devices/d/summary").await;
    let figures = json!({"count": 110_001, "min": 0, "max": 110_000, "mean": 55_000.0});
    assert_eq!(pages, [vec![], vec![json!({"time": "1970-01-01T00:00:00Z", "fields": {"v": figures}})]]);
}
