//! Brings one day up to date: deletes what is retired, makes the passes that it needs, and says when it is next due.

use evenkeel_archive::{Listed, Object};
use evenkeel_table::Stored;
use jiff::Timestamp;
use jiff::civil::Date;

use super::plan::{Errand, Situation};
use super::{Outcome, Visit, unless_changed};
use crate::day::{DayItem, DayRecord, Pass, Tally, name_of, parse_all};
use crate::hex64::Hex64;
use crate::unlisted::UnlistedDay;
use crate::{Error, Iot, Result};

impl Iot {
    /// Works on one day. `Outcome::Done` means that the day now has what the errand asks for.
    pub(super) async fn tend(&self, visit: &Visit<'_>, date: Date, errand: Errand) -> Result<Outcome> {
        let _permit = visit.run.days.acquire().await;
        if tokio::time::Instant::now() >= visit.run.deadline {
            return Ok(visit.pause());
        }
        let (mut record, unlisted) = self.load_day(visit, date).await?;
        let is_leased = record.pass.as_ref().is_some_and(|pass| pass.leased_until > self.now());
        if is_leased || (errand == Errand::Upkeep && record.due_at.is_none_or(|due| due > self.now())) {
            return Ok(Outcome::Blocked);
        }
        // A day with neither a record nor an unlisted mark has no objects, so there is nothing to clean.
        if matches!(errand, Errand::Clean(_)) && record.version == 0 && unlisted.is_none() {
            return Ok(Outcome::Done);
        }
        let is_closed = visit.openings.term_of(date).is_none();
        let situation = Situation {
            settings: &self.settings,
            now: visit.began,
            may_seal: self.settings.seal_after.is_some() && (is_closed || matches!(errand, Errand::Copy(_))),
            errand,
        };

        self.sweep(&mut record).await?;
        let outcome = self.make_passes(visit, &mut record, situation).await;
        // Damage that cannot be mended stays an error, but trying again at once would not help.
        if outcome.as_ref().map_or_else(Error::is_object_damage, |outcome| *outcome == Outcome::Done) {
            let retry_at =
                outcome.is_err().then(|| self.after_grace(self.now())).filter(|_| !record.is_whole());
            self.put_aside(&record, situation, retry_at).await?;
        }
        match outcome? {
            Outcome::Done if situation.needs_copy(&record) => Ok(Outcome::Blocked),
            outcome => Ok(outcome),
        }
    }

    async fn load_day(&self, visit: &Visit<'_>, date: Date) -> Result<(DayRecord, Option<UnlistedDay>)> {
        let (mut record, mut unlisted) = (DayRecord::empty(&visit.device.id, visit.device.day(date)), None);
        for item in self.control.all(DayItem::between(&visit.device, date, date)).await? {
            match item {
                DayItem::Record(stored) if stored.date == date => record = stored,
                DayItem::Unlisted(day) if day.date == date => unlisted = Some(day),
                _ => {}
            }
        }
        Ok((record, unlisted))
    }

    /// Deletes the retired objects that no reader can still want.
    async fn sweep(&self, record: &mut DayRecord) -> Result<()> {
        let due =
            Vec::from_iter(record.retired.iter().filter(|(delete_at, _)| *delete_at <= self.now()).cloned());
        if due.is_empty() {
            return Ok(());
        }
        let names = due.iter().flat_map(|(_, names)| names);
        self.archive
            .delete(&Vec::from_iter(names.filter_map(|name| Object::parse(record.day(), name))))
            .await?;
        let forget = |stored: Option<DayRecord>| {
            let mut stored = stored.filter(|stored| stored.retired.iter().any(|it| due.contains(it)))?;
            stored.retired.retain(|it| !due.contains(it));
            Some(DayRecord { sweeps: Some(stored.sweeps.unwrap_or(0) + 1), ..stored })
        };
        if let Some(stored) = self.control.modify(record.primary_key(), forget).await? {
            *record = stored;
        }
        Ok(())
    }

