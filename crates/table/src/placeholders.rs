//! Names and values always travel as placeholders, never inside an expression.

use std::borrow::Cow;
use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;

use crate::Item;

/// An attribute, or a place inside it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Path {
    pub root: Cow<'static, str>,
    pub steps: Vec<PathStep>,
    /// It stands for the size of what is there.
    is_size: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PathStep {
    Name(Cow<'static, str>),
    Position(usize),
}

impl Path {
    pub const fn of(root: Cow<'static, str>) -> Self {
        Self { root, steps: Vec::new(), is_size: false }
    }

    pub fn size(&self) -> Self {
        Self { is_size: true, ..self.clone() }
    }
}

/// The names and values behind one request's expressions.
#[derive(Default)]
pub(crate) struct Placeholders {
    names: HashMap<String, String>,
    values: Item,
}

impl Placeholders {
    pub fn name(&mut self, name: &str) -> String {
        let placeholder = format!("#n{}", self.names.len());
        self.names.insert(placeholder.clone(), name.into());
        placeholder
    }

    pub fn path(&mut self, path: &Path) -> String {
        let mut text = self.name(&path.root);
        for step in &path.steps {
            text += &match step {
                PathStep::Name(name) => format!(".{}", self.name(name)),
                PathStep::Position(position) => format!("[{position}]"),
            };
        }
        if path.is_size { format!("size({text})") } else { text }
    }

    pub fn value(&mut self, value: AttributeValue) -> String {
        let placeholder = format!(":v{}", self.values.len());
        self.values.insert(placeholder.clone(), value);
        placeholder
    }

    /// DynamoDB refuses an empty map, so each is `None` when unused.
    pub fn finish(self) -> (Option<HashMap<String, String>>, Option<Item>) {
        ((!self.names.is_empty()).then_some(self.names), (!self.values.is_empty()).then_some(self.values))
    }
}
