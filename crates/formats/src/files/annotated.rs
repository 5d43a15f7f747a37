//! InfluxDB's annotated CSV, named as the line protocol routes name things.
//!
//! It has a row for each field of a point, often in tables far apart. They are put together again, so that a
//! point is the same reading as its line would be.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use evenkeel_series::{Field, Reading, Value, Values};
use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::intake::Intake;
use super::names::Naming;
use super::report::Reason;
use super::rows::{Row, Separator};
use super::source::Source;
use super::spool::{scratch_database, time_in};
use crate::files::{ReadingOptions, bad_line};
use crate::parse_number;

const ANNOTATIONS: [&str; 3] = ["#datatype", "#group", "#default"];
/// Columns that describe the query, and not the point.
const OWN_COLUMNS: [&str; 8] = ["", "result", "table", "_start", "_stop", "_time", "_measurement", "_field"];

/// The rows that describe the table being read.
#[derive(Default)]
struct Table {
    /// In the order of [`ANNOTATIONS`], with the datatypes in lower case.
    annotations: [Option<Row>; 3],
    header: Option<Row>,
    /// A text keeps its spaces, unless the header shows that they only pad the separators.
    is_padded: bool,
}

/// One row's part of a point.
struct Part {
    device: String,
    /// Its measurement and tags, which with its time say which point it is.
    series: String,
    values: BTreeMap<String, Value>,
}

/// The file's separator, if it is annotated CSV.
pub fn separator_of(source: &Source) -> Result<Option<Separator>> {
    let is_datatype = |row: &Row| row.cell(0).eq_ignore_ascii_case(ANNOTATIONS[0]) && row.filled() > 1;
    for separator in Separator::MARKS {
        if source.head(separator)?.iter().take(20).any(is_datatype) {
            return Ok(Some(separator));
        }
    }
    Ok(None)
}

pub fn read(
    source: &Source,
    separator: Separator,
    options: &ReadingOptions,
    intake: &mut Intake,
) -> Result<()> {
    let parts = scratch_database("CREATE TABLE parts (device, second, nanosecond, series, json, line)")?;
    let (mut table, mut times) = (Table::default(), options.times.clone());
    intake.report.format = "InfluxDB's annotated CSV".into();
    for row in source.rows(separator)? {
        let row = row?;
        let label = row.cell(0).trim_start_matches('\u{feff}');
        if let Some(kind) = ANNOTATIONS.iter().position(|name| name.eq_ignore_ascii_case(label)) {
            if table.header.is_some() {
                table = Table::default();
            }
            let in_lower_case = || row.with_cells(&Vec::from_iter(row.cells.iter().map(str::to_lowercase)));
            table.annotations[kind] = Some(if kind == 0 { in_lower_case() } else { row });
        } else if row.mark.is_some() || table.annotations.iter().all(Option::is_none) {
            row.check_is_one_line()?;
            let reason = if row.mark.is_some() { Reason::Comment } else { Reason::AboveHeader };
            intake.report.skipped.add(row.line, reason);
        } else if table.header.as_ref().is_none_or(|header| row.repeats(header)) {
            let is_header = row.cells.iter().any(|name| ["_time", "error"].contains(&name.trim()));
            ensure!(is_header, bad_line(row.line, "must be a table's header, with a _time column"));
            ensure!(table.annotations[0].is_some(), bad_line(row.line, "its table has no #datatype row"));
            table.is_padded = row.cells.iter().any(|name| name != name.trim());
            table.header = Some(row);
        } else {
            let at_line = |problem| bad_line(row.line, problem);
            let (written, part) = table.part(&row, &options.naming, intake).map_err(at_line)?;
            if intake.report.time.is_empty() {
                intake.report.time = format!("the column \"_time\": {}", times.describe(written));
            }
            let time = times.read(&part.device, written).map_err(at_line)?;
            let (second, nanosecond, json) =
                (time.as_second(), time.subsec_nanosecond(), serde_json::to_string(&part.values)?);
            match part.values.is_empty() {
                true => intake.spool.rows_without_values += 1,
                false => {
                    let mut insert = parts.prepare_cached("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?)")?;
                    insert.execute(params![part.device, second, nanosecond, part.series, json, row.line])?;
                }
            }
        }
    }
    join(&parts, intake)
}

/// Makes one reading of each point's parts.
fn join(parts: &Connection, intake: &mut Intake) -> Result<()> {
    let mut query = parts.prepare("SELECT * FROM parts ORDER BY device, second, nanosecond, series, line")?;
    let mut rows = query.query([])?;
    let mut point = None::<((String, Timestamp, String), u64, BTreeMap<String, Value>)>;
    loop {
        let next = match rows.next()? {
            Some(row) => Some(((row.get(0)?, time_in(row, 1)?, row.get(3)?), row)),
            None => None,
        };
        let finished = point.take_if(|it| next.as_ref().is_none_or(|(key, _)| *key != it.0));
        if let Some(((device, time, series), line, values)) = finished {
            intake.add(line, &device, reading(time, &series, values)?)?;
        }
        let Some((key, row)) = next else { return Ok(()) };
        let line = row.get(5)?;
        let part: BTreeMap<String, Value> = serde_json::from_str(&row.get::<_, String>(4)?)?;
        let (_, first_line, values) = point.get_or_insert((key, line, BTreeMap::new()));
        let clash = part.iter().find(|(name, value)| values.get(*name).is_some_and(|other| other != *value));
        if let Some((name, _)) = clash {
            let problem = format!(
                "gives {name:?} a second value for the point of line {first_line}; export one result"
            );
            return Err(bad_line(line, problem));
        }
        // A part that adds nothing counts as a repeat.
        intake.spool.rows += u64::from(part.keys().all(|name| values.contains_key(name)));
        values.extend(part);
    }
}

