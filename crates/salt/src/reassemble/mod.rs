//! The one-machine reassembler. It reads a salted topic, and computes the count, sum, minimum and maximum for
//! each original key in each fixed **window** of event time.
//!
//! When a window **closes**, its totals are written and never change. A record that arrives for a closed
//! window is **late**, and goes into a separate file of **corrections**. Totals plus corrections equal the
//! totals of the unsalted stream. Late and unreadable records are also **set aside**: saved whole, with the
//! reason.

mod clock;
mod corrected;
mod folder;
mod record;
mod source;
mod spill;
mod status;
mod total;
mod windows;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message};

pub use self::corrected::write_corrected_totals;
use self::folder::{Folder, Progress};
use self::source::Source;
pub use self::status::Status;
use self::status::Warnings;
use self::windows::Refusal;
use crate::{Error, Result, wall_clock};

const CHECKPOINT_PAUSE: Duration = Duration::from_secs(1);
/// These two bound the memory, and the size of a checkpoint.
const MOST_OPEN_BYTES: usize = 16 << 20;
const MOST_SET_ASIDE_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    pub topic: String,
    /// Holds the checkpoint, `totals.jsonl`, `corrections.jsonl` and `set-aside.jsonl`.
    pub folder: PathBuf,
    /// Offsets are committed to it, only so that its lag can be watched.
    pub group: String,
    pub window: Duration,
    /// How far out of order one partition's records may be.
    pub lateness: Duration,
    /// A record whose time is further ahead of this machine's clock is set aside.
    pub max_ahead: Duration,
    /// A partition that has been read to its end, and whose time then stands still this long, holds no window open.
    /// After an outage, no window closes for this long.
    pub idle_after: Duration,
    pub value_field: String,
    /// Without one, the event time is the record's Kafka timestamp.
    pub time_field: Option<String>,
    /// Stop at the end of the topic, and close every window.
    pub until_end: bool,
}

impl Settings {
    pub fn new(topic: &str, folder: impl Into<PathBuf>) -> Self {
        Self {
            topic: topic.into(),
            folder: folder.into(),
            group: "evenkeel-reassemble".into(),
            window: Duration::from_secs(60),
            lateness: Duration::from_secs(5),
            max_ahead: Duration::from_secs(30 * 60),
            idle_after: Duration::from_secs(30),
            value_field: "value".into(),
            time_field: None,
            until_end: false,
        }
    }
}

/// Records so far, over all runs in the folder.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Counts {
    pub counted: u64,
    pub late: u64,
    pub unreadable: u64,
}

/// Runs until `should_stop`, or the end if the settings say so. It may be killed at any moment.
/// `should_stop` is given the status, about once a second.
pub fn run(
    config: &ClientConfig,
    settings: &Settings,
    mut should_stop: impl FnMut(Status) -> bool,
) -> Result<Counts> {
    if settings.window.as_millis() == 0 {
        return Err(Error::Invalid("window: must be at least 1ms".into()));
    }
    let (folder, mut progress) = Folder::open(settings)?;
    let source = Source::open(config, settings, &mut progress.offsets)?;
    let warnings = Warnings::new(progress.counts);
    let mut reassembler = Reassembler { settings, source, folder, progress, warnings, saved: None };
    loop {
        let with_records = reassembler.read_a_while()?;
        reassembler.source.look(&mut reassembler.progress.offsets)?;
        reassembler.close_windows(&with_records);
        reassembler.checkpoint()?;
        let status = reassembler.status();
        let (counts, is_last) = (status.counts, should_stop(status) || reassembler.is_finished());
        reassembler.warnings.set_aside(counts, is_last);
        if is_last {
            return Ok(counts);
        }
    }
}

struct Reassembler<'a> {
    settings: &'a Settings,
    source: Source<'a>,
    folder: Folder,
    progress: Progress,
    warnings: Warnings,
    /// The offsets and `closed_before` at the last checkpoint. If neither has changed, nothing else has, and
    /// no new checkpoint is needed.
    saved: Option<(BTreeMap<i32, i64>, i64)>,
}

impl Reassembler<'_> {
    /// Reads until a checkpoint is due, and returns the partitions that had records.
    fn read_a_while(&mut self) -> Result<BTreeSet<i32>> {
        let (checkpoint_at, mut with_records) = (Instant::now() + CHECKPOINT_PAUSE, BTreeSet::new());
        while Instant::now() < checkpoint_at && !self.is_finished() && !self.is_full() {
            self.source.poll(|record| {
                with_records.insert(record.partition());
                take(&mut self.progress, self.settings, record)
            })?;
        }
        self.progress.offsets.extend(self.source.positions());
        Ok(with_records)
    }

    fn is_finished(&self) -> bool {
        self.settings.until_end && self.source.is_at_end()
    }

    fn is_full(&self) -> bool {
        self.progress.windows.open_bytes() >= MOST_OPEN_BYTES
            || self.progress.set_aside.pending.len() >= MOST_SET_ASIDE_BYTES
    }

    fn close_windows(&mut self, with_records: &BTreeSet<i32>) {
        let (is_finished, windows) = (self.is_finished(), &mut self.progress.windows);
        if is_finished {
            return windows.close_all(self.progress.spills.last_start());
        }
        if self.source.is_recovering() {
            return;
        }
        windows.close_behind(self.source.active(), self.settings.lateness, wall_clock().as_millis() as i64);
        if let Some(slowest) = self.source.active().min_by_key(|partition| windows.time_of(*partition)) {
            self.warnings.is_behind(slowest, windows.behind_by(slowest));
        }
        for &partition in with_records.iter().filter(|partition| self.source.is_idle(**partition)) {
            if let Some(time) = windows.time_of(partition).filter(|time| *time < windows.closed_before()) {
                self.warnings.is_stuck(partition, time);
            }
        }
    }

    fn checkpoint(&mut self) -> Result<()> {
        let state = Some((self.progress.offsets.clone(), self.progress.windows.closed_before()));
        if state == self.saved {
            return Ok(());
        }
        if self.progress.windows.open_bytes() >= MOST_OPEN_BYTES {
            self.folder.spill(&mut self.progress)?;
            self.warnings.spilled(self.progress.spills.bytes());
        }
        self.folder.save(&mut self.progress)?;
        self.saved = state;
        self.source.commit(&self.progress.offsets)
    }

    fn status(&self) -> Status {
        let closed_before = Duration::from_millis(self.progress.windows.closed_before().unsigned_abs());
        Status { counts: self.progress.counts, closed_before, spilled_bytes: self.progress.spills.bytes() }
    }
}

/// Returns whether the record moved its partition's clock.
fn take(progress: &mut Progress, settings: &Settings, record: &BorrowedMessage) -> bool {
    let (partition, now) = (record.partition(), wall_clock());
    let time_before = progress.windows.time_of(partition);
    progress.offsets.insert(partition, record.offset() + 1);
    let event = record::read(record, settings, now).map_err(Refusal::Unreadable);
    match event.and_then(|event| progress.windows.add(partition, event, now.as_millis() as i64)) {
        Ok(()) => progress.counts.counted += 1,
        Err(Refusal::Late) => {
            progress.counts.late += 1;
            progress.corrected += 1;
            progress.set_aside.pending += &record::set_aside_line(record, "late");
        }
        Err(Refusal::Unreadable(reason)) => {
            progress.counts.unreadable += 1;
            progress.set_aside.pending += &record::set_aside_line(record, &reason);
        }
    }
    progress.windows.time_of(partition) != time_before
}
