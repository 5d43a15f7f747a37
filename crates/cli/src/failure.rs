//! The failures that have an exit code of their own.

use std::fmt::Display;
use std::io::ErrorKind;
use std::process::ExitCode;

use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    BadUsage(String),
    #[error("{0}")]
    BadFile(String),
    #[error("the API answered {status}: {detail}")]
    Refused { status: u16, problem: Value, detail: String },
    #[error("{0}")]
    Unreachable(String),
}

pub fn bad_line(line: u64, problem: impl Display) -> anyhow::Error {
    Failure::BadFile(format!("line {line}: {problem}")).into()
}

pub fn status_of(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref()? {
        Failure::Refused { status, .. } => Some(*status),
        _ => None,
    }
}

/// The API's answer, if it refused the request.
pub fn problem_of(error: &anyhow::Error) -> &Value {
    match error.downcast_ref() {
        Some(Failure::Refused { problem, .. }) => problem,
        _ => &Value::Null,
    }
}

/// Whether the API says that what was asked for does not exist. Other 404s are about the route, as in a stack
/// without sensors, and say nothing of the data.
pub fn is_absent(error: &anyhow::Error) -> bool {
    let problem = problem_of(error);
    problem["code"] == "not_found" && problem["not_served"].is_null()
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    // Whoever reads the output, such as `head`, has had enough.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::from(match error.downcast_ref() {
        Some(Failure::BadUsage(_)) => 2,
        Some(Failure::BadFile(_)) => 3,
        Some(Failure::Refused { .. }) => 4,
        Some(Failure::Unreachable(_)) => 5,
        None => 1,
    })
}
