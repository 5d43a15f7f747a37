//! A range of one key attribute's values.

use std::ops::{Bound, RangeBounds};

use jiff::Timestamp;

use crate::key_part::{SEPARATOR, unescape};
use crate::pattern::FinerTime;
use crate::spelling::Problem;
use crate::{Item, Order};

/// DynamoDB is asked for the keys between the two bounds. Where those are not in the order of their parts, the
/// bounds take in more, and each key's parts are tested.
#[derive(Clone, Debug)]
pub(crate) struct Range {
    /// The parts fixed so far, each with its separator.
    pub prefix: String,
    pub low: Bound<String>,
    pub high: Bound<String>,
    /// Bounds of a part that `low` and `high` do not show, to tie a cursor to.
    pub unshown: Vec<String>,
    /// Why it would miss rows unless both its ends are of some kind, and whether each is.
    pub needs_ends: Option<(Problem, [bool; 2])>,
    /// The times that a field must lie between, where the key holds too little of it to tell.
    pub times: Vec<(FinerTime, Times)>,
    tests: Vec<PartTest>,
}

type Times = (Bound<Timestamp>, Bound<Timestamp>);

#[derive(Clone, Debug)]
struct PartTest {
    /// Where the part starts in the key.
    start: usize,
    separator: Option<&'static str>,
    rule: Rule,
}

/// What a part of a key must be.
#[derive(Clone, Debug)]
pub(crate) enum Rule {
    Between { low: Bound<String>, high: Bound<String>, is_escaped: bool },
    Length(usize),
}

impl Range {
    pub const ALL: Self = Self {
        prefix: String::new(),
        low: Bound::Unbounded,
        high: Bound::Unbounded,
        unshown: Vec::new(),
        needs_ends: None,
        times: Vec::new(),
        tests: Vec::new(),
    };

    /// In a key of several attributes. What was asked of the fields still holds.
    pub fn start_next_attribute(&mut self) {
        let Self { unshown, times, .. } = std::mem::replace(self, Self::ALL);
        (self.unshown, self.times) = (unshown, times);
    }

    /// Leaves only the keys from this bound on, in this direction.
    pub fn start_at(&mut self, bound: Bound<String>, order: Order) {
        match order {
            Order::Ascending => self.narrow_low(bound),
            Order::Descending => self.narrow_high(bound),
        }
    }

    pub fn narrow_low(&mut self, bound: Bound<String>) {
        // Every key is at least the empty text, which DynamoDB would refuse as a bound.
        if bound != Bound::Included(String::new()) {
            narrow(&mut self.low, bound, Order::Ascending);
        }
    }

    pub fn narrow_high(&mut self, bound: Bound<String>) {
        narrow(&mut self.high, bound, Order::Descending);
    }

    /// Leaves only the keys whose part after the prefix keeps the rule.
    pub fn require(&mut self, rule: Rule, separator: Option<&'static str>) {
        self.tests.push(PartTest { start: self.prefix.len(), separator, rule });
    }

    /// Whether the key lies between the bounds, so that a read may stop or go on there.
    pub fn spans(&self, key: &str) -> bool {
        // In a list, the bounds of `within("a")` also let in "a b", as a space sorts before the separator.
        let has_prefix = key.starts_with(&self.prefix) || self.prefix.strip_suffix(SEPARATOR) == Some(key);
        has_prefix && is_between(&self.low, &self.high, key)
    }

    /// Whether a key that it spans is one of those asked for.
    pub fn admits(&self, key: &str) -> bool {
        self.tests.iter().all(|PartTest { start, separator, rule }| {
            let rest = key.get(*start..).unwrap_or_default();
            let part = separator.and_then(|it| rest.split_once(it)).map_or(rest, |(part, _)| part);
            match rule {
                Rule::Between { low, high, is_escaped: true } => is_between(low, high, &unescape(part)),
                Rule::Between { low, high, .. } => is_between(low, high, part),
                Rule::Length(length) => part.len() == *length,
            }
        })
    }

    /// Whether the item's own times are in the range. An item of another type may have none.
    pub fn admits_times(&self, item: &Item) -> bool {
        self.times.iter().all(|(finer, times)| (finer.read)(item).is_none_or(|time| times.contains(&time)))
    }

    /// Why the range, as it stands, could miss rows.
    pub fn problem(&self) -> Option<&Problem> {
        self.needs_ends.as_ref().filter(|(_, ends)| *ends != [true; 2]).map(|(problem, _)| problem)
    }

    /// DynamoDB refuses a range whose ends are the wrong way round.
    pub fn is_empty(&self) -> bool {
        key_of(&self.low).zip(key_of(&self.high)).is_some_and(|(low, high)| low > high)
    }
}

fn is_between(low: &Bound<String>, high: &Bound<String>, text: &str) -> bool {
    RangeBounds::<str>::contains(&(low.as_ref().map(String::as_str), high.as_ref().map(String::as_str)), text)
}

/// The bound that ends all texts with this start. UTF-8 sorts as its characters do.
pub(crate) fn after_all_with(start: &str) -> Bound<String> {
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
