use std::collections::BTreeMap;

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
    /// `write` by default. The fields from `device_tags` on are for such a key.
    #[schema(inline)]
    access: Option<Access>,
    /// A read key sees only the series that have all of these, up to 20.
    tags: Option<BTreeMap<String, String>>,
    /// The tags whose values, joined by `:`, name a line's device. `["device"]` by default.
    #[schema(min_items = 1, max_items = 8)]
    device_tags: Option<Vec<String>>,
    /// Starts the id of each line's device.
    prefix: Option<String>,
    /// Whether an unused id becomes the user's on first sight. True by default.
    register: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Access {
    Write,
    Read,
}

#[derive(Serialize, ToSchema)]
struct UserKey {
    id: String,
    name: String,
    #[schema(inline)]
    access: Access,
    /// Of a read key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    tags: Option<BTreeMap<String, String>>,
    device_tags: Vec<String>,
    prefix: String,
    register: bool,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    /// Shown once, when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

impl NewUserKey {
    fn settings(self) -> Result<KeySettings, Problem> {
        let Self { name, access, tags, device_tags, prefix, register } = self;
        if access == Some(Access::Read) {
            let given = [
                ("device_tags", device_tags.is_some()),
                ("prefix", prefix.is_some()),
                ("register", register.is_some()),
            ];
            return match given.into_iter().find(|(_, is_given)| *is_given) {
                Some((field, _)) => Err(Problem::invalid(field, "only a write key takes it")),
                None => Ok(KeySettings::reading(name, tags.unwrap_or_default())),
            };
        }
        if tags.is_some() {
            return Err(Problem::invalid("tags", r#"only a read key takes them; give "access": "read""#));
        }
        let mut settings = KeySettings::new(name);
        settings.device_tags = device_tags.unwrap_or(settings.device_tags);
        settings.prefix = prefix.unwrap_or(settings.prefix);
        settings.register = register.unwrap_or(settings.register);
        Ok(settings)
    }
}

impl UserKey {
    fn of(stored: iot::UserKey, secret: Option<UserKeySecret>) -> Self {
        let iot::UserKey { id, name, device_tags, prefix, register, reads, created_at, .. } = stored;
        let access = if reads.is_some() { Access::Read } else { Access::Write };
        Self {
            id,
            name,
            access,
            tags: reads,
            device_tags,
            prefix,
            register,
            created_at,
            key: secret.map(UserKeySecret::reveal),
        }
    }
}

/// Make a key that can only store the readings of the user's devices, or only read them
#[utoipa::path(post, path = "/v1/users/{user}/keys", request_body = NewUserKey,
    responses((status = 201, description = "The key", body = UserKey)))]
async fn create_key(
    app: App,
    User(user): User,
    IsOperator(by_operator): IsOperator,
    JsonBody(new): JsonBody<NewUserKey>,
) -> Result<Secret<UserKey>, Problem> {
    let settings = new.settings()?;
    let (key, text) = app.iot.user_keys.create(&user, settings, by_operator).await?;
    Ok(secret(StatusCode::CREATED, UserKey::of(key, Some(text))))
}

/// A user's keys, oldest first, without their secrets
#[utoipa::path(get, path = "/v1/users/{user}/keys", responses((status = 200, description = "A page", body = List<UserKey>)))]
async fn keys(app: App, User(user): User, params: Params) -> Answer<List<UserKey>> {
    list(app.iot.user_keys.owned_by(&user, &params.page()?).await?, |key| UserKey::of(key, None))
}

/// Revoke a key
#[utoipa::path(delete, path = "/v1/users/{user}/keys/{id}", responses((status = 204, description = "It stops within two seconds")))]
async fn revoke_key(app: App, User(user): User, ItemId(id): ItemId) -> Result<StatusCode, Problem> {
    match app.iot.user_keys.revoke(&user, id.as_str()).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(Problem::new(Code::NotFound, "id: the user has no such key")),
    }
}
