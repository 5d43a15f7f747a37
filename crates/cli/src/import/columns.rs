//! Finds a readings file's separator, header and time column.

use std::borrow::Cow;

use anyhow::Result;
use clap::Args;

use super::source::{Row, SEPARATORS, Source};
use super::times::Times;
use crate::cells::Cell;
use crate::failure::{Failure, bad_line};

const TIME_NAMES: [&str; 9] =
    ["time", "timestamp", "datetime", "date", "ts", "epoch", "timeutc", "timestamputc", "unixtime"];

#[derive(Args)]
pub struct Naming {
    /// The column that holds the time [default: one named like it, or else the first]
    #[arg(long, value_name = "NAME")]
    time_column: Option<String>,
    /// Keep names as they are. Otherwise a header in capitals, such as Time,Value, is lower-cased
    #[arg(long)]
    keep_case: bool,
}

impl Naming {
    pub fn is_time(&self, name: &str) -> bool {
        let plain = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        self.time_column
            .as_deref()
            .map_or_else(|| TIME_NAMES.contains(&&*plain(name)), |wanted| plain(wanted) == plain(name))
    }
}

pub struct Columns {
    pub separator: u8,
    pub header: Row,
    /// One column, or a date's and a clock's.
    time: Vec<usize>,
    /// Each value column's position and name.
    pub fields: Vec<(usize, String)>,
}

/// How sure it is that a row is the header, the surest last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    NamedOnly,
    AboveTimes,
    NamedAndAboveTimes,
}

impl Columns {
    pub fn find(source: &Source, naming: &Naming, times: &Times) -> Result<Self> {
        let mut candidates = Vec::new();
        for separator in SEPARATORS {
            let head = source.head(separator)?;
            // No header comes after a row of data.
            let is_data = |row: &Row| row.filled() > 1 && times.could_read(row.cell(0));
            for (position, row) in head
                .iter()
                .enumerate()
                .take_while(|(_, row)| !is_data(row))
                .filter(|(_, row)| row.filled() > 1 || head.len() == 1)
            {
                let found = time_columns(row, &head[position + 1..], naming, times);
                candidates.extend(found.map(|(evidence, time)| (evidence, separator, row.clone(), time)));
            }
        }
        let Some((_, separator, header, time)) =
            candidates.into_iter().min_by_key(|(evidence, ..)| std::cmp::Reverse(*evidence))
        else {
            let problem = "found no header with a time column and a value column; add one such as time,value, or give --time-column";
            return Err(Failure::BadFile(problem.into()).into());
        };

        let is_styled = !naming.keep_case && header.cell(time[0]).contains(char::is_uppercase);
        let mut fields = Vec::<(usize, String)>::new();
        for (column, raw) in header
            .cells
            .iter()
            .enumerate()
            .filter(|(column, raw)| !time.contains(column) && !raw.trim().is_empty())
        {
            let name = if let Cell::Text(name) = Cell::read(raw) { name } else { raw.trim() };
            let name = if is_styled { name.to_lowercase() } else { name.into() };
            if fields.iter().any(|(_, earlier)| *earlier == name) {
                return Err(bad_line(header.line, format!("two columns are named {name:?}; rename one")));
            }
            fields.push((column, name));
        }
        Ok(Self { separator, header, time, fields })
    }

    pub fn time_of<'a>(&self, row: &'a Row) -> Cow<'a, str> {
        match self.time[..] {
            [column] => row.cell(column).trim().into(),
            _ => self.time.iter().map(|column| row.cell(*column).trim()).collect::<Vec<_>>().join(" ").into(),
        }
    }

    /// The first cell that has no header. An unnamed first column is taken for row numbers.
    pub fn stray<'a>(&self, row: &'a Row) -> Option<&'a str> {
        let is_stray = |(column, cell): &(usize, &str)| {
            !cell.trim().is_empty() && self.header.cell(*column).trim().is_empty()
        };
        let is_row_number =
            |(column, cell): &(usize, &str)| *column == 0 && cell.trim().parse::<u64>().is_ok();
        let cells = row.cells.iter().enumerate().filter(|(column, _)| !self.time.contains(column));
        cells.filter(is_stray).find(|cell| !is_row_number(cell)).map(|(_, cell)| cell)
    }
}

fn time_columns(
    header: &Row,
    below: &[Row],
    naming: &Naming,
    times: &Times,
) -> Option<(Evidence, Vec<usize>)> {
    let named: Vec<_> =
        (0..header.cells.len()).filter(|column| naming.is_time(header.cell(*column))).collect();
    let sample = |column: usize| below.first().map_or("", |row| row.cell(column).trim());
    let is_a_title = header.cells.iter().any(|cell| times.could_read(cell)) && !header.cell(0).eq("time");
    match named.iter().copied().find(|column| times.could_read(sample(*column))) {
        _ if is_a_title => None,
        Some(date) => {
            let is_its_clock = |clock: &usize| {
                !sample(date).contains(':')
                    && times.could_read(&format!("{} {}", sample(date), sample(*clock)))
            };
            let clock = named
                .iter()
                .copied()
                .filter(|clock| *clock != date && sample(*clock).contains(':'))
                .find(is_its_clock);
            Some((Evidence::NamedAndAboveTimes, [date].into_iter().chain(clock).collect()))
        }
        None if !named.is_empty() => Some((Evidence::NamedOnly, vec![named[0]])),
        None => (naming.time_column.is_none() && times.could_read(sample(0)))
            .then(|| (Evidence::AboveTimes, vec![0])),
    }
}
