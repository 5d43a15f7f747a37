//! One key attribute of an entity: written into its item, and read back.

use jiff::Timestamp;

use crate::codec::{corrupt, insert};
use crate::key_attribute::KeyAttribute;
use crate::key_part::own_text;
use crate::pattern::{Pattern, Segment, Style};
use crate::spelling::iso_time;
use crate::{Entity, Error, FromKeyPart, Item, KeyPart, KeyType, Result};

/// A key attribute, and how an entity fills it.
#[derive(Clone, Copy, Debug)]
pub struct DeclaredKey(pub KeyAttribute, pub Pattern);

/// One for each part.
pub(crate) type Values<'a> = &'a [&'a dyn KeyPart];

impl DeclaredKey {
    /// The attribute's name.
    pub const fn name(&self) -> &'static str {
        self.0.name
    }

    /// A Number or Binary key holds one field and nothing else.
    pub const fn fits_its_type(&self) -> bool {
        matches!(self.0.key_type, KeyType::String)
            || matches!(
                self.1,
                Pattern {
                    segments: [Segment::Part(_)],
                    style: Style::Template | Style::Lowercase | Style::Attribute
                }
            )
    }

    /// A comparison that a constant can make.
    pub const fn is_named(&self, name: &str) -> bool {
        let (own, other) = (self.0.name.as_bytes(), name.as_bytes());
        let mut at = 0;
        while at < own.len() && at < other.len() && own[at] == other[at] {
            at += 1;
        }
        at == own.len() && at == other.len()
    }

    /// Adds this index key to the item.
    pub fn write(&self, item: &mut Item, values: Values) -> Result<()> {
        let text = self.1.write(self.0, values).map_err(Error::Invalid)?;
        insert(item, self.0.name, self.0.value(text)?)
    }

    /// Reads the field at this position. `None` if the item is not in the index.
    pub fn read<E: Entity, T: FromKeyPart>(&self, item: &Item, position: usize) -> Result<Option<T>> {
        let Some(text) = self.0.find(item) else { return Ok(None) };
        let parts = match self.1.style {
            Style::List => Some(self.1.split_list(&text)),
            _ => self.1.split(&text),
        };
        let part = parts.and_then(|parts| self.1.read(self.0, position, parts.get(position)?));
        let wrong = || corrupt(E::TYPE, self.0.name, &format!("does not have the declared parts: {text:?}"));
        part.map(Some).ok_or_else(wrong)
    }

    /// As [`DeclaredKey::read`], for a field that every item has.
    pub fn require<E: Entity, T: FromKeyPart>(&self, item: &Item, position: usize) -> Result<T> {
        self.read::<E, T>(item, position)?.ok_or_else(|| corrupt(E::TYPE, self.0.name, "is missing"))
    }

    /// As [`DeclaredKey::read`], for a time of any type.
    pub fn time<E: Entity, T: FromKeyPart + KeyPart>(
        &self,
        item: &Item,
        position: usize,
    ) -> Option<Timestamp> {
        iso_time(&own_text(&self.read::<E, T>(item, position).ok()??)).ok()
    }

    /// Whether the item's key has this shape. Each check says whether one part reads as its field's type.
    pub fn has_shape(&self, item: &Item, checks: &[fn(&Self, usize, &str) -> bool]) -> bool {
        let fits = |parts: Vec<&str>| {
            parts.iter().zip(checks).enumerate().all(|(at, (text, check))| check(self, at, text))
        };
        // A key of the wrong type is a wrong declaration, and reading the item reports that.
        self.0.find(item).is_none_or(|text| self.1.split(&text).is_some_and(fits))
    }

    /// `v#latest` is no `v#{number}`. But `2020/06/21` is a misspelled `{date}`, and must not be passed over.
    pub fn may_hold<T: FromKeyPart>(&self, position: usize, text: &str) -> bool {
        text.starts_with(|first: char| first.is_ascii_digit())
            || self.1.read::<T>(self.0, position, text).is_some()
    }

    /// The check of a part that no field is read from.
    pub fn any(&self, _position: usize, _text: &str) -> bool {
        true
    }
}
