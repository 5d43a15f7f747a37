//! The grammar of expressions, from the operator that binds least to the one that binds most.

use evenkeel_series::Value;
use winnow::Parser;
use winnow::combinator::{alt, opt, preceded, separated};

use super::token::{
    Input, Parsed, bracketed, constant, duration, expect, identifier, keyword, mark, pattern, refuse, word,
};
use crate::influxql::expression::{Comparison, Expression, Math, Operation, Operator};
use crate::influxql::name::{Key, Kind, Name};
use crate::influxql::syntax::{Term, Written};

type Level = fn(&mut Input) -> Parsed<Written>;

pub(super) fn expression(input: &mut Input) -> Parsed<Written> {
    joined(input, "or", Operation::Or, |input| joined(input, "and", Operation::And, comparison))
}

fn joined(input: &mut Input, by: &'static str, operation: Operation, operand: Level) -> Parsed<Written> {
    let mut operands: Vec<_> = separated(1.., operand, keyword(by)).parse_next(input)?;
    Ok(if operands.len() == 1 { operands.remove(0) } else { Expression::Apply(operation, operands) })
}

fn comparison(input: &mut Input) -> Parsed<Written> {
    let left = sum(input)?;
    if let Some(is_negated) = opt(alt((mark("=~").value(false), mark("!~").value(true)))).parse_next(input)? {
        let pattern = expect("a regular expression", pattern).parse_next(input)?;
        return Ok(Expression::Apply(Operation::Match { pattern, is_negated }, vec![left]));
    }
    let comparison = alt((
        mark("=").value(Comparison::Equal),
        alt((mark("!="), mark("<>"))).value(Comparison::Unequal),
        mark("<=").value(Comparison::AtMost),
        mark("<").value(Comparison::Less),
        mark(">=").value(Comparison::AtLeast),
        mark(">").value(Comparison::Greater),
    ));
    Ok(match opt((comparison, sum)).parse_next(input)? {
        Some((comparison, right)) => Expression::Apply(Operation::Compare(comparison), vec![left, right]),
        None => left,
    })
}

fn sum(input: &mut Input) -> Parsed<Written> {
    use Operator::{Add, BitOr, BitXor, Subtract};
    chain(input, [("+", Add), ("-", Subtract), ("|", BitOr), ("^", BitXor)], product)
}

fn product(input: &mut Input) -> Parsed<Written> {
    use Operator::{BitAnd, Divide, Multiply, Remainder};
    chain(input, [("*", Multiply), ("/", Divide), ("%", Remainder), ("&", BitAnd)], signed)
}

fn chain(input: &mut Input, marks: [(&'static str, Operator); 4], operand: Level) -> Parsed<Written> {
    let (mut operands, mut operators) = (vec![operand(input)?], Vec::new());
    while let Some(operator) = opt(alt(marks.map(|(text, it)| mark(text).value(it)))).parse_next(input)? {
        operators.push(operator);
        operands.push(operand(input)?);
    }
    Ok(if operators.is_empty() {
        operands.remove(0)
    } else {
        Expression::Apply(Operation::Arithmetic(operators), operands)
    })
}

fn signed(input: &mut Input) -> Parsed<Written> {
    let sign = opt(alt((mark("-"), mark("+")))).parse_next(input)?;
    Ok(match expect("a name, a value or (", atom).parse_next(input)? {
        atom if sign != Some("-") => atom,
        Expression::Leaf(Term::Duration(nanos)) => Expression::Leaf(Term::Duration(-nanos)),
        atom => {
            let factors = vec![Expression::Constant(Some(Value::Integer(-1))), atom];
            Expression::simplified(Operation::Arithmetic(vec![Operator::Multiply]), factors)
        }
    })
}

fn atom(input: &mut Input) -> Parsed<Written> {
    alt((
        bracketed(expression),
        duration.map(|nanos| Expression::Leaf(Term::Duration(nanos))),
        constant.map(|value| Expression::Constant(Some(value))),
        call,
        preceded(keyword("distinct"), key)
            .map(|key| Expression::Leaf(Term::Call("distinct".into(), vec![key]))),
        key,
    ))
    .parse_next(input)
}

fn call(input: &mut Input) -> Parsed<Written> {
    let name = word.parse_next(input)?.to_ascii_lowercase();
    let arguments: Vec<_> = match opt((mark("("), mark(")"))).parse_next(input)? {
        Some(_) => Vec::new(),
        None => bracketed(separated(1.., expression, mark(","))).parse_next(input)?,
    };
    match Math::named(&name) {
        Some(math) if math.arguments == arguments.len() => {
            Ok(Expression::Apply(Operation::Math(math), arguments))
        }
        Some(math) => refuse(format!("{name}() takes {} argument(s)", math.arguments)),
        None => Ok(Expression::Leaf(Term::Call(name, arguments))),
    }
}

fn key(input: &mut Input) -> Parsed<Written> {
    let dotted = separated(1.., identifier, mark(".")).map(|parts: Vec<_>| Name::Is(parts.join(".").into()));
    let name = alt((mark("*").value(Name::Any), pattern.map(Name::Like), dotted)).parse_next(input)?;
    let cast = opt(preceded(mark("::"), word)).parse_next(input)?.map(str::to_ascii_lowercase);
    let kind = match cast.as_deref() {
        None => Kind::Either,
        // Numbers are all of one type.
        Some("field" | "float") => Kind::Field,
        Some("tag") => Kind::Tag,
        Some(other) => {
            return refuse(format!("::{other:.40} is not supported; ::field, ::float and ::tag are"));
        }
    };
    Ok(Expression::Leaf(Term::Key(Key { name, kind })))
}
