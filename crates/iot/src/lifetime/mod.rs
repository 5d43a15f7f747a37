//! Owners' lifetimes. An owner who has never set one keeps everything.

mod enforce;
mod limits;

use std::time::Duration;

use evenkeel_ambient::Cache;
use evenkeel_shard::{Policy, ShardTable};
use evenkeel_store::{Floors, later};
use evenkeel_table::jobs::{DUE, due_lane};
use evenkeel_table::{Entity, Id, Result, Table};
use jiff::Timestamp;

pub use self::enforce::Enforcer;
pub(crate) use self::limits::Inheritance;
pub use self::limits::{Lifetime, Limit, Limits, RESPITE};

const CACHED_OWNERS: u64 = 2_000;
/// By then a device that has moved is in its owner's index.
const INDEX_LAG: Duration = Duration::from_mins(10);
/// Added to the wait for other processes' caches to expire, because clocks run at slightly different speeds.
const CACHE_MARGIN: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "lifetime", partition("lifetime", owner), sort("lifetime"))]
#[entity(index(due = DUE, partition("lifetime", lane()), sort(due_at)))]
pub(crate) struct LifetimeItem {
    owner: Id,
    lifetime: Lifetime,
    /// The last device that the [`Enforcer`] has done, while it is part of the way through them.
    after: Option<Id>,
    due_at: Option<Timestamp>,
    #[entity(version)]
    version: u64,
}

/// Clones share their cache.
#[derive(Clone)]
pub struct Lifetimes {
    table: Table<ShardTable>,
    cache: Cache<Id, Lifetime>,
}

impl LifetimeItem {
    fn lane(&self) -> u8 {
        due_lane(&self.owner)
    }
}

impl Lifetimes {
    pub(crate) fn new(table: Table<ShardTable>) -> Self {
        let cache = Cache::new(CACHED_OWNERS, |_| 1, Policy::CACHE_LIFETIME, table.ambient().clock.clone());
        Self { table, cache }
    }

    pub async fn get(&self, owner: &Id) -> Result<Lifetime> {
        let read_at = self.table.now();
        let lifetime =
            self.table.get(LifetimeItem::key(owner)).await?.map(|item| item.lifetime).unwrap_or_default();
        self.cache.insert(owner.clone(), lifetime.clone(), read_at);
        Ok(lifetime)
    }

    /// Once it returns, every reader and writer keeps to the limits. That takes two seconds.
    pub async fn set(&self, owner: &Id, limits: Limits) -> Result<Lifetime> {
        let change = |stored: Option<LifetimeItem>| {
            let (now, old) = (self.table.now(), stored.map(|item| item.lifetime).unwrap_or_default());
            let lifetime = (old.limits != limits).then(|| old.changed_to(limits.clone(), now))?;
            Some(LifetimeItem { owner: owner.clone(), lifetime, after: None, due_at: Some(now), version: 0 })
        };
        let stored = self.table.modify(LifetimeItem::key(owner), change).await?;
        tokio::time::sleep(Policy::CACHE_LIFETIME + CACHE_MARGIN).await;
        Ok(stored.map(|item| item.lifetime).unwrap_or_default())
    }

    /// Has the [`Enforcer`] visit an owner who has no limits, to finish what a device's last owner began.
    pub(crate) async fn enforce_soon(&self, owner: &Id) -> Result<()> {
        let make_due = |stored: Option<LifetimeItem>| {
            let lifetime = Some(stored.map(|item| item.lifetime).unwrap_or_default())
                .filter(|it| it.limits == Limits::default())?;
            let due_at = Some(later(self.table.now(), INDEX_LAG));
            Some(LifetimeItem { owner: owner.clone(), lifetime, after: None, due_at, version: 0 })
        };
        self.table.modify(LifetimeItem::key(owner), make_due).await.map(drop)
    }

    /// The floors that hide, for a request that reaches back to `earliest`. One that stays within the last week reads nothing.
    pub async fn floors(&self, owner: &Id, earliest: Option<Timestamp>) -> Result<Floors> {
        let now = self.table.now();
        if earliest.is_some_and(|earliest| later(earliest, Floors::NEAREST) >= now) {
            return Ok(Floors::NONE);
        }
        Ok(match self.cache.get(owner) {
            Some(lifetime) => lifetime.hiding(now),
            None => self.get(owner).await?.hiding(now),
        })
    }
}
