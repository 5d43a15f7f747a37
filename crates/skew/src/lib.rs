//! Decides how wide a hot key should be. Observations and time go in, decisions come out.
//!
//! There is no I/O, clock or randomness here. A time is a [`Duration`](std::time::Duration) since
//! any origin that all callers share, such as the Unix epoch.
//!
//! Each writer keeps a [`Meter`], which turns a few of its writes into [`Sample`]s. The host adds
//! those to a shared [`Heat`] counter, and asks the [`Policy`] what the counter means.

mod heat;
mod meter;
mod policy;
mod trend;

pub use heat::Heat;
pub use meter::{Meter, Sample};
pub use policy::{Decision, Policy, Reason, Width};
pub use trend::{SmoothedRate, Streak};
