//! Expressions, and their values. `None` is null.

use std::borrow::Cow;
use std::cmp::Ordering;

use evenkeel_series::Value;

use super::name::Pattern;

/// Its leaves are what was written at first, and in the end the places of values in a row.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Expression<Leaf> {
    Leaf(Leaf),
    Constant(Option<Value>),
    /// A chain such as `a + b - c` is one node, so a tree is no deeper than its brackets.
    Apply(Operation, Vec<Self>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Operation {
    /// One between each two operands, from left to right.
    Arithmetic(Vec<Operator>),
    Math(Math),
    Compare(Comparison),
    Match {
        pattern: Pattern,
        is_negated: bool,
    },
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    BitAnd,
    BitOr,
    BitXor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Math {
    pub name: &'static str,
    pub arguments: usize,
    function: fn(f64, f64) -> f64,
}

impl<Leaf> Expression<Leaf> {
    pub const fn of(truth: bool) -> Self {
        Self::Constant(Some(Value::Boolean(truth)))
    }

    /// Whether it holds, if that does not depend on a leaf.
    pub fn truth(&self) -> Option<bool> {
        if let Self::Constant(value) = self { Some(*value == Some(Value::Boolean(true))) } else { None }
    }

    /// It and all that is inside it, from left to right.
    pub fn nodes(&self) -> impl Iterator<Item = &Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            let node = stack.pop()?;
            if let Self::Apply(_, operands) = node {
                stack.extend(operands.iter().rev());
            }
            Some(node)
        })
    }

    /// About the bytes that it takes.
    pub fn weight(&self) -> usize {
        let text = |node: &Self| if let Self::Constant(Some(value)) = node { value.text_bytes() } else { 0 };
        self.nodes().map(|node| size_of::<Self>() + text(node)).sum()
    }

    pub fn leaves(&self) -> impl Iterator<Item = &Leaf> {
        self.nodes().filter_map(|node| if let Self::Leaf(leaf) = node { Some(leaf) } else { None })
    }

    /// With an expression in place of each leaf, and whatever is then constant worked out.
    pub fn try_replace<New, Error>(
        &self,
        replace: &mut impl FnMut(&Leaf) -> Result<Expression<New>, Error>,
    ) -> Result<Expression<New>, Error> {
        match self {
            Self::Leaf(leaf) => replace(leaf),
            Self::Constant(value) => Ok(Expression::Constant(value.clone())),
            Self::Apply(operation, operands) => {
                let operands = operands.iter().map(|it| it.try_replace(replace)).collect::<Result<_, _>>()?;
                Ok(Expression::simplified(operation.clone(), operands))
            }
        }
    }

    pub fn replace<New>(&self, mut replace: impl FnMut(&Leaf) -> Expression<New>) -> Expression<New> {
        let Ok(replaced) = self.try_replace::<_, std::convert::Infallible>(&mut |leaf| Ok(replace(leaf)));
        replaced
    }

    pub fn simplified(operation: Operation, mut operands: Vec<Self>) -> Self {
        if let Operation::And | Operation::Or = operation {
            let decisive = operation == Operation::Or;
            if operands.iter().any(|it| it.truth() == Some(decisive)) {
                return Self::of(decisive);
            }
            operands.retain(|it| it.truth().is_none());
        }
        let is_constant = operands.iter().all(|it| matches!(it, Self::Constant(_)));
        let applied = Self::Apply(operation, operands);
        if is_constant { Self::Constant(applied.value(&|_| None).map(Cow::into_owned)) } else { applied }
    }

    pub fn holds<'v>(&'v self, leaf: &impl Fn(&'v Leaf) -> Option<Cow<'v, Value>>) -> bool {
        self.value(leaf).is_some_and(|value| *value == Value::Boolean(true))
    }

    pub fn value<'v>(&'v self, leaf: &impl Fn(&'v Leaf) -> Option<Cow<'v, Value>>) -> Option<Cow<'v, Value>> {
        let (operation, operands) = match self {
            Self::Leaf(it) => return leaf(it),
            Self::Constant(value) => return value.as_ref().map(Cow::Borrowed),
            Self::Apply(operation, operands) => (operation, operands),
        };
        let operand = |at: usize| operands[at].value(leaf);
        Some(Cow::Owned(match operation {
            Operation::Arithmetic(operators) => {
                let apply =
                    |left: Value, (operator, at): (&Operator, _)| operator.apply(&left, &*operand(at)?);
                operators.iter().zip(1..).try_fold(operand(0)?.into_owned(), apply)?
            }
            Operation::Math(math) => {
                let second = if math.arguments == 2 { operand(1)?.as_number()? } else { 0.0 };
                math.apply(&*operand(0)?, second)?
            }
            Operation::Compare(comparison) => {
                Value::Boolean(comparison.holds(operand(0).as_deref(), operand(1).as_deref()))
            }
            Operation::Match { pattern, is_negated } => {
                Value::Boolean(pattern.matches(operand(0)?.as_text()?) != *is_negated)
            }
            Operation::And => Value::Boolean(operands.iter().all(|it| it.holds(leaf))),
            Operation::Or => Value::Boolean(operands.iter().any(|it| it.holds(leaf))),
        }))
    }
}

