//! Runs one compaction: a merge of some of a day's objects, and of its packs when sealing, into new objects.
//!
//! It reads a bounded chunk of readings at a time. After each new object, a **part**, it saves its progress
//! in the day's list, so another run can resume there. The parts join the day's list only at the end, all
//! in one write.

use evenkeel_archive::{Lineage, ObjectWriter};
use evenkeel_series::{Rollup, Window, day_ends};
use jiff::Timestamp;
use tokio::sync::MutexGuard;
use tokio::time::Instant;

use super::day::DayCompactor;
use super::plan::Planner;
use super::task::{Outcome, Task};
use crate::manifest::{Compaction, DayList, History, Purpose, Seal, name_of, parse_all};
use crate::{Chunk, DaySnapshot, Error, Result, Scan, Snapshot};

/// The most memory that a chunk's readings may take, without and with the lock `Run::heavy_turn`.
const LIGHT_WEIGHT: usize = 1 << 20;
const HEAVY_WEIGHT: usize = 16 << 20;
const MOST_OBJECT_BYTES: usize = 32 << 20;
/// Each time a compaction has written this many objects, their weight limit grows by its original amount. That
/// keeps the list of a very large day short.
const OBJECTS_PER_GROWTH: usize = 64;
/// A day with fewer readings gets no quarter-hour figures, because its readings are just as quick to read.
const FEWEST_FOR_QUARTERS: u64 = 200;
/// A quarter hour's figures hold five values, so they save space only if it averages this many readings.
const READINGS_PER_QUARTER: u64 = 5;
/// Enough for 350 fields in every quarter hour. A day with more is summarised from its readings.
const MOST_ROLLUP_WEIGHT: usize = 8 << 20;
/// Enough for about 30 fields. Larger totals are added up from the quarter hours.
const MOST_TOTALS_BYTES: usize = 2_048;

impl DayCompactor {
    /// Takes over the compaction, and runs it from after its last part. `list` is kept equal to what is stored.
    pub(super) async fn run_compaction(
        &self,
        task: &Task<'_>,
        list: &mut DayList,
        mut compaction: Compaction,
        planner: Planner<'_>,
    ) -> Result<Outcome> {
        let (read_at, earlier_parts) = (list.version, compaction.parts.len());
        if !self.manifest.hold(list, &mut compaction, true, |stored| stored.version == read_at).await? {
            return Ok(Outcome::Blocked);
        }
        let outcome = self.merge(task, list, &mut compaction, planner).await;
        // A retry cannot cure a damaged or missing object, so give up the compaction, and retire the parts that
        // this run wrote. Parts from an earlier run are left in the folder. If the table was restored from a
        // backup, that run may in fact have finished and deleted its inputs, so its parts may be the only
        // copy.
        if outcome.as_ref().is_err_and(|error| error.is_object_damage() || error.is_gone()) {
            let (written, delete_at) = (&compaction.parts[earlier_parts..], self.manifest.grace_ends());
            self.manifest
                .change_held(list, &compaction, |stored| {
                    stored.give_up(compaction.purpose, written, delete_at)
                })
                .await?;
        }
        outcome
    }

