//! An opened object: its footer, and its row groups on demand.

use std::ops::Range;

use jiff::Timestamp;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::Length;

use crate::bucket::Slice;
use crate::encode::FORMAT;
use crate::{Bucket, Error, Object, Position, Reading, Result, decode};

/// One request for this much of the end brings the footer, and all of a small object.
const TAIL_BYTES: usize = 64 * 1024;

pub(crate) struct Opened {
    key: String,
    in_hand: Slice,
    footer: ParquetMetaData,
}

impl Opened {
    /// For a read of some row groups.
    pub async fn tail(bucket: &Bucket, object: &Object, size: i64) -> Result<Self> {
        Self::open(bucket, object, (size > TAIL_BYTES as i64).then_some(TAIL_BYTES)).await
    }

    /// For a read of every row group.
    pub async fn whole(bucket: &Bucket, object: &Object) -> Result<Self> {
        Self::open(bucket, object, None).await
    }

    async fn open(bucket: &Bucket, object: &Object, mut length: Option<usize>) -> Result<Self> {
        let key = object.key();
        let (tail, footer) = loop {
            let tail = bucket.get_range(&key, length.map(|length| format!("bytes=-{length}"))).await?;
            let mut reader = ParquetMetaDataReader::new();
            match reader.try_parse_sized(&tail.bytes, tail.len()).and_then(|()| reader.finish()) {
                Err(ParquetError::NeedMoreData(needed)) if tail.offset > 0 => length = Some(needed),
                footer => break (tail, footer.map_err(|error| unreadable(&key, error))?),
            }
        };
        let mut metadata = footer.file_metadata().key_value_metadata().into_iter().flatten();
        match metadata.find(|entry| entry.key == FORMAT.0).and_then(|entry| entry.value.as_deref()) {
            Some(format) if format == FORMAT.1 => Ok(Self { key, in_hand: tail, footer }),
            format => Err(unreadable(&key, format!("its format is {}", format.unwrap_or("not stated")))),
        }
    }

    /// The numbers of its row groups, which are in order of time.
    pub fn row_groups(&self) -> Range<usize> {
        0..self.footer.num_row_groups()
    }

    pub fn range(&self, group: usize) -> Result<(Position, Position)> {
        decode::range(self.footer.row_group(group)).map_err(|error| unreadable(&self.key, error))
    }

    /// Gets the row group's bytes in place of those in hand, unless it is among them.
    pub async fn fetch(&mut self, bucket: &Bucket, group: usize) -> Result<()> {
        let chunks = || self.footer.row_group(group).columns().iter().map(|chunk| chunk.byte_range());
        let start = chunks().map(|(start, _)| start).min().unwrap_or(0);
        let end = chunks().map(|(start, length)| start + length).max().unwrap_or(0);
        if start < self.in_hand.offset || end > self.in_hand.len() {
            let range = format!("bytes={start}-{}", end.saturating_sub(1));
            self.in_hand = bucket.get_range(&self.key, Some(range)).await?;
        }
        Ok(())
    }

    /// The rows of `group` that `pick` chooses by their times. Its bytes must be in hand.
    pub fn readings(
        &self,
        group: usize,
        pick: impl FnOnce(&[Timestamp]) -> Range<usize>,
    ) -> Result<Vec<Reading>> {
        decode::readings(self.footer.row_group(group), self.in_hand.clone(), pick)
            .map_err(|error| unreadable(&self.key, error))
    }
}

fn unreadable(key: &str, problem: impl std::fmt::Display) -> Error {
    Error::Corrupt(format!("{key}: {problem}"))
}
