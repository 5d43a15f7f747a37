//! Groups, and who says which exist.

use evenkeel_archive::Day;
use evenkeel_table::{Id, Result, Transaction};
use futures::future::BoxFuture;
use jiff::civil::Date;

use crate::Hex64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupId {
    pub name: Id,
    /// Random, and new each time that the name is taken. So a deleted group's data never reaches the next one.
    pub registration: Hex64,
}

/// The group that has a name now.
pub struct Registered {
    pub group: GroupId,
    /// False while it is being purged.
    pub is_live: bool,
}

/// The application's record of its groups, read consistently.
pub trait Registry: Send + Sync {
    fn find<'a>(&'a self, name: &'a Id) -> BoxFuture<'a, Result<Option<Registered>>>;

    /// Adds a write that changes the group's [revision](crate::Append::new), if the group is live.
    fn revise<'a>(&'a self, name: &'a Id, writes: Transaction) -> BoxFuture<'a, Result<Transaction>>;
}

impl GroupId {
    pub(crate) fn day(&self, date: Date) -> Day {
        Day { registration: self.registration.0, date }
    }
}
