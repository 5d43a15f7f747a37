//! Several writes, in any tables, that all happen or none does.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use uuid::Uuid;

use crate::write::Step;
use crate::{Error, Result, Write};

/// Up to 100 writes of distinct items. It retries for as long as its first step's table does.
///
/// A retry after a timeout reuses the request's token, so DynamoDB applies the writes once.
#[derive(Debug, Default)]
#[must_use = "a transaction does nothing until it is awaited"]
pub struct Transaction {
    labels: Vec<&'static str>,
    steps: Vec<Step>,
}

impl Transaction {
    /// A transaction with no steps yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a step. [`Error::failed`] takes its label, to tell whether its condition failed.
    pub fn with<E>(mut self, label: &'static str, write: impl Into<Write<E>>) -> Self {
        self.labels.push(label);
        self.steps.push(write.into().step);
        self
    }

    async fn commit(self) -> Result<()> {
        let Some(first) = self.steps.first() else { return Ok(()) };
        let (database, table) = (first.database.clone(), first.table.clone());
        // Tokens are shared by the whole account, so the table keeps two equally seeded stacks apart.
        let new_token = || {
            Uuid::new_v5(&Uuid::from_bytes(database.ambient().random.bytes()), table.as_bytes()).to_string()
        };
        let tables = names_of(self.steps.iter().map(|step| &*step.table));
        let items = self.steps.into_iter().map(Step::into_transaction_item).collect::<Result<_>>()?;
        let request = database.client.transact_write_items().set_transact_items(Some(items));
        let mut token = new_token();
        let mut backoff = database.backoff();
        loop {
            match database.attempt(&tables, request.clone().client_request_token(&token)).await {
                Ok(_) => return Ok(()),
                Err(Error::ConditionFailed(mut failures)) => {
                    for failure in &mut failures {
                        failure.label = self.labels.get(failure.position).copied().unwrap_or_default();
                    }
                    return Err(Error::ConditionFailed(failures));
                }
                // A conflict means that this token's transaction was cancelled for good.
                Err(Error::Contended) => {
                    token = new_token();
                    backoff.pause_or(Error::Contended).await?;
                }
                Err(error) if error.is_transient() => backoff.pause_or(error).await?,
                Err(error) => return Err(error),
            }
        }
    }
}

impl IntoFuture for Transaction {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.commit())
    }
}

/// A transaction's tables, for an error to name.
pub(crate) fn names_of<'a>(tables: impl Iterator<Item = &'a str>) -> Arc<str> {
    Vec::from_iter(BTreeSet::from_iter(tables)).join(" or ").into()
}
