//! The DATA table, which holds packs until TTL removes them.

mod item;
mod select;

use evenkeel_series::day_ends;
use evenkeel_shard::Source;
use evenkeel_table::{Query, Schema, Stored, Table};
use jiff::civil::Date;
use tokio::time::Instant;

pub(crate) use self::item::{Content, Trim};
pub use self::item::{DataItem, PackItem};
pub(crate) use self::select::{members_in, select};
use crate::{GroupId, Result};

const ITEMS_PER_DELETE: usize = 1_000;

#[derive(Debug)]
pub struct DataTable;

impl Schema for DataTable {}

/// Every item of a source, by its days alone.
pub(crate) fn items_of(group: &GroupId, source: &Source) -> Query<DataItem> {
    let (first, last) = (*source.days.start(), *source.days.end());
    let query = DataItem::in_partition(group, source);
    // A time before the year 1 would not sort as text.
    let query = if first.year() > 0 { query.since(day_ends(first).0.time) } else { query };
    if last < Date::MAX { query.through(day_ends(last).1.time) } else { query }
}

/// The first days on which the source has items, in order. It skips the rest of a day once it has seen one.
pub(crate) async fn days_of(
    table: &Table<DataTable>,
    group: &GroupId,
    mut source: Source,
    most: usize,
) -> Result<Vec<Date>> {
    let (mut dates, mut limit) = (Vec::new(), 1);
    while dates.len() < most && !source.days.is_empty() {
        let (items, known) = (table.first(items_of(group, &source), limit).await?, dates.len());
        dates.extend(items.iter().map(|item| item.place().2));
        dates.dedup();
        let Some(next) = dates.last().and_then(|last| last.tomorrow().ok()).filter(|_| items.len() == limit)
        else {
            break;
        };
        (source.days, limit) = (next..=*source.days.end(), 2 * (dates.len() - known).max(1));
    }
    Ok(dates)
}

/// Returns whether it reached the end in time.
pub(crate) async fn delete_all<E: Stored>(
    table: &Table<E::Table>,
    query: Query<E>,
    deadline: Instant,
) -> Result<bool> {
    let mut reader = table.reader(query);
    while !reader.is_done() && Instant::now() < deadline {
        reader.delete(ITEMS_PER_DELETE).await?;
    }
    Ok(reader.is_done())
}
