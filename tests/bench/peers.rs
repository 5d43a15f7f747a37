//! The same readings into and out of `evenkeel dev`, InfluxDB and VictoriaMetrics.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::rig::{median, now_millis, real_values};
use crate::server::{Kind, Server};

const READINGS: usize = 150_000;
const ROUNDS: usize = 9;

impl Server {
    /// Readings a second, as JSON. The answers are parsed and checked after the clock has stopped.
    async fn read(&self, device: &str, expected: &[(i64, f64)]) -> f64 {
        if self.kind == Kind::VictoriaMetrics {
            self.call("GET", "/internal/force_flush", String::new()).await;
        }
        // So that nobody's background work on the writes is counted against a read.
        tokio::time::sleep(Duration::from_secs(2)).await;
        let path = match self.kind {
            Kind::Evenkeel => format!("/v1/devices/{device}/readings?limit=10000&cursor="),
            Kind::InfluxDb => format!("/query?db=bench&q=SELECT value FROM sensor WHERE device='{device}'"),
            Kind::VictoriaMetrics => format!("/api/v1/export?match[]={{device=\"{device}\"}}"),
        };
        let (began, mut answers, mut cursor) = (Instant::now(), Vec::new(), Some(String::new()));
        while let Some(start) = cursor {
            let answer = self.call("GET", &format!("{path}{start}"), String::new()).await;
            let tail = &answer[answer.len().saturating_sub(300)..];
            cursor =
                tail.rsplit_once(r#""next":""#).map(|(_, next)| next.trim_end_matches(['"', '}']).into());
            answers.push(answer);
        }
        let rate = expected.len() as f64 / began.elapsed().as_secs_f64();

        let documents =
            answers.iter().flat_map(|answer| answer.lines()).map(|line| serde_json::from_str(line).unwrap());
        let values_of = |json: Value| {
            let (list, value) = match self.kind {
                Kind::Evenkeel => ("/items", "/values/value"),
                Kind::InfluxDb => ("/results/0/series/0/values", "/1"),
                Kind::VictoriaMetrics => ("/values", ""),
            };
            let rows = json.pointer(list).unwrap().as_array().unwrap().iter();
            Vec::from_iter(rows.map(|row| row.pointer(value).unwrap().as_f64().unwrap()))
        };
        let found: Vec<_> = documents.flat_map(values_of).collect();
        assert_eq!(found.len(), expected.len(), "{:?}", self.kind);
        // VictoriaMetrics rounds floats.
        assert!(
            self.kind == Kind::VictoriaMetrics || found.iter().eq(expected.iter().map(|(_, value)| value))
        );
        rate
    }
}

pub async fn beside_time_series_databases() {
    let first = now_millis() / 1_000 - READINGS as i64;
    let readings: Vec<_> = (first..).map(|second| second * 1_000).zip(real_values()).take(READINGS).collect();
    let mut servers = Vec::new();
    for kind in [Kind::Evenkeel, Kind::InfluxDb, Kind::VictoriaMetrics] {
        servers.push((Server::start(kind, &[]).await, Vec::new(), Vec::new()));
    }
    // In turn, so that a machine whose speed drifts does not move the ratios.
    for device in (0..ROUNDS).map(|round| format!("d{round}")) {
        for (server, writes, reads) in &mut servers {
            writes.push(server.write(&device, &readings).await);
            reads.push(server.read(&device, &readings).await);
        }
    }
    let rates =
        servers.into_iter().map(|(server, writes, reads)| (server.kind, median(writes), median(reads)));
    let rates: Vec<_> = rates.collect();
    for (kind, write, read) in &rates {
        let (_, ours_in, ours_out) = rates[0];
        println!(
            "{kind:?}: {write:.0} readings a second in, and {read:.0} out; evenkeel has {:.2} and {:.2} of that",
            ours_in / write,
            ours_out / read
        );
    }
}
