//! The cursor of a summary or a state.
//!
//! It says where the next page starts. A page can also run out of time before it has one whole row. All that it has counted
//! is then parked in the store, and the cursor holds only an id. So it shows nothing of series that its caller may not see.

use std::sync::Arc;

use evenkeel_series::{Position, leading_u64};
use evenkeel_store::{Error, Hex64, Result};
use evenkeel_table::CursorScope;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Question;
use super::fetch::time_after;
use super::rows::{Rank, Start};
use super::schedule::Frontier;
use crate::lanes::TICK;
use crate::place::Place;
use crate::{Fleet, FleetQuery, Subject};

/// Parking this much takes some seconds, and 8,000 write units.
const MOST_PARKED_BYTES: usize = 8 << 20;

/// Version 0.2 reads it too, and its own may have more. Without that, the page's first bucket is just read again.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// Just before the page's first bucket.
    after: Option<Place>,
    /// The page's first row in that bucket. Version 0.2 refuses any but null here.
    open: Option<Rank>,
    /// The id of what is parked, and the number of its pieces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parked: Option<(Hex64, usize)>,
    /// When a fleet's first page began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    began: Option<Timestamp>,
}

impl Cursor {
    pub fn start(&self, question: &Question) -> Start {
        let time = self.position().map_or(Timestamp::MIN, time_after);
        (time.max(question.range.start), self.open.clone())
    }

    /// The frontiers to start with. Only an earlier version's cursor can lie within an instant, and it is of one lane.
    pub fn frontiers(&self) -> Vec<Frontier> {
        Vec::from_iter(self.position().filter(|it| time_after(*it) == it.time).map(Frontier::after))
    }

    fn position(&self) -> Option<Position> {
        self.after.map(|after| match after {
            Place::Digest { time, digest: u64::MAX } => Position::last_at(time),
            Place::Digest { time, digest } => Position { digest, ..Position::first_at(time) },
            Place::Within { at, .. } => at,
        })
    }

    /// The time since which a list of the fleet will do. What is parked is checked against a new one.
    pub fn listed_since(&self) -> Option<Timestamp> {
        self.began.filter(|_| self.parked.is_none())
    }

    /// The cursor that follows this one.
    pub fn at(&self, query: &FleetQuery, (time, open): Start) -> Self {
        let after = time.checked_sub(TICK).ok();
        let began = matches!(query.fleet, Fleet::Of(_)).then(|| self.began.unwrap_or(query.now));
        Self { after: after.map(|time| Place::Digest { time, digest: u64::MAX }), open, parked: None, began }
    }

    /// This cursor, with `progress` parked.
    pub async fn parking(
        self,
        query: &FleetQuery<'_>,
        about: u64,
        progress: &(impl Serialize + Sync),
    ) -> Result<Self> {
        let compress = || {
            let encoder =
                postcard::to_io(&(about, progress), zstd::Encoder::new(Vec::new(), 1).ok()?).ok()?;
            encoder.finish().ok().filter(|bytes| bytes.len() <= MOST_PARKED_BYTES)
        };
        let cause = "every: time ran out within one bucket; use a shorter one, or fewer series or fields";
        let bytes = compress().ok_or_else(|| Error::Invalid(cause.into()))?;
        Ok(Self { parked: Some(query.reader.manifest.park(query.name(), &bytes).await?), ..self })
    }

    /// `None` if nothing is parked, if it has expired, or if it is about something else.
    pub async fn progress<T: DeserializeOwned>(
        &self,
        query: &FleetQuery<'_>,
        about: impl FnOnce() -> u64,
    ) -> Result<Option<T>> {
        let Some((id, pieces)) = self.parked else { return Ok(None) };
        let bytes = query.reader.manifest.parked(query.name(), id, pieces).await?;
        let bytes = bytes.and_then(|bytes| zstd::decode_all(&bytes[..]).ok()).unwrap_or_default();
        let parked = postcard::take_from_bytes::<u64>(&bytes).ok().filter(|(stated, _)| *stated == about());
        Ok(parked.and_then(|(_, rest)| postcard::from_bytes(rest).ok()))
    }
}

/// What parked figures are about: this version, the query, its page, and its devices as they are. It changes with each deletion.
pub(super) fn fingerprint(scope: &CursorScope, start: &Start, subjects: &[Arc<Subject>]) -> u64 {
    let mut hash = Sha256::new().chain_update(scope.seal(&(env!("CARGO_PKG_VERSION"), start)));
    for Subject { placement, lent } in subjects.iter().map(Arc::as_ref) {
        hash.update(
            serde_json::json!([placement.registration, placement.revision, placement.stays, lent])
                .to_string(),
        );
    }
    leading_u64(&hash.finalize())
}
