//! A file's text as rows of cells.

use std::fmt;
use std::io::{BufRead, BufReader, Read};

use anyhow::Result;

use super::comments::{Mark, split_mark};
use super::source::{LONGEST_ROW, NOT_UTF8, Source};
use super::times::is_clock;
use crate::files::bad_line;

/// How much of a file is searched for its header.
const HEAD_ROWS: usize = 500;
const HEAD_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Separator {
    Mark(u8),
    /// Columns that are lined up. If `is_wide`, a single space is part of a cell. If `joins_clock`, a time of
    /// day belongs to the cell before it.
    Spaces {
        is_wide: bool,
        joins_clock: bool,
    },
}

impl Separator {
    pub const MARKS: [Self; 4] = [Self::Mark(b','), Self::Mark(b';'), Self::Mark(b'\t'), Self::Mark(b'|')];
    pub const SPACES: [Self; 4] = [
        Self::Spaces { is_wide: true, joins_clock: false },
        Self::Spaces { is_wide: true, joins_clock: true },
        Self::Spaces { is_wide: false, joins_clock: false },
        Self::Spaces { is_wide: false, joins_clock: true },
    ];
}

impl fmt::Display for Separator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Mark(b',') => "commas",
            Self::Mark(b';') => "semicolons",
            Self::Mark(b'\t') => "tabs",
            Self::Mark(_) => "bars",
            Self::Spaces { .. } => "spaces",
        })
    }
}

#[derive(Clone, Debug)]
pub struct Row {
    pub line: u64,
    pub cells: csv::StringRecord,
    pub mark: Option<Mark>,
    pub starts_quoted: bool,
    /// It outran the file or [`LONGEST_ROW`], and its cells are left out.
    is_unending: bool,
}

impl Row {
    /// Without the white space around it.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    /// A row of other cells, in the same place.
    pub fn with_cells(&self, cells: &[String]) -> Self {
        Self { cells: cells.iter().collect(), ..self.clone() }.marked()
    }

    fn marked(self) -> Self {
        Self { mark: Mark::of(self.cell(0)), ..self }
    }

    pub fn filled_cells(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells.iter().map(str::trim).enumerate().filter(|(_, cell)| !cell.is_empty())
    }

    pub fn filled(&self) -> usize {
        self.filled_cells().count()
    }

    /// Concatenated files repeat their header.
    pub fn repeats(&self, header: &Self) -> bool {
        self.cells.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(&header.cells)
    }

    /// A quote in a comment opens a cell like any other, and rows of data inside it would go unread.
    pub fn check_is_one_line(&self) -> Result<()> {
        match self.cells.as_slice().contains(['\r', '\n']) {
            true => Err(bad_line(self.line, "is no data, and has a quote that runs on into the next lines")),
            false => Ok(()),
        }
    }
}

type Rows<'a> = Box<dyn Iterator<Item = Result<Row>> + 'a>;

