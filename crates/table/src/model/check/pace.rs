//! Keeps a scan to a rate of read units.

use std::time::Duration;

/// An eventually consistent read costs half a unit for each 4 KB begun.
const HALF_UNIT_BYTES: usize = 4_096;

pub(super) struct Pace {
    units_per_second: u32,
    half_units: usize,
    /// The largest item so far.
    largest: Option<usize>,
}

impl Pace {
    pub fn new(units_per_second: u32) -> Self {
        Self { units_per_second, half_units: 0, largest: None }
    }

    /// Counts one reply, by the sizes of its items.
    pub fn spend(&mut self, sizes: impl Iterator<Item = usize> + Clone) {
        self.half_units += sizes.clone().sum::<usize>().div_ceil(HALF_UNIT_BYTES).max(1);
        self.largest = self.largest.max(sizes.max());
    }

    pub fn units(&self) -> f64 {
        self.half_units as f64 / 2.0
    }

    /// How long the units so far take at the rate.
    pub fn time_spent(&self) -> Duration {
        Duration::from_secs_f64(self.units() / f64::from(self.units_per_second))
    }

    /// As many as a second's units pay for, if none is larger than those seen.
    pub fn items_per_request(&self) -> usize {
        let bytes = (self.units_per_second as usize).saturating_mul(2 * HALF_UNIT_BYTES);
        self.largest.map_or(1, |largest| (bytes / largest.max(1)).max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_takes_a_second_s_units_and_the_next_waits_for_them() {
        let mut pace = Pace::new(10);
        assert_eq!(pace.items_per_request(), 1);
        pace.spend([].into_iter());
        pace.spend([1_000, 3_097].into_iter());
        assert_eq!((pace.units(), pace.time_spent()), (1.5, Duration::from_millis(150)));
        assert_eq!(pace.items_per_request(), 26);
        pace.spend([400_000].into_iter());
        assert_eq!((pace.units(), pace.items_per_request()), (50.5, 1));
    }
}
