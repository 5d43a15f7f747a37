//! A reading's values, in the one form that equal values share.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest, Sha256};

use crate::Fields;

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
    fn normalise(&mut self) {
        if let Self::Float(float) = *self
            && float.abs() <= EXACT_AS_DOUBLE as f64
            && float as i64 as f64 == float
        {
            *self = Self::Integer(float as i64);
        }
    }

    pub(crate) fn text_bytes(&self) -> usize {
        if let Self::Text(text) = self { text.len() } else { 0 }
    }
}

/// Named values, sorted by name. Collect them from pairs with distinct names.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "std::collections::BTreeMap<String, Value>")]
pub struct Values(Box<[(Arc<str>, Value)]>);

impl Values {
    /// As collecting them, but many readings can share the text of their names.
    pub fn sharing_names(mut fields: Vec<(Arc<str>, Value)>) -> Self {
        fields.iter_mut().for_each(|(_, value)| value.normalise());
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        Self(fields.into())
    }

    /// No fewer bytes than they take as JSON. It is much quicker than writing them out.
    pub fn json_bound(&self) -> usize {
        const LONGEST_ESCAPE: usize = r"\u0000".len();
        const LONGEST_NUMBER: usize = r#""":-1.2345678901234567e-308,"#.len();
        let field = |(name, value): (&str, &Value)| {
            LONGEST_NUMBER + LONGEST_ESCAPE * (name.len() + value.text_bytes())
        };
        "{}".len() + self.iter().map(field).sum::<usize>()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    pub(crate) fn only(&self, fields: &Fields) -> Self {
        Self(self.0.iter().filter(|(name, _)| fields.has(name)).cloned().collect())
    }

    /// Tells apart the readings of one instant. It is part of stored keys, so it never changes:
    /// the first 8 bytes of SHA-256 over each field's
    ///
    /// ```text
    /// name length: u64 | name | kind: 1 byte | value length: u64 | value      (all big-endian)
    /// ```
    pub fn digest(&self) -> u64 {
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

/// One copy of each field name, for [`Values::sharing_names`].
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
        Self::sharing_names(fields.into_iter().map(|(name, value)| (name.into().into(), value)).collect())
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
