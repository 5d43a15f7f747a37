//! Decides how many shards a hot key should have. Observations and time go in, decisions come out.
//!
//! There is no I/O, clock or randomness here. A time is a [`Duration`](std::time::Duration) since
//! any origin that all callers share, such as the Unix epoch.
//!
//! No writer sees all of a key's load. So each keeps a [`Meter`], which picks a few of its writes at random
//! as [`Sample`]s. The caller adds those to a [`Heat`] counter that all writers share, and asks the
//! [`Policy`] whether the rate that the counter shows calls for another shard count.
//!
//! ```
//! use std::time::Duration;
//!
//! use evenkeel_skew::{Heat, Policy, Reason, Width};
//!
//! // One shard has been offered 12,000 units in four seconds.
//! let (start, now) = (Duration::from_secs(600), Duration::from_secs(604));
//! let heat = Heat { window: start, count: 1, units: 12_000, samples: 180, first_at: start, last_at: now };
//! let width = Width { count: 1, changed_at: Duration::ZERO };
//!
//! let decision = Policy::default().on_sample(width, &heat, now).unwrap();
//! assert_eq!((decision.count, decision.reason), (5, Reason::Rate));
//! ```

#![deny(missing_docs)]

mod heat;
mod meter;
mod pacer;
mod policy;
mod trend;

pub use heat::Heat;
pub use meter::{Meter, Sample};
pub use pacer::Pacer;
pub use policy::{Decision, Policy, Reason, Width};
pub use trend::{SmoothedRate, Streak};
