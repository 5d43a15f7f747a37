//! The hourly match report: matches not yet reported go to S3 as JSON Lines, and are then marked.
//!
//! A job that dies between the two repeats those matches, and loses none.

use evenkeel_bucket::Bucket;
use evenkeel_table::Stored;
use evenkeel_table::jobs::DUE_LANES;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::time::Instant;

use crate::error::happened;
use crate::{Dating, Match, Result};

const MATCHES_PER_LANE: usize = 500;
const CONCURRENT_ITEMS: usize = 32;

impl Dating {
    /// Reports matches until none is left or `deadline` passes, and returns how many it wrote.
    pub async fn report_matches(&self, bucket: &Bucket, deadline: Instant) -> Result<usize> {
        let lane = |lane| self.matches.reader(Match::unreported(lane).through(self.matches.now()));
        let mut lanes: Vec<_> = (0..DUE_LANES).map(lane).collect();
        let mut written = 0;
        while Instant::now() < deadline && lanes.iter().any(|lane| !lane.is_done()) {
            let mut listed = Vec::new();
            for lane in &mut lanes {
                listed.extend(lane.fetch(MATCHES_PER_LANE).await?.into_iter().filter_map(|row| row.entity));
            }
            let reads: Vec<_> = listed.iter().map(|listed| self.if_still_to_report(listed)).collect();
            let stored: Vec<_> = stream::iter(reads).buffer_unordered(CONCURRENT_ITEMS).try_collect().await?;
            let pending = Vec::from_iter(stored.into_iter().flatten());
            if !pending.is_empty() {
                written += pending.len();
                self.write_report(bucket, pending).await?;
            }
        }
        Ok(written)
    }

    /// The index lags, and nobody should be told of a match that a block has since ended, or that is being erased.
    async fn if_still_to_report(&self, listed: &Match) -> Result<Option<Match>> {
        let (stored, cutoff) = futures::try_join!(
            self.matches.get(listed.primary_key()),
            self.later_cutoff(&listed.left, &listed.right)
        )?;
        Ok(stored.filter(|found| found.reported_at.is_none() && !cutoff.covers(found.dates_from())))
    }

    async fn write_report(&self, bucket: &Bucket, mut matches: Vec<Match>) -> Result<()> {
        matches.sort_by_key(|found| (found.matched_at, found.id));
        let line = |m: &Match| {
            json!({"id": m.id, "users": [m.left, m.right], "matched_at": m.matched_at}).to_string() + "\n"
        };
        let (now, ambient) = (self.matches.now(), self.matches.ambient());
        let key =
            format!("matches/{}-{:016x}.jsonl", now.strftime("date=%F/%H%M%S"), ambient.random.number());
        bucket.put(&key, "application/x-ndjson", matches.iter().map(line).collect::<String>().into()).await?;
        ambient.metrics.count("MatchesDigested", matches.len());

        let mark = |found: Match| async move {
            let same_match = Match::MATCHED_AT.equals(found.matched_at);
            happened(self.matches.put(&Match { reported_at: Some(now), ..found }).when(same_match).await)
                .map(drop)
        };
        let marks: Vec<_> = matches.into_iter().map(mark).collect();
        stream::iter(marks).buffer_unordered(CONCURRENT_ITEMS).try_collect().await
    }
}
