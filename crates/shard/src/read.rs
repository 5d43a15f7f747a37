//! Chooses the shards that a read must ask.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use evenkeel_table::{
    Error, Fetched, Key, Merge, MergeInput, MergePosition, Order, Page, PageRequest, Query, Readable, Result,
    Table,
};
use jiff::civil::Date;

use crate::records::day_of;
use crate::{Shard, Sharded, Shards, Source};

impl Shards {
    /// The partitions that may hold rows of these days, each with the days on which it may.
    pub async fn sources(&self, key: &str, days: RangeInclusive<Date>) -> Result<Vec<Source>> {
        Ok(self.layout(key).await?.sources_on(&days))
    }

    /// Every shard that may hold a row.
    pub async fn in_use(&self, key: &str) -> Result<Vec<Shard>> {
        self.shards_on(key, Date::MIN..=Date::MAX).await
    }

    /// One row, from whichever shard holds it. `row` gives its key on one shard.
    pub async fn get<E: Readable>(
        &self,
        table: &Table<E::Schema>,
        key: &str,
        row: impl Fn(Shard) -> Key<E>,
    ) -> Result<Option<E>> {
        let keys = Vec::from_iter(self.in_use(key).await?.into_iter().map(row));
        Ok(table.get_all(keys).await?.into_iter().flatten().next())
    }

    /// Merges the shards that may hold rows of these days, whatever their sort keys are. `query` gives one
    /// shard's rows, and must keep to the days itself.
    pub async fn merge<E: Readable>(
        &self,
        table: &Table<E::Schema>,
        key: &str,
        days: RangeInclusive<Date>,
        query: impl Fn(Shard) -> Query<E>,
    ) -> Result<Merge<E>> {
        let others = self.shards_on(key, days).await?.into_iter().filter(|shard| *shard != 0);
        Merge::new(table, [0].into_iter().chain(others).map(query), None)
    }

    /// One page of a key's rows, whatever their sort keys are. It asks every shard that may hold a row. Its
    /// cursor holds a place in the sort order and names no shard, so it stays valid when the count changes.
    pub async fn page<E: Readable>(
        &self,
        table: &Table<E::Schema>,
        key: &str,
        query: impl Fn(Shard) -> Query<E>,
        request: &PageRequest,
    ) -> Result<Page<E>> {
        let queries = Vec::from_iter(self.in_use(key).await?.into_iter().map(query));
        Merge::page_of(table, queries, request).await
    }

    /// As [`Shards::page`], but it asks a shard only when the page reaches that shard's days. For that, each sort
    /// key must start with its row's [time](Sharded::time) in UTC, as `2026-06-01…`. A row that does not is an error.
    pub async fn page_by_time<E: Sharded>(
        &self,
        table: &Table<E::Table>,
        key: &str,
        query: impl Fn(Shard) -> Query<E>,
        request: &PageRequest,
    ) -> Result<Page<E>> {
        let scope = query(0).scope();
        self.merge_by_time(table, key, query, scope.open(request)?).await?.page(&scope, request).await
    }

    /// The merge behind [`Shards::page_by_time`], from its start or from where a page ended.
    pub async fn merge_by_time<E: Sharded>(
        &self,
        table: &Table<E::Table>,
        key: &str,
        query: impl Fn(Shard) -> Query<E>,
        after: Option<MergePosition>,
    ) -> Result<Merge<E>> {
        let order = query(0).direction();
        let day = after.as_ref().and_then(|after| day_at_start(after.sort_key()));
        let days = match order {
            Order::Ascending => day.unwrap_or(Date::MIN)..=Date::MAX,
            Order::Descending => Date::MIN..=day.unwrap_or(Date::MAX),
        };
        let sources = self.sources(key, days.clone()).await?;
        let inputs = sources.chunk_by(|a, b| a.shard == b.shard).map(|of_shard| {
            let day_before_rows = match order {
                Order::Ascending => {
                    let first = of_shard.iter().map(|source| *source.days.start()).min();
                    first.filter(|first| first > days.start()).and_then(|first| first.yesterday().ok())
                }
                Order::Descending => {
                    of_shard.iter().map(|source| *source.days.end()).max().filter(|last| last < days.end())
                }
            };
            let query = query(of_shard[0].shard);
            match day_before_rows {
                // `~` sorts after whatever follows the date in a key, so this is past all keys of that day.
                Some(day) => MergeInput::beyond(format!("{day}~"), query),
                None => query.into(),
            }
        });
        Ok(Merge::new(table, Vec::from_iter(inputs), after)?.checking(starts_with_its_day))
    }

    async fn shards_on(&self, key: &str, days: RangeInclusive<Date>) -> Result<Vec<Shard>> {
        let sources = self.sources(key, days).await?;
        Ok(BTreeSet::from_iter(sources.iter().map(|source| source.shard)).into_iter().collect())
    }
}

fn day_at_start(sort_key: &str) -> Option<Date> {
    sort_key.get(.."0000-00-00".len())?.parse().ok()
}

fn starts_with_its_day<E: Sharded>(row: &Fetched<E>) -> Result<()> {
    match row.entity.as_ref().map(|entity| day_of(entity.time())) {
        Some(day) if !row.sort_key.starts_with(&day.to_string()) => Err(Error::Invalid(format!(
            "the sort key {:?} does not start with its row's day, {day}; use Shards::page in place of page_by_time",
            row.sort_key
        ))),
        _ => Ok(()),
    }
}
