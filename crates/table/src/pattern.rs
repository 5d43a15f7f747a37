//! How one key attribute is made from an entity's fields, and taken apart again.
//!
//! A template escapes nothing, because the table's other programs do not. A value that would not read back
//! is refused instead, so distinct parts still never give the same key.

use std::fmt;

use jiff::Timestamp;

use crate::key_attribute::KeyAttribute;
use crate::key_part::{Kind, SEPARATOR, join, join_all, unescape};
use crate::number::{self, is_digits};
use crate::operand::{End, Operand};
use crate::spelling::{Problem, Spelled, Spelling, TOO_FINE};
use crate::{FromKeyPart, Item, KeyPart, KeyType, PlainPart};

/// The declared form of one key attribute.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    /// In a template, literals and parts alternate, except before a suffix.
    pub segments: &'static [Segment],
    /// How the segments are put together.
    pub style: Style,
}

/// How a pattern's segments are put together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Escaped, and joined by `#`.
    List,
    /// Side by side, as they are.
    Template,
    /// One field, whose own attribute is the key.
    Attribute,
    /// A template whose parts are written in lower case.
    Lowercase,
}

/// A piece of a key.
#[derive(Clone, Copy, Debug)]
pub enum Segment {
    /// Text that every such key has.
    Literal(&'static str),
    /// A field's value.
    Part(Part),
}

/// A field's place in a key.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// The field's name, for messages.
    pub name: &'static str,
    /// What its values are.
    pub kind: fn() -> Kind,
    /// How it is written.
    pub spelling: Spelling,
    /// The field is read back from here, so nothing of its value may be lost.
    pub is_source: bool,
    /// The item holds no more of the field than this part does.
    pub is_whole: bool,
    /// Where the item may hold more of this time than the part does.
    pub finer: Option<FinerTime>,
    /// A character that it cannot hold. In a table with no type attribute, this tells `o#1` from `o#1#line#2`.
    pub forbidden: Option<char>,
}

/// Where an item keeps all of a time.
#[derive(Clone, Copy, Debug)]
pub struct FinerTime {
    /// The field's own attribute, or the key that it is read from.
    pub attribute: fn() -> &'static str,
    /// `None` if the item lacks it.
    pub read: fn(&Item) -> Option<Timestamp>,
}

impl Part {
    pub(crate) const ANY: Self = Self {
        name: "the next part",
        kind: || Kind::Other,
        spelling: Spelling::Plain,
        is_source: false,
        is_whole: false,
        finer: None,
        forbidden: None,
    };

    /// A list's literal, or the whole key of items of several types.
    pub(crate) const TEXT: Self = Self { name: "a literal", kind: || Kind::Text, ..Self::ANY };

    pub(crate) fn is_time(&self) -> bool {
        self.spelling.is_time() || matches!((self.kind)(), Kind::Date | Kind::DateTime | Kind::Timestamp)
    }

    pub(crate) fn refusal(&self, key: KeyAttribute, problem: &str) -> Problem {
        format!("key {}: {} {problem}", key.name, self.name)
    }
}

impl Pattern {
    /// The sort keys of items of several types: one part, which is the whole key.
    pub(crate) const ANY: Self = Self { segments: &[Segment::Part(Part::TEXT)], style: Style::Template };

