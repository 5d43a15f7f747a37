//! Errors, organised by what the caller does next.

use evenkeel_table::Id;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The message names the field and the cause.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Format(#[from] evenkeel_formats::Error),
    #[error("device: there is no device {0}")]
    NoDevice(Id),
    #[error("device: {0} belongs to another user")]
    Taken(Id),
    #[error("device: {0} is still being deleted")]
    BeingDeleted(Id),
    #[error(transparent)]
    Table(#[from] evenkeel_table::Error),
    #[error(transparent)]
    Archive(#[from] evenkeel_archive::Error),
    /// A limit that lasts until the server has caught up.
    #[error("{0}")]
    Busy(String),
    /// The settings do not let this caller do it.
    #[error("{0}")]
    Forbidden(String),
}

impl Error {
    /// Whether an object or an item is damaged or missing. The message then names it.
    pub fn is_damage(&self) -> bool {
        match self {
            Self::Table(error) => matches!(error, evenkeel_table::Error::Corrupt(_)),
            Self::Archive(error) => error.is_damage(),
            _ => false,
        }
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Table(error) => error.is_transient(),
            Self::Archive(error) => error.is_transient(),
            Self::Busy(_) => true,
            _ => false,
        }
    }
}
