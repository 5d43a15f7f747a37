//! The routes that take line protocol, and the count of what they refuse.

use std::fmt::Write;

use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use evenkeel_formats::FleetBatch;
use evenkeel_iot::{Ingested, UserKey};
use utoipa_axum::routes;

use super::WRITE_PATHS;
use crate::body::Body;
use crate::keys::{Gateway, key_in};
use crate::params::Params;
use crate::routes::{App, Routes};
use crate::state::deadline;
use crate::{Application, Code, Problem};

const NAMED_BAD_LINES: usize = 10;

/// How many lines of a partial write were refused.
#[derive(Clone, Copy)]
struct RefusedLines(usize);

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(write_v1)).routes(routes!(write_v2)).routes(routes!(write_v3))
}

/// Store line protocol, as InfluxDB 1 takes it
#[utoipa::path(post, path = "/write", request_body(content = String, content_type = "text/plain"),
    params(
        ("p" = Option<String>, Query, description = "The key, for a client that cannot send a header"),
        ("u" = Option<String>, Query, description = "Ignored"),
        ("db" = Option<String>, Query, description = "Ignored"),
        ("rp" = Option<String>, Query, description = "Ignored"),
        ("consistency" = Option<String>, Query, description = "Ignored"),
    ),
    responses((status = 204, description = "All lines are stored. After a 400 that says `partial write`, all the others are")))]
async fn write_v1(app: App, gateway: Gateway, params: Params, body: Body) -> Result<Response, Problem> {
    write(app, gateway, &params, body).await
}

/// Store line protocol, as InfluxDB 2 takes it
#[utoipa::path(post, path = "/api/v2/write", request_body(content = String, content_type = "text/plain"),
    params(
        ("org" = Option<String>, Query, description = "Ignored"),
        ("orgID" = Option<String>, Query, description = "Ignored"),
        ("bucket" = Option<String>, Query, description = "Ignored"),
        ("consistency" = Option<String>, Query, description = "Ignored"),
    ),
    responses((status = 204, description = "All lines are stored. After a 400 that says `partial write`, all the others are")))]
async fn write_v2(app: App, gateway: Gateway, params: Params, body: Body) -> Result<Response, Problem> {
    write(app, gateway, &params, body).await
}

/// Store line protocol, as InfluxDB 3 takes it
#[utoipa::path(post, path = "/api/v3/write_lp", request_body(content = String, content_type = "text/plain"),
    params(
        ("accept_partial" = Option<bool>, Query, description = "With `false`, one bad line refuses them all"),
        ("db" = Option<String>, Query, description = "Ignored"),
        ("org" = Option<String>, Query, description = "Ignored"),
        ("bucket" = Option<String>, Query, description = "Ignored"),
        ("no_sync" = Option<String>, Query, description = "Ignored. The answer always waits for storage"),
    ),
    responses((status = 204, description = "All lines are stored. After a 400 that says `partial write`, all the others are")))]
async fn write_v3(app: App, gateway: Gateway, params: Params, body: Body) -> Result<Response, Problem> {
    write(app, gateway, &params, body).await
}

async fn write(
    app: App,
    Gateway(key): Gateway,
    params: &Params,
    Body(body): Body,
) -> Result<Response, Problem> {
    let precision = params.text("precision")?.map(str::parse).transpose();
    let precision = precision.map_err(|cause| Problem::invalid("precision", cause))?.unwrap_or_default();
    let partial = params.get("accept_partial", "true or false", |text| text.parse().ok())?.unwrap_or(true);
    let reader = app.iot.ingest.line_reader(&key, precision);
    let batch = FleetBatch::parse_lines(&body, reader, app.ambient.clock.now(), partial)?;
    let Ingested { stored, rejected, .. } = app.iot.ingest.fleet(&key, batch, deadline()).await?;
    if rejected.is_empty() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    // Telegraf takes these first two words to mean that it should not send the batch again.
    let mut detail = format!("partial write: {stored} stored, and {} refused.", rejected.len());
    rejected.iter().take(NAMED_BAD_LINES).for_each(|bad| _ = write!(detail, " {}.", bad.detail));
    Ok((Extension(RefusedLines(rejected.len())), Problem::new(Code::InvalidReading, detail)).into_response())
}

/// Counts and logs what a sender is about to drop, for an alarm. A request that is refused whole counts as one line.
/// One that carries nothing like a write key is a stranger's, and does not count.
pub(crate) async fn report_refusals(app: App, request: Request, next: Next) -> Response {
    if !WRITE_PATHS.contains(&request.uri().path()) {
        return next.run(request).await;
    }
    let (mut parts, body) = request.into_parts();
    let secret = key_in(&mut parts, &app).await.ok().flatten();
    let response = next.run(Request::from_parts(parts, body)).await;
    let secret = secret.filter(|it| UserKey::could_be(it) && app.served.contains(&Application::Sensors));
    let problem = response.extensions().get::<Problem>().filter(|_| response.status().is_client_error());
    if let Some((secret, problem)) = secret.zip(problem) {
        let lines = response.extensions().get().map_or(1, |RefusedLines(lines)| *lines);
        let key = app.iot.user_keys.recent(&secret).await.ok().flatten();
        let (user, key) = key.as_ref().map(|key| (key.owner.as_str(), key.name.as_str())).unzip();
        tracing::warn!(user, key, lines, cause = problem.detail(), "lines were refused");
        app.ambient.metrics.count("RefusedLines", lines);
    }
    response
}
