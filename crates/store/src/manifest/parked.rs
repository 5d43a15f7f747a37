//! Bytes that are too many for a cursor are **parked** for a day, and the cursor holds their id.

use bytes::Bytes;
use evenkeel_shard::ShardTable;
use evenkeel_table::{Entity, Expiry, Id};
use tokio::time::Instant;

use super::Manifest;
use crate::data::delete_all;
use crate::settings::DAY;
use crate::{GroupId, GroupName, Hex64, Result};

const PIECE_BYTES: usize = 300_000;

#[derive(Debug, Entity)]
#[entity(table = ShardTable, name = "parked", partition("device", group), sort("parked", id, number))]
pub(crate) struct ParkedItem {
    group: GroupName,
    id: Hex64,
    number: u16,
    data: Bytes,
    #[entity(expiry = "hide")]
    expires_at: Expiry,
}

impl Manifest {
    /// Returns their id, and the number of their pieces. `name` is the device or the user that they are about.
    pub async fn park(&self, name: &Id, bytes: &[u8]) -> Result<(Hex64, usize)> {
        let (id, expires_at) = (Hex64(self.ambient().random.number()), Expiry::after(self.now(), DAY));
        for (data, number) in bytes.chunks(PIECE_BYTES).map(Bytes::copy_from_slice).zip(0..) {
            self.table.put(&ParkedItem { group: GroupName::of(name), id, number, data, expires_at }).await?;
        }
        Ok((id, bytes.len().div_ceil(PIECE_BYTES)))
    }

    /// `None` once they have expired.
    pub async fn parked(&self, name: &Id, id: Hex64, pieces: usize) -> Result<Option<Vec<u8>>> {
        let found = self.table.all(ParkedItem::query(GroupName::of(name)).within(id)).await?;
        Ok((found.len() == pieces).then(|| found.into_iter().flat_map(|piece| piece.data).collect()))
    }

    /// Returns whether it reached the end in time.
    pub(crate) async fn delete_parked(&self, group: &GroupId, deadline: Instant) -> Result<bool> {
        delete_all(&self.table, ParkedItem::query(&group.name), deadline).await
    }
}
