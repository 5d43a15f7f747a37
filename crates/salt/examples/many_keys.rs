//! Measures the reassembler's peak memory with more and more keys in one window.
//!
//! `many_keys BROKERS PROGRAM`, where the program is `evenkeel-salt`. `scripts/bench` runs it.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use evenkeel_salt::trial::new_topic;
use evenkeel_salt::{MemoryFlags, NeverSalt, SaltingProducer};
use rdkafka::ClientConfig;

fn peak_megabytes(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<f64>().ok()? / 1024.0)
}

fn main() -> Result<()> {
    let argument = |number| std::env::args().nth(number).context("usage: many_keys BROKERS PROGRAM");
    let (mut config, brokers) = (ClientConfig::new(), argument(1)?);
    config.set("bootstrap.servers", &brokers);
    for keys in [100_000, 1_000_000, 4_000_000] {
        let (topic, folder) = (new_topic(&config, 4)?, tempfile::tempdir()?);
        let producer =
            SaltingProducer::new(&config, &topic, Arc::new(MemoryFlags::default()), NeverSalt::default())?;
        (0..keys).try_for_each(|key| {
            producer.send(format!("user-{key}").as_bytes(), br#"{"time":1,"value":1.5}"#)
        })?;
        producer.flush(Duration::from_secs(60))?;

        let mut command = Command::new(argument(2)?);
        command.args([
            "reassemble",
            "--until-end",
            "--time",
            "time",
            "--topic",
            &topic,
            "--brokers",
            &brokers,
        ]);
        let mut process =
            command.arg("--dir").arg(folder.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let (began, mut peak) = (Instant::now(), 0.0);
        while let Some(megabytes) = peak_megabytes(process.id()) {
            peak = megabytes;
            std::thread::sleep(Duration::from_millis(10));
        }
        let took = began.elapsed();
        let totals = std::fs::read_to_string(folder.path().join("totals.jsonl"))?;
        ensure!(process.wait()?.success() && totals.lines().count() == keys, "the totals are wrong");
        println!("{keys} keys in one window: {peak:.0} MB, {took:.1?}");
    }
    Ok(())
}
