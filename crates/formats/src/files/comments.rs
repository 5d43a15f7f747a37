//! Every rule for `#` and `//` at the start of a row. Each row is looked at once, as it is split into cells.
//!
//! The mark alone does not make a comment. Files also put it before their header, an id, or an error value.

use super::cells::Cell;

/// What a row's first cell is, if it starts with a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// `#` alone, which may name a column of row numbers, or be a gap.
    Lone,
    /// Such as `# 17`: a row of data that was put aside.
    PutAside,
    /// Such as `# Made by` or `# time`: a comment, or a header.
    Spaced,
    /// Such as `#N/A`, or the `####` of a column that was too narrow.
    Gap { is_doubled: bool },
    /// Such as `#D`, `#12` or `##version`: a comment, or an id.
    Attached { has_digit: bool, is_doubled: bool },
}

/// Splits off the mark that some programs put before their header. It is no part of the first column's name.
pub fn split_mark(text: &str) -> (&str, &str) {
    text.strip_prefix("# ").map_or(("", text), |rest| ("# ", rest))
}

impl Mark {
    pub fn of(first_cell: &str) -> Option<Self> {
        let cell = Some(first_cell.trim()).filter(|cell| cell.starts_with('#') || cell.starts_with("//"))?;
        let is_doubled = cell.starts_with("##");
        Some(match split_mark(cell) {
            ("", "#") => Self::Lone,
            ("", _) if Cell::read(cell) != Cell::Text => Self::Gap { is_doubled },
            ("", _) => Self::Attached { has_digit: cell.contains(char::is_numeric), is_doubled },
            (_, rest) if matches!(Cell::read(rest), Cell::Number(_)) => Self::PutAside,
            _ => Self::Spaced,
        })
    }

    /// Whether the row is surely not the first of data. Above rows that start with a number, `#D` is no id.
    pub fn is_no_first_row(self, is_above_numbered_rows: bool) -> bool {
        match self {
            Self::PutAside | Self::Spaced => true,
            Self::Attached { has_digit: false, .. } => is_above_numbered_rows,
            Self::Lone | Self::Gap { .. } | Self::Attached { .. } => false,
        }
    }

    /// Whether a row above the data holds a logger's settings, and so is no header.
    pub fn is_setting(self, has_date: bool, has_numbers: bool, names_a_time: bool) -> bool {
        let is_doubled =
            matches!(self, Self::Gap { is_doubled } | Self::Attached { is_doubled, .. } if is_doubled);
        self != Self::Lone && (has_date || ((has_numbers || is_doubled) && !names_a_time))
    }

    /// Whether a row below the header is data all the same. `has_time` is of another column than the mark's.
    pub fn is_data(self, has_time: bool, has_numbers: bool) -> bool {
        (matches!(self, Self::Lone | Self::Gap { .. }) && has_numbers) || (self != Self::PutAside && has_time)
    }
}
