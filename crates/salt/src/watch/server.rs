//! `GET /metrics` for Prometheus, and `POST /alerts` for Alertmanager.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::{get, post};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::{Status, metrics};
use crate::flags::locked;

#[derive(Deserialize)]
struct Notification {
    alerts: Vec<Alert>,
}

#[derive(Deserialize)]
struct Alert {
    status: String,
    labels: HashMap<String, String>,
}

/// Alerts need `Authorization: Bearer <alert_token>`, and without a token all are refused.
pub fn router(status: Arc<Mutex<Status>>, alert_token: Option<String>) -> Router {
    let shown = status.clone();
    let expected = alert_token.filter(|token| !token.is_empty()).map(|token| format!("Bearer {token}"));
    let receive = async move |headers: HeaderMap, body: Bytes| {
        let pair = expected.as_ref().zip(headers.get(header::AUTHORIZATION));
        if !pair.is_some_and(|(expected, given)| expected.as_bytes().ct_eq(given.as_bytes()).into()) {
            return Err((StatusCode::UNAUTHORIZED, "the alert token is missing or wrong\n".to_owned()));
        }
        let notification: Notification =
            serde_json::from_slice(&body).map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
        notification.alerts.iter().for_each(|alert| note(&mut locked(&status), alert));
        Ok(StatusCode::NO_CONTENT)
    };
    Router::new()
        .route("/metrics", get(async move || metrics::render(&locked(&shown))))
        .route("/alerts", post(receive))
}

fn note(status: &mut Status, alert: &Alert) {
    let is_ours = alert.labels.get("topic") == Some(&status.topic)
        && alert.labels.get("group").is_none_or(|group| *group == status.group);
    if is_ours && let Some(Ok(partition)) = alert.labels.get("partition").map(|number| number.parse()) {
        match alert.status.as_str() {
            "firing" => status.alerts.insert(partition, status.measured_at),
            _ => status.alerts.remove(&partition),
        };
    }
}
