//! Rate estimation from a sampled counter.

use std::time::Duration;

/// The samples of all writers that used one shard count during one window.
///
/// Each shard count has its own counter. After a raise, the new count is then judged only on the load since
/// the raise, and not on an average that includes the time before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heat {
    /// When the window began.
    pub window: Duration,
    /// The shard count that these writers used.
    pub count: u16,
    /// The write units that the samples stand for.
    pub units: u64,
    /// How many samples were added.
    pub samples: u64,
    /// When the first was added.
    pub first_at: Duration,
    /// When the last was added.
    pub last_at: Duration,
}

/// Units a second, and how far sampling may have moved that figure.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub rate: f64,
    deviation: f64,
}

impl Heat {
    /// Estimates the key's rate. `step` is the write units that one sample of small writes stands for.
    /// Samples that cover less time than `shortest` are averaged over `shortest`, so that a single burst does
    /// not look like an enormous rate.
    pub(crate) fn estimate(&self, step: f64, shortest: Duration) -> Estimate {
        let samples = self.samples.max(2) as f64;
        // n samples span n - 1 gaps, but carry the load of n.
        let span = self.last_at.saturating_sub(self.first_at).as_secs_f64() * samples / (samples - 1.0);
        let seconds = span.max(shortest.as_secs_f64());
        let units = self.units as f64;
        Estimate { rate: units / seconds, deviation: (units * step).sqrt() / seconds }
    }
}

impl Estimate {
    /// The rate, less this many standard deviations of sampling noise.
    pub fn at_least(self, deviations: f64) -> f64 {
        (self.rate - deviations * self.deviation).max(0.0)
    }
}
