//! Runs one pass: a merge of some of a day's objects, and of its packs when sealing, into new objects.
//!
//! It reads a bounded stretch of readings at a time. After each new object, a **part**, it saves its progress
//! in the day's record, so another run can resume there. The parts join the day's list only at the end, all
//! in one write.

use evenkeel_archive::{Lineage, ObjectWriter};
use evenkeel_series::{Rollup, Window, day_ends};
use jiff::Timestamp;
use tokio::sync::MutexGuard;
use tokio::time::Instant;

use super::plan::Situation;
use super::{Outcome, Visit};
use crate::day::{DayRecord, Pass, Purpose, Seal, name_of, parse_all};
use crate::deletion::History;
use crate::stretch::{Ask, Stretch};
use crate::survey::{ArchivedDay, Survey};
use crate::{Error, Iot, Result};

/// The most memory that a stretch's readings may take, without and with the lock `Run::heavy_turn`.
const LIGHT_WEIGHT: usize = 1 << 20;
const HEAVY_WEIGHT: usize = 16 << 20;
/// The least weight of a reading. Dividing a weight by it gives the most readings that can fit.
const LEAST_WEIGHT: usize = 128;
const MOST_OBJECT_BYTES: usize = 32 << 20;
/// Each time a pass has written this many objects, their weight limit grows by its original amount. That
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

impl Iot {
    /// Takes over the pass, and runs it from after its last part. `record` is kept equal to what is stored.
    pub(super) async fn run_pass(
        &self,
        visit: &Visit<'_>,
        record: &mut DayRecord,
        mut pass: Pass,
        situation: Situation<'_>,
    ) -> Result<Outcome> {
        let (read_at, earlier_parts) = (record.version, pass.parts.len());
        if !self.hold(record, &mut pass, true, |stored| stored.version == read_at).await? {
            return Ok(Outcome::Blocked);
        }
        let outcome = self.merge(visit, record, &mut pass, situation).await;
        // A retry cannot cure a damaged or missing object, so give up the pass, and retire the parts that
        // this run wrote. Parts from an earlier run are left in the folder. If the table was restored from a
        // backup, that run may in fact have finished and deleted its inputs, so its parts may be the only
        // copy.
        if outcome.as_ref().is_err_and(|error| error.is_object_damage() || error.is_gone()) {
            let (written, delete_at) = (&pass.parts[earlier_parts..], self.after_grace(self.now()));
            self.change_held(record, &pass, |stored| stored.give_up(pass.purpose, written, delete_at))
                .await?;
        }
        outcome
    }

