//! What a user and a file can say about which columns are tags.

use clap::Args;

/// An export's last column, if it needs one. Each cell is a JSON array of the names of its row's tags, or empty for none.
pub const TAGS_COLUMN: &str = "_tags";

#[derive(Args)]
pub struct Tagging {
    /// A column that tells series apart, such as a sensor's name. It may repeat [default: found by the columns'
    /// names and cells]
    #[arg(long, value_name = "NAME")]
    pub tag_column: Vec<String>,
    /// Make no column a tag
    #[arg(long, conflicts_with = "tag_column")]
    pub no_tags: bool,
}

impl Tagging {
    pub fn is_given(&self) -> bool {
        self.no_tags || !self.tag_column.is_empty()
    }
}
