//! Brings what earlier releases stored up to date.

use std::collections::BTreeSet;

use evenkeel_series::{Figures, Rollup, Tombstones, Window, utc_day};
use evenkeel_shard::ShardTable;
use evenkeel_table::{Entity, Stored, Table};
use futures::{Stream, StreamExt, TryStreamExt};
use jiff::civil::Date;
use tokio::time::Instant;

use super::DayItem;
use crate::maintenance::Run;
use crate::manifest::{DayList, DeletedItem, GenerationItem, Openings, parse_all};
use crate::settings::DAY;
use crate::{Compactor, DaySnapshot, Error, GroupId, Result, Scan, Snapshot};

const CONCURRENT_ITEMS: usize = 32;
/// How much of each day is in memory at a time.
const READINGS_PER_CHUNK: usize = 10_000;
const CHUNK_WEIGHT: usize = 4 << 20;

pub struct Upgrader {
    pub(crate) table: Table<ShardTable>,
    pub(crate) compactor: Compactor,
}

/// What an upgrade did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Upgraded {
    pub groups: usize,
    /// How many days it sealed, or worked out the totals of.
    pub days: usize,
    /// The damaged items and objects that it had to pass over, and the days that it could not seal yet.
    pub problems: BTreeSet<String>,
}

#[derive(Entity)]
#[expect(clippy::large_enum_variant, reason = "only one page is held at a time")]
enum OldItem {
    Openings(Openings),
    Generation(GenerationItem),
    Deleted(DeletedItem),
    List(DayList),
    Mark(DayItem),
}

enum Upgrade {
    Group,
    Day,
    Other,
}

impl Upgrader {
    /// It scans the SHARD table, and is safe to repeat, and beside live traffic. `upgrade_own` is given
    /// each of the application's own items, and returns the live group that the item stands for, if any.
    pub async fn run<Own: Stored<Table = ShardTable>, Job: Future<Output = Result<Option<GroupId>>>>(
        &self,
        upgrade_own: impl Fn(Own) -> Job,
    ) -> Result<Upgraded> {
        let run = &Run::until(Instant::now() + 365 * DAY);
        let own = self.items().map_ok(|item| Box::pin(self.upgrade_group(upgrade_own(item))));
        let stored = self.items().map_ok(|item| Box::pin(self.upgrade_item(run, item)));
        let own = own.map(|job| async { job?.await }).buffer_unordered(CONCURRENT_ITEMS);
        let mut outcomes =
            own.chain(stored.map(|job| async { job?.await }).buffer_unordered(CONCURRENT_ITEMS));
        let mut done = Upgraded::default();
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok(Upgrade::Group) => done.groups += 1,
                Ok(Upgrade::Day) => done.days += 1,
                Ok(Upgrade::Other) => {}
                Err(error) if error.is_damage() || matches!(error, Error::Busy(_)) => {
                    _ = done.problems.insert(error.to_string())
                }
                Err(error) => return Err(error),
            }
        }
        Ok(done)
    }

    /// One that is damaged is an error of its own, and does not end the scan.
    fn items<E: Stored<Table = ShardTable>>(&self) -> impl Stream<Item = Result<E>> + Unpin {
        self.table
            .scan_all(evenkeel_table::Scan::<evenkeel_table::Result<E>>::new(), 1)
            .map(|item| Ok(item??))
    }

    async fn upgrade_group(&self, group: impl Future<Output = Result<Option<GroupId>>>) -> Result<Upgrade> {
        let Some(GroupId { name, .. }) = group.await? else { return Ok(Upgrade::Other) };
        if self.compactor.manifest.head(&name).await?.openings.version == 0 {
            let now = self.compactor.manifest.now();
            self.compactor.manifest.open_days(&name, &[Date::MIN..=utc_day(now)], now).await?;
        }
        self.compactor.manifest.shards.add_checksums(name.as_str()).await?;
        Ok(Upgrade::Group)
    }

    async fn upgrade_item(&self, run: &Run, item: OldItem) -> Result<Upgrade> {
        match item {
            OldItem::List(list) if list.totals.is_some() && list.intact_totals().is_none() => {
                return self.renew_totals(list).await;
            }
            OldItem::Mark(mark) => {
                let problem = format!(
                    "{} was being archived on {}; run this again in 15 minutes",
                    mark.group, mark.date
                );
                return self
                    .compactor
                    .migrate(run, mark)
                    .await?
                    .then_some(Upgrade::Day)
                    .ok_or(Error::Busy(problem));
            }
            OldItem::Openings(item) => self.add_checksum(item).await?,
            OldItem::Generation(item) => self.add_checksum(item).await?,
            OldItem::Deleted(item) => self.add_checksum(item).await?,
            OldItem::List(item) => self.add_checksum(item).await?,
        }
        Ok(Upgrade::Other)
    }

    pub async fn add_checksum<E: Entity<Table = ShardTable> + Clone>(&self, item: E) -> Result<()> {
        Ok(self.table.patch(item.primary_key(), |stored| stored).await.map(drop)?)
    }

    /// The stored totals may be damaged, so they are worked out again from the objects, which have checksums.
    async fn renew_totals(&self, list: DayList) -> Result<Upgrade> {
        let group = GroupId { name: list.group.clone(), registration: list.registration };
        if !self.compactor.manifest.is_live(&group).await? {
            return Ok(Upgrade::Other);
        }
        let day = DaySnapshot::of_objects(list.date, parse_all(list.day(), list.sealed_objects())?);
        let totals = match self.totals_of(&group, &day).await {
            // The compactor has sealed the day again since the scan, and so has written new totals.
            Err(error) if error.is_gone() => return Ok(Upgrade::Other),
            totals => Some(totals?.to_bytes().into()),
        };
        let renew = |stored: Option<DayList>| {
            let stored = stored.filter(|stored| stored.sealed_objects() == list.sealed_objects())?;
            Some(DayList { totals: totals.clone(), ..stored })
        };
        self.compactor.manifest.change_list(&group, list.date, renew).await.map(|_| Upgrade::Day)
    }

    async fn totals_of(&self, group: &GroupId, day: &DaySnapshot) -> Result<Figures> {
        if let Some(rollup) = self.compactor.reader.quarters(group, day).await? {
            return Ok(rollup.totals());
        }
        let (snapshot, mut rollup) =
            (Snapshot::of_objects(group, 0, Tombstones::default()), Rollup::default());
        let mut scan = Scan {
            weight: CHUNK_WEIGHT,
            ..Scan::new(Window::new(None, None, false), None, READINGS_PER_CHUNK)
        };
        loop {
            let chunk = self.compactor.reader.scan(&snapshot, &[day], scan).await?;
            rollup.add(&chunk.readings);
            let Some(end) = chunk.end else { return Ok(rollup.totals()) };
            scan.after = Some(end);
        }
    }
}
