//! What a read decodes of a pack or an object.

use std::ops::Range;

use jiff::Timestamp;

use crate::{Fields, Members};

#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub members: Members,
    /// A reading that replaces keeps only these, as each field is replaced on its own. An added one stays whole,
    /// because all of its values together are what tells it from the others of its slot.
    pub fields: &'a Fields,
    /// Chooses among the members' readings, by their ascending times.
    pub rows: &'a dyn Fn(&[Timestamp]) -> Range<usize>,
}

impl Part<'_> {
    pub const WHOLE: Part<'static> =
        Part { members: Members::ALL, fields: &Fields::ALL, rows: &|times| 0..times.len() };
}
