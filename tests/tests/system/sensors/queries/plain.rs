//! A fleet's summary and state, worked out from all its readings in the plainest way.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_series::Series;
use evenkeel_tests::at_second;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::sensors::summary::plain_start;

const GAP: i64 = 31 * 86_400;

pub type Tags = BTreeMap<String, String>;

#[derive(Default)]
pub struct Fleet {
    /// What each device's owner has set.
    pub tags: BTreeMap<String, Tags>,
    /// By device and the readings' tags, then by field, then by second.
    pub series: BTreeMap<(String, Tags), BTreeMap<String, BTreeMap<i64, Value>>>,
}

#[derive(Clone, Debug)]
pub struct Ask {
    /// `None` is the whole fleet.
    pub device: Option<String>,
    pub from: i64,
    pub to: i64,
    pub every: &'static str,
    pub zone: Option<&'static str>,
    pub fields: Vec<&'static str>,
    pub tags: Vec<(&'static str, &'static str)>,
    pub by: Option<Vec<&'static str>>,
    pub stats: Vec<&'static str>,
    pub fill: Option<&'static str>,
    pub limit: usize,
}

/// One field of one series. Its place orders the values of one instant.
struct Column<'a> {
    place: (&'a str, u64),
    values: &'a BTreeMap<i64, Value>,
}

impl Ask {
    pub fn query(&self, view: &str) -> String {
        let mut pairs =
            vec![format!("from={}&to={}&limit={}", at_second(self.from), at_second(self.to), self.limit)];
        pairs.extend(self.fields.iter().map(|name| format!("field={name}")));
        pairs.extend(self.tags.iter().map(|(name, text)| format!("tag={name}:{text}")));
        pairs.extend(
            self.by.iter().filter(|_| view != "readings").map(|by| format!("by={}", by.join("&by="))),
        );
        if view == "summary" {
            let (zone, fill) = (self.zone.unwrap_or(""), self.fill.unwrap_or(""));
            pairs.push(format!(
                "every={}&timezone={zone}&fill={fill}&stat={}",
                self.every,
                self.stats.join("&stat=")
            ));
        }
        format!("{view}?{}", pairs.join("&"))
    }

    /// The starts of its buckets, and the end of the last.
    fn edges(&self) -> Vec<i64> {
        let zone = self.zone.map(|name| TimeZone::get(name).unwrap());
        let start_of = |second| plain_start(second, self.every, zone.as_ref());
        let step = if zone.is_some() { 900 } else { self.every.trim_end_matches('s').parse().unwrap() };
        let mut edges = vec![start_of(self.from)];
        for second in (edges[0]..).step_by(step).skip(1).filter(|second| start_of(*second) == *second) {
            edges.push(second);
            if second >= self.to {
                break;
            }
        }
        edges
    }

    fn number(&self, value: &Value) -> Option<f64> {
        value.as_f64().or(value.as_bool().filter(|_| !self.fields.is_empty()).map(f64::from))
    }
}

impl Fleet {
    fn text(&self, (device, own): &(String, Tags), name: &str) -> Option<String> {
        if name == "device" {
            Some(device.clone())
        } else {
            self.tags[device].get(name).or(own.get(name)).cloned()
        }
    }

    fn admits(&self, ask: &Ask, series: &(String, Tags)) -> bool {
        let holds = |name| {
            ask.tags.iter().any(|it| it.0 == name && it.1 == self.text(series, name).unwrap_or_default())
        };
        ask.device.as_ref().is_none_or(|device| *device == series.0)
            && ask.tags.iter().all(|(name, _)| holds(*name))
    }

