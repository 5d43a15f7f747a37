//! Random fleets, and random questions about them.

use evenkeel_tests::{Client, DAY, World, at_second};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::plain::{Ask, Fleet, Tags};

/// 2026-06-01, when the devices are registered. Their readings lie within 45 days of it.
const DAY_0: i64 = 1_780_272_000;
const DEVICES: [&str; 7] =
    ["alone", "gathered", "imported-1", "imported-2", "member-1", "member-2", "sealed-dense"];
const STATS: [&str; 13] = [
    "count",
    "min",
    "max",
    "mean",
    "sum",
    "first",
    "last",
    "increase",
    "time_mean",
    "stddev",
    "p0",
    "p50",
    "p99.9",
];

pub struct Site {
    pub world: World,
    pub gateway: Client,
    pub fleet: Fleet,
}

impl Site {
    /// Its devices are stored in every way that there is, and some change their group among their readings.
    pub async fn new(random: &mut StdRng) -> Self {
        let world = World::new().await;
        let gateway = world.gateway("ann", json!({})).await;
        for device in ["alone", "gathered", "sealed-dense"] {
            world.register(device).await;
        }
        world.send("POST", "/v1/users/ann/devices", r#"{"ids": ["imported-1", "imported-2"]}"#).await.is(200);
        let first = ["gathered", "member-1", "member-2"]
            .map(|device| (device, json!({"time": DAY_0 - 999 * 86_400, "values": {"x": 0}})));
        gateway.ingest("", first).await.is(200);
        let mut fleet = Fleet::default();
        for device in DEVICES {
            let tags = Tags::from_iter(
                ["north", "south"]
                    .choose(random)
                    .filter(|_| random.random())
                    .map(|it| ("site".into(), it.to_string())),
            );
            world.patch_device(device, json!({"tags": tags})).await.is(200);
            fleet.tags.insert(device.into(), tags);
        }
        world.advance(120 * DAY);
        Self { world, gateway, fleet }
    }

    /// Sends a run of readings of one series: a meter that is sometimes reset, and fields of other types.
    pub async fn write(&mut self, random: &mut StdRng, device: &str, tags: Tags) {
        let (count, step) = match device {
            "sealed-dense" => (450, 60),
            _ => *[(3, 40 * 86_400), (12, 4 * 86_400), (60, 3_600), (60, 200)].choose(random).unwrap(),
        };
        let (mut second, mut meter, mut readings) = (around_day_0(random), 100.0, Vec::new());
        for _ in 0..count {
            meter = match random.random_range(0..20) {
                0 => f64::from(random.random_range(0..8)),
                1 => meter - 1.0,
                _ => meter + f64::from(random.random_range(0..40)) / 8.0,
            };
            let number = if meter.fract() == 0.0 { json!(meter as i64) } else { json!(meter) };
            let mixed = [json!(random.random_range(-5..5)), json!(true), json!(false), json!("off")]
                .choose(random)
                .unwrap()
                .clone();
            let all = [("kwh", number), ("open", json!(random.random::<bool>())), ("mixed", mixed)];
            let mut values = json!(tags);
            for (field, value) in all.into_iter().filter(|(field, _)| *field == "kwh" || random.random()) {
                let series = self.fleet.series.entry((device.into(), tags.clone())).or_default();
                series.entry(field.into()).or_default().insert(second, value.clone());
                values[field] = value;
            }
            readings.push(
                json!({"time": at_second(second), "values": values, "tags": Vec::from_iter(tags.keys())}),
            );
            // Whole minutes, so that series share instants, and readings lie on the edges of buckets.
            second += (random.random_range(step / 2..=step) / 60 * 60).max(60);
            if second > DAY_0 + 45 * 86_400 {
                break;
            }
        }
        self.world
            .put_json(&format!("/v1/devices/{device}/readings"), json!({"readings": readings}))
            .await
            .is(200);
    }

    pub async fn write_some(&mut self, random: &mut StdRng, runs: usize) {
        for device in Vec::from_iter((0..runs).map(|_| *DEVICES.choose(random).unwrap())) {
            let tags = [("probe", ["a", "b"]), ("site", ["north", "south"])].into_iter().filter_map(
                |(name, texts)| {
                    texts
                        .choose(random)
                        .filter(|_| random.random())
                        .map(|text| (name.into(), text.to_string()))
                },
            );
            let tags = tags.collect();
            self.write(random, device, tags).await;
        }
    }
}

fn around_day_0(random: &mut StdRng) -> i64 {
    let days = *[1, 3, 3, 45].choose(random).unwrap();
    DAY_0 + random.random_range(-days * 96..days * 96) * 900
}

pub fn ask(random: &mut StdRng) -> Ask {
    let zone = ["Europe/Berlin", "America/St_Johns", "Asia/Kathmandu"]
        .choose(random)
        .copied()
        .filter(|_| random.random());
    let lengths = match zone {
        Some(_) => [("1h", 2), ("1d", 60), ("1w", 60), ("1mo", 60)],
        None => [("420s", 1), ("3600s", 3), ("86400s", 60), ("3456000s", 60)],
    };
    let (every, days) = *lengths.choose(random).unwrap();
    let from =
        around_day_0(random) - random.random_range(0..days * 43_200) * i64::from(random.random_bool(0.8));
    let mut some = |all: &[&'static str], share| {
        Vec::from_iter(all.iter().copied().filter(|_| random.random_bool(share)))
    };
    let (fields, by, mut stats) = (
        some(&["kwh", "open", "mixed"], 0.25),
        some(&["site", "probe", "device"], 0.3),
        some(&STATS[..10], 0.4),
    );
    stats.extend(some(&STATS[10..], 0.08));
    stats.extend(stats.is_empty().then_some("increase"));
    let tags =
        [("site", "north"), ("probe", "a"), ("probe", ""), ("device", "gathered"), ("device", "member-2")];
    Ask {
        device: DEVICES.choose(random).filter(|_| random.random_bool(0.2)).map(|it| it.to_string()),
        from,
        to: from + random.random_range(1..days * 86_400),
        every,
        zone,
        fields,
        tags: tags.into_iter().filter(|_| random.random_bool(0.12)).collect(),
        by: random.random_bool(0.6).then_some(by),
        stats,
        fill: ["null", "previous", "linear"].choose(random).copied().filter(|_| random.random_bool(0.3)),
        limit: 1_000,
    }
}

/// In one order, whatever the API's is within a bucket.
pub fn sorted(mut items: Vec<Value>) -> Vec<Value> {
    items.sort_by_cached_key(|it| (it["time"].to_string(), it["tags"].to_string()));
    items
}
