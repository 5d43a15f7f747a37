//! A range of sort keys, narrowed one key part at a time.

use std::ops::{Bound, RangeBounds};

use crate::key_attribute::KeyAttribute;
use crate::key_part::{SEPARATOR, join};
use crate::pattern::{Part, Pattern, Segment, Style};
use crate::spelling::{Problem, Spelling};
use crate::{KeyPart, KeyType, Order, PlainPart};

/// How the next key part must relate to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    Within,
    StartsWith,
    Since,
    After,
    Before,
    Through,
}

#[derive(Clone, Debug)]
pub(crate) struct Range {
    /// The sort key attribute, and the part of its pattern that `prefix` has not fixed yet.
    rest: Option<(KeyAttribute, Pattern)>,
    /// The sort key parts fixed so far, each with its separator.
    prefix: String,
    pub low: Bound<String>,
    pub high: Bound<String>,
}

/// Where the keys lie whose next part has one value.
struct Place {
    /// The prefix and the value.
    start: String,
    /// The separator after the value. `None` if the key ends there.
    separator: Option<&'static str>,
    /// The last of those keys, or the first key beyond them.
    end: Bound<String>,
}

impl Range {
    /// The sort keys that start with the pattern's literals.
    pub fn new(sort_key: Option<(KeyAttribute, Pattern)>) -> Self {
        let mut range =
            Self { rest: sort_key, prefix: String::new(), low: Bound::Unbounded, high: Bound::Unbounded };
        let Some((key, Pattern { segments, style })) = sort_key else { return range };
        match segments {
            _ if style == Style::List => {
                for segment in segments {
                    let Segment::Literal(literal) = segment else { break };
                    range.enter(range.place_in_list(literal));
                }
            }
            [Segment::Literal(whole)] => range.enter(Place::in_template((*whole).into(), None)),
            [Segment::Literal(start), segments @ ..] => {
                range.enter(Place::in_template(String::new(), Some(start)));
                range.rest = Some((key, Pattern { segments, style }));
            }
            _ => {}
        }
        range
    }

    /// Every sort key of the partition, for items of several types.
    pub fn whole(sort_key: Option<(KeyAttribute, Pattern)>) -> Self {
        // Types that share an index by time share its spelling too, so a pattern that starts with a part stays.
        Self::new(sort_key.map(|(key, pattern)| match pattern {
            Pattern { style: Style::List, .. } => (key, Pattern { segments: &[], ..pattern }),
            Pattern { segments: [Segment::Part(_), ..], .. } => (key, pattern),
            _ => (key, Pattern::ANY),
        }))
    }

    pub fn narrow(&mut self, relation: Relation, value: &dyn KeyPart) -> Result<(), Problem> {
        let (key, pattern) = self.rest.ok_or("this table or index has no sort key to narrow a query by")?;
        let (place, relation) = match pattern.style {
            Style::List => (self.place_in_list(value), relation),
            _ => self.place_in_template(key, pattern, relation, value)?,
        };
        match relation {
            Relation::Within => self.enter(place),
            Relation::StartsWith if key.key_type != KeyType::String => {
                return Err(format!("key {} is no String, so nothing starts with a text", key.name));
            }
            Relation::StartsWith => {
                self.narrow_high(after_all_with(&place.start));
                self.narrow_low(Bound::Included(place.start));
            }
            Relation::Since => self.narrow_low(Bound::Included(place.start)),
            Relation::Before => self.narrow_high(Bound::Excluded(place.start)),
            Relation::Through => self.narrow_high(place.end),
            Relation::After => self.narrow_low(match place.end {
                Bound::Excluded(beyond) => Bound::Included(beyond),
                _ => Bound::Excluded(place.start),
            }),
        }
        Ok(())
    }

    /// Leaves only the keys from this bound on, in this direction.
    pub fn start_at(&mut self, bound: Bound<String>, order: Order) {
        match order {
            Order::Ascending => self.narrow_low(bound),
            Order::Descending => self.narrow_high(bound),
        }
    }

    pub fn contains(&self, sort_key: &str) -> bool {
        let bounds = (self.low.as_ref().map(String::as_str), self.high.as_ref().map(String::as_str));
        // In a list, the bounds of `within("a")` also let in "a b", as a space sorts before the separator.
        let has_prefix =
            sort_key.starts_with(&self.prefix) || self.prefix.strip_suffix(SEPARATOR) == Some(sort_key);
        has_prefix && RangeBounds::<str>::contains(&bounds, sort_key)
    }

    /// DynamoDB refuses a range whose ends are the wrong way round.
    pub fn is_empty(&self) -> bool {
        key_of(&self.low).zip(key_of(&self.high)).is_some_and(|(low, high)| low > high)
    }

    fn place_in_list(&self, value: &dyn KeyPart) -> Place {
        let start = format!("{}{}", self.prefix, join(&[value]));
        // '$' follows the separator, so this bound ends everything that continues with one.
        Place { end: Bound::Excluded(format!("{start}$")), start, separator: Some("#") }
    }

