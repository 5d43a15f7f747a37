//! The record of an erasure, and what it hides.
//!
//! An **erasure** is a user's request to delete their data. The time of the request is its **cutoff**, and it
//! **covers** all that dates from then or before: the user's likes given and received, passes, matches, own
//! blocks and shard history. A like that is given or renewed after the request has returned stays.
//!
//! Deleting can take minutes, but the data must seem gone at once. So every read for the user, and the code
//! that makes matches, first reads the erasure's record and leaves out what it covers.

use evenkeel_shard::ShardTable;
use evenkeel_table::jobs::{DUE, due_lane};
use evenkeel_table::{Entity, Fetched, Id, Result};
use jiff::Timestamp;

use crate::Dating;

#[derive(Clone, Debug, Entity)]
#[entity(table = ShardTable, name = "erasure", partition("erasure", user), sort("erasure"))]
#[entity(index(due = DUE, partition("erase", lane()), sort(due_at)))]
pub(crate) struct Erasure {
    pub user: Id,
    pub requested_at: Timestamp,
    pub due_at: Timestamp,
}

impl Erasure {
    fn lane(&self) -> u8 {
        due_lane(&self.user)
    }
}

/// The time up to which a user's data is being erased, if it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cutoff(Option<Timestamp>);

impl Cutoff {
    pub fn at(time: Timestamp) -> Self {
        Self(Some(time))
    }

    pub fn covers(self, time: Timestamp) -> bool {
        Some(time) <= self.0
    }

    /// The same rows, with the entity removed from each that the cutoff covers, so that a page skips it.
    pub fn pass_over<E>(self, rows: Vec<Fetched<E>>, time: fn(&E) -> Timestamp) -> Vec<Fetched<E>> {
        let unless_covered = |entity| (!self.covers(time(&entity))).then_some(entity);
        rows.into_iter().map(|row| row.and_then(unless_covered)).collect()
    }
}

impl Dating {
    pub(crate) async fn cutoff(&self, user: &Id) -> Result<Cutoff> {
        Ok(Cutoff(self.control.get(Erasure::key(user)).await?.map(|erasure| erasure.requested_at)))
    }

    pub(crate) async fn cutoffs(&self, user: &Id, other: &Id) -> Result<[Cutoff; 2]> {
        futures::try_join!(self.cutoff(user), self.cutoff(other)).map(Into::into)
    }

    /// The later of two users' cutoffs. It applies to a like or a match, which either user's erasure deletes.
    pub(crate) async fn later_cutoff(&self, user: &Id, other: &Id) -> Result<Cutoff> {
        self.cutoffs(user, other).await.map(|[ours, theirs]| ours.max(theirs))
    }
}