    async fn merge(
        &self,
        task: &Task<'_>,
        list: &mut DayList,
        compaction: &mut Compaction,
        planner: Planner<'_>,
    ) -> Result<Outcome> {
        let (group, day, limit) = (&task.group, list.day(), self.settings.compaction.weight());
        let inputs =
            parse_all(day, if compaction.purpose.reads_objects() { &compaction.inputs } else { &[] })?;
        let last_part = parse_all(day, &compaction.parts)?.pop();
        let mut heavy_turn = None;
        // Objects from version 0.1 have no checksums. Verify them first, as far as possible, or their damage
        // would be copied into a new object with valid checksums and never be noticed.
        while let Some(input) = inputs.get(compaction.verified) {
            let is_heavy = input.readings().is_none() && input.object().weight() > LIGHT_WEIGHT;
            if is_heavy && !take_turn(task, &mut heavy_turn).await {
                return self.pause(task, list, compaction).await;
            }
            if input.readings().is_none() {
                self.archive.verify(*input).await?;
            }
            compaction.verified += 1;
            if is_heavy && task.is_over() {
                return self.pause(task, list, compaction).await;
            }
        }
        let mut rollup = match (compaction.purpose, &last_part) {
            (Purpose::Merge, _) => None,
            (_, Some(part)) => self.archive.rollup(part).await?,
            (_, None) => Some(Rollup::default()),
        };

        let layout = (compaction.purpose != Purpose::Merge).then(|| task.head.layout.clone());
        let sealed_at =
            list.copies.last().filter(|_| compaction.purpose == Purpose::Repair).map(|(began, _)| *began);
        let arrived_by =
            sealed_at.and_then(|began| began.checked_sub(self.settings.grace).ok()).unwrap_or(Timestamp::MAX);
        // Read the tombstones only now that the compaction is in the day's list. The clean-up of any deletion that
        // this read misses will then find the compaction, and clean its objects too.
        //
        // The new objects get the generation read here. If a pack that was written after such a deletion ends
        // up in them, that deletion wrongly applies to its readings there. They are not lost: the pack's
        // writer opened the day, so reads still find the pack, and the day is copied again.
        let History { tombstones, generation } = self.manifest.history(group, day.date).await?;
        let lineage = || Lineage::new(self.manifest.ambient().random.number(), generation);
        let snapshot = Snapshot { layout, arrived_by, ..Snapshot::of_objects(group, generation, tombstones) };
        let midnight = day.date.tomorrow().ok().map(|next| day_ends(next).0.time);
        let window = Window::new(Some(day_ends(day.date).0.time), midnight, false);
        let (inputs, mut after) =
            (DaySnapshot::of_objects(day.date, inputs), last_part.map(|part| part.object().range().1));
        let (mut writer, mut checksum) = (ObjectWriter::new(group.name.as_str(), day)?, compaction.checksum);
        loop {
            let weight = if heavy_turn.is_some() { HEAVY_WEIGHT } else { LIGHT_WEIGHT }.min(limit);
            let scan = Scan { window, after, count: weight / Scan::LEAST_WEIGHT, weight };
            let Chunk { readings, end } = self.reader.scan(&snapshot, &[&inputs], scan).await?;
            let growth = if task.is_over() { 1 } else { 1 + compaction.parts.len() / OBJECTS_PER_GROWTH };
            let is_full =
                writer.weight() >= limit.saturating_mul(growth) || writer.size() >= MOST_OBJECT_BYTES;
            // Write a full object only if more readings follow. Otherwise it is the last, and `finish` must
            // write it, with the names of the compaction's other objects in its footer.
            if is_full && !readings.is_empty() {
                let full = std::mem::replace(&mut writer, ObjectWriter::new(group.name.as_str(), day)?);
                // Each part stores the rollup so far, so that a run that resumes after it can continue that.
                let part = self.archive.put(full, &lineage(), rollup.as_ref()).await?;
                compaction.parts.extend(part.as_ref().map(ToString::to_string));
                compaction.checksum = checksum;
                if task.is_over() {
                    return self.pause(task, list, compaction).await;
                } else if !self.manifest.keep(list, compaction, true).await? {
                    return Ok(Outcome::Blocked);
                }
            }
            writer.add(&readings)?;
            if compaction.purpose != Purpose::Merge {
                checksum.add(&readings);
            }
            rollup.iter_mut().for_each(|rollup| rollup.add(&readings));
            rollup.take_if(|rollup| rollup.weight() > MOST_ROLLUP_WEIGHT);
            drop(readings);

            let Some(end) = end else { break };
            after = Some(end);
            if !take_turn(task, &mut heavy_turn).await {
                return self.pause(task, list, compaction).await;
            }
        }
        compaction.checksum = checksum;
        self.finish(list, compaction, writer, lineage(), rollup, planner).await
    }

    /// Records how far the compaction is, and lets go of it.
    async fn pause(
        &self,
        task: &Task<'_>,
        list: &mut DayList,
        compaction: &mut Compaction,
    ) -> Result<Outcome> {
        Ok(if self.manifest.keep(list, compaction, false).await? { task.pause() } else { Outcome::Blocked })
    }

    /// Writes the last object, and swaps the day's list.
    async fn finish(
        &self,
        list: &mut DayList,
        compaction: &mut Compaction,
        writer: ObjectWriter,
        mut lineage: Lineage,
        rollup: Option<Rollup>,
        planner: Planner<'_>,
    ) -> Result<Outcome> {
        let names =
            |objects: &[String]| Vec::from_iter(objects.iter().map(|listed| name_of(listed).to_owned()));
        if !compaction.purpose.reads_objects()
            && list.seal.is_none_or(|Seal(_, sealed)| sealed != compaction.checksum)
        {
            return Err(Error::Unrepairable(list.group.clone(), list.date));
        }
        (lineage.replaces, lineage.parts) = (names(&compaction.inputs), names(&compaction.parts));
        let fewest =
            |rollup: &Rollup| FEWEST_FOR_QUARTERS.max(READINGS_PER_QUARTER * rollup.quarter_count() as u64);
        let quarters = rollup.as_ref().filter(|rollup| compaction.checksum.0 >= fewest(rollup));
        compaction
            .parts
            .extend(self.archive.put(writer, &lineage, quarters).await?.as_ref().map(ToString::to_string));

        let totals =
            rollup.map(|rollup| rollup.totals().to_bytes()).filter(|bytes| bytes.len() <= MOST_TOTALS_BYTES);
        let commit = |stored: &mut DayList| {
            stored.commit(
                compaction,
                totals.clone().map(Into::into),
                self.manifest.now(),
                self.settings.grace,
            );
            // If another compaction may be needed, the day stays due at the lease's end, in case this job dies
            // first.
            if !planner.may_need_compaction(stored) {
                stored.due_at = planner.next_due(stored);
            }
        };
        if !self.manifest.change_held(list, compaction, commit).await? {
            return Ok(Outcome::Blocked);
        }
        self.manifest
            .ambient()
            .metrics
            .count("DaysSealed", usize::from(compaction.purpose != Purpose::Merge));
        self.manifest.ambient().metrics.count("ObjectsCompacted", compaction.inputs.len());
        Ok(Outcome::Done)
    }
}

/// Waits for the lock that lets a day load many readings, unless `turn` holds it already. Returns false if
/// the run's time ran out meanwhile.
async fn take_turn<'a>(task: &Task<'a>, turn: &mut Option<MutexGuard<'a, ()>>) -> bool {
    if turn.is_some() {
        return true;
    }
    *turn = Some(task.run.heavy_turn.lock().await);
    Instant::now() < task.run.deadline
}
