//! Brings one day up to date: deletes what is retired, makes the compactions that it needs, and says when it is next due.

use evenkeel_archive::{Listed, Object};
use evenkeel_table::Stored;
use jiff::Timestamp;
use jiff::civil::Date;

use super::plan::{Goal, Planner};
use super::{Outcome, Task, unless_changed};
use crate::day::{Checksum, Compaction, DayList, ListOrMark, name_of, parse_all};
use crate::hex64::Hex64;
use crate::unlisted::DayItem;
use crate::{Error, Iot, Result};

impl Iot {
    /// Works on one day. `Outcome::Done` means that the day now has what the goal asks for.
    pub(super) async fn compact_day(&self, task: &Task<'_>, date: Date, goal: Goal) -> Result<Outcome> {
        let _permit = task.run.days.acquire().await;
        if tokio::time::Instant::now() >= task.run.deadline {
            return Ok(task.pause());
        }
        let (mut record, unlisted) = self.load_day(task, date).await?;
        let is_leased =
            record.compaction.as_ref().is_some_and(|compaction| compaction.leased_until > self.now());
        if is_leased || (goal == Goal::Upkeep && record.due_at.is_none_or(|due| due > self.now())) {
            return Ok(Outcome::Blocked);
        }
        // A day with neither a record nor an unlisted mark has no objects, so there is nothing to clean.
        if matches!(goal, Goal::Clean(_)) && record.version == 0 && unlisted.is_none() {
            return Ok(Outcome::Done);
        }
        let is_closed = task.openings.term_of(date).is_none();
        let planner = Planner {
            settings: &self.settings,
            now: task.began,
            may_seal: self.settings.seal_after.is_some() && (is_closed || matches!(goal, Goal::Copy(_))),
            goal,
        };

        self.sweep(&mut record).await?;
        let outcome = self.run_compactions(task, &mut record, planner).await;
        // Damage that cannot be repaired stays an error, but trying again at once would not help.
        if outcome.as_ref().map_or_else(Error::is_object_damage, |outcome| *outcome == Outcome::Done) {
            let retry_at =
                outcome.is_err().then(|| self.after_grace(self.now())).filter(|_| !record.is_whole());
            self.reschedule(&record, planner, retry_at).await?;
        }
        match outcome? {
            Outcome::Done if planner.needs_copy(&record) => Ok(Outcome::Blocked),
            outcome => Ok(outcome),
        }
    }

    async fn load_day(&self, task: &Task<'_>, date: Date) -> Result<(DayList, Option<DayItem>)> {
        let (mut record, mut unlisted) = (DayList::empty(&task.device.id, task.device.day(date)), None);
        for item in self.control.all(ListOrMark::between(&task.device, date, date)).await? {
            match item {
                ListOrMark::Record(stored) if stored.date == date => record = stored,
                ListOrMark::Unlisted(day) if day.date == date => unlisted = Some(day),
                _ => {}
            }
        }
        Ok((record, unlisted))
    }

    /// Deletes the retired objects that no reader can still want.
    async fn sweep(&self, record: &mut DayList) -> Result<()> {
        let due =
            Vec::from_iter(record.retired.iter().filter(|(delete_at, _)| *delete_at <= self.now()).cloned());
        if due.is_empty() {
            return Ok(());
        }
        let names = due.iter().flat_map(|(_, names)| names);
        self.archive
            .delete(&Vec::from_iter(names.filter_map(|name| Object::parse(record.day(), name))))
            .await?;
        let forget = |stored: Option<DayList>| {
            let mut stored = stored.filter(|stored| stored.retired.iter().any(|it| due.contains(it)))?;
            stored.retired.retain(|it| !due.contains(it));
            Some(DayList { sweeps: Some(stored.sweeps.unwrap_or(0) + 1), ..stored })
        };
        if let Some(stored) = self.control.modify(record.primary_key(), forget).await? {
            *record = stored;
        }
        Ok(())
    }

