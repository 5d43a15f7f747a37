use axum::Json;
use axum::http::StatusCode;
use evenkeel_catalog::Item;
use serde_json::{Map, Value};
use utoipa_axum::routes;

use super::{Answer, App, List, Routes, found, list};
use crate::Problem;
use crate::access::Operator;
use crate::body::JsonBody;
use crate::params::{ItemId, Params};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(put_item, get_item, delete_item)).routes(routes!(items))
}

/// Store an item, replacing whatever has its id
#[utoipa::path(put, path = "/v1/catalog/{id}", request_body = Item, responses((status = 200, description = "The item", body = Item)))]
async fn put_item(
    app: App,
    _: Operator,
    ItemId(id): ItemId,
    body: JsonBody<Map<String, Value>>,
) -> Answer<Item> {
    let item = Item::parse(&id, body.0)?;
    app.catalog.put(&item).await?;
    Ok(Json(item))
}

/// One item
#[utoipa::path(get, path = "/v1/catalog/{id}", responses((status = 200, description = "The item", body = Item)))]
async fn get_item(app: App, ItemId(id): ItemId, params: Params) -> Answer<Item> {
    found(app.catalog.get(&id, params.freshness).await?, "id: there is no such item")
}

/// Delete an item
#[utoipa::path(delete, path = "/v1/catalog/{id}", responses((status = 204, description = "It is gone")))]
async fn delete_item(app: App, _: Operator, ItemId(id): ItemId) -> Result<StatusCode, Problem> {
    app.catalog.delete(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Items, by id
#[utoipa::path(get, path = "/v1/catalog", params(("type" = Option<String>, Query, description = "Only this type")),
    responses((status = 200, description = "A page", body = List<Item>)))]
async fn items(app: App, params: Params) -> Answer<List<Item>> {
    list(app.catalog.list(params.text("type")?, &params.page()?, params.freshness).await?, |item| item)
}
