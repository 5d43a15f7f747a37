//! A request's body, within its size limit.

use std::io::Read;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::header;
use flate2::read::MultiGzDecoder;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::unknown::{IgnoredFields, fields_in};
use crate::{Code, Problem, Shared};

const MAX_BYTES: usize = 4 << 20;
/// For a `JsonBody` that names no other limit. A batch of readings and a `LenientBody` may be larger.
pub(crate) const MAX_SMALL_BYTES: usize = 64 << 10;

/// The body with gzip undone. Its content type is not looked at.
pub(crate) struct Body(pub Bytes);

impl FromRequest<Shared> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &Shared) -> Result<Self, Problem> {
        read(request, MAX_BYTES).await.map(Self)
    }
}

pub(crate) struct JsonBody<T, const MOST_BYTES: usize = MAX_SMALL_BYTES>(pub T);

impl<T: DeserializeOwned, const MOST_BYTES: usize> FromRequest<Shared> for JsonBody<T, MOST_BYTES> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &Shared) -> Result<Self, Problem> {
        let bytes = read(request, MOST_BYTES).await?;
        from_object(serde_json::from_slice(&bytes).map_err(|error| Problem::invalid("body", error))?)
            .map(Self)
    }
}

/// The optional body of a route that took none in version 0.1, and so must go on accepting any. Only the fields
/// that `T` has are read, and the others are to be named in the answer.
pub(crate) struct LenientBody<T>(pub T, pub IgnoredFields);

/// Its fields are all optional.
pub(crate) trait Lenient: DeserializeOwned + Default {
    const FIELDS: &[&str];
}

impl<T: Lenient> FromRequest<Shared> for LenientBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &Shared) -> Result<Self, Problem> {
        let Some((encoding, sent)) = as_sent(request, MAX_BYTES).await else {
            return Ok(Self(T::default(), IgnoredFields(vec!["body".into()])));
        };
        let bytes = decoded(encoding, sent.clone(), MAX_BYTES).unwrap_or(sent);
        let is_known = |name: &String| T::FIELDS.contains(&name.as_str());
        match serde_json::from_slice::<Map<_, _>>(&bytes) {
            Ok(object) => {
                let (known, others): (Map<_, _>, Map<_, _>) =
                    object.into_iter().partition(|(name, _)| is_known(name));
                Ok(Self(
                    from_object(known)?,
                    IgnoredFields(others.into_iter().map(|(name, _)| name).collect()),
                ))
            }
            // Its sender meant to set a field, so silence would be wrong.
            Err(error)
                if T::FIELDS
                    .iter()
                    .any(|name| String::from_utf8_lossy(&bytes).contains(&format!("\"{name}\""))) =>
            {
                Err(Problem::invalid("body", error))
            }
            Err(_) => Ok(Self(T::default(), IgnoredFields(fields_in(&bytes)))),
        }
    }
}

fn from_object<T: DeserializeOwned>(object: Map<String, Value>) -> Result<T, Problem> {
    serde_path_to_error::deserialize(object)
        .map_err(|error| Problem::new(Code::InvalidInput, error.to_string()))
}

async fn read(request: Request, limit: usize) -> Result<Bytes, Problem> {
    let (encoding, bytes) = as_sent(request, limit).await.ok_or_else(|| too_large(limit))?;
    decoded(encoding, bytes, limit)
}

/// The body's encoding and bytes, unless they are more than the limit.
async fn as_sent(request: Request, limit: usize) -> Option<(Option<Vec<u8>>, Bytes)> {
    let encoding =
        request.headers().get(header::CONTENT_ENCODING).map(|value| value.as_bytes().to_ascii_lowercase());
    Some((encoding, axum::body::to_bytes(request.into_body(), limit).await.ok()?))
}

fn too_large(limit: usize) -> Problem {
    Problem::new(Code::TooLarge, format!("body: the limit is {limit} bytes, after gzip is undone"))
}

fn decoded(encoding: Option<Vec<u8>>, bytes: Bytes, limit: usize) -> Result<Bytes, Problem> {
    match encoding.as_deref() {
        // Some clients label every request, also one that has no body.
        _ if bytes.is_empty() => Ok(bytes),
        None | Some(b"identity") => Ok(bytes),
        // Gzip starts with the bytes 1f 8b. The second is not UTF-8, so it does not survive a trip as text.
        Some(b"gzip" | b"x-gzip") if matches!(bytes[..], [0x1f, second, ..] if second != 0x8b) => {
            Err(Problem::invalid(
                "body",
                "the gateway damaged this gzip body, because its content type says text; \
             send gzip with Content-Type: application/octet-stream, or turn gzip off",
            ))
        }
        Some(b"gzip" | b"x-gzip") => {
            let mut inflated = Vec::new();
            let read = MultiGzDecoder::new(&bytes[..]).take(limit as u64 + 1).read_to_end(&mut inflated);
            read.map_err(|error| Problem::invalid("body", format!("is not valid gzip: {error}")))?;
            if inflated.len() > limit { Err(too_large(limit)) } else { Ok(inflated.into()) }
        }
        Some(_) => Err(Problem::invalid("Content-Encoding", "must be gzip, or absent")),
    }
}
