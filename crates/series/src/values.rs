//! A reading's values, in the one form that equal values share.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::{Fields, Number};

/// Every integer up to this size is exact as a double.
pub const EXACT_AS_DOUBLE: u64 = 1 << 53;

/// One measured value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Integer(i64),
    /// Always finite.
    Float(f64),
    Text(String),
    Boolean(bool),
}

impl Value {
    #[inline]
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Float(float) => Some(float),
            _ => None,
        }
    }

    /// `21.0` is `21`. A larger float stays one, as its digits would change if written out in full.
    #[inline]
    pub fn normalise(&mut self) {
        if let Self::Float(float) = *self
            && float.abs() <= EXACT_AS_DOUBLE as f64
            && float as i64 as f64 == float
        {
            *self = Self::Integer(float as i64);
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn text_bytes(&self) -> usize {
        self.as_text().map_or(0, str::len)
    }

    /// Booleans, then numbers, then texts.
    pub fn compare(&self, other: &Self) -> Ordering {
        let kind = |value: &Self| (value.as_text().is_some(), value.as_number().is_some());
        kind(self).cmp(&kind(other)).then_with(|| match Number::of(self).zip(Number::of(other)) {
            Some((own, other)) => own.compare(other),
            None => self.as_text().cmp(&other.as_text()),
        })
    }
}

/// A named value.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: Arc<str>,
    pub value: Value,
    pub stamp: Stamp,
}

/// How a value was sent. It is no part of the value's identity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    /// When a replacing write brought it, in epoch microseconds. It is 0 for a value that was added.
    pub arrival: u64,
    /// The length of the measurement that starts its name, or 0 if that ends at the first dot.
    pub measurement: u16,
}

impl Field {
    pub fn new(name: Arc<str>, value: Value) -> Self {
        Self { name, value, stamp: Stamp::default() }
    }

    /// Notes that its name starts with this measurement and a dot, if it does.
    pub fn set_measurement(&mut self, measurement: &str) {
        if measurement.contains('.')
            && self.name.strip_prefix(measurement).is_some_and(|rest| rest.starts_with('.'))
        {
            self.stamp.measurement = measurement.len().try_into().unwrap_or(0);
        }
    }

    /// InfluxDB's measurement, which starts its name. Either part of the name may have a dot.
    pub fn measurement(&self) -> Option<&str> {
        measurement_of(&self.name, self.stamp.measurement)
    }
}

/// The measurement that starts a field's name, given its [length](Stamp::measurement).
pub fn measurement_of(name: &str, length: u16) -> Option<&str> {
    match length {
        0 => name.split_once('.').map(|(measurement, _)| measurement),
        length => name.get(..length.into()),
    }
}

/// The longest of a reading's stated measurements that starts a field's name, before a dot.
pub fn stated_measurement(name: &str, is_stated: impl Fn(&str) -> bool) -> Option<&str> {
    name.rmatch_indices('.').map(|(at, _)| &name[..at]).find(|start| is_stated(start))
}

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value && self.name == other.name
    }
}

/// Named values, sorted by name. Make them of fields with distinct names.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "std::collections::BTreeMap<String, Value>")]
pub struct Values(pub(crate) Box<[Field]>);

impl Values {
    pub fn new(mut fields: Vec<Field>) -> Self {
        fields.iter_mut().for_each(|field| field.value.normalise());
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        Self(fields.into())
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|field| (&*field.name, &field.value))
    }

    pub fn as_slice(&self) -> &[Field] {
        &self.0
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.binary_search_by(|field| (*field.name).cmp(name)).ok().map(|at| &self.0[at].value)
    }

    pub(crate) fn only(&self, fields: &Fields) -> Self {
        Self(self.0.iter().filter(|field| fields.has(&field.name)).cloned().collect())
    }

    /// About the bytes that they take in memory.
    pub(crate) fn weight(&self) -> usize {
        self.0.iter().map(weight_of).sum()
    }
}

pub(crate) fn weight_of(field: &Field) -> usize {
    64 + field.name.len() + field.value.as_text().map_or(0, |text| 16 + text.len())
}

/// A reading's fields and its tags together, as JSON has them.
#[derive(Clone, Copy, Debug)]
pub struct AllValues<'a>(pub(crate) &'a [Field], pub(crate) &'a [Field]);

impl<'a> AllValues<'a> {
    /// In order of name.
    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let Self(mut fields, mut tags) = self;
        std::iter::from_fn(move || {
            let is_tag =
                tags.first().is_some_and(|tag| fields.first().is_none_or(|field| tag.name < field.name));
            let next = if is_tag { tags.split_off_first() } else { fields.split_off_first() };
            next.map(|field| (&*field.name, &field.value))
        })
    }

    /// No fewer bytes than they take as JSON. It is much quicker than writing them out.
    pub fn json_bound(self) -> usize {
        const LONGEST_ESCAPE: usize = r"\u0000".len();
        const LONGEST_NUMBER: usize = r#""":-1.2345678901234567e-308,"#.len();
        let bound = |it: &Field| LONGEST_NUMBER + LONGEST_ESCAPE * (it.name.len() + it.value.text_bytes());
        "{}".len() + self.0.iter().chain(self.1).map(bound).sum::<usize>()
    }

    /// It is part of stored keys, so it never changes: the first 8 bytes of SHA-256 over each value's
    ///
    /// ```text
    /// name length: u64 | name | kind: 1 byte | value length: u64 | value      (all big-endian)
    /// ```
    pub fn digest(self) -> u64 {
        let mut hash = Sha256::new();
        let mut field = |name: &str, kind: u8, value: &[u8]| {
            hash.update((name.len() as u64).to_be_bytes());
            hash.update(name);
            hash.update([kind]);
            hash.update((value.len() as u64).to_be_bytes());
            hash.update(value);
        };
        for (name, value) in self.iter() {
            match value {
                Value::Integer(integer) => field(name, b'i', &integer.to_be_bytes()),
                Value::Float(float) => field(name, b'f', &float.to_be_bytes()),
                Value::Text(text) => field(name, b's', text.as_bytes()),
                Value::Boolean(flag) => field(name, b'b', &[u8::from(*flag)]),
            }
        }
        leading_u64(&hash.finalize())
    }
}

/// One copy of each name, for many readings to share.
#[derive(Debug, Default)]
pub struct Names(BTreeSet<Arc<str>>);

impl Names {
    pub fn share(&mut self, name: &str) -> Arc<str> {
        self.0.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            self.0.insert(name.clone());
            name
        })
    }
}

/// The first eight bytes of a hash, as a number.
pub fn leading_u64(hash: &[u8]) -> u64 {
    hash.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}

impl<Name: Into<Box<str>>> FromIterator<(Name, Value)> for Values {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(fields: I) -> Self {
        Self::new(fields.into_iter().map(|(name, value)| Field::new(name.into().into(), value)).collect())
    }
}

impl From<std::collections::BTreeMap<String, Value>> for Values {
    fn from(fields: std::collections::BTreeMap<String, Value>) -> Self {
        fields.into_iter().collect()
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl Serialize for AllValues<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}
