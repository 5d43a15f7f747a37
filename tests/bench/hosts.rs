//! A hundred hosts in the shape of TSBS's, stored on sealed days and on open ones.

use std::time::Duration;

use evenkeel_tests::Client;
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::gateways::{rate, tsbs};
use crate::rig::{DAY_MILLIS, now_millis};
use crate::server::{Kind, Server};

pub const HOUR_MILLIS: i64 = 3_600_000;

pub struct Hosts {
    /// A midnight.
    pub from: i64,
    pub sealed: Server,
    pub open: Server,
}

impl Hosts {
    /// At most a day. The peers get the same lines.
    pub async fn load(hours: i64, peers: &[&Server]) -> Self {
        let from = (now_millis() / DAY_MILLIS - 3) * DAY_MILLIS;
        let sealed = Server::start(Kind::Evenkeel, &["--schedule-every", "2s", "--ttl-sweep", "off"]).await;
        let open = Server::start(Kind::Evenkeel, &["--seal-after", "off", "--ttl-sweep", "off"]).await;
        let mut random = StdRng::seed_from_u64(1);
        let mut walks = Vec::from_iter((0..100).map(|_| [0; 10].map(|_| random.random_range(0..=100))));
        let starts = (from..from + hours * HOUR_MILLIS).step_by(500_000);
        let bodies = Vec::from_iter(starts.map(|start| tsbs("host", &mut walks, start, &mut random)));
        let lines =
            Vec::from_iter(bodies.iter().flat_map(|body| body.lines()).take(100 * 360 * hours as usize));
        let bodies = Vec::from_iter(lines.chunks(5_000).map(|lines| lines.join("\n")));
        for server in [&[&open], peers, &[&sealed]].concat() {
            let mut client = Client::new(&server.url);
            if server.kind == Kind::Evenkeel {
                client = client.gateway("ann", json!({"device_tags": ["hostname"]})).await;
            }
            rate(&client, bodies.clone()).await;
            if server.kind == Kind::VictoriaMetrics {
                server.call("GET", "/internal/force_flush", String::new()).await;
            }
        }
        let is_sealed = async || {
            let openings = sealed.call("GET", "/_local/tables/ShardTable?type=openings", String::new()).await;
            !openings.contains(&Timestamp::from_millisecond(from).unwrap().to_string()[..10])
        };
        while !is_sealed().await {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        tokio::time::sleep(Duration::from_secs(10)).await;
        Self { from, sealed, open }
    }
}
