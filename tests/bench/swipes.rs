//! What a dating app's swipe screen costs.

use std::sync::Arc;
use std::time::Instant;

use futures::{StreamExt, stream};
use serde_json::json;

use crate::meter::Meter;
use crate::rig::{Rig, median};

const CANDIDATES: usize = 200;
const RUNS: usize = 21;

pub async fn screen() {
    let meter = Arc::<Meter>::default();
    let rig = Rig::with(|options| options.layers.push(meter.clone())).await;
    unseen(&rig, &meter).await;
    for shards in [1, 8] {
        pending(&rig, &meter, shards).await;
    }
    rig.stop().await;
}

async fn milliseconds(work: impl Future) -> f64 {
    let began = Instant::now();
    work.await;
    began.elapsed().as_secs_f64() * 1e3
}

async fn unseen(rig: &Rig, meter: &Meter) {
    let candidates = Vec::from_iter((0..CANDIDATES).map(|number| format!("candidate{number}")));
    for passed in [0, CANDIDATES / 2] {
        meter.take("api");
        stream::iter(&candidates[..passed]).for_each(|other| rig.pass("me", other)).await;
        if passed > 0 {
            println!("a pass: {:.2} write units", meter.take("api").write_units / passed as f64);
        }
        assert_eq!(rig.unseen("me", &candidates).await, candidates[passed..]);
        let units = meter.take("api").read_units / CANDIDATES as f64;
        // The least that an app could do without the route, and it would still miss passes, matches and blocks.
        let ask = async |other| _ = rig.get(&format!("/v1/users/me/likes/{other}")).await;
        let mut runs = Vec::new();
        for _ in 0..RUNS {
            let together = milliseconds(rig.unseen("me", &candidates)).await;
            runs.push([together, milliseconds(stream::iter(&candidates).for_each(ask)).await]);
        }
        let [together, alone] = [0, 1].map(|way| median(runs.iter().map(|run| run[way])));
        println!(
            "unseen, {passed} of {CANDIDATES} passed: {units:.3} read units each; {together:.1} ms, against {alone:.1} ms one by one: {:.3}",
            together / alone
        );
    }
}

/// Every other admirer has been passed on, so a page of 100 looks at 200.
async fn pending(rig: &Rig, meter: &Meter, shards: u16) {
    let users = [1_000, 10_000].map(|admirers| (format!("star-{shards}-{admirers}"), admirers));
    for (user, admirers) in &users {
        rig.put_json(&format!("/v1/users/{user}/shards"), json!({"count": shards})).await.is(200);
        let admire = async |number: usize| {
            rig.like(&format!("fan{number}"), user).await;
            if number.is_multiple_of(2) {
                rig.pass(user, &format!("fan{number}")).await;
            }
        };
        stream::iter(0..*admirers).for_each_concurrent(8, admire).await;
    }
    let page = async |user: &str| {
        let page = rig.get(&format!("/v1/users/{user}/liked-by?pending=true")).await.is(200);
        assert_eq!(page["items"].as_array().unwrap().len(), 100);
    };
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        runs.push([milliseconds(page(&users[0].0)).await, milliseconds(page(&users[1].0)).await]);
    }
    let [few, many] = [0, 1].map(|size| median(runs.iter().map(|run| run[size])));
    meter.take("api");
    page(&users[1].0).await;
    println!(
        "100 pending likes on {shards} shards: {few:.1} ms among 1,000 admirers, {many:.1} ms among 10,000: {:.2}; {:.0} read units",
        many / few,
        meter.take("api").read_units
    );
}
