//! Keeps two devices apart whose columns would join into one id, as `a` and `b:c` do with `a:b` and `c`.

use std::collections::HashMap;

use crate::batch::join_ambiguously;

/// The first cells that spelled each id that can have a rival.
#[derive(Default)]
pub struct Spellings(HashMap<String, Vec<String>>);

impl Spellings {
    pub fn check<'a>(
        &mut self,
        id: &str,
        cells: impl ExactSizeIterator<Item = &'a str> + Clone,
    ) -> Result<(), String> {
        if !join_ambiguously(cells.clone()) {
            return Ok(());
        }
        let cells = Vec::from_iter(cells.map(String::from));
        let first = self.0.entry(id.into()).or_insert_with(|| cells.clone());
        match *first == cells {
            true => Ok(()),
            false => Err(format!("{cells:?} and {first:?} join into the same id; see --device-column")),
        }
    }
}
