//! `evenkeel demo`: a short story, told by the real system through its API.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use evenkeel_local::{Capacity, Options, Stack};
use evenkeel_series::{Mode, utc_day};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use crate::client::Client;
use crate::dev::{serve_until, stop_signal};
use crate::{console, devices};

const PARTITION_UNITS: u32 = 50;
const HOT_RATE: u32 = 500;
const HOT_SECONDS: u32 = 12;
const METERS: u32 = 100;
const SECOND: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(120);

/// Start everything, and watch a match, a hot key, a fleet and the archive. Nothing is kept
#[derive(Args)]
pub struct Demo {
    /// The port of the API and the console; 0 picks a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Stop when the story ends
    #[arg(long)]
    exit: bool,
}

impl Demo {
    pub async fn run(self) -> Result<()> {
        let (mut stop, folder) = (Box::pin(stop_signal()?), tempfile::tempdir()?);
        let mut options = Options::new(folder.path());
        (options.port, options.in_memory) = (self.port, true);
        options.extra_routes = Some(Arc::new(console::routes));
        options.capacity = Some(Capacity::of_partition(PARTITION_UNITS));
        for (variable, value) in [("SHARD_HOLD", "6s"), ("GRACE_PERIOD", "3s"), ("READING_RETENTION", "12h")]
        {
            options.set(variable, value);
        }
        let stack = Stack::start(options).await?;
        stack.run_in_background(Some(SECOND * 2), Some(SECOND))?;
        println!("The console is at {}\n", stack.url());

        let api = Client::new(stack.url().parse()?, None)?;
        let story = Story { api, stack: stack.clone(), counts: RefCell::default() };
        tokio::select! {
            told = story.tell() => told?,
            () = &mut stop => return Ok(()),
        }
        if !self.exit {
            println!("\nHave a look at {}. Ctrl-C stops it.", stack.url());
            serve_until(stack, stop).await;
        }
        Ok(())
    }
}

struct Story {
    api: Client,
    stack: Stack,
    counts: RefCell<BTreeMap<&'static str, u64>>,
}

impl Story {
    async fn tell(&self) -> Result<()> {
        self.make_a_match().await?;
        let history = self.add_sensors().await?;
        self.gather_a_fleet().await?;
        self.drive_a_device_hot().await?;

        let has_moved = async || {
            let triggers = self.stack.triggers();
            Ok(triggers.iter().any(|it| it.function == "archiver" && it.delivered > 0).then_some(()))
        };
        wait_for("the archive", has_moved).await?;
        let is_whole = async || Ok((self.count("boiler").await? == history).then_some(()));
        wait_for("the archiver", is_whole).await?;
        println!(
            "archive   TTL's stream carried the oldest readings to S3. One query returns {} of the boiler's {history}.",
            self.count("boiler").await?
        );
        wait_for("a sealed day", async || Ok(self.metric("DaysSealed"))).await?;
        let day = (self.now() - 24 * 3_600 * SECOND).strftime("%F").to_string();
        let mut url = self.api.url(&["devices", "boiler", "summary"])?;
        url.query_pairs_mut().append_pair("every", "1d").append_pair("from", &format!("{day}T00:00:00Z"));
        let mut days = Vec::new();
        let keep = |bucket: &Value| {
            days.push(bucket["fields"]["celsius"].clone());
            Ok(())
        };
        self.api.list(url, keep).await?;
        let yesterday = days.first().context("the boiler has no summary")?;
        println!(
            "seal      Days that are over are sealed, with their rollups. Yesterday the boiler ran from {} to {} degrees.",
            yesterday["min"], yesterday["max"]
        );
        Ok(())
    }

    async fn make_a_match(&self) -> Result<()> {
        for (from, to) in [("ann", "bob"), ("cleo", "ann"), ("ann", "dev"), ("bob", "ann")] {
            self.api.put(&["users", from, "likes", to]).await?;
        }
        wait_for("the match", async || Ok(self.api.get(&["users", "ann", "matches", "bob"]).await.ok()))
            .await?;
        println!("match     ann and bob like each other, and the stream made them a match.");
        Ok(())
    }

    /// Returns how many readings each has.
    async fn add_sensors(&self) -> Result<u64> {
        let (now, hours) = (self.now(), (0..48_u32).rev());
        for (device, base) in [("boiler", 62.0), ("greenhouse", 21.0)] {
            let celsius = |hour| ((base + 4.0 * (f64::from(hour) / 3.82).sin()) * 10.0).round() / 10.0;
            self.api.put(&["users", "ann", "devices", device]).await?;
            let reading = |hour| (now - SECOND * 3_600 * hour, json!({"celsius": celsius(hour)}));
            self.store(device, hours.clone().map(reading)).await?;
        }
        Ok(hours.len() as u64)
    }

