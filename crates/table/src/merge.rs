//! Merges several sorted queries, the **inputs**, into one exact order, and fetches little more than it
//! returns.
//!
//! Fetched rows wait in a buffer. A row is **settled** once every input has been read at least as far as its
//! sort key, so that no earlier row can still arrive. Only settled rows are returned. For example, if input A
//! has given the keys 1, 4 and 9, and input B has given 2 and 5, then 1, 2, 4 and 5 are settled. The 9 must
//! wait, because B may still hold a 6.
//!
//! Inputs are fetched concurrently, in rounds. A small first fetch shows what share of the rows each input
//! supplies, and later fetches are sized by that share. The sizes affect only the cost, never the result.
//!
//! In an index, several rows may have the same sort key (a **tie**), and DynamoDB returns them in no stated
//! order. The merge orders them by their primary keys, the **tie-breakers**. It needs all of them to do so,
//! and therefore an index's row is settled only when every input has been read past its sort key.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use crate::{
    CursorScope, Error, Fetched, Order, Page, PageFiller, PageRequest, Query, Readable, Reader, Result, Table,
};

/// The most rows with one sort key that a merge holds in order to sort them.
const MOST_TIES: usize = 5_000;

/// A row's sort key and tie-breakers.
type Place = (String, Vec<String>);

/// One query of a [`Merge`].
#[derive(Debug)]
pub struct MergeInput<E> {
    query: Query<E>,
    empty_through: Option<String>,
}

impl<E> MergeInput<E> {
    /// An input that the caller knows to have no row up to this sort key, in the query's direction. The merge
    /// sends it no request until it gets there. If the caller is wrong, rows come out of order.
    pub fn beyond(sort_key: String, query: Query<E>) -> Self {
        Self { query, empty_through: Some(sort_key) }
    }
}

impl<E> From<Query<E>> for MergeInput<E> {
    fn from(query: Query<E>) -> Self {
        Self { query, empty_through: None }
    }
}

/// Where a page of a [`Merge`] ended. [`CursorScope::open`] takes it out of a cursor.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MergePosition(Position);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Position {
    /// After every row with this sort key.
    After(String),
    /// After this row, in the middle of a tie: the next page has more rows with the same sort key.
    Among(Place),
}

impl MergePosition {
    /// The sort key of the page's last row.
    pub fn sort_key(&self) -> &str {
        let (Position::After(sort_key) | Position::Among((sort_key, _))) = &self.0;
        sort_key
    }
}

struct Input<E: Readable> {
    reader: Reader<E>,
    /// How far the input has been read: it has no unread row before this sort key. `None` until that is
    /// known.
    reached: Option<String>,
    fetched: usize,
    /// How many rows the merge had returned when this input was first read.
    opened_at: Option<usize>,
}

/// Several queries with one direction, read as one.
///
/// A row that several queries return is given once. Rows of a table count as copies if their sort keys are
/// equal. Rows of a global index must also have equal primary keys, and rows of a local index equal sort keys
/// in the table. The merge fails if more than 5,000 rows have one sort key. In a sort key of several attributes, that
/// is the first that the queries leave open, so fix those that have few values with `within`.
pub struct Merge<E: Readable> {
    inputs: Vec<Input<E>>,
    order: Order,
    buffer: BTreeMap<Place, Fetched<E>>,
    returned: usize,
    /// The last row of the previous page, if that page ended in the middle of a tie. The whole tie is then
    /// fetched again, and the rows up to this one are dropped.
    given_through: Option<Place>,
    check: fn(&Fetched<E>) -> Result<()>,
}

