//! The rollups in an object. They lie between its rows and its footer, where no Parquet reader looks.
//!
//! The object's entry in its day's list points to the rollup of a group of one. For a shared group it points to an
//! index instead, which follows the rollups. So one member's rollup is two small reads, and those of several are one.
//!
//! ```text
//! index = list of (member, option of (offset, length, CRC-32)), in postcard's wire format
//! ```

use bytes::Bytes;
use evenkeel_series::{Member, Members, Rollup, Rollups, UnusableFigures};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::ChunkReader;

use crate::decode::Slice;
use crate::encode::File;
use crate::listed::Section;
use crate::object::{get, unreadable};
use crate::{Archive, Listed, Result};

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
        let start =
            if members.len() > 1 { section.offset.saturating_sub(listed.indexed) } else { section.offset };
        let in_hand = get(&self.bucket, listed, Some(start..section.offset + section.length)).await?;
        let index: Index = match listed.members {
            Members::ALONE => vec![(0, Some(section))],
            _ => postcard::from_bytes(&checked(listed, &in_hand, section)?)
                .map_err(|error| unreadable(listed, error))?,
        };
        let mut rollups = Rollups::default();
        for (member, section) in index.into_iter().filter(|(member, _)| members.has(*member)) {
            let rollup = match section {
                Some(section) => self.rollup(listed, &in_hand, section).await?,
                None => None,
            };
            rollups.0.insert(member, rollup);
        }
        Ok(Some(rollups))
    }

    async fn rollup(&self, listed: &Listed, in_hand: &Slice, section: Section) -> Result<Option<Rollup>> {
        let bytes = match section.offset < in_hand.offset {
            true => &get(&self.bucket, listed, Some(section.offset..section.offset + section.length)).await?,
            false => in_hand,
        };
        match Rollup::from_bytes(&checked(listed, bytes, section)?) {
            Err(UnusableFigures::Mixed) => Ok(None),
            rollup => rollup.map(Some).map_err(|damage| unreadable(listed, damage)),
        }
    }
}

fn checked(listed: &Listed, in_hand: &Slice, Section { offset, length, checksum }: Section) -> Result<Bytes> {
    let bytes =
        in_hand.get_bytes(offset, length as usize).ok().filter(|bytes| crc32fast::hash(bytes) == checksum);
    bytes.ok_or_else(|| unreadable(listed, "its rollup does not match its checksum"))
}
