//! Reads one row group.

mod pages;
mod rows;

use std::ops::Range;
use std::sync::Arc;

use bytes::buf::Reader;
use bytes::{Buf, Bytes};
use evenkeel_series::{Part, Position, Reading};
use jiff::Timestamp;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{BoolType, ByteArrayType, DataType, DoubleType, Int32Type, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;

use self::pages::Pages;
use self::rows::{Map, Maps, Texts};
use crate::stamps;

/// The earliest and latest positions that the row group can hold.
pub(crate) fn range(group: &RowGroupMetaData) -> Result<(Position, Position)> {
    let Some(Statistics::Int64(micros)) = chunk(group, "time")?.statistics() else {
        return Err(damaged("the time column has no statistics"));
    };
    let (min, max) =
        micros.min_opt().zip(micros.max_opt()).ok_or_else(|| damaged("a row group has no range"))?;
    Ok((Position::first_at(time(*min, 0)?), Position::last_at(time(*max, 999)?)))
}

/// That part of its rows. `slice` must cover the row group's bytes.
pub(crate) fn readings(
    group: &RowGroupMetaData,
    slice: Slice,
    stamps: &[u8],
    part: Part,
) -> Result<Vec<Reading>> {
    let all = Source { group, slice: Arc::new(slice), rows: 0..usize::try_from(group.num_rows())? };
    let (micros, nanos) = (all.column::<Int64Type>("time")?.values, all.column::<Int32Type>("nanos")?.values);
    let times = micros.into_iter().zip(nanos).map(|(micros, nanos)| time(micros, nanos));
    let times = times.collect::<Result<Vec<_>>>()?;
    let picked = Source { rows: (part.rows)(&times), ..all };
    if picked.rows.is_empty() {
        return Ok(Vec::new());
    }
    let (texts, places) = picked.texts("strings.key_value.value")?;
    let maps = Maps {
        numbers: picked.map("numbers", |path| picked.column::<DoubleType>(path))?,
        integers: picked.map("integers", |path| picked.column::<Int64Type>(path))?,
        strings: picked.map("strings", |_| Ok(places))?,
        booleans: picked.map("booleans", |path| picked.column::<BoolType>(path))?,
        texts,
    };
    let mut stamp_of = stamps::decode(stamps)?;
    maps.readings(&times[picked.rows.clone()], part.fields, |row, field| {
        stamp_of(picked.rows.start + row, field)
    })
}

/// The device of its first row.
pub(crate) fn device(group: &RowGroupMetaData, slice: Slice) -> Result<String> {
    let first = Source { group, slice: Arc::new(slice), rows: 0..1 }.column::<ByteArrayType>("device")?;
    Ok(first.values.first().ok_or_else(|| damaged("a row group is empty"))?.as_utf8()?.into())
}

/// A run of a row group's rows.
struct Source<'a> {
    group: &'a RowGroupMetaData,
    slice: Arc<Slice>,
    rows: Range<usize>,
}

#[derive(Default)]
struct Column<T> {
    values: Vec<T>,
    defined: Vec<i16>,
    repeated: Vec<i16>,
}

