//! Questions about stored readings, answered in pages: a range's readings, the latest, and summaries.
//!
//! It never knows where readings are kept. A cursor is a position, which no change of shards or tier affects.

pub mod influxql;
mod place;
mod readings;
mod size;
mod summary;
mod tags;

use evenkeel_series::Fields;
use evenkeel_store::{Error, Placement, Reader, Result};
use evenkeel_table::{CursorScope, KeyPart, Order};
use jiff::Timestamp;
use tokio::time::Instant;

pub use size::{PAGE_BYTES, json_cost, reading_cost};
pub use summary::{Summary, parse_calendar};
pub use tags::{LentTags, TagChoice};

/// Which readings a question is about.
pub struct Query<'a> {
    reader: &'a Reader,
    placement: Placement,
    /// Inclusive.
    pub from: Option<Timestamp>,
    /// Exclusive.
    pub to: Option<Timestamp>,
    /// Only these, and only the readings that have one.
    pub fields: Fields,
    pub tags: TagChoice,
    /// When a page stops looking for more.
    deadline: Instant,
}

impl<'a> Query<'a> {
    /// All of the device's readings.
    pub fn new(reader: &'a Reader, placement: Placement, deadline: Instant) -> Self {
        Self {
            reader,
            placement,
            from: None,
            to: None,
            fields: Fields::ALL,
            tags: TagChoice::default(),
            deadline,
        }
    }

    /// Whether it wants only some of the range's readings.
    pub fn is_a_search(&self) -> bool {
        !self.fields.is_all() || !self.tags.wanted.is_empty()
    }

    fn check(&self) -> Result<()> {
        match self.from.zip(self.to) {
            Some((from, to)) if from > to => Err(Error::Invalid("from: must not be later than to".into())),
            _ => Ok(()),
        }
    }

    fn scope(&self, view: &str, order: Order) -> CursorScope {
        let [from, to] = [self.from, self.to].map(|time| time.map(|it| it.to_string()).unwrap_or_default());
        let (Placement { device, registration, .. }, fields) =
            (&self.placement, Vec::from_iter(self.fields.names()));
        let order = if order == Order::Ascending { "asc" } else { "desc" };
        let view = self.tags.identity().map_or(view.into(), |tags| format!("{view} {tags}"));
        let mut identity: Vec<&dyn KeyPart> = vec![&view, device, registration, &from, &to, &order];
        identity.extend(fields.iter().map(|name| name as &dyn KeyPart));
        CursorScope::new(&identity)
    }
}
