//! The scheduled half of the control loop: lower quiet keys' counts, and forget shards that are empty.

use std::time::Duration;

use evenkeel_skew::Decision;
use evenkeel_table::Result;
use evenkeel_table::jobs::work_through;
use futures::future::OptionFuture;
use tokio::time::Instant;

use crate::records::{ShardRecord, from_epoch, later, since_epoch};
use crate::sources::{Layout, SourceRecord};
use crate::{Mode, Shard, Shards, Source};

const CONCURRENT_REVIEWS: usize = 8;
const PROBE_SPACING: Duration = Duration::from_secs(86_400);
/// One review drops at most this many of a key's empty sources, so that it has time left to save the result.
const MOST_FORGOTTEN: usize = 500;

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
        // `is_empty` knows nothing of classes, so it is trusted only for class 0. Other classes are kept.
        let probe = |key, source: Source| {
            let answer = (source.class == 0).then(|| is_empty(key, source.shard));
            async { OptionFuture::from(answer).await.unwrap_or(Ok(false)) }
        };
        self.review_sources(deadline, probe).await
    }

    /// As [`Shards::review`], but `is_empty` is asked about one class of a shard, on some days.
    pub async fn review_sources<Probe>(
        &self,
        deadline: Instant,
        is_empty: impl Fn(String, Source) -> Probe,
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

    async fn review_one<Probe>(&self, key: &str, is_empty: impl Fn(String, Source) -> Probe) -> Result<()>
    where
        Probe: Future<Output = Result<bool>>,
    {
        let (layout, now) = (self.layout(key).await?, self.table.now());
        let record = &layout.record;
        if record.can_be_lowered() {
            let counters = self.heat(key, from_epoch(self.policy.review_from(since_epoch(now)))).await?;
            let history: Vec<_> = counters.iter().map(|counter| counter.heat()).collect();
            let lower = self.policy.on_review(record.width(), &history, since_epoch(now));
            if let Some(Decision { count, reason, rate, .. }) = lower {
                return self.change(&self.table, record, count, Mode::Auto, reason, Some(rate)).await;
            }
        }

        let mut reviewed = Layout::clone(&layout);
        if record.probe_at <= now && !layout.retired().is_empty() {
            let forgotten;
            (reviewed.sources, forgotten) =
                without_empty_shards(&layout, |source| is_empty(key.to_owned(), source)).await?;
            if forgotten < MOST_FORGOTTEN {
                reviewed.record.probe_at = later(now, PROBE_SPACING);
            }
        }
        reviewed.record.schedule_review(self.policy.hold(), !reviewed.retired().is_empty());
        if reviewed.sources != layout.sources {
            // With the shard record, so that the extents are not narrowed if the count has risen meanwhile and
            // writers are using those shards again.
            return self.save(&self.table, reviewed).await;
        }
        if reviewed.record == *record {
            Ok(())
        } else {
            self.write(key, self.table.save(&mut reviewed.record)).await
        }
    }
}

/// The extents without the retired shards that hold nothing, and how many sources that is.
async fn without_empty_shards<Probe>(
    layout: &Layout,
    is_empty: impl Fn(Source) -> Probe,
) -> Result<(SourceRecord, usize)>
where
    Probe: Future<Output = Result<bool>>,
{
    let (mut sources, mut forgotten) = (SourceRecord { extents: Vec::new(), ..layout.sources.clone() }, 0);
    for mut extent in layout.sources.extents.iter().copied() {
        while extent.shards > layout.record.count
            && forgotten < MOST_FORGOTTEN
            && is_empty(extent.source(extent.shards - 1)).await?
        {
            (extent.shards, forgotten) = (extent.shards - 1, forgotten + 1);
        }
        sources.add(extent);
    }
    Ok((sources, forgotten))
}
