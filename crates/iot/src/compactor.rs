//! Runs compaction for the days that are due.
//!
//! The lease only saves work. Safety comes from the order of each step: record it, write its output,
//! wait out the grace period, delete its inputs, and forget it.

use std::collections::HashSet;

use evenkeel_archive::Object;
use evenkeel_shard::work_through;
use evenkeel_table::Stored;
use jiff::Timestamp;
use tokio::time::Instant;

use crate::day::{ArchivedDay, Step};
use crate::tag::Tag;
use crate::{Device, Error, Iot, Result};

/// Most days are tiny, so several go at once. Only one at a time holds a step's readings.
const CONCURRENT_DAYS: usize = 4;

type MergeTurn = tokio::sync::Mutex<()>;

impl Iot {
    /// Compacts until nothing is due or `deadline` passes, and returns how many days it looked at.
    pub async fn compact(&self, deadline: Instant) -> Result<usize> {
        let turn = MergeTurn::default();
        let job = |listed| self.compact_day(listed, &turn, deadline);
        work_through(&self.control, ArchivedDay::due, CONCURRENT_DAYS, deadline, job).await
    }

    async fn compact_day(&self, listed: ArchivedDay, turn: &MergeTurn, deadline: Instant) -> Result<()> {
        let Some(day) = self.lease(&listed).await? else { return Ok(()) };
        match self
            .control
            .get(Device::key(&day.device))
            .await?
            .filter(|device| device.registration == day.registration)
        {
            Some(device) if device.is_live() => {}
            Some(_being_purged) => return Ok(()),
            None => return self.purge_day(&day).await,
        }
        let settled_at = self.after_grace(day.marked_at);
        let settled = settled_at <= self.now();

        let mut waiting = Vec::new();
        for step in
            self.control.all(Step::query(&day.device).within(day.registration).within(day.date)).await?
        {
            match step.delete_at {
                None => waiting.extend(self.run_step(step, turn).await?),
                Some(time) if time <= self.now() => {
                    self.archive.delete(&step.objects()).await?;
                    self.control.delete(step.primary_key()).await?;
                }
                Some(_) => waiting.push(step),
            }
        }

        let retired: HashSet<_> = waiting.iter().flat_map(Step::objects).collect();
        let mut objects = self.archive.list(day.day()).await?;
        objects.retain(|object| !retired.contains(object));
        while let Some(inputs) = self.settings.compaction.next_step(&objects, settled) {
            if Instant::now() >= deadline {
                return self.release(&day, Some(self.now())).await;
            }
            objects.retain(|object| inputs.binary_search(object).is_err());
            let step = self.plan_step(&day, &inputs).await?;
            waiting.extend(self.run_step(step, turn).await?);
        }
        let deletions = waiting.iter().filter_map(|step| step.delete_at);
        self.release(&day, deletions.chain((!settled).then_some(settled_at)).min()).await
    }

    /// Takes the day out of other compactors' sight for the grace period, if it is still due.
    async fn lease(&self, listed: &ArchivedDay) -> Result<Option<ArchivedDay>> {
        let now = self.now();
        let stored = self.control.get(listed.primary_key()).await?;
        let Some(mut day) = stored.filter(|day| day.compact_at.is_some_and(|due| due <= now)) else {
            return Ok(None);
        };
        day.compact_at = Some(self.after_grace(now));
        match self.control.save(&mut day).await {
            Ok(()) => Ok(Some(day)),
            Err(error) if error.is_condition_failed() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Sets when the day is next due. It stays due if the archiver has added to it meanwhile.
    async fn release(&self, leased: &ArchivedDay, next: Option<Timestamp>) -> Result<()> {
        let release = |stored: Option<ArchivedDay>| {
            let day = stored.filter(|day| day.compact_at == leased.compact_at)?;
            let added = (day.marked_at != leased.marked_at).then(|| self.after_grace(day.marked_at));
            Some(ArchivedDay { compact_at: next.or(added), ..day })
        };
        self.control.modify(leased.primary_key(), release).await?;
        Ok(())
    }

    async fn plan_step(&self, day: &ArchivedDay, inputs: &[Object]) -> Result<Step> {
        let step = Step {
            device: day.device.clone(),
            registration: day.registration,
            date: day.date,
            id: Tag(self.control.ambient().random.number()),
            inputs: inputs.iter().map(Object::name).collect(),
            delete_at: None,
        };
        self.control.put(&step).await?;
        Ok(step)
    }

    /// Writes the step's output, and starts its inputs' grace period.
    async fn run_step(&self, step: Step, turn: &MergeTurn) -> Result<Option<Step>> {
        let merged = {
            let _turn = turn.lock().await;
            self.archive.compact(step.device.as_str(), &step.objects()).await
        };
        match merged {
            Ok(()) => {
                let step = Step { delete_at: Some(self.after_grace(self.now())), ..step };
                self.control.put(&step).await?;
                self.control.ambient().metrics.count("ObjectsCompacted", step.inputs.len());
                Ok(Some(step))
            }
            // Another compactor outlived its lease, and merged that input elsewhere.
            Err(evenkeel_archive::Error::Gone) => {
                self.control.delete(step.primary_key()).await?;
                Ok(None)
            }
            Err(error) => Err(Error::Archive(error)),
        }
    }
}
