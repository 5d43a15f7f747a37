//! Decides which devices may share a group, and how many go to each.

use evenkeel_formats::DeviceReadings;
use evenkeel_series::{Members, Reading};

use crate::catch_all;

/// A device that takes this many readings a second is busy, and stays alone.
const BUSY_RATE: f64 = 3.0;

/// Whether a device that took so many readings in so long may share a group.
pub fn is_quiet_rate(instants: u64, seconds: f64) -> bool {
    instants <= 3 || ((instants - 1) as f64) < BUSY_RATE * seconds
}

/// A catch-all never is. It can have thousands of series, which each read of another member would fetch.
pub(super) fn is_quiet(sent: &DeviceReadings) -> bool {
    let mut times = Vec::from_iter(sent.readings.iter().map(Reading::time));
    times.sort();
    times.dedup();
    let seconds = times
        .first()
        .zip(times.last())
        .map_or(0.0, |(first, last)| last.duration_since(*first).as_secs_f64());
    is_quiet_rate(times.len() as u64, seconds) && catch_all::user_of(&sent.id).is_none()
}

/// How many of some devices go to each group that has room, and then to each new one. New ones are of one size, so that
/// all have room to grow. A single device that is left over goes to none.
pub(super) fn group_sizes(mut devices: usize, rooms: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut sizes = Vec::new();
    for room in rooms {
        sizes.extend((devices > 0).then_some(room.min(devices)));
        devices = devices.saturating_sub(room);
    }
    let groups = if devices > 1 { devices.div_ceil(Members::MOST.into()) } else { 0 };
    sizes.extend((0..groups).map(|number| (devices + number) / groups));
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_with_room_are_filled_first_and_new_ones_are_even() {
        let sizes = |devices, rooms: &[usize]| group_sizes(devices, rooms.iter().copied());
        assert_eq!(
            [sizes(1, &[]), sizes(2, &[]), sizes(63, &[]), sizes(65, &[])],
            [vec![], vec![2], vec![63], vec![32, 33]]
        );
        assert_eq!(
            [sizes(1, &[13, 13]), sizes(14, &[13]), sizes(200, &[])],
            [vec![1], vec![13], vec![50; 4]]
        );
        assert_eq!(sizes(30, &[13, 2]), [13, 2, 15]);
    }
}
