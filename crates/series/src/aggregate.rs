//! The figures of some numbers, whatever series they are of.

use serde::{Deserialize, Serialize};

use crate::{Number, Point, Sum};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    pub(crate) count: u64,
    pub(crate) sum: Sum,
    /// Of equal values, each is the earliest.
    pub min: Point,
    pub max: Point,
    pub first: Point,
    pub last: Point,
    /// A running mean, and the sum of the squared distances from it (Welford's method). A sum of squares would lose
    /// the spread of a meter whose values are large and close.
    pub(crate) centre: f64,
    pub(crate) squares: f64,
}

impl Aggregate {
    pub fn of(point @ Point { value, .. }: Point) -> Self {
        let (mut sum, centre) = (Sum::default(), value.as_float());
        sum.add(value);
        Self { count: 1, sum, min: point, max: point, first: point, last: point, centre, squares: 0.0 }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// An integer, and exact, if all values were and it fits one. `None` if it is too large for a float.
    pub fn sum(&self) -> Option<Number> {
        self.sum.value()
    }

    pub fn mean(&self) -> f64 {
        self.sum.divided_by(self.count as f64).max(self.min.value.as_float()).min(self.max.value.as_float())
    }

    /// The sample's standard deviation. `None` for one value, or if its square is too large for a float.
    pub fn deviation(&self) -> Option<f64> {
        let squares = if self.min.value == self.max.value { 0.0 } else { self.squares };
        Some((squares / (self.count - 1) as f64).sqrt()).filter(|deviation| deviation.is_finite())
    }

    /// Unless it is no earlier than the others, the first and the last value come to mean nothing.
    #[inline]
    pub fn add(&mut self, point @ Point { value, .. }: Point) {
        self.sum.add(value);
        self.extend(1, point, point);
        let distance = value.as_float() - self.centre;
        self.centre += distance / self.count as f64;
        self.squares += distance * (value.as_float() - self.centre);
        self.last = point;
    }

    /// Where times are equal, the other's values count as later.
    pub fn merge(&mut self, other: &Self) {
        let (distance, own) = (other.centre - self.centre, self.count as f64);
        self.sum.merge(&other.sum);
        self.extend(other.count, other.min, other.max);
        let shift = distance * (other.count as f64 / self.count as f64);
        self.centre += shift;
        self.squares += other.squares + distance * shift * own;
        if other.first.time < self.first.time {
            self.first = other.first;
        }
        if other.last.time >= self.last.time {
            self.last = other.last;
        }
    }

    #[inline]
    fn extend(&mut self, count: u64, min: Point, max: Point) {
        self.count = self.count.saturating_add(count);
        if min.value.compare(self.min.value).then(min.time.cmp(&self.min.time)).is_lt() {
            self.min = min;
        }
        if max.value.compare(self.max.value).then(self.max.time.cmp(&max.time)).is_gt() {
            self.max = max;
        }
    }
}
