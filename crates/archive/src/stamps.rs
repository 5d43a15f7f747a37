//! Each field's [`Stamp`], which follows its row group in bytes that no Parquet reader looks at.
//!
//! In a column, an arrival would make two copies of a reading differ, and SQL's `DISTINCT` would keep both.
//!
//! ```text
//! stamps = zstd( list of change ), in postcard's wire format; no bytes if there is no change
//! change = rows since the last change, field, difference in arrival, measurement
//! ```
//!
//! A change gives the stamp from that field of that row on, with fields in order of name and tags left out.

use evenkeel_series::{Reading, Stamp, inflate};
use parquet::errors::{ParquetError, Result};

/// Far more than those of a row group take.
const MOST_BYTES: usize = 16 << 20;

type Change = (usize, usize, i64, u16);

pub(crate) fn encode(readings: &[Reading]) -> Result<Vec<u8>> {
    let (mut changes, mut last_row, mut last) = (Vec::<Change>::new(), 0, Stamp::default());
    for (row, reading) in readings.iter().enumerate() {
        for (field, stamp) in reading.fields().as_slice().iter().map(|it| it.stamp).enumerate() {
            if stamp != last {
                let difference = stamp.arrival.wrapping_sub(last.arrival).cast_signed();
                changes.push((row - last_row, field, difference, stamp.measurement));
                (last_row, last) = (row, stamp);
            }
        }
    }
    if changes.is_empty() {
        return Ok(Vec::new());
    }
    Ok(zstd::bulk::compress(&postcard::to_extend(&changes, Vec::new()).map_err(unreadable)?, 0)?)
}

/// Gives the stamp of each row and field that it is asked for, which must be in order.
pub(crate) fn decode(bytes: &[u8]) -> Result<impl FnMut(usize, usize) -> Stamp> {
    let changes: Vec<Change> = match bytes {
        [] => Vec::new(),
        _ => postcard::from_bytes(&inflate(bytes, MOST_BYTES).map_err(unreadable)?).map_err(unreadable)?,
    };
    let (mut changes, mut last_row, mut last) = (changes.into_iter().peekable(), 0, Stamp::default());
    Ok(move |row, field| {
        while let Some((rows, _, difference, measurement)) =
            changes.next_if(|it| (last_row + it.0, it.1) <= (row, field))
        {
            last_row += rows;
            last = Stamp { arrival: last.arrival.wrapping_add_signed(difference), measurement };
        }
        last
    })
}

fn unreadable(error: impl std::fmt::Display) -> ParquetError {
    ParquetError::General(format!("a row group's stamps: {error}"))
}
