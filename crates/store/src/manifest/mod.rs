//! The **manifest** says where a group's readings are, and which are deleted. It alone reads and writes the
//! store's items in SHARD.
//!
//! | `type` | Says |
//! |---|---|
//! | `shards`, `sources` | Which partitions of DATA may hold packs. They belong to `evenkeel_shard` |
//! | `openings` | Which days may have readings that S3 lacks |
//! | `generation`, `deleted` | Which ranges are deleted |
//! | `floors` | Which days are past each member's lifetime |
//! | `list` | Which objects and summaries hold a day |
//! | `parked` | What a cursor had no room for |

mod days;
mod floors;
mod lease;
mod list;
mod openings;
mod parked;
mod summaries;
mod tombstones;

use std::sync::Arc;
use std::time::Duration;

use evenkeel_ambient::Ambient;
use evenkeel_series::Tombstones;
use evenkeel_shard::{Family, Layout, ShardTable, Shards};
use evenkeel_table::jobs::work_through;
use evenkeel_table::{Backoff, Entity, Table};
use jiff::Timestamp;
use tokio::time::Instant;

pub(crate) use self::days::StoredDay;
pub(crate) use self::floors::FloorsItem;
pub(crate) use self::lease::Lease;
pub(crate) use self::list::{Compaction, DayList, Purpose, Seal, name_of, parse_all};
pub(crate) use self::openings::{Opening, Openings, Term};
pub(crate) use self::parked::ParkedItem;
pub(crate) use self::tombstones::{DeletedItem, GenerationItem, History, Pending};
use crate::old_formats::{DayItem, Marks};
use crate::{GroupId, GroupName, Hex64, Registry, Result, Settings, later};

/// Its name starts the partition key of every item here.
const GROUPS: Family = Family::of_table_keys("device").with_classes();

#[derive(Clone)]
pub struct Manifest {
    table: Table<ShardTable>,
    settings: Settings,
    /// The groups' shard counts, keyed by their names.
    pub shards: Shards,
    pub(crate) registry: Arc<dyn Registry>,
    pub(crate) marks: Marks,
}

/// The part of a group's manifest that every read and write needs. One query gives all of it.
pub(crate) struct Head {
    pub layout: Arc<Layout>,
    pub openings: Openings,
    /// One for each registration of the name that has left one.
    generations: Vec<GenerationItem>,
}

/// What can be due for the compactor.
#[derive(Entity)]
#[expect(clippy::large_enum_variant, reason = "only a few hundred are held at a time")]
pub(crate) enum Work {
    OpenDays(Openings),
    List(DayList),
    Mark(DayItem),
    Tombstones(GenerationItem),
    Floors(FloorsItem),
}

impl Head {
    fn of(name: &GroupName, layout: Arc<Layout>) -> Result<Self> {
        let openings = layout.neighbours()?.pop().unwrap_or_else(|| Openings::none(name));
        Ok(Self { openings, generations: layout.neighbours()?, layout })
    }

    /// The group's generation, and the tombstones whose readings may still be stored.
    pub fn generation(&self, group: &GroupId) -> (u32, &[Pending]) {
        let own = self.generations.iter().find(|it| it.registration == group.registration);
        own.map_or((0, &[]), |own| (own.generation, &own.pending))
    }

    /// What readers must leave out.
    pub fn tombstones(&self, group: &GroupId) -> Tombstones {
        self.generation(group).1.iter().map(|pending| pending.0).collect()
    }
}

impl Work {
    /// The group's name, and the registration, if the work is of only one.
    pub fn group(&self) -> (&GroupName, Option<Hex64>) {
        match self {
            Self::OpenDays(it) => (&it.group, None),
            Self::List(it) => (&it.group, Some(it.registration)),
            Self::Mark(it) => (&it.group, Some(it.registration)),
            Self::Tombstones(it) => (&it.group, Some(it.registration)),
            Self::Floors(it) => (&it.group, Some(it.registration)),
        }
    }
}

impl Manifest {
    pub(crate) fn new(table: Table<ShardTable>, registry: Arc<dyn Registry>, settings: Settings) -> Self {
        let shards = Shards::new(table.clone(), GROUPS, settings.policy);
        Self { marks: Marks(table.clone()), table, settings, shards, registry }
    }

    pub(crate) async fn head(&self, name: &GroupName) -> Result<Head> {
        Head::of(name, self.shards.layout(name.as_str()).await?)
    }

    /// A copy up to two seconds old. Only writers may use it.
    pub(crate) async fn recent_head(&self, name: &GroupName) -> Result<Head> {
        Head::of(name, self.shards.recent_layout(name.as_str()).await?)
    }

    /// For writers: the heads of many groups, read in batches.
    pub(crate) async fn heads(&self, groups: &[&GroupId]) -> Result<Vec<Head>> {
        let names = Vec::from_iter(groups.iter().map(|group| group.name.as_str()));
        let (layouts, openings, generations) = futures::try_join!(
            self.shards.layouts(&names),
            self.table.get_all(Vec::from_iter(groups.iter().map(|it| Openings::key(&it.name)))),
            self.table.get_all(Vec::from_iter(
                groups.iter().map(|it| GenerationItem::key(&it.name, it.registration))
            )),
        )?;
        let heads = groups.iter().zip(layouts).zip(openings).zip(generations);
        let heads = heads.map(|(((group, layout), openings), generation)| Head {
            layout: layout.into(),
            openings: openings.unwrap_or_else(|| Openings::none(&group.name)),
            generations: Vec::from_iter(generation),
        });
        Ok(heads.collect())
    }

    pub(crate) async fn is_live(&self, group: &GroupId) -> Result<bool> {
        Ok(self.registry.find(&group.name).await?.is_some_and(|found| found.is_live && found.group == *group))
    }

    /// Runs `job` on what is due, until none is left or `deadline` passes.
    pub(crate) async fn each_due<Job: Future<Output = Result<()>>>(
        &self,
        at_once: usize,
        deadline: Instant,
        job: impl Fn(Work) -> Job,
    ) -> Result<usize> {
        work_through(&self.table, |lane| Openings::due(lane).collection(), at_once, deadline, job).await
    }

    /// Deletes what is left of a group once its days are gone.
    pub(crate) async fn erase(&self, group: &GroupId) -> Result<()> {
        self.table.delete(Openings::key(&group.name)).await?;
        self.erase_tombstones(group).await?;
        self.erase_floors(group).await?;
        Ok(self.shards.erase(group.name.as_str()).await?)
    }

    pub(crate) fn ambient(&self) -> &Ambient {
        self.table.ambient()
    }

    pub(crate) fn count(&self, metric: &'static str, amount: usize) {
        self.ambient().metrics.count(metric, amount);
    }

    pub(crate) fn backoff(&self) -> Backoff {
        self.table.backoff()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.table.now()
    }

    pub(crate) fn grace(&self) -> Duration {
        self.settings.grace
    }

    /// When all that is running now will have ended.
    pub(crate) fn grace_ends(&self) -> Timestamp {
        later(self.now(), self.settings.grace)
    }
}
