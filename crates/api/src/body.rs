//! A request's body, within its size limit.

use std::io::Read;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::header;
use flate2::read::MultiGzDecoder;
use serde::de::DeserializeOwned;

use crate::{Code, Problem, Shared};

const MAX_BYTES: usize = 4 << 20;
/// For every body but a batch of readings.
pub(crate) const MAX_SMALL_BYTES: usize = 64 << 10;

/// The body with gzip undone. Its content type is not looked at.
pub(crate) struct Body(pub Bytes);

impl FromRequest<Shared> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &Shared) -> Result<Self, Problem> {
        read(request, MAX_BYTES).await.map(Self)
    }
}

pub(crate) struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Shared> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &Shared) -> Result<Self, Problem> {
        let bytes = read(request, MAX_SMALL_BYTES).await?;
        let object: serde_json::Map<_, _> =
            serde_json::from_slice(&bytes).map_err(|error| Problem::invalid("body", error))?;
        serde_path_to_error::deserialize(object)
            .map(Self)
            .map_err(|error| Problem::new(Code::InvalidInput, error.to_string()))
    }
}

async fn read(request: Request, limit: usize) -> Result<Bytes, Problem> {
    let too_large =
        || Problem::new(Code::TooLarge, format!("body: the limit is {limit} bytes, after gzip is undone"));
    let encoding =
        request.headers().get(header::CONTENT_ENCODING).map(|value| value.as_bytes().to_ascii_lowercase());
    let bytes = axum::body::to_bytes(request.into_body(), limit).await.map_err(|_| too_large())?;
    match encoding.as_deref() {
        None | Some(b"identity") => Ok(bytes),
        Some(b"gzip" | b"x-gzip") => {
            let mut inflated = Vec::new();
            let read = MultiGzDecoder::new(&bytes[..]).take(limit as u64 + 1).read_to_end(&mut inflated);
            read.map_err(|error| Problem::invalid("body", format!("is not valid gzip: {error}")))?;
            if inflated.len() > limit { Err(too_large()) } else { Ok(inflated.into()) }
        }
        Some(_) => Err(Problem::invalid("Content-Encoding", "must be gzip, or absent")),
    }
}
