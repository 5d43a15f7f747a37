//! Runs a query one request at a time.

use std::ops::Bound;

use crate::declaration::Keys;
use crate::key_attribute::{KeyAttribute, primary_key, start_key};
use crate::placeholders::Placeholders;
use crate::query::Plan;
use crate::range::key_of;
use crate::selection::Selection;
use crate::{Error, Item, Key, Order, Query, Readable, Result, Schema, Stored, Table};

/// A query in progress.
#[derive(Debug)]
pub struct Reader<E: Readable> {
    table: Table<E::Schema>,
    plan: Plan,
    start: Option<Item>,
    done: bool,
}

/// One item that a query read.
#[derive(Debug)]
#[non_exhaustive]
pub struct Fetched<E> {
    /// Its sort key in the table or index that was read, in the form that [`Key::sort`] has. Of a key of several
    /// attributes, this is the first that the query leaves open.
    pub sort_key: String,
    /// `None` for an item of another type, one that expiry hides, or the last one that a filter left out.
    pub entity: Option<E>,
    /// What tells it from others with that sort key, if an index was read: an index's keys need not be unique.
    pub(crate) tie_breakers: Vec<String>,
    /// How many more items a filter left out on the way to this one.
    filtered: usize,
}

impl<E> Fetched<E> {
    /// The same row with its entity converted. If that gives `None`, a page passes over the row.
    pub fn and_then<U>(self, convert: impl FnOnce(E) -> Option<U>) -> Fetched<U> {
        let Self { sort_key, entity, tie_breakers, filtered } = self;
        Fetched { sort_key, entity: entity.and_then(convert), tie_breakers, filtered }
    }

    /// How many items that gave no entity this row stands for.
    pub(crate) fn passed_over(&self) -> usize {
        self.filtered + usize::from(self.entity.is_none())
    }
}

/// What one request gave.
#[derive(Default)]
struct Reply {
    items: Vec<Item>,
    /// How many items the filter left out.
    filtered: usize,
    holds_type: bool,
}

impl<S: Schema> Table<S> {
    /// Starts a query whose requests you make yourself.
    pub fn reader<E: Readable<Schema = S>>(&self, query: Query<E>) -> Reader<E> {
        let done = query.plan.sort.is_empty() && query.plan.problem().is_none();
        Reader { table: self.clone(), plan: query.plan, start: None, done }
    }

    /// Everything that the query finds. For ranges known to be small; others want [`Table::page`].
    pub async fn all<E: Readable<Schema = S>>(&self, query: Query<E>) -> Result<Vec<E>> {
        self.first(query, usize::MAX).await
    }

    /// As [`Table::all`], but undecoded, and of any type.
    pub async fn items<E: Readable<Schema = S>>(&self, query: Query<E>) -> Result<Vec<Item>> {
        let (mut reader, mut items) = (self.reader(query), Vec::new());
        while !reader.is_done() {
            items.append(&mut reader.request(usize::MAX).await?.items);
        }
        Ok(items)
    }

    /// Whether the query's range and filter let no item through, of any type, expired or not.
    pub async fn is_empty<E: Readable<Schema = S>>(&self, query: Query<E>) -> Result<bool> {
        let (mut reader, mut filtered) = (self.reader(query), 0);
        while !reader.is_done() {
            let reply = reader.request(filtered + 1).await?;
            if !reply.items.is_empty() {
                return Ok(false);
            }
            filtered += reply.filtered;
        }
        Ok(true)
    }

    /// The first `limit` entities that the query finds, however many items lie between them.
    pub async fn first<E: Readable<Schema = S>>(&self, query: Query<E>, limit: usize) -> Result<Vec<E>> {
        let mut reader = self.reader(query);
        let (mut found, mut passed_over) = (Vec::new(), 0);
        while found.len() < limit && !reader.is_done() {
            let rows = reader.fetch((limit - found.len()).max(passed_over)).await?;
            passed_over += rows.iter().map(Fetched::passed_over).sum::<usize>();
            found.extend(rows.into_iter().filter_map(|row| row.entity));
        }
        found.truncate(limit);
        Ok(found)
    }
}

impl<E: Stored> Reader<E> {
    /// Deletes up to `limit` more items of the range, whatever their type or content, and returns how many.
    pub async fn delete(&mut self, limit: usize) -> Result<usize> {
        let items = self.request(limit).await?.items;
        let keys = items.iter().map(Key::<E>::of_item::<E::Table>).collect::<Result<Vec<_>>>()?;
        self.table.delete_all(keys).await
    }
}

impl<E: Readable> Reader<E> {
    /// Whether the whole range has been read.
    pub fn is_done(&self) -> bool {
        self.done
    }

    /// Reads up to `limit` more items in one request. Fewer, even none, is not the end: ask
    /// [`Reader::is_done`].
    pub async fn fetch(&mut self, limit: usize) -> Result<Vec<Fetched<E>>> {
        let Reply { items, mut filtered, holds_type } = self.request(limit).await?;
        let mut rows = Vec::with_capacity(items.len() + 1);
        for item in items {
            let place = self.place_of(&item)?;
            rows.push(Fetched { entity: E::read(item, holds_type, &self.table.ambient().clock)?, ..place });
        }
        // A filtered read gets further than its rows show, and pages and merges must know how far.
        if let Some(last_read) = self.start.as_ref().filter(|_| filtered > 0) {
            let place = self.place_of(last_read)?;
            let is_place = |row: &Fetched<E>| {
                (&row.sort_key, &row.tie_breakers) == (&place.sort_key, &place.tie_breakers)
            };
            if !rows.last().is_some_and(is_place) && self.plan.sort.range.spans(&place.sort_key) {
                rows.push(place);
                filtered -= 1;
            }
        }
        if let Some(last) = rows.last_mut() {
            last.filtered = filtered;
        }
        Ok(rows)
    }

