//! A summary's cursor.
//!
//! A page can run out of time or budget in the middle of a bucket. Its cursor then **carries** the bucket's
//! figures so far, so that the next page can go on from there. Figures that are too large for a cursor are
//! parked in the store's manifest, and the cursor holds their id.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use evenkeel_series::{Figures, Position};
use evenkeel_store::{Hex64, Result};
use evenkeel_table::{CursorScope, Error, PageRequest};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Query;

/// Where a page starts, and the start and the figures of the bucket that it starts in the middle of.
#[derive(Clone, Default)]
pub(super) struct Start {
    pub after: Option<Position>,
    pub open: Option<(Timestamp, Figures)>,
    /// The group's generation when the open bucket's first readings were read.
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
    /// The group's generation when the carried figures were read.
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

impl Query<'_> {
    pub(super) async fn cursor_at(&self, start: Start, scope: &CursorScope) -> Result<String> {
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
        let (id, pieces) = self.reader.manifest.park(&self.group, &bytes).await?;
        Ok(seal(Carried::Parked(id, pieces)))
    }

    pub(super) async fn start_of(&self, scope: &CursorScope, page: &PageRequest) -> Result<Start> {
        let (manifest, group) = (&self.reader.manifest, &self.group);
        let Cursor { after, open: (), carried, generation } = scope.open(page)?.unwrap_or_default();
        let afresh = Start { after, ..Start::default() };
        let Some((time, after, carried)) = carried else { return Ok(afresh) };
        // The figures may count readings that were deleted since.
        let current = manifest.generation(group).await?;
        if generation != Some(current) {
            return Ok(afresh);
        }
        let bytes = match carried {
            Carried::Inline(text) => URL_SAFE_NO_PAD.decode(text).map_err(|_| Error::InvalidCursor)?,
            Carried::Parked(id, pieces) => match manifest.parked(group, id, pieces).await? {
                Some(bytes) => bytes,
                None => return Ok(afresh),
            },
        };
        let start = |figures| Start { after, generation: current, open: Some((time, figures)) };
        Ok(Figures::from_bytes(&bytes).map_or(afresh, start))
    }
}
