//! The one-machine reassembler: count, sum, minimum and maximum for each original key and window.

mod folder;
mod record;
mod windows;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use self::folder::{Folder, Progress};
use self::windows::Refusal;
use crate::cluster::{TIMEOUT, partition_count, reader_config};
use crate::{Error, Result};

const CHECKPOINT_PAUSE: Duration = Duration::from_secs(1);
const POLL_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    pub topic: String,
    /// Holds the checkpoint, `totals.jsonl` and `set-aside.jsonl`.
    pub folder: PathBuf,
    /// Offsets are committed to it, only so that its lag can be watched.
    pub group: String,
    pub window: Duration,
    /// How far out of order one partition's records may be.
    pub lateness: Duration,
    /// A partition that has been read to its end, and stayed so this long, holds no window open.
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
pub fn run(config: &ClientConfig, settings: &Settings, should_stop: impl Fn() -> bool) -> Result<Counts> {
    if settings.window.as_millis() == 0 {
        return Err(Error::Invalid("window: must be at least 1ms".into()));
    }
    let consumer: BaseConsumer = reader_config(config, &settings.group).create()?;
    let (folder, progress) = Folder::open(settings)?;
    let mut reassembler = Reassembler { settings, consumer, folder, progress, at_end_since: BTreeMap::new() };
    loop {
        reassembler.assign_new_partitions()?;
        let checkpoint_at = Instant::now() + CHECKPOINT_PAUSE;
        while Instant::now() < checkpoint_at && !reassembler.is_finished() {
            reassembler.poll()?;
        }
        reassembler.checkpoint()?;
        if reassembler.is_finished() || should_stop() {
            return Ok(reassembler.progress.counts);
        }
    }
}

struct Reassembler<'a> {
    settings: &'a Settings,
    consumer: BaseConsumer,
    folder: Folder,
    progress: Progress,
    /// For each assigned partition.
    at_end_since: BTreeMap<i32, Option<Instant>>,
}

impl Reassembler<'_> {
    fn assign_new_partitions(&mut self) -> Result<()> {
        let topic = &self.settings.topic;
        let count = match partition_count(self.consumer.client(), topic) {
            Err(error) if !self.at_end_since.is_empty() => {
                tracing::warn!(?error, "cannot look for new partitions");
                return Ok(());
            }
            count => count? as i32,
        };
        let mut starts = TopicPartitionList::new();
        for partition in self.at_end_since.len() as i32..count {
            let next = self.progress.offsets.get(&partition).copied();
            let (low, high) = self.consumer.fetch_watermarks(topic, partition, TIMEOUT)?;
            if let Some(next) = next.filter(|next| !(low..=high).contains(next)) {
                let problem = format!(
                    "partition {partition} holds offsets {low} to {high}, and the checkpoint is at {next}"
                );
                return Err(Error::Invalid(format!(
                    "{problem}; the totals would not be exact, so start in a new folder"
                )));
            }
            starts.add_partition_offset(topic, partition, next.map_or(Offset::Beginning, Offset::Offset))?;
            self.at_end_since.insert(partition, None);
        }
        Ok(self.consumer.incremental_assign(&starts)?)
    }

    fn poll(&mut self) -> Result<()> {
        match self.consumer.poll(POLL_TIMEOUT) {
            Some(Ok(record)) => {
                self.at_end_since.insert(record.partition(), None);
                take(&mut self.progress, self.settings, &record);
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => {
                _ = self.at_end_since.insert(partition, Some(Instant::now()))
            }
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error.into()),
            Some(Err(error)) => {
                // While the brokers are out of reach, silence says nothing about a partition.
                self.at_end_since.values_mut().flatten().for_each(|since| *since = Instant::now());
                tracing::warn!(%error, "reading failed, and goes on");
            }
            None => {}
        }
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.settings.until_end && self.at_end_since.values().all(Option::is_some)
    }

    fn checkpoint(&mut self) -> Result<()> {
        let is_idle =
            |since: &Option<Instant>| since.is_some_and(|since| since.elapsed() >= self.settings.idle_after);
        let active =
            self.at_end_since.iter().filter(|(_, since)| !is_idle(since)).map(|(partition, _)| *partition);
        let closed = match self.is_finished() {
            true => self.progress.windows.close_all(),
            false => self.progress.windows.close_behind(active, self.settings.lateness),
        };
        self.progress.totals.pending.extend(closed.iter().map(|total| format!("{total}\n")));
        self.folder.save(&mut self.progress)?;

        let mut offsets = TopicPartitionList::new();
        for (partition, next) in &self.progress.offsets {
            offsets.add_partition_offset(&self.settings.topic, *partition, Offset::Offset(*next))?;
        }
        if offsets.count() > 0 {
            self.consumer.commit(&offsets, CommitMode::Async)?;
        }
        Ok(())
    }
}

fn take(progress: &mut Progress, settings: &Settings, record: &BorrowedMessage) {
    progress.offsets.insert(record.partition(), record.offset() + 1);
    let event = record::read(record, settings, crate::wall_clock()).map_err(Refusal::Unreadable);
    let (count, reason) = match event.and_then(|event| progress.windows.add(record.partition(), event)) {
        Ok(()) => (&mut progress.counts.counted, None),
        Err(Refusal::Late) => (&mut progress.counts.late, Some("late".into())),
        Err(Refusal::Unreadable(reason)) => (&mut progress.counts.unreadable, Some(reason)),
    };
    *count += 1;
    progress.set_aside.pending.extend(reason.map(|reason| record::set_aside_line(record, &reason)));
}
