//! The buckets that a question cuts time into.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use evenkeel_series::Calendar;
use jiff::Timestamp;

use crate::lanes::{Period, period};

const MOST_REMEMBERED: usize = 4_096;

pub(crate) struct Buckets {
    /// Without one, all of time is one bucket.
    pub calendar: Option<Calendar>,
    /// Each bucket's end by its start. Working one out in a zone costs more than adding to it.
    known: Mutex<BTreeMap<Timestamp, Timestamp>>,
}

impl Buckets {
    pub fn new(calendar: Option<Calendar>) -> Arc<Self> {
        Self { calendar, known: Mutex::default() }.into()
    }

    pub fn of(&self, time: Timestamp) -> Period {
        let Some(calendar) = &self.calendar else { return period(None, None) };
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((start, end)) = known.range(..=time).next_back().filter(|(_, end)| time < **end) {
            return *start..*end;
        }
        if known.len() == MOST_REMEMBERED {
            known.clear();
        }
        let (start, end) = calendar.bucket_of(time);
        start..*known.entry(start).or_insert(end.unwrap_or(Timestamp::MAX))
    }
}
