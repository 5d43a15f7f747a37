//! Alerts: rules that a scheduled job holds against an owner's latest readings. They add nothing to a write.
//!
//! ```text
//! Evaluator ─ Step: one read of a window ─▶ Breaches, Silences ─ episodes ─▶ State: what was told
//!                                                                               │ one transaction
//!                                             a Topic, the list of events ◀─ outbox
//! ```

mod episodes;
mod evaluator;
mod event;
mod items;
mod message;
mod outbox;
mod progress;
mod rule;
mod rules;
mod silence;
mod state;
mod step;
#[cfg(test)]
mod tests;
mod threshold;

pub use self::evaluator::Evaluator;
pub use self::event::{Change, Event};
pub(crate) use self::items::model;
pub use self::message::Message;
pub use self::outbox::Topic;
pub use self::rule::{Condition, Length, Rule, Threshold};
pub use self::rules::{Alert, Alerts, Health};
