//! Reads the layout that the parent module draws, and trusts none of it.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use zstd::bulk::Decompressor;

use super::{
    BOOLEAN, Damaged, FLOAT, MAX_TRIMMED_BODY_BYTES, MAX_VALUES, MOST_DECIMALS, Pack, SPARSE, TEXT,
    power_of_ten, unscale,
};
use crate::{Field, Reading, Series, SeriesCache, Stamp, Value, Values};

type Result<T> = std::result::Result<T, Damaged>;

const SHORT: Damaged = Damaged("it ends too soon");

pub(super) fn inflate(frame: &[u8]) -> Result<Vec<u8>> {
    let stated = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten();
    let size = stated
        .filter(|size| *size <= MAX_TRIMMED_BODY_BYTES as u64)
        .ok_or(Damaged("its size is out of range"))?;
    thread_local! {
        /// Making one asks the processor for its features, which on a virtual machine takes longer than a pack does.
        static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
    }
    DECOMPRESSOR
        .with_borrow_mut(|it| it.decompress(frame, size as usize))
        .map_err(|_| Damaged("it does not decompress"))
}

pub(super) fn readings(
    pack: &Pack,
    body: &[u8],
    choose: impl FnOnce(&[Timestamp]) -> Range<usize>,
) -> Result<Vec<Reading>> {
    let mut input = Input(body);
    let times = input.times(pack)?;
    let picked = choose(&times);
    if picked.is_empty() {
        return Ok(Vec::new());
    }

    let (mut columns, mut values, arrival) = (Vec::<Column>::new(), 0, pack.arrival());
    let (series, which) = match arrival {
        Some(_) => input.series(pack.count, &picked, &mut values)?,
        None => (vec![None], vec![0; pack.count]),
    };
    let mut previous = vec![0; series.len()];
    while !input.0.is_empty() {
        previous.fill(0);
        let column = input.column(arrival, &which, &mut previous, &picked)?;
        values += column.total;
        let is_out_of_order = columns.last().is_some_and(|last| last.name > column.name);
        if column.total == 0 || values > MAX_VALUES || is_out_of_order {
            return Err(Damaged("its columns are empty, too long or out of order"));
        }
        columns.push(column);
    }

    let mut widths = vec![0; picked.len()];
    columns.iter().flat_map(|column| &column.picked).for_each(|(row, _)| widths[*row] += 1);
    // Without text there is no tag, whatever the shape.
    let has_text = columns.iter().any(|column| column.has_text);
    let mut rows: Vec<Vec<Field>> = widths.into_iter().map(Vec::with_capacity).collect();
    for column in columns {
        let name = Arc::<str>::from(column.name);
        for (row, mut value) in column.picked {
            value.normalise();
            if rows[row].last().is_some_and(|last| last.name == name) {
                return Err(Damaged("a reading has one name twice"));
            }
            rows[row].push(Field { name: name.clone(), value, stamp: column.stamp });
        }
    }
    let mut by_shape = SeriesCache::default();
    let reading = |(row, fields): (usize, _)| {
        // The columns are in order of name.
        let fields = Values(Vec::into_boxed_slice(fields));
        let (series, fields) = match &series[which[row]] {
            Some(stated) => (stated.clone(), fields),
            None if has_text => by_shape.split_by_shape(fields),
            None => (Series::default(), fields),
        };
        Reading::in_series(times[row], series, fields)
    };
    Ok(picked.zip(rows).map(reading).collect())
}

struct Column<'a> {
    name: &'a str,
    stamp: Stamp,
    has_text: bool,
    /// How many of the pack's readings have a value in it.
    total: usize,
    /// The picked readings' values, each with its reading's place among them.
    picked: Vec<(usize, Value)>,
}

