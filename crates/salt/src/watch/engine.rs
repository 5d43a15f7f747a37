//! Decides which keys to salt: measurements, flags and the time in, changes out.
//!
//! What must outlive the process is in the flags, so a new engine carries on where the old one was.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use evenkeel_skew::{SmoothedRate, Streak};

use super::collector::Measurement;
use crate::{Flag, NeverSalt};

/// A heavy key has this share of its partition, and this many times another partition's whole rate.
const HEAVY_SHARE: f64 = 0.3;
const HEAVY_RATE: f64 = 1.5;
/// A key is safe at this share of what its partition's consumer managed while it lagged.
const SAFE_USE: f64 = 0.6;
/// A key's rate is forgotten below this many records a second.
const NEGLIGIBLE_RATE: f64 = 0.01;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rules {
    /// Less lag than this is never a reason.
    pub lag_floor: u64,
    /// How many times the other partitions' median lag is too much.
    pub lag_ratio: f64,
    /// How long a state must last before it is acted on.
    pub sustain: Duration,
    /// The least time that a key stays salted.
    pub hold: Duration,
    /// Leave it to alerts to say which partitions lag.
    pub alerts_only: bool,
    pub never: NeverSalt,
}

impl Default for Rules {
    fn default() -> Self {
        let (sustain, hold) = (Duration::from_secs(60), Duration::from_secs(300));
        Self {
            lag_floor: 1_000,
            lag_ratio: 3.0,
            sustain,
            hold,
            alerts_only: false,
            never: NeverSalt::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub key: String,
    pub reason: String,
    /// `None` turns salting off.
    pub(super) flag: Option<Flag>,
}

impl Change {
    pub fn is_on(&self) -> bool {
        self.flag.is_some()
    }
}

#[derive(Clone, Default)]
struct Trend {
    incoming: SmoothedRate,
    consumed: SmoothedRate,
    keys: BTreeMap<String, SmoothedRate>,
    hot: Streak,
}

pub(super) struct Engine {
    rules: Rules,
    partitions: Vec<Trend>,
    calm: BTreeMap<String, Streak>,
}

impl Engine {
    pub fn new(rules: Rules) -> Self {
        Self { rules, partitions: Vec::new(), calm: BTreeMap::new() }
    }

    pub fn observe(&mut self, measured: &Measurement) {
        let (elapsed, memory) = (measured.elapsed, self.rules.sustain / 3);
        self.partitions.resize(measured.partitions.len(), Trend::default());
        for (trend, now) in self.partitions.iter_mut().zip(&measured.partitions) {
            trend.incoming.update(now.incoming, elapsed, memory);
            trend.consumed.update(now.consumed, elapsed, memory);
            for key in now.shares.keys() {
                trend.keys.entry(key.clone()).or_default();
            }
            trend.keys.retain(|key, rate| {
                rate.update(now.incoming * now.shares.get(key).unwrap_or(&0.0), elapsed, memory);
                rate.get() > NEGLIGIBLE_RATE
            });
        }
    }

    pub fn incoming(&self) -> Vec<f64> {
        self.partitions.iter().map(|trend| trend.incoming.get()).collect()
    }

    /// Over all partitions, so salting a key does not make it look quiet.
    pub fn rate_of(&self, key: &str) -> f64 {
        self.partitions.iter().filter_map(|trend| trend.keys.get(key)).fold(0.0, |sum, rate| sum + rate.get())
    }

    pub fn decide(
        &mut self,
        measured: &Measurement,
        flags: &BTreeMap<String, Flag>,
        alerted: &BTreeSet<usize>,
        now: Duration,
    ) -> Vec<Change> {
        let mut changes = Vec::new();
        for number in 0..self.partitions.len() {
            changes.extend(self.turn_on(number, measured, flags, alerted.contains(&number), now));
        }
        self.calm.retain(|key, _| flags.contains_key(key));
        for (key, flag) in flags.iter().filter(|(_, flag)| flag.automatic) {
            changes.extend(self.turn_off(key, flag, measured, now));
        }
        changes
    }

    fn turn_on(
        &mut self,
        number: usize,
        measured: &Measurement,
        flags: &BTreeMap<String, Flag>,
        alerted: bool,
        now: Duration,
    ) -> Option<Change> {
        let lag = measured.partitions[number].lag.filter(|lag| *lag > self.rules.lag_floor);
        let others = others_lag(measured, number);
        let is_skewed =
            lag.zip(others).is_some_and(|(lag, others)| lag as f64 > self.rules.lag_ratio * others as f64);
        let heavy = self.heavy_key(number, flags);
        let trend = &mut self.partitions[number];
        let lasted = trend.hot.has_lasted(is_skewed && heavy.is_some(), self.rules.sustain, now)
            && !self.rules.alerts_only;
        let (lag, (key, rate)) = lag.zip(heavy).filter(|_| lasted || alerted)?;

        trend.hot = Streak::default();
        let (cause, others) = (if lasted { "" } else { "an alert fired: " }, others.unwrap_or_default());
        let share = 100.0 * rate / trend.incoming.get();
        let reason = format!(
            "{cause}partition {number} lags by {lag}, the others by {others}, and the key is {share:.0}% of it at {rate:.0} a second"
        );
        let flag = Flag {
            automatic: true,
            since_ms: now.as_millis() as u64,
            reason: reason.clone(),
            safe_rate: SAFE_USE * trend.consumed.get(),
        };
        Some(Change { key, reason, flag: Some(flag) })
    }

    /// A stalled consumer lags too, but then no key stands out from the other partitions.
    fn heavy_key(&self, number: usize, flags: &BTreeMap<String, Flag>) -> Option<(String, f64)> {
        let (own, total) = (self.partitions[number].incoming.get(), self.incoming().iter().sum::<f64>());
        let elsewhere = (total - own) / (self.partitions.len() as f64 - 1.0).max(1.0);
        let keys = self.partitions[number].keys.iter().map(|(key, rate)| (key, rate.get()));
        let keys = keys.filter(|(key, _)| !flags.contains_key(*key) && !self.rules.never.covers(key));
        let (key, rate) = keys.max_by(|a, b| a.1.total_cmp(&b.1))?;
        (rate >= HEAVY_SHARE * own && rate >= HEAVY_RATE * elsewhere).then(|| (key.clone(), rate))
    }

    fn turn_off(&mut self, key: &str, flag: &Flag, measured: &Measurement, now: Duration) -> Option<Change> {
        let rate = self.rate_of(key);
        let other_keys = (self.incoming().iter().sum::<f64>() - rate) / self.partitions.len() as f64;
        let lag = measured.partitions.iter().filter_map(|partition| partition.lag).max().unwrap_or(0);
        let is_calm = lag <= self.rules.lag_floor
            && rate <= flag.safe_rate.max(other_keys)
            && !measured.elapsed.is_zero();
        let lasted = self.calm.entry(key.into()).or_default().has_lasted(is_calm, self.rules.sustain, now);
        let held = now >= Duration::from_millis(flag.since_ms).saturating_add(self.rules.hold);
        let reason = format!("the lag is down to {lag}, and the key to {rate:.0} a second");
        (lasted && held).then(|| Change { key: key.into(), reason, flag: None })
    }
}

/// Against the mean of all, one of three partitions could never be three times as far behind.
fn others_lag(measured: &Measurement, number: usize) -> Option<u64> {
    let others = measured.partitions.iter().enumerate().filter(|(other, _)| *other != number);
    let mut lags: Vec<_> = others.filter_map(|(_, partition)| partition.lag).collect();
    lags.sort_unstable();
    lags.get(lags.len().checked_sub(1)? / 2).copied()
}

#[cfg(test)]
mod tests;
