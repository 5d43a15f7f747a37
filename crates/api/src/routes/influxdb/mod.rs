//! The routes that InfluxDB's clients call.

mod health;
mod query;
mod results;
mod write;

use axum::Json;
use axum::extract::Request;
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Routes;
use crate::Problem;
use crate::problem::InfluxProblem;

pub(crate) use write::report_refusals;

pub(crate) const WRITE_PATHS: [&str; 3] = ["/write", "/api/v2/write", "/api/v3/write_lp"];
const OPEN_PATHS: [&str; 3] = ["/ping", "/health", "/ready"];

pub(super) fn routes() -> Routes {
    write::routes().merge(query::routes()).merge(health::routes())
}

/// Whether InfluxDB has a route with this path, and evenkeel too.
pub fn is_influxdb_route(path: &str) -> bool {
    OPEN_PATHS.contains(&path) || is_keyed_influxdb_route(path)
}

pub(crate) fn is_keyed_influxdb_route(path: &str) -> bool {
    WRITE_PATHS.contains(&path) || ["/query", "/api/v2/me"].contains(&path)
}

/// It runs outside all else, so that it sees every error of these routes, whichever layer made it.
pub(crate) async fn word_errors_as_influxdb(request: Request, next: Next) -> Response {
    let is_influxdb_s = is_influxdb_route(request.uri().path());
    let mut response = next.run(request).await;
    if let Some(problem) = response.extensions_mut().remove::<Problem>().filter(|_| is_influxdb_s) {
        *response.body_mut() = Json(InfluxProblem::from(problem)).into_response().into_body();
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
    response
}
