//! Time, randomness and counters, which are passed in so that tests can own them. With them come the caches that
//! age by that time, the spelling of durations, and the limit on open requests.

mod cache;
mod clock;
mod duration;
mod metrics;
mod random;
mod requests;

pub use cache::{Cache, Freshness, ReadCache};
pub use clock::Clock;
pub use duration::{InvalidDuration, parse_duration};
pub use metrics::Metrics;
pub use random::Random;
pub use requests::{RequestLimit, as_task};

/// What a process takes from its surroundings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ambient {
    pub clock: Clock,
    pub random: Random,
    pub metrics: Metrics,
    pub requests: RequestLimit,
}

impl Ambient {
    pub fn new(clock: Clock, random: Random) -> Self {
        Self { clock, random, metrics: Metrics::default(), requests: RequestLimit::default() }
    }

    /// The system's clock and entropy.
    pub fn system() -> Self {
        Self::new(Clock::system(), Random::from_entropy())
    }
}
