//! One writer's view of one key: which writes to report, and when a throttle is worth a look.

use std::time::Duration;

use crate::Policy;

/// The least time between two samples of one writer. A busy writer adds up its samples meanwhile. Otherwise
/// its writes to the counter could throttle the write that raises the shard count.
const SAMPLE_SPACING: Duration = Duration::from_millis(100);
const LOOK_SPACING: Duration = Duration::from_millis(400);
const THROTTLE_MEMORY: Duration = Duration::from_secs(2);
const LIMIT_MEMORY: Duration = Duration::from_secs(5);

/// What to add to the shared counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// The write units that this sample stands for.
    pub units: u64,
    /// The units throttled since this writer's last sample. No decision uses it.
    pub throttled: u64,
}

/// A writer's memory of one key. Losing it is harmless.
#[derive(Clone, Debug, Default)]
pub struct Meter {
    unsent: Sample,
    added_at: Duration,
    sampled_at: Option<Duration>,
    looked_at: Option<Duration>,
    limited_at: Option<Duration>,
}

impl Meter {
    /// Notes `units` of this key's own load, and sometimes returns a sample to send. `roll` is
    /// uniform in `0.0..1.0`.
    ///
    /// Note each unit once: when it is accepted, or when its own partition throttles it.
    pub fn wrote(
        &mut self,
        policy: &Policy,
        count: u16,
        units: u64,
        roll: f64,
        now: Duration,
    ) -> Option<Sample> {
        // Drop units that were saved up long ago, as before a Lambda instance froze. They are not current
        // load.
        if !is_recent(Some(self.added_at), policy.window(), now) {
            self.unsent.units = 0;
        }
        let step = policy.step(count);
        if roll * step < units as f64 {
            self.unsent.units += units.max(step as u64);
            self.added_at = now;
        }
        if self.unsent.units == 0 || is_recent(self.sampled_at, SAMPLE_SPACING, now) {
            return None;
        }
        self.sampled_at = Some(now);
        Some(std::mem::take(&mut self.unsent))
    }

    /// Notes a throttle for the next sample to carry.
    pub fn throttled(&mut self, units: u64) {
        self.unsent.throttled += units;
    }

    /// Whether a throttled writer should now read the key's count and heat again.
    pub fn should_look(&mut self, now: Duration) -> bool {
        let due = !is_recent(self.looked_at, LOOK_SPACING, now);
        if due {
            self.looked_at = Some(now);
        }
        due
    }

    /// Whether the key's own partitions throttled a write lately. If so, a throttle that comes without a
    /// reason is assumed to have the same cause.
    pub fn is_throttled(&self, now: Duration) -> bool {
        is_recent(self.looked_at, THROTTLE_MEMORY, now) && !self.is_limited(now)
    }

    /// Notes a throttle by a table's or an account's limit.
    pub fn met_limit(&mut self, now: Duration) {
        self.limited_at = Some(now);
    }

    /// Whether such a limit was met lately. More shards would not help then.
    pub fn is_limited(&self, now: Duration) -> bool {
        is_recent(self.limited_at, LIMIT_MEMORY, now)
    }
}

/// It compares in both directions. Otherwise, after the clock is set back an hour, a moment from just before
/// would count as recent for that whole hour.
fn is_recent(moment: Option<Duration>, within: Duration, now: Duration) -> bool {
    moment.is_some_and(|moment| now.abs_diff(moment) < within)
}