impl<E: Readable> Merge<E> {
    /// Merges queries from their start, or from where a page ended. No request is made yet.
    pub fn new(
        table: &Table<E::Schema>,
        inputs: impl IntoIterator<Item = impl Into<MergeInput<E>>>,
        after: Option<MergePosition>,
    ) -> Result<Self> {
        let inputs = Vec::from_iter(inputs.into_iter().map(Into::into));
        let order = inputs.first().map(|input| input.query.direction()).unwrap_or_default();
        if inputs.iter().any(|input| input.query.direction() != order) {
            return Err(Error::Invalid("the queries of a merge must have one direction".into()));
        }
        let (start, given_through) = match after.map(|after| after.0) {
            Some(Position::After(sort_key)) => (Some(Excluded(sort_key)), None),
            Some(Position::Among(place)) => (Some(Included(place.0.clone())), Some(place)),
            None => (None, None),
        };
        let open = |MergeInput { mut query, empty_through }| {
            start.iter().for_each(|start| query.plan.sort.range.start_at(start.clone(), order));
            Input { reader: table.reader(query), reached: empty_through, fetched: 0, opened_at: None }
        };
        let inputs = inputs.into_iter().map(open).filter(|input| !input.reader.is_done()).collect();
        Ok(Self { inputs, order, buffer: BTreeMap::new(), returned: 0, given_through, check: |_| Ok(()) })
    }

    /// Fails on the first row that `check` refuses, as soon as it is fetched.
    #[must_use]
    pub fn checking(self, check: fn(&Fetched<E>) -> Result<()>) -> Self {
        Self { check, ..self }
    }

    /// One page of several queries, such as two indexes of a table.
    pub async fn page_of(
        table: &Table<E::Schema>,
        queries: Vec<Query<E>>,
        request: &PageRequest,
    ) -> Result<Page<E>> {
        let Some(scope) = queries.first().map(Query::scope) else {
            return Ok(Page { items: Vec::new(), next: None });
        };
        Self::new(table, queries, scope.open(request)?)?.page(&scope, request).await
    }

    /// The next rows as a page, whose cursor holds a [`MergePosition`].
    pub async fn page(self, scope: &CursorScope, request: &PageRequest) -> Result<Page<E>> {
        self.page_with(scope, request, |rows| std::future::ready(Ok(rows))).await
    }

    /// As [`Merge::page`], for a rule that needs other items. `sift` gets the rows in batches, and must give them
    /// all back in order, each with its entity [converted or passed over](Fetched::and_then).
    pub async fn page_with<U, Sifted: Future<Output = Result<Vec<Fetched<U>>>>>(
        mut self,
        scope: &CursorScope,
        request: &PageRequest,
        sift: impl Fn(Vec<Fetched<E>>) -> Sifted,
    ) -> Result<Page<U>> {
        let mut page = PageFiller::new(request);
        while let Some(wanted) = page.wanted().filter(|_| !self.is_done()) {
            page.add(sift(self.take(wanted).await?).await?);
        }
        let splits_a_tie = page.splits_a_tie();
        Ok(page.finish(|sort_key, tie_breakers| match splits_a_tie {
            true => scope.seal(&Position::Among((sort_key, tie_breakers))),
            false => scope.seal(&Position::After(sort_key)),
        }))
    }

    /// Whether every row has been given.
    pub fn is_done(&self) -> bool {
        self.inputs.is_empty() && self.buffer.is_empty()
    }

    /// Returns up to `wanted` of the next rows, and none only at the end. Pass the whole number that you
    /// still need, because fetches are sized by it.
    pub async fn take(&mut self, wanted: usize) -> Result<Vec<Fetched<E>>> {
        let wanted = wanted.max(1);
        while self.settled() == 0 && !self.inputs.is_empty() {
            self.fetch_round(wanted).await?;
        }
        let count = self.settled().min(wanted);
        self.returned += count;
        let next = |_| match self.order {
            Order::Ascending => self.buffer.pop_first(),
            Order::Descending => self.buffer.pop_last(),
        };
        Ok((0..count).filter_map(next).map(|(_, row)| row).collect())
    }

    /// The input that has been read least far. It decides how many rows are settled.
    fn slowest(&self) -> Option<&Input<E>> {
        self.inputs.iter().min_by(|a, b| match (&a.reached, &b.reached) {
            (Some(x), Some(y)) => self.order.compare(x, y).then(b.reader.may_tie().cmp(&a.reader.may_tie())),
            (x, y) => x.cmp(y),
        })
    }

