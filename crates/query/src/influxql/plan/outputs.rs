//! What stands between `SELECT` and `FROM`.

use std::time::Duration;

use super::{Call, Reduction};
use crate::influxql::expression::{Expression, Operation};
use crate::influxql::name::{Key, Kind, Name};
use crate::influxql::syntax::{Term, Written};

pub(in crate::influxql) struct Outputs {
    pub time_name: String,
    pub all: Vec<Output>,
    /// No two are equal.
    pub calls: Vec<Call>,
}

/// A column, or one for each name that its wildcard matches.
pub(in crate::influxql) struct Output {
    pub expression: Expression<Input>,
    pub name: String,
    pub is_aliased: bool,
}

pub(in crate::influxql) enum Input {
    Key(Key),
    /// Its place among the calls.
    Call(usize),
}

impl Outputs {
    pub(super) fn of(fields: &[(Written, Option<String>)], every: Option<Duration>) -> Result<Self, String> {
        let mut outputs = Self { time_name: "time".into(), all: Vec::new(), calls: Vec::new() };
        for (written, alias) in fields {
            match written {
                Expression::Leaf(Term::Key(key)) if key.is_time() => {
                    outputs.time_name = alias.clone().unwrap_or(outputs.time_name)
                }
                _ => outputs.add(written, alias.as_deref(), every)?,
            }
        }
        outputs.check().map(|()| outputs)
    }

    fn add(&mut self, written: &Written, alias: Option<&str>, every: Option<Duration>) -> Result<(), String> {
        let is_a_condition = |node: &Written| matches!(node, Expression::Apply(operation, _) if !matches!(operation, Operation::Arithmetic(_) | Operation::Math(_)));
        if written.nodes().any(is_a_condition) {
            return Err("a comparison, AND or OR is supported only in WHERE".into());
        }
        let mut tags = Vec::new();
        let expression = written.try_replace(&mut |term| match term {
            Term::Key(key) if !key.is_time() => Ok(Expression::Leaf(Input::Key(key.clone()))),
            Term::Key(_) | Term::Duration(_) => {
                Err("arithmetic on times or durations is not supported in SELECT".to_owned())
            }
            Term::Call(name, arguments) => {
                let call = Call::of(name, arguments, every)?;
                if let Reduction::Ranked { tags: its, .. } = &call.reduction {
                    tags.clone_from(its);
                }
                let known = self.calls.iter().position(|known| *known == call);
                self.calls.extend(known.is_none().then_some(call));
                Ok(Expression::Leaf(Input::Call(known.unwrap_or(self.calls.len() - 1))))
            }
        })?;
        if expression.leaves().next().is_none() {
            return Err("each column must have a field or a tag".into());
        }
        if expression.leaves().filter(|input| self.name_of(input).exact().is_none()).count() > 1 {
            return Err("a column can have only one * or regular expression".into());
        }
        self.all.push(Output {
            expression,
            name: alias.map_or_else(|| name_of(written), Into::into),
            is_aliased: alias.is_some(),
        });
        self.all.extend(tags.into_iter().map(|tag| Output {
            name: tag.to_string(),
            expression: Expression::Leaf(Input::Key(Key { name: Name::Is(tag), kind: Kind::Tag })),
            is_aliased: false,
        }));
        Ok(())
    }

    fn check(&self) -> Result<(), String> {
        let gives_many =
            |call: &&Call| matches!(call.reduction, Reduction::Ranked { .. } | Reduction::Distinct);
        let is_alone = self.calls.len() == 1 && self.calls[0].field.exact().is_some();
        match self.calls.iter().find(gives_many) {
            _ if self.all.is_empty() => Err("SELECT needs a field besides time".into()),
            Some(call) if !is_alone => Err(format!("{}() takes one field, and cannot stand beside another function", call.name)),
            _ if self.keys().next().is_none() || self.calls.is_empty() || (is_alone && self.calls[0].is_a_selector()) => Ok(()),
            _ => Err("fields and tags can stand beside only one function, and only a selector such as last() or max()".into()),
        }
    }

    /// The fields and tags that are shown as they are in a row.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        let inputs = self.all.iter().flat_map(|output| output.expression.leaves());
        inputs.filter_map(|input| if let Input::Key(key) = input { Some(key) } else { None })
    }

    pub fn name_of<'a>(&'a self, input: &'a Input) -> &'a Name {
        match input {
            Input::Key(key) => &key.name,
            Input::Call(at) => &self.calls[*at].field,
        }
    }
}

/// The names of its outermost functions and fields, joined.
fn name_of(written: &Written) -> String {
    match written {
        Expression::Leaf(Term::Key(key)) => key.name.exact().map(ToString::to_string).unwrap_or_default(),
        Expression::Leaf(Term::Call(name, _)) => name.clone(),
        Expression::Apply(Operation::Math(math), _) => math.name.into(),
        Expression::Apply(_, operands) => {
            Vec::from_iter(operands.iter().map(name_of).filter(|it| !it.is_empty())).join("_")
        }
        Expression::Leaf(Term::Duration(_)) | Expression::Constant(_) => String::new(),
    }
}
