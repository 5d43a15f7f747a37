//! Particular questions, with their right answers.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use evenkeel_tests::{Client, DAY, MINUTE, World, heavy_reading, reading};
use serde_json::{Value, json};

use crate::sensors::sealing::{count, seal};

/// 2026-03-01T00:00:00Z.
const T: i64 = 1_772_323_200;

async fn started() -> (World, Client) {
    let world = World::new().await;
    let gateway = world.gateway("ann", json!({})).await;
    (world, gateway)
}

/// One statistic of `v` in each of the fleet's buckets.
async fn each(world: &World, stat: &str, query: &str) -> Value {
    let items = world.all(&format!("/v1/users/ann/summary?stat={stat}&{query}")).await;
    items.into_iter().map(|mut item| item["fields"]["v"][stat].take()).collect()
}

#[tokio::test]
async fn a_meter_s_increase_counts_the_night_and_survives_a_reset() {
    let (world, gateway) = started().await;
    let points = [(10, 100), (20, 108), (26, 109), (30, 114), (35, 0), (40, 3)];
    let readings = points.map(|(hour, kwh)| ["a", "b"].map(|meter| (meter, reading(T + hour * 3_600, kwh))));
    gateway.ingest("", readings.concat()).await.is(200);
    for _ in ["open", "sealed"] {
        assert_eq!(each(&world, "increase", "every=1d&tag=device:a").await, json!([8, 9]));
        assert_eq!(each(&world, "increase", "every=1d&by=&from=2026-03-02").await, json!([18]));
        seal(&world).await;
    }
}

#[tokio::test]
async fn a_value_holds_until_the_next_and_a_change_counts_for_31_days() {
    let world = World::new().await;
    world.register("d").await;
    let points = [(0, -20), (54, -10), (56, -10), (58, -10), (60, -20)];
    world.store("d", points.map(|(minute, celsius)| reading(T + minute * 60, celsius))).await;
    world.store("d", [reading(T + 3_600 + 31 * 86_400, -15), reading(T + 3_601 + 62 * 86_400, 7)]).await;
    for _ in ["open", "sealed"] {
        assert_eq!(each(&world, "time_mean", "to=2026-03-01T03:00:00Z").await, json!([-19.0, -20.0, -20.0]));
        assert_eq!(each(&world, "time_mean", "from=2026-03-31&to=2026-04-01&every=1d").await, json!([-20.0]));
        assert_eq!(each(&world, "increase", "from=2026-04-01&every=1d&limit=1").await, json!([5, 0]));
        seal(&world).await;
    }
}

#[tokio::test]
async fn the_last_value_holds_until_now_and_no_further() {
    let world = World::new().await;
    world.register("d").await;
    let points = [("10:00", 0), ("11:00", 10), ("18:00", 1_000)];
    world.store("d", points.map(|(time, value)| reading(format!("2026-06-01T{time}:00Z"), value))).await;
    let means = each(&world, "time_mean", "every=1d&to=2026-06-04").await;
    assert!(
        means.as_array().unwrap().len() == 1 && (5.0..5.2).contains(&means[0].as_f64().unwrap()),
        "{means}"
    );
}

#[tokio::test]
async fn a_state_is_of_the_last_day_for_a_device_and_of_the_last_hour_for_a_user() {
    let world = World::new().await;
    world.register("d").await;
    let ages = [("old", 25 * 60), ("today", 61), ("recent", 59), ("ahead", -5)];
    let at = |minutes: i64| world.now() - jiff::SignedDuration::from_mins(minutes);
    world.store("d", ages.map(|(name, minutes)| json!({"time": at(minutes), "values": {name: "on"}}))).await;
    for (path, expected) in [
        ("devices/d/state", &["recent", "today"][..]),
        ("users/ann/state", &["recent"]),
        ("users/ann/state?to=now-30m", &["recent", "today"]),
        ("users/ann/state?from=now-1h", &["ahead", "recent"]),
    ] {
        let items = world.all(&format!("/v1/{path}")).await;
        assert_eq!(Vec::from_iter(items[0]["fields"].as_object().unwrap().keys()), expected, "{path}");
    }
}

