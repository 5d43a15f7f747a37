//! The values that an exact percentile needs. Equal ones are counted, and not held again.

use evenkeel_series::Number;
use serde::{Deserialize, Serialize};

/// Fewer values than this are not worth sorting until a percentile is asked for.
const FEW: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Distribution {
    entries: Vec<Entry>,
    /// How many there were when they were last sorted. They are sorted again at twice that.
    sorted: usize,
}

/// A number and its count in 16 bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Entry {
    nearest: f64,
    /// What an integer has beyond the nearest float.
    rest: i16,
    is_integer: bool,
    count: u32,
}

impl Distribution {
    /// How many entries it holds, which is at most about twice its different values.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn add(&mut self, number: Number) {
        let nearest = number.as_float();
        self.entries.push(match number {
            Number::Integer(integer) => Entry {
                nearest,
                rest: (i128::from(integer) - nearest as i128) as i16,
                is_integer: true,
                count: 1,
            },
            Number::Float(_) => Entry { nearest, rest: 0, is_integer: false, count: 1 },
        });
        self.keep_small();
    }

    pub fn merge(&mut self, mut other: Self) {
        self.entries.append(&mut other.entries);
        self.keep_small();
    }

    #[inline]
    fn keep_small(&mut self) {
        if self.entries.len() > FEW.max(2 * self.sorted) {
            self.sort();
        }
    }

    fn sort(&mut self) {
        let order = |a: &Entry, b: &Entry| {
            a.nearest.total_cmp(&b.nearest).then((a.rest, a.is_integer).cmp(&(b.rest, b.is_integer)))
        };
        self.entries.sort_unstable_by(order);
        self.entries.dedup_by(|next, kept| {
            let both = kept.count.checked_add(next.count).filter(|_| order(next, kept).is_eq());
            both.map(|both| kept.count = both).is_some()
        });
        self.sorted = self.entries.len();
    }

    /// The least value has the rank 1.
    pub fn at_rank(&mut self, rank: u64) -> Option<Number> {
        if self.sorted < self.entries.len() {
            self.sort();
        }
        let mut passed = 0;
        let Entry { nearest, rest, is_integer, .. } = *self.entries.iter().find(|entry| {
            passed += u64::from(entry.count);
            passed >= rank
        })?;
        Some(if is_integer {
            Number::Integer((nearest as i128 + i128::from(rest)) as i64)
        } else {
            Number::Float(nearest)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_held_once_and_large_integers_stay_exact() {
        let numbers = [
            Number::Integer(i64::MIN),
            Number::Float(0.5),
            Number::Integer(i64::MAX - 1),
            Number::Integer(i64::MAX),
        ];
        let mut all = Distribution::default();
        numbers.iter().rev().cycle().take(40_000).for_each(|number| all.add(*number));
        assert!(all.len() <= FEW);
        assert_eq!([10_000, 10_001, 30_000, 30_001].map(|rank| all.at_rank(rank).unwrap()), numbers);
    }
}
