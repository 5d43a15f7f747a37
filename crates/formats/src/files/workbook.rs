//! A workbook's sheet as CSV, so that it is planned as any other table is. Each row keeps its number as a line.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::{Context, Result, bail};
use calamine::{Data, ExcelDateTime, Reader, SheetType, SheetVisible, Sheets};

use super::names::is_same;

/// How a zip archive starts, as `.xlsx` and `.ods` are, and how `.xls` does.
pub const STARTS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];
/// Excel's own limits.
pub const MOST_ROWS: usize = 1 << 20;
pub const MOST_COLUMNS: usize = 1 << 14;
/// Rows get as many cells as the widest, as in a saved CSV. One stray cell far to the right must not swell them all.
const WIDEST_PADDING: usize = 256;

type Workbook<'a> = Sheets<&'a File>;
/// A row and a column, from 0.
type Place = (usize, usize);

/// The sheet's name and its text. Unless one is `wanted`, only one may have data.
pub fn sheet_of(file: &File, wanted: Option<&str>) -> Result<(String, File)> {
    let mut book = calamine::open_workbook_auto_from_rs(file).ok().context(
        "it is a zip archive, or a workbook that is damaged or has a password; unpack it, or save it again",
    )?;
    let sheets =
        Vec::from_iter(book.sheets_metadata().iter().filter(|it| it.typ == SheetType::WorkSheet).cloned());
    let mut filled = Vec::new();
    for sheet in &sheets {
        if wanted.map_or(sheet.visible == SheetVisible::Visible, |wanted| is_same(wanted, &sheet.name)) {
            let (mut width, mut has_numbers) = (0, false);
            each_cell(&mut book, &sheet.name, &mut |(_, column), data| {
                has_numbers |= !matches!(data, Data::String(_));
                width = width.max(column + 1);
                Ok(())
            })?;
            filled.extend((width > 0).then_some((&sheet.name, width.min(WIDEST_PADDING), has_numbers)));
        }
    }
    // A sheet of words alone is a cover or a note.
    if filled.iter().any(|(.., has_numbers)| *has_numbers) {
        filled.retain(|(.., has_numbers)| *has_numbers);
    }
    filled.sort_by_key(|(name, ..)| wanted != Some(name));
    let names = Vec::from_iter(sheets.iter().map(|sheet| &sheet.name));
    match (&filled[..], wanted) {
        ([(name, width, _)], _) | ([(name, width, _), ..], Some(_)) => {
            Ok(((*name).clone(), as_csv(&mut book, name, *width)?))
        }
        ([], Some(wanted)) => bail!("--sheet: no sheet {wanted:?} has any cells; the workbook has {names:?}"),
        ([], None) => bail!("the workbook is empty"),
        _ => bail!("the workbook has several sheets; give --sheet with one of {names:?}"),
    }
}

fn as_csv(book: &mut Workbook, sheet: &str, width: usize) -> Result<File> {
    // The cell that the text has come to. A row without cells is an empty line.
    let (mut out, mut at) = (BufWriter::new(tempfile::tempfile()?), None::<Place>);
    each_cell(book, sheet, &mut |(row, column), data| {
        let gap = match at.replace((row, column)) {
            None => "\n".repeat(row) + &",".repeat(column),
            Some(last) if last >= (row, column) => bail!("the sheet's cells are out of order; save it again"),
            Some((last_row, last)) if last_row == row => ",".repeat(column - last),
            Some((last_row, last)) => {
                ",".repeat(width.saturating_sub(1 + last))
                    + &"\n".repeat(row - last_row)
                    + &",".repeat(column)
            }
        };
        Ok(write!(out, "{gap}{}", text_of(data))?)
    })?;
    writeln!(out, "{}", ",".repeat(at.map_or(0, |(_, last)| width.saturating_sub(1 + last))))?;
    Ok(out.into_inner()?)
}

/// Visits the cells that are not empty, by row and column. `.xls` and `.ods` can only be read whole.
fn each_cell(
    book: &mut Workbook,
    sheet: &str,
    visit: &mut dyn FnMut(Place, &Data) -> Result<()>,
) -> Result<()> {
    let mut visit = |(row, column): Place, data: &Data| match data {
        Data::Empty => Ok(()),
        _ if row >= MOST_ROWS || column >= MOST_COLUMNS => bail!("the sheet is larger than Excel allows"),
        _ => visit((row, column), data),
    };
    // The two readers have no trait in common.
    macro_rules! stream {
        ($book:ident) => {{
            let mut cells = $book.worksheet_cells_reader(sheet)?;
            while let Some(cell) = cells.next_cell()? {
                let (row, column) = cell.get_position();
                visit((row as usize, column as usize), &cell.get_value().clone().into())?;
            }
            return Ok(());
        }};
    }
    match book {
        Sheets::Xlsx(book) => stream!(book),
        Sheets::Xlsb(book) => stream!(book),
        _ => {}
    }
    let range = book.worksheet_range(sheet)?;
    let (top, left) = range.start().unwrap_or_default();
    range
        .used_cells()
        .try_for_each(|(row, column, data)| visit((top as usize + row, left as usize + column), data))
}

fn text_of(data: &Data) -> String {
    match data {
        Data::Float(number) if number.abs() >= 1e16 => format!("{number:e}"),
        // `1.234` could be taken for a thousand and more.
        Data::Float(number) if number.to_string().split_once('.').is_some_and(|(_, end)| end.len() == 3) => {
            format!("{number}0")
        }
        Data::DateTime(time) => time_text(time),
        // OpenDocument keeps a time of day as `PT10H30M00S`.
        Data::DurationIso(text) => text.replace("PT", "").replace(['H', 'M'], ":").replace('S', ""),
        Data::String(text) => format!("\"{}\"", text.replace('"', "\"\"")),
        other => other.to_string(),
    }
}

fn time_text(time: &ExcelDateTime) -> String {
    let fraction = |millis: u64| if millis == 0 { String::new() } else { format!(".{millis:03}") };
    // A time of day alone is a part of the day 0, and 24:00 is the whole of it.
    if time.is_duration() || time.as_f64() <= 1.0 {
        let (sign, millis) =
            (if time.as_f64() < 0.0 { "-" } else { "" }, (time.as_f64().abs() * 864e5).round() as u64);
        let (hour, minute, second) = (millis / 3_600_000, millis / 60_000 % 60, millis / 1_000 % 60);
        return format!("{sign}{hour:02}:{minute:02}:{second:02}{}", fraction(millis % 1_000));
    }
    let (year, month, day, hour, minute, second, millis) = time.to_ymd_hms_milli();
    format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{}", fraction(millis.into()))
}
