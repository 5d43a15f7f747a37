//! Questions about a whole fleet, beside InfluxDB and VictoriaMetrics.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel_tests::Client;
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::gateways::rate;
use crate::hosts::{HOUR_MILLIS, Hosts};
use crate::lambda::Lambda;
use crate::meter::S3Requests;
use crate::rig::{DAY_MILLIS, Past, built, median};
use crate::server::{Kind, Server};

/// One server's way of asking a question.
struct Case<'a> {
    name: &'static str,
    kind: Kind,
    url: &'a str,
    path: String,
}

impl Case<'_> {
    /// The milliseconds until the last page has arrived, and the answer's numbers, which are parsed after that.
    async fn ask(&self, http: &reqwest::Client) -> (f64, Vec<f64>) {
        let (began, mut answers, mut cursor) = (Instant::now(), Vec::new(), Some(String::new()));
        while let Some(start) = cursor {
            let more =
                if self.kind == Kind::Evenkeel { format!("&limit=1000&cursor={start}") } else { start };
            let answer = http.get(format!("{}{}{more}", self.url, self.path)).send().await.unwrap();
            let answer = answer.error_for_status().unwrap().text().await.unwrap();
            cursor =
                answer.rsplit_once(r#""next":""#).map(|(_, next)| next.trim_end_matches(['"', '}']).into());
            answers.push(answer);
        }
        let time = began.elapsed().as_secs_f64() * 1e3;
        (
            time,
            answers
                .iter()
                .flat_map(|answer| numbers(self.kind, &serde_json::from_str(answer).unwrap()))
                .collect(),
        )
    }
}

fn numbers(kind: Kind, answer: &Value) -> Vec<f64> {
    fn all(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten().chain(list.as_object().into_iter().flat_map(|it| it.values()))
    }
    let values = match kind {
        Kind::Evenkeel => {
            Vec::from_iter(all(&answer["items"]).flat_map(|item| all(&item["fields"])).flat_map(all))
        }
        Kind::InfluxDb => {
            let rows = all(&answer["results"][0]["series"]).flat_map(|series| all(&series["values"]));
            rows.flat_map(|row| all(row).skip(1)).collect()
        }
        Kind::VictoriaMetrics => {
            let points =
                all(&answer["data"]["result"]).flat_map(|it| all(&it["values"]).chain(it.get("value")));
            points.map(|point| &point[1]).collect()
        }
    };
    values.into_iter().filter_map(|it| it.as_f64().or_else(|| it.as_str()?.parse().ok())).collect()
}

