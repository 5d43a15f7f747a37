//! Lambda's rules for one batch: partial failures, bisecting, bounded retries and record age, and
//! the failure destination.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use aws_lambda_events::dynamodb::Event;
use evenkeel_ambient::{Ambient, Clock};
use evenkeel_bucket::Bucket;
use evenkeel_functions::{Consumed, Consumer, Functions};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Gauge;
use crate::template::Trigger;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(crate) struct Delivery {
    pub consumer: Consumer,
    pub functions: Functions,
    pub trigger: Trigger,
    pub timeout: Duration,
    pub destination: Bucket,
    pub stream_clock: Clock,
    pub ambient: Ambient,
}

impl Delivery {
    /// Returns once every record is processed or set aside.
    pub async fn deliver(&self, shard: &str, records: &[Value], paced: bool, gauge: &Gauge) -> Result<()> {
        let (mut waiting, mut last_error) = (vec![(records, 0)], None);
        while let Some((batch, retries)) = waiting.pop() {
            let (aged, batch) =
                batch.split_at(batch.iter().take_while(|record| self.is_too_old(record)).count());
            self.set_aside(shard, aged, "RecordAgeExceeded", last_error.as_ref(), retries).await?;
            if batch.is_empty() {
                continue;
            }
            let (failed, error) = match self.invoke(batch).await {
                Ok(None) => continue,
                Ok(Some((first_failure, error))) => (&batch[first_failure..], error),
                Err(_) if self.trigger.bisects && batch.len() > 1 => {
                    // Splitting spends no retries.
                    let (first, second) = batch.split_at(batch.len() / 2);
                    waiting.extend([(second, retries), (first, retries)]);
                    continue;
                }
                Err(error) => {
                    tracing::warn!(function = self.consumer.name(), "{error:#}");
                    (batch, error)
                }
            };
            gauge.note_failure(&error);
            last_error = Some(error);
            if retries >= self.trigger.max_retries {
                self.set_aside(shard, failed, "RetryAttemptsExhausted", last_error.as_ref(), retries + 1)
                    .await?;
                continue;
            }
            if paced {
                tokio::time::sleep(LONGEST_PAUSE.min(FIRST_PAUSE * (1 << retries.min(10)))).await;
            }
            waiting.push((failed, retries + 1));
        }
        Ok(())
    }

    /// The position of the first record that the function reports as failed, and why it did.
    async fn invoke(&self, batch: &[Value]) -> Result<Option<(usize, anyhow::Error)>> {
        let mut event = Event::default();
        event.records = batch.iter().map(Deserialize::deserialize).collect::<Result<_, _>>()?;
        let Consumed { response, cause } =
            tokio::time::timeout(self.timeout, self.functions.consume(self.consumer, event)).await??;
        let position = |id: Option<String>| {
            let is_it = |record: &Value| record["dynamodb"]["SequenceNumber"].as_str() == id.as_deref();
            batch.iter().position(is_it).context("the function reported a record that is not in the batch")
        };
        let positions =
            response.batch_item_failures.into_iter().map(|failure| position(failure.item_identifier));
        let first = positions.collect::<Result<Vec<_>>>()?.into_iter().min();
        Ok(first.map(|first| (first, cause.unwrap_or_else(|| anyhow!("the function named no cause")))))
    }

    fn is_too_old(&self, record: &Value) -> bool {
        let created = record["dynamodb"]["ApproximateCreationDateTime"].as_i64().unwrap_or(i64::MAX);
        let age = self.stream_clock.now().as_second().saturating_sub(created);
        age > self.trigger.max_age.as_secs().cast_signed()
    }

    async fn set_aside(
        &self,
        shard: &str,
        batch: &[Value],
        condition: &str,
        last_error: Option<&anyhow::Error>,
        attempts: u64,
    ) -> Result<()> {
        let (Some(first), Some(last)) = (batch.first(), batch.last()) else { return Ok(()) };
        let (now, function) = (self.ambient.clock.now(), self.consumer.name());
        let object = json!({
            "version": "1.0",
            "timestamp": now,
            "requestContext": {"functionArn": function, "condition": condition, "approximateInvokeCount": attempts},
            // Lambda leaves this to the function's log.
            "lastError": last_error.map(|error| format!("{error:#}")),
            "DDBStreamBatchInfo": {
                "shardId": shard,
                "startSequenceNumber": first["dynamodb"]["SequenceNumber"],
                "endSequenceNumber": last["dynamodb"]["SequenceNumber"],
                "batchSize": batch.len(),
                "streamArn": first["eventSourceARN"],
            },
            "payload": json!({"Records": batch}).to_string(),
        });
        let (time, id) = (now.strftime("%Y/%m/%d/%Y-%m-%dT%H.%M.%S"), self.ambient.random.number());
        let key = format!("aws/lambda/{function}/{time}-{id:016x}");
        self.destination.put(&key, "application/json", object.to_string().into()).await?;
        tracing::error!(key, condition, "{} stream records were set aside", batch.len());
        Ok(())
    }
}
