//! A summary's cursor.
//!
//! A page can run out of time or budget in the middle of a bucket. Its cursor then **carries** the bucket's
//! figures so far, so that the next page can go on from there. Figures that are too large for a cursor are
//! parked in the store's manifest, and the cursor holds their id.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use evenkeel_series::{Position, Totals, Window};
use evenkeel_store::{Hex64, Result};
use evenkeel_table::{CursorScope, Error, PageRequest};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::bucket::{Bucket, Rank, Room, Share};
use crate::place::Place;
use crate::{PAGE_BYTES, Query};

/// Where a page starts, and the bucket that it starts in the middle of.
#[derive(Clone, Default)]
pub(super) struct Start {
    pub after: Option<Position>,
    pub open: Option<Bucket>,
    /// The device's revision when the open bucket's first readings were read.
    pub revision: Option<u64>,
}

impl Start {
    /// The bucket that begins at `time`, from its series `first` on.
    pub fn at(time: Timestamp, first: Option<Rank>) -> Self {
        let after = time.checked_sub(SignedDuration::from_nanos(1)).ok().map(Position::last_at);
        let open = first.map(|first| Bucket::new(time, Share { first: Some(first), end: None }));
        Self { after, open, revision: None }
    }
}

/// If a bucket is carried, `after` is the position just before that bucket. So when `carried` cannot be used,
/// as after a deletion, the next page simply reads the whole bucket again.
#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    after: Option<Place>,
    /// The start of a bucket that takes several pages, and which of its series the next one has. Version 0.2 refuses
    /// any but null here. Version 0.1 kept a bucket here in another form, and its cursor is refused.
    open: Option<(Timestamp, Share)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    carried: Option<(Timestamp, Option<Place>, Carried)>,
    /// The device's revision when the carried figures were read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    revision: Option<u64>,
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
        let place = |position: Option<Position>| {
            position.map(|position| Place::new(position, Window::new(None, None, false), None))
        };
        let Some(open) = start.open else {
            return Ok(scope.seal(&Cursor { after: place(start.after), ..Cursor::default() }));
        };
        let seal = |carried: Option<Carried>| {
            scope.seal(&Cursor {
                after: place(Start::at(open.start, None).after),
                carried: carried.map(|carried| (open.start, place(start.after), carried)),
                revision: start.revision,
                open: (open.share != Share::default()).then(|| (open.start, open.share.clone())),
            })
        };
        if start.revision.is_none() {
            return Ok(seal(None));
        }
        let bytes = open.totals().to_bytes(open.start);
        let inline = seal(Some(Carried::Inline(URL_SAFE_NO_PAD.encode(&bytes))));
        if inline.len() <= CursorScope::MAX_LENGTH {
            return Ok(inline);
        }
        let (id, pieces) = self.reader.manifest.park(&self.placement.alone(), &bytes).await?;
        Ok(seal(Some(Carried::Parked(id, pieces))))
    }

    pub(super) async fn start_of(&self, scope: &CursorScope, page: &PageRequest) -> Result<Start> {
        let (manifest, group) = (&self.reader.manifest, &self.placement.alone());
        let Cursor { after, open: share, carried, revision } = scope.open(page)?.unwrap_or_default();
        let position = |place: Option<Place>| place.map(Place::position_between_buckets);
        let afresh = match &share {
            Some((time, share)) => Start::at(*time, share.first.clone()),
            None => Start { after: position(after), ..Start::default() },
        };
        let Some((time, after, carried)) = carried else { return Ok(afresh) };
        // The figures may count readings that were deleted since.
        if revision != Some(self.placement.revision) {
            return Ok(afresh);
        }
        let bytes = match carried {
            Carried::Inline(text) => URL_SAFE_NO_PAD.decode(text).map_err(|_| Error::InvalidCursor)?,
            Carried::Parked(id, pieces) => manifest.parked(group, id, pieces).await?.unwrap_or_default(),
        };
        let Ok(totals) = Totals::from_bytes(&bytes, time) else { return Ok(afresh) };
        let mut open = Bucket::new(time, share.unwrap_or_default().1);
        let room = Room { items: page.limit.max(1), bytes: PAGE_BYTES };
        for (series, carried) in totals.iter() {
            open.change(&Rank::of(series), series, room, |figures| figures.merge(carried, &self.fields));
        }
        Ok(Start { after: position(after), open: Some(open), revision })
    }
}
