use evenkeel_series::Fields;
use evenkeel_store::{Error, GroupId, Result};
use evenkeel_table::{CursorScope, KeyPart, Order};
use jiff::Timestamp;

/// Which readings to read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Range {
    /// Inclusive.
    pub from: Option<Timestamp>,
    /// Exclusive.
    pub to: Option<Timestamp>,
    pub order: Order,
}

impl Range {
    pub(crate) fn check(&self) -> Result<()> {
        match self.from.zip(self.to) {
            Some((from, to)) if from > to => Err(Error::Invalid("from: must not be later than to".into())),
            _ => Ok(()),
        }
    }

    pub(crate) fn scope(&self, group: &GroupId, view: &str, fields: &Fields) -> CursorScope {
        let [from, to] =
            [self.from, self.to].map(|time| time.map(|time| time.to_string()).unwrap_or_default());
        let order = if self.order == Order::Ascending { "asc" } else { "desc" };
        let names = Vec::from_iter(fields.names());
        let mut identity: Vec<&dyn KeyPart> =
            vec![&view, &group.name, &group.registration, &from, &to, &order];
        identity.extend(names.iter().map(|name| name as &dyn KeyPart));
        CursorScope::new(&identity)
    }
}
