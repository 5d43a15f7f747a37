//! InfluxQL's words, numbers and marks. Each parser also takes the blanks and comments after it.

use evenkeel_series::Value;
use serde_json::{Map, Value as Json};
use winnow::ascii::{Caseless, digit0, digit1, multispace1};
use winnow::combinator::{alt, not, opt, preceded, repeat, terminated};
use winnow::error::{ContextError, ErrMode};
use winnow::token::{none_of, one_of, take_till, take_until, take_while};
use winnow::{Parser, Stateful};

use crate::influxql::MOST_BYTES;
use crate::influxql::name::Pattern;

const MOST_NESTING: usize = 20;
const MOST_PATTERNS: usize = 100;
const MOST_SUBQUERIES: usize = 100;
/// How much of the text an error repeats.
const QUOTED_CHARS: usize = 40;
/// InfluxDB reserves more, but these are all that could be taken for a name.
const RESERVED: [&str; 19] = [
    "and", "as", "by", "distinct", "false", "from", "group", "into", "limit", "offset", "on", "or", "order",
    "select", "slimit", "soffset", "true", "where", "with",
];

#[derive(Debug)]
pub(super) struct State<'a> {
    params: &'a Map<String, Json>,
    nesting: usize,
    patterns: usize,
    subqueries: usize,
    /// Of the texts that stand in for parameters.
    bound_bytes: usize,
}

pub(super) type Input<'a> = Stateful<&'a str, State<'a>>;
pub(super) type Error = ErrMode<ContextError<String>>;
pub(super) type Parsed<T> = Result<T, Error>;

pub(super) fn input<'a>(text: &'a str, params: &'a Map<String, Json>) -> Input<'a> {
    Stateful { input: text, state: State { params, nesting: 0, patterns: 0, subqueries: 0, bound_bytes: 0 } }
}

/// An error after which no other way is tried.
pub(super) fn refuse<T>(cause: impl Into<String>) -> Parsed<T> {
    let mut error = ContextError::new();
    error.push(cause.into());
    Err(ErrMode::Cut(error))
}

/// What comes next, for an error.
pub(super) fn ahead(input: &Input) -> String {
    match input.input {
        "" => "the end".into(),
        rest => format!("`{}`", String::from_iter(rest.chars().take(QUOTED_CHARS)).trim_end()),
    }
}

pub(super) fn expect<'a, T>(
    what: &'static str,
    mut parser: impl Parser<Input<'a>, T, Error>,
) -> impl Parser<Input<'a>, T, Error> {
    move |input: &mut Input<'a>| match opt(parser.by_ref()).parse_next(input)? {
        Some(found) => Ok(found),
        None => refuse(format!("expected {what}, but found {}", ahead(input))),
    }
}

/// The limit on nesting keeps all that goes through a statement within its stack.
pub(super) fn bracketed<'a, T>(
    mut inside: impl Parser<Input<'a>, T, Error>,
) -> impl Parser<Input<'a>, T, Error> {
    move |input: &mut Input<'a>| {
        mark("(").parse_next(input)?;
        if input.state.nesting == MOST_NESTING {
            return refuse(format!("brackets, calls and subqueries are nested at most {MOST_NESTING} deep"));
        }
        input.state.nesting += 1;
        let found = inside.parse_next(input);
        input.state.nesting -= 1;
        found.and_then(|found| expect(")", mark(")")).parse_next(input).map(|_| found))
    }
}

pub(super) fn count_a_subquery(input: &mut Input) -> Parsed<()> {
    input.state.subqueries += 1;
    match input.state.subqueries {
        ..=MOST_SUBQUERIES => Ok(()),
        _ => refuse(format!("a query has at most {MOST_SUBQUERIES} subqueries")),
    }
}

pub(super) fn blank(input: &mut Input) -> Parsed<()> {
    let comment = alt((("--", take_till(0.., '\n')).void(), ("/*", take_until(0.., "*/"), "*/").void()));
    repeat(.., alt((multispace1.void(), comment))).parse_next(input)
}

pub(super) fn mark<'a>(text: &'static str) -> impl Parser<Input<'a>, &'a str, Error> {
    terminated(text, blank)
}

fn is_in_a_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// One keyword, or several with a space between each two.
pub(super) fn keyword<'a>(words: &'static str) -> impl Parser<Input<'a>, (), Error> {
    move |input: &mut Input<'a>| {
        words
            .split(' ')
            .try_for_each(|word| (Caseless(word), not(one_of(is_in_a_word)), blank).void().parse_next(input))
    }
}

