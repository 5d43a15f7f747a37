//! Brings one day up to date: deletes what is retired, makes the compactions that it needs, and says when it is next due.

use evenkeel_archive::{Archive, Listed, Object};
use jiff::Timestamp;
use jiff::civil::Date;

use super::plan::{Goal, Planner};
use super::task::{Outcome, Task};
use crate::error::unless_changed;
use crate::manifest::{Compaction, DayList, name_of, parse_all};
use crate::{Error, GroupId, Manifest, Reader, Result, Settings};

#[derive(Clone)]
pub(crate) struct DayCompactor {
    pub manifest: Manifest,
    pub reader: Reader,
    pub archive: Archive,
    pub settings: Settings,
}

impl DayCompactor {
    /// Works on one day. `Outcome::Done` means that the day now has what the goal asks for.
    pub(super) async fn compact(&self, task: &Task<'_>, date: Date, goal: Goal) -> Result<Outcome> {
        let _permit = task.run.days.acquire().await;
        if tokio::time::Instant::now() >= task.run.deadline {
            return Ok(task.pause());
        }
        let mut list = match self.manifest.first_days(&task.group, &(date..=date), 2).await?.0.pop() {
            Some(day) => day.list,
            // It has no objects, so there is nothing to clean.
            None if matches!(goal, Goal::Clean(_)) => return Ok(Outcome::Done),
            None => DayList::empty(&task.group, date),
        };
        let is_leased =
            list.compaction.as_ref().is_some_and(|compaction| compaction.leased_until > self.manifest.now());
        if is_leased || (goal == Goal::Upkeep && list.due_at.is_none_or(|due| due > self.manifest.now())) {
            return Ok(Outcome::Blocked);
        }
        let is_closed = task.head.openings.term_of(date).is_none();
        let planner = Planner {
            settings: &self.settings,
            now: task.began,
            may_seal: self.settings.seal_after.is_some() && (is_closed || matches!(goal, Goal::Copy(_))),
            goal,
        };

        self.sweep(&task.group, &mut list).await?;
        let outcome = self.run_compactions(task, &mut list, planner).await;
        // Damage that cannot be repaired stays an error, but trying again at once would not help.
        if outcome.as_ref().map_or_else(Error::is_object_damage, |outcome| *outcome == Outcome::Done) {
            let retry_at = outcome.is_err().then(|| self.manifest.grace_ends()).filter(|_| !list.is_whole());
            self.reschedule(&list, planner, retry_at).await?;
        }
        match outcome? {
            Outcome::Done if planner.needs_copy(&list) => Ok(Outcome::Blocked),
            outcome => Ok(outcome),
        }
    }

    /// Deletes the retired objects that no reader can still want.
    async fn sweep(&self, group: &GroupId, list: &mut DayList) -> Result<()> {
        let due = Vec::from_iter(
            list.retired.iter().filter(|(delete_at, _)| *delete_at <= self.manifest.now()).cloned(),
        );
        if due.is_empty() {
            return Ok(());
        }
        let names = due.iter().flat_map(|(_, names)| names);
        self.archive
            .delete(&Vec::from_iter(names.filter_map(|name| Object::parse(list.day(), name))))
            .await?;
        let forget = |stored: Option<DayList>| {
            let mut stored = stored.filter(|stored| stored.retired.iter().any(|it| due.contains(it)))?;
            stored.retired.retain(|it| !due.contains(it));
            Some(DayList { sweeps: Some(stored.sweeps.unwrap_or(0) + 1), ..stored })
        };
        if let Some(stored) = self.manifest.change_list(group, list.date, forget).await? {
            *list = stored;
        }
        Ok(())
    }

    async fn run_compactions(
        &self,
        task: &Task<'_>,
        list: &mut DayList,
        planner: Planner<'_>,
    ) -> Result<Outcome> {
        // List the folder only after reading the list. In the other order, an object could be deleted and
        // forgotten in between, and would look like a new one that must be merged.
        let mut folder: Option<Vec<Listed>> = None;
        let mut damage = None;
        for done in 0.. {
            let compaction = match list.compaction.clone() {
                Some(interrupted) => self.with_leftovers(list, interrupted).await?,
                None if !planner.may_need_compaction(list) => break,
                None => {
                    let folder = match &mut folder {
                        Some(folder) => folder,
                        None => folder.insert(self.archive.list_folder(list.day()).await?),
                    };
                    let Some((purpose, inputs)) = planner.next_compaction(list, folder)? else {
                        let is_clean = planner.unclean(list, folder)?.is_empty();
                        return Ok(if is_clean { Outcome::Done } else { Outcome::Blocked });
                    };
                    if done > 0 && task.is_over() {
                        // The day stays due, behind the other work.
                        let due = |stored: Option<_>| {
                            Some(DayList { due_at: Some(self.manifest.now()), ..stored? })
                        };
                        self.manifest.change_list(&task.group, list.date, due).await?;
                        return Ok(task.pause());
                    }
                    Compaction::new(purpose, &inputs, task.began)
                }
            };
            match Box::pin(self.run_compaction(task, list, compaction, planner)).await {
                Ok(Outcome::Done) => damage = None,
                // The first error names the object. The later ones only say why it was not repaired.
                Err(error) if error.is_object_damage() => {
                    let first = damage.take().unwrap_or(error);
                    if list.repair.is_none() || list.compaction.is_some() {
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
    async fn with_leftovers(&self, list: &DayList, mut compaction: Compaction) -> Result<Compaction> {
        let merged_through =
            parse_all(list.day(), &compaction.parts)?.pop().map(|part| part.object().range().1);
        for listed in self.archive.list_folder(list.day()).await? {
            let name = listed.object().name();
            let is_known = list.knows(&name) || compaction.inputs.iter().any(|input| name_of(input) == name);
            if !is_known
                && compaction.purpose.reads_objects()
                && Some(listed.object().range().0) > merged_through
            {
                compaction.inputs.push(listed.to_string());
            }
        }
        Ok(compaction)
    }

    /// Sets when the day is next due. It stays due if anyone else has changed it meanwhile.
    async fn reschedule(
        &self,
        list: &DayList,
        planner: Planner<'_>,
        retry_at: Option<Timestamp>,
    ) -> Result<()> {
        let due_at = planner.next_due(list).into_iter().chain(retry_at).min();
        if list.version > 0 && list.due_at != due_at {
            unless_changed(self.manifest.save_list(DayList { due_at, ..list.clone() }).await)?;
        }
        Ok(())
    }
}
