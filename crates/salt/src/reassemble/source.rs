//! Reads every partition of the topic, and knows which of them a window must wait for.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::Settings;
use crate::cluster::{Partitions, TIMEOUT, partitions, reader_config};
use crate::reminder::Reminder;
use crate::{Error, Result};

const POLL_TIMEOUT: Duration = Duration::from_millis(100);
/// The topic is looked at every second. A longer gap than this means that the process was paused.
const LONGEST_GAP: Duration = Duration::from_secs(5);
/// librdkafka's own limits would let it hold hundreds of megabytes of records that are not yet read.
const PREFETCH_LIMITS: [(&str, &str); 4] = [
    ("queued.min.messages", "10000"),
    ("queued.max.messages.kbytes", "4096"),
    ("fetch.max.bytes", "1048576"),
    ("fetch.queue.backoff.ms", "5"),
];

pub(super) struct Source<'a> {
    settings: &'a Settings,
    consumer: BaseConsumer,
    /// By partition.
    readings: Vec<Reading>,
    looked_at: Instant,
    interrupted_at: Option<Instant>,
    failure_reminder: Reminder,
}

#[derive(Default)]
struct Reading {
    is_at_end: bool,
    /// Since when the partition has seemed idle: it was read to its end, or got only records that did not
    /// move its clock. `None` again once the clock moves.
    still_since: Option<Instant>,
    /// When the current run of records that did not move its clock began.
    stuck_since: Option<Instant>,
}

impl Reading {
    fn got_record(&mut self, has_moved_clock: bool, idle_after: Duration) {
        self.is_at_end = false;
        if has_moved_clock {
            (self.still_since, self.stuck_since) = (None, None);
        } else if self.stuck_since.get_or_insert_with(Instant::now).elapsed() >= idle_after {
            // A busy partition with a stuck clock may never be read to its end, but must still become idle.
            self.still_since = self.stuck_since;
        }
    }
}

impl<'a> Source<'a> {
    /// `offsets` has the next to read in each partition, and gets the first of each partition that is new.
    pub fn open(
        config: &ClientConfig,
        settings: &'a Settings,
        offsets: &mut BTreeMap<i32, i64>,
    ) -> Result<Self> {
        let mut config = reader_config(config, &settings.group);
        // Any other choice would skip deleted records without a word.
        config.set("auto.offset.reset", "error");
        for (name, value) in PREFETCH_LIMITS {
            if config.get(name).is_none() {
                config.set(name, value);
            }
        }
        let (consumer, readings, looked_at) = (config.create()?, Vec::new(), Instant::now());
        let failure_reminder = Reminder::default();
        let mut source =
            Self { settings, consumer, readings, looked_at, interrupted_at: None, failure_reminder };
        let partitions = partitions(source.consumer.client(), &settings.topic, TIMEOUT)?;
        source.follow(&partitions, offsets)?;
        source.looked_at = Instant::now();
        Ok(source)
    }

    /// Looks for new partitions, and notices an outage or a pause. Call it every second.
    pub fn look(&mut self, offsets: &mut BTreeMap<i32, i64>) -> Result<()> {
        match partitions(self.consumer.client(), &self.settings.topic, TIMEOUT) {
            Ok(partitions) => self.follow(&partitions, offsets)?,
            Err(error) => self.interrupt(&error),
        }
        if std::mem::replace(&mut self.looked_at, Instant::now()).elapsed() > LONGEST_GAP {
            self.interrupted_at = Some(Instant::now());
        }
        Ok(())
    }

    fn follow(&mut self, partitions: &Partitions, offsets: &mut BTreeMap<i32, i64>) -> Result<()> {
        for (number, reading) in self.readings.iter_mut().enumerate() {
            // A partition without a leader must not become idle, as producers may be holding records for it.
            if partitions.leaderless.contains(&number) {
                reading.still_since = reading.still_since.map(|_| Instant::now());
            }
        }
        match self.assign_new_partitions(partitions.count, offsets) {
            Err(error @ Error::Kafka(_)) => self.interrupt(&error),
            outcome => outcome?,
        }
        Ok(())
    }

    fn assign_new_partitions(&mut self, count: usize, offsets: &mut BTreeMap<i32, i64>) -> Result<()> {
        let topic = &self.settings.topic;
        // New partitions hold windows open from now on, also if they cannot be read yet.
        let known = self.consumer.assignment()?.count();
        self.readings.resize_with(count.max(self.readings.len()), Reading::default);
        for partition in known as i32..count as i32 {
            let next = self.check_offset(partition, offsets.get(&partition).copied())?;
            let mut start = TopicPartitionList::new();
            start.add_partition_offset(topic, partition, Offset::Offset(next))?;
            self.consumer.incremental_assign(&start)?;
            offsets.insert(partition, next);
        }
        Ok(())
    }

