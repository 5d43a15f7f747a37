//! What every handler is given.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use evenkeel_ambient::Ambient;
use evenkeel_catalog::Catalog;
use evenkeel_dating::Dating;
use evenkeel_iot::Iot;
use serde_json::Value;
use tokio::time::Instant;

use crate::Application;

/// How long a request retries throttled writes before it answers 503.
const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Applications {
    pub dating: Dating,
    pub iot: Arc<Iot>,
    pub ambient: Ambient,
    pub catalog: Catalog,
    pub served: Vec<Application>,
    /// The OpenAPI document of the served routes.
    pub document: LazyLock<Value, Box<dyn FnOnce() -> Value + Send>>,
}

impl Applications {
    /// Counts the answers that damage spoiled, which an alarm watches.
    pub fn report_damage(&self, answers: usize) {
        self.ambient.metrics.count("DamagedReads", answers);
    }
}

pub(crate) type Shared = Arc<Applications>;

pub(crate) fn deadline() -> Instant {
    Instant::now() + PATIENCE
}
