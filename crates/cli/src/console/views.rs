//! What the console shows beyond the API. These scan tables, so they exist only locally.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use evenkeel_functions::Functions;
use evenkeel_iot::{DataItem, Reading};
use evenkeel_local::Stack;
use evenkeel_table::{Item, Stored};
use serde::Deserialize;
use serde_json::{Value, json};

const MOST_SCANNED: usize = 20_000;
const MOST_SHOWN: usize = 200;
const HEAT_SHOWN: Duration = Duration::from_secs(3_600);

struct Local {
    stack: Stack,
    functions: Functions,
}

type View = Result<Json<Value>, (StatusCode, Json<Value>)>;

pub(super) fn routes(stack: Stack) -> Router {
    Router::new()
        .route("/_local/tables", get(tables))
        .route("/_local/tables/{table}", get(items))
        .route("/_local/streams", get(streams))
        .route("/_local/heat/{device}", get(heat))
        .with_state(Arc::new(Local { functions: stack.instance("console"), stack }))
}

fn view(outcome: anyhow::Result<Value>) -> View {
    outcome
        .map(Json)
        .map_err(|error| (StatusCode::BAD_GATEWAY, Json(json!({"detail": format!("{error:#}")}))))
}

async fn tables(local: State<Arc<Local>>) -> Json<Value> {
    Json(local.stack.template().tables.iter().map(|table| table.logical_id.as_str()).collect())
}

#[derive(Deserialize)]
struct Wanted {
    r#type: Option<String>,
}

/// The counts by type among the table's first items, and the first items of one type.
async fn items(local: State<Arc<Local>>, Path(id): Path<String>, Query(wanted): Query<Wanted>) -> View {
    let table = local.stack.template().tables.iter().find(|table| table.logical_id == id);
    let table = table.ok_or((StatusCode::NOT_FOUND, Json(json!({"detail": "there is no such table"}))))?;
    let scan = async {
        let mut found = local.stack.dynamodb().scan().table_name(&table.name).into_paginator().items().send();
        let (mut counts, mut shown, mut scanned) = (BTreeMap::<String, usize>::new(), Vec::<Value>::new(), 0);
        while let Some(item) = found.try_next().await?.filter(|_| scanned < MOST_SCANNED) {
            let kind = item
                .get("type")
                .and_then(|kind| kind.as_s().ok())
                .map_or("(none)", String::as_str)
                .to_owned();
            if shown.len() < MOST_SHOWN && wanted.r#type.as_ref().is_none_or(|wanted| *wanted == kind) {
                shown.push(as_json(item)?);
            }
            *counts.entry(kind).or_default() += 1;
            scanned += 1;
        }
        Ok(json!({"counts": counts, "items": shown, "complete": scanned < MOST_SCANNED}))
    };
    view(scan.await)
}

/// Bytes are shown by their length, and a pack also by what it holds.
fn as_json(mut item: Item) -> anyhow::Result<Value> {
    let stored =
        DataItem::from_item(item.clone()).ok().flatten().filter(|item| matches!(item, DataItem::Pack(_)));
    let sizes: Vec<_> = item
        .iter()
        .filter_map(|(name, value)| Some((name.clone(), value.as_b().ok()?.as_ref().len())))
        .collect();
    item.retain(|_, value| !value.is_b());
    let mut json: Value = serde_dynamo::from_item(item)?;
    sizes.into_iter().for_each(|(name, bytes)| json[name] = format!("{bytes} bytes").into());
    match stored.map(|pack| pack.readings()) {
        Some(Ok(readings)) => {
            json["readings"] = readings.len().into();
            json["first_values"] = json!(readings.first().map(Reading::values));
            json["last_time"] = json!(readings.last().map(Reading::time));
        }
        Some(Err(damage)) => json["readings"] = damage.to_string().into(),
        None => {}
    }
    Ok(json)
}

async fn streams(local: State<Arc<Local>>) -> View {
    view(
        local
            .functions
            .set_aside_batches()
            .await
            .map(|keys| json!({"triggers": local.stack.triggers(), "set_aside": keys})),
    )
}

/// The last hour's windows, each as its start, write units and throttled units.
async fn heat(local: State<Arc<Local>>, Path(device): Path<String>) -> View {
    let (shards, now) = (local.functions.iot().shards(), local.functions.iot().now());
    let read = async {
        let mut windows = BTreeMap::<i64, [u64; 2]>::new();
        for counter in shards.heat(&device, now - HEAT_SHOWN).await? {
            let [units, throttled] = windows.entry(counter.window.as_second()).or_default();
            (*units, *throttled) = (*units + counter.units, *throttled + counter.throttled);
        }
        Ok(
            json!({"now": now.as_second(), "window_seconds": shards.policy().window().as_secs(), "windows": windows}),
        )
    };
    view(read.await)
}
