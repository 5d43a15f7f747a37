//! Which series a question is about, and which of them it keeps apart.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_series::Series;

/// The name of the tag that is always the device's id.
const DEVICE: &str = "device";

/// The tags that a device lends to all of its series.
#[derive(Clone, Debug, Default)]
pub struct LentTags {
    /// Its owner's. They hide a reading's tag of the same name.
    pub set: BTreeMap<String, String>,
    /// Those that named it in line protocol. A reading's tag of the same name hides them.
    pub naming: BTreeMap<String, String>,
}

/// The default is every series, each apart.
#[derive(Clone, Debug, Default)]
pub struct TagChoice {
    /// A series must have one of each name's texts. A tag that it lacks counts as empty.
    pub wanted: BTreeMap<String, BTreeSet<String>>,
    /// If given, series that agree in these tags are summarised together.
    pub by: Option<BTreeSet<String>>,
    pub lent: LentTags,
}

impl TagChoice {
    /// Whether it names no tag, so that the device's own do not matter.
    pub fn names_none(&self) -> bool {
        self.names().next().is_none()
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.wanted.keys().chain(self.by.iter().flatten())
    }

    fn text_of<'a>(&'a self, name: &str, device: &'a str, series: &'a Series) -> Option<&'a str> {
        let lent = |tags: &'a BTreeMap<String, String>, name| tags.get(name).map(String::as_str);
        let own_name = if is_like_device(name) { name.strip_prefix('_') } else { Some(name) };
        let Some(own_name) = own_name else { return Some(device) };
        lent(&self.lent.set, name).or(series.get(own_name)).or(lent(&self.lent.naming, own_name))
    }

    pub(crate) fn admits(&self, device: &str, series: &Series) -> bool {
        self.wanted
            .iter()
            .all(|(name, texts)| texts.contains(self.text_of(name, device, series).unwrap_or_default()))
    }

    /// The tags that a summary shows the series under.
    pub(crate) fn shown(&self, device: &str, series: &Series) -> Series {
        let renamed = |name: &str| if is_like_device(name) { format!("_{name}") } else { name.into() };
        match &self.by {
            Some(by) => by
                .iter()
                .filter_map(|name| Some((name.as_str(), self.text_of(name, device, series)?)))
                .collect(),
            None if !series.tags().any(|(name, _)| is_like_device(name)) => series.clone(),
            None => series.tags().map(|(name, text)| (renamed(name), text)).collect(),
        }
    }

    /// What a cursor is tied to. It includes what the device lends, so that no bucket is made under two meanings.
    pub(crate) fn identity(&self) -> Option<String> {
        let lent = |name: &String| [&self.lent.set, &self.lent.naming].map(|tags| tags.get(name));
        let identity =
            || serde_json::json!([self.wanted, self.by, Vec::from_iter(self.names().map(lent))]).to_string();
        (!self.wanted.is_empty() || self.by.is_some()).then(identity)
    }
}

/// A reading's own `device` goes by `_device`. So that no two names become one, its `_device` goes by `__device`.
fn is_like_device(name: &str) -> bool {
    name.trim_start_matches('_') == DEVICE
}
