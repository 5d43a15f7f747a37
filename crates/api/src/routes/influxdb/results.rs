//! The body of `/query`'s answer, as InfluxDB 1 writes it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use axum::http::header;
use axum::response::{IntoResponse, Response};
use evenkeel_query::PAGE_BYTES;
use evenkeel_query::influxql::{Answer, HOW_TO_NARROW, Table, spelled_tag};
use evenkeel_series::Value;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use serde::{Serialize, Serializer};

use super::health::HEADERS;
use crate::Problem;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Json {
        is_pretty: bool,
    },
    /// A line of JSON for each so many rows of a series. They are still sent all at once.
    Chunks(usize),
    Csv,
}

pub(super) struct Results {
    format: Format,
    /// The nanoseconds in the unit of times. Without one, they are texts.
    unit: Option<i64>,
    body: Body,
    statements: usize,
}

/// It takes no more than Lambda can send.
#[derive(Default)]
struct Body {
    bytes: Vec<u8>,
    /// What Lambda's own JSON adds to those.
    escapes: usize,
}

#[derive(Serialize)]
struct StatementResult<'a> {
    statement_id: usize,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    series: &'a [Series<'a>],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
}

#[derive(Serialize)]
struct Series<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    tags: BTreeMap<&'a str, &'a str>,
    columns: &'a [String],
    values: Rows<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
}

struct Rows<'a> {
    rows: &'a [(Option<Timestamp>, Vec<Option<Value>>)],
    unit: Option<i64>,
    zone: Option<&'a TimeZone>,
}

struct Row<'a>(Option<Value>, &'a [Option<Value>]);

impl Results {
    pub fn new(format: Format, unit: Option<i64>) -> Self {
        Self { format, unit, body: Body::default(), statements: 0 }
    }

    pub fn add(&mut self, answer: &Answer) -> Result<(), Problem> {
        let written = match self.format {
            Format::Json { is_pretty } => self.add_json(answer, is_pretty),
            Format::Chunks(size) => self.add_chunks(answer, size),
            Format::Csv => self.add_csv(answer),
        };
        self.statements += 1;
        written.map_err(|_| Problem::invalid("q", format!("the answer is over 4 MB; {HOW_TO_NARROW}")))
    }

    /// The table in parts of so many rows.
    fn parts<'a>(
        &self,
        table: &'a Table,
        answer: &'a Answer,
        size: usize,
    ) -> impl Iterator<Item = Series<'a>> + use<'a> {
        let (count, unit) = (table.rows.len().div_ceil(size), self.unit);
        table.rows.chunks(size).zip(1..).map(move |(rows, number)| Series {
            name: table.name.as_deref(),
            tags: table.tags.iter().map(|(name, text)| (&**name, text.as_str())).collect(),
            columns: &table.columns,
            values: Rows { rows, unit, zone: answer.zone.as_ref() },
            partial: number < count,
        })
    }

    fn add_json(&mut self, answer: &Answer, is_pretty: bool) -> io::Result<()> {
        let series =
            &Vec::from_iter(answer.tables.iter().flat_map(|table| self.parts(table, answer, usize::MAX)));
        let result = StatementResult { statement_id: self.statements, series, partial: false };
        self.body.write_all(if self.statements == 0 { br#"{"results":["# } else { b"," })?;
        Ok(if is_pretty {
            serde_json::to_writer_pretty(&mut self.body, &result)
        } else {
            serde_json::to_writer(&mut self.body, &result)
        }?)
    }

    fn add_chunks(&mut self, answer: &Answer, size: usize) -> io::Result<()> {
        let tables = Vec::from_iter(answer.tables.iter().map(|table| self.parts(table, answer, size)));
        let mut parts = tables.into_iter().flatten().peekable();
        loop {
            let (part, partial) = (parts.next(), parts.peek().is_some());
            let result = StatementResult { statement_id: self.statements, series: part.as_slice(), partial };
            serde_json::to_writer(&mut self.body, &BTreeMap::from([("results", [result])]))?;
            self.body.write_all(b"\n")?;
            if !partial {
                return Ok(());
            }
        }
    }

    fn add_csv(&mut self, answer: &Answer) -> io::Result<()> {
        for tables in answer.tables.chunk_by(|a, b| a.columns == b.columns) {
            if !self.body.bytes.is_empty() {
                self.body.write_all(b"\n")?;
            }
            let mut csv = csv::Writer::from_writer(&mut self.body);
            csv.write_record(
                ["name", "tags"].into_iter().chain(tables[0].columns.iter().map(String::as_str)),
            )?;
            for Table { name, tags, rows, .. } in tables {
                let tags = tags
                    .iter()
                    .filter(|(_, text)| !text.is_empty())
                    .map(|(name, text)| spelled_tag((name, text)));
                let tags = Vec::from_iter(tags).join(",");
                for (time, values) in rows {
                    let time = time.map(|time| Some(epoch(time, self.unit.unwrap_or(1))));
                    let cells = time
                        .iter()
                        .chain(values)
                        .map(|value| value.as_ref().map(as_cell).unwrap_or_default());
                    csv.write_record(
                        [name.as_deref().unwrap_or_default().into(), tags.clone()].into_iter().chain(cells),
                    )?;
                }
            }
            csv.flush()?;
        }
        Ok(())
    }
}

impl IntoResponse for Results {
    fn into_response(mut self) -> Response {
        if let Format::Json { .. } = self.format {
            self.body.bytes.extend(b"]}\n");
        }
        let kind = if let Format::Csv = self.format { "text/csv" } else { "application/json" };
        (HEADERS, [(header::CONTENT_TYPE, kind)], self.body.bytes).into_response()
    }
}

impl Write for Body {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let escape = |byte: &u8| match byte {
            b'"' | b'\\' | b'\n' => 1,
            ..0x20 => r"u0000".len(),
            _ => 0,
        };
        self.bytes.extend_from_slice(bytes);
        self.escapes += bytes.iter().map(escape).sum::<usize>();
        match self.bytes.len() <= PAGE_BYTES && self.bytes.len() + self.escapes <= PAGE_BYTES * 3 / 2 {
            true => Ok(bytes.len()),
            false => Err(io::ErrorKind::FileTooLarge.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Serialize for Rows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let shown = |time: Timestamp| match (self.unit, self.zone.map(|zone| zone.to_offset(time))) {
            (Some(unit), _) => epoch(time, unit),
            (None, None | Some(Offset::UTC)) => Value::Text(time.to_string()),
            (None, Some(offset)) => Value::Text(time.display_with_offset(offset).to_string()),
        };
        serializer.collect_seq(self.rows.iter().map(|(time, values)| Row(time.map(shown), values)))
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(Some).chain(self.1.iter().map(Option::as_ref)))
    }
}

fn epoch(time: Timestamp, unit: i64) -> Value {
    let count = time.as_nanosecond() / i128::from(unit);
    count.try_into().map_or(Value::Float(count as f64), Value::Integer)
}

fn as_cell(value: &Value) -> String {
    match value {
        Value::Integer(integer) => integer.to_string(),
        Value::Float(float) => float.to_string(),
        Value::Text(text) => text.clone(),
        Value::Boolean(flag) => flag.to_string(),
    }
}
