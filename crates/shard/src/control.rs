//! The writer's half of the control loop: sample the load, and raise the count.
//!
//! It all happens inside the request, because a Lambda instance freezes between requests. Each
//! call is one attempt, and a failure is dropped: the next write will see the same load.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use evenkeel_skew::{Decision, Meter, Policy, Sample};
use evenkeel_table::{Expiry, Result, Throttle};
use jiff::Timestamp;

use crate::records::{ShardRecord, from_epoch, since_epoch};
use crate::{HeatCounter, Mode, Shards};

/// Heat counters are kept this much longer than decisions need them, so that operators can look at them.
const HEAT_HISTORY: Duration = Duration::from_secs(3_600);

/// What one round of writes met, in write units.
#[derive(Debug, Default)]
pub(crate) struct Round {
    pub accepted: u64,
    pub throttled: u64,
    pub cause: Option<Throttle>,
}

impl Round {
    pub fn was_throttled(&mut self, units: u64, cause: Throttle) {
        self.throttled += units;
        // Keep the most telling cause: a table's or account's limit, then a hot partition, then no reason.
        if self.cause.is_none_or(|known| known == Throttle::Unexplained) || cause == Throttle::Limit {
            self.cause = Some(cause);
        }
    }
}

impl Shards {
    /// Reports a round's load, and raises the count if that is called for. Returns whether it took a sample.
    ///
    /// `uncounted` is the part of the request's write units that has not been reported yet. It keeps retries
    /// from inflating the rate: each unit is reported once, when it is accepted or when the key's own
    /// partition seems to have throttled it.
    pub(crate) async fn observe(&self, record: &ShardRecord, round: &Round, uncounted: &mut u64) -> bool {
        let own_throttle = round.cause == Some(self.family.own_throttle);
        let now = self.table.now();
        let (time, roll) = (since_epoch(now), self.table.ambient().random.fraction());
        let meter = self.meter(&record.key, now);
        let (sample, throttled, look, may_raise) = {
            let mut meter = meter.lock().unwrap_or_else(PoisonError::into_inner);
            meter.throttled(round.throttled);
            if round.cause == Some(Throttle::Limit) {
                meter.met_limit(time);
            }
            let likely_own = round.cause == Some(Throttle::Unexplained) && meter.is_throttled(time);
            let throttled = own_throttle || likely_own;
            let load = if throttled { *uncounted } else { round.accepted.min(*uncounted) };
            *uncounted -= load;
            let sample = meter.wrote(&self.policy, record.count, load, roll, time);
            (sample, throttled, own_throttle && meter.should_look(time), !meter.is_limited(time))
        };
        // `on_sample` averages over a longer time, so it would raise a throttled key's count too little.
        let judge = if throttled { Policy::on_throttle } else { Policy::on_sample };

        if sample.is_none() && !look {
            return false;
        }
        let control = async {
            let heat = match sample {
                Some(sample) => Some(self.add_heat(record, sample, now).await?.heat()),
                None => None,
            };
            let decided = look && may_raise && self.look(&record.key, now).await?;
            let decision = heat.and_then(|heat| judge(&self.policy, record.width(), &heat, time));
            self.raise(record, decision.filter(|_| may_raise && !decided)).await
        };
        // Boxed, because it is large, and a writer of many keys holds one of these calls for each.
        if let Err(error) = Box::pin(control).await {
            tracing::debug!(%error, "a control step was dropped");
        }
        sample.is_some()
    }

    fn meter(&self, key: &String, now: Timestamp) -> Arc<Mutex<Meter>> {
        self.meters.get(key).unwrap_or_else(|| {
            let meter = Arc::<Mutex<Meter>>::default();
            self.meters.insert(key.clone(), meter.clone(), now);
            meter
        })
    }

    async fn add_heat(&self, record: &ShardRecord, sample: Sample, now: Timestamp) -> Result<HeatCounter> {
        let empty = HeatCounter {
            family: record.family.clone(),
            key: record.key.clone(),
            window: self.window_of(now),
            count: record.count,
            units: 0,
            throttled: 0,
            samples: 0,
            first_at: now,
            last_at: now,
            expires_at: Expiry::after(now, self.policy.hold().saturating_add(HEAT_HISTORY)),
        };
        let update = self.table.once().upsert(&empty).set(HeatCounter::LAST_AT, now);
        let update = update.add(HeatCounter::UNITS, sample.units).add(HeatCounter::SAMPLES, 1);
        update.add(HeatCounter::THROTTLED, sample.throttled).await
    }

    /// After a throttle, reads the count again, as another writer may have raised it already. Then raises it
    /// if the key's own load explains the throttle. Returns whether the policy made a decision.
    async fn look(&self, key: &str, now: Timestamp) -> Result<bool> {
        let record = &self.layout(key).await?.record;
        if record.mode == Mode::Fixed {
            return Ok(false);
        }
        let counter = HeatCounter::key(self.family.name, key, self.window_of(now), record.count);
        let heat = self.table.once().get(counter).await?.map(|counter| counter.heat());
        let decision = heat.and_then(|heat| self.policy.on_throttle(record.width(), &heat, since_epoch(now)));
        self.raise(record, decision).await?;
        Ok(decision.is_some())
    }

    async fn raise(&self, record: &ShardRecord, decision: Option<Decision>) -> Result<()> {
        let decision = decision.filter(|_| record.mode == Mode::Auto);
        let Some(Decision { count, reason, rate, .. }) = decision else { return Ok(()) };
        if count == record.count {
            self.table.ambient().metrics.count("ShardCapReached", 1);
            return Ok(());
        }
        self.change(&self.table.once(), record, count, Mode::Auto, reason, Some(rate)).await
    }

    fn window_of(&self, time: Timestamp) -> Timestamp {
        from_epoch(self.policy.window_of(since_epoch(time)))
    }
}
