//! The memory and the time that a statement may take. It has no pages, so past either it fails.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use evenkeel_series::Value;
use evenkeel_store::{Error, Result};
use tokio::time::Instant;

const MOST_BYTES: usize = 256 << 20;
/// How much may be spent between two looks at the clock, and the least that one piece of work counts as.
const WORK_BETWEEN_LOOKS: usize = 64 << 10;
const LEAST_WORK: usize = 256;

pub const HOW_TO_NARROW: &str =
    "ask for a shorter time range, a longer GROUP BY time(), fewer series or fields, or a LIMIT";

pub(super) struct Budget {
    deadline: Instant,
    bytes: AtomicUsize,
    work: AtomicUsize,
}

impl Budget {
    pub fn new(deadline: Instant) -> Self {
        Self { deadline, bytes: 0.into(), work: 0.into() }
    }

    /// Counts a piece of work, which keeps about so many bytes.
    #[inline]
    pub fn spend(&self, bytes: usize) -> Result<()> {
        let (held, work) = (self.bytes.load(Relaxed).saturating_add(bytes), self.work.load(Relaxed));
        if held > MOST_BYTES {
            return Err(Error::Invalid(format!(
                "q: the statement needs over {} MB; {HOW_TO_NARROW}",
                MOST_BYTES >> 20
            )));
        }
        self.bytes.store(held, Relaxed);
        self.work.store(if work < WORK_BETWEEN_LOOKS { work + bytes.max(LEAST_WORK) } else { 0 }, Relaxed);
        if work < WORK_BETWEEN_LOOKS { Ok(()) } else { self.check_time() }
    }

    pub fn release(&self, bytes: usize) {
        self.bytes.store(self.bytes.load(Relaxed).saturating_sub(bytes), Relaxed);
    }

    pub fn check_time(&self) -> Result<()> {
        match Instant::now() < self.deadline {
            true => Ok(()),
            false => Err(Error::Invalid(format!("q: time ran out; with WHERE time > …, {HOW_TO_NARROW}"))),
        }
    }
}

/// About the bytes that a row of these takes.
pub(super) fn weight_of(values: &[Option<Value>]) -> usize {
    64 + size_of_val(values) + values.iter().flatten().map(Value::text_bytes).sum::<usize>()
}
