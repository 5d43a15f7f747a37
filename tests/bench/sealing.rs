//! The compactor as a process: its memory on a large day, its pace over a fleet, and what a sensor's day costs.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_formats::Batch;
use evenkeel_functions::Job;
use evenkeel_series::{Mode, Reading, Value};
use evenkeel_table::item_size;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use crate::lambda::Lambda;
use crate::meter::{Meter, S3Requests};
use crate::rig::{DAY_MILLIS, Past, built, real_values};

const QUARTER_MILLIS: i64 = 900_000;

impl Past {
    /// Each sensor takes a reading a minute, and sends 15 at a time.
    async fn a_day_of(&self, day: i64, sensors: &[String]) {
        let values = Vec::from_iter(real_values().take(1_440 + sensors.len()));
        for quarter in 0..96 {
            let start = day * DAY_MILLIS + quarter * QUARTER_MILLIS;
            self.set_clock(start + QUARTER_MILLIS);
            let send = async |(number, sensor): (usize, &String)| {
                let reading = |n: i64| {
                    let value = values[number + (quarter * 15 + n) as usize];
                    json!({"time": self.midnight + start + n * 60_000, "values": {"value": value}})
                };
                self.rig.store(sensor, (0..15).map(reading)).await;
            };
            stream::iter(sensors.iter().enumerate()).for_each_concurrent(8, send).await;
        }
    }

    async fn sensors(&self, count: usize) -> Vec<String> {
        let names = Vec::from_iter((0..count).map(|n| format!("sensor-{n:05}")));
        stream::iter(&names).for_each_concurrent(8, async |name| drop(self.rig.register(name).await)).await;
        names
    }

    /// One run of the compactor: its time, its CPU and its peak memory.
    pub async fn compact(&self) -> (Duration, Duration, f64) {
        let mut lambda = Lambda::start(Command::new(built("compactor")), &self.rig.environment().await).await;
        let began = Instant::now();
        let answer = lambda
            .invoke(&json!({"detail-type": "Scheduled Event", "source": "aws.events", "detail": {}}))
            .await;
        assert!(answer["processed"].as_u64() > Some(0), "{answer}");
        (began.elapsed(), lambda.cpu(), lambda.peak_megabytes())
    }

    /// How many days have a seal, and how many readings those hold.
    pub async fn sealed(&self) -> (usize, u64) {
        let scan = self.rig.stack.dynamodb().scan().table_name(self.rig.table("ShardTable"));
        let items = scan.into_paginator().items().send().try_collect().await.unwrap().into_iter();
        let counts = items.filter_map(|item| {
            json!(serde_dynamo::Item::from(item)).pointer("/seal/L/1/L/0/N")?.as_str()?.parse::<u64>().ok()
        });
        counts.fold((0, 0), |(days, readings), count| (days + 1, readings + count))
    }
}

/// A large day from DynamoDB, and one from the many objects that the archiver leaves.
pub async fn memory() {
    for (count, source) in [(500_000, "packs"), (5_000_000, "packs"), (5_000_000, "objects")] {
        let past = Past::with(|options| options.set("READING_RETENTION", "1d")).await;
        past.rig.register("d").await;
        let iot = past.rig.stack.instance("api").iot().clone();
        let (device, mut values) = (iot.devices.get(&"d".parse().unwrap()).await.unwrap(), real_values());
        for first in (0..count).step_by(5_000) {
            let reading = |(n, value): (i64, f64)| {
                let time = Timestamp::from_millisecond(past.midnight + n * 10).unwrap();
                Reading::new(time, [("value", Value::Float(value))].into_iter().collect())
            };
            let batch = Batch::new(
                (first..first + 5_000).zip(&mut values).map(reading).collect(),
                past.rig.stack.ambient().clock.now(),
                false,
            );
            past.set_clock(first * 10);
            iot.ingest
                .device(
                    &device,
                    batch.unwrap(),
                    Mode::Add,
                    tokio::time::Instant::now() + Duration::from_secs(10),
                )
                .await
                .unwrap();
        }
        if source == "objects" {
            past.set_clock(3 * DAY_MILLIS);
            past.rig.stack.sweep().await.unwrap();
            past.rig.stack.drain_streams().await.unwrap();
        }
        let (time, _, megabytes) = past.compact().await;
        assert_eq!(past.sealed().await, (1, count as u64));
        println!("a day of {count} readings in {source}: {time:.1?}, peak memory {megabytes:.0} MB");
        past.rig.stop().await;
    }
}

pub async fn pace() {
    const SENSORS: usize = 500;
    let past = Past::with(|_| {}).await;
    let sensors = past.sensors(SENSORS).await;
    past.a_day_of(1, &sensors).await;

    let (time, cpu, megabytes) = past.compact().await;
    assert_eq!(past.sealed().await, (SENSORS, 1_440 * SENSORS as u64));
    let (rate, cpu) = (SENSORS as f64 / time.as_secs_f64(), cpu / SENSORS as u32);
    println!(
        "{SENSORS} days of 96 packs: {rate:.0} a second, {cpu:.1?} of the job's CPU each, peak memory {megabytes:.0} MB"
    );
    past.rig.stop().await;
}

/// All that a sensor's day asks of DynamoDB and S3, from its arrival until TTL has deleted each pack apart.
pub async fn cost() {
    let (meter, s3) = (Arc::<Meter>::default(), Arc::<S3Requests>::default());
    let past = Past::with(|options| options.layers.extend([meter.clone() as _, s3.clone() as _])).await;
    let (sensors, stack) = (past.sensors(20).await, &past.rig.stack);
    let bytes = async || {
        let scan = stack.dynamodb().scan().table_name(past.rig.table("ShardTable"));
        let records = scan.into_paginator().items().send().try_collect().await.unwrap();
        [past.rig.data_items().await, records]
            .map(|items| items.iter().map(|it| 100 + item_size(it)).sum::<usize>())
    };
    let each = |amount: f64| amount / sensors.len() as f64;
    let report = |function: &str| {
        let usage = meter.take(function);
        println!(
            "{function}: {:.1} write units, {:.1} read units",
            each(usage.write_units),
            each(usage.read_units)
        );
    };
    // The second day is the one that is measured, as the first also sets the device up.
    let mut before = [0; 2];
    for day in 0..2 {
        before = bytes().await;
        _ = (meter.take("api"), meter.take("compactor"), s3.take());
        past.a_day_of(2 * day, &sensors).await;
        past.set_clock((2 * day + 1) * DAY_MILLIS + 5 * QUARTER_MILLIS);
        stack.run(Job::Compactor).await.unwrap();
    }
    let after = bytes().await;
    let expire = async |millis| {
        past.set_clock(millis);
        stack.sweep().await.unwrap();
        stack.drain_streams().await.unwrap();
    };
    expire(91 * DAY_MILLIS).await;
    meter.take("archiver");
    for quarter in 1..=96 {
        expire(92 * DAY_MILLIS + quarter * QUARTER_MILLIS).await;
    }
    assert_eq!(past.rig.data_items().await.len(), 0);
    println!("for each sensor and day:");
    ["api", "compactor", "archiver"].into_iter().for_each(report);
    println!(
        "S3: {:?}",
        Vec::from_iter(s3.take().into_iter().map(|(kind, count)| (kind, each(count as f64))))
    );
    let [packs, records] = [0, 1].map(|table| each((after[table] - before[table]) as f64));
    println!(
        "billed bytes: {packs:.0} of packs, {records:.0} of records, {:.0} in S3",
        each(past.rig.archive_bytes() as f64) / 2.0
    );
    past.rig.stop().await;
}
