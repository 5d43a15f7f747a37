//! Reads the items of a device's days in order, a long run of them in several queries side by side.

use evenkeel_series::Window;
use evenkeel_shard::ShardTable;
use evenkeel_table::{Order, Query, Reader, Result, Table};
use futures::future::{try_join, try_join_all};
use jiff::SignedDuration;
use jiff::civil::Date;

use crate::Device;
use crate::day::ListOrMark;

/// The days of one query, when there are several.
const DAYS_PER_QUERY: usize = 128;

pub(crate) struct DayItems<'a> {
    table: &'a Table<ShardTable>,
    device: &'a Device,
    window: Window,
    reader: Reader<ListOrMark>,
    /// A day can have two items, so only the item after them shows that it is complete.
    unfinished: Vec<ListOrMark>,
}

impl<'a> DayItems<'a> {
    pub fn new(table: &'a Table<ShardTable>, device: &'a Device, window: Window) -> Self {
        let reader = table.reader(query(device, window, Date::MIN, Date::MAX));
        Self { table, device, window, reader, unfinished: Vec::new() }
    }

    pub fn is_done(&self) -> bool {
        self.reader.is_done()
    }

    /// The items of the next whole days. It aims at `wanted` days, and may give fewer, even none.
    pub async fn fetch(&mut self, wanted: usize) -> Result<Vec<ListOrMark>> {
        let nearer = self.split_off_nearer(wanted / DAYS_PER_QUERY);
        let nearer = try_join_all(nearer.into_iter().map(|query| self.table.all(query)));
        let (nearer, rest) = try_join(nearer, self.reader.fetch(wanted.min(2 * DAYS_PER_QUERY) + 1)).await?;
        let mut items = std::mem::take(&mut self.unfinished);
        items.extend(nearer.into_iter().flatten().chain(rest.into_iter().filter_map(|row| row.entity)));
        let last = items.last().map(ListOrMark::date).filter(|_| !self.is_done());
        self.unfinished = items.extract_if(.., |item| Some(item.date()) == last).collect();
        Ok(items)
    }

    /// Splits a long read into concurrent queries. Of the next `runs` runs of `DAYS_PER_QUERY` days, counted
    /// from the unfinished day, each but the last two gets a query. `self.reader` restarts after those.
    fn split_off_nearer(&mut self, runs: usize) -> Vec<Query<ListOrMark>> {
        let Some(start) = self.unfinished.first().map(ListOrMark::date).filter(|_| runs > 2) else {
            return Vec::new();
        };
        let step = if self.window.is_descending() { -24 } else { 24 };
        let day = |number: usize| start.saturating_add(SignedDuration::from_hours(step * number as i64));
        let (beyond, end) = (day((runs - 2) * DAYS_PER_QUERY), if step < 0 { Date::MIN } else { Date::MAX });
        if beyond == end || beyond.year() < 1 || !self.window.days().contains(&beyond) {
            return Vec::new();
        }
        let between = |a: Date, b: Date| query(self.device, self.window, a.min(b), a.max(b));
        self.reader = self.table.reader(between(beyond, end));
        self.unfinished.clear();
        (0..runs - 2)
            .map(|run| between(day(run * DAYS_PER_QUERY), day((run + 1) * DAYS_PER_QUERY - 1)))
            .collect()
    }
}

/// Those of these days that are in the window, in its direction.
fn query(device: &Device, window: Window, first: Date, last: Date) -> Query<ListOrMark> {
    let order = if window.is_descending() { Order::Descending } else { Order::Ascending };
    ListOrMark::between(device, first.max(*window.days().start()), last.min(*window.days().end()))
        .order(order)
}