    /// Whether several items may have one sort key.
    pub(crate) fn may_tie(&self) -> bool {
        self.plan.keys.index.is_some()
    }

    async fn request(&mut self, limit: usize) -> Result<Reply> {
        if let Some(problem) = self.plan.problem() {
            return Err(Error::Invalid(problem.clone()));
        }
        if self.done {
            return Ok(Reply::default());
        }
        let Plan { keys: Keys { index, .. }, sort, order, filter, .. } = &self.plan;
        let (mut placeholders, selection) = (Placeholders::default(), Selection::of::<E>(*index)?);
        let times = sort.range.times.iter().map(|(finer, _)| (finer.attribute)());
        let selection = selection.with_times::<E::Schema>(*index, times)?;
        let condition = self.key_condition(&mut placeholders)?;
        let filter = filter.clone().map(|filter| filter.render(&mut placeholders)).transpose()?;
        let projection = selection.render(&mut placeholders);
        let (names, values) = placeholders.finish();
        let request = self
            .table
            .database
            .client
            .query()
            .table_name(&*self.table.name)
            .set_index_name(index.map(|index| index.name.into()))
            .consistent_read(self.table.reads_consistently(*index))
            .set_select(selection.select(*index))
            .key_condition_expression(condition)
            .set_filter_expression(filter)
            .set_projection_expression(projection)
            .set_expression_attribute_names(names)
            .set_expression_attribute_values(values)
            .scan_index_forward(*order == Order::Ascending)
            .set_exclusive_start_key(self.start.clone())
            .set_limit(i32::try_from(limit.max(1)).ok());
        let reply = self.table.send(request).await?;
        self.start = reply.last_evaluated_key.filter(|key| !key.is_empty());
        self.done = self.start.is_none();
        let mut items = reply.items.unwrap_or_default();
        let mut filtered = usize::try_from(reply.scanned_count - reply.count).unwrap_or_default();
        if let Some(key) = sort.key() {
            // BETWEEN includes both its ends, also one that the query excludes.
            items.retain(|item| {
                let Some(sort_key) = key.find(item) else { return true };
                let is_spanned = sort.range.spans(&sort_key);
                let is_admitted = sort.range.admits(&sort_key) && sort.range.admits_times(item);
                filtered += usize::from(is_spanned && !is_admitted);
                is_spanned && is_admitted
            });
        }
        Ok(Reply { items, filtered, holds_type: selection.holds_type })
    }

    /// Continues after a row from an earlier run. The partition is always this query's own.
    pub(crate) fn resume_after(&mut self, sort_key: String, tie_breakers: Vec<String>) -> Result<()> {
        if !self.plan.sort.range.spans(&sort_key) || tie_breakers.len() != self.tie_breakers().count() {
            return Err(Error::InvalidCursor);
        }
        let sort = self.plan.sort.key().map(|key| (key, sort_key));
        let keys = self.tie_breakers().zip(tie_breakers).chain(sort).chain(self.plan.equalities());
        self.start = Some(start_key(keys)?);
        Ok(())
    }

    /// If an index is read, the later attributes of its sort key, and then the table's keys. A local index has
    /// the table's partition already.
    fn tie_breakers(&self) -> impl Iterator<Item = KeyAttribute> + use<E> {
        let keys = self.plan.keys.index.map(|index| primary_key::<E::Schema>().skip(index.is_local().into()));
        self.plan.sort.keys.iter().skip(1).map(|key| key.0).chain(keys.into_iter().flatten())
    }

    /// Where an item lies in the query's order, with no entity yet.
    fn place_of(&self, item: &Item) -> Result<Fetched<E>> {
        let text = |key: KeyAttribute| key.text(item).map(String::from);
        let sort_key = self.plan.sort.key().map(text).transpose()?.unwrap_or_default();
        let tie_breakers = self.tie_breakers().map(text).collect::<Result<_>>()?;
        Ok(Fetched { sort_key, entity: None, tie_breakers, filtered: 0 })
    }

    fn key_condition(&self, placeholders: &mut Placeholders) -> Result<String> {
        let mut equalities = Vec::new();
        for (key, text) in self.plan.equalities() {
            equalities.push(format!(
                "{} = {}",
                placeholders.name(key.name),
                placeholders.value(key.value(text)?)
            ));
        }
        let (condition, range) = (equalities.join(" AND "), &self.plan.sort.range);
        let Some(key) = self.plan.sort.key() else { return Ok(condition) };

        let mut value = |bound| {
            let value = key_of(bound).map(|text| key.value(text.clone()));
            value.transpose().map(|value| value.map(|value| placeholders.value(value)))
        };
        let or_equal = |bound: &Bound<String>| if matches!(bound, Bound::Included(_)) { "=" } else { "" };
        let comparison = match (value(&range.low)?, value(&range.high)?) {
            (Some(from), Some(to)) => format!("BETWEEN {from} AND {to}"),
            (Some(from), None) => format!(">{} {from}", or_equal(&range.low)),
            (None, Some(to)) => format!("<{} {to}", or_equal(&range.high)),
            (None, None) => return Ok(condition),
        };
        Ok(format!("{condition} AND {} {comparison}", placeholders.name(key.name)))
    }
}
