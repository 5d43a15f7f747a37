//! The HTTP API: routes, access rules and OpenAPI. It never knows where it runs.
//!
//! The host verifies who is calling, and adds a [`Caller`] to the request's extensions. A request
//! without one reaches only the open routes and those that take a key.

mod access;
mod application;
mod body;
mod keys;
mod openapi;
mod params;
mod period;
mod problem;
mod routes;
mod state;
mod unknown;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::{Router, http};
use evenkeel_ambient::Ambient;
use evenkeel_catalog::Catalog;
use evenkeel_dating::Dating;
use evenkeel_iot::Iot;

use crate::state::{Applications, Shared};

pub use access::{Caller, Role};
pub use application::Application;
pub use openapi::openapi;
pub use problem::{Code, Problem};
pub use routes::is_influxdb_route;

/// When a request is cut off, in time to answer before the gateway's 30 seconds are over.
const TIME_LIMIT: Duration = Duration::from_secs(25);

/// A router with only the routes of the `served` applications. It never calls the others.
pub fn router(
    served: &[Application],
    paused: &[Application],
    dating: Dating,
    iot: Arc<Iot>,
    catalog: Catalog,
    ambient: Ambient,
) -> Router {
    let (router, _) = routes::of(served).split_for_parts();
    let described = served.to_vec();
    let document = LazyLock::new(Box::new(move || openapi::of(&described)) as _);
    let app = Arc::new(Applications { dating, iot, catalog, ambient, served: served.to_vec(), document });
    let are_sensors_paused = paused.contains(&Application::Sensors);
    router
        .route_layer(middleware::from_fn_with_state(app.clone(), unknown::refuse))
        .fallback(async move |app: State<Shared>, method: http::Method, uri: http::Uri| {
            // A sender drops what gets a 404, and keeps what gets a 503.
            match are_sensors_paused && routes::is_a_sender_s(&method, uri.path()) {
                true => Problem::new(
                    Code::Paused,
                    "sensors are paused on this stack; send the request again later",
                ),
                false => Problem::no_such_route(&app.served),
            }
        })
        .method_not_allowed_fallback(async |method: http::Method| {
            Problem::new(Code::MethodNotAllowed, format!("method: this route does not take {method}"))
        })
        .layer(middleware::from_fn(access::require_identity))
        .layer(middleware::from_fn(limit_time))
        .layer(middleware::map_response_with_state(app.clone(), report_damage))
        .layer(middleware::from_fn_with_state(app.clone(), routes::report_refusals))
        .layer(middleware::from_fn(routes::word_errors_as_influxdb))
        .with_state(app)
}

async fn report_damage(app: State<Shared>, response: Response) -> Response {
    app.report_damage(usize::from(response.extensions().get().is_some_and(Problem::is_damage)));
    response
}

async fn limit_time(request: Request, next: Next) -> Result<Response, Problem> {
    let answer = tokio::time::timeout(TIME_LIMIT, next.run(request)).await;
    answer.map_err(|_| Problem::new(Code::Unavailable, "the request ran out of time; send it again"))
}
