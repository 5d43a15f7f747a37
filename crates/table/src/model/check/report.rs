//! What a check found.

use std::fmt;

use super::items::Verdict;

const MOST_EXAMPLES: usize = 3;
/// Of one kind. Where attributes' names or types are data, each item could otherwise be a finding of its own.
const MOST_FINDINGS: usize = 50;

/// What a [`Check`](super::Check) found. It displays as text for people.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Each difference between the model and the table, once.
    pub findings: Vec<Finding>,
    /// How many items were read. None is if the table has other keys than the schema.
    pub sampled: usize,
    /// Whether those are all of the table's.
    pub is_whole_table: bool,
    /// Each entity's name, and how many of the items only it recognises.
    pub counts: Vec<(&'static str, usize)>,
    /// What the sample cost, worked out from the items' sizes.
    pub read_units: f64,
    table: String,
    units_per_second: u32,
}

/// One difference between a model and its table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about.
    pub kind: FindingKind,
    /// What differs.
    pub message: String,
    /// How many of the sampled items have it. It is 0 for what is not about items.
    pub items: usize,
    /// The keys of up to three of those.
    pub examples: Vec<String>,
}

/// What a [`Finding`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum FindingKind {
    /// The table's primary key is not the schema's.
    Keys,
    /// A declared index is missing, not ready, or not as declared.
    Index,
    /// The table has an index that no entity declares.
    UndeclaredIndex,
    /// TTL is not on the attribute that the entities expire by, or an item's expiry is not in seconds.
    Expiry,
    /// A sample that is not the whole table has no item of an entity, so it says nothing of that.
    Unseen,
    /// No entity recognises an item.
    Unrecognised,
    /// Several entities recognise an item.
    Ambiguous,
    /// An item does not read as the entity that recognises it.
    Unreadable,
    /// An item reads, and a put of it would be refused.
    Unwritable,
    /// A put would lose or change an attribute, or something inside one.
    Attribute,
    /// A put would take an item out of an index or move it there, or the item is missing from one.
    IndexEntry,
}

impl Report {
    /// Whether nothing was found.
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty()
    }

    pub(super) fn new(
        table: &str,
        entities: impl Iterator<Item = &'static str>,
        units_per_second: u32,
    ) -> Self {
        Self {
            findings: Vec::new(),
            sampled: 0,
            is_whole_table: false,
            counts: entities.map(|name| (name, 0)).collect(),
            read_units: 0.0,
            table: table.into(),
            units_per_second,
        }
    }

    pub(super) fn add(&mut self, verdict: Verdict, key: impl Fn() -> String) {
        self.sampled += 1;
        verdict.entity.into_iter().for_each(|position| self.counts[position].1 += 1);
        for (kind, message) in verdict.faults {
            let example = verdict.detail.as_ref().map_or_else(&key, |detail| format!("{} ({detail})", key()));
            self.note(kind, message, Some(example));
        }
    }

    pub(super) fn note(&mut self, kind: FindingKind, message: String, example: Option<String>) {
        let position = |findings: &[Finding], text: &str| {
            findings.iter().position(|finding| finding.kind == kind && finding.message == text)
        };
        let is_full = self.findings.iter().filter(|finding| finding.kind == kind).count() >= MOST_FINDINGS;
        let message = match position(&self.findings, &message) {
            None if is_full => format!("more of this kind than the {MOST_FINDINGS} above"),
            _ => message,
        };
        let at = position(&self.findings, &message).unwrap_or_else(|| {
            self.findings.push(Finding { kind, message, items: 0, examples: Vec::new() });
            self.findings.len() - 1
        });
        let finding = &mut self.findings[at];
        finding.items += usize::from(example.is_some());
        finding.examples.extend(example.filter(|_| finding.items <= MOST_EXAMPLES));
    }

    pub(super) fn end_sample(&mut self, is_whole_table: bool, read_units: f64) {
        (self.is_whole_table, self.read_units) = (is_whole_table, read_units);
        for (name, _) in self.counts.clone().into_iter().filter(|(_, count)| *count == 0 && !is_whole_table) {
            self.note(FindingKind::Unseen, format!("the sample has no {name}"), None);
        }
    }

    pub(super) fn sorted(mut self) -> Self {
        self.findings.sort_by_key(|finding| finding.kind);
        self
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { table, read_units, units_per_second, .. } = self;
        writeln!(f, "Table {table}: {}.", counted(self.findings.len(), "finding"))?;
        if *read_units > 0.0 {
            let (sampled, share) = (
                counted(self.sampled, "item"),
                if self.is_whole_table { "the whole" } else { "a sample of the" },
            );
            writeln!(
                f,
                "Read {sampled}, {share} table, for {read_units} units at {units_per_second} a second or less on average."
            )?;
            let counts = Vec::from_iter(self.counts.iter().map(|(name, count)| format!("{count} {name}")));
            writeln!(f, "Recognised {}.", counts.join(", "))?;
        } else {
            writeln!(f, "No item was read.")?;
        }
        self.findings.iter().try_for_each(|finding| writeln!(f, "- {finding}"))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Stored text may hold a line break, or what a terminal takes for a command.
        let printable = |text: &String| text.replace(char::is_control, "\u{fffd}");
        f.write_str(&printable(&self.message))?;
        if self.items > 0 {
            write!(f, " ({})", counted(self.items, "item"))?;
        }
        self.examples.iter().try_for_each(|example| write!(f, "\n    {}", printable(example)))
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
