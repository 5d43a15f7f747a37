use axum::Json;
use evenkeel_shard::{Change, Mode, Reason, Shards};
use evenkeel_table::Id;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, App, Routes};
use crate::Problem;
use crate::access::{Operator, OwnDevice, User};
use crate::body::JsonBody;

pub(super) fn device_routes() -> Routes {
    Routes::new().routes(routes!(device_shards, set_device_shards))
}

pub(super) fn user_routes() -> Routes {
    Routes::new().routes(routes!(user_shards, set_user_shards))
}

/// A count without a mode is a fixed one.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ShardSettings {
    #[schema(minimum = 1)]
    count: Option<u16>,
    #[schema(value_type = Option<String>, pattern = "^(auto|fixed)$")]
    mode: Option<Mode>,
}

#[derive(Serialize, ToSchema)]
struct ShardState {
    /// The number of shards that writers use now.
    count: u16,
    #[schema(value_type = String, pattern = "^(auto|fixed)$")]
    mode: Mode,
    /// The latest 50, newest first.
    changes: Vec<ShardChange>,
}

#[derive(Serialize, ToSchema)]
struct ShardChange {
    #[schema(value_type = String, format = DateTime)]
    at: Timestamp,
    from: u16,
    to: u16,
    #[schema(value_type = String)]
    mode: Mode,
    /// `rate`, `throttle`, `quiet` or `manual`.
    #[schema(value_type = String)]
    reason: Reason,
    /// The write units a second that an automatic change rested on.
    rate: Option<u64>,
}

/// A device's shard count, and its recent changes. In a shared group they are the group's
#[utoipa::path(get, path = "/v1/devices/{device}/shards", responses((status = 200, description = "The state", body = ShardState)))]
async fn device_shards(app: App, OwnDevice(device): OwnDevice) -> Answer<ShardState> {
    let group = device.placement().on(Date::MAX).group;
    Ok(state(app.iot.store.manifest.shards.state(group.name.as_str()).await?))
}

/// Set a device's shard count or mode. It then leaves a shared group
#[utoipa::path(put, path = "/v1/devices/{device}/shards", request_body = ShardSettings,
    responses((status = 200, description = "The new state", body = ShardState)))]
async fn set_device_shards(
    app: App,
    _: Operator,
    OwnDevice(device): OwnDevice,
    body: JsonBody<ShardSettings>,
) -> Answer<ShardState> {
    set(&app.iot.store.manifest.shards, &device.id, body.0).await?;
    app.iot.devices.leave_group(&device).await?;
    Ok(state(app.iot.store.manifest.shards.state(device.id.as_str()).await?))
}

/// The shard count of a user's likes received, and its recent changes
#[utoipa::path(get, path = "/v1/users/{user}/shards", responses((status = 200, description = "The state", body = ShardState)))]
async fn user_shards(app: App, User(user): User) -> Answer<ShardState> {
    Ok(state(app.dating.shard_state(&user).await?))
}

/// Set the shard count or mode of a user's likes received
#[utoipa::path(put, path = "/v1/users/{user}/shards", request_body = ShardSettings,
    responses((status = 200, description = "The new state", body = ShardState)))]
async fn set_user_shards(
    app: App,
    _: Operator,
    User(user): User,
    body: JsonBody<ShardSettings>,
) -> Answer<ShardState> {
    set(app.dating.shards(), &user, body.0).await?;
    user_shards(app, User(user)).await
}

async fn set(shards: &Shards, key: &Id, settings: ShardSettings) -> Result<(), Problem> {
    let mode = settings.mode.or(settings.count.map(|_| Mode::Fixed));
    let mode = mode.ok_or_else(|| Problem::invalid("body", "needs count, mode or both"))?;
    Ok(shards.set(key.as_str(), mode, settings.count).await?)
}

fn state(state: evenkeel_shard::ShardState) -> Json<ShardState> {
    let change =
        |Change { at, from, to, mode, reason, rate, .. }| ShardChange { at, from, to, mode, reason, rate };
    let changes = state.changes.into_iter().map(change);
    Json(ShardState { count: state.count, mode: state.mode, changes: changes.collect() })
}
