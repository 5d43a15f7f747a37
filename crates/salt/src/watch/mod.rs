//! The collector and the engine: measure a topic, decide, and keep the flags.

mod collector;
mod engine;
mod metrics;
mod server;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::ClientConfig;

use self::collector::Collector;
use self::engine::Engine;
pub use self::engine::{Change, Rules};
pub use self::server::router;
use crate::cluster::saltable_partitions;
use crate::flags::locked;
use crate::{Error, FlagStore, Result};

/// A flag outlives a restart of the engine, and a lease only a few missed rounds.
const FLAG_LIFETIME: Duration = Duration::from_secs(120);
const ROUNDS_PER_LEASE: u32 = 4;
/// Alertmanager repeats a firing alert. One that it has not repeated for this long is dropped.
const ALERT_LIFETIME: Duration = Duration::from_secs(15 * 60);

/// What the last round found. [`router`] serves it, and adds alerts to it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Status {
    pub topic: String,
    pub group: String,
    /// By partition. `None` where the group has no commit.
    pub lags: Vec<Option<u64>>,
    /// Records a second, by partition.
    pub incoming: Vec<f64>,
    /// Each salted key's records a second, over all its destinations.
    pub salted: BTreeMap<String, f64>,
    pub is_leader: bool,
    pub turned_on: u64,
    pub turned_off: u64,
    pub measured_at: Duration,
    /// The partitions that have a firing alert, and when it came.
    alerts: BTreeMap<usize, Duration>,
}

pub struct Watcher {
    collector: Collector,
    engine: Engine,
    flags: Arc<dyn FlagStore>,
    topic: String,
    name: String,
    interval: Duration,
    status: Arc<Mutex<Status>>,
}

impl Watcher {
    /// Watches `group`'s lag on `topic`. Call [`Watcher::round`] every `interval`.
    pub fn new(
        config: &ClientConfig,
        topic: &str,
        group: &str,
        flags: Arc<dyn FlagStore>,
        rules: Rules,
        interval: Duration,
    ) -> Result<Self> {
        saltable_partitions(config, topic)?
            .ok_or_else(|| Error::Invalid(format!("topic {topic} is compacted, so it cannot be salted")))?;
        Ok(Self {
            collector: Collector::new(config, topic, group)?,
            engine: Engine::new(rules),
            status: Arc::new(Mutex::new(Status {
                topic: topic.into(),
                group: group.into(),
                ..Status::default()
            })),
            name: format!("{}-{}", std::process::id(), crate::wall_clock().as_nanos()),
            topic: topic.into(),
            flags,
            interval,
        })
    }

    pub fn status(&self) -> Arc<Mutex<Status>> {
        self.status.clone()
    }

    /// Measures, and makes the changes that are due. Of several watchers of one topic, all measure
    /// and only one decides. `now` is the time since the epoch.
    pub fn round(&mut self, now: Duration) -> Result<Vec<Change>> {
        let measured = self.collector.measure()?;
        self.engine.observe(&measured);
        let alerted = {
            let mut status = locked(&self.status);
            status.lags = measured.partitions.iter().map(|partition| partition.lag).collect();
            (status.incoming, status.measured_at, status.is_leader) = (self.engine.incoming(), now, false);
            status.alerts.retain(|_, came| now.saturating_sub(*came) < ALERT_LIFETIME);
            status.alerts.keys().copied().collect()
        };

        let is_leader = self.flags.lead(&self.topic, &self.name, self.interval * ROUNDS_PER_LEASE)?;
        let mut flags: BTreeMap<_, _> =
            self.flags.list(&self.topic)?.into_iter().map(|(key, stored)| (key, stored.flag)).collect();
        let mut changes = self.engine.decide(&measured, &flags, &alerted, now);
        changes.retain(|_| is_leader);
        let lifetime = FLAG_LIFETIME.max(self.interval * 3 * ROUNDS_PER_LEASE);
        for (key, _) in flags.iter().filter(|(_, flag)| is_leader && flag.automatic) {
            self.flags.renew(&self.topic, key, lifetime)?;
        }
        for change in &changes {
            match &change.flag {
                Some(flag) => (
                    self.flags.set(&self.topic, &change.key, flag, lifetime)?,
                    flags.insert(change.key.clone(), flag.clone()),
                ),
                None => (self.flags.clear(&self.topic, &change.key)?, flags.remove(&change.key)),
            };
        }

        let mut status = locked(&self.status);
        status.is_leader = is_leader;
        status.salted = flags
            .into_keys()
            .map(|key| (self.engine.rate_of(&key), key))
            .map(|(rate, key)| (key, rate))
            .collect();
        status.turned_on += changes.iter().filter(|change| change.is_on()).count() as u64;
        status.turned_off += changes.iter().filter(|change| !change.is_on()).count() as u64;
        Ok(changes)
    }
}