    /// Also gives the relation to apply to the place.
    fn place_in_template(
        &mut self,
        key: KeyAttribute,
        pattern: Pattern,
        relation: Relation,
        value: &dyn KeyPart,
    ) -> Result<(Place, Relation), Problem> {
        let (part, separator, segments) = match pattern.segments {
            [Segment::Part(part), Segment::Literal(separator), rest @ ..] => (part, Some(*separator), rest),
            [Segment::Part(part), rest @ ..] => (part, None, rest),
            _ => return Err(format!("key {} has no further part to narrow a query by", key.name)),
        };
        let part = if relation == Relation::StartsWith { &Part::ANY } else { part };
        let mut spelled = pattern.spell(key, part, value)?;
        match relation {
            Relation::Within => self.rest = Some((key, Pattern { segments, ..pattern })),
            Relation::StartsWith => {}
            _ if key.key_type != KeyType::String => {}
            _ => {
                spelled.text =
                    comparable(part, separator, value, spelled.text).map_err(|it| part.refusal(key, it))?
            }
        }
        // A time that is finer than its spelling lies after its own text. But where the key holds less than
        // the field, rows with that text may lie on either side of it, and none may be hidden.
        let relation = match relation {
            Relation::Since if !spelled.is_exact && part.is_whole => Relation::After,
            Relation::Before if !spelled.is_exact => Relation::Through,
            relation => relation,
        };
        Ok((Place::in_template(format!("{}{}", self.prefix, spelled.text), separator), relation))
    }

    fn enter(&mut self, place: Place) {
        self.prefix = format!("{}{}", place.start, place.separator.unwrap_or_default());
        let is_list = self.rest.is_some_and(|(_, pattern)| pattern.style == Style::List);
        // A list may end after any part.
        self.narrow_low(Bound::Included(if is_list { place.start } else { self.prefix.clone() }));
        self.narrow_high(place.end);
    }

    fn narrow_low(&mut self, bound: Bound<String>) {
        // Every key is at least the empty text, which DynamoDB would refuse as a bound.
        if bound != Bound::Included(String::new()) {
            narrow(&mut self.low, bound, Order::Ascending);
        }
    }

    fn narrow_high(&mut self, bound: Bound<String>) {
        narrow(&mut self.high, bound, Order::Descending);
    }
}

impl Place {
    fn in_template(start: String, separator: Option<&'static str>) -> Self {
        let end = match separator {
            Some(separator) => after_all_with(&format!("{start}{separator}")),
            None => Bound::Included(start.clone()),
        };
        Self { start, separator, end }
    }
}

/// A bound's text in a String key, unless such texts sort in another order than their values.
fn comparable(
    part: &Part,
    separator: Option<&str>,
    value: &dyn KeyPart,
    text: String,
) -> Result<String, &'static str> {
    match part.spelling {
        Spelling::Plain if matches!(value.plain(), PlainPart::Number(_)) => {
            Err("is a number with no padding, which does not sort in its own order")
        }
        // "a" comes before "ab", but `a|` comes after `ab|`.
        Spelling::Plain if value.plain() != PlainPart::FixedText && separator.is_some_and(|it| it >= "-") => {
            Err(
                "has no fixed length, and its separator sorts among its letters, so the keys are not in its order",
            )
        }
        Spelling::Time(_) if !part.spelling.keeps_times_in_order(separator.unwrap_or_default()) => {
            Err("has a spelling that does not sort by time")
        }
        // Stored times have this many digits from 2001 to 2286. A bound outside those years must compare too.
        Spelling::EpochSeconds | Spelling::EpochMillis => {
            let width = if part.spelling == Spelling::EpochSeconds { 10 } else { 13 };
            let number = text.parse::<u64>().unwrap_or_default().min(10_u64.pow(width) - 1);
            Ok(format!("{number:0width$}", width = width as usize))
        }
        _ => Ok(text),
    }
}

/// The bound that ends all texts with this start. UTF-8 sorts as its characters do.
fn after_all_with(start: &str) -> Bound<String> {
    let mut bound = start.to_owned();
    while let Some(last) = bound.pop() {
        if let Some(next) = (last..=char::MAX).nth(1) {
            bound.push(next);
            return Bound::Excluded(bound);
        }
    }
    Bound::Unbounded
}

pub(crate) fn key_of(bound: &Bound<String>) -> Option<&String> {
    match bound {
        Bound::Included(key) | Bound::Excluded(key) => Some(key),
        Bound::Unbounded => None,
    }
}

/// Keeps whichever bound lies further `inwards`.
fn narrow(current: &mut Bound<String>, new: Bound<String>, inwards: Order) {
    let Some(key) = key_of(&new) else { return };
    let is_tighter =
        |old| inwards.compare(key, old).is_gt() || (key == old && matches!(new, Bound::Excluded(_)));
    if key_of(current).is_none_or(is_tighter) {
        *current = new;
    }
}
