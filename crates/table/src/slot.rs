//! Where in a range the keys lie whose next part relates so to a value.

use std::ops::Bound::{self, Excluded, Included, Unbounded};

use jiff::{SignedDuration, Timestamp};

use crate::key_attribute::KeyAttribute;
use crate::key_part::{Kind, join};
use crate::operand::{End, Operand};
use crate::pattern::{Part, Pattern, Style};
use crate::range::{Range, Rule, after_all_with};
use crate::spelling::{Problem, Spelling, epoch_width};
use crate::{KeyType, PlainPart};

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

impl Relation {
    /// Which end of a day it is bounded by.
    fn end(self) -> End {
        if self == Self::Through { End::Last } else { End::First }
    }

    fn is_low(self) -> bool {
        matches!(self, Self::Since | Self::After)
    }
}

/// The part that follows a range's prefix.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub key: KeyAttribute,
    /// The pattern from this part on.
    pub pattern: Pattern,
    pub part: Part,
    /// What follows the part. `None` if the key ends there.
    pub separator: Option<&'static str>,
}

impl Slot {
    /// Narrows the range on one side.
    pub fn compare(&self, range: &mut Range, relation: Relation, operand: &Operand) -> Result<(), Problem> {
        let Self { key, pattern, mut part, separator } = *self;
        // A bound may lie in years that the padding has no room for.
        if let Spelling::Epoch { is_padded, .. } = &mut part.spelling {
            *is_padded = false;
        }
        let relation = if relation == Relation::Before && operand.splits_a_day(&part) {
            Relation::Through
        } else {
            relation
        };
        let spelled = operand.spell(key, pattern, &part, relation.end())?;
        self.test_finer_time(range, relation, operand);
        // A time that is finer than its spelling lies after its own text. But where the key holds less than
        // the field, rows with that text may lie on either side of it.
        let relation = match relation {
            Relation::Since if !spelled.is_exact && part.is_whole => Relation::After,
            Relation::Before if !spelled.is_exact => Relation::Through,
            relation => relation,
        };
        match (self.disorder(operand), self.part.spelling, separator) {
            _ if key.key_type != KeyType::String => self.bound(range, relation, &spelled.text),
            (Some(disorder), ..) => return Err(part.refusal(key, disorder)),
            (_, Spelling::Epoch { is_millis, is_padded }, _) => {
                self.bound_epoch(range, relation, &spelled.text, epoch_width(is_millis), is_padded);
            }
            (_, _, Some(separator)) if operand.has_any_length() => {
                self.bound_text(range, relation, spelled.text, separator)
            }
            _ => self.bound(range, relation, &spelled.text),
        }
        Ok(())
    }

    /// Where the rows of one key lie on both sides of the bound, has the field itself tested.
    pub fn test_finer_time(&self, range: &mut Range, relation: Relation, operand: &Operand) {
        let Some((finer, moment)) = self.part.finer.zip(operand.moment(&self.part, relation.end())) else {
            return;
        };
        let step =
            SignedDuration::from_nanos(if (self.part.kind)() == Kind::Date { 86_400_000_000_000 } else { 1 });
        let (times, across) = match relation {
            Relation::Through => ((Unbounded, Included(moment)), moment.checked_add(step)),
            Relation::Before => ((Unbounded, Excluded(moment)), moment.checked_sub(step)),
            _ => ((Included(moment), Unbounded), moment.checked_sub(step)),
        };
        let text = |time: Timestamp| self.part.spelling.write(&time).ok().map(|spelled| spelled.text);
        if across.is_ok_and(|across| text(across).is_some_and(|it| Some(it) == text(moment))) {
            range.unshown.push(format!("{relation:?} {moment}"));
            range.times.push((finer, times));
        }
    }

    /// For a part whose keys sort as its values do.
    fn bound(&self, range: &mut Range, relation: Relation, text: &str) {
        let start = start_of(range, self.pattern.style, text);
        match (relation, end_of(&start, self.separator)) {
            (Relation::Before, _) => range.narrow_high(Excluded(start)),
            (Relation::Through, end) => range.narrow_high(end),
            (Relation::After, Excluded(beyond)) => range.narrow_low(Included(beyond)),
            (Relation::After, _) => range.narrow_low(Excluded(start)),
            _ => range.narrow_low(Included(start)),
        }
    }

