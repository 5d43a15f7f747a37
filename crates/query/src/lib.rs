//! Questions about stored readings, answered in pages: a range's readings, the latest, and summaries.
//!
//! It never knows where readings are kept. A cursor is a position, which no change of shards or tier affects.

mod range;
mod readings;
mod size;
mod summary;

pub use range::Range;
pub use readings::Readings;
pub use size::{PAGE_BYTES, json_cost};
pub use summary::{Summaries, Summary, parse_calendar};
