//! Deletes what an erasure covers.
//!
//! The request makes a first sweep. The eraser finishes it, and makes a last one after the grace
//! period, because indexes lag. Its sweeps spare whatever has been done since the user asked.

use evenkeel_table::jobs::work_through;
use evenkeel_table::{Id, Query, Stored, Table, Transaction};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::erasure::{Cutoff, Erasure};
use crate::error::happened;
use crate::model::{Blocked, EvenIfExpired, Stance};
use crate::pair_change::still_holds;
use crate::{Block, Dating, Like, Match, Result};

const CONCURRENT_USERS: usize = 4;
const CONCURRENT_DELETES: usize = 8;
const ITEMS_PER_READ: usize = 100;

impl Dating {
    /// Records the erasure, and works on it until `deadline`. From its return on, nothing that it covers is shown
    /// to the user or makes a match.
    pub async fn erase(&self, user: &Id, deadline: Instant) -> Result<()> {
        // New likes now go to shard 0, so that the last sweep finds the other shards empty and can forget them.
        self.shards.reset(user.as_str()).await?;
        let now = self.control.now();
        self.control.put(&Erasure { user: user.clone(), requested_at: now, due_at: now }).await?;
        // It takes all that it finds, also what an instance whose clock is ahead has dated later.
        if let Err(error) = self.sweep(user, Cutoff::at(Timestamp::MAX), deadline).await {
            tracing::warn!(?error, "an erasure's first sweep is left to the eraser");
        }
        Ok(())
    }

    /// Works on the erasures that are due until `deadline`, and returns how many.
    pub async fn finish_erasures(&self, deadline: Instant) -> Result<usize> {
        let job = |listed| self.continue_erasure(listed, deadline);
        work_through(&self.control, Erasure::due, CONCURRENT_USERS, deadline, job).await
    }

    async fn continue_erasure(&self, listed: Erasure, deadline: Instant) -> Result<()> {
        let began = self.control.now();
        let Some(erasure) = self.control.get(listed.primary_key()).await? else { return Ok(()) };
        let (user, requested_at) = (erasure.user.clone(), erasure.requested_at);
        // The record also hides what other instances have cached, so it must outlive those pages.
        let wait = self.settings.grace.max(self.settings.cache_lifetime);
        let last_sweep_at = requested_at.checked_add(wait).unwrap_or(Timestamp::MAX);
        self.shards.erase_history(user.as_str(), requested_at).await?;
        let write = match self.sweep(&user, Cutoff::at(requested_at), deadline).await? {
            true if began >= last_sweep_at => {
                let is_empty = |shard| self.likes.is_empty(Like::received(&user, shard));
                self.shards.erase_unused_record(user.as_str(), requested_at, is_empty).await?;
                self.control.delete(erasure.primary_key())
            }
            true => self.control.put(&Erasure { due_at: last_sweep_at, ..erasure }),
            false => self.control.put(&Erasure { due_at: self.control.now(), ..erasure }),
        };
        let not_asked_again = Erasure::REQUESTED_AT.equals(requested_at);
        happened(write.when(not_asked_again).await).map(drop)
    }

    /// Returns whether it reached the end in time.
    async fn sweep(&self, user: &Id, cutoff: Cutoff, deadline: Instant) -> Result<bool> {
        let erase_stance = |EvenIfExpired(stance)| self.erase_stance(stance, cutoff);
        let erase_match = |old: Match| async move {
            if cutoff.covers(old.dates_from()) { self.remove_match(&old).await.map(drop) } else { Ok(()) }
        };

        let mut finished = each(&self.likes, Like::query(user).collection(), deadline, erase_stance).await?;
        for shard in self.shards.in_use(user.as_str()).await? {
            finished &=
                each(&self.likes, Like::received(user, shard).collection(), deadline, erase_stance).await?;
        }
        for side in [Match::of_left(user), Match::of_right(user)] {
            finished &= each(&self.matches, side, deadline, erase_match).await?;
        }
        Ok(finished)
    }

    async fn erase_stance(&self, stance: Stance, cutoff: Cutoff) -> Result<()> {
        let delete = self.likes.delete(stance.primary_key()).when(still_holds(Some(&stance)));
        match stance {
            Stance::Like(like) if cutoff.covers(like.renewed_at) => {
                let any_match = self.matches.delete(Match::between(&like.from, &like.to));
                happened(Transaction::new().with("like", delete).with("match", any_match).await).map(drop)
            }
            Stance::Pass(pass) if cutoff.covers(pass.passed_at) => happened(delete.await).map(drop),
            Stance::Block(Block { from, to, blocked_at: time })
            | Stance::Blocked(Blocked { from, to, hidden_at: Some(time), .. })
                if cutoff.covers(time) =>
            {
                self.apply(&from, &to, |pair| pair.erase(cutoff)).await
            }
            _ => Ok(()),
        }
    }
}

/// Runs `job` on everything that the query finds, and returns whether it reached the end in time.
async fn each<E: Stored, Job: Future<Output = Result<()>>>(
    table: &Table<E::Table>,
    query: Query<E>,
    deadline: Instant,
    job: impl Fn(E) -> Job,
) -> Result<bool> {
    let mut reader = table.reader(query);
    while !reader.is_done() && Instant::now() < deadline {
        let jobs: Vec<_> =
            reader.fetch(ITEMS_PER_READ).await?.into_iter().filter_map(|row| row.entity).map(&job).collect();
        stream::iter(jobs).buffer_unordered(CONCURRENT_DELETES).try_collect::<()>().await?;
    }
    Ok(reader.is_done())
}
