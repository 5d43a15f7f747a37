//! What an index is like: its keys, and the attributes that it holds.

use crate::key_attribute::{KeyAttribute, primary_key};
use crate::{KeyType, Schema};

/// A secondary index. Its keys are Strings, and it projects all attributes, unless you say otherwise.
///
/// ```
/// use evenkeel_table::{Index, KeyType};
///
/// const BY_CUSTOMER: Index = Index::new("GSI2", "GSI2-PK", "GSI2-SK");
/// const BY_EMAIL: Index = Index::unsorted("by-email", "Email").including(&["Name"]).of_one_type();
/// const BY_POINTS: Index = Index::local("by-points", "Points").sort_key_type(KeyType::Number);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Index {
    pub(crate) name: &'static str,
    /// `None` for a local index, which shares the table's.
    pub(crate) partition_key: Option<KeyAttribute>,
    pub(crate) sort_key: Option<KeyAttribute>,
    included: Option<&'static [&'static str]>,
    pub(crate) has_one_type: bool,
}

impl Index {
    /// A global index with a partition key and a sort key.
    pub const fn new(name: &'static str, partition_key: &'static str, sort_key: &'static str) -> Self {
        Self { sort_key: Self::local(name, sort_key).sort_key, ..Self::unsorted(name, partition_key) }
    }

    /// A global index with no sort key.
    pub const fn unsorted(name: &'static str, partition_key: &'static str) -> Self {
        let partition_key = Some(KeyAttribute::partition(partition_key, KeyType::String));
        Self { name, partition_key, sort_key: None, included: None, has_one_type: false }
    }

    /// A local index. Reads of it are strongly consistent.
    pub const fn local(name: &'static str, sort_key: &'static str) -> Self {
        let sort_key = Some(KeyAttribute::sort(sort_key, KeyType::String));
        Self { name, partition_key: None, sort_key, included: None, has_one_type: false }
    }

    /// The same index, with a partition key of this type.
    #[must_use]
    pub const fn partition_key_type(mut self, key_type: KeyType) -> Self {
        if let Some(key) = &mut self.partition_key {
            key.key_type = key_type;
        }
        self
    }

    /// The same index, with a sort key of this type.
    #[must_use]
    pub const fn sort_key_type(mut self, key_type: KeyType) -> Self {
        if let Some(key) = &mut self.sort_key {
            key.key_type = key_type;
        }
        self
    }

    /// The same index, holding only the keys and these attributes. Read a global one through a
    /// [`Projection`](crate::Projection).
    #[must_use]
    pub const fn including(self, attributes: &'static [&'static str]) -> Self {
        Self { included: Some(attributes), ..self }
    }

    /// The same index, with your word that a query of it finds only one type of item. Without that, a global index
    /// that leaves out the table's type attribute cannot be read.
    #[must_use]
    pub const fn of_one_type(self) -> Self {
        Self { has_one_type: true, ..self }
    }

    pub(crate) const fn is_local(&self) -> bool {
        self.partition_key.is_none()
    }

    /// DynamoDB fetches from the table whatever a local index lacks.
    pub(crate) fn gives_whole_items(&self) -> bool {
        self.is_local() || self.included.is_none()
    }

    pub(crate) fn gives<S: Schema>(&self, attribute: &str) -> bool {
        let mut keys = primary_key::<S>().chain(self.partition_key).chain(self.sort_key);
        self.gives_whole_items()
            || self.included.is_some_and(|included| included.contains(&attribute))
            || keys.any(|key| key.name == attribute)
    }
}
