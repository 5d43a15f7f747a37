//! Which of a table's columns are tags, because they tell several sensors' rows apart. It reads no file.
//!
//! A door's state is text too, and must not split its logger's rows. So a column needs one of these signs:
//!
//! - Its name says what each row measures, as `entity_id` does. Then one such sensor is enough, because the next file
//!   may hold another.
//! - Its name says where a row was measured, and its cells differ, and recur or share an instant.
//! - The rows come in blocks, and the time starts again where it changes.
//! - Many rows share an instant, and it tells those apart.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use jiff::Timestamp;

use super::field::{Field, Kind};
use super::profile::Column;
use crate::files::rows::Row;
use crate::files::tagging::{Guess, Hint, are_many_clashes, numbers_sensors};

/// With more different cells than this, a column is taken for a row's id or a remark, unless its name says otherwise.
const MOST_SERIES: usize = 100_000;
const MOST_SAMPLED_ROWS: usize = 50_000;
/// So that a table of any width takes bounded time and memory.
const MOST_CANDIDATES: usize = 24;

/// A column that may be a tag.
struct Candidate {
    column: usize,
    /// A column of numbers is more likely to be measured, so it needs better signs.
    has_numbers: bool,
    /// Whether its name says where a row was measured.
    is_named: bool,
    /// The hashes of its different cells, and of its last.
    cells: HashSet<u64>,
    last: Option<u64>,
    changes: u64,
    /// How many blocks of two rows or more began with a step forwards in time, and how many with a step back.
    blocks: [u64; 2],
    /// The step that the last row took, if it began a block.
    first_step: Option<usize>,
}

/// What a pass over the rows shows about the candidates.
pub struct Study {
    /// The columns that are tags by their names alone.
    certain: Vec<usize>,
    candidates: Vec<Candidate>,
    /// How many fields the table has, and which have numbers.
    fields: usize,
    numeric: Vec<usize>,
    rows: usize,
    last: Option<(u64, Timestamp)>,
    steps: [u64; 2],
    sample: Sample,
}

