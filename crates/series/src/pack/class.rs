//! Groups packs by how much time they cover, so that a read knows how far back to look.
//!
//! A pack's key holds only its first time. Its **reach** is the time from there to its last reading. A read
//! from 10:00 must also fetch a pack that begins at 09:59 and reaches two minutes, so it starts its query
//! earlier by the longest possible reach.
//!
//! A quiet device's packs can reach for hours. With one bound for all packs, a read of a device that has
//! become busy would fetch hours of short packs in vain. So each pack has a **class**, which bounds its
//! reach, and each class is stored in a partition of its own.

use jiff::{SignedDuration, Timestamp};

use crate::{Position, Window, day_ends, utc_day};

/// About 17 ms. Each further class reaches four times as far, and the thirteenth a whole day.
const SHORTEST_REACH_NANOS: i64 = 1 << 24;
const LAST_CLASS: u8 = 13;

/// How far a pack can reach from its first time to its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Class(u8);

impl Class {
    /// Packs of one reading.
    pub const LONE: Self = Self(0);
    /// Packs of one added reading whose key is its position, so that a page can start or end within an instant.
    pub const ORDERED: Self = Self(LAST_CLASS + 1);

    pub(super) fn reaching(reach: SignedDuration) -> Self {
        (1..LAST_CLASS).map(Self).find(|class| class.reach() >= reach).unwrap_or(Self(LAST_CLASS))
    }

    pub fn from_number(number: u8) -> Option<Self> {
        (number <= Self::ORDERED.0).then_some(Self(number))
    }

    pub fn number(self) -> u8 {
        self.0
    }

    pub fn has_one_reading(self) -> bool {
        self == Self::LONE || self == Self::ORDERED
    }

    fn reach(self) -> SignedDuration {
        SignedDuration::from_nanos(if self.has_one_reading() {
            0
        } else {
            SHORTEST_REACH_NANOS << (2 * (self.0 - 1))
        })
    }

    /// The earliest first time of a pack that can hold a reading at `time` or later.
    pub fn look_back(self, time: Timestamp) -> Timestamp {
        time.checked_sub(self.reach()).unwrap_or(Timestamp::MIN).max(day_ends(utc_day(time)).0.time)
    }

    /// The merge's frontier for a partition of this class: no unread pack has a reading before this position,
    /// in the window's direction. `first` is where the last pack that was fetched begins.
    pub fn frontier_after(self, first: Position, window: Window) -> Position {
        if self == Self::ORDERED || !window.is_descending() {
            return first;
        }
        // A pack that is still unread begins no later, but may reach as far as the class allows.
        self.furthest(first.time)
    }

    /// The latest position in a pack of this class that begins at `first`.
    pub fn furthest(self, first: Timestamp) -> Position {
        let furthest = first.checked_add(self.reach()).unwrap_or(Timestamp::MAX);
        Position::last_at(furthest).min(day_ends(utc_day(first)).1)
    }
}
