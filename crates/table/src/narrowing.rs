//! The sort keys that a query asks for, narrowed one key part at a time.

use std::ops::Bound::Included;

use crate::declared_key::DeclaredKey;
use crate::key_attribute::KeyAttribute;
use crate::key_part::own_text;
use crate::operand::{End, Operand};
use crate::pattern::{Part, Pattern, Segment, Style};
use crate::range::{Range, after_all_with};
use crate::slot::{Relation, Slot, confine, start_of};
use crate::spelling::Problem;
use crate::{KeyPart, KeyType};

#[derive(Clone, Debug)]
pub(crate) struct Narrowing {
    /// In a key of several attributes, those that `within` has fixed, with their values.
    pub fixed: Vec<(KeyAttribute, String)>,
    /// The attribute that `range` is of, and those after it.
    pub keys: &'static [DeclaredKey],
    pub range: Range,
    /// What is left of the attribute's pattern. A collection has one for each entity that still fits.
    rests: Vec<Pattern>,
    is_collection: bool,
    /// Why no later part can be narrowed by.
    dead_end: Option<Problem>,
    is_void: bool,
}

impl Narrowing {
    /// The sort keys that start with the literals of an entity's pattern.
    pub fn new(keys: &'static [DeclaredKey]) -> Self {
        let mut narrowing = Self::unopened(keys, false);
        narrowing.open();
        narrowing
    }

    /// Every sort key of the partition. `patterns` are those that the collection's entities give its first attribute.
    pub fn of_collection(keys: &'static [DeclaredKey], patterns: Vec<Pattern>) -> Self {
        let mut narrowing = Self::unopened(keys, true);
        narrowing.open();
        let (lists, templates): (Vec<_>, Vec<_>) =
            patterns.into_iter().partition(|it| it.style == Style::List);
        if narrowing.is_list() {
            narrowing.rests = lists;
        } else if matches!(keys, [DeclaredKey(_, Pattern { segments: [Segment::Literal(_), ..], .. }), ..]) {
            // A text is for the whole key, and a time or a number for the keys that start with one.
            narrowing
                .rests
                .extend(templates.into_iter().filter(|it| matches!(it.segments, [Segment::Part(_), ..])));
        }
        narrowing
    }

    /// The attribute that the range is of.
    pub fn key(&self) -> Option<KeyAttribute> {
        self.keys.first().map(|key| key.0)
    }

    pub fn is_empty(&self) -> bool {
        self.is_void || self.range.is_empty()
    }

    pub fn narrow(&mut self, relation: Relation, value: &dyn KeyPart) -> Result<(), Problem> {
        let (next, operand) = self.next(relation, value)?;
        let spell = |end| operand.spell(next.key, next.pattern, &next.part, end).map(|spelled| spelled.text);
        match relation {
            Relation::StartsWith if next.key.key_type != KeyType::String => {
                return Err(format!("key {} is no String, so nothing starts with a text", next.key.name));
            }
            Relation::StartsWith => {
                let start = start_of(&self.range, next.pattern.style, &spell(End::First)?);
                self.range.narrow_high(after_all_with(&start));
                self.range.narrow_low(Included(start));
            }
            Relation::Within => {
                let text = spell(End::First)?;
                if matches!(operand, Operand::Day(_)) && text != spell(End::Last)? {
                    next.compare(&mut self.range, Relation::Since, &operand)?;
                    next.compare(&mut self.range, Relation::Through, &operand)?;
                    let problem = "has many values in that day, so no part after it can narrow the query";
                    self.dead_end = Some(next.part.refusal(next.key, problem));
                } else {
                    if matches!(operand, Operand::Day(_)) {
                        next.test_finer_time(&mut self.range, Relation::Since, &operand);
                        next.test_finer_time(&mut self.range, Relation::Through, &operand);
                    }
                    if !self.is_list() {
                        self.rests = vec![next.pattern];
                    }
                    self.enter(&text, next.separator);
                }
            }
            _ => next.compare(&mut self.range, relation, &operand)?,
        }
        Ok(())
    }

    fn unopened(keys: &'static [DeclaredKey], is_collection: bool) -> Self {
        Self {
            fixed: Vec::new(),
            keys,
            range: Range::ALL,
            rests: Vec::new(),
            is_collection,
            dead_end: None,
            is_void: false,
        }
    }

    /// Starts on the first of `keys`.
    fn open(&mut self) {
        let Some(DeclaredKey(_, pattern)) = self.keys.first() else { return };
        self.range.start_next_attribute();
        self.rests = vec![*pattern];
        match pattern.segments {
            _ if pattern.style == Style::List => self.enter_literals(),
            // Types that share an index by time share its spelling too, so a pattern that starts with a part stays.
            [Segment::Literal(_), ..] if self.is_collection => self.rests = vec![Pattern::ANY],
            [Segment::Literal(whole)] => self.enter(whole, None),
            [Segment::Literal(start), segments @ ..] => {
                confine(&mut self.range, pattern.style, "", Some(start));
                self.rests = vec![Pattern { segments, ..*pattern }];
            }
            _ => {}
        }
    }