impl Source<'_> {
    fn pages(&self, path: &str) -> Result<Pages> {
        Pages::of(chunk(self.group, path)?, self.slice.clone(), usize::try_from(self.group.num_rows())?)
    }

    fn column<T: DataType>(&self, path: &str) -> Result<Column<T::T>> {
        self.read::<T>(self.pages(path)?)
    }

    /// A column of texts, as their places in a list.
    fn texts(&self, path: &str) -> Result<(Texts, Column<i32>)> {
        let mut pages = self.pages(path)?;
        match pages.take_dictionary()? {
            Some(texts) if texts.is_empty() => Ok(Default::default()),
            Some(texts) => Ok((Texts(texts), self.read::<Int32Type>(pages)?)),
            // The writer gives up on a dictionary that grows too large.
            None => {
                let Column { values, defined, repeated } = self.read::<ByteArrayType>(pages)?;
                let places = Column { values: (0..).take(values.len()).collect(), defined, repeated };
                Ok((Texts(values.iter().map(|text| Bytes::copy_from_slice(text.data())).collect()), places))
            }
        }
    }

    fn read<T: DataType>(&self, pages: Pages) -> Result<Column<T::T>> {
        let mut reader = ColumnReaderImpl::<T>::new(pages.column.clone(), Box::new(pages));
        let (mut values, mut defined, mut repeated) = (Vec::new(), Vec::new(), Vec::new());
        let skipped = reader.skip_records(self.rows.start)?;
        let (read, ..) =
            reader.read_records(self.rows.len(), Some(&mut defined), Some(&mut repeated), &mut values)?;
        if skipped + read == self.rows.end {
            Ok(Column { values, defined, repeated })
        } else {
            Err(damaged("a column is short"))
        }
    }

    /// `values` reads the column of its values, given the path.
    fn map<T>(&self, name: &str, values: impl FnOnce(&str) -> Result<Column<T>>) -> Result<Map<T>> {
        let (names, Column { values: keys, .. }) = self.texts(&format!("{name}.key_value.key"))?;
        if keys.is_empty() {
            return Ok(Map { names, keys, values: Vec::new(), starts: vec![0; self.rows.len() + 1] });
        }
        let path = format!("{name}.key_value.value");
        let (entries, present) = (values(&path)?, chunk(self.group, &path)?.column_descr().max_def_level());
        let (mut stored, mut values, mut starts) =
            (entries.values.into_iter(), Vec::with_capacity(keys.len()), Vec::new());
        for (defined, repeated) in entries.defined.into_iter().zip(entries.repeated) {
            starts.extend((repeated == 0).then_some(values.len()));
            if defined > 0 {
                values.push(if defined == present { stored.next() } else { None });
            }
        }
        starts.push(values.len());
        match values.len() == keys.len() && starts.len() == self.rows.len() + 1 {
            true => Ok(Map { names, keys, values, starts }),
            false => Err(damaged("a map is short")),
        }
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

/// Part of an object.
#[derive(Clone, Debug)]
pub(crate) struct Slice {
    pub offset: u64,
    pub bytes: Bytes,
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

#[cfg(test)]
mod tests {
    use evenkeel_series::{Field, Fields, Series, Stamp, Value, Values};
    use parquet::file::metadata::ParquetMetaDataReader;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::encode;

    fn value() -> impl Strategy<Value = Value> {
        prop_oneof![
            (0..100).prop_map(|whole| Value::Float(f64::from(whole) + 0.5)),
            (i64::MAX - 100..).prop_map(Value::Integer),
            "[a-c]{0,2}".prop_map(Value::Text),
            any::<bool>().prop_map(Value::Boolean),
        ]
    }

    /// With and without the shape of a line, and with tags that are as that says or not.
    fn row() -> impl Strategy<Value = (Series, Values)> {
        let stamp = (0..3_u64, 0..2_u16)
            .prop_map(|(arrival, measurement)| Stamp { arrival: arrival << 40, measurement });
        let fields = prop::collection::btree_map(r"(m\.)?[a-b]", (value(), stamp), 0..4);
        (prop::collection::btree_map(r"(m\.)?[x-y]", "[a-b]?", 0..3), fields).prop_map(|(tags, fields)| {
            let fields =
                fields.into_iter().map(|(name, (value, stamp))| Field { name: name.into(), value, stamp });
            (tags.into_iter().collect(), Values::new(fields.collect()))
        })
    }

    #[test]
    fn texts_too_many_for_a_dictionary_read_back() {
        let reading = |n: i64| {
            Reading::new(time(n, 0).unwrap(), [("v", Value::Text(format!("{n:1000}")))].into_iter().collect())
        };
        let (written, mut file) = (Vec::from_iter((0..3_000).map(reading)), encode::begin(false).unwrap());
        encode::row_group(&mut file, &[("d", written.len())], &written).unwrap();
        let bytes = Bytes::from(file.into_inner().unwrap());
        let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes).unwrap();
        assert_eq!(
            readings(footer.row_group(0), Slice { offset: 0, bytes }, &[], Part::WHOLE).unwrap(),
            written
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn any_run_of_rows_reads_back_as_written(
            rows in prop::collection::vec(row(), 1..80),
            ends: [Index; 2],
        ) {
            let rows = rows.into_iter().zip(0..);
            let written = Vec::from_iter(rows.map(|((series, fields), n)| Reading::in_series(time(n, 7).unwrap(), series, fields)));
            let mut file = encode::begin(false).unwrap();
            let (bytes, stamps) = encode::row_group(&mut file, &[("d", written.len())], &written).unwrap();
            let stamps = bytes[bytes.len() - stamps..].to_vec();
            let bytes = Bytes::from(file.into_inner().unwrap());
            let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes).unwrap();
            let [a, b] = ends.map(|end| end.index(written.len() + 1));
            let run = a.min(b)..a.max(b);
            let read = |fields: &Fields| {
                let part = Part { fields, rows: &|_| run.clone(), ..Part::WHOLE };
                readings(footer.row_group(0), Slice { offset: 0, bytes: bytes.clone() }, &stamps, part).unwrap()
            };
            let some = Fields::from_iter(["a", "m.b"]);
            for (read, whole) in read(&some).iter().zip(&written[run.clone()]) {
                let expected = if whole.replaces() { some.narrow(whole) } else { whole.clone() };
                prop_assert_eq!((read, read.replaces()), (&expected, whole.replaces()));
            }
            let read = read(&Fields::ALL);
            let stamps = |all: &[Reading]| Vec::from_iter(all.iter().flat_map(|it| it.fields().as_slice()).map(|it| it.stamp));
            prop_assert_eq!(stamps(&read), stamps(&written[run.clone()]));
            prop_assert_eq!(read, &written[run]);
        }
    }
}
