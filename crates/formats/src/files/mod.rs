//! People's files. Every file is checked to its end before any of it is used.
//!
//! Each format has a module that reads a `source` into an `intake`. That checks the readings, notes what the
//! `report` says of them, and keeps them in the `spool`, which gives them back in order.

mod annotated;
pub mod cells;
mod comments;
mod export;
mod intake;
mod json;
mod likes;
mod line_protocol;
mod missing;
mod names;
mod points;
mod questions;
mod readings;
mod report;
mod rows;
mod sieve;
mod source;
mod spellings;
mod spool;
mod table;
mod tagging;
#[cfg(test)]
mod tests;
mod times;
mod workbook;

pub use export::{Decimals, Export, Spreadsheet};
pub use likes::{Like, LikeOptions, LikesFile};
pub use readings::ReadingOptions;
pub use sieve::{Sieve, Sifted};
pub use source::Input;
pub use spool::{DeviceRange, Spool, Spooled};
pub use tagging::{Guess, Guesses};

/// Why a file is not read. It is found among an error's causes.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    BadUsage(String),
    #[error("{0}")]
    BadFile(String),
}

fn bad_line(line: u64, problem: impl std::fmt::Display) -> anyhow::Error {
    Refusal::BadFile(format!("line {line}: {problem}")).into()
}

/// Empty text counts as digits.
fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// As much of a file's text as a message quotes.
fn excerpt(text: &str) -> String {
    text.chars().take(60).collect()
}
