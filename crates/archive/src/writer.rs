//! Builds one object a row group at a time, so that only its compressed bytes stay in memory.

use std::collections::BTreeMap;

use evenkeel_series::{Member, Members, Reading, Rollups, runs};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::KeyValue;
use serde_json::json;

use crate::footer::{
    CHECKSUMS, FORMAT, LINEAGE, MEMBERS, NOTES, Notes, WITH_MEMBERS, WITH_SERIES, WITHOUT_SERIES,
};
use crate::name::{End, Origin, ends_as_named, widened};
use crate::{Archive, Day, Device, Devices, Lineage, Listed, Object, Result, encode, footer, rollups};

/// A row group is the least that a read fetches and decodes.
const ROW_GROUP_WEIGHT: usize = 1 << 20;

/// An object in the making. [`Archive::put`] stores it.
#[derive(Debug)]
pub struct ObjectWriter {
    day: Day,
    file: encode::File,
    devices: Devices,
    /// Each member's readings that do not fill a row group yet.
    waiting: BTreeMap<Member, Vec<Reading>>,
    checksums: Vec<u32>,
    notes: BTreeMap<usize, Notes>,
    has_series: bool,
    range: Option<(End, End)>,
    weight: usize,
    readings: u64,
}

impl ObjectWriter {
    /// `members` are all that the group can have.
    pub fn new(day: Day, members: Members) -> Result<Self> {
        let file = encode::begin(members != Members::ALONE)?;
        let (devices, waiting, checksums, notes) = Default::default();
        Ok(Self {
            day,
            file,
            devices,
            waiting,
            checksums,
            notes,
            has_series: false,
            range: None,
            weight: 0,
            readings: 0,
        })
    }

    /// The readings must be of one member, which is this device. They must be of the object's day, in order, distinct,
    /// and later than those that it has of the member.
    pub fn add(&mut self, device: &Device, mut readings: Vec<Reading>) -> Result<()> {
        let Some(member) = readings.first().map(Reading::member) else { return Ok(()) };
        self.devices.entry(member).or_insert_with(|| device.clone());
        self.range = widened(self.range, &readings);
        self.weight += readings.iter().map(Reading::weight).sum::<usize>();
        self.has_series = self.has_series || !readings.iter().all(Reading::is_plain);
        self.readings += readings.len() as u64;

        let mut waiting = self.waiting.remove(&member).unwrap_or_default();
        waiting.append(&mut readings);
        let left = runs(&waiting, ROW_GROUP_WEIGHT).last().map_or(0, <[_]>::len);
        let left = waiting.split_off(waiting.len() - left);
        self.waiting.insert(member, left);
        Ok(runs(&waiting, ROW_GROUP_WEIGHT).try_for_each(|group| self.write_row_group(group))?)
    }

    fn write_row_group(&mut self, group: &[Reading]) -> ParquetResult<()> {
        let members = group.chunk_by(|a, b| a.member() == b.member()).map(|run| (run[0].member(), run.len()));
        let devices =
            Vec::from_iter(members.clone().map(|(member, rows)| (&*self.devices[&member].id, rows)));
        let (bytes, stamps) = encode::row_group(&mut self.file, &devices, group)?;
        let range = match group {
            [first, .., last] if devices.len() == 1 && first.time() == last.time() => {
                Some((first.range().0, last.range().1))
            }
            _ => None,
        };
        let notes = Notes { members: members.filter(|(member, _)| *member > 0).collect(), stamps, range };
        self.notes.extend((notes != Notes::default()).then_some((self.checksums.len(), notes)));
        self.checksums.push(crc32fast::hash(bytes));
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
        rollups: &Rollups,
    ) -> ParquetResult<Option<(Listed, Vec<u8>)>> {
        let Some(range) = self.range.map(|ends| ends_as_named(ends, self.has_series)) else {
            return Ok(None);
        };
        // Members with few readings share a row group, as each of those adds a kilobyte that every reader must parse.
        let (mut group, mut weight) = (Vec::new(), 0);
        for mut readings in std::mem::take(&mut self.waiting).into_values() {
            let more: usize = readings.iter().map(Reading::weight).sum();
            if !group.is_empty() && weight + more > ROW_GROUP_WEIGHT {
                self.write_row_group(&std::mem::take(&mut group))?;
                weight = 0;
            }
            group.append(&mut readings);
            weight += more;
        }
        self.write_row_group(&group)?;
        let rows_end = self.size() as u64;
        let (rollup, rolled_up) = rollups::write(&mut self.file, rollups)?;
        let indexed = rollup.map_or(0, |section| section.offset - rows_end);
        let members = Members::from_iter(self.devices.keys().copied());
        let mut append =
            |key: &str, text: String| self.file.append_key_value_metadata(KeyValue::new(key.into(), text));
        let format = match members {
            Members::ALONE if self.has_series => WITH_SERIES,
            Members::ALONE => WITHOUT_SERIES,
            _ => WITH_MEMBERS,
        };
        append(FORMAT, format.into());
        append(CHECKSUMS, json!(self.checksums).to_string());
        append(LINEAGE, json!(lineage).to_string());
        if !self.notes.is_empty() {
            append(NOTES, json!(self.notes).to_string());
        }
        if format == WITH_MEMBERS {
            append(MEMBERS, json!(self.devices).to_string());
        }
        let bytes = self.file.into_inner()?;
        let id = footer::checksum(&bytes).expect("a finished file ends in its footer");
        let origin = if lineage.replaces.is_empty() { Origin::Archived(id) } else { Origin::Compacted(id) };
        let object = Object::new(self.day, range, self.weight, origin);
        let (size, readings, generation) = (bytes.len() as u64, Some(self.readings), lineage.generation);
        Ok(Some((Listed { object, size, readings, rollup, generation, members, rolled_up, indexed }, bytes)))
    }
}

impl Archive {
    /// Stores the object, with these rollups inside it. `None` if it has no readings.
    pub async fn put(
        &self,
        writer: ObjectWriter,
        lineage: &Lineage,
        rollups: &Rollups,
    ) -> Result<Option<Listed>> {
        let Some((listed, bytes)) = writer.finish(lineage, rollups)? else {
            return Ok(None);
        };
        self.bucket.put(&listed.object.key(), "application/vnd.apache.parquet", bytes).await?;
        Ok(Some(listed))
    }
}
