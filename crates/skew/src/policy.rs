//! The thresholds, and the three decisions about a key's shard count: raise it because of the rate, raise it
//! after a throttle, and lower it when the key is quiet.
//!
//! A key's **use** is its write rate divided by the capacity of all its shards. For example, 1,200 units a
//! second on two shards of 1,000 is a use of 0.6. The **hold** is how long a count must have stood, with a
//! low rate, before it is lowered.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Heat;

/// The share of its shards' capacity that a key is sized to use.
const TARGET_USE: f64 = 0.6;
/// The use at which the rate alone raises the count.
const RAISE_USE: f64 = 0.8;
/// From this use on, a throttle is blamed on this key, and not on another key in the same partition.
const EXPLAINING_USE: f64 = 0.7;
/// A throttle doubles the count, but not so far that the use would fall below this.
const EMPTIEST_USE: f64 = 0.5;
/// A count is lowered only to this share of itself or less.
const WORTH_LOWERING: f64 = 0.75;
/// Samples a second from a key that fills one shard.
const SAMPLES_AT_FULL_USE: f64 = 15.0;
/// The share of one partition's write capacity that a key's samples may spend on its heat counter.
const COUNTER_USE: f64 = 0.1;
const RAISE_SPACING: Duration = Duration::from_secs(1);
/// The shortest time that a rate is averaged over. It is shorter after a throttle, which is evidence in
/// itself.
const RATE_EVIDENCE: Duration = Duration::from_secs(2);
const THROTTLE_EVIDENCE: Duration = Duration::from_secs(1);

/// The limits that decisions are made within.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    capacity: f64,
    cap: u16,
    hold: Duration,
}

/// A key's shard count, and when it last changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Width {
    /// How many shards writers use.
    pub count: u16,
    /// When that count was set.
    pub changed_at: Duration,
}

/// Why a count changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Reason {
    /// The rate neared the shards' capacity.
    Rate,
    /// A write was throttled, and the key's own rate explains it.
    Throttle,
    /// The rate stayed low for the hold time.
    Quiet,
    /// Somebody set it.
    Manual,
}

/// What a key's count should become.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Decision {
    /// The count to use. It equals the present one only when that is at the cap.
    pub count: u16,
    /// Why.
    pub reason: Reason,
    /// The write units a second that it rests on.
    pub rate: f64,
    /// The key needs more shards than the cap allows.
    pub capped: bool,
}

impl Default for Policy {
    /// DynamoDB's 1,000 write units a partition, at most 64 shards, and a 5-minute hold.
    fn default() -> Self {
        Self { capacity: 1_000.0, cap: 64, hold: Duration::from_secs(300) }
    }
}

impl Policy {
    /// How long a writer may use a count that it has read.
    pub const CACHE_LIFETIME: Duration = Duration::from_secs(2);

    /// The write units a second that one shard takes.
    #[must_use]
    pub fn with_capacity(self, units: u32) -> Self {
        Self { capacity: units.max(1).into(), ..self }
    }

    /// The most shards that a key may have.
    #[must_use]
    pub fn with_cap(self, cap: u16) -> Self {
        Self { cap: cap.max(1), ..self }
    }

    /// The least time before a count is lowered.
    #[must_use]
    pub fn with_hold(self, hold: Duration) -> Self {
        Self { hold, ..self }
    }

    /// See [`Policy::with_cap`].
    pub fn cap(&self) -> u16 {
        self.cap
    }

    /// See [`Policy::with_hold`].
    pub fn hold(&self) -> Duration {
        self.hold
    }

    /// How long one [`Heat`] counter collects, in whole seconds.
    pub fn window(&self) -> Duration {
        Duration::from_secs((self.hold.as_secs() / 3).clamp(2, 10))
    }

    /// The start of the window that holds `time`.
    pub fn window_of(&self, time: Duration) -> Duration {
        Duration::from_secs(time.as_secs() - time.as_secs() % self.window().as_secs())
    }

