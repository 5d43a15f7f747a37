//! The fields and tags that a statement has met. Nothing lists them beforehand, so wildcards are expanded after the read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_series::Value;

use crate::influxql::name::Kind;
use crate::influxql::plan::{Call, Select};

#[derive(Default)]
pub(super) struct Schema {
    /// By number.
    pub fields: Vec<Field>,
    pub numbers: BTreeMap<Arc<str>, usize>,
    pub tags: BTreeSet<Arc<str>>,
    /// How many tracks have been numbered.
    tracks: usize,
}

pub(super) struct Field {
    pub name: Arc<str>,
    /// Whether its values are shown as they are.
    pub is_shown: bool,
    /// The calls that take it, each with the number of its **track**: what that call makes of this field.
    pub tracks: Vec<(usize, usize)>,
    pub types: Types,
}

/// Which types some values had.
#[derive(Clone, Copy, Default)]
pub(super) struct Types([bool; 3]);

impl Schema {
    /// The field's number, unless the statement has no use for it.
    pub fn add(&mut self, name: &str, select: &Select, is_in_the_condition: bool) -> Option<usize> {
        if let Some(number) = self.numbers.get(name) {
            return Some(*number);
        }
        let calls = select.outputs.calls.iter().enumerate().filter(|(_, call)| call.field.matches(name));
        let tracks = Vec::from_iter(calls.map(|(at, _)| at).zip(self.tracks..));
        let is_shown = select.outputs.keys().any(|key| key.matches(Kind::Field, name));
        (is_shown || is_in_the_condition || !tracks.is_empty()).then(|| {
            let name = Arc::<str>::from(name);
            self.tracks += tracks.len();
            self.numbers.insert(name.clone(), self.fields.len());
            self.fields.push(Field { name, is_shown, tracks, types: Types::default() });
            self.fields.len() - 1
        })
    }

    /// Those that had a value, each with its number, in order of name.
    pub fn met(&self) -> impl Iterator<Item = (usize, &Field)> {
        self.numbers
            .values()
            .map(|at| (*at, &self.fields[*at]))
            .filter(|(_, field)| field.types.names().next().is_some())
    }
}

impl Types {
    const EXAMPLES: [(&str, Value); 3] = [
        ("boolean", Value::Boolean(false)),
        ("float", Value::Integer(0)),
        ("string", Value::Text(String::new())),
    ];

    #[inline]
    pub fn add(&mut self, value: &Value) {
        self.0[match value {
            Value::Boolean(_) => 0,
            Value::Integer(_) | Value::Float(_) => 1,
            Value::Text(_) => 2,
        }] = true;
    }

    fn examples(self) -> impl Iterator<Item = (&'static str, Value)> {
        Self::EXAMPLES.into_iter().zip(self.0).filter_map(|(example, is_met)| is_met.then_some(example))
    }

    /// InfluxDB's. A stored number does not say whether it was sent as an integer.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.examples().map(|(name, _)| name)
    }

    pub fn suit(self, call: &Call) -> bool {
        self.examples().any(|(_, value)| call.takes(&value))
    }

    /// Whether a number can stand in for a missing value.
    pub fn allow_numbers(self) -> bool {
        self.0[1] || self.0 == [false; 3]
    }
}
