//! Which of a table's columns are tags, because they tell several sensors' rows apart. It reads no file.
//!
//! A door's state is text too, and must not split its logger's rows. So a column needs one of these signs:
//!
//! - Its name says what each row measures, as `entity_id` does. Then one such sensor is enough, because the next file
//!   may hold another.
//! - Its cells differ and recur, and its name says where a row was measured.
//! - The rows come in blocks, and the time starts again where it changes.
//! - Most instants have several rows, and it tells those apart.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use jiff::Timestamp;

use super::field::{Field, Kind};
use super::profile::Column;
use crate::files::names;
use crate::files::rows::Row;

/// With more different cells than this, a column is taken for a row's id or a remark, unless its name says otherwise.
const MOST_SERIES: usize = 100_000;
const MOST_SAMPLED_ROWS: usize = 50_000;
/// These are tried first to last, so that a table of any width takes bounded time and memory.
const MOST_CANDIDATES: usize = 24;

/// A column that may be a tag.
struct Candidate {
    column: usize,
    /// Whether its name says where a row was measured. A column of numbers needs more than that.
    is_named: bool,
    /// The hashes of its different cells, and of its last.
    cells: HashSet<u64>,
    last: Option<u64>,
    changes: u64,
    /// Of those, how many came with a step forwards in time, and how many with a step back.
    steps_at_changes: [u64; 2],
}

/// What a pass over the rows shows about the candidates.
pub struct Study {
    /// The columns that are tags by their names alone.
    certain: Vec<usize>,
    candidates: Vec<Candidate>,
    rows: u64,
    last: Option<(u64, Timestamp)>,
    steps: [u64; 2],
    /// The instants with the lowest hashes. Each has its distinct rows, as a hash of the whole row, one of its
    /// certain tags, and one of each candidate.
    sample: BTreeMap<u64, BTreeSet<Vec<u64>>>,
    sampled_rows: usize,
    highest_sampled: u64,
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Study {
    pub fn new(fields: &[Field], columns: &[Column]) -> Self {
        let (mut certain, mut candidates) = (Vec::new(), Vec::new());
        for Field { column, name, kind, .. } in fields {
            let profile = &columns[*column];
            let is_text = *kind == Kind::Text || (profile.numbers.count == 0 && profile.texts.count > 0);
            let may_number_sensors =
                profile.has_only_digits() && (names::names_a_source(name) || names::names_a_series(name));
            if is_text && names::names_a_series(name) {
                certain.push(*column);
            } else if profile.varies && (is_text || may_number_sensors) && candidates.len() < MOST_CANDIDATES
            {
                let (is_named, cells) = (is_text && names::names_a_source(name), HashSet::new());
                candidates.push(Candidate {
                    column: *column,
                    is_named,
                    cells,
                    last: None,
                    changes: 0,
                    steps_at_changes: [0; 2],
                });
            }
        }
        let (sample, highest_sampled) = (BTreeMap::new(), u64::MAX);
        Self {
            certain,
            candidates,
            rows: 0,
            last: None,
            steps: [0; 2],
            sample,
            sampled_rows: 0,
            highest_sampled,
        }
    }

    pub fn needs_rows(&self) -> bool {
        !self.candidates.is_empty()
    }

    /// `written` is the row's time as text, and `time` about that instant.
    pub fn see(&mut self, row: &Row, device: &str, written: &str, time: Option<Timestamp>) {
        let now = time.map(|time| (hash(device), time));
        let step = self.last.zip(now).filter(|(last, now)| last.0 == now.0 && last.1 != now.1);
        let step = step.map(|(last, now)| usize::from(now.1 < last.1));
        step.iter().for_each(|step| self.steps[*step] += 1);
        (self.rows, self.last) = (self.rows + 1, now);
        let certain = Vec::from_iter(self.certain.iter().map(|column| row.cell(*column)));
        let mut hashes = vec![hash(Vec::from_iter(row.filled_cells())), hash(certain)];
        for candidate in &mut self.candidates {
            let cell = hash(row.cell(candidate.column));
            if candidate.last.replace(cell).is_some_and(|last| last != cell) {
                candidate.changes += 1;
                step.iter().for_each(|step| candidate.steps_at_changes[*step] += 1);
            }
            candidate.cells.extend((candidate.cells.len() <= MOST_SERIES).then_some(cell));
            hashes.push(cell);
        }
        self.sample(hash((device, written)), hashes);
    }

    fn sample(&mut self, instant: u64, row: Vec<u64>) {
        let Some(rows) = (instant <= self.highest_sampled).then(|| self.sample.entry(instant).or_default())
        else {
            return;
        };
        self.sampled_rows += usize::from(rows.len() < MOST_SAMPLED_ROWS && rows.insert(row));
        if self.sampled_rows > MOST_SAMPLED_ROWS
            && let Some((highest, rows)) = self.sample.pop_last()
        {
            (self.sampled_rows, self.highest_sampled) =
                (self.sampled_rows - rows.len(), highest.saturating_sub(1));
        }
    }

    /// The columns that are tags.
    pub fn finish(self) -> Vec<usize> {
        let recurs = |at: &usize| {
            (2..=MOST_SERIES.min(self.rows as usize / 2)).contains(&self.candidates[*at].cells.len())
        };
        let recurring = Vec::from_iter((0..self.candidates.len()).filter(recurs));
        let is_evident =
            |at: &usize| self.candidates[*at].is_named || self.starts_time_again(&self.candidates[*at]);
        let evident = Vec::from_iter(recurring.iter().copied().filter(is_evident));
        let chosen = self.tell_instants_apart(evident.clone(), &recurring).unwrap_or(evident);
        chosen.into_iter().map(|at| self.candidates[at].column).chain(self.certain.iter().copied()).collect()
    }

    fn starts_time_again(&self, candidate: &Candidate) -> bool {
        let against = usize::from(self.steps[1] <= self.steps[0]);
        let restarts = candidate.steps_at_changes[against];
        restarts > 0 && 2 * restarts >= candidate.changes && 4 * restarts >= 3 * self.steps[against]
    }

    /// Adds the fewest candidates with which nearly every row has an instant of its own. `None` if no set does that,
    /// as where the times are merely coarse, or if few instants have several rows, as in a log of events.
    fn tell_instants_apart(&self, mut chosen: Vec<usize>, recurring: &[usize]) -> Option<Vec<usize>> {
        let has_tags = !chosen.is_empty() || !self.certain.is_empty();
        if !has_tags && 4 * self.clashes(&chosen) < self.sampled_rows {
            return None;
        }
        while 20 * self.clashes(&chosen) > self.sampled_rows {
            let with = |at: &usize| [&chosen[..], &[*at]].concat();
            let best = recurring.iter().map(with).min_by_key(|with| self.clashes(with))?;
            chosen = Some(best).filter(|best| self.clashes(best) < self.clashes(&chosen))?;
        }
        Some(chosen)
    }

    /// How many sampled rows share their instant and their series with an earlier one.
    fn clashes(&self, chosen: &[usize]) -> usize {
        let series = |row: &Vec<u64>| hash((row[1], Vec::from_iter(chosen.iter().map(|at| row[2 + at]))));
        let shared = self.sample.values().filter(|rows| rows.len() > 1);
        shared.map(|rows| rows.len() - HashSet::<_>::from_iter(rows.iter().map(series)).len()).sum()
    }
}
