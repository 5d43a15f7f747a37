//! Counts the records that the brokers never took.

use std::sync::Mutex;

use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};

use crate::flags::locked;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Losses(Mutex<Tally>);

#[derive(Default)]
struct Tally {
    total: u64,
    /// Each is a count, and the cause of the first of them.
    since_warning: Option<(u64, KafkaError)>,
    since_flush: Option<(u64, KafkaError)>,
    has_named_sign_in_failure: bool,
}

impl Losses {
    pub fn total(&self) -> u64 {
        locked(&self.0).total
    }

    /// Records time out by the thousand, so one warning covers all since the last.
    pub fn warn(&self) {
        let mut tally = locked(&self.0);
        if let Some((count, cause)) = tally.since_warning.take() {
            tracing::warn!(%cause, "{count} records were not delivered, {} in all", tally.total);
        }
    }

    pub fn since_last_flush(&self) -> Result<()> {
        let lost = locked(&self.0).since_flush.take();
        lost.map_or(Ok(()), |(count, first)| Err(Error::Undelivered(count, first)))
    }
}

impl ClientContext for Losses {
    fn error(&self, error: KafkaError, reason: &str) {
        // The other errors pass by themselves, or show as losses.
        let code = error.rdkafka_error_code();
        let is_refused = matches!(code, Some(RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL));
        if is_refused && !std::mem::replace(&mut locked(&self.0).has_named_sign_in_failure, true) {
            tracing::warn!("cannot sign in to the brokers: {reason}");
        }
    }
}

impl ProducerContext for Losses {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = outcome {
            let tally = &mut *locked(&self.0);
            tally.total += 1;
            for since in [&mut tally.since_warning, &mut tally.since_flush] {
                since.get_or_insert_with(|| (0, error.clone())).0 += 1;
            }
        }
    }
}