    /// In a collection's list, the literals are what its entities differ in.
    fn enter_literals(&mut self) {
        while let [Pattern { segments: [Segment::Literal(literal), ..], .. }] = self.rests[..]
            && !self.is_collection
        {
            self.enter(literal, Some("#"));
        }
    }

    fn is_list(&self) -> bool {
        self.keys.first().is_some_and(|key| key.1.style == Style::List)
    }

    /// The part that the value is for, and the value as that part would hold it.
    fn next<'a>(&self, relation: Relation, value: &'a dyn KeyPart) -> Result<(Slot, Operand<'a>), Problem> {
        let DeclaredKey(key, pattern) =
            *self.keys.first().ok_or("this table or index has no sort key to narrow a query by")?;
        self.dead_end.clone().map_or(Ok(()), Err)?;
        if let [Pattern { segments: [Segment::Literal(literal), ..], .. }] = self.rests[..]
            && !self.is_collection
            && (*literal != own_text(value) || !matches!(relation, Relation::Within | Relation::StartsWith))
        {
            return Err(format!(
                "key {}: the next part is the literal {literal:?}; give it with `within` first",
                key.name
            ));
        }
        let next = |rest: &Pattern| {
            let (part, separator) = match rest.segments {
                [] => return None,
                [Segment::Literal(_), ..] => (Part::TEXT, Some("#")),
                [Segment::Part(part), ..] if pattern.style == Style::List => (*part, Some("#")),
                [Segment::Part(part), Segment::Literal(separator), ..] => (*part, Some(*separator)),
                [Segment::Part(part), ..] => (*part, None),
            };
            let part = if relation == Relation::StartsWith { Part::ANY } else { part };
            Some(Slot { key, pattern: *rest, part, separator })
        };
        let mut candidates = Vec::from_iter(self.rests.iter().filter_map(next));
        // A collection may be asked for the keys of a type that it does not hold.
        if candidates.is_empty() && self.is_collection && self.is_list() {
            candidates.push(Slot { key, pattern, part: Part::ANY, separator: Some("#") });
        }
        let is_last = !self.is_collection && self.keys.len() == 1;
        choose(key, candidates, value, is_last)
    }

    /// Fixes the next part, and goes on to the one after it.
    fn enter(&mut self, text: &str, separator: Option<&'static str>) {
        confine(&mut self.range, self.keys[0].1.style, text, separator);
        let passed = if self.is_list() || separator.is_none() { 1 } else { 2 };
        self.rests.retain_mut(|rest| {
            let is_another = matches!(rest.segments, [Segment::Literal(own), ..] if *own != text);
            rest.segments = rest.segments.get(passed..).unwrap_or_default();
            !is_another
        });
        if let [DeclaredKey(key, _), _, ..] = self.keys
            && self.rests.iter().all(|rest| rest.segments.is_empty())
        {
            let value = self.range.prefix.clone();
            self.is_void |= !self.range.spans(&value) || !self.range.admits(&value);
            self.fixed.push((*key, value));
            self.keys = &self.keys[1..];
            self.open();
        }
    }
}

/// The first of the parts that the value fits. With `is_last`, nothing follows their patterns.
fn choose(
    key: KeyAttribute,
    candidates: Vec<Slot>,
    value: &dyn KeyPart,
    is_last: bool,
) -> Result<(Slot, Operand<'_>), Problem> {
    let mut chosen = Err(format!("key {} has no further part to narrow a query by", key.name));
    for next in candidates {
        let Part { name, kind, .. } = next.part;
        match (&chosen, Operand::for_part(&next.part, value)) {
            (Err(_), Ok(operand)) => chosen = Ok((next, operand)),
            (Err(_), Err(why)) => {
                let cure = format!("; give {name} with `within` first");
                let cure = if is_last && next.pattern.parts().count() < 2 { "" } else { &cure };
                chosen = Err(format!("key {}: the next part is {name}, {why}{cure}", key.name));
            }
            (Ok((_, Operand::AsGiven(_))), _) | (_, Ok(Operand::AsGiven(_)) | Err(_)) => {}
            (Ok((first, _)), Ok(_)) if (first.part.kind)() == kind() => {}
            (Ok((first, _)), Ok(_)) => {
                let problem = format!("and {name} have different types, so one bound cannot serve both");
                return Err(first.part.refusal(key, &problem));
            }
        }
    }
    chosen
}
