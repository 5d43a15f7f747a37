//! The SDK client, with retries that the caller controls.
//!
//! The SDK's own retries wait up to seconds and hide every throttle, so they are switched off.

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::StalledStreamProtectionConfig;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::config::timeout::TimeoutConfig;
use tokio::time::Instant;

use crate::request::Request;
use crate::{Ambient, Error, Random, Result, Schema, Table};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PATIENCE: Duration = Duration::from_secs(8);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(400);

/// A connection to DynamoDB. Make one for the process; clones share it.
#[derive(Clone, Debug)]
pub struct Database {
    pub(crate) client: Client,
    ambient: Ambient,
    /// Without one, each operation retries for [`DEFAULT_PATIENCE`].
    pub(crate) deadline: Option<Instant>,
}

impl Database {
    /// Connects with an SDK configuration. Outside tests, `ambient` is [`Ambient::system`].
    pub fn new(config: impl Into<aws_sdk_dynamodb::Config>, ambient: Ambient) -> Self {
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT).build();
        let config =
            config.into().to_builder().retry_config(RetryConfig::disabled()).timeout_config(timeouts);
        // The timeout ends a stalled request too, and watching each body's throughput takes CPU.
        let config = config.stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        Self { client: Client::from_conf(config.build()), ambient, deadline: None }
    }

    /// The table of this name. No request is made.
    pub fn table<S: Schema>(&self, name: &str) -> Table<S> {
        Table::new(self.clone(), name)
    }

    /// The clock, randomness and metrics that it was made with.
    pub fn ambient(&self) -> &Ambient {
        &self.ambient
    }

    pub(crate) fn backoff(&self) -> Backoff {
        let deadline = self.deadline.unwrap_or_else(|| Instant::now() + DEFAULT_PATIENCE);
        Backoff::until(deadline, self.ambient.random.clone())
    }

    /// Sends a request again after each transient failure, until the time runs out.
    pub(crate) async fn send<R: Request>(&self, table: &Arc<str>, request: R) -> Result<R::Reply> {
        let mut backoff = self.backoff();
        while backoff.has_time() {
            match self.attempt(table, request.clone()).await {
                Err(error) if error.is_transient() => backoff.pause_or(error).await?,
                outcome => return outcome,
            }
        }
        self.attempt(table, request).await
    }

    pub(crate) async fn attempt<R: Request>(&self, table: &Arc<str>, request: R) -> Result<R::Reply> {
        let outcome = self.ambient.requests.run(request.send_once(table.clone())).await;
        if let Err(Error::Throttled(_)) = outcome {
            self.ambient.metrics.count("Throttles", 1);
        }
        outcome
    }
}

/// Pauses between attempts that grow, with jitter, until a deadline.
#[derive(Debug)]
pub struct Backoff {
    deadline: Instant,
    longest: Duration,
    random: Random,
}

impl Backoff {
    /// Starts with the shortest pause.
    pub fn until(deadline: Instant, random: Random) -> Self {
        Self { deadline, longest: FIRST_PAUSE, random }
    }

    /// Whether the deadline is still ahead.
    pub fn has_time(&self) -> bool {
        Instant::now() < self.deadline
    }

    /// Waits before the next attempt, or gives `error` back when the time is used up.
    pub async fn pause_or<E>(&mut self, error: E) -> Result<(), E> {
        if !self.has_time() {
            return Err(error);
        }
        let pause = self.longest.mul_f64(0.5 + self.random.fraction() / 2.0);
        self.longest = LONGEST_PAUSE.min(self.longest * 2);
        tokio::time::sleep_until(self.deadline.min(Instant::now() + pause)).await;
        Ok(())
    }
}