    /// "ann" comes before "ann lee", but `ann#` comes after `ann lee#`. So the bounds take in every key that starts
    /// as the text does up to such a character, and the part itself is tested.
    fn bound_text(&self, range: &mut Range, relation: Relation, text: String, separator: &str) {
        // A list writes `#` and `%` as escapes, which start with `%`.
        let is_escaped = self.pattern.style == Style::List;
        let last_misfit = if is_escaped { '%' } else { separator.chars().next().unwrap_or_default() };
        let is_low = relation.is_low();
        let misfit =
            |letter| if is_low { is_escaped && matches!(letter, '#' | '%') } else { letter <= last_misfit };
        match text.find(misfit) {
            Some(at) => {
                let stem = format!("{}{}", range.prefix, &text[..at]);
                match is_low {
                    true => range.narrow_low(Included(stem)),
                    false => range.narrow_high(after_all_with(&format!("{stem}{last_misfit}"))),
                }
                range.unshown.push(format!("{relation:?} {text}"));
            }
            None => self.bound(range, relation, &text),
        }
        let (low, high) = match relation {
            Relation::Before => (Unbounded, Excluded(text)),
            Relation::Through => (Unbounded, Included(text)),
            _ => (Included(text), Unbounded),
        };
        range.require(Rule::Between { low, high, is_escaped }, self.separator);
    }

    /// Without padding, an earlier or a later time may sort anywhere. So the range must leave all those out.
    fn bound_epoch(&self, range: &mut Range, relation: Relation, text: &str, width: usize, is_padded: bool) {
        let is_low = relation.is_low();
        let (relation, padded) = match (text.starts_with('-'), text.len() > width) {
            (true, _) => (if is_low { Relation::Since } else { Relation::Before }, "0".repeat(width)),
            (_, true) => (if is_low { Relation::After } else { Relation::Through }, "9".repeat(width)),
            _ => (relation, format!("{text:0>width$}")),
        };
        self.bound(range, relation, &padded);
        if is_padded {
            return;
        }
        let Part { name, spelling, .. } = self.part;
        let problem = format!(
            "has no padding, so it sorts by time only from September 2001 to 2286; give the range both ends in those \
             years, or spell it {{{name}:padded_{spelling}}}, which changes no key of those years"
        );
        let (_, ends) = range.needs_ends.get_or_insert((self.part.refusal(self.key, &problem), [false; 2]));
        ends[usize::from(is_low)] |= padded == text;
        range.require(Rule::Length(width), self.separator);
    }

    /// Why the part's texts in a String key sort in another order than its values.
    fn disorder(&self, operand: &Operand) -> Option<&'static str> {
        let Self { pattern, part, separator, .. } = self;
        let plain = if let Operand::AsGiven(value) = operand { Some(value.plain()) } else { None };
        let is_number = matches!(operand, Operand::Number(_)) || matches!(plain, Some(PlainPart::Number(_)));
        match (part.spelling, (part.kind)()) {
            (_, Kind::Variant(names)) if !names.is_sorted() => {
                Some("is an enum whose names do not sort in its own order")
            }
            _ if pattern.style == Style::List => None,
            (Spelling::Plain, _) if is_number => {
                Some("is a number with no padding, which does not sort in its own order")
            }
            // "a" comes before "ab", but `a|` comes after `ab|`.
            (Spelling::Plain, _) if operand.has_any_length() && separator.is_some_and(|it| it >= "-") => {
                Some(
                    "has no fixed length, and its separator sorts among its letters, so the keys are not in its order",
                )
            }
            (Spelling::Time(_), _) if !part.spelling.keeps_times_in_order(separator.unwrap_or_default()) => {
                Some("has a spelling that does not sort by time")
            }
            _ => None,
        }
    }
}

/// Leaves only the keys whose next part has this text, and makes it part of the prefix.
pub(crate) fn confine(range: &mut Range, style: Style, text: &str, separator: Option<&str>) {
    let start = start_of(range, style, text);
    range.prefix = format!("{start}{}", separator.unwrap_or_default());
    range.narrow_high(end_of(&start, separator));
    // A list may end after any part.
    range.narrow_low(Included(if style == Style::List { start } else { range.prefix.clone() }));
}

/// The start of the keys whose next part has this text.
pub(crate) fn start_of(range: &Range, style: Style, text: &str) -> String {
    range.prefix.clone() + &if style == Style::List { join(&[&text]) } else { text.into() }
}

/// The last of those keys, or the first key beyond them.
fn end_of(start: &str, separator: Option<&str>) -> Bound<String> {
    separator
        .map_or_else(|| Included(start.into()), |separator| after_all_with(&format!("{start}{separator}")))
}
