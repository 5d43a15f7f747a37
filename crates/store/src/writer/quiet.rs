//! Stores the packs of many quiet groups, in batches that they share.
//!
//! Before it stores a pack, a writer must know that the day is open, and that readers will look in the pack's
//! partition. It can cache what the manifest says of that for a long time, because an opening states when it
//! ends, and readers never stop looking at shard 0. The generation is cached by the group's revision, which every
//! deletion changes. So a request usually reads nothing from the manifest.

use std::sync::Arc;
use std::time::Duration;

use evenkeel_ambient::Cache;
use evenkeel_shard::FirstShard;
use evenkeel_table::Table;
use futures::{StreamExt, TryFutureExt, stream};
use tokio::time::Instant;

use super::{Append, Arrival, CONCURRENT_GROUPS};
use crate::manifest::Openings;
use crate::{DataTable, Hex64, Manifest, PackItem, Result, Settings};

const CACHED_GROUPS: u64 = 40_000;
/// A group that stays quiet follows a shard count that was set by hand after this long, at the latest.
const CACHE_LIFETIME: Duration = Duration::from_secs(3_600);

#[derive(Clone)]
pub(super) struct QuietWriter {
    manifest: Manifest,
    data: Table<DataTable>,
    settings: Settings,
    /// By registration. `None` is a group that has several shards.
    heads: Cache<Hex64, Option<Arc<CachedHead>>>,
    /// By registration and revision.
    generations: Cache<(Hex64, u64), u32>,
}

struct CachedHead {
    shard: FirstShard,
    openings: Openings,
}

/// An append, and its packs as items.
type Prepared = (Append, Vec<PackItem>);

impl CachedHead {
    fn admits(&self, (append, items): &Prepared, arrival: Arrival) -> bool {
        self.shard.covers(items) && self.openings.closed_to(&append.packs, arrival.by).is_empty()
    }
}

impl QuietWriter {
    pub fn new(manifest: Manifest, data: Table<DataTable>, settings: Settings) -> Self {
        let clock = &data.ambient().clock;
        let heads = Cache::new(CACHED_GROUPS, |_| 1, CACHE_LIFETIME, clock.clone());
        let generations = Cache::new(CACHED_GROUPS, |_| 1, CACHE_LIFETIME, clock.clone());
        Self { manifest, data, settings, heads, generations }
    }

    /// Makes one attempt for each group, and returns those that it did not store.
    pub async fn append(&self, appends: Vec<Append>, deadline: Instant) -> Result<Vec<Append>> {
        if appends.is_empty() {
            return Ok(appends);
        }
        let (arrival, generations) =
            (Arrival::new(self.manifest.now(), deadline), self.generations(&appends).await?);
        let (mut admitted, mut unknown, mut left) = (Vec::new(), Vec::new(), Vec::new());
        for (append, generation) in appends.into_iter().zip(generations) {
            let items = append.items(generation, arrival, &self.settings);
            let prepared = (append, items);
            match self.heads.get(&prepared.0.group.registration) {
                Some(Some(head)) if head.admits(&prepared, arrival) => admitted.push((prepared, head)),
                Some(None) => left.push(prepared.0),
                _ => unknown.push(prepared),
            }
        }
        for (prepared, head) in self.load_heads(unknown, arrival, deadline).await? {
            match head {
                Some(head) => admitted.push((prepared, head)),
                None => left.push(prepared.0),
            }
        }

        let rows = Vec::from_iter(admitted.iter().map(|((_, items), head)| (&head.shard, &items[..])));
        let offered = self.manifest.shards.offer_many(&self.data, &rows, deadline).await?;
        for (((append, _), _), offered) in admitted.into_iter().zip(offered) {
            if offered.may_be_wider {
                self.heads.forget(&append.group.registration);
            }
            left.extend((!offered.is_stored).then_some(append));
        }
        Ok(left)
    }

    /// Each group's generation, which is read only if its revision has changed since the last time.
    async fn generations(&self, appends: &[Append]) -> Result<Vec<u32>> {
        let (key, read_at) = (|it: &Append| (it.group.registration, it.revision), self.manifest.now());
        let cached = Vec::from_iter(appends.iter().map(|it| (it, self.generations.get(&key(it)))));
        let missing =
            Vec::from_iter(cached.iter().filter(|(_, known)| known.is_none()).map(|(it, _)| &it.group));
        let mut found = self.manifest.generations_of(&missing).await?.into_iter();
        let mut read = |append| {
            let generation = found.next().unwrap_or(0);
            self.generations.insert(key(append), generation, read_at);
            generation
        };
        Ok(cached.into_iter().map(|(append, known)| known.unwrap_or_else(|| read(append))).collect())
    }

    /// Reads the groups' heads in batches, and widens them to admit the packs. `None` means that the group must be
    /// stored on its own.
    async fn load_heads(
        &self,
        all: Vec<Prepared>,
        arrival: Arrival,
        deadline: Instant,
    ) -> Result<Vec<(Prepared, Option<Arc<CachedHead>>)>> {
        let names = Vec::from_iter(all.iter().map(|(append, _)| &append.group.name));
        let keys = Vec::from_iter(names.iter().map(|name| name.as_str()));
        let shards = self.manifest.shards.first_shards(&keys).err_into();
        let (shards, openings) = futures::try_join!(shards, self.manifest.openings_of(&names))?;
        let load = |((prepared, shard), openings): ((Prepared, Option<FirstShard>), Openings)| async move {
            let registration = prepared.0.group.registration;
            let Some(shard) = shard else {
                self.heads.insert(registration, None, self.manifest.now());
                return (prepared, None);
            };
            // The error is dropped: the group is then stored on its own, which retries and reports failures.
            let head =
                self.widen(CachedHead { shard, openings }, &prepared, arrival, deadline).await.map(Arc::new);
            head.iter().for_each(|it| self.heads.insert(registration, Some(it.clone()), self.manifest.now()));
            (prepared, head)
        };
        let jobs = stream::iter(all.into_iter().zip(shards).zip(openings)).map(load);
        Ok(jobs.buffer_unordered(CONCURRENT_GROUPS).collect().await)
    }

    /// One attempt to open the packs' days and register their sources.
    async fn widen(
        &self,
        stored: CachedHead,
        (append, items): &Prepared,
        arrival: Arrival,
        deadline: Instant,
    ) -> Option<CachedHead> {
        let CachedHead { shard, mut openings } = Some(stored).filter(|_| Instant::now() < deadline)?;
        let closed = openings.closed_to(&append.packs, arrival.by);
        if !closed.is_empty() {
            openings = self.manifest.open_once(openings, &closed, arrival.by).await.ok()?;
        }
        Some(CachedHead { shard: self.manifest.shards.cover(shard, items).await.ok()?, openings })
    }
}