#[tokio::test]
async fn a_sealed_fleet_takes_one_request_for_each_group_and_day_and_none_for_each_device() {
    let (world, gateway) = started().await;
    for day in 0..4 {
        let lines = (0..96 * 70)
            .map(|n| format!("m,device=d{:02} v={n} {}\n", n % 70, T + day * 86_400 + n / 70 * 900));
        gateway.write_lines(String::from_iter(lines)).await.is(204);
    }
    seal(&world).await;
    let rollups =
        world.objects("archive").iter().map(|it| it.metadata().unwrap().len() as usize).max().unwrap();
    for (query, items, gets) in [
        (
            "summary?every=1d&timezone=Europe/Berlin&by=&stat=increase&stat=time_mean&stat=stddev&to=2026-03-06",
            5,
            8,
        ),
        ("state?from=2026-03-01T00:00:07Z", 70, 8),
        // The look back ends with the day before.
        ("summary?every=1d&by=&stat=increase&from=2026-03-04", 1, 4),
        // The second page leaves out the group that the first has finished.
        ("summary?every=1d&from=2026-03-04&limit=35", 70, 3),
    ] {
        world.tap.take();
        assert_eq!(world.all(&format!("/v1/users/ann/{query}")).await.len(), items, "{query}");
        let calls = world.tap.take();
        assert_eq!(count(&calls, "GetObject", ""), gets, "{query}");
        assert!(calls.iter().all(|call| call.operation != "GetObject" || call.amount < rollups), "{query}");
        assert!(
            calls.len() - gets <= 25 && count(&calls, "BatchGetItem", "") == 0,
            "{query}: {}",
            calls.len()
        );
    }
}

#[tokio::test]
async fn a_lane_of_several_steps_fetches_each_day_once() {
    let (world, gateway) = started().await;
    gateway.ingest("", [("a", reading(T, 0)), ("b", reading(T, 0))]).await.is(200);
    for device in ["a", "b"] {
        world
            .store(device, (1..30).map(|day| json!({"time": T + day * 86_400, "values": {"other": 1}})))
            .await;
    }
    seal(&world).await;
    world.tap.take();
    // A page of two items starts with a few days, and takes more as they turn out to be empty.
    assert_eq!(each(&world, "count", "every=1d&field=v&limit=2").await, json!([1, 1]));
    assert_eq!(count(&world.tap.take(), "GetObject", ""), 30);
}

#[tokio::test]
async fn a_later_page_of_a_large_fleet_looks_back_only_for_devices_near_its_own() {
    let world = World::new().await;
    for device in (0..150).map(|n| format!("d{n:03}")) {
        world.register(&device).await;
        world.store(&device, [reading(T, 1)]).await;
    }
    let path = "/v1/users/ann/summary?stat=time_mean&every=1d&from=2026-03-02&to=2026-03-09";
    let cursor = world.get(&format!("{path}&limit=110")).await.is(200)["next"].take();
    world.tap.take();
    assert_eq!(world.page(&format!("{path}&limit=5"), &cursor).await["items"][0]["tags"]["device"], "d110");
    let confirmed = count(&world.tap.take(), "BatchGetItem", "");
    assert!(confirmed < 110, "{confirmed} lanes were read");
}

