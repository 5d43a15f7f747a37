//! What each of a table's columns holds, from top to bottom.

use anyhow::Result;

use super::layout::Layout;
use crate::files::cells::{Cell, Decimal, Form, Number};
use crate::files::rows::{Row, Separator};
use crate::files::times::{Likeness, TimeProfile, Times, is_clock};
use crate::files::{bad_line, excerpt};

pub struct Profile {
    pub rows: u64,
    pub columns: Vec<Column>,
    pub device_columns: Vec<usize>,
    /// The first row, and the latest one of its device, which stands for all devices.
    earlier: Vec<Row>,
}

#[derive(Clone, Default)]
pub struct Column {
    /// Its first cell that is not empty, with its line, and whether any other differs.
    pub first: Option<(u64, String)>,
    pub varies: bool,
    /// Whether a row has the same cell here as another of its device: the first, or the one before it.
    pub repeats: bool,
    /// The widths of its narrowest and widest number or text.
    pub widths: Option<(usize, usize)>,
    /// Set if its first row has something like a time.
    pub time: Option<(Likeness, TimeProfile)>,
    pub starts_with_clock: bool,
    pub numbers: Numbers,
    pub texts: Texts,
}

#[derive(Clone, Default)]
pub struct Numbers {
    pub count: u64,
    /// How many are of each form that is not plain.
    pub padded: u64,
    pub accounting: u64,
    pub serials: u64,
    /// Whether one is such as `12E4`, which could be hexadecimal.
    pub has_letter: bool,
    /// Whether one has a sign or a decimal mark, and so is more than digits.
    pub has_marks: bool,
    pub has_fraction: bool,
    /// Whether one is such as `1.10`, which as a number would lose a digit.
    pub has_trailing_zero: bool,
    /// Each decimal mark that some number must have.
    pub marks: Vec<Decimal>,
}

#[derive(Clone, Default)]
pub struct Texts {
    pub count: u64,
    /// How many are such as `4A10B7F2`, and how many such as `1.2.3`.
    pub codes: u64,
    pub versions: u64,
}

impl Profile {
    pub fn new(columns: usize, device_columns: Vec<usize>) -> Self {
        Self { rows: 0, columns: vec![Column::default(); columns], device_columns, earlier: Vec::new() }
    }

    pub fn see(&mut self, row: &Row, layout: &Layout, times: &Times) -> Result<()> {
        // Where spaces separate, a gap would move the cells after it into other columns.
        let width = self.columns.len();
        if matches!(layout.separator, Separator::Spaces { .. }) && row.cells.len() != width {
            let problem = format!(
                "has {} cells where line {}, taken as the header, has {width}; write N/A in a gap, or see --columns",
                row.cells.len(),
                layout.header.line
            );
            return Err(bad_line(row.line, problem));
        }
        for (position, cell) in row.filled_cells() {
            let column = self.columns.get_mut(position).ok_or_else(|| unnamed(row.line, cell))?;
            if self.rows == 0 {
                column.time = times.likeness(cell).map(|likeness| (likeness, TimeProfile::default()));
                column.starts_with_clock = is_clock(cell);
            }
            column.see(row.line, &row.cells[position]);
        }
        self.note_repeats(row);
        self.rows += 1;
        Ok(())
    }

    fn note_repeats(&mut self, row: &Row) {
        let is_same = |other: &Row, column: usize| other.cell(column) == row.cell(column);
        if self.earlier.iter().take(1).any(|first| !self.device_columns.iter().all(|at| is_same(first, *at)))
        {
            return;
        }
        for other in self.earlier.iter().filter(|other| other.cells != row.cells) {
            self.columns.iter_mut().enumerate().for_each(|(at, column)| column.repeats |= is_same(other, at));
        }
        self.earlier.truncate(1);
        self.earlier.push(row.clone());
    }
}

pub fn unnamed(line: u64, cell: &str) -> anyhow::Error {
    let cell = excerpt(cell);
    bad_line(
        line,
        format!("{cell:?} is in a column with no name; name it, or put quotes around numbers with commas"),
    )
}

impl Column {
    fn see(&mut self, line: u64, raw: &str) {
        let text = raw.trim();
        self.varies |= self.first.get_or_insert_with(|| (line, text.into())).1 != text;
        if let Some((_, profile)) = &mut self.time {
            profile.see(line, text);
        }
        match Cell::read(raw) {
            Cell::Number(number) => self.numbers.see(text, &number),
            Cell::Text => self.texts.see(text),
            Cell::Guarded => self.texts.count += 1,
            _ => return,
        }
        let (narrowest, widest) = self.widths.unwrap_or((text.len(), text.len()));
        self.widths = Some((narrowest.min(text.len()), widest.max(text.len())));
    }

    /// Whether it has only whole numbers without a sign.
    pub fn has_only_digits(&self) -> bool {
        self.texts.count == 0 && self.numbers.count > 0 && !self.numbers.has_marks
    }
}

impl Numbers {
    fn see(&mut self, text: &str, number: &Number) {
        self.count += 1;
        self.padded += u64::from(number.form == Form::Padded);
        self.accounting += u64::from(number.form == Form::Accounting);
        self.serials += u64::from(number.form == Form::Serial);
        self.has_letter |= text.contains(['e', 'E']);
        self.has_fraction |= text.contains(['.', ',']);
        self.has_marks |= text.contains(['.', ',', '+', '-', '−']);
        self.has_trailing_zero |= text.contains('.') && text.ends_with('0') && !text.ends_with(".0");
        self.marks.extend(number.mark().filter(|mark| !self.marks.contains(mark)));
    }
}

impl Texts {
    fn see(&mut self, text: &str) {
        let is_made_of = |is_part: fn(u8) -> bool| text.bytes().all(is_part);
        let has_digit = text.bytes().any(|byte| byte.is_ascii_digit());
        // E01 is a display's error among its readings.
        let is_error = text.trim_start_matches(['E', 'e', 'R', 'r']).parse::<u8>().is_ok()
            && text.starts_with(['E', 'e']);
        let is_code = !is_error && is_made_of(|byte| byte.is_ascii_alphanumeric() || b"-_/:".contains(&byte));
        let is_hexadecimal = || text.len() >= 4 && is_made_of(|byte| byte.is_ascii_hexdigit());
        self.count += 1;
        self.codes += u64::from((is_code && has_digit) || is_hexadecimal());
        self.versions += u64::from(has_digit && is_made_of(|byte| byte.is_ascii_digit() || byte == b'.'));
    }
}
