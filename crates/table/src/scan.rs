//! Scans, for exports and repair tools. No request or routine job should need one.

use std::marker::PhantomData;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::key_attribute::{primary_key, start_key};
use crate::placeholders::Placeholders;
use crate::selection::Selection;
use crate::{
    Condition, CursorScope, Error, Index, Item, KeyPart, Page, PageRequest, Readable, Result, Schema, Table,
};

/// More segments than this would only queue for connections in one process.
const MOST_AT_ONCE: u32 = 1_000;

/// A scan of a whole table or index for `E`s. Every item is read and paid for, whatever its type.
///
/// ```
/// # use evenkeel_table::{Entity, Result, Scan, Schema, Table};
/// use futures::TryStreamExt;
/// # struct Shop;
/// # impl Schema for Shop {}
/// # #[derive(Entity)]
/// # #[entity(table = Shop, name = "customer", partition(id), sort("profile"))]
/// # struct Customer { id: String, credit: i64 }
///
/// # async fn debtors(shop: Table<Shop>) -> Result<Vec<Customer>> {
/// let in_debt = Scan::<Customer>::new().filter(Customer::CREDIT.less_than(0));
/// shop.scan_all(in_debt, 8).try_collect().await
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Scan<E> {
    index: Option<Index>,
    filter: Option<Condition>,
    /// Its number, and how many there are.
    segment: Option<(u32, u32)>,
    entity: PhantomData<fn() -> E>,
}

impl<E> Scan<E> {
    /// A scan of everything. `E` may be a [`Projection`](crate::Projection).
    pub fn new() -> Self {
        Self { index: None, filter: None, segment: None, entity: PhantomData }
    }

    /// Scans this index in place of the table. A sparse one costs only what it holds.
    pub fn index(self, index: Index) -> Self {
        Self { index: Some(index), ..self }
    }

    /// Only items that also meet this condition.
    pub fn filter(mut self, condition: Condition) -> Self {
        condition.add_to(&mut self.filter);
        self
    }

    /// Only one of `total` parts of the table, numbered from 0, so that several processes can share the scan.
    pub fn segment(self, number: u32, total: u32) -> Self {
        Self { segment: Some((number, total)), ..self }
    }

    fn scope(&self, table: &str) -> Result<CursorScope> {
        let mut identity: Vec<&dyn KeyPart> = vec![&"scan", &table];
        match &self.segment {
            Some((number, total)) if number >= total || *total > 1_000_000 => {
                return Err(Error::Invalid(format!("a scan has no segment {number} of {total}")));
            }
            Some((number, total)) => identity.extend([number as &dyn KeyPart, total]),
            None => {}
        }
        identity.extend(self.index.as_ref().map(|index| &index.name as &dyn KeyPart));
        Ok(CursorScope::new(&identity).filtered(self.filter.as_ref()))
    }
}

impl<E> Default for Scan<E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E> Clone for Scan<E> {
    fn clone(&self) -> Self {
        Self { filter: self.filter.clone(), ..*self }
    }
}

impl<S: Schema> Table<S> {
    /// Reads the table's next `limit` items in one request, and returns the visible `E`s among them.
    pub async fn scan<E: Readable<Schema = S>>(&self, page: &PageRequest) -> Result<Page<E>> {
        self.scan_page(&Scan::new(), page).await
    }

    /// As [`Table::scan`], with an index, a filter or a segment. A page may be empty and still have a cursor.
    pub async fn scan_page<E: Readable<Schema = S>>(
        &self,
        scan: &Scan<E>,
        page: &PageRequest,
    ) -> Result<Page<E>> {
        let (scope, index) = (scan.scope(&self.name)?, scan.index);
        if let Some(problem) =
            index.zip(scan.filter.as_ref()).and_then(|(it, filter)| it.cannot_filter::<S>(filter))
        {
            return Err(Error::Invalid(problem));
        }
        let keys = primary_key::<S>().chain(index.into_iter().flat_map(|index| index.keys()));
        let start = |texts: Vec<String>| start_key(keys.clone().zip(texts));
        let mut placeholders = Placeholders::default();
        let filter = scan.filter.clone().map(|filter| filter.render(&mut placeholders)).transpose()?;
        let selection = Selection::of::<E>(index)?;
        if let Some(index) = index.filter(|_| !selection.holds_type && S::TYPE_ATTRIBUTE.is_some()) {
            let problem = "does not hold the type attribute, so a scan of it cannot tell types apart";
            return Err(Error::Invalid(format!("index {} {problem}", index.name)));
        }
        let projection = selection.render(&mut placeholders);
        let (names, values) = placeholders.finish();
        let request = self
            .database
            .client
            .scan()
            .table_name(&*self.name)
            .set_index_name(index.map(|index| index.name.into()))
            .consistent_read(self.reads_consistently(index))
            .set_select(selection.select(index))
            .set_segment(scan.segment.map(|(number, _)| number.cast_signed()))
            .set_total_segments(scan.segment.map(|(_, total)| total.cast_signed()))
            .set_filter_expression(filter)
            .set_projection_expression(projection)
            .set_expression_attribute_names(names)
            .set_expression_attribute_values(values)
            .set_exclusive_start_key(scope.open(page)?.map(start).transpose()?)
            .set_limit(i32::try_from(page.limit).ok());
        let reply = self.send(request).await?;

        let seal = |last: Item| {
            let texts = keys.clone().map(|key| key.text(&last)).collect::<Result<Vec<_>>>();
            texts.map(|texts| scope.seal(&texts))
        };
        let next = reply.last_evaluated_key.filter(|key| !key.is_empty()).map(seal).transpose()?;
        let read = |item| E::read(item, selection.holds_type, &self.ambient().clock).transpose();
        let items = reply.items.into_iter().flatten().filter_map(read);
        Ok(Page { items: items.collect::<Result<_>>()?, next })
    }

    /// Scans in 1 to 1,000 segments at once, and gives the entities in no order. It holds one reply of
    /// at most 1 MB for each segment. After an error, what it gave is incomplete.
    pub fn scan_all<E: Readable<Schema = S>>(
        &self,
        scan: Scan<E>,
        segments: u32,
    ) -> BoxStream<'static, Result<E>> {
        if scan.segment.is_some() || !(1..=MOST_AT_ONCE).contains(&segments) {
            let problem = format!("scan_all takes a scan with no segment, and 1 to {MOST_AT_ONCE} segments");
            return stream::iter([Err(Error::Invalid(problem))]).boxed();
        }
        let segment = |number| {
            let start =
                (self.clone(), scan.clone().segment(number, segments), Some(PageRequest::first(usize::MAX)));
            let pages = stream::try_unfold(start, |(table, scan, request)| async move {
                let Some(request) = request else { return Ok::<_, Error>(None) };
                let Page { items, next } = table.scan_page(&scan, &request).await?;
                let request = next.map(|cursor| PageRequest::new(usize::MAX, Some(cursor)));
                Ok(Some((stream::iter(items).map(Ok), (table, scan, request))))
            });
            pages.try_flatten().boxed()
        };
        stream::select_all((0..segments).map(segment)).boxed()
    }
}
