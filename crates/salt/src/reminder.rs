//! Spaces out a warning about a state that lasts.

use std::time::{Duration, Instant};

pub(crate) struct Reminder {
    pause: Duration,
    given_at: Option<Instant>,
}

impl Reminder {
    pub fn every(pause: Duration) -> Self {
        Self { pause, given_at: None }
    }

    /// True the first time, and then once in each pause.
    pub fn is_due(&mut self) -> bool {
        let is_due = self.given_at.is_none_or(|given_at| given_at.elapsed() >= self.pause);
        if is_due {
            self.given_at = Some(Instant::now());
        }
        is_due
    }
}

impl Default for Reminder {
    fn default() -> Self {
        Self::every(Duration::from_secs(60))
    }
}
