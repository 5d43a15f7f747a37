//! Cuts a request's readings into packs. The same readings always give the same packs.

use super::{MAX_BODY_BYTES, MAX_VALUES, Pack, encode};
use crate::values::weight_of;
use crate::{Field, Reading, Values, day_ends, sort_and_combine, utc_day};

/// With its keys, an item then stays within 8 KB, which is 8 write units.
const MAX_BYTES: usize = 7_900;
/// How many times as far a pack may reach as it would if its readings were evenly spaced.
const MOST_STRETCH: i128 = 1_024;

/// Lines that replace can add up to a reading of any size. It is stored in pieces of about this weight.
const PIECE_WEIGHT: usize = 128 << 10;

impl Pack {
    /// Packs an added reading in the class [`Class::ORDERED`](super::Class::ORDERED).
    pub fn ordered(reading: &Reading) -> Self {
        encode::pack(std::slice::from_ref(reading), true).0
    }

    /// Packs one request's readings, which have one arrival. A pack has at most about 8 KB, unless it holds one reading.
    ///
    /// # Panics
    /// If an added reading has over 16,384 values or 256 KB, or a float that is not finite.
    pub fn all(mut readings: Vec<Reading>) -> Vec<Self> {
        sort_and_combine(&mut readings);
        let large = Vec::from_iter(
            readings.extract_if(.., |it| it.replaces() && it.fields().weight() > PIECE_WEIGHT),
        );
        let (mut packs, mut rest) = (Vec::from_iter(large.iter().flat_map(pieces)), &readings[..]);
        // Only encoding shows how many readings fit, so each pack starts from what the last one showed.
        let mut guess = Self::MAX_READINGS;
        while !rest.is_empty() {
            let count = before_outliers(&rest[..within_limits(&rest[..guess.min(rest.len())])]);
            let (pack, body_bytes) = encode::pack(&rest[..count], false);
            let fullness =
                (pack.bytes.len() as f64 / MAX_BYTES as f64).max(body_bytes as f64 / MAX_BODY_BYTES as f64);
            // A little short of the limit, so that the next try is likely to fit.
            guess = ((count as f64 / fullness * 0.97) as usize).clamp(1, Self::MAX_READINGS);
            if fullness <= 1.0 || count == 1 {
                assert!(body_bytes <= MAX_BODY_BYTES, "a reading is too large to pack");
                packs.push(pack);
                rest = &rest[count..];
            }
        }
        packs.sort_by_key(Pack::first);
        packs
    }
}

/// A read puts them together again.
fn pieces(reading: &Reading) -> impl Iterator<Item = Pack> {
    let mut weight = 0;
    let is_full = move |field: &Field| {
        weight = weight % PIECE_WEIGHT + weight_of(field);
        weight >= PIECE_WEIGHT
    };
    reading.fields().0.split_inclusive(is_full).map(|fields| {
        let piece = Reading::in_series(reading.time(), reading.series().clone(), Values(fields.into()));
        encode::pack(&[piece.of_member(reading.member())], false).0
    })
}

/// How many of the first readings are of one day, and few and small enough to be worth encoding together.
fn within_limits(readings: &[Reading]) -> usize {
    let midnight = day_ends(utc_day(readings[0].time())).1.time;
    let (mut values, mut text_bytes) = (0, 0);
    let fits = |reading: &&Reading| {
        values += reading.fields().iter().len() + reading.series().tags().len();
        text_bytes += reading.fields().iter().map(|(_, value)| value.text_bytes()).sum::<usize>();
        reading.time() <= midnight && values <= MAX_VALUES && text_bytes <= MAX_BODY_BYTES
    };
    let count = readings.iter().take_while(fits).count();
    assert!(count > 0, "a reading is too large to pack");
    count
}

/// How many of the first readings to pack together. It cuts at the widest gap for as long as the pack would
/// cover far more time than its usual gap suggests. Otherwise one stale reading in each request of a busy
/// device would make all its packs cover hours, and every page would have to fetch them all.
fn before_outliers(mut readings: &[Reading]) -> usize {
    loop {
        let gap = |pair: &[Reading]| pair[1].time().duration_since(pair[0].time()).as_nanos();
        let mut gaps: Vec<_> = readings.windows(2).map(gap).zip(1..).filter(|(gap, _)| *gap > 0).collect();
        let (reach, middle) = (gaps.iter().map(|(gap, _)| gap).sum::<i128>(), gaps.len() / 2);
        let Some(&(_, after_widest)) = gaps.iter().max() else { return readings.len() };
        let usual = gaps.select_nth_unstable(middle).1.0;
        if reach <= MOST_STRETCH * usual * readings.len() as i128 {
            return readings.len();
        }
        readings = &readings[..after_widest];
    }
}
