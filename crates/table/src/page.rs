//! Pages of a query, for handing to a client.

use crate::{Fetched, Query, Readable, Result, Schema, Table};

const MOST_READ_AHEAD: usize = 1_000;

/// Which page to read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PageRequest {
    /// The most items to return.
    pub limit: usize,
    /// The [`Page::next`] of the page before.
    pub cursor: Option<String>,
}

impl PageRequest {
    /// How many hidden, foreign or filtered items a page passes over before it gives up and returns a cursor.
    pub const WORK_BUDGET: usize = 5_000;

    /// The first page.
    pub fn first(limit: usize) -> Self {
        Self::new(limit, None)
    }

    /// The page after `cursor`, or the first. A limit of 0 counts as 1.
    pub fn new(limit: usize, cursor: Option<String>) -> Self {
        Self { limit: limit.max(1), cursor }
    }
}

/// Only `next: None` ends a list: a page that ran out of budget may be short, or empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Page<T> {
    /// What the page holds, in order.
    pub items: Vec<T>,
    /// The cursor of the next page. It is safe to hand to a client.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// The same page, with each item converted.
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(convert).collect(), next: self.next }
    }
}

/// Fills one page from rows that arrive in order, from one query or a merge of several.
#[derive(Debug)]
pub struct PageFiller<E> {
    limit: usize,
    items: Vec<E>,
    passed_over: usize,
    last: Option<(String, Vec<String>)>,
    /// The sort key of the first row that the page had no room or no budget for.
    closed_by: Option<String>,
}

impl<E> PageFiller<E> {
    /// An empty page.
    pub fn new(request: &PageRequest) -> Self {
        Self { limit: request.limit, items: Vec::new(), passed_over: 0, last: None, closed_by: None }
    }

    /// How many rows to read next, or `None` once the page is complete. It asks for one row more than fits,
    /// to learn whether a next page exists. The more rows it has had to skip, the more it asks for.
    pub fn wanted(&self) -> Option<usize> {
        let missing = (self.limit - self.items.len()).saturating_add(1);
        self.closed_by.is_none().then(|| missing.max(self.passed_over.min(MOST_READ_AHEAD)))
    }

    /// Takes the next rows, as far as the page has room and budget.
    pub fn add(&mut self, rows: Vec<Fetched<E>>) {
        for row in rows {
            let full = self.items.len() == self.limit && row.entity.is_some();
            if self.closed_by.is_some() || full || self.passed_over >= PageRequest::WORK_BUDGET {
                self.closed_by.get_or_insert(row.sort_key);
                return;
            }
            self.passed_over += row.passed_over();
            // Clients can decode a cursor, so a full page's cursor must not hold the key of a hidden row.
            if self.items.len() < self.limit {
                self.last = Some((row.sort_key, row.tie_breakers));
            }
            self.items.extend(row.entity);
        }
    }

    /// Whether the page ends between two rows with the same sort key.
    pub(crate) fn splits_a_tie(&self) -> bool {
        self.last.as_ref().map(|(sort_key, _)| sort_key) == self.closed_by.as_ref()
    }

    /// The page. If rows remain, `cursor` is given the last row's sort key and tie-breakers.
    pub fn finish(self, cursor: impl FnOnce(String, Vec<String>) -> String) -> Page<E> {
        let last = self.closed_by.and(self.last);
        Page { items: self.items, next: last.map(|(sort_key, tie_breakers)| cursor(sort_key, tie_breakers)) }
    }
}

impl<S: Schema> Table<S> {
    /// One page of a query. It is full unless it is the last, or its [budget](PageRequest::WORK_BUDGET) ran out.
    pub async fn page<E: Readable<Schema = S>>(
        &self,
        query: Query<E>,
        request: &PageRequest,
    ) -> Result<Page<E>> {
        self.page_with(query, request, Some).await
    }

    /// As [`Table::page`], for a rule that no filter can say. `sift` gets each row, and may [convert or pass
    /// over](Fetched::and_then) its entity. A row that it drops leaves no trace: it does not count against the
    /// budget, and no cursor holds its key.
    pub async fn page_with<E: Readable<Schema = S>, U>(
        &self,
        query: Query<E>,
        request: &PageRequest,
        sift: impl Fn(Fetched<E>) -> Option<Fetched<U>>,
    ) -> Result<Page<U>> {
        let scope = query.scope();
        let mut reader = self.reader(query);
        if let Some((sort_key, tie_breakers)) = scope.open(request)? {
            reader.resume_after(sort_key, tie_breakers)?;
        }
        let (mut page, mut dropped) = (PageFiller::new(request), 0);
        while let Some(wanted) = page.wanted().filter(|_| !reader.is_done()) {
            let rows = reader.fetch(wanted.max(dropped.min(MOST_READ_AHEAD))).await?;
            let (fetched, kept) = (rows.len(), Vec::from_iter(rows.into_iter().filter_map(&sift)));
            dropped += fetched - kept.len();
            page.add(kept);
        }
        Ok(page.finish(|sort_key, tie_breakers| scope.seal(&(sort_key, tie_breakers))))
    }
}
