//! Opaque cursors.
//!
//! ```text
//! base64url( version: 1 byte | checksum: 8 bytes | position: JSON )
//! ```
//!
//! The checksum is the start of SHA-256 over the query's identity and the position. It catches a cursor that
//! is damaged or used on another query. A client could forge it, but would gain nothing: a cursor holds only
//! a position, and the partition to read always comes from the request.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::key_part::join;
use crate::{Condition, Error, KeyPart, PageRequest, Result};

const VERSION: u8 = 1;
const CHECKSUM_BYTES: usize = 8;

/// The identity of a query, which its cursors are tied to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CursorScope(String);

impl CursorScope {
    /// The longest cursor that is opened. An HTTP API allows 10,240 bytes for a request's head.
    pub const MAX_LENGTH: usize = 6_144;

    /// Give everything that defines the query, except its page size.
    pub fn new(identity: &[&dyn KeyPart]) -> Self {
        Self(join(identity))
    }

    pub(crate) fn filtered(self, filter: Option<&Condition>) -> Self {
        filter.map_or(self.clone(), |filter| Self::new(&[&self.0, &filter.identity()]))
    }

    /// The cursor that holds this position.
    ///
    /// # Panics
    /// If `position` has no JSON form.
    pub fn seal(&self, position: &impl Serialize) -> String {
        let position = serde_json::to_vec(position).expect("a position has a JSON form");
        URL_SAFE_NO_PAD.encode([&[VERSION][..], &self.checksum(&position), &position].concat())
    }

    /// The position in the request's cursor, if it has one.
    pub fn open<T: DeserializeOwned>(&self, request: &PageRequest) -> Result<Option<T>> {
        request.cursor.as_deref().map(|cursor| self.position(cursor).ok_or(Error::InvalidCursor)).transpose()
    }

    fn position<T: DeserializeOwned>(&self, cursor: &str) -> Option<T> {
        let bytes = (cursor.len() <= Self::MAX_LENGTH).then(|| URL_SAFE_NO_PAD.decode(cursor))?.ok()?;
        let (checksum, position) = bytes.strip_prefix(&[VERSION])?.split_at_checked(CHECKSUM_BYTES)?;
        (checksum == self.checksum(position)).then(|| serde_json::from_slice(position))?.ok()
    }

    fn checksum(&self, position: &[u8]) -> Vec<u8> {
        let scope = Sha256::digest(&self.0);
        Sha256::new().chain_update(scope).chain_update(position).finalize()[..CHECKSUM_BYTES].to_vec()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn open(scope: &str, cursor: &str) -> Option<String> {
        CursorScope::new(&[&scope]).open(&PageRequest::new(1, Some(cursor.into()))).ok().flatten()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn a_cursor_opens_only_in_its_own_scope(scope: String, other: String, position: String) {
            let cursor = CursorScope::new(&[&scope]).seal(&position);
            prop_assert_eq!(open(&scope, &cursor), Some(position));
            prop_assert_eq!(open(&other, &cursor).is_some(), other == scope);
        }

        #[test]
        fn a_damaged_cursor_is_refused(position: String, at: prop::sample::Index, with in "[A-Za-z0-9_=-]{0,2}") {
            let cursor = CursorScope::new(&[&"scope"]).seal(&position);
            let mut damaged = cursor.clone();
            let at = at.index(cursor.len());
            damaged.replace_range(at..=at, &with);
            prop_assert_eq!(open("scope", &damaged).is_some(), damaged == cursor);
        }
    }
}
