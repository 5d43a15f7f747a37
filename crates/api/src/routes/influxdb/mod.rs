//! The routes that InfluxDB's clients write to.

use std::fmt::Write;

use axum::Json;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use evenkeel_formats::{FleetBatch, LineReader};
use evenkeel_iot::Ingested;
use utoipa_axum::routes;

use super::{App, Routes};
use crate::body::Body;
use crate::keys::Gateway;
use crate::params::Params;
use crate::problem::InfluxProblem;
use crate::state::deadline;
use crate::{Code, Problem};

pub(crate) const WRITE_PATHS: [&str; 2] = ["/api/v2/write", "/write"];
/// The version of InfluxDB that also has both routes.
const VERSION: &str = "1.8.0-evenkeel";
const NAMED_BAD_LINES: usize = 10;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(write_v2)).routes(routes!(write_v1)).routes(routes!(ping))
}

/// Store line protocol, as InfluxDB 2 takes it
#[utoipa::path(post, path = "/api/v2/write", request_body(content = String, content_type = "text/plain"),
    params(
        ("precision" = Option<String>, Query, pattern = "^(ns|us|ms|s|n|u|m|h)$", description = "The times' unit; `ns` by default"),
        ("org" = Option<String>, Query, description = "Ignored"),
        ("orgID" = Option<String>, Query, description = "Ignored"),
        ("bucket" = Option<String>, Query, description = "Ignored"),
        ("consistency" = Option<String>, Query, description = "Ignored"),
    ),
    responses((status = 204, description = "All lines are stored. After a 400 that names lines, all the others are")))]
async fn write_v2(app: App, gateway: Gateway, params: Params, body: Body) -> Result<StatusCode, Problem> {
    write(app, gateway, &params, body).await
}

/// Store line protocol, as InfluxDB 1 takes it
#[utoipa::path(post, path = "/write", request_body(content = String, content_type = "text/plain"),
    params(
        ("precision" = Option<String>, Query, pattern = "^(ns|us|ms|s|n|u|m|h)$", description = "The times' unit; `ns` by default"),
        ("p" = Option<String>, Query, description = "The key, for a client that cannot send a header"),
        ("u" = Option<String>, Query, description = "Ignored"),
        ("db" = Option<String>, Query, description = "Ignored"),
        ("rp" = Option<String>, Query, description = "Ignored"),
        ("consistency" = Option<String>, Query, description = "Ignored"),
    ),
    responses((status = 204, description = "All lines are stored. After a 400 that names lines, all the others are")))]
async fn write_v1(app: App, gateway: Gateway, params: Params, body: Body) -> Result<StatusCode, Problem> {
    write(app, gateway, &params, body).await
}

async fn write(
    app: App,
    Gateway(key): Gateway,
    params: &Params,
    Body(body): Body,
) -> Result<StatusCode, Problem> {
    let precision = params.text("precision")?.map(str::parse).transpose();
    let precision = precision.map_err(|cause| Problem::invalid("precision", cause))?.unwrap_or_default();
    let reader = LineReader::new(&key.device_tags, &key.prefix, precision);
    let batch = FleetBatch::parse_lines(&body, reader, app.ambient.clock.now())?;
    let Ingested { stored, rejected, .. } = app.iot.ingest.fleet(&key, batch, deadline()).await?;
    if rejected.is_empty() {
        return Ok(StatusCode::NO_CONTENT);
    }
    // Telegraf takes these first two words to mean that it should not send the batch again.
    let mut detail = format!("partial write: {stored} stored, and {} refused.", rejected.len());
    rejected.iter().take(NAMED_BAD_LINES).for_each(|bad| _ = write!(detail, " {}.", bad.detail));
    Err(Problem::new(Code::InvalidReading, detail))
}

/// Whether the API is up, as InfluxDB's clients ask it
#[utoipa::path(get, path = "/ping", tag = "service", responses((status = 204, description = "It is")))]
async fn ping() -> impl IntoResponse {
    (StatusCode::NO_CONTENT, [("x-influxdb-version", VERSION)])
}

/// It runs outside all else, so that it sees every error of these routes, whichever layer made it.
pub(crate) async fn word_errors_as_influxdb(request: Request, next: Next) -> Response {
    let is_write = WRITE_PATHS.contains(&request.uri().path());
    let mut response = next.run(request).await;
    if let Some(problem) = response.extensions_mut().remove::<Problem>().filter(|_| is_write) {
        *response.body_mut() = Json(InfluxProblem::from(problem)).into_response().into_body();
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
    response
}
