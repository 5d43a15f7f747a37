//! The columns that hold a table's time, and how their cells make one.

use std::borrow::Cow;

use crate::files::rows::Row;
use crate::files::times::with_clock;

pub struct TimeColumns {
    /// One column, or the year's, the month's and the day's, or those that the user named.
    pub date: Vec<usize>,
    pub is_in_parts: bool,
    pub clock: Clock,
}

pub enum Clock {
    None,
    /// Its column, and the next one if that has AM or PM.
    Whole(Vec<usize>),
    /// The hour's column, and perhaps the minute's and the second's.
    Parts(Vec<usize>),
}

impl TimeColumns {
    pub fn clock_columns(&self) -> &[usize] {
        match &self.clock {
            Clock::None => &[],
            Clock::Whole(columns) | Clock::Parts(columns) => columns,
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.date.iter().chain(self.clock_columns()).copied()
    }

    pub fn has_clock_column(&self) -> bool {
        !self.clock_columns().is_empty()
    }

    pub fn describe(&self, names: &[&str]) -> String {
        let quoted = Vec::from_iter(self.columns().map(|column| format!("{:?}", names[column].trim())));
        format!("{} {}", if quoted.len() == 1 { "the column" } else { "the columns" }, quoted.join(", "))
    }

    /// The row's time, as if it were in one cell.
    pub fn text<'a>(&self, row: &'a Row) -> Cow<'a, str> {
        let joined = |columns: &[usize], joint| match columns {
            [column] => Cow::from(row.cell(*column)),
            _ => Vec::from_iter(columns.iter().map(|column| row.cell(*column))).join(joint).into(),
        };
        let date = joined(&self.date, if self.is_in_parts { "-" } else { " " });
        let clock = match &self.clock {
            Clock::None => return date,
            Clock::Whole(columns) => joined(columns, " "),
            Clock::Parts(columns) => {
                let part = |at: usize| columns.get(at).map_or("00", |column| row.cell(*column));
                let padded = |at| format!("{}{}", if part(at).len() == 1 { "0" } else { "" }, part(at));
                Vec::from_iter((0..columns.len().max(2)).map(padded)).join(":").into()
            }
        };
        with_clock(&date, &clock).into()
    }
}