    async fn make_passes(
        &self,
        visit: &Visit<'_>,
        record: &mut DayRecord,
        situation: Situation<'_>,
    ) -> Result<Outcome> {
        // List the folder only after reading the record. In the other order, an object could be deleted and
        // forgotten in between, and would look like a new one that must be merged.
        let mut folder: Option<Vec<Listed>> = None;
        let mut damage = None;
        for passes_made in 0.. {
            let pass = match record.pass.clone() {
                Some(interrupted) => self.with_leftovers(record, interrupted).await?,
                None if !situation.may_need_pass(record) => break,
                None => {
                    let folder = match &mut folder {
                        Some(folder) => folder,
                        None => folder.insert(self.archive.list_folder(record.day()).await?),
                    };
                    let Some((purpose, inputs)) = situation.next_pass(record, folder)? else {
                        let is_clean = situation.unclean(record, folder)?.is_empty();
                        return Ok(if is_clean { Outcome::Done } else { Outcome::Blocked });
                    };
                    if passes_made > 0 && visit.is_over() {
                        self.put_back(record).await?;
                        return Ok(visit.pause());
                    }
                    let (inputs, began) = (inputs.iter().map(ToString::to_string).collect(), visit.began);
                    let (parts, tally) = (Vec::new(), Tally::default());
                    Pass {
                        purpose,
                        began,
                        inputs,
                        verified: 0,
                        parts,
                        tally,
                        holder: Hex64(0),
                        leased_until: began,
                    }
                }
            };
            match Box::pin(self.run_pass(visit, record, pass, situation)).await {
                Ok(Outcome::Done) => damage = None,
                // The first error names the object. The later ones only say why it was not mended.
                Err(error) if error.is_object_damage() => {
                    let first = damage.take().unwrap_or(error);
                    if record.remedy.is_none() || record.pass.is_some() {
                        return Err(first);
                    }
                    damage = Some(first);
                }
                other => return other,
            }
        }
        Ok(Outcome::Done)
    }

    /// Prepares an interrupted pass to be resumed. The job that died may have written an object without
    /// recording it. Such an object is added to the inputs, so that the pass replaces it too.
    async fn with_leftovers(&self, record: &DayRecord, mut pass: Pass) -> Result<Pass> {
        let merged_through = parse_all(record.day(), &pass.parts)?.pop().map(|part| part.object().range().1);
        for listed in self.archive.list_folder(record.day()).await? {
            let name = listed.object().name();
            let is_known = record.knows(&name) || pass.inputs.iter().any(|input| name_of(input) == name);
            if !is_known && pass.purpose.reads_objects() && Some(listed.object().range().0) > merged_through {
                pass.inputs.push(listed.to_string());
            }
        }
        Ok(pass)
    }

    /// Keeps the day due, behind the other work.
    async fn put_back(&self, record: &DayRecord) -> Result<()> {
        let due = |stored: Option<DayRecord>| Some(DayRecord { due_at: Some(self.now()), ..stored? });
        Ok(self.control.modify(record.primary_key(), due).await.map(drop)?)
    }

    /// Sets when the day is next due. It stays due if anyone else has changed it meanwhile.
    async fn put_aside(
        &self,
        record: &DayRecord,
        situation: Situation<'_>,
        retry_at: Option<Timestamp>,
    ) -> Result<()> {
        let due_at = situation.next_due(record).into_iter().chain(retry_at).min();
        if record.version > 0 && record.due_at != due_at {
            unless_changed(self.control.save(&mut DayRecord { due_at, ..record.clone() }).await)?;
        }
        Ok(())
    }

    /// Seals a day that an earlier release marked, and deletes the mark once no reader can need it.
    pub(super) async fn migrate(&self, visit: &Visit<'_>, date: Date) -> Result<Outcome> {
        let (_, Some(mark)) = self.load_day(visit, date).await? else { return Ok(Outcome::Done) };
        let since = mark.copy_due(self.settings.grace);
        let outcome = if since <= visit.began {
            self.tend(visit, date, Errand::Copy(since)).await?
        } else {
            Outcome::Blocked
        };
        // A reader that read the list just before the copy was committed must still find the mark.
        let (record, _) = self.load_day(visit, date).await?;
        let needless_at =
            record.copies.last().filter(|_| record.has_copy_since(since)).map(|it| self.after_grace(it.1));
        let retry_at = if outcome == Outcome::Paused { self.now() } else { self.after_grace(self.now()) };
        self.delete_steps(&mark.device, mark.day()).await?;
        let unchanged = UnlistedDay::MARKED_AT.equals(mark.marked_at);
        let write = match needless_at {
            Some(time) if time <= self.now() => self.control.delete(mark.primary_key()),
            time => self.control.save(&mut UnlistedDay { compact_at: time.or(Some(retry_at)), ..mark }),
        };
        unless_changed(write.when(unchanged).await)?;
        Ok(outcome)
    }
}
