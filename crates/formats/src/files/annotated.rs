//! InfluxDB's annotated CSV, named as the line protocol routes name things.
//!
//! It has a row for each field of a point, often in tables far apart. They are put together again, so that a
//! point is the same reading as its line would be.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use evenkeel_series::Value;

use super::intake::Intake;
use super::names::Naming;
use super::points::{Part, Points};
use super::report::Reason;
use super::rows::{Row, Separator};
use super::source::Source;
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
    let points = Points::new()?;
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
            points.add(row.line, time, &part, intake)?;
        }
    }
    points.join("export one result", intake)
}

impl Table {
    fn annotation(&self, kind: usize, column: usize) -> &str {
        self.annotations[kind].as_ref().map_or("", |row| row.cell(column))
    }

    /// The row's time as it is written, and the rest of it.
    fn part<'a>(
        &'a self,
        row: &'a Row,
        naming: &Naming,
        intake: &mut Intake,
    ) -> Result<(&'a str, Part<'a>), String> {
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
        let device = intake.device_id(naming, device_tags.into_iter())?;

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
        Ok((time, Part { device, measurement, tags, values }))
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
