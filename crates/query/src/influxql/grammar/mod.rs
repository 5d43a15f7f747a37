//! The grammar of statements. It has none that writes or deletes.

mod expression;
mod token;

use evenkeel_series::Value;
use jiff::tz::TimeZone;
use serde_json::{Map, Value as Json};
use winnow::Parser;
use winnow::combinator::{alt, eof, not, opt, peek, preceded, repeat, separated, terminated};
use winnow::token::{any, none_of};

use self::expression::expression;
use self::token::{
    Error, Input, Parsed, ahead, blank, bracketed, constant, count_a_subquery, expect, identifier, keyword,
    mark, pattern, quoted, refuse, word,
};
use super::expression::Expression;
use super::name::Name;
use super::syntax::{self, Fill, Listing, Select, Show, Slice, Source, Written};

type Statement = syntax::Statement<Select, Option<Written>>;

pub(super) fn statements(text: &str, params: &Map<String, Json>) -> Result<Vec<Statement>, String> {
    let ends = || repeat::<_, _, (), _, _>(.., mark(";"));
    let end = expect("the next clause, ; or the end", alt((peek(";"), eof)));
    let mut all = preceded((blank, ends()), repeat(.., terminated(statement, (end, ends()))));
    all.parse_next(&mut token::input(text, params)).map_err(|error: Error| {
        let cause = error.into_inner().ok().and_then(|error| error.context().next().cloned());
        cause.unwrap_or_else(|| "is not InfluxQL".into())
    })
}

fn statement(input: &mut Input) -> Parsed<Statement> {
    let start = ahead(input);
    peek(any).parse_next(input)?;
    let known = alt((
        select.map(|select| Statement::Select(select.into())),
        (keyword("create database"), identifier, opt((keyword("with"), options)))
            .map(|_| Statement::CreateDatabase),
        keyword("show databases").map(|()| Statement::ShowDatabases),
        (keyword("show retention policies"), database).map(|_| Statement::ShowRetentionPolicies),
        show,
    ));
    opt(known).parse_next(input)?.map_or_else(
        || {
            refuse(format!(
                "{start} is not supported; SELECT, CREATE DATABASE, and SHOW DATABASES, RETENTION POLICIES, MEASUREMENTS, \
                 SERIES, TAG KEYS, TAG VALUES and FIELD KEYS are"
            ))
        },
        Ok,
    )
}

/// Those of a database. They mean nothing here.
fn options(input: &mut Input) -> Parsed<()> {
    repeat(.., alt((quoted('"').void(), none_of(';').void()))).parse_next(input)
}

/// Any name means the user's one database.
fn database(input: &mut Input) -> Parsed<()> {
    clause("on", expect("a database", identifier)).void().parse_next(input)
}

fn clause<'a, T>(
    words: &'static str,
    rest: impl Parser<Input<'a>, T, Error>,
) -> impl Parser<Input<'a>, Option<T>, Error> {
    opt(preceded(keyword(words), rest))
}

fn list<'a, T>(item: impl Parser<Input<'a>, T, Error>) -> impl Parser<Input<'a>, Vec<T>, Error> {
    separated(1.., item, mark(","))
}

fn select(input: &mut Input) -> Parsed<Select> {
    let field = (expression, clause("as", expect("an alias", identifier)));
    let fields = preceded(keyword("select"), list(field)).parse_next(input)?;
    if opt(keyword("into")).parse_next(input)?.is_some() {
        return refuse("INTO is not supported, as no statement writes");
    }
    let subquery = bracketed(preceded(count_a_subquery, expect("SELECT", select)))
        .map(|select| Source::Subquery(select.into()));
    let source = expect("a measurement or a subquery", alt((subquery, measurement.map(Source::Measurement))));
    Ok(Select {
        fields,
        sources: preceded(expect("FROM", keyword("from")), list(source)).parse_next(input)?,
        condition: clause("where", expression).parse_next(input)?,
        by: clause("group by", list(expression)).parse_next(input)?.unwrap_or_default(),
        fill: clause("fill", bracketed(fill)).parse_next(input)?.unwrap_or(Fill::Null),
        is_descending: clause("order by", order).parse_next(input)?,
        rows: slice(input, "limit", "offset")?,
        series: slice(input, "slimit", "soffset")?,
        zone: clause("tz", bracketed(zone)).parse_next(input)?,
    })
}

