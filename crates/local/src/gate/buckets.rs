//! Token buckets that each hold one second's write units.

use std::collections::HashMap;

use jiff::Timestamp;

/// Past this many buckets, the full ones are forgotten.
const TIDY_AT: usize = 50_000;

/// The write units a second that the gate lets through.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Capacity {
    pub partition: u32,
    /// A limit on each table as a whole.
    pub table: Option<u32>,
    /// Which partition a key is on. By default each has its own.
    pub partition_of: fn(&str) -> &str,
}

impl Capacity {
    pub fn of_partition(units: u32) -> Self {
        Self { partition: units, table: None, partition_of: |key| key }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Table(String),
    Partition { table: String, index: Option<String>, key: String },
}

impl Place {
    pub fn is_index(&self) -> bool {
        matches!(self, Self::Partition { index: Some(_), .. })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Charge {
    pub place: Place,
    pub units: f64,
}

struct Bucket {
    rate: f64,
    tokens: f64,
    at: Timestamp,
}

impl Bucket {
    fn refill(&mut self, now: Timestamp) -> &mut Self {
        self.tokens =
            self.rate.min(self.tokens + self.rate * now.duration_since(self.at).as_secs_f64().max(0.0));
        self.at = now;
        self
    }
}

pub(super) struct Buckets {
    capacity: Capacity,
    buckets: HashMap<Place, Bucket>,
    tidy_at: usize,
}

impl Buckets {
    pub fn new(capacity: Capacity) -> Self {
        Self { capacity, buckets: HashMap::new(), tidy_at: TIDY_AT }
    }

    /// Takes every charge, or none and names the first place that is out of units.
    pub fn take(&mut self, charges: &[Charge], now: Timestamp) -> Result<(), Place> {
        if self.buckets.len() > self.tidy_at {
            self.buckets.retain(|_, bucket| bucket.refill(now).tokens < bucket.rate);
            self.tidy_at = TIDY_AT.max(2 * self.buckets.len());
        }
        for charge in charges {
            // An item larger than a whole bucket passes when it is full, and leaves a debt.
            let bucket = self.bucket(&charge.place, now);
            if bucket.is_some_and(|bucket| bucket.tokens < charge.units.min(bucket.rate)) {
                return Err(charge.place.clone());
            }
        }
        for charge in charges {
            if let Some(bucket) = self.bucket(&charge.place, now) {
                bucket.tokens -= charge.units;
            }
        }
        Ok(())
    }

    pub fn refund<'a>(&mut self, charges: impl Iterator<Item = &'a Charge>) {
        for charge in charges {
            if let Some(bucket) = self.buckets.get_mut(&self.shared(&charge.place)) {
                bucket.tokens += charge.units;
            }
        }
    }

    fn bucket(&mut self, place: &Place, now: Timestamp) -> Option<&mut Bucket> {
        let rate = f64::from(match place {
            Place::Table(_) => self.capacity.table?,
            Place::Partition { .. } => self.capacity.partition,
        });
        let full = Bucket { rate, tokens: rate, at: now };
        Some(self.buckets.entry(self.shared(place)).or_insert(full).refill(now))
    }

    fn shared(&self, place: &Place) -> Place {
        let mut place = place.clone();
        if let Place::Partition { key, .. } = &mut place {
            *key = (self.capacity.partition_of)(key).to_owned();
        }
        place
    }
}
