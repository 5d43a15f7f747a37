//! Capacity units as the engine reports them, and what DynamoDB would charge for them.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use evenkeel_functions::Job;
use evenkeel_table::PageRequest;
use futures::future::join_all;

use crate::meter::{Meter, Usage};
use crate::rig::{Rig, now_millis};

/// Dollars for a million units, on demand in us-east-1.
const WRITE_PRICE: f64 = 0.625;
const READ_PRICE: f64 = 0.125;

fn report(what: &str, usage: Usage, count: usize) {
    let [writes, reads] = [usage.write_units, usage.read_units].map(|units| units / count as f64);
    let dollars = writes * WRITE_PRICE + reads * READ_PRICE;
    println!("{what}: {writes:.3} write units, {reads:.3} read units, ${dollars:.2} a million");
}

fn trust_graph() -> Vec<(String, String)> {
    let folder = std::env::var("EVENKEEL_DATA").expect("EVENKEEL_DATA must name the data folder");
    let reader =
        csv::ReaderBuilder::new().has_headers(false).from_path(Path::new(&folder).join("trust_graph.csv"));
    let ratings = reader.unwrap().into_deserialize::<(String, String, i32)>().map(Result::unwrap);
    ratings.filter(|(.., rating)| *rating > 0).map(|(from, to, _)| (from, to)).collect()
}

pub async fn units_and_cost() {
    let meter = Arc::<Meter>::default();
    let rig = Rig::with(|options| options.layers.push(meter.clone())).await;
    rig.register("d").await;
    meter.take("api");
    rig.load("d", now_millis(), 0..50_000).await;
    report("a reading of a hot device, 100 to a request", meter.take("api"), 50_000);
    for number in 0..500 {
        rig.register(&format!("d{number}")).await;
    }
    meter.take("api");
    for number in 0..500 {
        rig.load(&format!("d{number}"), now_millis(), 0..1).await;
    }
    report("a reading of a quiet device, sent alone", meter.take("api"), 500);

    let likes = trust_graph();
    // The stream keeps up, a second's likes at a time.
    let mut peak = 0.0_f64;
    let mut matcher = Usage::default();
    for second in likes.chunks(likes.len().div_ceil(3_600)) {
        join_all(second.iter().map(|(from, to)| rig.like(from, to))).await;
        rig.stack.drain_streams().await.unwrap();
        let usage = meter.take("matcher");
        peak = peak.max(usage.read_units);
        (matcher.read_units, matcher.write_units) =
            (matcher.read_units + usage.read_units, matcher.write_units + usage.write_units);
    }
    let matches = rig.stack.run(Job::Digest).await.unwrap();
    report("a like, in the API", meter.take("api"), likes.len());
    report("a like, in the matcher", Usage { write_units: 0.0, ..matcher }, likes.len());
    report("a match, in the matcher", Usage { read_units: 0.0, ..matcher }, matches);
    report("a match, in the digest", meter.take("digest"), matches);

    let (dating, mut cursor, began) =
        (rig.stack.instance("reconcile").dating().clone(), None, Instant::now());
    while let Some(next) = dating.reconcile(&PageRequest::new(1_000, cursor)).await.unwrap().next {
        cursor = Some(next);
    }
    let (batch, seconds) = (meter.take("reconcile").read_units, began.elapsed().as_secs_f64());
    println!("{} likes over an hour, {matches} matches:", likes.len());
    println!("  stream: {:.0} read units, at most {peak:.0} a second", matcher.read_units);
    println!("  batch: {batch:.0} read units in {seconds:.1} s, {:.0} a second", batch / seconds);
    rig.stop().await;
}
