//! A function has 1,024 file descriptors, however its fan-outs nest.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use evenkeel_local::wire::{Call, Layer, Next, Reply};
use evenkeel_tests::{World, reading};
use futures::future::{BoxFuture, join_all};

use crate::sensors::fleet::with_gateway;
use crate::sensors::sealing::seal;

/// Holds back each read of readings, so that all that can be open at once are.
#[derive(Default)]
struct Crowd {
    open: AtomicUsize,
    most: AtomicUsize,
}

impl Layer for Crowd {
    fn call(&self, call: Call, next: Next) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            self.most.fetch_max(self.open.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
            let is_of_data = call.json()["TableName"].as_str().is_some_and(|it| it.ends_with("DataTable"));
            if call.function == "api" && (call.operation().is_none() || is_of_data) {
                tokio::time::sleep(Duration::from_millis(700)).await;
            }
            let reply = next.send(call).await;
            self.open.fetch_sub(1, Ordering::Relaxed);
            reply
        })
    }
}

#[tokio::test]
async fn an_instance_has_at_most_200_requests_open() {
    let crowd = Arc::new(Crowd::default());
    let (world, gateway) = with_gateway(World::with(|it| it.layers.push(crowd.clone())).await).await;
    gateway.ingest("", (0..16).map(|day| ("d", reading(day * 86_400, day)))).await.is(200);
    seal(&world).await;

    // Each read opens its 16 days side by side.
    let reads = join_all((0..24).map(|_| world.numbers("d", ""))).await;
    assert!(reads.iter().all(|numbers| numbers.len() == 16));
    let most = crowd.most.load(Ordering::Relaxed);
    assert!((17..=200).contains(&most), "{most}");
}
