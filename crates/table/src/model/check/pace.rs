//! Keeps a scan to a rate of read units.

use std::time::Duration;

/// An eventually consistent read costs half a unit for each 4 KB begun.
const HALF_UNIT_BYTES: usize = 4_096;

pub(super) struct Pace {
    units_per_second: u32,
    half_units: usize,
    items_per_request: usize,
}

impl Pace {
    pub fn new(units_per_second: u32) -> Self {
        Self { units_per_second, half_units: 0, items_per_request: 1 }
    }

    /// Counts one reply. The next request is for as many such items as a second's units pay for. As others may be
    /// larger, that number at most doubles.
    pub fn spend(&mut self, items: usize, bytes: usize) {
        self.half_units += bytes.div_ceil(HALF_UNIT_BYTES).max(1);
        let Some(item_bytes) = bytes.checked_div(items) else { return };
        let affordable =
            (self.units_per_second as usize).saturating_mul(2 * HALF_UNIT_BYTES) / item_bytes.max(1);
        self.items_per_request = affordable.clamp(1, self.items_per_request.max(2 * items));
    }

    pub fn units(&self) -> f64 {
        self.half_units as f64 / 2.0
    }

    /// How long the units so far take at the rate.
    pub fn time_spent(&self) -> Duration {
        Duration::from_secs_f64(self.units() / f64::from(self.units_per_second))
    }

    pub fn items_per_request(&self) -> usize {
        self.items_per_request
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_takes_a_second_s_units_and_the_next_waits_for_them() {
        let mut pace = Pace::new(10);
        pace.spend(0, 0);
        pace.spend(1, 4_097);
        assert_eq!((pace.units(), pace.time_spent()), (1.5, Duration::from_millis(150)));
        let limits = [100, 100, 100, 20_480, 400_000, 100].map(|item_bytes| {
            pace.spend(pace.items_per_request(), pace.items_per_request() * item_bytes);
            pace.items_per_request()
        });
        assert_eq!(limits, [4, 8, 16, 4, 1, 2]);
    }
}
