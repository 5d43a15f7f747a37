//! Turns a CSV or JSON Lines file into the API's readings.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use serde_json::value::RawValue;

use super::columns::{Columns, Naming};
use super::source::{Row, Source};
use super::times::Times;
use crate::cells::{Cell, Decimal};
use crate::failure::{Failure, bad_line};

#[derive(Args)]
pub struct Spelling {
    #[command(flatten)]
    times: Times,
    #[command(flatten)]
    naming: Naming,
    /// Settles numbers such as 1,234 [default: as the file's other numbers show]
    #[arg(long)]
    decimal: Option<Decimal>,
}

/// A line's number, and its reading as JSON, or `None` if it has a time and no value.
pub type Line = (u64, Option<String>);

pub struct Reader<'a> {
    source: &'a Source,
    spelling: &'a Spelling,
    /// `None` for JSON Lines.
    columns: Option<Columns>,
    times: Times,
    decimal: Option<Decimal>,
    kinds: Vec<Kinds>,
    /// Each field's name, quoted and escaped.
    json_names: Vec<String>,
}

/// The first line on which a column holds a number, and text.
#[derive(Clone, Copy, Default)]
struct Kinds {
    number: Option<u64>,
    text: Option<u64>,
}

impl<'a> Reader<'a> {
    /// Reads the file once, for what its unambiguous cells say about the ambiguous ones.
    pub fn survey(source: &'a Source, spelling: &'a Spelling) -> Result<Self> {
        let columns = match source.first_character()? {
            None => return Err(Failure::BadFile("the file is empty".into()).into()),
            Some(b'{') => None,
            Some(_) => Some(Columns::find(source, &spelling.naming, &spelling.times)?),
        };
        let (mut orders, mut marks) = (Vec::new(), Vec::new());
        let mut kinds = vec![Kinds::default(); columns.as_ref().map_or(0, |columns| columns.fields.len())];
        if let Some(columns) = &columns {
            for row in data_rows(source, columns)? {
                let row = row?;
                note(&mut orders, Times::order_shown_by(&columns.time_of(&row)));
                for ((column, _), kinds) in columns.fields.iter().zip(&mut kinds) {
                    match Cell::read(row.cell(*column)) {
                        Cell::Number { point, comma } => {
                            note(
                                &mut marks,
                                point
                                    .is_none()
                                    .then_some(Decimal::Comma)
                                    .or(comma.is_none().then_some(Decimal::Point)),
                            );
                            kinds.number.get_or_insert(row.line);
                        }
                        Cell::Text(_) => _ = kinds.text.get_or_insert(row.line),
                        _ => {}
                    }
                }
            }
        }
        let mut times = spelling.times.clone();
        times.date_order = times.date_order.or(orders.first().copied());
        let decimal = spelling.decimal.or(marks.first().copied().filter(|_| marks.len() == 1));
        let fields = columns.iter().flat_map(|columns| &columns.fields);
        let json_names = fields.map(|(_, name)| json!(name).to_string()).collect();
        Ok(Self { source, spelling, columns, times, decimal, kinds, json_names })
    }

    /// What the user should know about how the columns were read.
    pub fn notes(&self) -> Vec<String> {
        let fields = self.columns.iter().flat_map(|columns| &columns.fields).zip(&self.kinds);
        let note = |((_, name), kinds): (&(usize, String), &Kinds)| match (kinds.number, kinds.text) {
            (Some(number), Some(text)) => {
                Some(format!("{name:?} holds numbers (line {number}) and also text (line {text})"))
            }
            (None, Some(_)) => Some(format!("{name:?} is read as text")),
            _ => None,
        };
        fields.filter_map(note).collect()
    }

