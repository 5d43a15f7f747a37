//! Identifiers that survive URLs, gateways and keys unchanged.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// 1 to 128 bytes of UTF-8, case kept, without `/ # ? %` or control characters, and not `.` or `..`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Id(Arc<str>);

/// Why a text is no [`Id`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidId {
    /// It has no characters.
    #[error("an identifier must not be empty")]
    Empty,
    /// It has this many bytes.
    #[error("an identifier is at most {max} bytes, and this one is {0}", max = Id::MAX_BYTES)]
    TooLong(usize),
    /// It holds this character.
    #[error("an identifier must not contain {0:?}")]
    Forbidden(char),
    /// A URL would take it for a folder.
    #[error("an identifier must not be '.' or '..'")]
    Dots,
}

impl Id {
    /// The longest identifier, in bytes of UTF-8.
    pub const MAX_BYTES: usize = 128;

    /// The text, as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the text is an identifier, without making one.
    pub fn check(text: &str) -> Result<(), InvalidId> {
        match text {
            "" => Err(InvalidId::Empty),
            "." | ".." => Err(InvalidId::Dots),
            _ if text.len() > Self::MAX_BYTES => Err(InvalidId::TooLong(text.len())),
            _ => match text.chars().find(|c| c.is_control() || "/#?%".contains(*c)) {
                Some(forbidden) => Err(InvalidId::Forbidden(forbidden)),
                None => Ok(()),
            },
        }
    }
}

impl FromStr for Id {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        Self::check(text).map(|()| Self(text.into()))
    }
}

impl TryFrom<String> for Id {
    type Error = InvalidId;

    fn try_from(text: String) -> Result<Self, InvalidId> {
        text.parse()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_contract_s_identifiers_are_kept_as_they_are() {
        for text in ["auth0|5f7c", "AA:BB:CC", "a@b.example", "온도계-1", "...", &"x".repeat(128)] {
            assert_eq!(text.parse::<Id>().unwrap().as_str(), text);
        }
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let refusal = |text: &str| text.parse::<Id>().unwrap_err();
        assert_eq!(refusal(""), InvalidId::Empty);
        assert_eq!(refusal(".."), InvalidId::Dots);
        assert_eq!(refusal(&"온".repeat(43)), InvalidId::TooLong(129));
        for forbidden in ['/', '#', '?', '%', '\0', '\n', '\u{7f}', '\u{85}'] {
            assert_eq!(refusal(&format!("a{forbidden}b")), InvalidId::Forbidden(forbidden));
        }
    }
}
