//! InfluxQL, as far as senders need it. Whatever else is asked is refused by name.

use winnow::Parser;
use winnow::ascii::multispace0;
use winnow::combinator::{alt, delimited, preceded, repeat, separated, terminated};
use winnow::token::{any, none_of, take_till};

/// How much of a refused statement an error repeats.
const QUOTED_CHARS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statement {
    /// It does nothing, because a user is one database.
    CreateDatabase,
    ShowDatabases,
}

/// One statement or more. The error says what is wrong.
pub fn parse(text: &str) -> Result<Vec<Statement>, String> {
    let words = terminated(repeat::<_, _, Vec<&str>, _, _>(.., preceded(multispace0, word)), multispace0);
    let all: Vec<Vec<&str>> =
        separated(.., words, ';').parse(text).map_err(|_| "has a quote that is never closed")?;
    let statements = all.iter().filter(|words| !words.is_empty()).map(|words| statement(words));
    Some(statements.collect::<Result<Vec<_>, _>>()?).filter(|all| !all.is_empty()).ok_or("is missing".into())
}

fn word<'a>(input: &mut &'a str) -> winnow::Result<&'a str> {
    let quoted = |mark: char| {
        delimited(mark, repeat::<_, _, (), _, _>(.., alt((preceded('\\', any), none_of(mark)))), mark).take()
    };
    alt((quoted('"'), quoted('\''), take_till(1.., [' ', '\t', '\r', '\n', ';', '"', '\''])))
        .parse_next(input)
}

fn statement(words: &[&str]) -> Result<Statement, String> {
    let upper = Vec::from_iter(words.iter().take(4).map(|word| word.to_uppercase()));
    match Vec::from_iter(upper.iter().map(String::as_str))[..] {
        ["CREATE", "DATABASE", _] | ["CREATE", "DATABASE", _, "WITH"] => Ok(Statement::CreateDatabase),
        ["SHOW", "DATABASES"] => Ok(Statement::ShowDatabases),
        _ => {
            let start = String::from_iter(words.join(" ").chars().take(QUOTED_CHARS));
            Err(format!("{start:?} is not supported; only CREATE DATABASE and SHOW DATABASES are"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Statement::{CreateDatabase, ShowDatabases};
    use super::*;

    #[test]
    fn senders_statements_are_read_and_any_other_refuses_them_all() {
        assert_eq!(
            parse(r#"create database "a;\" b" ; Show  Databases;"#).unwrap(),
            [CreateDatabase, ShowDatabases]
        );
        assert_eq!(parse("CREATE DATABASE telegraf WITH NAME autogen\n").unwrap(), [CreateDatabase]);
        for (text, words) in [
            (" ; ", "is missing"),
            ("CREATE DATABASE", "not supported"),
            ("CREATE DATABASE a DROP DATABASE a", "not supported"),
            ("CREATE DATABASE \"a", "never closed"),
            ("SHOW DATABASES; DROP DATABASE a", "\"DROP DATABASE a\" is not supported"),
            ("SELECT * FROM m WHERE t = 'a;b'", "\"SELECT * FROM m"),
        ] {
            assert!(parse(text).unwrap_err().contains(words), "{text}");
        }
    }
}
