//! Who may do what. A handler gets its user or device only from an extractor here or in `keys`,
//! which checks it.

use axum::extract::{FromRequestParts, Request};
use axum::http::Method;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use evenkeel_iot::Device;
use evenkeel_table::Id;

use crate::params::path_id;
use crate::state::Shared;
use crate::{Code, Problem};

/// A verified identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    user: Option<Id>,
    role: Option<Role>,
}

/// What a caller may do beyond acting as themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// May GET anything.
    Reader,
    /// May do anything.
    Operator,
}

impl Caller {
    pub fn new(user: Option<Id>, role: Option<Role>) -> Self {
        Self { user, role }
    }

    /// A caller who is neither a user nor holds a role is known, and may do nothing.
    fn of(parts: &Parts) -> Result<&Self, Problem> {
        match parts.extensions.get::<Self>() {
            None => Err(Problem::new(Code::Unauthenticated, "Authorization: a valid token is required")),
            Some(Self { user: None, role: None }) => {
                Err(forbidden("Authorization: this token gives no access"))
            }
            Some(caller) => Ok(caller),
        }
    }

    fn may_act_as(&self, user: &Id, method: &Method) -> bool {
        let by_role = match self.role {
            Some(Role::Operator) => true,
            Some(Role::Reader) => matches!(*method, Method::GET | Method::HEAD),
            None => false,
        };
        by_role || self.user.as_ref() == Some(user)
    }
}

pub(crate) fn forbidden(detail: &str) -> Problem {
    Problem::new(Code::Forbidden, detail)
}

/// Runs before routing, so that a route cannot be left open by mistake.
pub(crate) async fn require_identity(request: Request, next: Next) -> Result<Response, Problem> {
    let (parts, body) = request.into_parts();
    let path = parts.uri.path();
    let takes_a_key =
        path == "/v1/ingest" || path.starts_with("/v1/ingest/") || path.starts_with("/v1/query/");
    if path.starts_with("/v1") && !takes_a_key {
        Caller::of(&parts)?;
    }
    Ok(next.run(Request::from_parts(parts, body)).await)
}

pub(crate) struct Operator;

impl FromRequestParts<Shared> for Operator {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Result<Self, Problem> {
        match Caller::of(parts)?.role {
            Some(Role::Operator) => Ok(Self),
            _ => Err(forbidden("Authorization: only an operator may do this")),
        }
    }
}

/// For a route that others may call too, but not for everything.
pub(crate) struct IsOperator(pub bool);

impl FromRequestParts<Shared> for IsOperator {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Result<Self, Problem> {
        Ok(Self(Caller::of(parts)?.role == Some(Role::Operator)))
    }
}

/// The path's `{user}`, whom the caller may act as.
pub(crate) struct User(pub Id);

impl FromRequestParts<Shared> for User {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &Shared) -> Result<Self, Problem> {
        let user = path_id(parts, "user").await?;
        match Caller::of(parts)?.may_act_as(&user, &parts.method) {
            true => Ok(Self(user)),
            false => Err(forbidden("user: you may act only as yourself")),
        }
    }
}

/// The path's `{device}`, whose owner the caller may act as.
pub(crate) struct OwnDevice(pub Device);

/// The same, as it was up to two seconds ago, so that a hot device's record does not become hot too.
pub(crate) struct RecentOwnDevice(pub Device);

impl FromRequestParts<Shared> for OwnDevice {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, Problem> {
        let device = app.iot.devices.get(&path_id(parts, "device").await?).await?;
        owned(parts, device).map(Self)
    }
}

impl FromRequestParts<Shared> for RecentOwnDevice {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, Problem> {
        let (id, caller) = (path_id(parts, "device").await?, Caller::of(parts)?);
        let device =
            app.iot.devices.recent(&id, |device| caller.may_act_as(&device.owner, &parts.method)).await?;
        owned(parts, device).map(Self)
    }
}

fn owned(parts: &Parts, device: Device) -> Result<Device, Problem> {
    match Caller::of(parts)?.may_act_as(&device.owner, &parts.method) {
        true => Ok(device),
        false => Err(forbidden("device: it is not yours")),
    }
}
