//! InfluxDB 1's `/query`.

use axum::Json;
use evenkeel_query::influxql::{self, Statement};
use serde_json::{Value, json};
use utoipa::IntoParams;
use utoipa_axum::routes;

use crate::Problem;
use crate::body::QueryOrForm;
use crate::keys::AnyKey;
use crate::routes::{Answer, Routes};

/// They come in the query string, or in a form.
#[derive(serde::Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "clients send them all, and no statement here needs the rest")]
struct Asked {
    /// `CREATE DATABASE`, which does nothing, or `SHOW DATABASES`
    q: Option<String>,
    /// What to call the user's one database
    db: Option<String>,
    /// The key, for a client that cannot send a header
    p: Option<String>,
    /// Ignored, as are the rest
    u: Option<String>,
    rp: Option<String>,
    epoch: Option<String>,
    chunked: Option<String>,
    chunk_size: Option<String>,
    pretty: Option<String>,
    params: Option<String>,
}

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(query, query_by_form))
}

/// Answer the InfluxQL that senders start with
#[utoipa::path(get, path = "/query", params(Asked), responses((status = 200, description = "Each statement's result", body = Object)))]
async fn query(key: AnyKey, QueryOrForm(asked): QueryOrForm<Asked>) -> Answer<Value> {
    answer(key, asked)
}

/// The same, with parameters in a form too
#[utoipa::path(post, path = "/query", params(Asked),
    request_body(content = Option<Object>, content_type = "application/x-www-form-urlencoded"),
    responses((status = 200, description = "Each statement's result", body = Object)))]
async fn query_by_form(key: AnyKey, QueryOrForm(asked): QueryOrForm<Asked>) -> Answer<Value> {
    answer(key, asked)
}

fn answer(AnyKey(key): AnyKey, Asked { q, db, .. }: Asked) -> Answer<Value> {
    let statements = influxql::parse(&q.unwrap_or_default()).map_err(|cause| Problem::invalid("q", cause))?;
    // Any name means the user's one database, and clients look for theirs in the list.
    let database = db.unwrap_or_else(|| key.owner.to_string());
    let result = |(id, statement)| match statement {
        Statement::CreateDatabase => json!({"statement_id": id}),
        Statement::ShowDatabases => {
            json!({"statement_id": id, "series": [{"name": "databases", "columns": ["name"], "values": [[database]]}]})
        }
    };
    Ok(Json(json!({"results": Vec::from_iter(statements.into_iter().enumerate().map(result))})))
}