/// A database and a retention policy may stand before it. Any means the user's one.
fn measurement(input: &mut Input) -> Parsed<Name> {
    preceded(opt((identifier, mark("."), opt((opt(identifier), mark("."))))), name).parse_next(input)
}

fn name(input: &mut Input) -> Parsed<Name> {
    alt((pattern.map(Name::Like), identifier.map(|name| Name::Is(name.into())))).parse_next(input)
}

fn fill(input: &mut Input) -> Parsed<Fill> {
    let number = expression.verify_map(|written| match written {
        Expression::Constant(Some(value)) if value.as_number().is_some() => Some(Fill::Number(value)),
        _ => None,
    });
    let fill = alt((
        keyword("null").value(Fill::Null),
        keyword("none").value(Fill::None),
        keyword("previous").value(Fill::Previous),
        keyword("linear").value(Fill::Linear),
        number,
    ));
    expect("null, none, previous, linear or a number", fill).parse_next(input)
}

/// Whether it is descending.
fn order(input: &mut Input) -> Parsed<bool> {
    let direction = || alt((keyword("desc").value(true), keyword("asc").value(false)));
    let time = identifier.verify(|name: &str| name.eq_ignore_ascii_case("time"));
    let order = alt((direction(), preceded(time, opt(direction())).map(|it| it == Some(true))));
    expect("time, as ORDER BY supports nothing else", order).parse_next(input)
}

fn slice(input: &mut Input, limit: &'static str, offset: &'static str) -> Parsed<Slice> {
    let whole = |value| if let Value::Integer(count) = value { usize::try_from(count).ok() } else { None };
    let count = |word| clause(word, expect("a whole number", constant.verify_map(whole)));
    let (limit, offset) = (count(limit), count(offset)).parse_next(input)?;
    Ok(Slice { offset: offset.unwrap_or(0), limit: limit.filter(|limit| *limit > 0) })
}

fn zone(input: &mut Input) -> Parsed<TimeZone> {
    let known = |value: Value| TimeZone::get(value.as_text()?).ok().filter(|zone| !zone.is_unknown());
    expect("a time zone such as 'Europe/Berlin'", constant.verify_map(known)).parse_next(input)
}

fn show(input: &mut Input) -> Parsed<Statement> {
    let what = alt((
        keyword("measurements").map(|()| Some(Listing::Measurements)),
        keyword("tag keys").map(|()| Some(Listing::TagKeys)),
        keyword("field keys").map(|()| Some(Listing::FieldKeys)),
        keyword("series").map(|()| Some(Listing::Series)),
        keyword("tag values").map(|()| None),
    ));
    let counts =
        word.verify(|word: &str| ["cardinality", "exact"].iter().any(|it| word.eq_ignore_ascii_case(it)));
    let listing = preceded(keyword("show"), terminated(what, (not(counts), database))).parse_next(input)?;
    let measurements = alt((
        preceded((keyword("with measurement"), alt((mark("=~"), mark("=")))), measurement)
            .map(|name| vec![name]),
        preceded(keyword("from"), list(expect("a measurement", measurement))),
    ));
    Ok(Statement::Show(Show {
        measurements: opt(measurements).parse_next(input)?.unwrap_or(vec![Name::Any]),
        listing: listing.map_or_else(|| expect("WITH KEY = and a tag", tag_values).parse_next(input), Ok)?,
        filter: clause("where", expression).parse_next(input)?,
        rows: slice(input, "limit", "offset")?,
    }))
}

fn tag_values(input: &mut Input) -> Parsed<Listing> {
    let is_negated = alt((
        alt((mark("=~"), mark("="))).value(false),
        alt((mark("!~"), mark("!="), mark("<>"))).value(true),
    ));
    let keys =
        alt(((keyword("in").value(false), bracketed(list(name))), (is_negated, name.map(|name| vec![name]))));
    preceded(keyword("with key"), keys)
        .map(|(is_negated, keys)| Listing::TagValues { keys, is_negated })
        .parse_next(input)
}
