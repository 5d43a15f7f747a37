//! Values that are sent again and again for a few instants, in series of their own.

use std::collections::BTreeMap;
use std::ops::Range;

use evenkeel_tests::{Client, World};
use jiff::{SignedDuration, Timestamp};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::json;

use super::{DAY_MILLIS, LONG_AGO, Series};

/// The most that two instances' clocks differ by.
const CLOCKS_APART: SignedDuration = SignedDuration::from_secs(40);

/// Epoch milliseconds, the probe, and the field.
type Place = (i64, String, String);

pub struct Correction {
    place: Place,
    value: i64,
    replaces: bool,
    request: usize,
    /// When its request began and ended, by the true clock.
    times: Range<Timestamp>,
}

impl Series {
    /// There are few instants and values, so that a request often equals an earlier one.
    pub async fn correct(&self, world: &World, gateway: Option<&Client>, mut random: StdRng) {
        let start =
            if random.random_bool(0.7) { LONG_AGO } else { world.now().as_millisecond() - 3 * DAY_MILLIS };
        let (time, value) = (start / DAY_MILLIS * DAY_MILLIS - 10, random.random_range(0..3));
        let [probe, field] =
            [["in", "in", "out"], ["a", "a", "b"]].map(|all| *all.choose(&mut random).unwrap());
        let (replaces, request, number) =
            (random.random_bool(0.85), self.begin(), self.corrections.borrow().len());
        let (place, times) = ((time, probe.into(), format!("m.{field}")), world.now()..Timestamp::MAX);
        self.corrections.borrow_mut().push(Correction { place, value, replaces, request, times });

        let answer = if let Some(gateway) = gateway.filter(|_| replaces) {
            let lines = [self.device, "other"]
                .map(|device| format!("m,device={device},probe={probe} {field}={value} {time}\n"));
            gateway.insist("POST", "/write?precision=ms", &lines.concat()).await
        } else {
            let body = json!({"readings": [{"time": time, "values": {format!("m.{field}"): value, "probe": probe}}]});
            let path = format!("/v1/devices/{}/readings", self.device);
            world.insist(if replaces { "PUT" } else { "POST" }, &path, &body.to_string()).await
        };
        assert!(matches!(answer.status, 200 | 204 | 500), "{answer:?}");
        self.end(request, answer.status != 500);
        self.corrections.borrow_mut()[number].times.end = world.now();
    }

    pub(super) async fn check_corrections(&self, world: &World, seed: u64) {
        let (began, mut found) = (self.tick(), BTreeMap::<Place, Vec<i64>>::new());
        for reading in
            world.all(&format!("/v1/devices/{}/readings?tag=probe:in&tag=probe:out", self.device)).await
        {
            let time = reading["time"].as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond();
            let numbers = reading["values"]
                .as_object()
                .unwrap()
                .iter()
                .filter_map(|(name, it)| Some((name, it.as_i64()?)));
            let probe = reading["values"]["probe"].as_str().unwrap();
            numbers.for_each(|(field, value)| {
                found.entry((time, probe.into(), field.clone())).or_default().push(value)
            });
        }
        let (all, requests, deleted) =
            (self.corrections.borrow(), self.requests.borrow(), self.deleted.borrow());
        let deletions = |it: &Correction| {
            Vec::from_iter(
                deleted.iter().filter(|(range, _)| range.contains(&it.place.0)).map(|it| requests[it.1]),
            )
        };
        let is_promised = |it: &&Correction| {
            let write = requests[it.request];
            write.succeeded
                && write.ended < began
                && deletions(it).iter().all(|delete| delete.ended < write.began)
        };
        let may_show = |it: &Correction| {
            let is_newer = |other: &Correction| {
                other.replaces && (!it.replaces || other.times.start - CLOCKS_APART > it.times.end)
            };
            let is_deleted = deletions(it)
                .iter()
                .any(|delete| delete.ended < began && requests[it.request].ended < delete.began);
            !is_deleted
                && !all.iter().filter(is_promised).any(|other| other.place == it.place && is_newer(other))
        };
        for promised in all.iter().filter(is_promised) {
            let (place, count) = (&promised.place, found.get(&promised.place).map_or(0, Vec::len));
            assert!(count > 0, "seed {seed}: lost {place:?}");
            assert!(count == 1 || !promised.replaces, "seed {seed}: {place:?} is doubled");
        }
        for (place, value) in
            found.iter().flat_map(|(place, values)| values.iter().map(move |value| (place, value)))
        {
            let is_right = all.iter().any(|it| (&it.place, it.value) == (place, *value) && may_show(it));
            assert!(
                is_right,
                "seed {seed}: {value} came back at {place:?}, where it was replaced or deleted"
            );
        }
    }
}
