//! Queues of background work, ordered by the time when each item is due. They share one sparse index.
//!
//! Each queue is spread over several partition keys of the index, its **lanes**, so that no key gets hot. An
//! entity joins a queue with `index(due = DUE, partition("<job>", lane()), sort(<time>))`, where `lane` calls
//! [`due_lane`]. It leaves the queue when that time is `None`.

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use tokio::time::Instant;

use crate::{Error, Index, KeyPart, Query, Stored, Table, spread};

/// The index of work that is due.
pub const DUE: Index = Index::new("due", "due_pk", "due_sk");

/// How many lanes each queue has.
pub const DUE_LANES: u8 = 8;

const ITEMS_PER_READ: usize = 50;

/// The lane that the item with this key belongs to.
pub fn due_lane(key: &dyn KeyPart) -> u8 {
    spread(key, DUE_LANES)
}

/// Runs `job` on each item that is due, `concurrency` at a time and the longest due first in each
/// lane, until none is left or `deadline` passes. Returns how many ran.
///
/// The index lags, so a job must read its item again. One failure, or one item that cannot be read,
/// does not stop the others: its item stays due, and the first failure is returned at the end.
pub async fn work_through<E, Failure, Job>(
    table: &Table<E::Table>,
    lane: impl Fn(u8) -> Query<E>,
    concurrency: usize,
    deadline: Instant,
    job: impl Fn(E) -> Job,
) -> Result<usize, Failure>
where
    E: Stored,
    Failure: From<Error> + std::fmt::Debug,
    Job: Future<Output = Result<(), Failure>>,
{
    let now = table.now();
    let mut readers: Vec<_> = (0..DUE_LANES)
        .map(|number| table.reader(lane(number).through(now).project::<Result<E, Error>>()))
        .collect();
    let (mut ran, mut first_failure) = (0, None);
    while Instant::now() < deadline && readers.iter().any(|reader| !reader.is_done()) {
        let fetches: Vec<_> = readers.iter_mut().map(|reader| reader.fetch(ITEMS_PER_READ)).collect();
        let mut rows: Vec<_> = try_join_all(fetches).await?.into_iter().flatten().collect();
        rows.sort_by(|a, b| a.sort_key.cmp(&b.sort_key));
        let start = |item: Result<E, Error>| {
            let started = item.map(&job);
            async move { started?.await }
        };
        let jobs: Vec<_> = rows.into_iter().filter_map(|row| row.entity).map(start).collect();
        let in_time = stream::iter(jobs).take_until(tokio::time::sleep_until(deadline));
        let mut outcomes = std::pin::pin!(in_time.buffer_unordered(concurrency));
        while let Some(outcome) = outcomes.next().await {
            ran += 1;
            if let Err(failure) = outcome {
                tracing::warn!(?failure, "a due item failed, and stays due");
                first_failure.get_or_insert(failure);
            }
        }
    }
    first_failure.map_or(Ok(ran), Err)
}
