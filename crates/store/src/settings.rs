//! The store's settings, and the times that follow from them.

use std::time::Duration;

use evenkeel_archive::CompactionLimits;
use evenkeel_series::{day_ends, utc_day};
use evenkeel_shard::Policy;
use evenkeel_table::Expiry;
use jiff::Timestamp;
use jiff::civil::Date;

pub(crate) const DAY: Duration = Duration::from_secs(86_400);
const SEAL_AFTER: Duration = Duration::from_secs(3_600);

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// How long a reading stays in DynamoDB.
    pub retention: Duration,
    /// How long after its end a day is copied to S3. `None` leaves that to TTL and the archiver.
    pub seal_after: Option<Duration>,
    /// Longer than any request or function runs. Whatever they might still rely on is kept this long.
    pub grace: Duration,
    pub policy: Policy,
    pub compaction: CompactionLimits,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            retention: 90 * DAY,
            seal_after: Some(SEAL_AFTER),
            grace: Duration::from_secs(600),
            policy: Policy::default(),
            compaction: CompactionLimits::default(),
        }
    }
}

impl Settings {
    /// When the day becomes **ripe**: old enough to be sealed, if no writer keeps it open.
    pub(crate) fn ripe_at(&self, date: Date) -> Timestamp {
        later(end_of(date), self.seal_after.unwrap_or(SEAL_AFTER))
    }

    /// The latest day that is ripe `now`.
    pub(crate) fn last_ripe_day(&self, now: Timestamp) -> Date {
        let wait = self.seal_after.unwrap_or(SEAL_AFTER).saturating_add(DAY);
        now.checked_sub(wait).map_or(Date::MIN, utc_day)
    }

    /// The first writer of a current day opens it until this time, shortly before it can be sealed. Later
    /// writers then find it open, and need no extra write.
    pub(crate) fn stays_open_until(&self, date: Date) -> Timestamp {
        let quiet_by = self.ripe_at(date).min(later(end_of(date), SEAL_AFTER));
        quiet_by.checked_sub(self.grace).unwrap_or(Timestamp::MIN)
    }

    /// When a pack expires, if its last reading is at `last` and it arrives `now`.
    pub(crate) fn expiry(&self, last: Timestamp, now: Timestamp) -> Expiry {
        // DynamoDB ignores an expiry over five years old, so an old backfill's counts from its arrival.
        let expiry = Expiry::after(last, self.retention).max(Expiry::passed_at(now));
        match self.seal_after.filter(|_| self.retention >= 2 * DAY) {
            // Keep the pack for a day after sealing is due, so that TTL removes only what is in S3 already.
            Some(wait) => expiry.max(Expiry::after(end_of(utc_day(last)).max(now), wait.saturating_add(DAY))),
            None => expiry,
        }
    }
}

/// It stops at the last time there is.
pub fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

/// The midnight at which a day ends.
fn end_of(date: Date) -> Timestamp {
    later(day_ends(date).1.time, Duration::from_nanos(1))
}