    /// The offset to go on from, if the partition still has it.
    fn check_offset(&self, partition: i32, next: Option<i64>) -> Result<i64> {
        let (low, high) = self.consumer.fetch_watermarks(&self.settings.topic, partition, TIMEOUT)?;
        match next.unwrap_or(low) {
            next if (low..=high).contains(&next) => Ok(next),
            next => Err(records_are_gone(&format!(
                "partition {partition} holds offsets {low} to {high}, and the checkpoint is at {next}"
            ))),
        }
    }

    /// Gives the next record, if one comes soon, to `take`, which says whether it moved its partition's clock.
    pub fn poll(&mut self, take: impl FnOnce(&BorrowedMessage) -> bool) -> Result<()> {
        let error = match self.consumer.poll(POLL_TIMEOUT) {
            None => return Ok(()),
            Some(Ok(record)) => {
                self.readings[record.partition() as usize]
                    .got_record(take(&record), self.settings.idle_after);
                return Ok(());
            }
            Some(Err(error)) => error,
        };
        match (&error, error.rdkafka_error_code()) {
            (KafkaError::PartitionEOF(partition), _) => {
                let reading = &mut self.readings[*partition as usize];
                reading.is_at_end = true;
                reading.still_since.get_or_insert_with(Instant::now);
            }
            (KafkaError::MessageConsumptionFatal(_), _) => return Err(error.into()),
            (_, Some(RDKafkaErrorCode::AutoOffsetReset | RDKafkaErrorCode::LogTruncation)) => {
                return Err(self.explain_loss());
            }
            (_, Some(RDKafkaErrorCode::AllBrokersDown)) => self.interrupt(&error.into()),
            _ => self.warn(&error.into()),
        }
        Ok(())
    }

    fn explain_loss(&self) -> Error {
        let checks =
            self.positions().into_iter().map(|(partition, next)| self.check_offset(partition, Some(next)));
        let explained = checks.filter_map(Result::err).find(|error| matches!(error, Error::Invalid(_)));
        explained.unwrap_or_else(|| records_are_gone("a partition no longer has the next offset"))
    }

    /// The next offset of each partition that has been read from. It is past any transaction marker at the end, so
    /// that a marker which retention deletes is not taken for a lost record.
    pub fn positions(&self) -> Vec<(i32, i64)> {
        let positions = self.consumer.position().unwrap_or_default();
        let known =
            positions.elements().into_iter().filter_map(|it| Some((it.partition(), it.offset().to_raw()?)));
        known.filter(|(_, next)| *next >= 0).collect()
    }

    pub fn is_at_end(&self) -> bool {
        self.readings.iter().all(|reading| reading.is_at_end)
    }

    /// Whether an outage or a pause has just ended. No window closes meanwhile. Otherwise the first producer
    /// to come back would close windows that the others still have records for.
    pub fn is_recovering(&self) -> bool {
        self.interrupted_at.is_some_and(|at| at.elapsed() < self.settings.idle_after)
    }

    /// The partitions that a window must wait for before it closes. A partition whose clock has stood still
    /// for `idle_after` is left out, whether it has no more records or its producer's clock is stuck.
    pub fn active(&self) -> impl Iterator<Item = i32> {
        (0..self.readings.len() as i32).filter(|partition| !self.is_idle(*partition))
    }

    pub fn is_idle(&self, partition: i32) -> bool {
        let still_since = self.readings[partition as usize].still_since;
        still_since.is_some_and(|since| since.elapsed() >= self.settings.idle_after)
    }

    /// Only so that the group's lag can be watched.
    pub fn commit(&self, offsets: &BTreeMap<i32, i64>) -> Result<()> {
        let mut list = TopicPartitionList::new();
        for (partition, next) in offsets {
            list.add_partition_offset(&self.settings.topic, *partition, Offset::Offset(*next))?;
        }
        Ok(self.consumer.commit(&list, CommitMode::Async)?)
    }

    fn interrupt(&mut self, error: &Error) {
        self.interrupted_at = Some(Instant::now());
        self.warn(error);
    }

    fn warn(&mut self, error: &Error) {
        if self.failure_reminder.is_due() {
            tracing::warn!(?error, "reading failed, and goes on");
        }
    }
}

fn records_are_gone(problem: &str) -> Error {
    Error::Invalid(format!(
        "records were deleted before they were read: {problem}; the totals would not be exact, so start in a new folder"
    ))
}