/// The bytes that are still to be read.
pub(super) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or(SHORT)
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or(SHORT)
    }

    pub fn unsigned(&mut self) -> Result<u64> {
        leb128::read::unsigned(&mut self.0).map_err(|_| SHORT)
    }

    pub fn length(&mut self) -> Result<usize> {
        self.unsigned()?.try_into().map_err(|_| SHORT)
    }

    /// Applies the next change to `number`.
    fn change(&mut self, number: &mut i64) -> Result<i64> {
        *number = number.wrapping_add(leb128::read::signed(&mut self.0).map_err(|_| SHORT)?);
        Ok(*number)
    }

    fn text(&mut self) -> Result<&'a str> {
        let length = self.length()?;
        str::from_utf8(self.take(length)?).map_err(|_| Damaged("its text is not UTF-8"))
    }

    fn times(&mut self, pack: &Pack) -> Result<Vec<Timestamp>> {
        const BAD: Damaged = Damaged("its times are out of order or range");
        let (mut times, mut time, mut gap) = (Vec::with_capacity(pack.count), pack.first, 0);
        times.push(time);
        if pack.count > 1 {
            let unit = power_of_ten(Some(self.byte()?).filter(|unit| *unit <= MOST_DECIMALS).ok_or(BAD)?);
            for _ in 1..pack.count {
                let nanos =
                    self.change(&mut gap)?.checked_mul(unit).filter(|nanos| *nanos >= 0).ok_or(BAD)?;
                time = time.checked_add(SignedDuration::from_nanos(nanos)).map_err(|_| BAD)?;
                times.push(time);
            }
        }
        if time == pack.last { Ok(times) } else { Err(BAD) }
    }

    /// The series of the picked readings, each in its place, and every reading's place among them.
    fn series(
        &mut self,
        count: usize,
        picked: &Range<usize>,
        values: &mut usize,
    ) -> Result<(Vec<Option<Series>>, Vec<usize>)> {
        const BAD: Damaged = Damaged("its series are out of order or range");
        let (mut all, total) =
            (Vec::new(), Some(self.length()?).filter(|it| (1..=count).contains(it)).ok_or(BAD)?);
        for _ in 0..total {
            let length = self.length()?;
            *values = values.checked_add(length).filter(|values| *values <= MAX_VALUES).ok_or(BAD)?;
            let tags = (0..length).map(|_| Ok((self.text()?, self.text()?))).collect::<Result<Vec<_>>>()?;
            all.push(Some(tags).filter(|tags| tags.is_sorted_by(|a, b| a.0 < b.0)).ok_or(BAD)?);
        }
        let place =
            |_| if total > 1 { Some(self.length()?).filter(|it| *it < total).ok_or(BAD) } else { Ok(0) };
        let (which, mut series) = ((0..count).map(place).collect::<Result<Vec<_>>>()?, vec![None; total]);
        for &place in &which[picked.clone()] {
            series[place].get_or_insert_with(|| all[place].iter().copied().collect());
        }
        Ok((series, which))
    }

    /// `previous` has a zero for each series.
    fn column(
        &mut self,
        arrival: Option<u64>,
        which: &[usize],
        previous: &mut [i64],
        picked: &Range<usize>,
    ) -> Result<Column<'a>> {
        let (name, count) = (self.text()?, which.len());
        let measurement = if arrival.is_some() { self.length()?.try_into().map_err(|_| SHORT)? } else { 0 };
        let (stamp, kind) = (Stamp { arrival: arrival.unwrap_or(0), measurement }, self.byte()?);
        let bitmap = (kind >= SPARSE).then(|| self.take(count.div_ceil(8))).transpose()?;
        let rows = || (0..count).filter(|row| bitmap.is_none_or(|bits| bits[row / 8] >> (row % 8) & 1 == 1));
        let (kind, total) = (kind % SPARSE, rows().count());
        let floats = self.take(if kind == FLOAT { 8 * total } else { 0 })?;

        let mut column = Column {
            name,
            stamp,
            has_text: kind == TEXT,
            total,
            picked: Vec::with_capacity(total.min(picked.len())),
        };
        for (number, row) in rows().enumerate() {
            let (is_picked, digits) = (picked.contains(&row), &mut previous[which[row]]);
            let value = match kind {
                0 => Value::Integer(self.change(digits)?),
                1..=MOST_DECIMALS => Value::Float(unscale(self.change(digits)?, kind)),
                FLOAT => {
                    let float = f64::from_be_bytes(std::array::from_fn(|byte| floats[byte * total + number]));
                    if !float.is_finite() {
                        return Err(Damaged("a float is not finite"));
                    }
                    Value::Float(float)
                }
                TEXT => Value::Text(self.text().map(|text| if is_picked { text } else { "" })?.into()),
                BOOLEAN => Value::Boolean(self.byte()? != 0),
                _ => return Err(Damaged("a column's kind is unknown")),
            };
            if is_picked {
                column.picked.push((row - picked.start, value));
            }
        }
        Ok(column)
    }
}