/// `None` for what JSON has no number for.
pub(super) fn finite(float: f64) -> Option<Value> {
    float.is_finite().then_some(Value::Float(float))
}

impl Operator {
    /// Integers stay exact while they fit. As in InfluxDB, a division by zero gives zero.
    pub fn apply(self, left: &Value, right: &Value) -> Option<Value> {
        let exact = match (left, right) {
            (&Value::Integer(a), &Value::Integer(b)) => match self {
                Self::Add => a.checked_add(b),
                Self::Subtract => a.checked_sub(b),
                Self::Multiply => a.checked_mul(b),
                Self::Divide => None,
                Self::Remainder => Some(a.checked_rem(b).unwrap_or(0)),
                Self::BitAnd => Some(a & b),
                Self::BitOr => Some(a | b),
                Self::BitXor => Some(a ^ b),
            },
            (&Value::Boolean(a), &Value::Boolean(b)) => {
                let is_bitwise = matches!(self, Self::BitAnd | Self::BitOr | Self::BitXor);
                let bit = self.apply(&Value::Integer(a.into()), &Value::Integer(b.into()));
                return is_bitwise.then(|| Value::Boolean(bit == Some(Value::Integer(1))));
            }
            _ => None,
        };
        let (a, b) = (left.as_number()?, right.as_number()?);
        exact.map(Value::Integer).or_else(|| match self {
            Self::Add => finite(a + b),
            Self::Subtract => finite(a - b),
            Self::Multiply => finite(a * b),
            Self::Divide => finite(if b == 0.0 { 0.0 } else { a / b }),
            Self::Remainder => finite(a % b),
            Self::BitAnd | Self::BitOr | Self::BitXor => None,
        })
    }
}

impl Comparison {
    /// The same with its sides exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::AtMost => Self::AtLeast,
            Self::Greater => Self::Less,
            Self::AtLeast => Self::AtMost,
            Self::Equal | Self::Unequal => self,
        }
    }

    /// Null, or a value of another type, is neither equal nor unequal.
    fn holds(self, left: Option<&Value>, right: Option<&Value>) -> bool {
        let order = match (left, right) {
            (Some(Value::Boolean(a)), Some(Value::Boolean(b))) => a.cmp(b),
            (Some(Value::Text(a)), Some(Value::Text(b))) => a.cmp(b),
            (Some(a), Some(b)) if a.as_number().is_some() && b.as_number().is_some() => match (a, b) {
                (Value::Integer(a), Value::Integer(b)) => a.cmp(b),
                _ => a.as_number().partial_cmp(&b.as_number()).unwrap_or(Ordering::Equal),
            },
            _ => return false,
        };
        let is_ordered = left.is_some_and(|it| it.as_number().is_some());
        match self {
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::Less => is_ordered && order.is_lt(),
            Self::AtMost => is_ordered && order.is_le(),
            Self::Greater => is_ordered && order.is_gt(),
            Self::AtLeast => is_ordered && order.is_ge(),
        }
    }
}

impl Math {
    pub fn named(name: &str) -> Option<Self> {
        let of = |name, arguments, function| Self { name, arguments, function };
        [
            of("abs", 1, |x, _| x.abs()),
            of("round", 1, |x, _| x.round()),
            of("floor", 1, |x, _| x.floor()),
            of("ceil", 1, |x, _| x.ceil()),
            of("sqrt", 1, |x, _| x.sqrt()),
            of("exp", 1, |x, _| x.exp()),
            of("ln", 1, |x, _| x.ln()),
            of("log2", 1, |x, _| x.log2()),
            of("log10", 1, |x, _| x.log10()),
            of("sin", 1, |x, _| x.sin()),
            of("cos", 1, |x, _| x.cos()),
            of("tan", 1, |x, _| x.tan()),
            of("asin", 1, |x, _| x.asin()),
            of("acos", 1, |x, _| x.acos()),
            of("atan", 1, |x, _| x.atan()),
            of("atan2", 2, f64::atan2),
            of("log", 2, f64::log),
            of("pow", 2, f64::powf),
        ]
        .into_iter()
        .find(|math| math.name == name)
    }

    fn apply(self, first: &Value, second: f64) -> Option<Value> {
        match (self.name, first) {
            // A large integer has no float of its own.
            ("round" | "floor" | "ceil", Value::Integer(_)) => Some(first.clone()),
            ("abs", &Value::Integer(integer)) if integer > i64::MIN => Some(Value::Integer(integer.abs())),
            _ => finite((self.function)(first.as_number()?, second)),
        }
    }
}

impl PartialEq for Math {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}
