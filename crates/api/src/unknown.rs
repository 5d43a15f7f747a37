//! Refuses the query parameters and body fields that a route does not take. The OpenAPI document says which
//! it does. A route that takes a body checks that body's fields itself.

use axum::body::to_bytes;
use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use serde_json::Value;

use crate::Problem;
use crate::body::MAX_SMALL_BYTES;
use crate::state::Shared;

/// How much of a client's own text an error repeats.
const LONGEST_NAME: usize = 40;

pub(crate) async fn refuse(
    app: State<Shared>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (parts, mut body) = request.into_parts();
    let method =
        if parts.method == Method::HEAD { "get".into() } else { parts.method.as_str().to_lowercase() };
    let operation = &app.document["paths"][route.as_str()][method];
    if operation.is_null() {
        return Ok(next.run(Request::from_parts(parts, body)).await);
    }
    let outcome = if parts.method == Method::DELETE { "; nothing was deleted" } else { "" };

    let mut names = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    if let Some((name, _)) = names.find(|(name, _)| parameters(operation).all(|known| known != name)) {
        let known = Some(Vec::from_iter(parameters(operation)).join(", ")).filter(|known| !known.is_empty());
        let known = known.as_deref().unwrap_or("none");
        return Err(refusal(&name, format!("this route has no such parameter; it takes {known}{outcome}")));
    }
    if operation["requestBody"].is_null() {
        let bytes = to_bytes(std::mem::take(&mut body), MAX_SMALL_BYTES).await;
        if let Some(name) = bytes.map_or_else(|_| Some("body".into()), |bytes| first_field(&bytes)) {
            return Err(refusal(&name, format!("this route takes no body{outcome}")));
        }
    }
    Ok(next.run(Request::from_parts(parts, body)).await)
}

fn parameters(operation: &Value) -> impl Iterator<Item = &str> {
    let all = operation["parameters"].as_array().into_iter().flatten();
    all.filter(|parameter| parameter["in"] == "query").filter_map(|parameter| parameter["name"].as_str())
}

/// What to name of a body that nothing would read. Some clients send `{}` with every request, so that passes.
fn first_field(bytes: &[u8]) -> Option<String> {
    match serde_json::from_slice(bytes) {
        Ok(Value::Object(object)) => object.into_iter().next().map(|(name, _)| name),
        _ => (!bytes.trim_ascii().is_empty()).then(|| "body".into()),
    }
}

fn refusal(name: &str, cause: String) -> Problem {
    Problem::invalid(&String::from_iter(name.chars().take(LONGEST_NAME)), cause)
}
