//! Readings, and what is done with them apart from any store. It knows neither DynamoDB nor S3.
//!
//! - A reading is its instant and its values. Its [`Position`] orders it, and tells copies apart.

mod aggregate;
mod reading;
mod selection;
mod values;
mod window;

pub use aggregate::Aggregate;
pub use reading::{Position, Reading, runs, sort_and_drop_copies, utc_day};
pub use selection::Selection;
pub use values::{EXACT_AS_DOUBLE, Value, Values, leading_u64};
pub use window::Window;
