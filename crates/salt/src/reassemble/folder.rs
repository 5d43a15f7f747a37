//! The checkpoint and the two outputs.
//!
//! New lines go into the checkpoint first, with the place in their file where they belong. After a
//! kill they are written to that same place again, so no line is lost, doubled or changed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::windows::Windows;
use super::{Counts, Settings};
use crate::{Error, Result};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    format: u32,
    /// The settings that the totals depend on.
    job: String,
    /// The next to read, by partition.
    pub offsets: BTreeMap<i32, i64>,
    pub windows: Windows,
    pub counts: Counts,
    pub totals: Output,
    pub set_aside: Output,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Output {
    length: u64,
    pub pending: String,
}

pub(super) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn open(settings: &Settings) -> Result<(Self, Progress)> {
        let Settings { folder: path, topic, window, value_field, time_field, .. } = settings;
        let invalid = |problem: String| Error::Invalid(format!("{}: {problem}", path.display()));
        fs::create_dir_all(path)?;
        let lock = File::create(path.join("lock"))?;
        lock.try_lock().map_err(|_| invalid("another reassembler is using this folder".into()))?;

        let time = time_field.as_deref().unwrap_or("the Kafka timestamp");
        let job = format!("{value_field} of {topic} in {}ms windows by {time}", window.as_millis());
        let progress = match fs::read(path.join("checkpoint.json")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Progress {
                format: FORMAT,
                job: job.clone(),
                offsets: BTreeMap::new(),
                windows: Windows::new(*window),
                counts: Counts::default(),
                totals: Output::default(),
                set_aside: Output::default(),
            },
            bytes => serde_json::from_slice(&bytes?)
                .map_err(|error| invalid(format!("the checkpoint is unreadable: {error}")))?,
        };
        if (progress.format, &progress.job) != (FORMAT, &job) {
            return Err(invalid(format!(
                "it holds {}, in format {}; use another folder",
                progress.job, progress.format
            )));
        }
        Ok((Self { path: path.clone(), _lock: lock }, progress))
    }

    pub fn save(&self, progress: &mut Progress) -> Result<()> {
        let draft = self.path.join("checkpoint.draft");
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(progress).map_err(io::Error::from)?)?;
        file.sync_all()?;
        fs::rename(draft, self.path.join("checkpoint.json"))?;
        progress.totals.write_to(&self.path.join("totals.jsonl"))?;
        progress.set_aside.write_to(&self.path.join("set-aside.jsonl"))
    }
}

impl Output {
    fn write_to(&mut self, path: &Path) -> Result<()> {
        let mut file = File::options().create(true).truncate(false).write(true).open(path)?;
        if !(self.length..=self.length + self.pending.len() as u64).contains(&file.metadata()?.len()) {
            return Err(Error::Invalid(format!(
                "{} is not as the checkpoint left it; use another folder",
                path.display()
            )));
        }
        file.seek(SeekFrom::Start(self.length))?;
        file.write_all(self.pending.as_bytes())?;
        file.sync_data()?;
        self.length += std::mem::take(&mut self.pending).len() as u64;
        Ok(())
    }
}