    /// The key that holds these values, one for each part.
    pub(crate) fn write(&self, key: KeyAttribute, values: &[&dyn KeyPart]) -> Result<String, Problem> {
        if self.style == Style::List {
            let mut values = values.iter().copied();
            return Ok(join_all(self.segments.iter().filter_map(|segment| match segment {
                Segment::Literal(text) => Some(text as &dyn KeyPart),
                Segment::Part(_) => values.next(),
            })));
        }
        let (mut text, mut written) = (String::with_capacity(64), Vec::with_capacity(values.len()));
        for segment in self.segments {
            match segment {
                Segment::Literal(literal) => text.push_str(literal),
                Segment::Part(part) => {
                    let spelled = self.spell(key, part, values[written.len()])?;
                    if part.is_source && !spelled.is_exact {
                        return Err(part.refusal(key, TOO_FINE));
                    }
                    text.push_str(&spelled.text);
                    written.push(spelled.text);
                }
            }
        }
        let read = self.split_template(&text).unwrap_or_default();
        let misread = |(at, _): &(usize, &Part)| read.get(*at) != Some(&written[*at].as_str());
        let mut suspects = self.parts().enumerate().filter(misread);
        match suspects.next() {
            None => Ok(text),
            Some((_, part)) if !read.is_empty() => Err(part.refusal(key, "holds the separator that ends it")),
            Some(_) => Err(format!("key {}: a part of {text:?} holds a separator", key.name)),
        }
    }

    /// As [`Pattern::write`], where a value that stands for a method's may have another type than that gives.
    pub(crate) fn write_fitted(&self, key: KeyAttribute, values: &[&dyn KeyPart]) -> Result<String, Problem> {
        if self.style != Style::List {
            return self.write(key, values);
        }
        let fit = |(part, value): (&Part, &&dyn KeyPart)| match Operand::for_part(part, *value) {
            Ok(operand) => operand.spell(key, *self, part, End::First).map(|spelled| spelled.text),
            Err(why) => Err(format!("key {} holds {}, {why}", key.name, part.name)),
        };
        let texts = self.parts().zip(values).map(fit).collect::<Result<Vec<_>, _>>()?;
        self.write(key, &Vec::from_iter(texts.iter().map(|text| text as &dyn KeyPart)))
    }

    /// One part's text, in the form that the crate keeps for a key of this type.
    pub(crate) fn spell(
        &self,
        key: KeyAttribute,
        part: &Part,
        value: &dyn KeyPart,
    ) -> Result<Spelled, Problem> {
        // Serde leaves out a fraction of 0, so such an attribute's text is not the part's.
        if self.style == Style::Attribute
            && part.spelling == Spelling::Plain
            && (part.kind)() == Kind::DateTime
        {
            return Err(part.refusal(key, "is a time, but has no spelling of a time"));
        }
        let Spelled { text, is_exact } = part.spelling.write(value).map_err(|it| part.refusal(key, &it))?;
        let text = match key.key_type {
            KeyType::String if self.style == Style::Lowercase => Some(text.to_lowercase()),
            KeyType::String => Some(text),
            KeyType::Number => number::to_sortable(&text),
            KeyType::Binary => matches!(value.plain(), PlainPart::Bytes(_)).then_some(text),
        };
        let text =
            text.ok_or_else(|| part.refusal(key, &format!("does not fit the type {:?}", key.key_type)))?;
        Ok(Spelled { text, is_exact })
    }

    /// The text of each part, or `None` if the key has another shape.
    pub(crate) fn split<'a>(&self, text: &'a str) -> Option<Vec<&'a str>> {
        if self.style != Style::List {
            return self.split_template(text);
        }
        let pieces = || self.segments.iter().zip(text.split(SEPARATOR));
        let fits = text.split(SEPARATOR).count() == self.segments.len()
            && pieces()
                .all(|(segment, piece)| !matches!(segment, Segment::Literal(own) if *own != unescape(piece)));
        fits.then(|| self.split_list(text))
    }

    /// Takes a list apart without looking at its literals, for an item whose type is known.
    pub(crate) fn split_list<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let pieces = self.segments.iter().zip(text.split(SEPARATOR));
        pieces.filter(|(segment, _)| matches!(segment, Segment::Part(_))).map(|(_, piece)| piece).collect()
    }

    /// The value of the part at this position, from its text.
    pub(crate) fn read<T: FromKeyPart>(&self, key: KeyAttribute, position: usize, text: &str) -> Option<T> {
        if self.style == Style::List {
            return T::from_part(&unescape(text));
        }
        let spelling = self.parts().nth(position)?.spelling;
        match key.key_type {
            KeyType::Number => spelling.read(&number::from_sortable(text)?),
            _ => spelling.read(text),
        }
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> + Clone {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::Part(part) => Some(part),
            Segment::Literal(_) => None,
        })
    }

    fn split_template<'a>(&self, text: &'a str) -> Option<Vec<&'a str>> {
        let [base @ .., Segment::Part(Part { spelling: Spelling::Suffix(separator), .. })] = self.segments
        else {
            return split_segments(self.segments, text);
        };
        let is_shard =
            |digits: &str| is_digits(digits) && !digits.starts_with('0') && digits.parse::<u16>().is_ok();
        let suffix_at = text.rfind(separator).filter(|at| is_shard(&text[at + separator.len()..]));
        suffix_at.into_iter().chain([text.len()]).find_map(|at| {
            let mut parts = split_segments(base, &text[..at])?;
            parts.push(&text[at..]);
            Some(parts)
        })
    }
}

