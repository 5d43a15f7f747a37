//! Callers that have a key and no identity: a device, or a program with one of a user's keys.

use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use evenkeel_iot::{Device, UserKey};

use crate::access::forbidden;
use crate::params::{Params, path_id};
use crate::state::Shared;
use crate::{Code, Problem};

/// What follows this scheme in `Authorization`.
fn credentials<'a>(parts: &'a Parts, scheme: &str) -> Option<&'a str> {
    let (given, rest) = parts.headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(rest.trim())
}

fn refusal(expected: &str) -> Problem {
    Problem::new(Code::Unauthenticated, format!("Authorization: must be {expected}"))
}

/// The path's `{device}`, whose key the request carries.
pub(crate) struct KeyedDevice(pub Device);

impl FromRequestParts<Shared> for KeyedDevice {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, Problem> {
        // One answer for a wrong key and a missing device, so that ids cannot be probed.
        let refusal = || refusal("Bearer and this device's key");
        let id = path_id(parts, "device").await?;
        let key = credentials(parts, "bearer").ok_or_else(refusal)?;
        let has_key = |device: &Device| device.accepts_key(key);
        match app.iot.devices.recent(&id, has_key).await {
            Ok(device) if has_key(&device) => Ok(Self(device)),
            Ok(_) | Err(evenkeel_iot::Error::NoDevice(_)) => Err(refusal()),
            Err(error) => Err(error.into()),
        }
    }
}

/// The user's key that the request carries, in any of the places where InfluxDB's clients put one.
pub(crate) struct AnyKey(pub UserKey);

/// The same, if it is a write key.
pub(crate) struct Gateway(pub UserKey);

pub(crate) struct ReadKey(pub UserKey);

async fn user_key(parts: &mut Parts, app: &Shared, kind: &str) -> Result<UserKey, Problem> {
    let refusal = || refusal(&format!("a user's {kind}, after Bearer or Token, or as the password of Basic"));
    let secret = key_in(parts, app).await?.ok_or_else(refusal)?;
    app.iot.user_keys.recent(&secret).await?.ok_or_else(refusal)
}

impl FromRequestParts<Shared> for AnyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, Problem> {
        user_key(parts, app, "write key or read key").await.map(Self)
    }
}

impl FromRequestParts<Shared> for Gateway {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, Problem> {
        let key = Some(user_key(parts, app, "write key").await?).filter(|key| key.reads.is_none());
        key.map(Self).ok_or_else(|| forbidden("Authorization: this key can only read"))
    }
}

impl FromRequestParts<Shared> for ReadKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, Problem> {
        let key = Some(user_key(parts, app, "read key").await?).filter(|key| key.reads.is_some());
        key.map(Self).ok_or_else(|| forbidden("Authorization: this key can only write"))
    }
}

/// What the request gives as a key's secret.
pub(crate) async fn key_in(parts: &mut Parts, app: &Shared) -> Result<Option<String>, Problem> {
    let params = Params::from_request_parts(parts, app).await?;
    let basic =
        credentials(parts, "basic").and_then(|text| String::from_utf8(STANDARD.decode(text).ok()?).ok());
    let given = params.text("p")?.or(credentials(parts, "bearer")).or(credentials(parts, "token"));
    // A user name may come before it, and means nothing. No key holds a colon.
    Ok(given.or(basic.as_deref()).and_then(|text| text.rsplit(':').next()).map(Into::into))
}
