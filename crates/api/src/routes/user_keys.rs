use axum::http::StatusCode;
use evenkeel_iot::{self as iot, KeySettings, UserKeySecret};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, App, List, Routes, Secret, list, secret};
use crate::access::{IsOperator, User};
use crate::body::JsonBody;
use crate::params::{ItemId, Params};
use crate::{Code, Problem};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(create_key, keys)).routes(routes!(revoke_key))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewUserKey {
    /// For people, such as where the gateway stands.
    #[schema(min_length = 1, max_length = 128)]
    name: String,
    /// The tags whose values, joined by `:`, name a line's device. `["device"]` by default.
    #[schema(min_items = 1, max_items = 8)]
    device_tags: Option<Vec<String>>,
    /// Starts the id of each line's device.
    prefix: Option<String>,
    /// Whether an unused id becomes the user's on first sight. True by default.
    register: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct UserKey {
    id: String,
    name: String,
    device_tags: Vec<String>,
    prefix: String,
    register: bool,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    /// Shown once, when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

impl UserKey {
    fn of(stored: iot::UserKey, secret: Option<UserKeySecret>) -> Self {
        let iot::UserKey { id, name, device_tags, prefix, register, created_at, .. } = stored;
        Self { id, name, device_tags, prefix, register, created_at, key: secret.map(UserKeySecret::reveal) }
    }
}

/// Make a key that can only store readings, for any of the user's devices
#[utoipa::path(post, path = "/v1/users/{user}/keys", request_body = NewUserKey,
    responses((status = 201, description = "The key", body = UserKey)))]
async fn create_key(
    app: App,
    User(user): User,
    IsOperator(by_operator): IsOperator,
    JsonBody(new): JsonBody<NewUserKey>,
) -> Result<Secret<UserKey>, Problem> {
    let mut settings = KeySettings::new(new.name);
    settings.device_tags = new.device_tags.unwrap_or(settings.device_tags);
    settings.prefix = new.prefix.unwrap_or(settings.prefix);
    settings.register = new.register.unwrap_or(settings.register);
    let (key, text) = app.iot.user_keys.create(&user, settings, by_operator).await?;
    Ok(secret(StatusCode::CREATED, UserKey::of(key, Some(text))))
}

/// A user's write keys, oldest first, without their secrets
#[utoipa::path(get, path = "/v1/users/{user}/keys", responses((status = 200, description = "A page", body = List<UserKey>)))]
async fn keys(app: App, User(user): User, params: Params) -> Answer<List<UserKey>> {
    list(app.iot.user_keys.owned_by(&user, &params.page()?).await?, |key| UserKey::of(key, None))
}

/// Revoke a write key
#[utoipa::path(delete, path = "/v1/users/{user}/keys/{id}", responses((status = 204, description = "It stops within two seconds")))]
async fn revoke_key(app: App, User(user): User, ItemId(id): ItemId) -> Result<StatusCode, Problem> {
    match app.iot.user_keys.revoke(&user, id.as_str()).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(Problem::new(Code::NotFound, "id: the user has no such key")),
    }
}
