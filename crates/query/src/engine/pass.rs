//! Reads some lanes side by side, and adds what they give to a tally.

use std::sync::Arc;

use evenkeel_series::{Members, day_ends};
use evenkeel_store::Result;
use evenkeel_table::Error::Corrupt;
use futures::TryStreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::time::Instant;

use super::fetch::{Fetched, Step, StepSize};
use super::rows::Rows;
use super::schedule::{Frontier, Schedule};
use super::tally::Tally;
use super::{Detail, Need, Question};
use crate::lanes::{Lane, Period};
use crate::{FleetQuery, Subject};

pub(super) struct Pass<'a> {
    pub query: &'a FleetQuery<'a>,
    pub question: &'a Question<'a>,
    pub subjects: &'a [Arc<Subject>],
    pub lanes: &'a [Lane],
    pub deadline: Instant,
    /// The page's.
    pub limit: usize,
}

/// What a step of a lane gave.
struct Taken {
    lane: usize,
    period: Period,
    confirmed: Members,
    fetched: Fetched,
}

impl Pass<'_> {
    /// Goes on from the frontiers, and moves them. If time runs out, it returns the time before which all is read.
    pub async fn run(
        &self,
        tally: &mut Tally<impl Rows>,
        frontiers: &mut Vec<Frontier>,
    ) -> Result<Option<Timestamp>> {
        let start = |lane: &Lane| {
            lane.seats.values().map(|device| tally.start_of(*device)).fold(Timestamp::MAX, Ord::min)
        };
        let starts = self.lanes.iter().map(start).collect();
        let mut schedule = Schedule::new(self.lanes, std::mem::take(frontiers), starts, self.first_days());
        // Each lane's members that are known to be the fleet's, once that has been asked.
        let mut known = vec![None; self.lanes.len()];
        let (mut steps, mut has_moved) = (FuturesUnordered::new(), false);
        loop {
            while (!has_moved || Instant::now() < self.deadline)
                && let Some((lane, size)) = schedule.next()
            {
                match self.step(lane, size, known[lane], &schedule, tally) {
                    Some(step) => steps.push(self.take(lane, step, known[lane])),
                    None => schedule.take_back(lane, None),
                }
            }
            let Some(taken) = steps.try_next().await? else { break };
            let Taken { lane, confirmed, fetched, .. } = &taken;
            (known[*lane], has_moved) = (Some(*confirmed), true);
            schedule.take_back(*lane, Some(fetched));
            self.add(&taken, schedule.reached(*lane).min(taken.period.end), tally)?;
        }
        let behind = schedule.behind();
        *frontiers = schedule.frontiers;
        Ok(behind)
    }

    /// Enough for the page if no bucket is empty. Otherwise the next step takes more.
    fn first_days(&self) -> usize {
        let Some(summarising) = self.question.summarising.filter(|it| it.fill.is_none()) else {
            return usize::MAX;
        };
        let is_apart = self.question.plan.tags.keeps_devices_apart();
        let buckets = self.limit.div_ceil(if is_apart { self.subjects.len().max(1) } else { 1 });
        ((summarising.calendar.usual_length().as_secs().saturating_mul(buckets as u64) / 86_400) as usize)
            .saturating_add(3)
    }

    /// `None` if the rows need no more of the lane.
    fn step(
        &self,
        at: usize,
        size: StepSize,
        confirmed: Option<Members>,
        schedule: &Schedule,
        tally: &Tally<impl Rows>,
    ) -> Option<Step> {
        let (lane, reached) = (&self.lanes[at], schedule.reached(at));
        let (mut members, mut end, mut looks_back) = (Members::NONE, Timestamp::MIN, true);
        for (member, device) in &lane.seats {
            let needed = tally.rows.needed(self.question.sorts_under(&self.subjects[*device]));
            if !needed.is_empty() && reached < needed.end && confirmed.is_none_or(|it| it.has(*member)) {
                (members, end) = (members | Members::only(*member), end.max(needed.end));
                looks_back &= lane.period.end <= needed.start;
            }
        }
        let (period, after) =
            (lane.period.start..end.min(lane.period.end), schedule.frontiers[at].position());
        let need = Need {
            fields: self.question.plan.fields.clone(),
            detail: if looks_back { Detail::Last } else { self.question.detail.clone() },
            takes_format_1: self.question.is_usual(),
            is_descending: false,
        };
        let size = StepSize { days: if looks_back { usize::MAX } else { size.days }, ..size };
        (reached < period.end).then(|| Step { group: lane.group.clone(), members, period, after, need, size })
    }

    async fn take(&self, lane: usize, step: Step, confirmed: Option<Members>) -> Result<Taken> {
        let confirm = async {
            match confirmed {
                Some(members) => Ok(members),
                None => self.query.confirm(&self.lanes[lane], self.subjects).await,
            }
        };
        let period = step.rest();
        let (confirmed, fetched) = futures::try_join!(confirm, step.fetch(self.query.reader))?;
        Ok(Taken { lane, period, confirmed, fetched })
    }

    fn add(
        &self,
        Taken { lane, period, confirmed, fetched }: &Taken,
        reached: Timestamp,
        tally: &mut Tally<impl Rows>,
    ) -> Result<()> {
        let (Lane { seats, group, .. }, question) = (&self.lanes[*lane], self.question);
        let devices =
            self.lanes[*lane].devices(*confirmed).map(|device| device.map(|at| (at, &*self.subjects[at])));
        let mut readings = fetched.readings.iter().peekable();
        for day in fetched.rollups.iter().map(Some).chain([None]) {
            let midnight = day.map_or(Timestamp::MAX, |(date, _)| day_ends(*date).0.time);
            while let Some(reading) = readings.next_if(|reading| reading.time() < midnight) {
                if let Some(device) = devices[usize::from(reading.member())] {
                    tally.add_reading(question, device, reading)?;
                }
            }
            let Some((date, rollups)) = day else { break };
            for (member, rollup) in &rollups.0 {
                if let Some((device, rollup)) = devices[usize::from(*member)].zip(rollup.as_ref()) {
                    let added = tally.add_rollup(question, device, rollup, period);
                    added.map_err(|damage| Corrupt(format!("{} on {date}: {damage}", group.name)))?;
                }
            }
        }
        seats.values().try_for_each(|device| tally.advance(question, *device, reached))
    }
}