/// The first case is InfluxDB's. All must give as many numbers as it does, and evenkeel the same sum too.
async fn compare(question: &str, rounds: usize, cases: &[Case<'_>]) {
    let (http, mut times) =
        (reqwest::Client::builder().no_proxy().build().unwrap(), vec![Vec::new(); cases.len()]);
    // In turn, so that a machine whose speed drifts does not move the ratios.
    for _ in 0..rounds {
        let mut expected = None;
        for (case, times) in cases.iter().zip(&mut times) {
            // One server's garbage collection is not to be counted against the next.
            tokio::time::sleep(Duration::from_millis(50)).await;
            let (time, numbers) = case.ask(&http).await;
            let (count, sum) = *expected.get_or_insert((numbers.len(), numbers.iter().sum::<f64>()));
            assert!(
                count > 0 && numbers.len() == count,
                "{}: {} numbers of {count}",
                case.name,
                numbers.len()
            );
            let is_equal = (numbers.iter().sum::<f64>() / sum - 1.0).abs() < 1e-9;
            assert!(
                is_equal || case.kind == Kind::VictoriaMetrics,
                "{}: {} is not {sum}",
                case.name,
                numbers.iter().sum::<f64>()
            );
            times.push(time);
        }
    }
    println!("{question}");
    let baseline = median(times[0].clone());
    for (case, time) in cases.iter().zip(times.into_iter().map(median)) {
        println!("  {}: {time:.1} ms, {:.2} of InfluxDB's", case.name, time / baseline);
    }
}

pub async fn hosts() {
    let [influx, victoria] =
        [Server::start(Kind::InfluxDb, &[]).await, Server::start(Kind::VictoriaMetrics, &[]).await];
    let Hosts { from, sealed, open } = Hosts::load(12, &[&influx, &victoria]).await;
    let (to, hour) = (from + 12 * HOUR_MILLIS, from + 5 * HOUR_MILLIS);

    let range = |from, to| (format!("from={from}&to={to}"), format!("time >= {from}ms AND time < {to}ms"));
    let (day, one_hour) = (range(from, to), range(hour, hour + HOUR_MILLIS));
    let steps = |from: i64, to: i64, step: i64| {
        format!("query_range?step={step}&start={}&end={}", from / 1_000 + step, to / 1_000)
    };
    for (question, ours, influxql, promql) in [
        (
            "Each host's hourly mean",
            format!("users/ann/summary?{}&field=cpu.usage_user&stat=mean&by=hostname", day.0),
            format!("SELECT mean(usage_user) FROM cpu WHERE {} GROUP BY time(1h), hostname", day.1),
            format!("{}&query=avg(avg_over_time(cpu_usage_user[1h])) by (hostname)", steps(from, to, 3_600)),
        ),
        (
            "Each host's last values",
            format!("users/ann/state?{}", day.0),
            format!("SELECT * FROM cpu WHERE {} GROUP BY * ORDER BY time DESC LIMIT 1", day.1),
            format!("query?time={}&query=last_over_time({{hostname!=\"\"}}[12h])", to / 1_000),
        ),
        (
            "One host's hour, by minute",
            format!("devices/host_42/summary?{}&every=1m&field=cpu.usage_user&stat=max", one_hour.0),
            format!(
                "SELECT max(usage_user) FROM cpu WHERE hostname = 'host_42' AND {} GROUP BY time(1m)",
                one_hour.1
            ),
            format!(
                "{}&query=max_over_time(cpu_usage_user{{hostname=\"host_42\"}}[1m])",
                steps(hour, hour + HOUR_MILLIS, 60)
            ),
        ),
    ] {
        let cases = [
            ("InfluxDB", &influx, format!("/query?db=bench&q={influxql}")),
            ("VictoriaMetrics", &victoria, format!("/api/v1/{promql}&nocache=1")),
            ("evenkeel, sealed", &sealed, format!("/v1/{ours}")),
            ("evenkeel, not sealed", &open, format!("/v1/{ours}")),
        ];
        compare(
            question,
            21,
            &cases.map(|(name, server, path)| Case { name, kind: server.kind, url: &server.url, path }),
        )
        .await;
    }
}

/// 2,000 meters at 20 sites, each read every quarter hour for 30 days in Berlin.
pub async fn meters() {
    let s3 = Arc::<S3Requests>::default();
    let past = Past::with(|options| {
        options.in_memory = false;
        options.layers.push(s3.clone());
    })
    .await;
    let [influx, victoria] =
        [Server::start(Kind::InfluxDb, &[]).await, Server::start(Kind::VictoriaMetrics, &[]).await];
    let clients =
        [past.rig.gateway("ann", json!({})).await, Client::new(&influx.url), Client::new(&victoria.url)];
    // A November has no change of clocks.
    let year = Timestamp::from_millisecond(past.midnight).unwrap().in_tz("UTC").unwrap().year() - 1;
    let from = format!("{year}-11-01T00:00:00+01:00").parse::<Timestamp>().unwrap().as_millisecond();
    let (to, mut random, mut totals) = (from + 30 * DAY_MILLIS, StdRng::seed_from_u64(1), [0; 2_000]);
    // The day before has the values that the first changes start from.
    for start in (from - DAY_MILLIS..to).step_by(DAY_MILLIS as usize) {
        let mut body = |first: usize| {
            let pairs = (start..start + DAY_MILLIS)
                .step_by(900_000)
                .flat_map(|time| (first..first + 200).map(move |n| (n, time)));
            String::from_iter(pairs.map(|(n, time)| {
                totals[n] += random.random_range(0..500);
                format!(
                    "energy,device=meter-{n:04},site=site-{:02} kwh={:.3} {time}\n",
                    n / 100,
                    f64::from(totals[n]) / 1e3
                )
            }))
        };
        let bodies = Vec::from_iter((0..2_000).step_by(200).map(&mut body));
        for client in &clients {
            rate(client, bodies.clone()).await;
        }
    }
    victoria.call("GET", "/internal/force_flush", String::new()).await;
    while past.sealed().await.1 < 2_000 * 96 * 31 {
        past.compact().await;
    }
    // InfluxDB compacts what it has just taken.
    tokio::time::sleep(Duration::from_secs(30)).await;

    let range = format!("time >= {}ms AND time < {to}ms", from - DAY_MILLIS);
    // This misses a reset, but takes a fraction of the time that the changes between all readings take.
    let changes = format!(
        "SELECT non_negative_difference(last(kwh)) AS used FROM energy WHERE {range} GROUP BY time(1d), * tz('Europe/Berlin')"
    );
    let influxql = format!(
        "SELECT sum(used) FROM ({changes}) WHERE {range} GROUP BY time(1d), site tz('Europe/Berlin')"
    );
    let steps = format!("step=1d&start={}&end={}", (from + DAY_MILLIS) / 1_000, to / 1_000);
    let ours =
        format!("from={from}&to={to}&every=1d&timezone=Europe/Berlin&field=energy.kwh&stat=increase&by=site");
    let cases = [
        ("InfluxDB", Kind::InfluxDb, influx.url.as_str(), format!("/query?db=bench&q={influxql}")),
        (
            "VictoriaMetrics",
            Kind::VictoriaMetrics,
            &victoria.url,
            format!("/api/v1/query_range?nocache=1&{steps}&query=sum(increase(energy_kwh[1d])) by (site)"),
        ),
        ("evenkeel, sealed", Kind::Evenkeel, past.rig.stack.url(), format!("/v1/users/ann/summary?{ours}")),
    ];
    s3.take();
    compare(
        "A month's increase by site and local day",
        7,
        &cases.map(|(name, kind, url, path)| Case { name, kind, url, path }),
    )
    .await;
    let (days, bytes) = (past.sealed().await.0, past.rig.archive_bytes());
    println!(
        "  {} S3 requests for {days} days of groups, whose objects take {bytes} bytes",
        s3.take().values().sum::<usize>() / 7
    );
    past.rig.stop().await;
}

/// Each question is asked of a new API function, to its last page.
pub async fn at_ten_times_the_fleet() {
    for sensors in [2_000, 20_000] {
        let past = Past::with(|_| {}).await;
        past.fleet_day(&past.rig.gateway("ann", json!({})).await, sensors, 0, 30).await;
        let range = |hours: i64| {
            format!("from={}&to={}", past.midnight + (24 - hours) * HOUR_MILLIS, past.midnight + DAY_MILLIS)
        };
        let (day, hour) = (range(24), range(1));
        let questions = [
            ("the last hour's state", format!("state?{hour}&limit=1000"), sensors),
            ("the last hour's readings", format!("readings?{hour}&limit=10000"), 60 * sensors),
            ("each sensor's hourly mean", format!("summary?{day}&stat=mean&limit=1000"), 24 * sensors),
            (
                "the fleet's hourly increase and time_mean",
                format!("summary?{day}&by=&stat=increase&stat=time_mean"),
                24,
            ),
            ("the fleet's p95 of the day", format!("summary?{day}&by=&every=1d&stat=p95"), 1),
        ];
        for tier in ["open", "sealed"] {
            if tier == "sealed" {
                past.compact().await;
            }
            for (name, query, expected) in &questions {
                let mut api = Lambda::start(Command::new(built("api")), &past.rig.environment().await).await;
                let (mut time, mut items, mut pages, mut cursor) =
                    (Duration::ZERO, 0, 0, Some(String::new()));
                while let Some(next) = cursor {
                    let began = Instant::now();
                    let page =
                        api.request("GET", &format!("/v1/users/ann/{query}&cursor={next}"), None).await;
                    time += began.elapsed();
                    let page: Value = serde_json::from_str(&page).unwrap();
                    (items, pages) = (items + page["items"].as_array().unwrap().len(), pages + 1);
                    cursor = page["next"].as_str().map(Into::into);
                }
                assert_eq!(items, *expected, "{name}");
                println!(
                    "{sensors} sensors, {tier}, {name}: {time:.1?} for {pages} pages, {:.0} MB",
                    api.peak_megabytes()
                );
            }
        }
        past.rig.stop().await;
    }
}
