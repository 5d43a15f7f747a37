//! How a statement names measurements, fields and tags.

use std::sync::Arc;

use regex_lite::{Regex, RegexBuilder};

/// Matching takes memory in proportion to the groups, times the compiled size.
const MOST_GROUPS: usize = 20;
/// A repeat such as `{1000}` is compiled as if it were written out.
const COMPILED_BYTES: usize = 16 << 10;
const COMPILED_BYTES_FOR_EACH_BYTE: usize = 128;
const MOST_PATTERN_BYTES: usize = 32 << 10;
const MOST_NESTING: u32 = 20;

/// A regular expression. It matches in linear time.
#[derive(Clone, Debug)]
pub(super) struct Pattern(Arc<Regex>);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Name {
    Is(Arc<str>),
    Like(Pattern),
    Any,
}

/// What `::field` or `::tag` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Field,
    Tag,
    Either,
}

/// Some fields or tags.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Key {
    pub name: Name,
    pub kind: Kind,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        if text.len() > MOST_PATTERN_BYTES {
            return Err(format!("a regular expression has at most {MOST_PATTERN_BYTES} bytes"));
        }
        let sets_i =
            |flags: &str| flags.split([':', ')', '-', '<']).next().is_some_and(|on| on.contains('i'));
        let has_other_letters =
            text.chars().any(|it| !it.is_ascii() && (it.is_lowercase() || it.is_uppercase()));
        if has_other_letters && text.split("(?").skip(1).any(sets_i) {
            return Err("(?i) is supported only with ASCII letters; write both cases, as in [éÉ]".into());
        }
        let regex = RegexBuilder::new(text)
            .size_limit(COMPILED_BYTES + COMPILED_BYTES_FOR_EACH_BYTE * text.len())
            .nest_limit(MOST_NESTING)
            .build()
            .map_err(|error| format!("the regular expression is refused: {error}"))?;
        match regex.captures_len() - 1 {
            ..=MOST_GROUPS => Ok(Self(regex.into())),
            _ => Err(format!(
                "a regular expression has at most {MOST_GROUPS} groups; write (?:…) for the others"
            )),
        }
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Name {
    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Is(name) => **name == *text,
            Self::Like(pattern) => pattern.matches(text),
            Self::Any => true,
        }
    }

    /// `None` for a wildcard.
    pub fn exact(&self) -> Option<&Arc<str>> {
        if let Self::Is(name) = self { Some(name) } else { None }
    }
}

impl Key {
    pub fn matches(&self, kind: Kind, name: &str) -> bool {
        [kind, Kind::Either].contains(&self.kind) && self.name.matches(name)
    }

    pub fn is_time(&self) -> bool {
        self.kind == Kind::Either && self.name.exact().is_some_and(|name| &**name == "time")
    }
}
