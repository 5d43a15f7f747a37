//! A request's body, within its size limit.

use std::borrow::Cow;
use std::io::Read;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::header;
use flate2::read::MultiGzDecoder;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Code, Problem};

const MAX_BYTES: usize = 4 << 20;
/// For a `JsonBody` that names no other limit. A batch of readings may be larger.
pub(crate) const MAX_SMALL_BYTES: usize = 64 << 10;

/// The body with gzip undone. Its content type is not looked at.
pub(crate) struct Body(pub Bytes);

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        read(request, MAX_BYTES).await.map(Self)
    }
}

/// A JSON object. An empty body is one with no fields.
pub(crate) struct JsonBody<T, const MOST_BYTES: usize = MAX_SMALL_BYTES>(pub T);

impl<S: Sync, T: DeserializeOwned, const MOST_BYTES: usize> FromRequest<S> for JsonBody<T, MOST_BYTES> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        from_json(&read(request, MOST_BYTES).await?).map(Self)
    }
}

/// The parameters of the query string, and over them those of a form. An empty value is an absent one.
pub(crate) struct QueryOrForm<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for QueryOrForm<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let query = request.uri().query().unwrap_or_default().to_owned();
        let form = read(request, MAX_SMALL_BYTES).await?;
        let pairs = form_urlencoded::parse(query.as_bytes()).chain(form_urlencoded::parse(&form));
        let text = |text: Cow<str>| if text.is_empty() { Value::Null } else { text.into() };
        from_object(pairs.map(|(name, value)| (name.into_owned(), text(value))).collect()).map(Self)
    }
}

fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    let object: Map<String, Value> = match bytes.trim_ascii() {
        [] => Map::new(),
        json => serde_json::from_slice(json).map_err(|error| Problem::invalid("body", error))?,
    };
    from_object(object)
}

fn from_object<T: DeserializeOwned>(object: Map<String, Value>) -> Result<T, Problem> {
    serde_path_to_error::deserialize(object)
        .map_err(|error| Problem::new(Code::InvalidInput, error.to_string()))
}

async fn read(request: Request, limit: usize) -> Result<Bytes, Problem> {
    let encoding =
        request.headers().get(header::CONTENT_ENCODING).map(|value| value.as_bytes().to_ascii_lowercase());
    let bytes = axum::body::to_bytes(request.into_body(), limit).await.map_err(|_| too_large(limit))?;
    decoded(encoding, bytes, limit)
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
                 send line protocol to the stack's InfluxUrl, send gzip with \
                 Content-Type: application/octet-stream, or turn gzip off",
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
