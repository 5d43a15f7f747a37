//! One limit on the requests that a process has open.

use std::panic::resume_unwind;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

/// A Lambda function has 1,024 file descriptors. Each service keeps its idle connections, and a new connection
/// may first need a socket to look up a name. So two services can take three times this many.
const MOST_OPEN: usize = 200;

/// Bounds the connections of a process, however its fan-outs nest. Clones share the limit.
#[derive(Clone, Debug)]
pub struct RequestLimit(Arc<Semaphore>);

impl Default for RequestLimit {
    fn default() -> Self {
        Self::new(MOST_OPEN)
    }
}

impl RequestLimit {
    /// For a process that may open more files than a Lambda function, or fewer. A limit of 0 counts as 1.
    pub fn new(most_open: usize) -> Self {
        Self(Arc::new(Semaphore::new(most_open.clamp(1, Semaphore::MAX_PERMITS))))
    }

    /// Runs the request once there is room for it. Dropping the future cancels the request.
    ///
    /// It runs as a task, so that it gives its room back even while nobody polls this future. A stream that reads
    /// ahead leaves its futures so, and could otherwise hold all the room that its consumer is waiting for.
    pub async fn run<T: Send + 'static>(&self, request: impl Future<Output = T> + Send + 'static) -> T {
        let room = self.0.clone();
        as_task(async move {
            let _permit = room.acquire().await;
            request.await
        })
        .await
    }
}

/// Runs the work on any of the runtime's threads. Dropping the future cancels it, and its panic is the caller's.
pub async fn as_task<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    match AbortOnDropHandle::new(tokio::spawn(work)).await.map_err(|failure| failure.try_into_panic()) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn requests_that_are_begun_and_left_unpolled_hold_up_no_other() {
        let limit = RequestLimit::default();
        let mut ahead =
            Vec::from_iter((0..2 * MOST_OPEN).map(|_| Box::pin(limit.run(tokio::task::yield_now()))));
        for request in &mut ahead {
            assert!(request.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        }
        assert_eq!(tokio::time::timeout(Duration::from_secs(30), limit.run(async { 1 })).await, Ok(1));
    }
}
