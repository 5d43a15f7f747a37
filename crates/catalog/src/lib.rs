//! Books and videos in one table, where `type` decides the attributes.

mod items;
mod store;

pub use items::{Book, CatalogTable, Item, Title, Video};
pub use store::Catalog;
