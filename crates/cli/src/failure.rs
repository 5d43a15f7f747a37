//! The failures that have an exit code of their own.

use std::io::ErrorKind;
use std::process::ExitCode;

use evenkeel_formats::files::Refusal;
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the API answered {status}: {detail}")]
    Refused { status: u16, problem: Value, detail: String },
    #[error("{0}")]
    Unreachable(String),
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
    ExitCode::from(match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Refusal::BadUsage(_)), _) => 2,
        (Some(Refusal::BadFile(_)), _) => 3,
        (_, Some(Failure::Refused { .. })) => 4,
        (_, Some(Failure::Unreachable(_))) => 5,
        (None, None) => 1,
    })
}
