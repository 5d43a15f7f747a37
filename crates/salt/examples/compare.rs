//! Benchmarks salting beside no salting and ten blind salts, and the producer beside plain `rdkafka`.
//!
//! `compare BROKERS`. `scripts/bench` starts the broker and runs it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use evenkeel_salt::trial::SlowConsumers;
use evenkeel_salt::{Flag, FlagStore, MemoryFlags, NeverSalt, SaltingProducer, wall_clock};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};

const PARTITIONS: i32 = 12;
const RECORDS: u64 = 60_000;
const CONSUMER_RATE: u32 = 2_000;
const RACE_RECORDS: usize = 1_000_000;
const PAYLOAD: &[u8] =
    br#"{"symbol":"AAPL","time":1767225600000,"price":187.25,"volume":100,"venue":"XNAS"}"#;
const WAIT: Duration = Duration::from_secs(60);

type Plain = ThreadedProducer<DefaultProducerContext>;

fn new_topic(config: &ClientConfig) -> Result<String> {
    let (admin, name): (AdminClient<_>, _) =
        (config.create()?, format!("compare-{}", wall_clock().as_nanos()));
    let topic = NewTopic::new(&name, PARTITIONS, TopicReplication::Fixed(1));
    futures::executor::block_on(admin.create_topics([&topic], &AdminOptions::new()))?;
    std::thread::sleep(Duration::from_secs(1));
    Ok(name)
}

/// The busiest partition over the mean, and the records a second that the consumers get through.
fn spread(config: &ClientConfig, salted: bool, hot_key: fn(u64) -> String) -> Result<(f64, f64)> {
    let (topic, flags) = (new_topic(config)?, Arc::new(MemoryFlags::default()));
    if salted {
        flags.set(&topic, "AAPL", &Flag::by_hand(wall_clock()), WAIT)?;
    }
    let producer = SaltingProducer::new(config, &topic, flags, NeverSalt::default())?;
    for number in 0..RECORDS {
        let key = if number % 5 == 0 { format!("S{}", number / 5 % 50) } else { hot_key(number) };
        producer.send(key.as_bytes(), PAYLOAD)?;
    }
    producer.flush(WAIT)?;
    let (probe, mut busiest): (Plain, _) = (config.create()?, 0);
    for partition in 0..PARTITIONS {
        busiest = busiest.max(probe.client().fetch_watermarks(&topic, partition, WAIT)?.1);
    }

    let consumers = SlowConsumers::start(config, &topic, &topic, CONSUMER_RATE)?;
    let reached = |count| {
        while consumers.consumed() < count {
            std::thread::sleep(Duration::from_millis(2));
        }
        Instant::now()
    };
    let began = reached(1);
    let seconds = (reached(RECORDS) - began).as_secs_f64();
    Ok((busiest as f64 * f64::from(PARTITIONS) / RECORDS as f64, RECORDS as f64 / seconds))
}

fn rate(send: impl Fn(&[u8]) -> Result<()>, flush: impl Fn() -> Result<()>) -> Result<f64> {
    let (keys, began) = (Vec::from_iter((0..1_000).map(|number| format!("S{number}"))), Instant::now());
    keys.iter().cycle().take(RACE_RECORDS).try_for_each(|key| send(key.as_bytes()))?;
    flush()?;
    Ok(RACE_RECORDS as f64 / began.elapsed().as_secs_f64())
}

fn race(config: &ClientConfig) -> Result<[f64; 2]> {
    let topic = new_topic(config)?;
    let ours = SaltingProducer::new(config, &topic, Arc::new(MemoryFlags::default()), NeverSalt::default())?;
    let plain: Plain =
        config.clone().set("partitioner", "murmur2_random").set("enable.idempotence", "true").create()?;
    let send_plain = |key: &[u8]| {
        while plain.send(BaseRecord::to(&topic).key(key).payload(PAYLOAD)).is_err() {
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    };
    let mut rates = [Vec::new(), Vec::new()];
    for _ in 0..11 {
        rates[0].push(rate(send_plain, || Ok(plain.flush(WAIT)?))?);
        rates[1].push(rate(|key| Ok(ours.send(key, PAYLOAD)?), || Ok(ours.flush(WAIT)?))?);
    }
    rates.iter_mut().for_each(|rates| rates.sort_by(f64::total_cmp));
    Ok(rates.map(|rates| rates[rates.len() / 2]))
}

fn main() -> Result<()> {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", std::env::args().nth(1).context("usage: compare BROKERS")?);
    let ours = spread(&config, true, |_| "AAPL".into())?;
    let none = spread(&config, false, |_| "AAPL".into())?;
    let blind = spread(&config, false, |number| {
        format!("AAPL_{}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15) / 7 % 10)
    })?;
    for (name, (skew, consumed)) in [("no salting", none), ("ten blind salts", blind), ("evenkeel", ours)] {
        println!(
            "{name:16} busiest partition {skew:5.2}x the mean, {consumed:6.0} consumed a second; evenkeel gets {:.1}x",
            ours.1 / consumed
        );
    }
    let [plain, ours] = race(&config)?;
    println!(
        "nothing salted: {ours:.0} records a second, {:.0}% of plain rdkafka's {plain:.0}",
        100.0 * ours / plain
    );
    Ok(())
}