    fn settled(&self) -> usize {
        self.slowest().map_or(self.buffer.len(), |input| self.rank(input))
    }

    /// How many of the buffer's first rows are sure to come before all of this input's unread rows.
    fn rank(&self, input: &Input<E>) -> usize {
        let Some(reached) = &input.reached else { return 0 };
        let is_behind = |(sort_key, _): &&Place| {
            self.order.compare(sort_key, reached).is_lt() || (sort_key == reached && !input.reader.may_tie())
        };
        match self.order {
            Order::Ascending => self.buffer.keys().take_while(is_behind).count(),
            Order::Descending => self.buffer.keys().rev().take_while(is_behind).count(),
        }
    }

    /// How many rows to ask an input for now, if any.
    fn share(&self, input: &Input<E>, wanted: usize) -> Option<usize> {
        // In an index, only the next row shows that a tie is complete, so one extra row is fetched.
        let lookahead = usize::from(input.reader.may_tie());
        if self.inputs.len() == 1 {
            return Some(wanted.saturating_add(lookahead).max(self.buffer.len()));
        }
        let first_fetch = (wanted / 3 * 2).div_ceil(self.inputs.len()).max(1);
        let Some(opened_at) = input.opened_at else {
            return (self.slowest()?.reached == input.reached).then_some(first_fetch + lookahead);
        };
        let rank = self.rank(input);
        // Each other input probably has an unread row that will fill a place before this input's next row.
        let unread = (self.inputs.len() - 1).min(wanted / 3);
        let missing = wanted.checked_sub(rank + unread).filter(|missing| *missing > 0)?;
        let expected =
            missing.saturating_mul(input.fetched).div_ceil((self.returned - opened_at + rank).max(1));
        // A fetch at most doubles what was read so far, because an input's share can fall sharply. Shard 0's
        // does at the point where its key was given more shards.
        Some(expected.clamp(1, input.fetched.max(first_fetch)))
    }

    async fn fetch_round(&mut self, wanted: usize) -> Result<()> {
        let shares: Vec<_> = self.inputs.iter().map(|input| self.share(input, wanted)).collect();
        let inputs = self.inputs.iter_mut().zip(shares);
        let fetches = inputs.filter_map(|(input, share)| Some(input.fetch(share?, self.returned)));
        for row in try_join_all(fetches.collect::<Vec<_>>()).await?.into_iter().flatten() {
            (self.check)(&row)?;
            self.hold(row);
        }
        self.inputs.retain(|input| !input.reader.is_done());
        self.refuse_too_many_ties()
    }

    fn hold(&mut self, row: Fetched<E>) {
        let place = (row.sort_key.clone(), row.tie_breakers.clone());
        if self.given_through.as_ref().is_some_and(|given| self.order.compare(&place, given).is_le()) {
            return;
        }
        // One copy may be expired or filtered out, and must not hide the other.
        if self.buffer.get(&place).is_none_or(|copy| copy.entity.is_none() && row.entity.is_some()) {
            self.buffer.insert(place, row);
        }
    }

    fn refuse_too_many_ties(&self) -> Result<()> {
        let Some(reached) = self.slowest().and_then(|input| input.reached.as_ref()) else { return Ok(()) };
        let from_there = self.buffer.range((reached.clone(), Vec::new())..);
        if from_there.take_while(|((sort_key, _), _)| sort_key == reached).count() > MOST_TIES {
            let problem =
                format!("more than {MOST_TIES} rows have the sort key {reached:?}, too many to merge");
            return Err(Error::Invalid(problem));
        }
        Ok(())
    }
}

impl<E: Readable> Input<E> {
    async fn fetch(&mut self, limit: usize, returned: usize) -> Result<Vec<Fetched<E>>> {
        let rows = self.reader.fetch(limit).await?;
        self.opened_at.get_or_insert(returned);
        self.fetched +=
            rows.iter().map(|row| row.passed_over() + usize::from(row.entity.is_some())).sum::<usize>();
        if let Some(last) = rows.last() {
            self.reached = Some(last.sort_key.clone());
        }
        Ok(rows)
    }
}
