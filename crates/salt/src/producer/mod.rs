//! A producer that salts flagged keys. Flags are read in the background, never on the send path.

mod spreader;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use self::spreader::Spreader;
use crate::cluster::saltable_partitions;
use crate::flags::locked;

use crate::{Error, FlagStore, HEADER, NeverSalt, Result};

const REFRESH_PAUSE: Duration = Duration::from_millis(500);
const TOPIC_MEMORY: Duration = Duration::from_secs(60);
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(2);

/// Sends to one topic. It can be shared between threads.
pub struct SaltingProducer {
    producer: ThreadedProducer<Failures>,
    topic: String,
    /// `None` while nothing is salted.
    spreader: Arc<ArcSwapOption<Spreader>>,
}

#[derive(Default)]
struct Failures {
    count: AtomicU64,
    first: Mutex<Option<KafkaError>>,
}

impl ClientContext for Failures {}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = outcome {
            self.count.fetch_add(1, Ordering::Relaxed);
            locked(&self.first).get_or_insert_with(|| error.clone());
        }
    }
}

impl SaltingProducer {
    /// `config` is passed on, with idempotence on unless it says otherwise, and Java's partitioner.
    pub fn new(
        config: &ClientConfig,
        topic: &str,
        flags: Arc<dyn FlagStore>,
        never: NeverSalt,
    ) -> Result<Self> {
        let mut own = config.clone();
        if own.get("partitioner").is_some_and(|partitioner| !partitioner.starts_with("murmur2")) {
            return Err(Error::Invalid(
                "partitioner: salts are chosen for murmur2, so leave it unset".into(),
            ));
        }
        own.set("partitioner", "murmur2_random");
        if own.get("enable.idempotence").is_none() && own.get("acks").is_none() {
            own.set("enable.idempotence", "true");
        }
        let producer = own.create_with_context(Failures::default())?;

        let spreader = Arc::default();
        let mut refresher = Refresher {
            config: config.clone(),
            topic: topic.into(),
            flags,
            never,
            target: Arc::downgrade(&spreader),
            known: BTreeMap::new(),
            partitions: None,
            published: None,
            is_failing: false,
        };
        refresher.refresh();
        std::thread::Builder::new().name("salt-flags".into()).spawn(move || refresher.run())?;
        Ok(Self { producer, topic: topic.into(), spreader })
    }

    /// Queues a record, waiting while the queue is full. [`SaltingProducer::flush`] tells if it arrived.
    pub fn send(&self, key: &[u8], payload: &[u8]) -> Result<()> {
        self.send_with(key, payload, None)
    }

    /// The same, with headers of your own.
    pub fn send_with(&self, key: &[u8], payload: &[u8], headers: Option<OwnedHeaders>) -> Result<()> {
        let spreader = self.spreader.load();
        let mut record = BaseRecord { headers, ..BaseRecord::to(&self.topic).key(key).payload(payload) };
        if let Some(salted) = spreader.as_ref().and_then(|spreader| spreader.route(key)) {
            let headers = record.headers.take().unwrap_or_default();
            record = record
                .key(&salted.key[..])
                .headers(headers.insert(Header { key: HEADER, value: Some(&salted.salt) }));
        }
        while let Err((error, unsent)) = self.producer.send(record) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                return Err(error.into());
            }
            std::thread::sleep(FULL_QUEUE_PAUSE);
            record = unsent;
        }
        Ok(())
    }

    /// Waits for every queued record. It fails if any record was lost since the last flush.
    pub fn flush(&self, timeout: Duration) -> Result<()> {
        self.producer.flush(timeout)?;
        let failures = self.producer.context();
        match (failures.count.swap(0, Ordering::Relaxed), locked(&failures.first).take()) {
            (count, Some(first)) => Err(Error::Undelivered(count, first)),
            _ => Ok(()),
        }
    }
}

struct Refresher {
    config: ClientConfig,
    topic: String,
    flags: Arc<dyn FlagStore>,
    never: NeverSalt,
    target: Weak<ArcSwapOption<Spreader>>,
    /// Each flag with its expiry, which holds also while the store cannot be reached.
    known: BTreeMap<String, Option<Instant>>,
    partitions: Option<(Option<usize>, Instant)>,
    published: Option<(Vec<String>, usize)>,
    is_failing: bool,
}

impl Refresher {
    fn run(mut self) {
        while self.target.strong_count() > 0 {
            std::thread::sleep(REFRESH_PAUSE);
            self.refresh();
        }
    }

    fn refresh(&mut self) {
        let outcome = self.read_flags().and_then(|()| self.read_topic());
        if let (Err(error), false) = (&outcome, self.is_failing) {
            tracing::warn!(?error, "cannot refresh the salt flags; sending goes on");
        }
        self.is_failing = outcome.is_err();

        self.known.retain(|_, expiry| expiry.is_none_or(|expiry| expiry > Instant::now()));
        let keys = Some(self.known.keys().cloned().collect::<Vec<_>>()).filter(|keys| !keys.is_empty());
        let wanted = keys.zip(self.partitions.and_then(|(partitions, _)| partitions));
        if let Some(target) = self.target.upgrade().filter(|_| wanted != self.published) {
            target.store(
                wanted.as_ref().map(|(keys, partitions)| Arc::new(Spreader::new(keys.iter(), *partitions))),
            );
            self.published = wanted;
        }
    }

    fn read_flags(&mut self) -> Result<()> {
        let flags = self.flags.list(&self.topic)?.into_iter().filter(|(key, _)| !self.never.covers(key));
        self.known =
            flags.map(|(key, stored)| (key, stored.expires_in.map(|left| Instant::now() + left))).collect();
        Ok(())
    }

    fn read_topic(&mut self) -> Result<()> {
        if !self.known.is_empty()
            && self.partitions.is_none_or(|(_, read_at)| read_at.elapsed() > TOPIC_MEMORY)
        {
            self.partitions = Some((saltable_partitions(&self.config, &self.topic)?, Instant::now()));
        }
        Ok(())
    }
}
