//! Errors, organised by what the caller does next.

use evenkeel_archive::Damage;
use evenkeel_table::Id;
use jiff::civil::Date;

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
    /// The S3 bucket failed. `Gone` means that the compactor replaced an object, so the read must start again.
    #[error(transparent)]
    Bucket(#[from] evenkeel_bucket::Error),
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("{0} has a damaged object on {1}, and DynamoDB no longer holds that day")]
    Unrepairable(Id, Date),
    #[error("an earlier version stored the readings of {0} on {1}; run `evenkeel upgrade`")]
    NeedsUpgrade(Id, Date),
    #[error(transparent)]
    Archive(evenkeel_archive::Error),
    /// A limit that lasts until the server has caught up.
    #[error("{0}")]
    Busy(String),
    /// The settings do not let this caller do it.
    #[error("{0}")]
    Forbidden(String),
}

impl From<evenkeel_archive::Error> for Error {
    fn from(error: evenkeel_archive::Error) -> Self {
        match error {
            evenkeel_archive::Error::Damaged(damage) => Self::Damaged(damage),
            evenkeel_archive::Error::Bucket(error) => Self::Bucket(error),
            error => Self::Archive(error),
        }
    }
}

impl Error {
    /// Whether an object or an item is damaged, missing or yet to be migrated. The message then names it.
    pub fn is_damage(&self) -> bool {
        match self {
            Self::Table(error) => matches!(error, evenkeel_table::Error::Corrupt(_)),
            Self::NeedsUpgrade(..) => true,
            _ => self.is_object_damage(),
        }
    }

    pub(crate) fn is_object_damage(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::Unrepairable(..))
    }

    pub(crate) fn is_gone(&self) -> bool {
        matches!(self, Self::Bucket(evenkeel_bucket::Error::Gone))
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Table(error) => error.is_transient(),
            Self::Bucket(error) => error.is_transient(),
            Self::Busy(_) => true,
            _ => false,
        }
    }
}