#[tokio::test]
async fn a_later_page_leaves_out_a_device_that_has_moved_or_been_deleted_since_the_first() {
    for view in ["summary?every=1d&", "state?from=0&", "readings?", "readings?order=group&"] {
        let (world, gateway) = started().await;
        world.register("e").await;
        gateway.ingest("", ["a", "b", "c", "d", "e"].map(|device| (device, reading(T, 1)))).await.is(200);
        let path = format!("/v1/users/ann/{view}limit=1");
        let mut first = world.get(&path).await.is(200);
        let cursor = first["next"].take();
        // So that every instance of the API has listed the fleet.
        for _ in 0..4 {
            world.page(&path, &cursor).await;
        }
        world.patch_device("b", json!({"owner": "bob"})).await.is(200);
        world.patch_device("e", json!({"owner": "bob"})).await.is(200);
        world.delete("/v1/devices/c").await.is(202);
        let rest = world.pages_from(&path, cursor).await.concat();
        let device = |it: &Value| it.get("device").unwrap_or(&it["tags"]["device"]).to_string();
        let mut kept = vec![r#""a""#, r#""d""#];
        kept.retain(|id| *id != device(&first["items"][0]));
        let mut found = Vec::from_iter(rest.iter().map(device));
        found.sort();
        assert_eq!(found, kept, "{view}");
        assert_eq!(world.all(&format!("/v1/users/bob/{view}limit=9")).await.len(), 2, "{view}");
        assert_eq!(world.all(&format!("{path}&tag=device:b")).await.len(), 0, "{view}");
    }
}

#[tokio::test]
async fn what_cannot_be_answered_is_refused_by_name() {
    let (world, gateway) = started().await;
    gateway.ingest("", [("d", reading(T, 1))]).await.is(200);
    let many = String::from_iter((0..21).map(|n| format!("stat=p{n}&")));
    for (query, words) in [
        ("stat=median", "stat: must be"),
        (&many, "stat: at most 20"),
        ("fill=0&from=0", "fill: must be"),
        ("fill=null", "from: fill needs it"),
        ("fill=null&from=now-2d&every=1s", "over 100000 buckets"),
    ] {
        world.get(&format!("/v1/users/ann/summary?{query}")).await.refuses(400, words);
    }
    let cursor =
        world.get("/v1/users/ann/summary?fill=null&from=now-1d&limit=1&every=1y&to=2028-01-01").await.is(200)
            ["next"]
            .take();
    for other in [
        "users/bob/summary?fill=null",
        "users/ann/summary?fill=linear",
        "users/ann/summary?fill=null&stat=max",
    ] {
        world
            .get(&format!(
                "/v1/{other}&from=now-1d&every=1y&to=2028-01-01&cursor={}",
                cursor.as_str().unwrap()
            ))
            .await
            .refuses(400, "cursor");
    }
}

#[tokio::test]
async fn a_state_of_long_texts_comes_in_pages_under_4_mb() {
    let (world, gateway) = started().await;
    for part in [0..150, 150..300] {
        let lines = part.map(|n| format!("m,device=d,id={n} note=\"{}\" {T}\n", "x".repeat(15_000)));
        gateway.write_lines(String::from_iter(lines)).await.is(204);
    }
    let pages = world.pages("/v1/users/ann/state?from=0&limit=1000").await;
    assert_eq!((pages.len(), pages.concat().len()), (2, 300));
    assert!(json!(pages[0]).to_string().len() < 4_000_000);
}

#[tokio::test]
async fn more_series_than_are_kept_in_memory_add_up() {
    const SERIES: i64 = 10_500;
    let (world, gateway) = started().await;
    for round in 0..2 {
        let lines =
            (0..SERIES).map(|id| format!("m,device=d,id={id} v={round} {}\n", T + round * SERIES + id));
        gateway.write_lines(String::from_iter(lines)).await.is(204);
    }
    let items =
        world.all("/v1/users/ann/summary?every=1d&by=&stat=count&stat=sum&stat=first&stat=last").await;
    assert_eq!(items[0]["fields"]["m.v"], json!({"count": 2 * SERIES, "sum": SERIES, "first": 0, "last": 1}));
    let items = world.all("/v1/users/ann/summary?every=1d&by=&stat=increase").await;
    assert_eq!(items[0]["fields"]["m.v"], json!({"increase": SERIES}));
}

#[tokio::test]
async fn the_device_list_finds_silent_devices_by_the_tags_of_their_lines() {
    let world = World::new().await;
    let gateway = world.gateway("ann", json!({"device_tags": ["host"]})).await;
    let now = world.now().as_second();
    // Each has several series at its latest instant, and one has moved to another site.
    let lines = (0..24).map(|n| format!("m,host=h{},site=s0,disk={} v=1 {}\n", n % 4, n / 4, now - 60));
    gateway.write_lines(String::from_iter(lines) + &format!("m,host=h3,site=s1 v=1 {now}")).await.is(204);
    world.patch_device("h2", json!({"tags": {"site": "s2"}})).await.is(200);
    world.advance(20 * MINUTE);
    for _ in ["open", "sealed"] {
        let mut cases = vec![
            ("site:s0".to_owned(), &["h0", "h1"][..]),
            ("site:s1".into(), &["h3"]),
            ("host:h1&tag=site:s0".into(), &["h1"]),
            ("disk:0&tag=disk:1".into(), &[]),
        ];
        cases.extend((0..6).map(|disk| (format!("disk:{disk}&tag=site:s2"), &["h2"][..])));
        for (tag, expected) in cases {
            assert_eq!(
                world.column(&format!("/v1/users/ann/devices?silent_for=10m&tag={tag}"), "id").await,
                expected,
                "{tag}"
            );
        }
        world.advance(DAY);
        seal(&world).await;
    }
}

#[tokio::test]
async fn a_large_object_s_footer_is_fetched_once_and_its_loss_is_still_noticed() {
    let world = World::with(|options| options.api_instances = 1).await;
    world.register("d").await;
    world.store("d", (0..1_000).map(|n| heavy_reading(T + n, n))).await;
    seal(&world).await;
    let path = format!("/v1/devices/d/summary?every=1s&to={}", T + 5);
    for gets in [2, 1] {
        world.tap.take();
        assert_eq!((world.all(&path).await.len(), count(&world.tap.take(), "GetObject", "")), (5, gets));
    }
    std::fs::remove_file(&world.objects("archive")[0]).unwrap();
    world.get(&path).await.refuses(500, "missing");
}

/// That is all that release two reads, and it serves pages too while a deploy runs.
#[tokio::test]
async fn a_cursor_between_two_buckets_names_no_row() {
    let world = World::new().await;
    world.register("d").await;
    world.store("d", [reading(T, 1), reading(T + 3_600, 2)]).await;
    let page = world.get("/v1/devices/d/summary?limit=1").await.is(200);
    let cursor = URL_SAFE_NO_PAD.decode(page["next"].as_str().unwrap()).unwrap();
    assert!(cursor.ends_with(br#""open":null}"#), "{}", String::from_utf8_lossy(&cursor));
}
