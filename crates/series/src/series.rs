//! A **series** is one set of tags. A tag is a text that says what was measured, such as `probe=freezer`.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{AllValues, Field, Value, Values};

/// Clones are cheap. The default has no tags.
#[derive(Clone, Debug, Default)]
pub struct Series(Option<Arc<Tags>>);

#[derive(Debug)]
struct Tags {
    values: Values,
    hash: u64,
    weight: usize,
}

impl Series {
    /// Make it of texts with distinct names.
    pub fn new(tags: Values) -> Self {
        Self((!tags.0.is_empty()).then(|| {
            let hash = AllValues(&tags.0, &[]).digest().max(1);
            Arc::new(Tags { hash, weight: tags.weight(), values: tags })
        }))
    }

    /// Of names and texts in order of name. It is quick for a series that this thread has just made, as a gateway's packs
    /// and a device's days each have the same ones.
    pub(crate) fn known(tags: &[(&str, &str)]) -> Self {
        thread_local! {
            static KNOWN: RefCell<SeriesCache> = RefCell::default();
        }
        KNOWN.with_borrow_mut(|known| known.get(tags.iter().copied()))
    }

    /// The [digest](AllValues::digest) of its tags, or 0 if it has none.
    pub fn hash(&self) -> u64 {
        self.0.as_ref().map_or(0, |tags| tags.hash)
    }

    pub fn has_tags(&self) -> bool {
        self.0.is_some()
    }

    /// Each name and its text, in order of name.
    pub fn tags(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.as_slice().iter().map(|tag| (&*tag.name, tag.value.as_text().unwrap_or_default()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.as_ref()?.values.get(name)?.as_text()
    }

    /// About the bytes that its tags take in memory.
    pub fn weight(&self) -> usize {
        self.0.as_ref().map_or(0, |tags| tags.weight)
    }

    pub(crate) fn as_slice(&self) -> &[Field] {
        self.0.as_ref().map_or(&[], |tags| &tags.values.0)
    }
}

impl PartialEq for Series {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.hash() == other.hash()
    }
}

/// A map of its tags.
impl Serialize for Series {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.tags())
    }
}

impl<'de> Deserialize<'de> for Series {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::<String, String>::deserialize(deserializer).map(Self::from_iter)
    }
}

impl<Name: Into<Box<str>>, Text: Into<String>> FromIterator<(Name, Text)> for Series {
    fn from_iter<I: IntoIterator<Item = (Name, Text)>>(tags: I) -> Self {
        Self::new(tags.into_iter().map(|(name, text)| (name, Value::Text(text.into()))).collect())
    }
}

/// Which of a reading's values are tags, if it does not say: its texts without a dot in their name, provided that some
/// name has a dot, and so has that of every number and boolean. That is the **shape** of a line of line protocol.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    is_of_a_line: bool,
}

impl Shape {
    pub fn of<'a>(values: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Self {
        Self::of_names(values.into_iter().map(|(name, value)| (name, value.as_text().is_some())))
    }

    /// Each name comes with whether its value is a text.
    pub fn of_names<'a>(names: impl IntoIterator<Item = (&'a str, bool)>) -> Self {
        let mut has_a_dot = false;
        let fits = |(name, is_text): (&str, bool)| {
            let is_dotted = name.contains('.');
            has_a_dot |= is_dotted;
            is_dotted || is_text
        };
        let all_fit = names.into_iter().all(fits);
        Self { is_of_a_line: all_fit && has_a_dot }
    }

    pub fn is_tag(self, name: &str) -> bool {
        self.is_of_a_line && !name.contains('.')
    }
}

/// A tag may differ in every reading, so the cache starts afresh once its series weigh this much.
const MOST_CACHED_WEIGHT: usize = 1 << 20;

/// Lets the readings of a series share it.
#[derive(Debug, Default)]
pub struct SeriesCache {
    /// By each name and text, with a byte after it that no UTF-8 has.
    known: HashMap<Vec<u8>, Series>,
    weight: usize,
    key: Vec<u8>,
}

impl SeriesCache {
    /// The series of these names and texts, which must be in order of name.
    pub fn get<'a>(&mut self, tags: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Series {
        self.key.clear();
        for part in tags.clone().flat_map(<[_; 2]>::from) {
            self.key.extend_from_slice(part.as_bytes());
            self.key.push(0xff);
        }
        if self.key.is_empty() {
            return Series::default();
        }
        if let Some(known) = self.known.get(&self.key) {
            return known.clone();
        }
        let series = Series::from_iter(tags);
        if self.weight > MOST_CACHED_WEIGHT {
            self.known.clear();
            self.weight = 0;
        }
        self.weight += series.weight();
        self.known.insert(self.key.clone(), series.clone());
        series
    }

    /// The series, and the other values. `is_tag` is asked only about texts.
    pub fn split(&mut self, values: Values, is_tag: impl Fn(&str) -> bool) -> (Series, Values) {
        let is_tag = |field: &Field| field.value.as_text().is_some() && is_tag(&field.name);
        let tags = values.0.iter().filter(|field| is_tag(field));
        let series = self.get(tags.map(|tag| (&*tag.name, tag.value.as_text().unwrap_or_default())));
        if !series.has_tags() {
            return (series, values);
        }
        let mut fields = values.0.into_vec();
        fields.retain(|field| !is_tag(field));
        (series, Values(fields.into()))
    }

    /// As [`SeriesCache::split`], for values that state no tags.
    pub fn split_by_shape(&mut self, values: Values) -> (Series, Values) {
        let shape = Shape::of(values.iter());
        self.split(values, |name| shape.is_tag(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Value;

    #[test]
    fn the_cache_stays_small_and_right_when_every_reading_has_its_own_tag() {
        let mut cache = SeriesCache::default();
        for n in (0..30_000).chain([0]) {
            let tag = || ("id", Value::Text(n.to_string()));
            let (series, _) = cache.split([tag(), ("v", Value::Integer(1))].into_iter().collect(), |_| true);
            assert_eq!(series, Series::new([tag()].into_iter().collect()));
            assert!(cache.known.len() < 15_000);
        }
    }
}
