//! The same readings into and out of `evenkeel dev`, InfluxDB and VictoriaMetrics, each a process of its own.

use std::net::TcpListener;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::rig::{built, median, now_millis, real_values};

const READINGS: usize = 150_000;
const PER_REQUEST: usize = 5_000;
const ROUNDS: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Evenkeel,
    InfluxDb,
    VictoriaMetrics,
}

struct Server {
    kind: Kind,
    url: String,
    http: reqwest::Client,
    _process: Child,
    _folder: TempDir,
}

fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

impl Server {
    async fn start(kind: Kind) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let (path, servers) =
            (folder.path().to_str().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/servers"));
        let (program, words) = match kind {
            Kind::Evenkeel => (built("evenkeel"), vec!["dev", "--data-dir", path, "--port", &port]),
            Kind::InfluxDb => (servers.into(), vec!["influxdb", path, &port]),
            Kind::VictoriaMetrics => (servers.into(), vec!["victoria-metrics", path, &port]),
        };
        let process = Command::new(program)
            .args(words)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn();
        let (url, http) =
            (format!("http://127.0.0.1:{port}"), reqwest::Client::builder().no_proxy().build().unwrap());
        let began = Instant::now();
        while http.get(&url).send().await.is_err() {
            assert!(began.elapsed().as_secs() < 60, "{kind:?} does not start");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let server = Self { kind, url, http, _process: process.unwrap(), _folder: folder };
        if kind == Kind::InfluxDb {
            server.call("POST", "/query?q=CREATE DATABASE bench", String::new()).await;
        }
        server
    }

    async fn call(&self, method: &str, path: &str, body: String) -> String {
        let request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        request.body(body).send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
    }

    /// Readings a second, one request after another. The bodies are made beforehand.
    async fn write(&self, device: &str, readings: &[(i64, f64)]) -> f64 {
        let as_json = |batch: &[(i64, f64)]| {
            let reading = |(time, value): &(i64, f64)| json!({"time": time, "values": {"value": value}});
            json!({"readings": Value::from_iter(batch.iter().map(reading))}).to_string()
        };
        let as_lines = |batch: &[(i64, f64)]| {
            batch
                .iter()
                .map(|(time, value)| format!("sensor,device={device} value={value:?} {time}\n"))
                .collect()
        };
        let (path, bodies): (_, Vec<String>) = if self.kind == Kind::Evenkeel {
            self.call("PUT", &format!("/v1/users/ann/devices/{device}"), String::new()).await;
            (format!("/v1/devices/{device}/readings"), readings.chunks(PER_REQUEST).map(as_json).collect())
        } else {
            ("/write?db=bench&precision=s".into(), readings.chunks(PER_REQUEST).map(as_lines).collect())
        };
        let began = Instant::now();
        for body in bodies {
            self.call("POST", &path, body).await;
        }
        readings.len() as f64 / began.elapsed().as_secs_f64()
    }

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
    let readings: Vec<_> = (first..).zip(real_values()).take(READINGS).collect();
    let mut servers = Vec::new();
    for kind in [Kind::Evenkeel, Kind::InfluxDb, Kind::VictoriaMetrics] {
        servers.push((Server::start(kind).await, Vec::new(), Vec::new()));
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