    /// By the tags that they are shown under, and their field.
    fn columns(&self, ask: &Ask) -> BTreeMap<(Tags, &str), Vec<Column<'_>>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (series @ (device, own), fields) in self.series.iter().filter(|(it, _)| self.admits(ask, it)) {
            let shown: Tags = match &ask.by {
                Some(by) => {
                    by.iter().filter_map(|name| Some((name.to_string(), self.text(series, name)?))).collect()
                }
                None => own
                    .clone()
                    .into_iter()
                    .chain(ask.device.is_none().then(|| ("device".into(), device.clone())))
                    .collect(),
            };
            for (field, values) in
                fields.iter().filter(|(it, _)| ask.fields.is_empty() || ask.fields.contains(&it.as_str()))
            {
                let place = (device.as_str(), Series::from_iter(own.clone()).hash());
                all.entry((shown.clone(), field.as_str())).or_default().push(Column { place, values });
            }
        }
        all
    }

    pub fn readings(&self, ask: &Ask) -> Vec<Value> {
        let mut all = BTreeMap::new();
        for ((device, tags), fields) in self.series.iter().filter(|(it, _)| self.admits(ask, it)) {
            for (field, values) in
                fields.iter().filter(|(it, _)| ask.fields.is_empty() || ask.fields.contains(&it.as_str()))
            {
                for (second, value) in values.range(ask.from..ask.to) {
                    let place = (device, *second, Series::from_iter(tags.clone()).hash());
                    let new = || json!({"device": device, "time": at_second(*second), "values": tags});
                    all.entry(place).or_insert_with(new)["values"][field] = value.clone();
                }
            }
        }
        all.into_values().collect()
    }

    pub fn state(&self, ask: &Ask) -> Vec<Value> {
        let mut items = BTreeMap::new();
        for ((tags, field), columns) in self.columns(ask) {
            let lasts = columns
                .iter()
                .filter_map(|it| Some((it.values.range(ask.from..ask.to).next_back()?, it.place)));
            if let Some(((second, value), _)) = lasts.max_by_key(|((second, _), place)| (**second, *place)) {
                items.entry(tags.clone()).or_insert_with(|| json!({"tags": tags}))["fields"][field] =
                    json!({"time": at_second(*second), "value": value});
            }
        }
        items.into_values().collect()
    }

    pub fn summary(&self, ask: &Ask) -> Vec<Value> {
        let (edges, mut items) = (ask.edges(), BTreeMap::new());
        for ((tags, field), columns) in self.columns(ask) {
            let numbers = |it: &Column| {
                Vec::from_iter(it.values.iter().filter_map(|(at, value)| Some((*at, ask.number(value)?))))
            };
            let columns = Vec::from_iter(columns.iter().map(|it| (it.place, numbers(it))));
            let buckets =
                Vec::from_iter(edges.windows(2).map(|ends| figures(&columns, ends[0], ends[1], &ask.stats)));
            let known = BTreeSet::from_iter((0..buckets.len()).filter(|at| buckets[*at]["count"] != 0));
            let has_a_value = |bucket: &Value| bucket["count"] != 0 || !bucket["time_mean"].is_null();
            let is_filled = ask.fill.is_some() && buckets.iter().any(has_a_value);
            for (at, bucket) in buckets.iter().enumerate().filter(|(_, it)| is_filled || has_a_value(it)) {
                let (before, after) = (known.range(..at).next_back(), known.range(at..).next());
                let between = |stat: &str| {
                    let [(from, a), (to, b)] =
                        [*before?, *after?].map(|it| (edges[it] as f64, buckets[it][stat].as_f64()));
                    Some(a? + (b? - a?) * (edges[at] as f64 - from) / (to - from))
                };
                let value = |stat: &str| match ask.fill {
                    _ if known.contains(&at) || ["count", "sum", "increase", "time_mean"].contains(&stat) => {
                        bucket[stat].clone()
                    }
                    Some("previous") => json!(before.map(|it| &buckets[*it][stat])),
                    Some("linear") => json!(between(stat)),
                    _ => Value::Null,
                };
                let new = || json!({"time": at_second(edges[at]), "tags": tags});
                items.entry((at, tags.clone())).or_insert_with(new)["fields"][field] =
                    Value::from_iter(ask.stats.iter().map(|stat| (*stat, value(stat))));
            }
        }
        items.into_values().collect()
    }
}

type Numbers<'a> = ((&'a str, u64), Vec<(i64, f64)>);

fn figures(columns: &[Numbers], start: i64, end: i64, stats: &[&str]) -> Value {
    let (mut inside, mut increase, mut means) = (Vec::new(), 0.0, Vec::new());
    for (place, points) in columns {
        let (mut area, mut seconds) = (0.0, 0);
        let first = points.partition_point(|it| it.0 < start).saturating_sub(1);
        for (at, &(second, value)) in points.iter().enumerate().skip(first).take_while(|(_, it)| it.0 < end) {
            let until = points.get(at + 1).map_or(end, |next| next.0).min(second + GAP).min(end);
            let held = (until - second.max(start)).max(0);
            (area, seconds) = (area + value * held as f64, seconds + held);
            if second < start {
                continue;
            }
            inside.push(((second, *place), value));
            if let Some((_, before)) =
                at.checked_sub(1).map(|at| points[at]).filter(|it| second - it.0 <= GAP)
            {
                increase += if value < before && value < 0.9 * before { value } else { value - before };
            }
        }
        means.extend((seconds > 0).then(|| area / seconds as f64));
    }
    let time_mean = (stats.contains(&"time_mean") && !means.is_empty())
        .then(|| means.iter().sum::<f64>() / means.len() as f64);
    inside.sort_by_key(|it| it.0);
    let (Some(first), Some(last)) = (inside.first(), inside.last()) else {
        return json!({"count": 0, "time_mean": time_mean});
    };
    let mut sorted = Vec::from_iter(inside.iter().map(|it| it.1));
    sorted.sort_by(f64::total_cmp);
    let (count, sum) = (sorted.len(), sorted.iter().sum::<f64>());
    let squares: f64 = sorted.iter().map(|it| (it - sum / count as f64).powi(2)).sum();
    json!({
        "count": count, "min": sorted[0], "max": sorted[count - 1], "mean": sum / count as f64, "sum": sum,
        "first": first.1, "last": last.1, "increase": increase, "time_mean": time_mean,
        "stddev": (count > 1).then(|| (squares / (count - 1) as f64).sqrt()),
        "p0": sorted[0], "p50": sorted[count.div_ceil(2) - 1], "p99.9": sorted[(count * 999).div_ceil(1_000) - 1],
    })
}

/// Equal, but for the last digits of numbers.
pub fn is_near(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| is_near(a, b)))
        }
        _ => found
            .as_f64()
            .zip(expected.as_f64())
            .map_or(found == expected, |(a, b)| (a - b).abs() <= 1e-9 * b.abs().max(1.0)),
    }
}
