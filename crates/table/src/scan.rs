//! Scans, for repair tools. No request or routine job should need one.

use aws_sdk_dynamodb::types::AttributeValue;

use crate::{CursorScope, Item, Page, PageRequest, Result, Schema, Stored, Table, codec};

impl<S: Schema> Table<S> {
    /// Reads the table's next `limit` items in one request, and returns the visible `E`s among them.
    pub async fn scan<E: Stored<Table = S>>(&self, page: &PageRequest) -> Result<Page<E>> {
        let names = || [Some(S::PARTITION_KEY), S::SORT_KEY].into_iter().flatten();
        let scope = CursorScope::new(&[&"scan", &&*self.name]);
        let start = scope.open::<Vec<String>>(page)?;
        let start = start
            .map(|keys| names().map(String::from).zip(keys.into_iter().map(AttributeValue::S)).collect());
        let request = self.database.client.scan().table_name(&*self.name).consistent_read(true);
        let request = request.set_exclusive_start_key(start).set_limit(i32::try_from(page.limit).ok());
        let reply = self.database.send(request, |request| request.send()).await?;

        let seal = |key: Item| scope.seal(&names().map(|name| codec::text(&key, name)).collect::<Vec<_>>());
        let next = reply.last_evaluated_key.filter(|key| !key.is_empty()).map(seal);
        let items = reply.items.into_iter().flatten().filter_map(|item| self.decode(item).transpose());
        Ok(Page { items: items.collect::<Result<_>>()?, next })
    }
}
