//! A reading's values, in the one form that equal values share.

use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest, Sha256};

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
    pub fn as_number(&self) -> Option<f64> {
        match *self {
            Self::Integer(integer) => Some(integer as f64),
            Self::Float(float) => Some(float),
            _ => None,
        }
    }

    /// `21.0` is `21`. A larger float stays one, as its digits would change if written out in full.
    fn normalised(self) -> Self {
        match self {
            Self::Float(float) if float.fract() == 0.0 && float.abs() <= EXACT_AS_DOUBLE as f64 => {
                Self::Integer(float as i64)
            }
            other => other,
        }
    }
}

/// Named values, sorted by name. Collect them from pairs with distinct names.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "std::collections::BTreeMap<String, Value>")]
pub struct Values(Box<[(Box<str>, Value)]>);

impl Values {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (&**name, value))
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

/// The first eight bytes of a hash, as a number.
pub fn leading_u64(hash: &[u8]) -> u64 {
    hash.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}

impl<Name: Into<Box<str>>> FromIterator<(Name, Value)> for Values {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(fields: I) -> Self {
        let mut fields: Box<[_]> =
            fields.into_iter().map(|(name, value)| (name.into(), value.normalised())).collect();
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        Self(fields)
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
