//! Holds a model against a live table, and only reads.

mod differences;
mod items;
mod pace;
mod report;

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use futures::future::BoxFuture;
use tokio::time::Instant;

use self::pace::Pace;
pub use self::report::{Finding, FindingKind, Report};
use super::live::LiveTable;
use crate::key::describe;
use crate::{Error, Item, Model, Result, Schema, Table, item_size};

/// A scan reads one partition after another, so a sample is of many segments, with about this many items of each.
const ITEMS_PER_SEGMENT: usize = 10;
const SEGMENTS: RangeInclusive<usize> = 32..=1_000;

/// A check that has not run yet. Awaiting it gives the [`Report`].
#[must_use = "a check does nothing until it is awaited"]
pub struct Check<S> {
    model: Model<S>,
    table: Table<S>,
    most_items: usize,
    units_per_second: u32,
}

impl<S: Schema> Model<S> {
    /// Compares the table's keys, indexes and TTL with the model's, and tries the model on a sample of its items.
    ///
    /// It needs the permissions `DescribeTable`, `DescribeTimeToLive` and `Scan`, and writes nothing.
    pub fn check(&self, table: &Table<S>) -> Check<S> {
        Check { model: self.clone(), table: table.clone(), most_items: 10_000, units_per_second: 100 }
    }
}

impl<S: Schema> Check<S> {
    /// Reads at most this many items, in place of 10,000. `usize::MAX` reads the whole table.
    pub fn sample(self, most_items: usize) -> Self {
        Self { most_items, ..self }
    }

    /// Spends at most this many read units a second on average, in place of 100. A unit is 8 KB.
    pub fn rate(self, units_per_second: u32) -> Self {
        Self { units_per_second, ..self }
    }

    async fn run(self) -> Result<Report> {
        if self.units_per_second == 0 {
            return Err(Error::Invalid("a check needs at least 1 read unit a second".into()));
        }
        let (declared, live) = (self.model.definition()?, LiveTable::read(&self.table).await?);
        let mut report = Report::new(self.table.name(), self.model.entities(), self.units_per_second);
        for (kind, message) in differences::between(&declared, &live) {
            report.note(kind, message, None);
        }
        for message in self.model.entities.iter().flat_map(|it| differences::unreadable_indexes::<S>(it)) {
            report.note(FindingKind::Index, message, None);
        }
        // Under other keys, every item would only fail for that same reason.
        if declared.primary == live.definition.primary {
            self.read_sample(&live, &mut report).await?;
        }
        Ok(report.sorted())
    }

    async fn read_sample(&self, table: &LiveTable, report: &mut Report) -> Result<()> {
        let wanted = self.most_items.min(table.item_count) / ITEMS_PER_SEGMENT;
        let total = i32::try_from(wanted.clamp(*SEGMENTS.start(), *SEGMENTS.end())).unwrap_or(1);
        let mut segments = VecDeque::from_iter((0..total).map(|number| (number, None::<Item>)));
        let (mut pace, start) = (Pace::new(self.units_per_second), Instant::now());
        while report.sampled < self.most_items
            && let Some((number, after)) = segments.pop_front()
        {
            let share = (self.most_items - report.sampled).div_ceil(segments.len() + 1);
            let request = self.table.database.client.scan().table_name(self.table.name());
            let request = request.segment(number).total_segments(total).set_exclusive_start_key(after);
            let limit = i32::try_from(share.min(pace.items_per_request())).unwrap_or(i32::MAX);
            let reply = self.table.send(request.limit(limit)).await?;

            pace.spend(reply.items().len(), reply.items().iter().map(item_size).sum());
            tokio::time::sleep_until(start + pace.time_spent()).await;
            for item in reply.items() {
                report.add(items::examine::<S>(&self.model.entities, &table.definition, item), || {
                    describe::<S>(item)
                });
            }
            segments.extend(
                reply.last_evaluated_key.filter(|key| !key.is_empty()).map(|key| (number, Some(key))),
            );
        }
        report.end_sample(segments.is_empty(), pace.units());
        Ok(())
    }
}

impl<S: Schema> IntoFuture for Check<S> {
    type Output = Result<Report>;
    type IntoFuture = BoxFuture<'static, Result<Report>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
