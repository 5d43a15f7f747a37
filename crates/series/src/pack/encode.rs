//! Writes the layout that the parent module draws.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use zstd::bulk::Compressor;

use super::{
    BOOLEAN, COMPRESSED, FLOAT, MOST_DECIMALS, PLAIN, Pack, SPARSE, TEXT, WITH_MEMBERS, WITH_SERIES,
    checksum, hash_of, power_of_ten, unscale,
};
use crate::{EXACT_AS_DOUBLE, Members, Position, Reading, Value};

/// A shorter body gains less than zstd's own frame takes.
const WORTH_COMPRESSING: usize = 48;
const ZSTD_LEVEL: i32 = 1;

thread_local! {
    /// Making one takes longer than compressing a small pack does.
    static COMPRESSOR: RefCell<std::io::Result<Compressor<'static>>> = RefCell::new(Compressor::new(ZSTD_LEVEL));
}

/// One name's values, each with the number of its reading.
type Cells<'a> = Vec<(usize, &'a Value)>;

/// Packs some ascending, distinct readings of one day and one arrival. Also returns the plain body's size.
pub(super) fn pack(readings: &[Reading], is_ordered: bool) -> (Pack, usize) {
    let (first, last, count) = (readings[0].time(), readings[readings.len() - 1].time(), readings.len());
    let has_series = !readings.iter().all(Reading::is_plain);
    let body = body(readings, has_series);
    let compressed = (body.len() >= WORTH_COMPRESSING)
        .then(|| COMPRESSOR.with_borrow_mut(|it| it.as_mut().ok()?.compress(&body).ok()));
    let compressed = compressed.flatten().filter(|compressed| compressed.len() < body.len());
    let format = if compressed.is_some() { COMPRESSED } else { PLAIN };
    let members = Members::from_iter(readings.iter().map(Reading::member));
    assert!(members == Members::ALONE || !members.has(0), "a pack is of one group");
    let mut out = Output(vec![match members {
        Members::ALONE if has_series => format + WITH_SERIES,
        Members::ALONE => format,
        _ => format + WITH_MEMBERS,
    }]);
    out.unsigned(count as u64);
    if count > 1 {
        out.unsigned(last.duration_since(first).as_nanos() as u64);
    }
    if members != Members::ALONE {
        out.0.extend(members.0.to_be_bytes());
    }
    let (body_start, mut bytes) = (out.0.len(), out.0);
    bytes.extend_from_slice(compressed.as_ref().unwrap_or(&body));
    let body_range = body_start..bytes.len();
    let hash = match is_ordered || (count == 1 && !has_series) {
        true => readings[0].digest(),
        false => hash_of(first, &bytes, readings[0].replaces()),
    };
    if has_series {
        let arrival = readings[0].fields().0.first().map_or(0, |field| field.stamp.arrival);
        bytes.extend(arrival.to_be_bytes());
        bytes.extend(checksum(first, hash, &bytes));
    }
    let ordered_by = is_ordered.then(|| Position { digest: hash, ..readings[0].slot() });
    (Pack { first, last, count, members, hash, ordered_by, bytes, body: body_range }, body.len())
}

fn body(readings: &[Reading], has_series: bool) -> Vec<u8> {
    let mut out = Output(Vec::with_capacity(8 * readings.len()));
    if readings.len() > 1 {
        out.times(readings);
    }
    let which = if has_series { out.series(readings) } else { vec![0; readings.len()] };
    let mut fields = BTreeMap::<(&str, u16), Cells>::new();
    for (row, reading) in readings.iter().enumerate() {
        for field in &reading.fields().0 {
            fields.entry((&field.name, field.stamp.measurement)).or_default().push((row, &field.value));
        }
    }
    for ((name, measurement), cells) in fields {
        let decimals = decimals_for(&cells);
        let mut columns = BTreeMap::<u8, Cells>::new();
        cells.into_iter().for_each(|cell| columns.entry(kind_of(cell.1, decimals)).or_default().push(cell));
        for (kind, cells) in columns {
            out.text(name);
            if has_series {
                out.unsigned(measurement.into());
            }
            out.column(kind, &cells, &which);
        }
    }
    out.0
}

/// The decimals that the field's floats need, apart from those that need too many.
fn decimals_for(cells: &Cells) -> u8 {
    cells.iter().fold(0, |decimals, (_, value)| match value {
        Value::Float(_) => {
            (decimals..=MOST_DECIMALS).find(|more| digits(value, *more).is_some()).unwrap_or(decimals)
        }
        _ => decimals,
    })
}