    /// After adding a sample to `heat`: raise the count before anything is throttled?
    pub fn on_sample(&self, width: Width, heat: &Heat, now: Duration) -> Option<Decision> {
        let estimate = heat.estimate(self.step(heat.count), RATE_EVIDENCE);
        // The counter is looked at many times a minute, so noise alone must be very unlikely to pass.
        let hot = self.usage(estimate.rate, width) >= RAISE_USE
            && self.usage(estimate.at_least(3.5), width) > TARGET_USE;
        let wanted = self.shards_for(estimate.at_least(1.5), TARGET_USE);
        hot.then(|| self.raise(width, wanted, Reason::Rate, estimate.rate, now))?
    }

    /// After a partition throttled a write: was it this key's own doing?
    pub fn on_throttle(&self, width: Width, heat: &Heat, now: Duration) -> Option<Decision> {
        let estimate = heat.estimate(self.step(heat.count), THROTTLE_EVIDENCE);
        let explained = self.usage(estimate.at_least(1.0), width) >= EXPLAINING_USE
            && self.usage(estimate.at_least(2.5), width) >= EMPTIEST_USE;
        let rate = estimate.at_least(1.0);
        let doubled = (2.0 * f64::from(width.count)).min(self.shards_for(rate, EMPTIEST_USE));
        let wanted = doubled.max(self.shards_for(rate, TARGET_USE));
        explained.then(|| self.raise(width, wanted, Reason::Throttle, estimate.rate, now))?
    }

    /// On a schedule: lower the count? `history` holds the counters from [`Policy::review_from`] on.
    pub fn on_review(&self, width: Width, history: &[Heat], now: Duration) -> Option<Decision> {
        if now < width.changed_at.saturating_add(self.hold) {
            return None;
        }
        let mut window_units = BTreeMap::<Duration, u64>::new();
        let mut peak = 0.0_f64;
        for heat in history.iter().filter(|heat| heat.window >= self.review_from(now)) {
            *window_units.entry(heat.window).or_default() += heat.units;
            // A burst shorter than a window is enough to raise the count, so it must also prevent a lowering.
            peak = peak.max(heat.estimate(self.step(heat.count), RATE_EVIDENCE).at_least(2.0));
        }
        let busiest = window_units.into_values().max().unwrap_or(0);
        let peak = peak.max(busiest as f64 / self.window().as_secs_f64());

        let wanted = self.shards_for(peak, TARGET_USE);
        let lower = Decision { count: wanted as u16, reason: Reason::Quiet, rate: peak, capped: false };
        (wanted <= f64::from(width.count) * WORTH_LOWERING).then_some(lower)
    }

    /// The first window that a review at `now` looks at.
    pub fn review_from(&self, now: Duration) -> Duration {
        self.window_of(now.saturating_sub(self.hold))
    }

    /// The write units that one sample of small writes stands for. A key with more shards is sampled more
    /// often, which lowers the noise, but never so often that the counter itself becomes a hot key.
    pub(crate) fn step(&self, count: u16) -> f64 {
        let count = f64::from(count);
        let samples = (SAMPLES_AT_FULL_USE * count.powf(0.75)).min(self.capacity * COUNTER_USE);
        (self.capacity * count / samples.max(SAMPLES_AT_FULL_USE)).ceil()
    }

    fn raise(&self, width: Width, wanted: f64, reason: Reason, rate: f64, now: Duration) -> Option<Decision> {
        let count = (wanted.min(self.cap.into()) as u16).max(width.count);
        let capped = wanted > f64::from(self.cap);
        let due = now.abs_diff(width.changed_at) >= RAISE_SPACING;
        (due && (count > width.count || capped)).then_some(Decision { count, reason, rate, capped })
    }

    fn usage(&self, rate: f64, width: Width) -> f64 {
        rate / (self.capacity * f64::from(width.count))
    }

    fn shards_for(&self, rate: f64, usage: f64) -> f64 {
        (rate / (self.capacity * usage)).ceil().max(1.0)
    }
}
