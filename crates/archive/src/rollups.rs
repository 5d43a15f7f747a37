//! The rollups in an object. They lie between its rows and its footer, where no Parquet reader looks.
//!
//! The object's entry in its day's list points to the rollup of a group of one. For a shared group it points to an
//! index instead, so that one member's rollup is a small read.
//!
//! ```text
//! index = list of (member, option of (offset, length, CRC-32)), in postcard's wire format
//! ```

use bytes::Bytes;
use evenkeel_series::{Member, Members, Rollup, Rollups, UnusableFigures};
use futures::{StreamExt, TryStreamExt, stream};
use parquet::errors::{ParquetError, Result as ParquetResult};

use crate::encode::File;
use crate::listed::Section;
use crate::object::{get, unreadable};
use crate::{Archive, Listed, Result};

const CONCURRENT_READS: usize = 8;

type Index = Vec<(Member, Option<Section>)>;

/// Returns what the object's entry is to point to, and whose rollups it has.
pub(crate) fn write(file: &mut File, rollups: &Rollups) -> ParquetResult<(Option<Section>, Members)> {
    let mut append = |bytes: Vec<u8>| {
        let (offset, length) = (file.bytes_written() as u64, bytes.len() as u64);
        file.write_all(&bytes).map(|()| Section { offset, length, checksum: crc32fast::hash(&bytes) })
    };
    let mut index = Index::new();
    for (member, rollup) in &rollups.0 {
        index.push((*member, rollup.as_ref().map(|rollup| append(rollup.to_bytes())).transpose()?));
    }
    let rolled_up = Members::from_iter(index.iter().filter(|it| it.1.is_some()).map(|it| it.0));
    let section = match index[..] {
        _ if rolled_up.is_empty() => None,
        [(0, section)] => section,
        _ => {
            let bytes = postcard::to_extend(&index, Vec::new());
            Some(append(bytes.map_err(|error| ParquetError::General(error.to_string()))?)?)
        }
    };
    Ok((section, rolled_up))
}

impl Archive {
    /// These members' rollups, if the object has any. One that does not keep series apart counts as too large.
    pub async fn rollups(&self, listed: &Listed, members: Members) -> Result<Option<Rollups>> {
        let Some(section) = listed.rollup else { return Ok(None) };
        let mut index: Index = match listed.members {
            Members::ALONE => vec![(0, Some(section))],
            _ => postcard::from_bytes(&self.section(listed, section).await?)
                .map_err(|error| unreadable(listed, error))?,
        };
        index.retain(|(member, _)| members.has(*member));
        let read = |(member, section): (Member, Option<Section>)| async move {
            let Some(section) = section else { return Ok((member, None)) };
            match Rollup::from_bytes(&self.section(listed, section).await?) {
                Err(UnusableFigures::Mixed) => Ok((member, None)),
                rollup => rollup.map(|it| (member, Some(it))).map_err(|damage| unreadable(listed, damage)),
            }
        };
        Ok(Some(Rollups(
            stream::iter(index).map(read).buffer_unordered(CONCURRENT_READS).try_collect().await?,
        )))
    }

    async fn section(&self, listed: &Listed, Section { offset, length, checksum }: Section) -> Result<Bytes> {
        let bytes = get(&self.bucket, listed, Some(offset..offset + length)).await?.bytes;
        match crc32fast::hash(&bytes) == checksum {
            true => Ok(bytes),
            false => Err(unreadable(listed, "its rollup does not match its checksum")),
        }
    }
}
