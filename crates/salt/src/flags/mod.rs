//! Which keys are salted. Every flag expires, so a dead engine leaves none behind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use redis::{Connection, RedisResult, cmd};
use serde::{Deserialize, Serialize};

use crate::Result;

const REDIS_TIMEOUT: Duration = Duration::from_secs(1);

/// The value of `SALT_STATUS:<topic>:<key>`. Any other value counts as a flag set by hand.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Flag {
    /// The engine renews and releases only its own flags.
    pub automatic: bool,
    pub since_ms: u64,
    pub reason: String,
    /// The records a second at which the key is safe on one partition again.
    pub safe_rate: f64,
}

impl Flag {
    pub fn by_hand(now: Duration) -> Self {
        Self { since_ms: now.as_millis() as u64, reason: "set by hand".into(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredFlag {
    pub flag: Flag,
    /// `None` if whoever set it gave it no expiry.
    pub expires_in: Option<Duration>,
}

pub trait FlagStore: Send + Sync {
    /// By key.
    fn list(&self, topic: &str) -> Result<BTreeMap<String, StoredFlag>>;

    fn set(&self, topic: &str, key: &str, flag: &Flag, lifetime: Duration) -> Result<()>;

    /// Gives a flag a new lifetime, unless it is gone.
    fn renew(&self, topic: &str, key: &str, lifetime: Duration) -> Result<()>;

    fn clear(&self, topic: &str, key: &str) -> Result<()>;

    /// Takes or renews the right to decide for a topic, and says whether `candidate` has it.
    fn lead(&self, topic: &str, candidate: &str, lifetime: Duration) -> Result<bool>;
}

/// It connects when first used, and again after a failure.
pub struct RedisFlags {
    client: redis::Client,
    connection: Mutex<Option<Connection>>,
}

impl RedisFlags {
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self { client: redis::Client::open(url)?, connection: Mutex::default() })
    }

    /// The topics that have a flag.
    pub fn topics(&self) -> Result<BTreeSet<String>> {
        Ok(self
            .names(&name("*", "*"))?
            .iter()
            .filter_map(|full| full.split(':').nth(1))
            .map(Into::into)
            .collect())
    }

    fn names(&self, pattern: &str) -> Result<Vec<String>> {
        let mut scan = cmd("SCAN");
        scan.cursor_arg(0).arg("MATCH").arg(pattern).arg("COUNT").arg(1_000);
        let names: Vec<Vec<u8>> = self.with(|redis| scan.iter(redis)?.collect())?;
        Ok(names.into_iter().filter_map(|name| String::from_utf8(name).ok()).collect())
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let mut kept = locked(&self.connection);
        let mut connection =
            kept.take().map_or_else(|| self.client.get_connection_with_timeout(REDIS_TIMEOUT), Ok)?;
        connection.set_read_timeout(Some(REDIS_TIMEOUT))?;
        connection.set_write_timeout(Some(REDIS_TIMEOUT))?;
        let outcome = work(&mut connection)?;
        *kept = Some(connection);
        Ok(outcome)
    }
}

/// A topic's name holds no colon and no wildcard, so the key is whatever follows it.
fn name(topic: &str, key: &str) -> String {
    format!("SALT_STATUS:{topic}:{key}")
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().max(1) as u64
}

impl FlagStore for RedisFlags {
    fn list(&self, topic: &str) -> Result<BTreeMap<String, StoredFlag>> {
        let mut flags = BTreeMap::new();
        for full in self.names(&name(topic, "*"))? {
            let (value, left): (Option<Vec<u8>>, i64) =
                self.with(|redis| redis::pipe().atomic().get(&full).pttl(&full).query(redis))?;
            if let Some((key, value)) = full.strip_prefix(&name(topic, "")).zip(value) {
                let flag = serde_json::from_slice(&value).unwrap_or_else(|_| Flag::by_hand(Duration::ZERO));
                flags.insert(
                    key.to_owned(),
                    StoredFlag { flag, expires_in: left.try_into().ok().map(Duration::from_millis) },
                );
            }
        }
        Ok(flags)
    }

    fn set(&self, topic: &str, key: &str, flag: &Flag, lifetime: Duration) -> Result<()> {
        let value = serde_json::json!(flag).to_string();
        self.with(|redis| {
            cmd("SET").arg(name(topic, key)).arg(value).arg("PX").arg(millis(lifetime)).exec(redis)
        })
    }

    fn renew(&self, topic: &str, key: &str, lifetime: Duration) -> Result<()> {
        self.with(|redis| cmd("PEXPIRE").arg(name(topic, key)).arg(millis(lifetime)).exec(redis))
    }

    fn clear(&self, topic: &str, key: &str) -> Result<()> {
        self.with(|redis| cmd("DEL").arg(name(topic, key)).exec(redis))
    }

    fn lead(&self, topic: &str, candidate: &str, lifetime: Duration) -> Result<bool> {
        const TAKE: &str = "local leader = redis.call('GET', KEYS[1])
            if leader and leader ~= ARGV[1] then return 0 end
            redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
            return 1";
        let lease = format!("SALT_LEADER:{topic}");
        self.with(|redis| {
            cmd("EVAL").arg(TAKE).arg(1).arg(lease).arg(candidate).arg(millis(lifetime)).query(redis)
        })
    }
}

/// For an engine and producers in one process.
#[derive(Default)]
pub struct MemoryFlags(Mutex<BTreeMap<(String, String), (Flag, Instant)>>);

impl FlagStore for MemoryFlags {
    fn list(&self, topic: &str) -> Result<BTreeMap<String, StoredFlag>> {
        let (mut flags, now) = (locked(&self.0), Instant::now());
        flags.retain(|_, (_, expiry)| *expiry > now);
        let stored = |(flag, expiry): &(Flag, Instant)| StoredFlag {
            flag: flag.clone(),
            expires_in: Some(*expiry - now),
        };
        Ok(flags
            .iter()
            .filter(|((of, _), _)| of == topic)
            .map(|((_, key), flag)| (key.clone(), stored(flag)))
            .collect())
    }

    fn set(&self, topic: &str, key: &str, flag: &Flag, lifetime: Duration) -> Result<()> {
        locked(&self.0).insert((topic.into(), key.into()), (flag.clone(), Instant::now() + lifetime));
        Ok(())
    }

    fn renew(&self, topic: &str, key: &str, lifetime: Duration) -> Result<()> {
        locked(&self.0)
            .entry((topic.into(), key.into()))
            .and_modify(|(_, expiry)| *expiry = Instant::now() + lifetime);
        Ok(())
    }

    fn clear(&self, topic: &str, key: &str) -> Result<()> {
        locked(&self.0).remove(&(topic.into(), key.into()));
        Ok(())
    }

    fn lead(&self, _: &str, _: &str, _: Duration) -> Result<bool> {
        Ok(true)
    }
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