/// `series` is a [`Part`]'s.
fn reading(time: Timestamp, series: &str, values: BTreeMap<String, Value>) -> Result<Reading> {
    let (measurement, tags): (Option<String>, BTreeMap<String, String>) = serde_json::from_str(series)?;
    let mut fields = Vec::from_iter(values.into_iter().map(|(name, value)| Field::new(name.into(), value)));
    fields.iter_mut().for_each(|field| field.set_measurement(measurement.as_deref().unwrap_or_default()));
    Ok(Reading::in_series(time, tags.into_iter().collect(), Values::new(fields)))
}

impl Table {
    fn annotation(&self, kind: usize, column: usize) -> &str {
        self.annotations[kind].as_ref().map_or("", |row| row.cell(column))
    }

    /// The row's time as it is written, and the rest of it.
    fn part<'a>(&'a self, row: &'a Row, naming: &Naming, intake: &Intake) -> Result<(&'a str, Part), String> {
        let header = self.header.as_ref().ok_or("has no header")?;
        let cell = |column: usize| {
            let text = if self.is_padded { Some(row.cell(column)) } else { row.cells.get(column) };
            text.filter(|text| !text.is_empty()).unwrap_or(self.annotation(2, column))
        };
        let named = |name: &str| header.cells.iter().position(|own| own.trim() == name).map(cell);
        if let (None, Some(error)) = (named("_time"), named("error")) {
            return Err(format!("the export is not whole, as InfluxDB failed with {error:?}"));
        }
        let named_width = header.filled_cells().last().map_or(0, |(last, _)| last + 1);
        if row.cells.len() < named_width || row.filled() > header.cells.len() {
            return Err(format!("has {} cells where its header has {}", row.cells.len(), header.cells.len()));
        }
        let time = named("_time").ok_or("its table has no _time column")?;
        let measurement = named("_measurement");
        let device_tag = |name: &String| {
            let text = named(name).filter(|text| !text.is_empty());
            text.ok_or_else(|| format!("has no tag {name:?}; see --device-column"))
        };
        let device_tags = naming.device_column.iter().map(device_tag).collect::<Result<Vec<_>, _>>()?;
        let device = naming.device_id(device_tags.into_iter());

        let has_value_column = named("_value").is_some();
        let (mut tags, mut values) = (BTreeMap::new(), BTreeMap::new());
        for (column, name) in header.filled_cells().filter(|(_, name)| !OWN_COLUMNS.contains(name)) {
            let (text, datatype) = (cell(column), self.annotation(0, column));
            // After a pivot, the fields are the columns outside the group key.
            let is_grouped = self.annotation(1, column).eq_ignore_ascii_case("true");
            let is_tag = name != "_value" && (is_grouped || (has_value_column && datatype == "string"));
            let is_device = naming.device_column.iter().any(|wanted| wanted == name)
                || intake.is_own_device_tag(name, text);
            if is_device || (text.is_empty() && (name, datatype) != ("_value", "string")) {
                continue;
            }
            if is_tag {
                tags.insert(name, text);
                continue;
            }
            let field = if name == "_value" { named("_field").unwrap_or("value") } else { name };
            let name = measurement.map_or(field.into(), |measurement| format!("{measurement}.{field}"));
            let value =
                value(text, datatype).map_err(|cause| format!("{name:?} is {text:?}, which {cause}"))?;
            values.extend(value.map(|value| (name, value)));
        }
        let series = serde_json::json!([measurement, tags]).to_string();
        Ok((time, Part { device, series, values }))
    }
}

/// `None` for a float that is no number. The datatype is in lower case.
fn value(text: &str, datatype: &str) -> Result<Option<Value>, String> {
    let unfit = || format!("is no {datatype} that can be kept");
    match datatype {
        "double" => match text.trim().parse::<f64>().map_err(|_| unfit())? {
            float if !float.is_finite() => Ok(None),
            float => Ok(parse_number(text.trim()).or(Some(Value::Float(float)))),
        },
        "long" | "unsignedlong" => {
            text.trim().parse().map(|whole| Some(Value::Integer(whole))).map_err(|_| unfit())
        }
        "boolean" => {
            text.trim().to_lowercase().parse().map(|flag| Some(Value::Boolean(flag))).map_err(|_| unfit())
        }
        "string" | "duration" | "base64binary" => Ok(Some(Value::Text(text.into()))),
        _ if datatype.starts_with("datetime") => Ok(Some(Value::Text(text.into()))),
        _ => Err(format!("has the unknown #datatype {datatype:?}")),
    }
}
