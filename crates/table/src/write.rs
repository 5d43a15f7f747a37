//! A put, delete or check with its condition: awaited alone, or added to a transaction.

use std::marker::PhantomData;
use std::sync::Arc;

use aws_sdk_dynamodb::error::BuildError;
use aws_sdk_dynamodb::types::ReturnValuesOnConditionCheckFailure::AllOld;
use aws_sdk_dynamodb::types::{self as sdk, ReturnValue, TransactWriteItem};
use futures::future::BoxFuture;

use crate::placeholders::Placeholders;
use crate::update::Changes;
use crate::{Condition, Database, Entity, Error, Item, Result, Stored, Table};

/// A write of an `E` that has not been sent yet.
#[derive(Debug)]
#[must_use = "a write does nothing until it is awaited or added to a transaction"]
pub struct Write<E> {
    pub(crate) step: Step,
    entity: PhantomData<fn() -> E>,
}

#[derive(Debug)]
pub(crate) enum Action {
    Put(Item),
    Delete(Item),
    Check(Item),
    Update(Item, Changes),
}

#[derive(Debug)]
pub(crate) struct Step {
    pub database: Database,
    pub table: Arc<str>,
    /// An encoding failure waits here until the write is sent, so that building one cannot fail.
    pub action: Result<Action>,
    condition: Option<Condition>,
}

impl<E: Stored> Write<E> {
    pub(crate) fn new(table: &Table<E::Table>, action: Result<Action>) -> Self {
        let step =
            Step { database: table.database.clone(), table: table.name.clone(), action, condition: None };
        Self { step, entity: PhantomData }
    }

    /// Adds a condition to those it already has.
    pub fn when(mut self, condition: Condition) -> Self {
        condition.add_to(&mut self.step.condition);
        self
    }
}

impl<E: Entity> Write<E> {
    /// Only if a read would show an `E` under the key.
    pub fn if_present(self) -> Self {
        let now = self.step.database.ambient().clock.now();
        self.when(Condition::present::<E>(now))
    }

    /// Only if no other type of item has the key.
    pub fn unless_another_type(self) -> Self {
        self.when(Condition::vacant::<E::Table>().or(Condition::is::<E>()))
    }
}

impl<E> IntoFuture for Write<E> {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        let step = self.step;
        Box::pin(async move { step.send(ReturnValue::None).await.map(drop) })
    }
}

/// The SDK has eight builders with these same methods, and no trait for them.
macro_rules! addressed {
    ($builder:expr, $table:expr, $condition:expr, $placeholders:expr) => {{
        let (names, values) = $placeholders.finish();
        $builder
            .table_name(&*$table)
            .set_return_values_on_condition_check_failure($condition.is_some().then_some(AllOld))
            .set_condition_expression($condition)
            .set_expression_attribute_names(names)
            .set_expression_attribute_values(values)
    }};
}

impl Step {
    /// Sends it alone. An update returns what `returned` asks for.
    pub async fn send(self, returned: ReturnValue) -> Result<Option<Item>> {
        let Self { database, table, action, condition } = self;
        let mut placeholders = Placeholders::default();
        let condition = condition.map(|condition| condition.render(&mut placeholders)).transpose()?;
        let client = &database.client;
        match action? {
            Action::Put(item) => {
                let put = client.put_item().set_item(Some(item));
                database.send(&table, addressed!(put, table, condition, placeholders)).await.map(|_| None)
            }
            Action::Delete(key) => {
                let delete = client.delete_item().set_key(Some(key));
                database.send(&table, addressed!(delete, table, condition, placeholders)).await.map(|_| None)
            }
            Action::Update(key, changes) => {
                let expression = changes.render(&mut placeholders);
                let request = client.update_item().set_key(Some(key)).set_update_expression(expression);
                let request = addressed!(request.return_values(returned), table, condition, placeholders);
                Ok(database.send(&table, request).await?.attributes)
            }
            Action::Check(_) => Err(Error::Invalid("a check only runs inside a transaction".into())),
        }
    }

    pub fn into_transaction_item(self) -> Result<TransactWriteItem> {
        let Self { table, action, condition, .. } = self;
        let mut placeholders = Placeholders::default();
        let condition = condition.map(|condition| condition.render(&mut placeholders)).transpose()?;
        let step = TransactWriteItem::builder();
        let step = match action? {
            Action::Put(item) => {
                let put = sdk::Put::builder().set_item(Some(item));
                step.put(addressed!(put, table, condition, placeholders).build().map_err(incomplete)?)
            }
            Action::Delete(key) => {
                let delete = sdk::Delete::builder().set_key(Some(key));
                step.delete(addressed!(delete, table, condition, placeholders).build().map_err(incomplete)?)
            }
            Action::Check(key) => {
                let check = sdk::ConditionCheck::builder().set_key(Some(key));
                let check = addressed!(check, table, condition, placeholders);
                step.condition_check(check.build().map_err(incomplete)?)
            }
            Action::Update(key, changes) => {
                let nothing = || Error::Invalid("an update in a transaction must change something".into());
                let expression = changes.render(&mut placeholders).ok_or_else(nothing)?;
                let update = sdk::Update::builder().set_key(Some(key)).update_expression(expression);
                step.update(addressed!(update, table, condition, placeholders).build().map_err(incomplete)?)
            }
        };
        Ok(step.build())
    }
}

pub(crate) fn incomplete(error: BuildError) -> Error {
    Error::Invalid(error.to_string())
}
