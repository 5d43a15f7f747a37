//! Open windows that did not fit in memory. Each spill is a file of sorted totals, which never changes.
//!
//! When a window closes, its parts are merged from the front of each file. So its totals stay exact.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folder::tampered;
use super::total::{SortedTotals, Total, merged};
use crate::Result;

/// At this many files, the smaller half are merged into one.
const MOST_FILES: usize = 32;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Spills {
    files: Vec<Spill>,
    next_number: u64,
}

#[derive(Serialize, Deserialize)]
struct Spill {
    number: u64,
    /// The bytes before `offset` belong to windows that have been written.
    offset: u64,
    length: u64,
    /// The starts of the first and the last window that are left in it.
    first: i64,
    last: i64,
}

impl Spills {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(Spill::bytes_left).sum()
    }

    pub fn last_start(&self) -> Option<i64> {
        self.files.iter().map(|spill| spill.last).max()
    }

    pub fn has_any_before(&self, edge: i64) -> bool {
        self.files.iter().any(|spill| spill.first < edge)
    }

    pub fn add(&mut self, folder: &Path, totals: SortedTotals) -> Result<()> {
        self.files.sort_by_key(|spill| std::cmp::Reverse(spill.bytes_left()));
        let kept = if self.files.len() < MOST_FILES { self.files.len() } else { MOST_FILES / 2 };
        let mut smaller = self.files.split_off(kept);
        let mut inputs = read_before(&mut smaller, folder, i64::MAX)?;
        inputs.push(totals);

        let mut spill = Spill { number: self.next_number, offset: 0, length: 0, first: i64::MAX, last: 0 };
        fs::create_dir_all(folder)?;
        let mut file = BufWriter::new(File::create(spill.path(folder))?);
        for total in merged(inputs) {
            let total = total?;
            (spill.first, spill.last) = (spill.first.min(total.start), total.start);
            writeln!(file, "{total}")?;
        }
        spill.length = file.stream_position()?;
        file.get_ref().sync_all()?;
        File::open(folder)?.sync_all()?;
        self.files.push(spill);
        self.next_number += 1;
        Ok(())
    }

    /// Gives `take` the totals of the windows before `edge`, merged with `others`, and then forgets them.
    pub fn take_before(
        &mut self,
        folder: &Path,
        edge: i64,
        others: SortedTotals,
        mut take: impl FnMut(Total) -> Result<()>,
    ) -> Result<()> {
        let mut inputs = read_before(&mut self.files, folder, edge)?;
        inputs.push(others);
        merged(inputs).try_for_each(|total| take(total?))?;
        self.files.retain(|spill| spill.bytes_left() > 0);
        Ok(())
    }

    /// Call it only once a checkpoint has been saved that no longer names the files.
    pub fn delete_unused(&self, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(folder).into_iter().flatten() {
            let path = entry?.path();
            if !self.files.iter().any(|spill| spill.path(folder) == path) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn read_before<'a>(files: &'a mut [Spill], folder: &Path, edge: i64) -> Result<Vec<SortedTotals<'a>>> {
    files.iter_mut().map(|spill| spill.read_before(folder, edge)).collect()
}

impl Spill {
    fn path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.jsonl", self.number))
    }

    fn bytes_left(&self) -> u64 {
        self.length - self.offset
    }

    fn read_before(&mut self, folder: &Path, edge: i64) -> Result<SortedTotals<'_>> {
        let path = self.path(folder);
        if !path.metadata().is_ok_and(|file| file.len() == self.length) {
            return Err(tampered(&path));
        }
        let (mut file, mut line) = (BufReader::new(File::open(path)?), String::new());
        file.seek(SeekFrom::Start(self.offset))?;
        let mut next = move || {
            line.clear();
            if file.read_line(&mut line)? == 0 {
                return Ok(None);
            }
            let total = Total::parse(&line)?;
            self.first = total.start;
            self.offset += if total.start < edge { line.len() as u64 } else { 0 };
            Ok(Some(total).filter(|total| total.start < edge))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose()).fuse()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reassemble::total::Figures;

    #[test]
    fn many_spills_become_few_files_and_give_each_window_once() {
        let (folder, mut spills) = (tempfile::tempdir().unwrap(), Spills::default());
        let total = |start| Total { start, end: start + 1, key: "k".into(), figures: Figures::of(1.into()) };
        for _ in 0..100 {
            spills.add(folder.path(), Box::new((0..3).map(total).map(Ok))).unwrap();
        }
        for (edge, windows) in [(1, 1), (1, 0), (3, 2)] {
            spills.delete_unused(folder.path()).unwrap();
            assert!(fs::read_dir(folder.path()).unwrap().count() <= MOST_FILES);
            let mut has_all = Vec::new();
            let take = |total: Total| {
                has_all.push(total.to_string().contains(r#""count":100,"#));
                Ok(())
            };
            spills.take_before(folder.path(), edge, Box::new(std::iter::empty()), take).unwrap();
            assert_eq!(has_all, vec![true; windows]);
        }
        assert_eq!(spills.bytes(), 0);
    }
}
