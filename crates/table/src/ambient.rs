//! Time, randomness and counters. They are passed in, so that tests can own them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// What a process takes from its surroundings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ambient {
    pub clock: Clock,
    pub random: Random,
    pub metrics: Metrics,
}

impl Ambient {
    pub fn new(clock: Clock, random: Random) -> Self {
        Self { clock, random, metrics: Metrics::default() }
    }

    /// The system's clock and entropy.
    pub fn system() -> Self {
        Self::new(Clock::system(), Random::from_entropy())
    }
}

/// Wall-clock time. Unlike a monotonic clock, it also counts the time a Lambda instance was frozen.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Timestamp + Send + Sync>);

impl Clock {
    #[expect(clippy::disallowed_methods, reason = "the one place that reads the system's time")]
    pub fn system() -> Self {
        Self::from_fn(Timestamp::now)
    }

    pub fn from_fn(now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub fn now(&self) -> Timestamp {
        (self.0)()
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Clock").field(&self.now()).finish()
    }
}

/// A shared cryptographic generator.
#[derive(Clone, Debug)]
pub struct Random(Arc<Mutex<StdRng>>);

impl Random {
    #[expect(clippy::disallowed_methods, reason = "the one place that takes the system's entropy")]
    pub fn from_entropy() -> Self {
        Self(Arc::new(Mutex::new(rand::make_rng())))
    }

    /// A repeatable sequence, for tests. Never make secrets with it.
    pub fn seeded(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(StdRng::seed_from_u64(seed))))
    }

    /// Uniform in `0.0..1.0`.
    pub fn fraction(&self) -> f64 {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).random()
    }

    pub fn bytes<const N: usize>(&self) -> [u8; N] {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).random()
    }

    pub fn number(&self) -> u64 {
        u64::from_le_bytes(self.bytes())
    }
}

/// Named counters, which the host drains and publishes.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Arc<Mutex<BTreeMap<&'static str, u64>>>);

impl Metrics {
    pub fn count(&self, name: &'static str, amount: usize) {
        if amount > 0 {
            let mut counters = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            *counters.entry(name).or_default() += amount as u64;
        }
    }

    /// Everything counted since the last call.
    pub fn drain(&self) -> BTreeMap<&'static str, u64> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
