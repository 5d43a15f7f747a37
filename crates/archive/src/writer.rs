//! Builds one object a row group at a time, so that only its compressed bytes stay in memory.

use std::collections::BTreeMap;

use evenkeel_series::{Reading, Rollup, runs};
use parquet::file::metadata::KeyValue;
use serde_json::json;

use crate::footer::{CHECKSUMS, FORMAT, LINEAGE, NOTES, Notes, WITH_SERIES, WITHOUT_SERIES};
use crate::listed::Section;
use crate::name::{End, Origin, end_of, ends_as_named};
use crate::{Archive, Day, Lineage, Listed, Object, Result, encode, footer};

/// A row group is the least that a read fetches and decodes.
const ROW_GROUP_WEIGHT: usize = 1 << 20;

/// An object in the making. [`Archive::put`] stores it.
#[derive(Debug)]
pub struct ObjectWriter {
    device: String,
    day: Day,
    file: encode::File,
    checksums: Vec<u32>,
    notes: BTreeMap<usize, Notes>,
    has_series: bool,
    range: Option<(End, End)>,
    weight: usize,
    readings: u64,
}

impl ObjectWriter {
    pub fn new(device: &str, day: Day) -> Result<Self> {
        let file = encode::begin()?;
        Ok(Self {
            device: device.into(),
            day,
            file,
            checksums: Vec::new(),
            notes: BTreeMap::new(),
            has_series: false,
            range: None,
            weight: 0,
            readings: 0,
        })
    }

    /// The readings must be of its day, in order, distinct, and later than those that it has.
    pub fn add(&mut self, readings: &[Reading]) -> Result<()> {
        for group in runs(readings, ROW_GROUP_WEIGHT) {
            let (bytes, stamps) = encode::row_group(&mut self.file, &self.device, group)?;
            let range = match group {
                [first, .., last] if first.time() == last.time() => Some((first.range().0, last.range().1)),
                _ => None,
            };
            if stamps > 0 || range.is_some() {
                self.notes.insert(self.checksums.len(), Notes { stamps, range });
            }
            self.checksums.push(crc32fast::hash(bytes));
        }
        if let Some((first, last)) = readings.first().zip(readings.last()) {
            self.range = Some((self.range.map_or_else(|| end_of(first), |range| range.0), end_of(last)));
        }
        self.weight += readings.iter().map(Reading::weight).sum::<usize>();
        self.has_series = self.has_series || !readings.iter().all(Reading::is_plain);
        self.readings += readings.len() as u64;
        Ok(())
    }

    /// The [weight](Reading::weight) of its readings.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Its bytes so far.
    pub fn size(&self) -> usize {
        self.file.bytes_written()
    }

    pub(crate) fn finish(
        mut self,
        lineage: &Lineage,
        rollup: Option<&Rollup>,
    ) -> parquet::errors::Result<Option<(Listed, Vec<u8>)>> {
        let Some(range) = self.range.map(|ends| ends_as_named(ends, self.has_series)) else {
            return Ok(None);
        };
        let mut section = None;
        // Parquet readers follow the footer's offsets, so they never look between the rows and the footer.
        if let Some(bytes) = rollup.map(Rollup::to_bytes) {
            let (offset, length) = (self.size() as u64, bytes.len() as u64);
            section = Some(Section { offset, length, checksum: crc32fast::hash(&bytes) });
            self.file.write_all(&bytes)?;
        }
        let mut append =
            |key: &str, text: String| self.file.append_key_value_metadata(KeyValue::new(key.into(), text));
        append(FORMAT, if self.has_series { WITH_SERIES } else { WITHOUT_SERIES }.into());
        append(CHECKSUMS, json!(self.checksums).to_string());
        append(LINEAGE, json!(lineage).to_string());
        if !self.notes.is_empty() {
            append(NOTES, json!(self.notes).to_string());
        }
        let bytes = self.file.into_inner()?;
        let id = footer::checksum(&bytes).expect("a finished file ends in its footer");
        let origin = if lineage.replaces.is_empty() { Origin::Archived(id) } else { Origin::Compacted(id) };
        let object = Object::new(self.day, range, self.weight, origin);
        let (size, readings, generation) = (bytes.len() as u64, Some(self.readings), lineage.generation);
        Ok(Some((Listed { object, size, readings, rollup: section, generation }, bytes)))
    }
}

impl Archive {
    /// Stores the object, with a rollup inside it if one is given. `None` if it has no readings.
    pub async fn put(
        &self,
        writer: ObjectWriter,
        lineage: &Lineage,
        rollup: Option<&Rollup>,
    ) -> Result<Option<Listed>> {
        let Some((listed, bytes)) = writer.finish(lineage, rollup)? else {
            return Ok(None);
        };
        self.bucket.put(&listed.object.key(), "application/vnd.apache.parquet", bytes).await?;
        Ok(Some(listed))
    }
}
