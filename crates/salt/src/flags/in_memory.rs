use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{Backlog, Flag, FlagStore, StoredFlag, locked};
use crate::Result;

/// For an engine and producers in one process.
#[derive(Default)]
pub struct MemoryFlags {
    /// By topic and key, each with its expiry.
    flags: Mutex<BTreeMap<(String, String), (Flag, Instant)>>,
    backlogs: Mutex<BTreeMap<String, (Vec<Backlog>, Instant)>>,
}

impl FlagStore for MemoryFlags {
    fn list(&self, topic: &str) -> Result<BTreeMap<String, StoredFlag>> {
        let (mut flags, now) = (locked(&self.flags), Instant::now());
        flags.retain(|_, (_, expiry)| *expiry > now);
        let stored = |flag: &Flag, left| StoredFlag { flag: flag.clone(), expires_in: Some(left) };
        let of_topic = flags.iter().filter(|((of, _), _)| of == topic);
        Ok(of_topic.map(|((_, key), (flag, expiry))| (key.clone(), stored(flag, *expiry - now))).collect())
    }

    fn set(&self, topic: &str, key: &str, flag: &Flag, lifetime: Duration) -> Result<()> {
        locked(&self.flags).insert((topic.into(), key.into()), (flag.clone(), Instant::now() + lifetime));
        Ok(())
    }

    fn renew(&self, topic: &str, key: &str, lifetime: Duration) -> Result<()> {
        if let Some((_, expiry)) = locked(&self.flags).get_mut(&(topic.into(), key.into())) {
            *expiry = Instant::now() + lifetime;
        }
        Ok(())
    }

    fn clear(&self, topic: &str, key: &str) -> Result<()> {
        locked(&self.flags).remove(&(topic.into(), key.into()));
        Ok(())
    }

    fn lead(&self, _: &str, _: &str, _: Duration) -> Result<bool> {
        Ok(true)
    }

    fn backlogs(&self, topic: &str) -> Result<Option<Vec<Backlog>>> {
        let stored = locked(&self.backlogs).get(topic).cloned();
        Ok(stored.filter(|(_, expiry)| *expiry > Instant::now()).map(|(backlogs, _)| backlogs))
    }

    fn set_backlogs(&self, topic: &str, backlogs: &[Backlog], lifetime: Duration) -> Result<()> {
        locked(&self.backlogs).insert(topic.into(), (backlogs.into(), Instant::now() + lifetime));
        Ok(())
    }
}
