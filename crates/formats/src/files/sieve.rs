//! Leaves out what an import need not send.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use evenkeel_series::{Mode, Value};

use super::Spooled;

/// What becomes of a spooled reading, given those before it.
pub enum Sifted {
    New(Spooled),
    /// More fields of the reading before.
    More(Spooled),
    /// It is equal to another.
    Repeat,
    /// Later lines give all of its fields.
    Replaced,
}

/// Drops repeats, and the values that a later line replaces. What is left can be sent in any order.
#[derive(Default)]
pub struct Sieve {
    /// The first reading of the last instant and series, or the last one that was added.
    previous: Option<Spooled>,
    /// The names that its instant has a value for, once it has a second reading.
    names: BTreeSet<String>,
}

impl Sieve {
    /// Give it the readings in the order of [`Spool::by_device_and_time`](super::Spool::by_device_and_time).
    pub fn sift(&mut self, reading: Spooled) -> Result<Sifted> {
        let slot = |it: &Spooled| (it.time, it.series, it.mode);
        let previous =
            self.previous.as_ref().filter(|it| slot(it) == slot(&reading) && it.device == reading.device);
        let Some(previous) =
            previous.filter(|it| reading.mode == Mode::Replace || it.values == reading.values)
        else {
            (self.previous, self.names) = (Some(reading.clone()), BTreeSet::new());
            return Ok(Sifted::New(reading));
        };
        if previous.values == reading.values {
            return Ok(Sifted::Repeat);
        }
        let values_of = |it: &Spooled| serde_json::from_str::<BTreeMap<String, Value>>(&it.values);
        if self.names.is_empty() {
            self.names.extend(values_of(previous)?.into_keys());
        }
        let stated: serde_json::Value = serde_json::from_str(&reading.json(""))?;
        let (tags, mut values) =
            (stated["tags"].as_array().map_or(&[][..], Vec::as_slice), values_of(&reading)?);
        values.retain(|name, _| self.names.insert(name.clone()) || tags.iter().any(|tag| tag == name));
        // Fewer values may have another shape, so the tags are always stated.
        let rest =
            if stated["tags"].is_null() { format!(r#","tags":[]{}"#, reading.rest) } else { reading.rest };
        Ok(match values.len() > tags.len() {
            true => Sifted::More(Spooled { values: serde_json::to_string(&values)?, rest, ..reading }),
            false => Sifted::Replaced,
        })
    }
}
