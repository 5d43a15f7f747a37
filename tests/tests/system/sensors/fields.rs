//! Asking for some fields, for the latest reading before a time, and for a range by date or from now.

use evenkeel_series::Fields;
use evenkeel_tests::{DAY, World, at_second, reading};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::sensors::ingest::with_device;
use crate::sensors::sealing::{HOUR, seal};

/// Reports `v` every second, and its battery and its door now and then.
async fn with_rare_fields() -> World {
    let world = with_device().await;
    world.store("d", (0..3_000).map(|n| reading(n, n))).await;
    let rare = |time, values| json!({"time": at_second(time), "values": values});
    let readings = [
        rare(5, json!({"battery": 90, "v": 0.5})),
        rare(5, json!({"battery": 90, "v": 1.5})),
        rare(1_000, json!({"door": "open"})),
        rare(2_000, json!({"battery": 80, "door": "shut"})),
    ];
    world.store("d", readings).await;
    world
}

#[tokio::test]
async fn only_the_named_fields_come_back_and_only_readings_that_have_one() {
    let world = with_rare_fields().await;
    let values = async |query: &str| {
        let readings = world.all(&format!("/v1/devices/d/readings?{query}")).await;
        Value::from_iter(readings.into_iter().map(|mut reading| reading["values"].take()))
    };
    for _ in ["from DynamoDB", "sealed"] {
        let (old, new) = (json!({"battery": 90}), json!({"battery": 80}));
        assert_eq!(values("field=battery&limit=1").await, json!([old, old, new]));
        assert_eq!(
            values("field=door&field=battery&order=desc&limit=2").await,
            json!([{"battery": 80, "door": "shut"}, {"door": "open"}, old, old])
        );
        assert_eq!(values("field=Battery").await, json!([]));
        assert_eq!(world.get("/v1/devices/d/latest?field=battery").await.is(200)["values"], new);
        world
            .get("/v1/devices/d/latest?field=door&to=1970-01-01T00:16:40Z")
            .await
            .refuses(404, "no such reading");

        for (every, buckets) in [("1d", 1), ("15m", 2), ("7m", 2)] {
            let found =
                world.all(&format!("/v1/devices/d/summary?every={every}&field=battery&field=door")).await;
            assert!(found.iter().all(|bucket| bucket["fields"].as_object().unwrap().len() == 1));
            let sum = found.iter().map(|bucket| bucket["fields"]["battery"]["sum"].as_i64().unwrap()).sum();
            assert_eq!((found.len(), sum), (buckets, 260_i64), "{every}");
        }
        seal(&world).await;
    }
    let cursor = world.get("/v1/devices/d/readings?limit=1&field=battery").await.is(200)["next"].take();
    let other_field = format!("/v1/devices/d/readings?field=door&cursor={}", cursor.as_str().unwrap());
    world.get(&other_field).await.refuses(400, "cursor");
}

#[tokio::test]
async fn a_search_that_runs_out_of_time_never_says_that_there_is_nothing() {
    let world = with_rare_fields().await;
    let iot = world.stack.instance("api").iot().clone();
    let device = iot.devices.get(&"d".parse().unwrap()).await.unwrap();
    let mut query = evenkeel_query::Query::new(&iot.store.reader, device.placement(), Instant::now());
    query.plan.fields = Fields::from_iter(["door"]);
    let refusal = query.latest().await.unwrap_err().to_string();
    assert!(refusal.contains("give to=1970-01-01T00:49:59.000000001Z"), "{refusal}");
}

#[tokio::test]
async fn latest_is_the_last_reading_of_a_page_up_to_the_same_time() {
    let world = with_device().await;
    world.store("d", (0..5).map(|n| reading(world.now() - HOUR, n)).collect::<Vec<_>>()).await;
    let earlier = world.now() - HOUR / 2;
    world.store("d", (5..10).map(|n| reading(earlier, n)).chain([reading(world.now() + HOUR, 10)])).await;
    let latest = async |query| {
        world.get(&format!("/v1/devices/d/latest?{query}")).await.is(200)["values"]["v"].as_i64()
    };
    assert_eq!(latest("").await, Some(10));
    assert_eq!(latest("to=now").await, world.numbers("d", "to=now").await.last().copied());
    assert_eq!(latest("to=now-45m").await, Some(4));
}

#[tokio::test]
async fn a_cursor_pins_now_and_a_date_is_midnight_in_the_zone() {
    let world = with_device().await;
    // It is just after noon on 1 June.
    world.store("d", (-16..=2).map(|hours| reading(1_780_315_200 + hours * 3_600, hours))).await;
    for (query, first) in [("", -12), ("&timezone=Europe/Berlin", -14), ("&timezone=Etc/GMT+4", -8)] {
        assert_eq!(
            world.numbers("d", &format!("from=2026-06-01&to=now+90m{query}")).await,
            Vec::from_iter(first..=1)
        );
    }

    for view in ["readings", "summary"] {
        let path = format!("/v1/devices/d/{view}?from=now-150m&to=now&limit=1");
        let (all, mut first) = (world.all(&path).await, world.get(&path).await.is(200));
        world.advance(DAY);
        assert_eq!(world.pages_from(&path, first["next"].clone()).await.concat(), all[1..]);
        assert!(all.len() >= 3 && world.all(&path).await.is_empty());
        world.shift(-jiff::SignedDuration::from_hours(24));

        let cursor = first["next"].take().as_str().unwrap().to_owned();
        for damaged in [cursor.split('.').next().unwrap(), &cursor[..cursor.len() - 1]] {
            world.get(&format!("{path}&cursor={damaged}")).await.refuses(400, "cursor");
        }
    }
    world.get("/v1/devices/d/summary?timezone=Europe/Berln").await.refuses(400, "timezone");
}

#[tokio::test]
async fn latest_finds_nothing_before_from() {
    let world = with_device().await;
    world.store("d", [reading(world.now() - 5 * DAY, 1)]).await;
    for _ in ["from DynamoDB", "sealed"] {
        world.get("/v1/devices/d/latest?from=now-1h").await.refuses(404, "no such reading");
        world.get("/v1/devices/d/latest?from=now-1h&field=v").await.refuses(404, "no such reading");
        assert_eq!(world.get("/v1/devices/d/latest?from=now-6d").await.is(200)["values"]["v"], 1);
        seal(&world).await;
    }
    world.get("/v1/devices/d/latest?from=now&to=now-1h").await.refuses(400, "from");
}
