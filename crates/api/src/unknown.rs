//! Query parameters and body fields that a route does not take. The OpenAPI document says which it does.
//!
//! A route refuses them, unless version 0.1 had it: programs may rely on that route accepting them, so
//! it only names them in a header.

use std::sync::LazyLock;

use axum::body::to_bytes;
use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderName, HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::body::MAX_SMALL_BYTES;
use crate::{Problem, openapi};

const HEADER: HeaderName = HeaderName::from_static("evenkeel-ignored");
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// These two keep the header within a gateway's limit, whatever the request holds.
const MOST_NAMES: usize = 10;
const LONGEST_NAME: usize = 40;

/// The `operationId` of each route of version 0.1.
const LENIENT: &str = "add_readings block blocks delete_device delete_item device_shards devices dismiss \
    document erase get_device get_item get_like get_match health ingest items latest \
    like likes_given likes_received matches put_item readings register replace_key \
    set_device_shards set_user_shards summary unblock unlike unmatch user_shards";

static DOCUMENT: LazyLock<Value> = LazyLock::new(openapi);

/// Fields that a handler passed over in a body that it read. It adds this to its answer's extensions.
#[derive(Clone)]
pub(crate) struct IgnoredFields(pub Vec<String>);

pub(crate) async fn refuse_or_name(
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (parts, mut body) = request.into_parts();
    let method =
        if parts.method == Method::HEAD { "get".into() } else { parts.method.as_str().to_lowercase() };
    let operation = &DOCUMENT["paths"][route.as_str()][method];
    if operation.is_null() {
        return Ok(next.run(Request::from_parts(parts, body)).await);
    }

    let mut names = names_in_form(parts.uri.query().unwrap_or_default().as_bytes());
    names.retain(|name| !takes_parameter(operation, name));
    if operation["requestBody"].is_null() {
        let bytes = to_bytes(std::mem::take(&mut body), MAX_SMALL_BYTES).await;
        names.extend(bytes.map_or_else(|_| vec!["body".into()], |bytes| fields_in(&bytes)));
    }
    check(operation["operationId"].as_str().unwrap_or_default(), &names)?;

    let mut response = next.run(Request::from_parts(parts, body)).await;
    names.extend(response.extensions_mut().remove().into_iter().flat_map(|IgnoredFields(names)| names));
    if !names.is_empty() {
        response.headers_mut().extend(header_value(names).map(|value| (HEADER, value)));
    }
    Ok(response)
}

fn takes_parameter(operation: &Value, name: &str) -> bool {
    let mut parameters = operation["parameters"].as_array().into_iter().flatten();
    parameters.any(|parameter| parameter["in"] == "query" && parameter["name"] == name)
}

fn names_in_form(form: &[u8]) -> Vec<String> {
    form_urlencoded::parse(form).map(|(name, _)| name.into()).collect()
}

/// The fields of a body that nothing will read: a JSON object's, or a form's, as `curl --data` sends one.
pub(crate) fn fields_in(bytes: &[u8]) -> Vec<String> {
    match serde_json::from_slice::<Value>(bytes) {
        Ok(Value::Object(object)) => object.into_iter().map(|(name, _)| name).collect(),
        Ok(_) => vec!["body".into()],
        Err(_) => names_in_form(bytes.trim_ascii()),
    }
}

fn check(operation: &str, unknown: &[String]) -> Result<(), Problem> {
    let is_range_end = |name: &&String| ["from", "to"].contains(&name.trim().to_lowercase().as_str());
    if let Some(name) = unknown.iter().find(is_range_end).filter(|_| operation == "delete_device") {
        let cause = "this route deletes the whole device, and its /readings a range; nothing was deleted";
        return Err(Problem::invalid(name.trim(), cause));
    }
    match unknown.first().filter(|_| !LENIENT.split_whitespace().any(|lenient| lenient == operation)) {
        Some(name) => Err(Problem::invalid(&shortened(name), "this route has no such parameter or field")),
        None => Ok(()),
    }
}

fn header_value(mut names: Vec<String>) -> Option<HeaderValue> {
    names.sort();
    names.dedup();
    let escape = |name: &String| utf8_percent_encode(&shortened(name), ESCAPED).to_string();
    Vec::from_iter(names.iter().take(MOST_NAMES).map(escape)).join(", ").try_into().ok()
}

fn shortened(name: &str) -> String {
    name.chars().take(LONGEST_NAME).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_route_of_release_one_accepts_what_it_does_not_know() {
        let unknown = ["form".to_owned()];
        assert!(check("readings", &unknown).is_ok());
        assert!(check("a_later_route", &[]).is_ok());
        let refusal = serde_json::json!(check("a_later_route", &unknown).unwrap_err());
        assert_eq!(refusal["detail"], "form: this route has no such parameter or field");
    }
}
