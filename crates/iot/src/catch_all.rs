//! A user's **catch-all** is the device `@USER`. It takes the lines that name no device of theirs, so that a sender's
//! default settings lose nothing. Only that user can register it.

use evenkeel_table::Id;

/// `None` if the user's id leaves no room for the `@`.
pub(crate) fn of(user: &Id) -> Option<Id> {
    format!("@{user}").parse().ok()
}

/// The user whose catch-all this is.
pub(crate) fn user_of(device: &Id) -> Option<&str> {
    device.as_str().strip_prefix('@').filter(|user| !user.is_empty())
}

pub(crate) fn is_another_s(device: &Id, user: &Id) -> bool {
    user_of(device).is_some_and(|its| its != user.as_str())
}