    async fn gather_a_fleet(&self) -> Result<()> {
        let made = self
            .api
            .call(Method::POST, &["users", "bob", "keys"], json!({"name": "gateway"}).to_string())
            .await?;
        let gateway = Client::new(self.stack.url().parse()?, made["key"].as_str().map(Into::into))?;
        // Their ids sort last, which keeps the hot device on the console's first page.
        let (now, meters) = (self.now(), Vec::from_iter((1..=METERS).map(|n| format!("wattmeter-{n:03}"))));
        let reading = |(meter, watts)| json!({"device": meter, "time": now, "values": {"watts": watts}});
        let readings = Value::from_iter(meters.iter().zip(200..).map(reading));
        gateway.call(Method::POST, &["ingest"], json!({"readings": readings}).to_string()).await?;
        let (functions, mut groups) = (self.stack.instance("api"), BTreeSet::new());
        for meter in &meters {
            groups.insert(
                functions.iot().devices.get(&meter.parse()?).await?.placement().on(utc_day(now)).group,
            );
        }
        println!(
            "gather    A gateway sends a reading from each of {METERS} quiet meters, and they share {} keys. {} reads back {}.",
            groups.len(),
            meters[0],
            self.count(&meters[0]).await?
        );
        Ok(())
    }

    async fn drive_a_device_hot(&self) -> Result<()> {
        println!(
            "load      turbine sends {HOT_RATE} readings of 1 KB a second to a simulated partition that takes {PARTITION_UNITS} KB."
        );
        self.api.put(&["users", "ann", "devices", "turbine"]).await?;
        let (began, started_at) = (tokio::time::Instant::now(), self.now());
        let send_a_tenth = async |tenth: u32| {
            tokio::time::sleep_until(began + SECOND * tenth / 10).await;
            let reading = |n: u32| {
                let rpm = (3_000.0 + 80.0 * (f64::from(n) / 400.0).sin()).round();
                (started_at + SECOND * n / HOT_RATE, json!({"rpm": rpm, "vibration": self.noise()}))
            };
            self.store("turbine", (tenth * HOT_RATE / 10..(tenth + 1) * HOT_RATE / 10).map(reading)).await
        };
        let load = async {
            stream::iter(0..HOT_SECONDS * 10).map(Ok).try_for_each_concurrent(None, send_a_tenth).await?;
            let read = self.count("turbine").await?;
            let sent = HOT_RATE * HOT_SECONDS;
            println!("quiet     The burst is over, and {read} of its {sent} readings read back.");
            Ok(())
        };
        tokio::try_join!(load, self.follow_the_shards()).map(drop)
    }

    async fn follow_the_shards(&self) -> Result<()> {
        let throttled = async || Ok(self.metric("Throttles"));
        wait_for("a throttle", throttled).await?;
        println!("throttle  The partition is refusing writes.");
        let mut told = 0;
        let narrowed = async || {
            let state = self.api.get(&["devices", "turbine", "shards"]).await?;
            for change in state["changes"].as_array().into_iter().flatten().rev().skip(told) {
                let verb = if change["to"].as_u64() > change["from"].as_u64() { "widen " } else { "narrow" };
                println!("{verb}    Shards go from {}.", devices::describe(change));
                told += 1;
            }
            Ok((told > 0 && state["count"] == 1).then_some(()))
        };
        wait_for("the shards to narrow", narrowed).await
    }

    async fn store(&self, device: &str, readings: impl Iterator<Item = (Timestamp, Value)>) -> Result<()> {
        let readings: Value =
            readings.map(|(time, values)| json!({"time": time, "values": values})).collect();
        self.api.store_readings(device, Mode::Add, json!({"readings": readings}).to_string()).await.map(drop)
    }

    async fn count(&self, device: &str) -> Result<u64> {
        self.api.count(self.api.url(&["devices", device, "readings"])?).await
    }

    /// A trace that does not compress. Small readings pack so well that 500 a second would throttle nothing.
    fn noise(&self) -> String {
        hex::encode(self.stack.ambient().random.bytes::<900>())
    }

    /// Its count since the start, unless that is zero.
    fn metric(&self, name: &str) -> Option<u64> {
        let mut counts = self.counts.borrow_mut();
        for (name, count) in self.stack.ambient().metrics.drain() {
            *counts.entry(name).or_default() += count;
        }
        counts.get(name).copied()
    }

    fn now(&self) -> Timestamp {
        self.stack.ambient().clock.now()
    }
}

async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let poll = async {
        loop {
            if let Some(found) = probe().await? {
                return Ok(found);
            }
            tokio::time::sleep(SECOND / 5).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.with_context(|| format!("gave up waiting for {what}"))?
}
