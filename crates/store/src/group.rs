//! Groups, and who says which exist.
//!
//! A device that is stored alone is a **group of one**, whose name and registration are its own. Any other group is
//! **shared**, and is named after its registration.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use evenkeel_archive::{Day, Device};
use evenkeel_series::{Member, Members};
use evenkeel_table::{FromKeyPart, Id, KeyPart, Result, Transaction};
use futures::future::BoxFuture;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::Hex64;

/// No device's id has this character.
const SHARED: char = '/';

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId {
    pub name: GroupName,
    /// Random, and new each time that the name is taken. So a deleted group's data never reaches the next one.
    pub registration: Hex64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupName(Arc<str>);

/// What a group's name stands for.
pub enum Named {
    Device(Id),
    Shared(Hex64),
}

/// The group that has a name now.
pub struct Registered {
    pub group: GroupId,
    /// False while it is being purged.
    pub is_live: bool,
    /// Every number that it has given out. `None` is that of a member that has been purged.
    pub members: BTreeMap<Member, Option<Device>>,
}

/// The application's record of its groups, read consistently.
pub trait Registry: Send + Sync {
    fn find<'a>(&'a self, name: &'a GroupName) -> BoxFuture<'a, Result<Option<Registered>>>;

    /// Adds writes that change the [revision](crate::Append::new) of the group, and that of the member's
    /// [placement](crate::Placement), where they are live.
    fn revise<'a>(
        &'a self,
        name: &'a GroupName,
        member: Member,
        writes: Transaction,
    ) -> BoxFuture<'a, Result<Transaction>>;
}

impl GroupId {
    pub fn alone(device: &Id, registration: Hex64) -> Self {
        Self { name: GroupName::of(device), registration }
    }

    pub fn shared(registration: Hex64) -> Self {
        Self { name: GroupName(format!("{SHARED}{}", String::from(registration)).into()), registration }
    }

    /// All that it can have.
    pub(crate) fn members(&self) -> Members {
        self.name.members()
    }

    pub(crate) fn day(&self, date: Date) -> Day {
        Day { registration: self.registration.0, date }
    }
}

impl GroupName {
    pub(crate) fn of(device: &Id) -> Self {
        Self(device.as_str().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `None` for a name that no group can have.
    pub fn named(&self) -> Option<Named> {
        match self.0.strip_prefix(SHARED) {
            Some(hex) => Hex64::from_part(hex).map(Named::Shared),
            None => self.0.parse().ok().map(Named::Device),
        }
    }

    pub(crate) fn members(&self) -> Members {
        if self.0.starts_with(SHARED) { Members::SHARING } else { Members::ALONE }
    }
}

impl fmt::Display for GroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.strip_prefix(SHARED) {
            Some(hex) => write!(f, "group {hex}"),
            None => f.write_str(&self.0),
        }
    }
}

impl KeyPart for GroupName {
    fn write_part(&self, out: &mut String) {
        out.push_str(&self.0);
    }
}

impl FromKeyPart for GroupName {
    fn from_part(text: &str) -> Option<Self> {
        Some(Self(text.into())).filter(|name| name.named().is_some())
    }
}
