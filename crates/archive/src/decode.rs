//! Reads one row group of format 1.

use std::ops::Range;
use std::sync::Arc;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use jiff::Timestamp;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::statistics::Statistics;

use crate::bucket::Slice;
use crate::{Position, Reading, Value};

type Fields = Vec<(Box<str>, Value)>;

/// The earliest and latest positions that the row group can hold.
pub(crate) fn range(group: &RowGroupMetaData) -> Result<(Position, Position)> {
    let Some(Statistics::Int64(micros)) = chunk(group, "time")?.statistics() else {
        return Err(damaged("the time column has no statistics"));
    };
    let (min, max) =
        micros.min_opt().zip(micros.max_opt()).ok_or_else(|| damaged("a row group has no range"))?;
    Ok((Position::first_at(time(*min, 0)?), Position::last_at(time(*max, 999)?)))
}

/// The rows that `pick` chooses by their times. `slice` must cover the row group's bytes.
pub(crate) fn readings(
    group: &RowGroupMetaData,
    slice: Slice,
    pick: impl FnOnce(&[Timestamp]) -> Range<usize>,
) -> Result<Vec<Reading>> {
    let source = Source { group, slice: Arc::new(slice) };
    let (micros, nanos) =
        (source.column::<Int64Type>("time")?.values, source.column::<Int32Type>("nanos")?.values);
    let times = micros.into_iter().zip(nanos).map(|(micros, nanos)| time(micros, nanos));
    let times = times.collect::<Result<Vec<_>>>()?;
    let picked = pick(&times);
    let mut rows = Rows { first: picked.start, fields: vec![Fields::new(); picked.len()] };
    source.map::<DoubleType>("numbers", &mut rows, |number| Ok(Value::Float(number)))?;
    source.map::<Int64Type>("integers", &mut rows, |integer| Ok(Value::Integer(integer)))?;
    source.map::<ByteArrayType>("strings", &mut rows, |text| Ok(Value::Text(text.as_utf8()?.into())))?;
    source.map::<BoolType>("booleans", &mut rows, |flag| Ok(Value::Boolean(flag)))?;
    let rows = times.into_iter().skip(rows.first).zip(rows.fields);
    Ok(rows.map(|(time, fields)| Reading::new(time, fields.into_iter().collect())).collect())
}

/// The values of a run of rows.
struct Rows {
    first: usize,
    fields: Vec<Fields>,
}

struct Source<'a> {
    group: &'a RowGroupMetaData,
    slice: Arc<Slice>,
}

struct Column<T> {
    values: Vec<T>,
    defined: Vec<i16>,
    repeated: Vec<i16>,
}

impl Source<'_> {
    fn column<T: DataType>(&self, path: &str) -> Result<Column<T::T>> {
        let (chunk, rows) = (chunk(self.group, path)?, usize::try_from(self.group.num_rows())?);
        let pages = SerializedPageReader::new(self.slice.clone(), chunk, rows, None)?;
        let mut reader = ColumnReaderImpl::<T>::new(chunk.column_descr_ptr(), Box::new(pages));
        let (mut values, mut defined, mut repeated) = (Vec::new(), Vec::new(), Vec::new());
        let (read, ..) = reader.read_records(rows, Some(&mut defined), Some(&mut repeated), &mut values)?;
        if read == rows {
            Ok(Column { values, defined, repeated })
        } else {
            Err(damaged("a column is short"))
        }
    }

    fn map<T: DataType>(&self, name: &str, rows: &mut Rows, value: fn(T::T) -> Result<Value>) -> Result<()> {
        let keys = self.column::<ByteArrayType>(&format!("{name}.key_value.key"))?;
        let mut entries =
            keys.values.iter().zip(self.column::<T>(&format!("{name}.key_value.value"))?.values);
        let mut rows_begun = 0_usize;
        for (defined, repeated) in keys.defined.iter().zip(&keys.repeated) {
            rows_begun += usize::from(*repeated == 0);
            if *defined == 1 {
                let (key, entry) = entries.next().ok_or_else(|| damaged("a map is short"))?;
                if let Some(row) = rows_begun.checked_sub(rows.first + 1).and_then(|n| rows.fields.get_mut(n))
                {
                    row.push((key.as_utf8()?.into(), value(entry)?));
                }
            }
        }
        Ok(())
    }
}

fn chunk<'a>(group: &'a RowGroupMetaData, path: &str) -> Result<&'a ColumnChunkMetaData> {
    let found = group.columns().iter().find(|chunk| chunk.column_path().parts().iter().eq(path.split('.')));
    found.ok_or_else(|| damaged(&format!("column {path} is missing")))
}

fn time(micros: i64, nanos: i32) -> Result<Timestamp> {
    Timestamp::from_nanosecond(i128::from(micros) * 1_000 + i128::from(nanos))
        .map_err(|_| damaged("a time is out of range"))
}

fn damaged(problem: &str) -> ParquetError {
    ParquetError::General(problem.into())
}

impl Length for Slice {
    fn len(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }
}

impl ChunkReader for Slice {
    type T = Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(self.get_bytes(start, usize::try_from(self.len().saturating_sub(start))?)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let start =
            start.checked_sub(self.offset).ok_or_else(|| damaged("a page lies outside its row group"))?;
        self.bytes.get_bytes(start, length)
    }
}
