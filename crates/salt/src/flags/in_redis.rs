//! The flags in Redis.
//!
//! A key is salted while `SALT_STATUS:<topic>:<key>` exists and the set `SALT_KEYS:<topic>` lists it. The set is
//! there because finding flags by a scan costs as much as Redis has keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use redis::{Cmd, Connection, FromRedisValue, RedisResult, cmd};

use super::{Backlog, Flag, FlagStore, StoredFlag, locked};
use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(1);
const FLAG_PREFIX: &str = "SALT_STATUS:";
/// Each call is short, so that Redis's other clients do not wait.
const KEYS_PER_SCAN_CALL: usize = 1_000;

/// It connects when first used, and again after a failure.
pub struct RedisFlags {
    client: redis::Client,
    connection: Mutex<Option<Connection>>,
}

impl RedisFlags {
    /// `url` starts with `redis://`, or with `rediss://` for TLS.
    pub fn new(url: &str) -> Result<Self> {
        if url.starts_with("rediss:") {
            // This fails only if the program has chosen a provider already.
            _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        }
        Ok(Self { client: redis::Client::open(url)?, connection: Mutex::default() })
    }

    /// The topics that have a flag or a lagging partition. It scans all of Redis.
    pub fn topics(&self) -> Result<BTreeSet<String>> {
        let names = self.scan_for("SALT_*")?;
        let backlogs = backlogs_name("");
        let rests = names.iter().filter_map(|it| it.strip_prefix(FLAG_PREFIX).or(it.strip_prefix(&backlogs)));
        Ok(rests.filter_map(|rest| rest.split(':').next()).map(String::from).collect())
    }

    /// Lists every flag in its topic's set, which version 0.1 did not, and returns how many flags there are. It
    /// scans all of Redis.
    pub fn upgrade(&self) -> Result<usize> {
        let names = self.scan_for(&format!("{FLAG_PREFIX}*"))?;
        let flags = names.iter().filter_map(|name| name.strip_prefix(FLAG_PREFIX)?.split_once(':'));
        flags.map(|(topic, key)| self.add_to_set(topic, key).map(|()| 1)).sum()
    }

    fn scan_for(&self, pattern: &str) -> Result<BTreeSet<String>> {
        let (mut cursor, mut names) = (0, BTreeSet::new());
        loop {
            let mut call = cmd("SCAN");
            call.arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(KEYS_PER_SCAN_CALL);
            let (next, met): (u64, Vec<Vec<u8>>) = self.query(&call)?;
            names.extend(met.into_iter().filter_map(|name| String::from_utf8(name).ok()));
            cursor = next;
            if cursor == 0 {
                return Ok(names);
            }
        }
    }

    fn add_to_set(&self, topic: &str, key: &str) -> Result<()> {
        self.query(cmd("SADD").arg(set_name(topic)).arg(key))
    }

    fn remove_from_set(&self, topic: &str, key: &str) -> Result<()> {
        self.query::<()>(cmd("SREM").arg(set_name(topic)).arg(key))?;
        // Someone may have set the flag again just before that.
        let is_back = self.query(cmd("EXISTS").arg(flag_name(topic, key)))?;
        if is_back { self.add_to_set(topic, key) } else { Ok(()) }
    }

    fn read(&self, topic: &str, key: &str) -> Result<Option<StoredFlag>> {
        let name = flag_name(topic, key);
        let (value, left): (Option<Vec<u8>>, i64) =
            self.with(|redis| redis::pipe().atomic().get(&name).pttl(&name).query(redis))?;
        let Some(value) = value else { return Ok(None) };
        let flag = serde_json::from_slice(&value).unwrap_or_else(|_| Flag::by_hand(Duration::ZERO));
        Ok(Some(StoredFlag { flag, expires_in: left.try_into().ok().map(Duration::from_millis) }))
    }

    fn write(&self, name: &str, value: serde_json::Value, lifetime: Duration) -> Result<()> {
        self.query(cmd("SET").arg(name).arg(value.to_string()).arg("PX").arg(millis(lifetime)))
    }

    fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.with(|redis| command.query(redis))
    }

    /// Every command here is safe to repeat, so one that meets a closed connection is sent again on a new one.
    fn with<T>(&self, work: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let mut kept = locked(&self.connection);
        loop {
            let is_new = kept.is_none();
            let mut connection = kept.take().map_or_else(|| self.connect(), Ok)?;
            match work(&mut connection) {
                Err(error) if error.is_connection_dropped() && !is_new => {}
                // A refusal by Redis leaves the connection usable, unless a failover has made that server a replica.
                Err(error) if error.code().is_none_or(|code| code == "READONLY") => return Err(error.into()),
                outcome => {
                    *kept = Some(connection);
                    return Ok(outcome?);
                }
            }
        }
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }
}

/// A topic's name holds no colon and no wildcard, so the key is whatever follows it.
fn flag_name(topic: &str, key: &str) -> String {
    format!("{FLAG_PREFIX}{topic}:{key}")
}

fn set_name(topic: &str) -> String {
    format!("SALT_KEYS:{topic}")
}

fn backlogs_name(topic: &str) -> String {
    format!("SALT_BACKLOGS:{topic}")
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().max(1) as u64
}

impl FlagStore for RedisFlags {
    fn list(&self, topic: &str) -> Result<BTreeMap<String, StoredFlag>> {
        let keys: Vec<String> = self.query(cmd("SMEMBERS").arg(set_name(topic)))?;
        let mut flags = BTreeMap::new();
        for key in keys {
            match self.read(topic, &key)? {
                Some(stored) => _ = flags.insert(key, stored),
                None => _ = self.remove_from_set(topic, &key),
            }
        }
        Ok(flags)
    }

    fn set(&self, topic: &str, key: &str, flag: &Flag, lifetime: Duration) -> Result<()> {
        self.write(&flag_name(topic, key), serde_json::json!(flag), lifetime)?;
        self.add_to_set(topic, key)
    }

    fn renew(&self, topic: &str, key: &str, lifetime: Duration) -> Result<()> {
        self.query(cmd("PEXPIRE").arg(flag_name(topic, key)).arg(millis(lifetime)))
    }

    fn clear(&self, topic: &str, key: &str) -> Result<()> {
        self.query::<()>(cmd("DEL").arg(flag_name(topic, key)))?;
        self.remove_from_set(topic, key)
    }

    fn lead(&self, topic: &str, candidate: &str, lifetime: Duration) -> Result<bool> {
        const TAKE: &str = "local leader = redis.call('GET', KEYS[1])
            if leader and leader ~= ARGV[1] then return 0 end
            redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
            return 1";
        let lease = format!("SALT_LEADER:{topic}");
        self.query(cmd("EVAL").arg(TAKE).arg(1).arg(&lease).arg(candidate).arg(millis(lifetime)))
    }

    fn backlogs(&self, topic: &str) -> Result<Option<Vec<Backlog>>> {
        let name = backlogs_name(topic);
        let json: Option<String> = self.query(cmd("GET").arg(&name))?;
        let backlogs = json.map(|json| serde_json::from_str(&json)).transpose();
        backlogs.map_err(|error| Error::Invalid(format!("{name} in Redis is unreadable: {error}")))
    }

    fn set_backlogs(&self, topic: &str, backlogs: &[Backlog], lifetime: Duration) -> Result<()> {
        self.write(&backlogs_name(topic), serde_json::json!(backlogs), lifetime)
    }
}
