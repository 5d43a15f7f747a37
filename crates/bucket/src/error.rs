//! Errors, organised by what the caller does next.

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

pub type Result<T, E = Error> = std::result::Result<T, E>;

type Source = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The object was deleted after it was listed. List again.
    #[error("a listed object is gone")]
    Gone,
    /// A timeout, a throttle or a server fault. A write may or may not have taken effect.
    #[error("S3 is unavailable")]
    Unavailable(#[source] Source),
    /// A refusal that no retry will change, such as a missing bucket or permission.
    #[error("S3 refused the request")]
    Refused(#[source] Source),
    /// A range was asked for that starts past the object's end.
    #[error("it is shorter than it was")]
    TooShort,
}

impl Error {
    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Gone | Self::Unavailable(_))
    }

    pub(crate) fn from_sdk<E>(error: SdkError<E>) -> Self
    where
        E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
    {
        let refused = error.raw_response().is_some_and(|reply| reply.status().is_client_error());
        match error.code() {
            Some("NoSuchKey") => Self::Gone,
            Some("InvalidRange") => Self::TooShort,
            Some("RequestTimeout" | "OperationAborted") => Self::Unavailable(error.into()),
            _ if refused => Self::Refused(error.into()),
            _ => Self::Unavailable(error.into()),
        }
    }
}