    async fn merge(
        &self,
        visit: &Visit<'_>,
        record: &mut DayRecord,
        pass: &mut Pass,
        situation: Situation<'_>,
    ) -> Result<Outcome> {
        let (device, day, limit) = (&visit.device, record.day(), self.settings.compaction.weight());
        let inputs = parse_all(day, if pass.purpose.reads_objects() { &pass.inputs } else { &[] })?;
        let last_part = parse_all(day, &pass.parts)?.pop();
        let mut heavy_turn = None;
        // Objects from version 0.1 have no checksums. Verify them first, as far as possible, or their damage
        // would be copied into a new object with valid checksums and never be noticed.
        while let Some(input) = inputs.get(pass.verified) {
            let is_heavy = input.readings().is_none() && input.object().weight() > LIGHT_WEIGHT;
            if is_heavy && !take_turn(visit, &mut heavy_turn).await {
                return self.pause(visit, record, pass).await;
            }
            if input.readings().is_none() {
                self.archive.verify(*input).await?;
            }
            pass.verified += 1;
            if is_heavy && visit.is_over() {
                return self.pause(visit, record, pass).await;
            }
        }
        let mut rollup = match (pass.purpose, &last_part) {
            (Purpose::Compact, _) => None,
            (_, Some(part)) => self.archive.rollup(part).await?,
            (_, None) => Some(Rollup::default()),
        };

        let layout = (pass.purpose != Purpose::Compact).then(|| visit.layout.clone());
        let sealed_at =
            record.copies.last().filter(|_| pass.purpose == Purpose::Mend).map(|(began, _)| *began);
        let arrived_by =
            sealed_at.and_then(|began| began.checked_sub(self.settings.grace).ok()).unwrap_or(Timestamp::MAX);
        // Read the deletions only now that the pass is in the day's record. The clean-up of any deletion that
        // this read misses will then find the pass, and clean its objects too.
        //
        // The new objects get the generation read here. If a pack that was written after such a deletion ends
        // up in them, that deletion wrongly applies to its readings there. They are not lost: the pack's
        // writer opened the day, so reads still find the pack, and the day is copied again.
        let History { deletions, generation } = self.history(device, day.date).await?;
        let lineage = || Lineage::new(self.random_number(), generation);
        let survey = Survey { layout, arrived_by, ..Survey::of_objects(generation, deletions) };
        let midnight = day.date.tomorrow().ok().map(|next| day_ends(next).0.time);
        let window = Window::new(Some(day_ends(day.date).0.time), midnight, false);
        let (inputs, mut after) =
            (ArchivedDay::holding(day, inputs), last_part.map(|part| part.object().range().1));
        let (mut writer, mut tally) = (ObjectWriter::new(device.id.as_str(), day)?, pass.tally);
        loop {
            let weight = if heavy_turn.is_some() { HEAVY_WEIGHT } else { LIGHT_WEIGHT }.min(limit);
            let ask = Ask { window, after, count: weight / LEAST_WEIGHT, weight };
            let Stretch { readings, end } = self.stretch(device, &survey, &[&inputs], ask).await?;
            let growth = if visit.is_over() { 1 } else { 1 + pass.parts.len() / OBJECTS_PER_GROWTH };
            let is_full =
                writer.weight() >= limit.saturating_mul(growth) || writer.size() >= MOST_OBJECT_BYTES;
            // Write a full object only if more readings follow. Otherwise it is the last, and `finish` must
            // write it, with the names of the pass's other objects in its footer.
            if is_full && !readings.is_empty() {
                let full = std::mem::replace(&mut writer, ObjectWriter::new(device.id.as_str(), day)?);
                // Each part stores the rollup so far, so that a run that resumes after it can continue that.
                let part = self.archive.put(full, &lineage(), rollup.as_ref()).await?;
                pass.parts.extend(part.as_ref().map(ToString::to_string));
                pass.tally = tally;
                if visit.is_over() {
                    return self.pause(visit, record, pass).await;
                } else if !self.keep(record, pass, true).await? {
                    return Ok(Outcome::Blocked);
                }
            }
            writer.add(&readings)?;
            if pass.purpose != Purpose::Compact {
                tally.add(&readings);
            }
            rollup.iter_mut().for_each(|rollup| rollup.add(&readings));
            rollup.take_if(|rollup| rollup.weight() > MOST_ROLLUP_WEIGHT);
            drop(readings);

            let Some(end) = end else { break };
            after = Some(end);
            if !take_turn(visit, &mut heavy_turn).await {
                return self.pause(visit, record, pass).await;
            }
        }
        pass.tally = tally;
        self.finish(record, pass, writer, lineage(), rollup, situation).await
    }

    /// Writes the last object, and swaps the day's list.
    async fn finish(
        &self,
        record: &mut DayRecord,
        pass: &mut Pass,
        writer: ObjectWriter,
        mut lineage: Lineage,
        rollup: Option<Rollup>,
        situation: Situation<'_>,
    ) -> Result<Outcome> {
        let names =
            |objects: &[String]| Vec::from_iter(objects.iter().map(|listed| name_of(listed).to_owned()));
        if !pass.purpose.reads_objects() && record.seal.is_none_or(|Seal(_, sealed)| sealed != pass.tally) {
            return Err(Error::Unrepairable(record.device.clone(), record.date));
        }
        (lineage.replaces, lineage.parts) = (names(&pass.inputs), names(&pass.parts));
        let fewest =
            |rollup: &Rollup| FEWEST_FOR_QUARTERS.max(READINGS_PER_QUARTER * rollup.quarter_count() as u64);
        let quarters = rollup.as_ref().filter(|rollup| pass.tally.0 >= fewest(rollup));
        pass.parts
            .extend(self.archive.put(writer, &lineage, quarters).await?.as_ref().map(ToString::to_string));

        let totals =
            rollup.map(|rollup| rollup.totals().to_bytes()).filter(|bytes| bytes.len() <= MOST_TOTALS_BYTES);
        let commit = |stored: &mut DayRecord| {
            stored.commit(pass, totals.clone().map(Into::into), self.now(), self.settings.grace);
            // If another pass may be needed, the day stays due at the lease's end, in case this job dies
            // first.
            if !situation.may_need_pass(stored) {
                stored.due_at = situation.next_due(stored);
            }
        };
        if !self.change_held(record, pass, commit).await? {
            return Ok(Outcome::Blocked);
        }
        self.count("DaysSealed", usize::from(pass.purpose != Purpose::Compact));
        self.count("ObjectsCompacted", pass.inputs.len());
        Ok(Outcome::Done)
    }
}

/// Waits for the lock that lets a day load many readings, unless `turn` holds it already. Returns false if
/// the run's time ran out meanwhile.
async fn take_turn<'a>(visit: &Visit<'a>, turn: &mut Option<MutexGuard<'a, ()>>) -> bool {
    if turn.is_some() {
        return true;
    }
    *turn = Some(visit.run.heavy_turn.lock().await);
    Instant::now() < visit.run.deadline
}
