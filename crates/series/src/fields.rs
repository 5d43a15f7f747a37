//! The fields that a read asks for.

use std::collections::BTreeSet;

use crate::Reading;

/// Some field names. With none, it stands for all fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields(BTreeSet<String>);

impl Fields {
    pub const ALL: Self = Self(BTreeSet::new());

    /// In order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        self.is_all() || self.0.contains(name)
    }

    /// Whether the reading has one of them.
    pub fn are_in(&self, reading: &Reading) -> bool {
        self.is_all() || reading.values().iter().any(|(name, _)| self.has(name))
    }

    /// The reading with its tags, and without its other fields. That changes its position.
    pub fn narrow(&self, reading: &Reading) -> Reading {
        Reading::in_series(reading.time(), reading.series().clone(), reading.fields().only(self))
            .of_member(reading.member())
    }
}

impl<Name: Into<String>> FromIterator<Name> for Fields {
    fn from_iter<I: IntoIterator<Item = Name>>(names: I) -> Self {
        Self(names.into_iter().map(Into::into).collect())
    }
}
