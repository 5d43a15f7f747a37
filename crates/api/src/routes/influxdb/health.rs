//! What InfluxDB's clients ask before they write.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use utoipa_axum::routes;

use crate::keys::AnyKey;
use crate::params::Params;
use crate::routes::{App, Routes};

/// The version of InfluxDB that has the routes of both 1 and 2.
const VERSION: &str = "1.8.0-evenkeel";
pub(super) const HEADERS: [(&str, &str); 2] = [("x-influxdb-version", VERSION), ("x-influxdb-build", "OSS")];

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(ping)).routes(routes!(health)).routes(routes!(ready)).routes(routes!(me))
}

/// Whether the API is up, as InfluxDB's clients ask it
#[utoipa::path(get, path = "/ping", tag = "service",
    params(
        ("verbose" = Option<String>, Query, description = "Anything but `false` or `0` asks for a body"),
        ("u" = Option<String>, Query, description = "Ignored"),
        ("p" = Option<String>, Query, description = "Ignored"),
        ("wait_for_leader" = Option<String>, Query, description = "Ignored"),
    ),
    responses((status = 204, description = "It is"), (status = 200, description = "Its version", body = Object),
        (status = 400, description = "A parameter is unknown")))]
async fn ping(params: Params) -> Response {
    match params.each("verbose").any(|word| word != "0" && word != "false") {
        true => (HEADERS, Json(json!({"version": VERSION}))).into_response(),
        false => (StatusCode::NO_CONTENT, HEADERS).into_response(),
    }
}

/// Whether the API is up, as InfluxDB 2 answers it
#[utoipa::path(get, path = "/health", operation_id = "influxdb_health", tag = "service",
    responses((status = 200, description = "It is", body = Object)))]
async fn health() -> impl IntoResponse {
    let (name, message) = ("influxdb", "ready for queries and writes");
    (
        HEADERS,
        Json(json!({"name": name, "message": message, "status": "pass", "checks": [], "version": VERSION})),
    )
}

/// Whether the API has started, as InfluxDB 2 answers it
#[utoipa::path(get, path = "/ready", tag = "service", responses((status = 200, description = "It has", body = Object)))]
async fn ready(app: App) -> impl IntoResponse {
    // A function has no time of starting that would mean anything to a client.
    (HEADERS, Json(json!({"status": "ready", "started": app.ambient.clock.now(), "up": "0s"})))
}

/// Whose key this is. AWS IoT Core checks a destination with it
#[utoipa::path(get, path = "/api/v2/me", responses((status = 200, description = "The key is valid", body = Object)))]
async fn me(AnyKey(key): AnyKey) -> Json<Value> {
    Json(json!({"id": key.id, "name": key.owner, "status": "active"}))
}