impl Source {
    /// The rows that are not blank.
    pub fn rows(&self, separator: Separator) -> Result<impl Iterator<Item = Result<Row>> + '_> {
        Ok(self.split(separator)?.map(|row| match row? {
            row if row.is_unending => {
                Err(bad_line(row.line, "a quote is never closed, or the row is over 1 MB"))
            }
            row => Ok(row),
        }))
    }

    /// The first rows. The separator is only a guess here, so a quote that seems open is no error.
    pub fn head(&self, separator: Separator) -> Result<Vec<Row>> {
        let mut bytes = 0;
        let fits = |row: &Result<Row>| {
            let before = bytes;
            bytes += row.as_ref().map_or(0, |row| row.cells.len() + row.cells.as_slice().len());
            before < HEAD_BYTES
        };
        self.split(separator)?.take(HEAD_ROWS).take_while(fits).collect()
    }

    fn split(&self, separator: Separator) -> Result<impl Iterator<Item = Result<Row>> + '_> {
        let rows: Rows = match separator {
            Separator::Mark(mark) => self.split_at_marks(mark)?,
            // No cell holds a NUL, so each line is one cell, and line ends are found as for any other file.
            Separator::Spaces { is_wide, joins_clock } => Box::new(self.split_at_marks(0)?.map(move |row| {
                row.map(|row| Row { cells: words(row.cells.as_slice(), is_wide, joins_clock), ..row })
            })),
        };
        Ok(rows.map(|row| row.map(Row::marked)).filter(|row| {
            !row.as_ref().is_ok_and(|row| row.filled_cells().next().is_none() && !row.is_unending)
        }))
    }

    fn split_at_marks(&self, mark: u8) -> Result<Rows<'_>> {
        // With a line break after the last row, only an open quote reads on to the end.
        let text = BufReader::new(self.text()?.chain(&b"\n"[..]));
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(mark)
            .quoting(mark != 0)
            .has_headers(false)
            .flexible(true)
            .from_reader(ByLine { text, line: self.skip_rows, ended_with: b'\n', row: Extent::default() });
        let mut next_row = move || {
            let mut cells = csv::ByteRecord::with_capacity(256, 16);
            let found = reader.read_byte_record(&mut cells)?;
            let Extent { line, starts_quoted, is_unending, .. } = reader.get_ref().row;
            match is_unending {
                true => cells.clear(),
                false => reader.get_mut().row = Extent::default(),
            }
            let cells = csv::StringRecord::from_byte_record(cells).map_err(|_| bad_line(line, NOT_UTF8))?;
            anyhow::Ok(found.then_some(Row { line, cells, mark: None, starts_quoted, is_unending }))
        };
        Ok(Box::new(std::iter::from_fn(move || next_row().transpose())))
    }
}

/// The cells of a line whose columns are lined up with spaces.
fn words(line: &str, is_wide: bool, joins_clock: bool) -> csv::StringRecord {
    let (mut mark, line) = split_mark(line.trim());
    let (mut cells, mut gap, mut is_in_quotes) = (Vec::<String>::new(), 0, false);
    for word in line.trim_start().split([' ', '\t']) {
        gap += 1;
        if word.is_empty() {
            continue;
        }
        let is_half_of_day = ["am", "pm"].iter().any(|half| word.eq_ignore_ascii_case(half));
        let goes_on = |last: &&mut String| {
            is_in_quotes
                || (is_wide && gap == 1)
                || (joins_clock && is_clock(word))
                || (is_half_of_day && last.contains(':'))
        };
        match cells.last_mut().filter(goes_on) {
            Some(last) => last.extend([" ".repeat(if is_in_quotes { gap } else { 1 }), word.into()]),
            None => cells.push([std::mem::take(&mut mark), word].concat()),
        }
        let is_open = |cell: &String| cell.starts_with('"') && (cell.len() == 1 || !cell.ends_with('"'));
        is_in_quotes = cells.last().is_some_and(is_open);
        gap = 0;
    }
    cells
        .iter()
        .map(|cell| cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell))
        .collect()
}

/// Feeds the CSV reader a line at a time, as its own line numbers are off after a blank line or a CR.
struct ByLine<R> {
    text: R,
    line: u64,
    ended_with: u8,
    row: Extent,
}

/// Where the row being read began, and how far it has come.
#[derive(Default)]
struct Extent {
    line: u64,
    bytes: usize,
    starts_quoted: bool,
    is_unending: bool,
}

impl<R: BufRead> Read for ByLine<R> {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        let line =
            self.text.fill_buf()?.split_inclusive(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        let line = &line[..line.len().min(out.len())];
        let Some(&last) = line.last().filter(|_| self.row.bytes <= LONGEST_ROW) else {
            self.row.is_unending = true;
            return Ok(0);
        };
        self.line += u64::from(self.ended_with == b'\n' || (self.ended_with == b'\r' && line != b"\n"));
        self.ended_with = last;
        let length = line.len();
        match (self.row.bytes, line) {
            (0, b"\r" | b"\n") => {}
            (0, [first, ..]) => {
                let starts_quoted = *first == b'"';
                self.row = Extent { line: self.line, bytes: length, starts_quoted, is_unending: false };
            }
            _ => self.row.bytes += length,
        }
        out[..length].copy_from_slice(line);
        self.text.consume(length);
        Ok(length)
    }
}
