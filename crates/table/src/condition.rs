//! Conditions on an item, for a write or a filter.

use std::ops::Not;

use aws_sdk_dynamodb::types::AttributeValue;
use jiff::Timestamp;

use crate::declaration::Role;
use crate::placeholders::{Path, Placeholders};
use crate::{Attribute, Entity, Error, Expiry, Result, Schema};

/// Something that must be true of the stored item, for a write to happen or for a filter to let it through.
/// Start one from an [`Attribute`], and negate it with `!`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Condition(pub(crate) Node);

#[derive(Clone, Debug)]
pub(crate) enum Node {
    Exists(Path),
    Compare(Path, &'static str, AttributeValue),
    Call(&'static str, Path, AttributeValue),
    In(Path, Vec<AttributeValue>),
    Not(Box<Node>),
    Join(&'static str, Vec<Node>),
    /// Reported when the request is sent, so that building a condition cannot fail.
    Invalid(String),
}

impl Condition {
    /// The stored item is an `E`, expired or not. In a table with no type attribute, any item is.
    pub fn is<E: Entity>() -> Self {
        match E::Table::TYPE_ATTRIBUTE {
            Some(name) => Self::holds(name, Some(&AttributeValue::S(E::TYPE.into()))),
            None => Self(Node::Exists(Path::of(E::Table::PARTITION_KEY.into()))),
        }
    }

    /// No item of any type is stored under the key.
    pub fn vacant<S: Schema>() -> Self {
        Self::holds(S::PARTITION_KEY, None)
    }

    /// Both are true.
    pub fn and(self, other: Self) -> Self {
        self.join("AND", other)
    }

    /// One or both are true.
    pub fn or(self, other: Self) -> Self {
        self.join("OR", other)
    }

    /// A chain of one operator stays flat, so that its length does not become depth.
    fn join(self, operator: &'static str, other: Self) -> Self {
        let mut operands = match self.0 {
            Node::Join(own, operands) if own == operator => operands,
            node => vec![node],
        };
        operands.push(other.0);
        Self(Node::Join(operator, operands))
    }

    /// Adds this to a condition that may not be there yet.
    pub(crate) fn add_to(self, earlier: &mut Option<Self>) {
        *earlier = Some(match earlier.take() {
            Some(earlier) => earlier.and(self),
            None => self,
        });
    }

    /// The attribute has this value, or none.
    pub(crate) fn holds(name: &str, value: Option<&AttributeValue>) -> Self {
        let path = Path::of(name.to_owned().into());
        match value {
            Some(value) => Self(Node::Compare(path, "=", value.clone())),
            None => !Self(Node::Exists(path)),
        }
    }

    pub(crate) fn from_result(node: Result<Node>) -> Self {
        Self(node.unwrap_or_else(|error| Node::Invalid(error.to_string())))
    }

    /// A read at `now` would show an `E`.
    pub(crate) fn present<E: Entity>(now: Timestamp) -> Self {
        match Self::hidden::<E>(now) {
            Some(hidden) => Self::is::<E>().and(!hidden),
            None => Self::is::<E>(),
        }
    }

    /// The key is vacant, or holds an `E` that reads already hide.
    pub(crate) fn absent<E: Entity>(now: Timestamp) -> Self {
        match Self::hidden::<E>(now) {
            Some(hidden) => Self::vacant::<E::Table>().or(Self::is::<E>().and(hidden)),
            None => Self::vacant::<E::Table>(),
        }
    }

    fn hidden<E: Entity>(now: Timestamp) -> Option<Self> {
        let hiding = E::DECLARATION.attribute_with(Role::Expiry { hides: true });
        hiding.map(|name| Attribute::<Expiry>::named(name).at_most(Expiry::passed_at(now)))
    }

    pub(crate) fn render(self, placeholders: &mut Placeholders) -> Result<String> {
        self.0.render(placeholders)
    }

    /// The first attribute that it looks at and that passes this test.
    pub(crate) fn find_attribute(&self, test: &dyn Fn(&str) -> bool) -> Option<&str> {
        self.0.find_attribute(test)
    }

    /// Text that is the same for equal conditions in any process, to tie a cursor to a filter.
    pub(crate) fn identity(&self) -> String {
        let mut placeholders = Placeholders::default();
        let expression = self.clone().render(&mut placeholders).unwrap_or_default();
        let (names, values) = placeholders.finish();
        let mut identity = serde_json::json!([expression, names, values.map(serde_dynamo::Item::from)]);
        identity.sort_all_objects();
        identity.to_string()
    }
}

impl Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        Self(Node::Not(self.0.into()))
    }
}

impl Node {
    fn find_attribute(&self, test: &dyn Fn(&str) -> bool) -> Option<&str> {
        match self {
            Self::Exists(path) | Self::Compare(path, ..) | Self::Call(_, path, _) | Self::In(path, _) => {
                Some(&*path.root).filter(|name| test(name))
            }
            Self::Not(inner) => inner.find_attribute(test),
            Self::Join(_, operands) => operands.iter().find_map(|operand| operand.find_attribute(test)),
            Self::Invalid(_) => None,
        }
    }

    fn render(self, placeholders: &mut Placeholders) -> Result<String> {
        Ok(match self {
            Self::Exists(path) => format!("attribute_exists({})", placeholders.path(&path)),
            Self::Compare(path, operator, value) => {
                format!("{} {operator} {}", placeholders.path(&path), placeholders.value(value))
            }
            Self::Call(function, path, value) => {
                format!("{function}({}, {})", placeholders.path(&path), placeholders.value(value))
            }
            Self::In(path, values) => {
                let values = Vec::from_iter(values.into_iter().map(|value| placeholders.value(value)));
                format!("{} IN ({})", placeholders.path(&path), values.join(", "))
            }
            Self::Not(inner) => match *inner {
                Self::Exists(path) => format!("attribute_not_exists({})", placeholders.path(&path)),
                inner => format!("NOT ({})", inner.render(placeholders)?),
            },
            Self::Join(operator, operands) => {
                let operands = operands.into_iter().map(|node| node.operand(placeholders));
                operands.collect::<Result<Vec<_>>>()?.join(&format!(" {operator} "))
            }
            Self::Invalid(problem) => return Err(Error::Invalid(problem)),
        })
    }

    /// An expression has at most 4 KB, so only what needs parentheses gets any.
    fn operand(self, placeholders: &mut Placeholders) -> Result<String> {
        match self {
            Self::Join(..) => Ok(format!("({})", self.render(placeholders)?)),
            _ => self.render(placeholders),
        }
    }
}
