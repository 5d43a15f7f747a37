use axum::Json;
use axum::http::{HeaderName, StatusCode, header};
use evenkeel_iot::{self as iot, DeviceKey};
use evenkeel_table::Id;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, App, List, Routes, list};
use crate::Problem;
use crate::access::{OwnDevice, User};
use crate::params::{DeviceId, Params};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(register))
        .routes(routes!(devices))
        .routes(routes!(get_device, delete_device))
        .routes(routes!(replace_key))
}

#[derive(Serialize, ToSchema)]
struct Device {
    #[schema(value_type = String)]
    id: Id,
    #[schema(value_type = String)]
    owner: Id,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    /// Shown once, when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

impl Device {
    fn of(device: iot::Device, key: Option<DeviceKey>) -> Self {
        Self {
            id: device.id,
            owner: device.owner,
            created_at: device.created_at,
            key: key.map(DeviceKey::reveal),
        }
    }
}

type Secret = (StatusCode, [(HeaderName, &'static str); 1], Json<Device>);

fn secret(status: StatusCode, device: Device) -> Result<Secret, Problem> {
    Ok((status, [(header::CACHE_CONTROL, "no-store")], Json(device)))
}

/// Register a device
#[utoipa::path(put, path = "/v1/users/{user}/devices/{device}", responses(
    (status = 201, description = "The device, with its key", body = Device),
    (status = 200, description = "It was theirs already", body = Device),
))]
async fn register(app: App, User(user): User, DeviceId(id): DeviceId) -> Result<Secret, Problem> {
    let (device, key) = app.iot.register(&user, &id).await?;
    secret(if key.is_some() { StatusCode::CREATED } else { StatusCode::OK }, Device::of(device, key))
}

/// A user's devices, by id
#[utoipa::path(get, path = "/v1/users/{user}/devices", responses((status = 200, description = "A page", body = List<Device>)))]
async fn devices(app: App, User(user): User, params: Params) -> Answer<List<Device>> {
    list(app.iot.devices_of(&user, &params.page()?).await?, |device| Device::of(device, None))
}

/// One device
#[utoipa::path(get, path = "/v1/devices/{device}", responses((status = 200, description = "The device", body = Device)))]
async fn get_device(OwnDevice(device): OwnDevice) -> Json<Device> {
    Json(Device::of(device, None))
}

/// Delete a device, and purge its readings from both tiers
#[utoipa::path(delete, path = "/v1/devices/{device}", responses((status = 202, description = "The server will finish it")))]
async fn delete_device(app: App, OwnDevice(device): OwnDevice) -> Result<StatusCode, Problem> {
    app.iot.delete(&device).await?;
    Ok(StatusCode::ACCEPTED)
}

/// Replace a device's key
#[utoipa::path(post, path = "/v1/devices/{device}/key", responses(
    (status = 200, description = "The device, with its new key. The old one stops within two seconds", body = Device),
))]
async fn replace_key(app: App, OwnDevice(device): OwnDevice) -> Result<Secret, Problem> {
    let key = app.iot.replace_key(&device).await?;
    secret(StatusCode::OK, Device::of(device, Some(key)))
}