pub(super) fn word<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    terminated(preceded(not(digit1), take_while(1.., is_in_a_word)), blank).parse_next(input)
}

pub(super) fn identifier(input: &mut Input) -> Parsed<String> {
    let is_free = |word: &str| !RESERVED.iter().any(|reserved| word.eq_ignore_ascii_case(reserved));
    alt((quoted('"'), word.verify(is_free).map(Into::into))).parse_next(input)
}

pub(super) fn quoted<'a>(quote: char) -> impl Parser<Input<'a>, String, Error> {
    let escape = expect(
        "n, a quote or a backslash after a backslash",
        alt(('n'.value('\n'), one_of(['\\', '"', '\'']))),
    );
    let letters = repeat(.., alt((preceded('\\', escape), none_of([quote, '\n']))));
    preceded(quote, terminated(letters, (expect("the closing quote", quote), blank)))
}

pub(super) fn pattern(input: &mut Input) -> Parsed<Pattern> {
    // A backslash escapes only a slash, also when another backslash stands before it.
    let letters = repeat(.., alt((r"\/".value('/'), none_of(['/', '\n']))));
    let end = (expect("the / that ends a regular expression", '/'), blank);
    let text: String = preceded('/', terminated(letters, end)).parse_next(input)?;
    input.state.patterns += 1;
    if input.state.patterns > MOST_PATTERNS {
        return refuse(format!("a query has at most {MOST_PATTERNS} regular expressions"));
    }
    Pattern::new(&text).or_else(refuse)
}

/// In nanoseconds.
pub(super) fn duration(input: &mut Input) -> Parsed<i64> {
    let unit = alt((
        "ns".value(1),
        one_of(['u', 'µ']).value(1_000),
        "ms".value(1_000_000),
        's'.value(1_000_000_000),
        'm'.value(60_000_000_000),
        'h'.value(3_600_000_000_000),
        'd'.value(86_400_000_000_000),
        'w'.value(604_800_000_000_000),
    ));
    let part = (digit1, unit).map(|(count, unit): (&str, i64)| count.parse::<i64>().ok()?.checked_mul(unit));
    let sum = repeat(1.., part).fold(|| Some(0_i64), |sum, part| sum?.checked_add(part?));
    let nanos = terminated(sum, (not(one_of(is_in_a_word)), blank)).parse_next(input)?;
    nanos.map_or_else(|| refuse("a duration is at most 292 years"), Ok)
}

pub(super) fn constant(input: &mut Input) -> Parsed<Value> {
    let flag = alt((keyword("true").value(true), keyword("false").value(false))).map(Value::Boolean);
    alt((quoted('\'').map(Value::Text), number, flag, bound)).parse_next(input)
}

fn number(input: &mut Input) -> Parsed<Value> {
    let digits = alt(((digit1, opt(('.', digit0))).take(), ('.', digit1).take())).parse_next(input)?;
    let unit = expect("a number, or a duration in ns, u, ms, s, m, h, d or w", not(one_of(is_in_a_word)));
    (unit, blank).parse_next(input)?;
    let float = || digits.parse().ok().filter(|it: &f64| it.is_finite()).map(Value::Float);
    digits.parse().ok().map(Value::Integer).or_else(float).map_or_else(|| refuse("a number is too large"), Ok)
}

/// A parameter is only ever a value, so its text is never read as InfluxQL.
fn bound(input: &mut Input) -> Parsed<Value> {
    let bare = terminated(take_while(1.., is_in_a_word), blank).map(String::from);
    let name = preceded('$', expect("a parameter's name", alt((quoted('"'), bare)))).parse_next(input)?;
    let shown = String::from_iter(name.chars().take(QUOTED_CHARS));
    let Some(json) = input.state.params.get(&name) else { return refuse(format!("params has no {shown:?}")) };
    input.state.bound_bytes += json.as_str().map_or(0, str::len);
    if input.state.bound_bytes > MOST_BYTES {
        return refuse(format!(
            "parameters have at most {MOST_BYTES} bytes, counted each time that they are used"
        ));
    }
    serde::Deserialize::deserialize(json)
        .or_else(|_| refuse(format!("params.{shown} must be a text, a number or a boolean")))
}