fn kind_of(value: &Value, decimals: u8) -> u8 {
    match value {
        Value::Text(_) => TEXT,
        Value::Boolean(_) => BOOLEAN,
        number if digits(number, decimals).is_some() => decimals,
        Value::Integer(_) => 0,
        Value::Float(_) => FLOAT,
    }
}

/// The number times 10^decimals, if exactly this number can be had back from it.
fn digits(value: &Value, decimals: u8) -> Option<i64> {
    let is_exact = |digits: &i64| digits.unsigned_abs() <= EXACT_AS_DOUBLE;
    match *value {
        Value::Integer(integer) if decimals == 0 => Some(integer),
        Value::Integer(integer) => integer.checked_mul(power_of_ten(decimals)).filter(is_exact),
        Value::Float(float) if decimals > 0 => {
            let nearest = (float * power_of_ten(decimals) as f64 + 0.5_f64.copysign(float)) as i64;
            Some(nearest).filter(|digits| is_exact(digits) && unscale(*digits, decimals) == float)
        }
        _ => None,
    }
}

struct Output(Vec<u8>);

impl Output {
    // Writing to a `Vec` cannot fail.
    fn unsigned(&mut self, number: u64) {
        let _ = leb128::write::unsigned(&mut self.0, number);
    }

    fn change(&mut self, previous: &mut i64, number: i64) {
        let _ = leb128::write::signed(&mut self.0, number.wrapping_sub(std::mem::replace(previous, number)));
    }

    fn text(&mut self, text: &str) {
        self.unsigned(text.len() as u64);
        self.0.extend_from_slice(text.as_bytes());
    }

    fn times(&mut self, readings: &[Reading]) {
        let gap = |pair: &[Reading]| pair[1].time().duration_since(pair[0].time()).as_nanos() as i64;
        let gaps: Vec<_> = readings.windows(2).map(gap).collect();
        let divides_all = |unit: &u8| gaps.iter().all(|gap| gap % power_of_ten(*unit) == 0);
        let unit = (0..=MOST_DECIMALS).rev().find(divides_all).unwrap_or(0);
        self.0.push(unit);
        let mut previous = 0;
        gaps.iter().for_each(|gap| self.change(&mut previous, gap / power_of_ten(unit)));
    }

    /// Returns each reading's series, by its place among them.
    fn series(&mut self, readings: &[Reading]) -> Vec<usize> {
        let (mut all, mut places, mut which) =
            (Vec::<&Reading>::new(), HashMap::with_capacity(readings.len()), Vec::<usize>::new());
        let source = |reading: &Reading| (reading.member(), reading.series().hash());
        for reading in readings {
            let same = which.last().copied().filter(|last| source(all[*last]) == source(reading));
            let place = same.unwrap_or_else(|| *places.entry(source(reading)).or_insert(all.len()));
            all.extend((place == all.len()).then_some(reading));
            which.push(place);
        }
        self.unsigned(all.len() as u64);
        for first in &all {
            self.0.extend(Some(first.member()).filter(|member| *member > 0));
            self.unsigned(first.series().tags().len() as u64);
            first.series().tags().flat_map(<[_; 2]>::from).for_each(|text| self.text(text));
        }
        which.iter().filter(|_| all.len() > 1).for_each(|place| self.unsigned(*place as u64));
        which
    }

    fn column(&mut self, kind: u8, cells: &Cells, which: &[usize]) {
        let count = which.len();
        if cells.len() == count {
            self.0.push(kind);
        } else {
            let mut bitmap = vec![0; count.div_ceil(8)];
            cells.iter().for_each(|(row, _)| bitmap[row / 8] |= 1 << (row % 8));
            self.0.push(kind + SPARSE);
            self.0.extend(bitmap);
        }
        let values = || cells.iter().map(|(_, value)| *value);
        match kind {
            FLOAT => {
                let floats: Vec<_> = values().filter_map(Value::as_number).collect();
                assert!(floats.iter().all(|float| float.is_finite()), "a float to pack is not finite");
                (0..8).for_each(|byte| self.0.extend(floats.iter().map(|float| float.to_be_bytes()[byte])));
            }
            TEXT | BOOLEAN => values().for_each(|value| match value {
                Value::Text(text) => self.text(text),
                flag => self.0.push(u8::from(*flag == Value::Boolean(true))),
            }),
            decimals => {
                let mut previous = vec![0; count];
                for (row, value) in cells {
                    self.change(&mut previous[which[*row]], digits(value, decimals).unwrap_or_default());
                }
            }
        }
    }
}
