//! Runs one pass: it merges a day's sources a stretch at a time, into objects of bounded size.

use evenkeel_archive::{Error as ArchiveError, Lineage, ObjectWriter};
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

/// What a stretch may weigh before the day has the heavy turn, and after.
const LIGHT_WEIGHT: usize = 1 << 20;
const HEAVY_WEIGHT: usize = 16 << 20;
/// No reading weighs less, so it turns a weight into a count.
const LEAST_WEIGHT: usize = 128;
const MOST_OBJECT_BYTES: usize = 32 << 20;
/// The objects of a very large day grow by their first size after each this many, so that its list stays short.
const OBJECTS_PER_GROWTH: usize = 64;
/// With fewer readings, the day itself is read as quickly as its quarter hours would be.
const FEWEST_FOR_QUARTERS: u64 = 200;
/// A quarter hour's figures have five values, so they are no smaller than this many readings.
const READINGS_PER_QUARTER: u64 = 5;
/// Enough for 350 fields in every quarter hour. A day with more is summarised from its readings.
const MOST_ROLLUP_WEIGHT: usize = 8 << 20;
/// Enough for about 30 fields. Larger totals are added up from the quarter hours.
const MOST_TOTALS_BYTES: usize = 2_048;

impl Iot {
    /// Takes the pass, and goes on from its last object. `record` follows what is stored.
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
        // No retry would get past these, so the pass is given up. The parts of an earlier run stay in the folder:
        // if the table was restored since, that run may have finished, and they may be the only copy.
        if let Err(Error::Archive(ArchiveError::Corrupt(_) | ArchiveError::Gone)) = outcome {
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
        // Sealing would give a damaged object of release one good checksums, so it is checked as well as can be.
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
        // It is read after the pass was recorded, so the clean-up of any later deletion finds the pass. That deletion
        // may take a newer pack's readings out of these objects, but their day is still open, so they are copied again.
        let History { deletions, generation } = self.history(device, day.date).await?;
        let (days, sealed, lineage) =
            (Vec::new(), [].into(), || Lineage::new(self.random_number(), generation));
        let survey = Survey { layout, arrived_by, generation, deletions, days, sealed, horizon: None };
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
            // An object is written only once more is known to follow, as the last one names all the others.
            if is_full && !readings.is_empty() {
                let full = std::mem::replace(&mut writer, ObjectWriter::new(device.id.as_str(), day)?);
                // Each has the rollup so far, for a run that goes on from it.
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
            let (date, device) = (record.date, &record.device);
            let problem =
                format!("{device} has a damaged object on {date}, and DynamoDB no longer holds that day");
            return Err(ArchiveError::Corrupt(problem).into());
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
            // Otherwise it stays due at the lease's end, in case this job dies before its next pass.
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

/// Waits for the heavy turn, unless it is held already. Returns false if the run's time ran out meanwhile.
async fn take_turn<'a>(visit: &Visit<'a>, turn: &mut Option<MutexGuard<'a, ()>>) -> bool {
    if turn.is_some() {
        return true;
    }
    *turn = Some(visit.run.heavy_turn.lock().await);
    Instant::now() < visit.run.deadline
}
