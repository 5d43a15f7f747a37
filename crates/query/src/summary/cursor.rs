//! A summary's cursor.
//!
//! A page can run out of time or budget in the middle of a bucket. Its cursor then **carries** the bucket's
//! figures so far, so that the next page can go on from there. Figures that are too large for a cursor are
//! **parked** in the SHARD table for a day, and the cursor holds their id.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use evenkeel_series::{Figures, Position};
use evenkeel_shard::ShardTable;
use evenkeel_table::{CursorScope, Entity, Error, Expiry, Id, PageRequest};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::deletion::GenerationItem;
use crate::hex64::Hex64;
use crate::settings::DAY;
use crate::{Device, Iot, Result};

const PIECE_BYTES: usize = 300_000;

/// Where a page starts, and the start and the figures of the bucket that it starts in the middle of.
#[derive(Clone, Default)]
pub(super) struct Start {
    pub after: Option<Position>,
    pub open: Option<(Timestamp, Figures)>,
    /// The device's generation when the open bucket's first readings were read.
    pub generation: u32,
}

impl Start {
    pub fn at(time: Timestamp) -> Self {
        Self {
            after: time.checked_sub(SignedDuration::from_nanos(1)).ok().map(Position::last_at),
            ..Self::default()
        }
    }
}

/// If a bucket is carried, `after` is the position just before that bucket. So when `carried` cannot be used,
/// as after a deletion, the next page simply reads the whole bucket again.
#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    after: Option<Position>,
    /// Always null. Version 0.1 kept a bucket here, and its cursor must be refused, not read without that.
    open: (),
    #[serde(default, skip_serializing_if = "Option::is_none")]
    carried: Option<(Timestamp, Option<Position>, Carried)>,
    /// The device's generation when the carried figures were read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    generation: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Carried {
    Inline(String),
    /// The id of its pieces, and their number.
    Parked(Hex64, usize),
}

/// A piece of the figures that are too large for a cursor.
#[derive(Debug, Entity)]
#[entity(table = ShardTable, name = "parked", partition("device", device), sort("parked", id, number))]
pub(crate) struct ParkedItem {
    device: Id,
    id: Hex64,
    number: u16,
    data: Bytes,
    #[entity(expiry = "hide")]
    expires_at: Expiry,
}

impl Iot {
    pub(super) async fn summary_cursor(
        &self,
        device: &Device,
        scope: &CursorScope,
        start: Start,
    ) -> Result<String> {
        let Some((time, figures)) = start.open else {
            return Ok(scope.seal(&Cursor { after: start.after, ..Cursor::default() }));
        };
        let seal = |carried| {
            scope.seal(&Cursor {
                after: Start::at(time).after,
                open: (),
                carried: Some((time, start.after, carried)),
                generation: Some(start.generation),
            })
        };
        let bytes = figures.to_bytes();
        let inline = seal(Carried::Inline(URL_SAFE_NO_PAD.encode(&bytes)));
        if inline.len() <= CursorScope::MAX_LENGTH {
            return Ok(inline);
        }
        let (id, expires_at) = (Hex64(self.random_number()), Expiry::after(self.now(), DAY));
        for (data, number) in bytes.chunks(PIECE_BYTES).map(Bytes::copy_from_slice).zip(0..) {
            self.control.put(&ParkedItem { device: device.id.clone(), id, number, data, expires_at }).await?;
        }
        Ok(seal(Carried::Parked(id, bytes.len().div_ceil(PIECE_BYTES))))
    }

    pub(super) async fn summary_start(
        &self,
        device: &Device,
        scope: &CursorScope,
        page: &PageRequest,
    ) -> Result<Start> {
        let Cursor { after, open: (), carried, generation } = scope.open(page)?.unwrap_or_default();
        let afresh = Start { after, ..Start::default() };
        let Some((time, after, carried)) = carried else { return Ok(afresh) };
        // The figures may count readings that were deleted since.
        let layout = self.shards.layout(device.id.as_str()).await?;
        let current = GenerationItem::of(device, &layout)?.generation;
        if generation != Some(current) {
            return Ok(afresh);
        }
        let bytes = match carried {
            Carried::Inline(text) => URL_SAFE_NO_PAD.decode(text).map_err(|_| Error::InvalidCursor)?,
            Carried::Parked(id, count) => {
                let pieces = self.control.all(ParkedItem::query(&device.id).within(id)).await?;
                if pieces.len() != count {
                    return Ok(afresh);
                }
                pieces.into_iter().flat_map(|piece| piece.data).collect()
            }
        };
        let start = |figures| Start { after, generation: current, open: Some((time, figures)) };
        Ok(Figures::from_bytes(&bytes).map_or(afresh, start))
    }
}