    async fn run_compactions(
        &self,
        task: &Task<'_>,
        record: &mut DayList,
        planner: Planner<'_>,
    ) -> Result<Outcome> {
        // List the folder only after reading the record. In the other order, an object could be deleted and
        // forgotten in between, and would look like a new one that must be merged.
        let mut folder: Option<Vec<Listed>> = None;
        let mut damage = None;
        for done in 0.. {
            let compaction = match record.compaction.clone() {
                Some(interrupted) => self.with_leftovers(record, interrupted).await?,
                None if !planner.may_need_compaction(record) => break,
                None => {
                    let folder = match &mut folder {
                        Some(folder) => folder,
                        None => folder.insert(self.archive.list_folder(record.day()).await?),
                    };
                    let Some((purpose, inputs)) = planner.next_compaction(record, folder)? else {
                        let is_clean = planner.unclean(record, folder)?.is_empty();
                        return Ok(if is_clean { Outcome::Done } else { Outcome::Blocked });
                    };
                    if done > 0 && task.is_over() {
                        self.put_back(record).await?;
                        return Ok(task.pause());
                    }
                    let (inputs, began) = (inputs.iter().map(ToString::to_string).collect(), task.began);
                    let (parts, checksum) = (Vec::new(), Checksum::default());
                    Compaction {
                        purpose,
                        began,
                        inputs,
                        verified: 0,
                        parts,
                        checksum,
                        holder: Hex64(0),
                        leased_until: began,
                    }
                }
            };
            match Box::pin(self.run_compaction(task, record, compaction, planner)).await {
                Ok(Outcome::Done) => damage = None,
                // The first error names the object. The later ones only say why it was not repaired.
                Err(error) if error.is_object_damage() => {
                    let first = damage.take().unwrap_or(error);
                    if record.repair.is_none() || record.compaction.is_some() {
                        return Err(first);
                    }
                    damage = Some(first);
                }
                other => return other,
            }
        }
        Ok(Outcome::Done)
    }

    /// Prepares an interrupted compaction to be resumed. The job that died may have written an object without
    /// recording it. Such an object is added to the inputs, so that the compaction replaces it too.
    async fn with_leftovers(&self, record: &DayList, mut compaction: Compaction) -> Result<Compaction> {
        let merged_through =
            parse_all(record.day(), &compaction.parts)?.pop().map(|part| part.object().range().1);
        for listed in self.archive.list_folder(record.day()).await? {
            let name = listed.object().name();
            let is_known =
                record.knows(&name) || compaction.inputs.iter().any(|input| name_of(input) == name);
            if !is_known
                && compaction.purpose.reads_objects()
                && Some(listed.object().range().0) > merged_through
            {
                compaction.inputs.push(listed.to_string());
            }
        }
        Ok(compaction)
    }

    /// Keeps the day due, behind the other work.
    async fn put_back(&self, record: &DayList) -> Result<()> {
        let due = |stored: Option<DayList>| Some(DayList { due_at: Some(self.now()), ..stored? });
        Ok(self.control.modify(record.primary_key(), due).await.map(drop)?)
    }

    /// Sets when the day is next due. It stays due if anyone else has changed it meanwhile.
    async fn reschedule(
        &self,
        record: &DayList,
        planner: Planner<'_>,
        retry_at: Option<Timestamp>,
    ) -> Result<()> {
        let due_at = planner.next_due(record).into_iter().chain(retry_at).min();
        if record.version > 0 && record.due_at != due_at {
            unless_changed(self.control.save(&mut DayList { due_at, ..record.clone() }).await)?;
        }
        Ok(())
    }

    /// Seals a day that an earlier release marked, and deletes the mark once no reader can need it.
    pub(super) async fn migrate(&self, task: &Task<'_>, date: Date) -> Result<Outcome> {
        let (_, Some(mark)) = self.load_day(task, date).await? else { return Ok(Outcome::Done) };
        let since = mark.copy_due(self.settings.grace);
        let outcome = if since <= task.began {
            self.compact_day(task, date, Goal::Copy(since)).await?
        } else {
            Outcome::Blocked
        };
        // A reader that read the list just before the copy was committed must still find the mark.
        let (record, _) = self.load_day(task, date).await?;
        let needless_at =
            record.copies.last().filter(|_| record.has_copy_since(since)).map(|it| self.after_grace(it.1));
        let retry_at = if outcome == Outcome::Paused { self.now() } else { self.after_grace(self.now()) };
        self.delete_steps(&mark.device, mark.day()).await?;
        let unchanged = DayItem::MARKED_AT.equals(mark.marked_at);
        let write = match needless_at {
            Some(time) if time <= self.now() => self.control.delete(mark.primary_key()),
            time => self.control.save(&mut DayItem { compact_at: time.or(Some(retry_at)), ..mark }),
        };
        unless_changed(write.when(unchanged).await)?;
        Ok(outcome)
    }
}
