//! Deletes all of a group, or of one member, from both tiers.
//!
//! A writer or archiver that found the group live just before its deletion may still add data. So the caller purges
//! it again after the grace period. Purging saves no progress: it deletes whatever it finds, and can stop anywhere.

use evenkeel_archive::Archive;
use evenkeel_table::Table;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use jiff::civil::Date;
use tokio::time::Instant;

use crate::data::delete_all;
use crate::{DataItem, DataTable, GroupId, Manifest, Membership, Result};

const CONCURRENT_PARTITIONS: usize = 4;

#[derive(Clone)]
pub struct Purger {
    pub(crate) manifest: Manifest,
    pub(crate) data: Table<DataTable>,
    pub(crate) archive: Archive,
}

impl Purger {
    /// Returns whether it reached the end in time. Only the last pass deletes the manifest, and the group's name
    /// must stay taken until that has ended.
    pub async fn purge(&self, group: &GroupId, is_last_pass: bool, deadline: Instant) -> Result<bool> {
        let mut sources = self.manifest.shards.sources(group.name.as_str(), Date::MIN..=Date::MAX).await?;
        sources.dedup_by_key(|source| (source.shard, source.class));
        let empty = |source| delete_all(&self.data, DataItem::in_partition(group, source), deadline);
        let deletes = Vec::from_iter(sources.iter().map(empty));
        let finished: Vec<_> =
            stream::iter(deletes).buffer_unordered(CONCURRENT_PARTITIONS).try_collect().await?;
        if finished.contains(&false) {
            return Ok(false);
        }
        for date in self.manifest.dates(group).await? {
            match is_last_pass {
                _ if Instant::now() >= deadline => return Ok(false),
                true => purge_day(&self.manifest, &self.archive, group, date).await?,
                // Keep the day's list for now. The archiver or the compactor may still add an object, and
                // the last pass finds objects only through it.
                false => self.archive.delete_day(group.day(date)).await?,
            }
        }
        let finished = self.manifest.delete_parked(group, deadline).await?;
        if finished && is_last_pass {
            self.manifest.erase(group).await?;
        }
        Ok(finished)
    }

    /// Has the compactor remove all readings of a member that has had no writer for a grace period.
    pub async fn purge_member(&self, membership: &Membership) -> Result<()> {
        self.manifest.add_tombstone(membership, Timestamp::MIN, Timestamp::MAX).await
    }
}

/// The list goes last, as it is the only pointer to the rest.
pub(super) async fn purge_day(
    manifest: &Manifest,
    archive: &Archive,
    group: &GroupId,
    date: Date,
) -> Result<()> {
    archive.delete_day(group.day(date)).await?;
    manifest.delete_day(group, date).await
}
