//! Measures each partition's lag and rates, and finds its heavy keys in a sample of its newest records.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use datasketches::frequencies::{ErrorType, FrequentItemsSketch};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::cluster::{TIMEOUT, partition_count, reader_config};
use crate::{Error, Result, original_key};

const SAMPLE_RECORDS: i64 = 500;
/// Finds every key with over about 3% of a sample.
const SKETCH_SIZE: usize = 128;
const KEYS_PER_PARTITION: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Measurement {
    /// Since the one before. Zero for the first, which has no rates.
    pub elapsed: Duration,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Partition {
    pub lag: Option<u64>,
    /// Records a second.
    pub incoming: f64,
    pub consumed: f64,
    /// The heaviest keys' shares of `incoming`, with salts stripped.
    pub shares: BTreeMap<String, f64>,
}

#[derive(Clone, Copy, Debug)]
struct Offsets {
    low: i64,
    high: i64,
    committed: Option<i64>,
}

impl Offsets {
    /// Retention may have deleted what the group had not read, and a commit may be newer than `high`.
    fn lag(self) -> Option<u64> {
        let position = self.committed.or((self.low == self.high).then_some(self.high))?;
        Some((self.high - position.max(self.low)).max(0).unsigned_abs())
    }
}

pub(super) struct Collector {
    topic: String,
    /// It has the watched group's id to read its commits, and never joins it.
    offsets: BaseConsumer,
    sampler: BaseConsumer,
    previous: Option<(Instant, Vec<Offsets>)>,
}

impl Collector {
    pub fn new(config: &ClientConfig, topic: &str, group: &str) -> Result<Self> {
        let config = reader_config(config, group);
        Ok(Self { topic: topic.into(), offsets: config.create()?, sampler: config.create()?, previous: None })
    }

    pub fn measure(&mut self) -> Result<Measurement> {
        let (now, current) = (Instant::now(), self.read_offsets()?);
        let (then, previous) = self
            .previous
            .take()
            .filter(|(_, old)| old.len() == current.len())
            .unwrap_or((now, current.clone()));
        let mut shares = self.sample(&previous, &current)?;
        let rate = |from: i64, to: i64| (to - from).max(0) as f64 / (now - then).as_secs_f64().max(1e-3);
        let partition = |(number, (old, new)): (usize, (&Offsets, &Offsets))| Partition {
            lag: new.lag(),
            incoming: rate(old.high, new.high),
            consumed: old.committed.zip(new.committed).map_or(0.0, |(from, to)| rate(from, to)),
            shares: shares.remove(&(number as i32)).unwrap_or_default(),
        };
        let partitions = previous.iter().zip(&current).enumerate().map(partition).collect();
        self.previous = Some((now, current));
        Ok(Measurement { elapsed: now - then, partitions })
    }

    fn read_offsets(&self) -> Result<Vec<Offsets>> {
        // Its errors and token refreshes wait in a queue until it is polled.
        while self.offsets.poll(Duration::ZERO).is_some() {}
        let mut wanted = TopicPartitionList::new();
        wanted.add_partition_range(
            &self.topic,
            0,
            partition_count(self.offsets.client(), &self.topic)? as i32 - 1,
        );
        let commits = self.offsets.committed_offsets(wanted, TIMEOUT)?;
        let read = |commit: &rdkafka::topic_partition_list::TopicPartitionListElem| {
            let (low, high) = self.offsets.fetch_watermarks(&self.topic, commit.partition(), TIMEOUT)?;
            Ok(Offsets { low, high, committed: commit.offset().to_raw().filter(|offset| *offset >= 0) })
        };
        commits.elements().iter().map(read).collect()
    }

    fn sample(
        &self,
        previous: &[Offsets],
        current: &[Offsets],
    ) -> Result<BTreeMap<i32, BTreeMap<String, f64>>> {
        let (mut starts, mut open, mut shares) =
            (TopicPartitionList::new(), BTreeMap::new(), BTreeMap::new());
        for (number, (old, new)) in (0..).zip(previous.iter().zip(current)) {
            let start = old.high.max(new.low).max(new.high - SAMPLE_RECORDS);
            if start < new.high {
                starts.add_partition_offset(&self.topic, number, Offset::Offset(start))?;
                open.insert(number, Sample::until(new.high)?);
            }
        }
        self.sampler.assign(&starts)?;
        let deadline = Instant::now() + TIMEOUT;
        while !open.is_empty() {
            let finished = match self.sampler.poll(deadline.saturating_duration_since(Instant::now())) {
                Some(Ok(record)) => open.get_mut(&record.partition()).and_then(|sample| sample.add(&record)),
                Some(Err(KafkaError::PartitionEOF(number))) => Some(number),
                Some(Err(error)) => return Err(error.into()),
                // Half a sample would make a hot key look quiet.
                None => return Err(KafkaError::NoMessageReceived.into()),
            };
            shares.extend(finished.and_then(|number| Some((number, open.remove(&number)?.shares()))));
        }
        self.sampler.unassign()?;
        Ok(shares)
    }
}

struct Sample {
    end: i64,
    records: u64,
    keys: FrequentItemsSketch<String>,
}

impl Sample {
    fn until(end: i64) -> Result<Self> {
        let keys =
            FrequentItemsSketch::new(SKETCH_SIZE).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Self { end, records: 0, keys })
    }

    /// Returns the record's partition if this was its last.
    fn add(&mut self, record: &impl Message) -> Option<i32> {
        self.records += 1;
        if let Some(key) = original_key(record).and_then(|key| str::from_utf8(key).ok()) {
            self.keys.update_ref(key);
        }
        (record.offset() + 1 >= self.end).then(|| record.partition())
    }

    fn shares(self) -> BTreeMap<String, f64> {
        let rows = self.keys.frequent_items(ErrorType::NoFalsePositives).into_iter().take(KEYS_PER_PARTITION);
        rows.map(|row| (row.item().clone(), row.lower_bound() as f64 / self.records as f64)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lag_is_never_huge_or_negative() {
        let lag = |low, high, committed| Offsets { low, high, committed }.lag();
        assert_eq!(lag(0, 100, Some(40)), Some(60));
        assert_eq!(lag(9_000, 9_000, Some(5)), Some(0), "retention emptied it");
        assert_eq!(lag(0, 100, Some(120)), Some(0), "the commit is newer than the watermark");
        assert_eq!(lag(0, 9_000, None), None, "no commit");
        assert_eq!(lag(0, 0, None), Some(0), "nothing to commit");
    }
}