    pub fn lines(&self) -> Result<Box<dyn Iterator<Item = Result<Line>> + '_>> {
        let at = |line, reading: Result<Option<String>, String>| {
            Ok((line, reading.map_err(|problem| bad_line(line, problem))?))
        };
        Ok(match &self.columns {
            Some(columns) => Box::new(
                data_rows(self.source, columns)?
                    .map(move |row| row.and_then(|row| at(row.line, self.csv_reading(columns, &row)))),
            ),
            None => Box::new(
                self.source
                    .lines()?
                    .map(move |line| line.and_then(|(number, text)| at(number, self.json_reading(&text)))),
            ),
        })
    }

    fn csv_reading(&self, columns: &Columns, row: &Row) -> Result<Option<String>, String> {
        let time = self.times.read(&columns.time_of(row))?;
        if let Some(cell) = columns.stray(row) {
            return Err(format!(
                "{cell:?} is in a column with no name; name it, or put quotes around numbers with commas"
            ));
        }
        let (mut reading, mut joint) = (String::with_capacity(128), "");
        let _ = write!(reading, r#"{{"time":"{time}","values":{{"#);
        for (((column, _), kinds), name) in columns.fields.iter().zip(&self.kinds).zip(&self.json_names) {
            let value = match Cell::read(row.cell(*column)) {
                Cell::Empty => continue,
                Cell::Gap(_) if kinds.text.is_none() => continue,
                Cell::Gap(text) | Cell::Text(text) => json!(text).to_string(),
                Cell::Boolean(flag) => flag.to_string(),
                Cell::Number { point, comma } => {
                    self.number(point, comma, row.cell(*column), columns.separator)?
                }
            };
            reading.extend([std::mem::replace(&mut joint, ","), name, ":", &value]);
        }
        Ok((!joint.is_empty()).then(|| reading + "}}"))
    }

    fn number(
        &self,
        point: Option<String>,
        comma: Option<String>,
        raw: &str,
        separator: u8,
    ) -> Result<String, String> {
        match (self.decimal, point, comma) {
            (Some(Decimal::Point), Some(number), _) | (Some(Decimal::Comma), _, Some(number)) => Ok(number),
            (Some(_), ..) => Err(format!("the number {raw:?} does not fit --decimal")),
            (None, Some(number), None) | (None, None, Some(number)) => Ok(number),
            // Where commas are decimal marks, files are saved with semicolons.
            (None, Some(number), Some(other))
                if number == other || (separator != b';' && raw.contains('.')) =>
            {
                Ok(number)
            }
            (None, ..) => {
                Err(format!("the number {raw:?} is ambiguous; give --decimal point or --decimal comma"))
            }
        }
    }

    /// Either `{"time": …, "values": {…}}`, or the values beside the time.
    fn json_reading(&self, line: &str) -> Result<Option<String>, String> {
        let unreadable = |error| format!("each line must be one JSON object: {error}");
        let mut fields: BTreeMap<String, &RawValue> =
            serde_json::from_str(line.trim_start_matches('\u{feff}')).map_err(unreadable)?;
        let name = fields
            .keys()
            .filter(|name| self.spelling.naming.is_time(name))
            .min_by_key(|name| !name.to_lowercase().starts_with("time"))
            .cloned();
        let time = name
            .and_then(|name| fields.remove(&name))
            .ok_or("there is no time field; see --time-column")?
            .get();
        let time = self.times.read(&serde_json::from_str(time).unwrap_or_else(|_| time.to_owned()))?;
        let values = match fields.iter().next() {
            Some((name, nested))
                if fields.len() == 1
                    && name.eq_ignore_ascii_case("values")
                    && nested.get().starts_with('{') =>
            {
                nested.to_string()
            }
            _ if fields.values().all(|value| value.get() == "null") => return Ok(None),
            _ => serde_json::to_string(&fields).map_err(unreadable)?,
        };
        Ok(Some(format!(r#"{{"time":"{time}","values":{values}}}"#)))
    }
}

fn data_rows<'a>(source: &'a Source, columns: &'a Columns) -> Result<impl Iterator<Item = Result<Row>> + 'a> {
    let is_above_or_again = |row: &Row| row.line <= columns.header.line || row.repeats(&columns.header);
    Ok(source.rows(columns.separator)?.filter(move |row| !row.as_ref().is_ok_and(is_above_or_again)))
}

fn note<T: PartialEq>(seen: &mut Vec<T>, evidence: Option<T>) {
    if let Some(evidence) = evidence.filter(|evidence| !seen.contains(evidence)) {
        seen.push(evidence);
    }
}
