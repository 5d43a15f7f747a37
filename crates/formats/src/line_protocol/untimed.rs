//! The times of lines that have none.
//!
//! They get the request's. But a line that repeats a series and a field would then replace the earlier one, and three
//! tips of a rain gauge would count once. So it is a nanosecond later.

use std::collections::HashMap;
use std::sync::Arc;

use evenkeel_series::{Series, Values};
use jiff::{SignedDuration, Timestamp};

#[derive(Debug)]
pub(super) struct Untimed {
    now: Timestamp,
    /// By device and series, the nanoseconds that each field's next value must come after `now`.
    delays: HashMap<(String, u64), HashMap<Arc<str>, i64>>,
}

impl Untimed {
    pub fn new(now: Timestamp) -> Self {
        Self { now, delays: HashMap::new() }
    }

    pub fn time_of(&mut self, device: &str, series: &Series, fields: &Values) -> Timestamp {
        let delays = self.delays.entry((device.into(), series.hash())).or_default();
        let delay = fields.iter().filter_map(|(name, _)| delays.get(name).copied()).max().unwrap_or(0);
        delays.extend(fields.as_slice().iter().map(|field| (field.name.clone(), delay + 1)));
        self.now.checked_add(SignedDuration::from_nanos(delay)).unwrap_or(self.now)
    }
}
