//! How far a trigger has got in each shard, kept in a file across restarts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub(super) struct Checkpoints {
    file: PathBuf,
    saved: Saved,
}

#[derive(Default, Serialize, Deserialize)]
struct Saved {
    stream_arn: String,
    /// The last sequence number passed, by shard.
    positions: BTreeMap<String, String>,
    finished: BTreeSet<String>,
}

impl Checkpoints {
    /// Checkpoints of another stream, as after the table was made anew, are dropped.
    pub fn open(file: PathBuf, stream_arn: &str) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_slice::<Saved>(&std::fs::read(&file)?)?);
        let saved = file.exists().then(read).transpose();
        let saved = saved
            .with_context(|| format!("cannot read {}; delete it to replay the stream", file.display()))?;
        let saved = saved.filter(|saved| saved.stream_arn == stream_arn);
        Ok(Self { saved: saved.unwrap_or(Saved { stream_arn: stream_arn.into(), ..Saved::default() }), file })
    }

    pub fn position(&self, shard: &str) -> Option<&str> {
        self.saved.positions.get(shard).map(String::as_str)
    }

    pub fn only_position(&self) -> Option<&str> {
        self.saved.positions.values().next().filter(|_| self.saved.positions.len() == 1).map(String::as_str)
    }

    pub fn is_finished(&self, shard: &str) -> bool {
        self.saved.finished.contains(shard)
    }

    pub fn advance(&mut self, shard: &str, position: Option<String>, finished: bool) -> Result<()> {
        if position.is_none() && !finished {
            return Ok(());
        }
        self.saved.positions.extend(position.map(|position| (shard.into(), position)));
        self.saved.finished.extend(finished.then(|| shard.into()));
        let draft = self.file.with_extension("draft");
        std::fs::write(&draft, serde_json::to_vec(&self.saved)?)?;
        Ok(std::fs::rename(draft, &self.file)?)
    }
}
