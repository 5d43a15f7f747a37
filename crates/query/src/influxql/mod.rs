//! InfluxQL, as InfluxDB 1 answers it. Whatever is not covered is refused by name.
//!
//! ```text
//! text ─ grammar ─▶ syntax ─ plan ─▶ Statement ─ run ─▶ Answer
//!                                                 ▲
//!                        the engine's walk, or a subquery's answer
//! ```
//!
//! `docs/influxql.md` says where it differs from InfluxDB, and why.

mod answer;
mod expression;
mod grammar;
mod name;
mod plan;
mod run;
mod syntax;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use serde_json::{Map, Value as Json};

pub use self::answer::{Answer, Table};
pub use self::run::{Database, HOW_TO_NARROW, spelled_tag};

const MOST_BYTES: usize = 64 << 10;
const MOST_STATEMENTS: usize = 100;

/// One that can be answered.
pub struct Statement(syntax::Statement<plan::Select, plan::Filter>);

impl Statement {
    /// If not, it shows nothing of what is stored.
    pub fn needs_a_read_key(&self) -> bool {
        !matches!(self.0, syntax::Statement::CreateDatabase | syntax::Statement::ShowDatabases)
    }
}

/// One statement or more. `params` has the values of their `$names`. The error says what is wrong.
pub fn parse(text: &str, params: &Map<String, Json>, now: Timestamp) -> Result<Vec<Statement>, String> {
    if text.len() > MOST_BYTES {
        return Err(format!("a query has at most {MOST_BYTES} bytes"));
    }
    let written = grammar::statements(text, params)?;
    match written.len() {
        0 => Err("is missing".into()),
        1..=MOST_STATEMENTS => {
            written.into_iter().map(|it| plan::statement(it, now).map(Statement)).collect()
        }
        _ => Err(format!("a query has at most {MOST_STATEMENTS} statements")),
    }
}
