//! Writes the columns, which `docs/archive.md` describes for outside readers.

use std::sync::Arc;

use evenkeel_series::{EXACT_AS_DOUBLE, Reading, Shape, Value};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::ColumnPath;

use crate::stamps;

/// Athena reads no timestamp finer than microseconds, so the rest has a column of its own.
///
/// No column may be added. DuckDB takes its columns from the first file, and fails on an older one that lacks any.
const SCHEMA: &str = "message reading {
    required binary device (STRING);
    required int64 time (TIMESTAMP(MICROS, true));
    required int32 nanos;
    required group numbers (MAP) { repeated group key_value { required binary key (STRING); required double value; } }
    required group integers (MAP) { repeated group key_value { required binary key (STRING); required int64 value; } }
    required group strings (MAP) {
        repeated group key_value { required binary key (STRING); required binary value (STRING); }
    }
    required group booleans (MAP) { repeated group key_value { required binary key (STRING); optional boolean value; } }
}";

pub(crate) type File = SerializedFileWriter<Vec<u8>>;
type RowGroup<'a> = SerializedRowGroupWriter<'a, Vec<u8>>;

pub(crate) fn begin(is_shared: bool) -> Result<File> {
    File::new(Vec::new(), Arc::new(parse_message_type(SCHEMA)?), properties(is_shared)?)
}

/// Appends the readings, of which so many in turn are of each device. Returns the bytes, and how many of the last are stamps.
pub(crate) fn row_group<'a>(
    file: &'a mut File,
    devices: &[(&str, usize)],
    readings: &[Reading],
) -> Result<(&'a [u8], usize)> {
    let start = file.bytes_written();
    let mut group = file.next_row_group()?;
    let nanos = || readings.iter().map(|reading| reading.time().as_nanosecond());
    let micros: Vec<_> = nanos().map(|nanos| nanos.div_euclid(1_000) as i64).collect();
    let rest: Vec<_> = nanos().map(|nanos| nanos.rem_euclid(1_000) as i32).collect();
    let devices = devices.iter().flat_map(|(id, rows)| std::iter::repeat_n(ByteArray::from(*id), *rows));
    column::<ByteArrayType>(&mut group, &Vec::from_iter(devices), None)?;
    column::<Int64Type>(&mut group, &micros, None)?;
    column::<Int32Type>(&mut group, &rest, None)?;
    map::<DoubleType>(&mut group, readings, |value| {
        value.as_number().filter(|_| large_integer(value).is_none())
    })?;
    map::<Int64Type>(&mut group, readings, large_integer)?;
    map::<ByteArrayType>(&mut group, readings, |value| match value {
        Value::Text(text) => Some(text.as_str().into()),
        _ => None,
    })?;
    entries::<BoolType, _>(&mut group, readings.iter().map(booleans), 2)?;
    group.close()?;
    let stamps = stamps::encode(readings)?;
    file.write_all(&stamps)?;
    file.flush()?;
    Ok((&file.inner()[start..], stamps.len()))
}

/// A text's name is here too, without a value, if its reading's shape is wrong about whether it is a tag. So a reading
/// that an older format can hold has the same row as it has there.
fn booleans(reading: &Reading) -> impl Iterator<Item = (&str, Option<bool>)> {
    let shape = Shape::of(reading.values().iter());
    reading.values().iter().filter_map(move |(name, value)| match value {
        Value::Boolean(flag) => Some((name, Some(*flag))),
        Value::Text(_) if shape.is_tag(name) != reading.series().get(name).is_some() => Some((name, None)),
        _ => None,
    })
}

fn large_integer(value: &Value) -> Option<i64> {
    match *value {
        Value::Integer(integer) if integer.unsigned_abs() > EXACT_AS_DOUBLE => Some(integer),
        _ => None,
    }
}

/// A quiet device's day is a few hundred rows, where statistics and indexes would outweigh the data. Among
/// several devices, statistics let SQL engines skip the row groups of the others.
fn properties(is_shared: bool) -> Result<Arc<WriterProperties>> {
    let time = || ColumnPath::from("time");
    let numbers = ColumnPath::new(["numbers", "key_value", "value"].map(String::from).into());
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(6)?))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_column_statistics_enabled(time(), EnabledStatistics::Chunk)
        .set_column_statistics_enabled(
            "device".into(),
            if is_shared { EnabledStatistics::Chunk } else { EnabledStatistics::None },
        )
        .set_statistics_truncate_length(None)
        .set_column_dictionary_enabled(time(), false)
        .set_column_encoding(time(), Encoding::DELTA_BINARY_PACKED)
        .set_column_dictionary_enabled(numbers, false);
    Ok(Arc::new(properties.build()))
}

fn map<T: DataType>(
    group: &mut RowGroup,
    readings: &[Reading],
    pick: impl Fn(&Value) -> Option<T::T>,
) -> Result<()> {
    let pick = &pick;
    let rows = readings
        .iter()
        .map(|it| it.values().iter().filter_map(move |(name, value)| Some((name, Some(pick(value)?)))));
    entries::<T, _>(group, rows, 1)
}

/// Writes a map's two columns. `present` is the definition level of a value that is there.
fn entries<'a, T: DataType, Row: Iterator<Item = (&'a str, Option<T::T>)>>(
    group: &mut RowGroup,
    rows: impl Iterator<Item = Row>,
    present: i16,
) -> Result<()> {
    let (mut names, mut values, mut defined, mut repeated) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for row in rows {
        let row_start = defined.len();
        for (name, value) in row {
            repeated.push(i16::from(defined.len() > row_start));
            defined.push(if value.is_some() { present } else { 1 });
            names.push(ByteArray::from(name));
            values.extend(value);
        }
        if defined.len() == row_start {
            repeated.push(0);
            defined.push(0);
        }
    }
    let has_name = Vec::from_iter(defined.iter().map(|level| *level.min(&1)));
    column::<ByteArrayType>(group, &names, Some((&has_name, &repeated)))?;
    column::<T>(group, &values, Some((&defined, &repeated)))
}

fn column<T: DataType>(
    group: &mut RowGroup,
    values: &[T::T],
    levels: Option<(&[i16], &[i16])>,
) -> Result<()> {
    let mut column =
        group.next_column()?.ok_or_else(|| ParquetError::General("the schema lacks a column".into()))?;
    let (defined, repeated) = levels.unzip();
    column.typed::<T>().write_batch(values, defined, repeated)?;
    column.close()
}