/// The rows of the instants that have the lowest hashes, so that it has all of an instant's wherever they are.
#[derive(Default)]
struct Sample {
    /// A row is a hash of all of it, one of its certain tags, and one of each candidate.
    instants: BTreeMap<u64, BTreeSet<Vec<u64>>>,
    rows: usize,
    lowest_left_out: Option<u64>,
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Study {
    /// `repeats_times` is whether some row is known to have the time of another.
    pub fn new(fields: &[Field], columns: &[Column], repeats_times: bool) -> Self {
        let (mut certain, mut candidates, mut numeric) = (Vec::new(), Vec::new(), Vec::new());
        for Field { column, name, kind, .. } in fields {
            let profile = &columns[*column];
            let Some((_, first_cell)) = &profile.first else { continue };
            let has_numbers = *kind != Kind::Text && profile.numbers.count > 0;
            let is_label = if has_numbers {
                numbers_sensors(name) && !profile.numbers.has_marks
            } else {
                profile.texts.count > 0 || *kind == Kind::Text
            };
            numeric.extend(has_numbers.then_some(*column));
            match Hint::of(name, first_cell) {
                Hint::State => {}
                Hint::Series if is_label && !has_numbers => certain.push(*column),
                hint if profile.varies && (is_label || (has_numbers && repeats_times)) => {
                    let (is_named, (cells, last, changes, blocks, first_step)) =
                        (is_label && hint.names_a_sensor(), Default::default());
                    candidates.push(Candidate {
                        column: *column,
                        has_numbers,
                        is_named,
                        cells,
                        last,
                        changes,
                        blocks,
                        first_step,
                    });
                }
                _ => {}
            }
        }
        candidates.sort_by_key(|it| (!it.is_named, it.has_numbers));
        candidates.truncate(MOST_CANDIDATES);
        let fields = fields.iter().filter(|field| columns[field.column].first.is_some()).count();
        Self {
            certain,
            candidates,
            fields,
            numeric,
            rows: 0,
            last: None,
            steps: [0; 2],
            sample: Sample::default(),
        }
    }

    pub fn needs_rows(&self) -> bool {
        !self.candidates.is_empty()
    }

    /// `written` is the row's time as text, and `time` its instant, if that is plain.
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
            let has_changed = candidate.last.replace(cell).is_some_and(|last| last != cell);
            let first_step = std::mem::replace(&mut candidate.first_step, step.filter(|_| has_changed));
            first_step.iter().filter(|_| !has_changed).for_each(|step| candidate.blocks[*step] += 1);
            candidate.changes += u64::from(has_changed);
            candidate.cells.extend((candidate.cells.len() <= MOST_SERIES).then_some(cell));
            hashes.push(cell);
        }
        // A time that a clock change repeats is two instants.
        if time.is_some() {
            self.sample.add(hash((device, written)), hashes);
        }
    }

    /// The columns that are tags. Some column is always left to be a field.
    pub fn finish(self) -> Vec<usize> {
        let all = || 0..self.candidates.len();
        let named =
            Vec::from_iter(all().filter(|at| {
                self.candidates[*at].is_named && (self.recurs(*at) || self.splits_instants(*at))
            }));
        let in_blocks = all().filter(|at| {
            !named.contains(at) && self.recurs(*at) && self.starts_time_again(&self.candidates[*at])
        });
        let evident = Vec::from_iter(named.iter().copied().chain(in_blocks));
        let columns = |chosen: &[usize]| {
            Vec::from_iter(
                chosen.iter().map(|at| self.candidates[*at].column).chain(self.certain.iter().copied()),
            )
        };
        let leaves_a_number =
            |columns: &Vec<usize>| self.numeric.iter().any(|column| !columns.contains(column));
        let by_rows = self
            .tell_instants_apart(evident.clone())
            .into_iter()
            .chain([evident])
            .map(|it| columns(&it))
            .find(leaves_a_number);
        by_rows
            .or_else(|| [columns(&named), columns(&[])].into_iter().find(|it| it.len() < self.fields))
            .unwrap_or_default()
    }

    fn recurs(&self, at: usize) -> bool {
        self.candidates[at].cells.len() <= MOST_SERIES.min(self.rows / 2)
    }

    fn splits_instants(&self, at: usize) -> bool {
        let (before, after) = (self.sample.clashes(&[]), self.sample.clashes(&[at]));
        self.candidates[at].cells.len() <= 2 * self.sample.widest() && after < before
    }

    fn starts_time_again(&self, candidate: &Candidate) -> bool {
        let against = usize::from(self.steps[1] <= self.steps[0]);
        let restarts = candidate.blocks[against];
        !candidate.has_numbers
            && restarts > 0
            && 2 * restarts > candidate.changes
            && 4 * restarts >= 3 * self.steps[against]
    }

    /// Adds the fewest candidates with which nearly every row has an instant of its own. `None` if no set does that,
    /// as where the times are merely coarse.
    fn tell_instants_apart(&self, mut chosen: Vec<usize>) -> Option<Vec<usize>> {
        // A measured number tells rows apart too, but has more values than an instant has rows.
        let may_be_added = |at: &usize| {
            self.recurs(*at)
                && (!self.candidates[*at].has_numbers
                    || self.candidates[*at].cells.len() <= self.sample.widest())
        };
        let (others, clashes) =
            (Vec::from_iter((0..self.candidates.len()).filter(may_be_added)), self.sample.clashes(&chosen));
        while are_many_clashes(clashes, self.sample.rows) && 20 * self.sample.clashes(&chosen) > clashes {
            let with = |at: &usize| [&chosen[..], &[*at]].concat();
            let best = others.iter().map(with).min_by_key(|with| self.sample.clashes(with))?;
            chosen = Some(best).filter(|best| self.sample.clashes(best) < self.sample.clashes(&chosen))?;
        }
        Some(chosen)
    }
}

/// What to take a field for, given the columns that its file's study `found` to be tags. Only a file of one device
/// can be of one source: each device of another may have a place of its own.
pub fn guess(field: &Field, profile: &Column, found: &[usize], is_of_one_device: bool) -> Guess {
    let first = profile.first.as_ref().map_or("", |first| &first.1);
    let names_a_source = Hint::of(&field.name, first) == Hint::Source
        && (profile.numbers.count == 0 || numbers_sensors(&field.name));
    if found.contains(&field.column) {
        Guess::Tag
    } else if names_a_source && is_of_one_device && !profile.varies && !first.is_empty() {
        Guess::OneSource(first.into())
    } else {
        Guess::Field
    }
}

impl Sample {
    fn add(&mut self, instant: u64, row: Vec<u64>) {
        if self.lowest_left_out.is_some_and(|lowest| instant >= lowest) {
            return;
        }
        let rows = self.instants.entry(instant).or_default();
        self.rows += usize::from(rows.len() < MOST_SAMPLED_ROWS && rows.insert(row));
        if self.rows > MOST_SAMPLED_ROWS
            && let Some((highest, rows)) = self.instants.pop_last()
        {
            (self.rows, self.lowest_left_out) = (self.rows - rows.len(), Some(highest));
        }
    }

    /// The most rows of one instant.
    fn widest(&self) -> usize {
        self.instants.values().map(BTreeSet::len).max().unwrap_or(0)
    }

    /// How many rows share their instant with an earlier one that agrees in the certain tags and these candidates.
    fn clashes(&self, chosen: &[usize]) -> usize {
        let series = |row: &Vec<u64>| hash((row[1], Vec::from_iter(chosen.iter().map(|at| row[2 + at]))));
        let shared = self.instants.values().filter(|rows| rows.len() > 1);
        shared.map(|rows| rows.len() - HashSet::<_>::from_iter(rows.iter().map(series)).len()).sum()
    }
}