/// As a template, such as `ORDER#{placed:%FT%T}`.
impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_list = self.style == Style::List;
        let segments = self.segments.iter().map(|segment| match segment {
            Segment::Literal(text) if is_list => join(&[text]),
            Segment::Literal(text) => text.to_string(),
            Segment::Part(Part { name, spelling: Spelling::Plain, .. }) => format!("{{{name}}}"),
            Segment::Part(Part { name, spelling, .. }) => format!("{{{name}:{spelling}}}"),
        });
        f.write_str(&Vec::from_iter(segments).join(if is_list { "#" } else { "" }))
    }
}

fn split_segments<'a>(segments: &[Segment], mut rest: &'a str) -> Option<Vec<&'a str>> {
    let mut parts = Vec::new();
    for (position, segment) in segments.iter().enumerate() {
        match segment {
            Segment::Literal(literal) => rest = rest.strip_prefix(literal)?,
            Segment::Part(part) => {
                let known = part.spelling.length_in(rest);
                let length = match &segments[position + 1..] {
                    [Segment::Literal(next), ..] => known.or_else(|| rest.find(next))?,
                    _ => rest.len(),
                };
                let text;
                (text, rest) = rest.split_at_checked(length)?;
                if known != Some(length) && part.forbidden.is_some_and(|forbidden| text.contains(forbidden)) {
                    return None;
                }
                parts.push(text);
            }
        }
    }
    rest.is_empty().then_some(parts)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::Segment::Literal;
    use super::*;

    const KEY: KeyAttribute = KeyAttribute::partition("key", KeyType::String);
    const TEXT: Segment = Segment::Part(Part::ANY);
    const SHARD: Segment = Segment::Part(Part { spelling: Spelling::Suffix("#"), ..Part::ANY });
    const SHARDED: Pattern =
        Pattern { segments: &[Literal("a#"), TEXT, Literal("##"), TEXT, SHARD], style: Style::Template };

    #[test]
    fn shard_0_is_the_unchanged_key_and_a_look_alike_is_refused() {
        assert_eq!(SHARDED.write(KEY, &[&"x", &"7", &0_u16]).unwrap(), "a#x##7");
        assert_eq!(SHARDED.write(KEY, &[&"x", &"7", &12_u16]).unwrap(), "a#x##7#12");
        assert!(SHARDED.write(KEY, &[&"x", &"7#12", &0_u16]).unwrap_err().contains("separator"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::with_cases(2_000) })]

        #[test]
        fn a_key_reads_back_or_is_refused(first in "[é#1]{0,3}", second in "[é#01]{0,3}", shard in 0..12_u16) {
            let Ok(key) = SHARDED.write(KEY, &[&first, &second, &shard]) else {
                prop_assert!(first.contains('#') || second.contains('#'));
                return Ok(());
            };
            let parts = SHARDED.split(&key).unwrap();
            prop_assert_eq!(&parts[..2], [first, second]);
            prop_assert_eq!(SHARDED.read::<u16>(KEY, 2, parts[2]), Some(shard));
        }
    }
}
