//! The file, as text that can be read more than once.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::failure::{Failure, bad_line};

pub const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows are searched for the header.
const HEAD_ROWS: usize = 100;
/// Many times the largest reading. It bounds the memory that a quote left open can take.
const LONGEST_ROW: usize = 1 << 20;
const NOT_UTF8: &str = "this is not UTF-8; save it as UTF-8, or give --encoding, such as windows-1252";

#[derive(Args)]
pub struct Input {
    /// The file, or - for standard input
    file: PathBuf,
    /// The text's encoding [default: UTF-8, or what a byte order mark says]
    #[arg(long, value_parser = |label: &str| Encoding::for_label(label.as_bytes()).ok_or("unknown encoding"))]
    encoding: Option<&'static Encoding>,
}

/// One reader at a time: they share the file's position.
pub struct Source {
    file: File,
    encoding: Option<&'static Encoding>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub line: u64,
    pub cells: csv::StringRecord,
    /// It outran the file or [`LONGEST_ROW`], and its cells are left out.
    is_unending: bool,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default()
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }

    /// Concatenated files repeat their header.
    pub fn repeats(&self, header: &Self) -> bool {
        self.cells.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(&header.cells)
    }
}

impl Input {
    pub fn open(&self) -> Result<Source> {
        let open = || -> std::io::Result<File> {
            let mut stream: Box<dyn Read> = match self.file.to_str() {
                Some("-") => Box::new(std::io::stdin()),
                _ if self.file.is_file() => return File::open(&self.file),
                _ => Box::new(File::open(&self.file)?),
            };
            let mut copy = tempfile::tempfile()?;
            std::io::copy(&mut stream, &mut copy).map(|_| copy)
        };
        let file =
            open().with_context(|| Failure::BadFile(format!("cannot read {}", self.file.display())))?;
        Ok(Source { file, encoding: self.encoding })
    }
}

impl Source {
    fn text(&self) -> Result<impl Read + '_> {
        (&self.file).rewind()?;
        Ok(DecodeReaderBytesBuilder::new()
            .encoding(self.encoding)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(&self.file))
    }

    pub fn first_character(&self) -> Result<Option<u8>> {
        Ok(BufReader::new(self.text()?)
            .bytes()
            .find(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace))
            .transpose()?)
    }

    /// The lines that are not blank, with their numbers.
    pub fn lines(&self) -> Result<impl Iterator<Item = Result<(u64, String)>> + '_> {
        let mut text = BufReader::new(self.text()?);
        let mut read_line = move |number| {
            let mut line = Vec::new();
            match text.by_ref().take(LONGEST_ROW as u64 + 1).read_until(b'\n', &mut line)? {
                0 => Ok(None),
                1..=LONGEST_ROW => {
                    Ok(Some((number, String::from_utf8(line).map_err(|_| bad_line(number, NOT_UTF8))?)))
                }
                _ => Err(bad_line(number, "is over 1 MB; each line must be one reading")),
            }
        };
        let lines = (1..).map_while(move |number| read_line(number).transpose());
        Ok(lines.filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.trim().is_empty())))
    }

    /// The rows that are not blank.
    pub fn rows(&self, separator: u8) -> Result<impl Iterator<Item = Result<Row>> + '_> {
        Ok(self.split(separator)?.map(|row| match row? {
            row if row.is_unending => {
                Err(bad_line(row.line, "a quote is never closed, or the row is over 1 MB"))
            }
            row => Ok(row),
        }))
    }

    /// The first rows. The separator is only a guess here, so a quote that seems open is no error.
    pub fn head(&self, separator: u8) -> Result<Vec<Row>> {
        self.split(separator)?.take(HEAD_ROWS).collect()
    }

    fn split(&self, separator: u8) -> Result<impl Iterator<Item = Result<Row>> + '_> {
        // With a line break after the last row, only an open quote reads on to the end.
        let text = BufReader::new(self.text()?.chain(&b"\n"[..]));
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(ByLine { text, line: 0, ended_with: b'\n', row: Extent::default() });
        let mut next_row = move || {
            let mut cells = csv::ByteRecord::with_capacity(256, 16);
            let found = reader.read_byte_record(&mut cells)?;
            let Extent { line, is_unending, .. } = reader.get_ref().row;
            match is_unending {
                true => cells.clear(),
                false => reader.get_mut().row = Extent::default(),
            }
            let cells = csv::StringRecord::from_byte_record(cells).map_err(|_| bad_line(line, NOT_UTF8))?;
            anyhow::Ok(found.then_some(Row { line, cells, is_unending }))
        };
        Ok(std::iter::from_fn(move || next_row().transpose())
            .filter(|row| !row.as_ref().is_ok_and(|row| row.filled() == 0 && !row.is_unending)))
    }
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
            (0, _) => (self.row.line, self.row.bytes) = (self.line, length),
            _ => self.row.bytes += length,
        }
        out[..length].copy_from_slice(line);
        self.text.consume(length);
        Ok(length)
    }
}
