use std::fmt::Write;

use evenkeel_table::{FromKeyPart, KeyPart};
use serde::{Deserialize, Serialize};

/// 64 bits that are only ever compared, stored as 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Hex64(pub u64);

impl KeyPart for Hex64 {
    fn write_part(&self, out: &mut String) {
        let _ = write!(out, "{:016x}", self.0);
    }
}

impl FromKeyPart for Hex64 {
    fn from_part(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().map(Self)
    }
}

impl From<Hex64> for String {
    fn from(bits: Hex64) -> Self {
        format!("{:016x}", bits.0)
    }
}

impl TryFrom<String> for Hex64 {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::from_part(&text).ok_or("expected 16 hex digits")
    }
}
