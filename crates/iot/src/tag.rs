use std::fmt::Write;

use evenkeel_table::{FromKeyPart, KeyPart};
use serde::{Deserialize, Serialize};

/// 64 bits that are only ever compared, stored as 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Tag(pub u64);

impl KeyPart for Tag {
    fn write_part(&self, out: &mut String) {
        let _ = write!(out, "{:016x}", self.0);
    }
}

impl FromKeyPart for Tag {
    fn from_part(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().map(Self)
    }
}

impl From<Tag> for String {
    fn from(tag: Tag) -> Self {
        format!("{:016x}", tag.0)
    }
}

impl TryFrom<String> for Tag {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::from_part(&text).ok_or("expected 16 hex digits")
    }
}
