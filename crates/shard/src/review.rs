//! The scheduled half of the control loop: lower quiet keys' counts, and drop empty shards' spans.

use std::time::Duration;

use evenkeel_table::Result;
use tokio::time::Instant;

use crate::records::{ShardRecord, from_epoch, later, since_epoch};
use crate::{Mode, Shard, Shards, work_through};

const CONCURRENT_REVIEWS: usize = 8;
const PROBE_SPACING: Duration = Duration::from_secs(86_400);

impl Shards {
    /// Reviews the keys that are due, and returns how many. Run it about once a minute; two runs at
    /// once do no harm. `is_empty` says whether one shard of a key holds no item at all.
    pub async fn review<Probe>(
        &self,
        deadline: Instant,
        is_empty: impl Fn(String, Shard) -> Probe,
    ) -> Result<usize>
    where
        Probe: Future<Output = Result<bool>>,
    {
        let lane = |lane| ShardRecord::due(self.family.name, lane);
        let is_empty = &is_empty;
        work_through(&self.table, lane, CONCURRENT_REVIEWS, deadline, |listed: ShardRecord| async move {
            match self.review_one(&listed.key, is_empty).await {
                // A writer changed the record meanwhile, and the next review will see that.
                Err(error) if error.is_condition_failed() => Ok(()),
                outcome => outcome,
            }
        })
        .await
    }

    async fn review_one<Probe>(&self, key: &str, is_empty: impl Fn(String, Shard) -> Probe) -> Result<()>
    where
        Probe: Future<Output = Result<bool>>,
    {
        let (record, now) = (self.read(key).await?, self.table.now());
        if record.can_be_lowered() {
            let counters = self.heat(key, from_epoch(self.policy.review_from(since_epoch(now)))).await?;
            let history: Vec<_> = counters.iter().map(|counter| counter.heat()).collect();
            if let Some(lower) = self.policy.on_review(record.width(), &history, since_epoch(now)) {
                return self
                    .change(&self.table, &record, lower.count, Mode::Auto, lower.reason, Some(lower.rate))
                    .await;
            }
        }

        let mut reviewed = ShardRecord::clone(&record);
        if record.probe_at <= now && record.retired().next().is_some() {
            for shard in record.retired().collect::<Vec<_>>() {
                if is_empty(key.to_owned(), shard).await? {
                    reviewed.spans.remove(&shard);
                }
            }
            reviewed.probe_at = later(now, PROBE_SPACING);
        }
        reviewed.schedule_review(self.policy.hold());
        if reviewed == *record { Ok(()) } else { self.save(&self.table, reviewed, None).await }
    }
}
