//! Reads the layout that the parent module draws, and trusts none of it.

use std::cell::RefCell;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use zstd::bulk::Decompressor;

use super::{BOOLEAN, Damaged, FLOAT, MAX_VALUES, MOST_DECIMALS, Pack, SPARSE, TEXT, power_of_ten, unscale};
use crate::{Field, Fields, Member, Members, Part, Reading, Series, SeriesCache, Stamp, Value, Values};

type Result<T> = std::result::Result<T, Damaged>;

const SHORT: Damaged = Damaged("it ends too soon");
const BAD_KIND: Damaged = Damaged("a column's kind is unknown");
const BAD_SERIES: Damaged = Damaged("its series are out of order or range");

/// Undoes zstd. `most` is the largest size that the frame may state.
pub fn inflate(frame: &[u8], most: usize) -> Result<Vec<u8>> {
    let stated = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten();
    let size = stated.filter(|size| *size <= most as u64).ok_or(Damaged("its size is out of range"))?;
    thread_local! {
        /// Making one asks the processor for its features, which on a virtual machine takes longer than a pack does.
        static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
    }
    DECOMPRESSOR
        .with_borrow_mut(|it| it.decompress(frame, size as usize))
        .map_err(|_| Damaged("it does not decompress"))
}

pub(super) fn readings(pack: &Pack, body: &[u8], part: Part) -> Result<Vec<Reading>> {
    let mut input = Input(body);
    let times = input.times(pack)?;
    let (mut columns, mut values, arrival) = (Vec::<Column>::new(), 0, pack.arrival());
    let (mut series, which) = match arrival {
        Some(_) => input.series(pack, &mut values)?,
        None => (vec![Stated { member: 0, tags: None, series: None }], vec![0; pack.count]),
    };
    let wanted = Vec::from_iter((0..pack.count).filter(|row| part.members.has(series[which[*row]].member)));
    let picked = match wanted.len() == pack.count {
        true => &wanted[(part.rows)(&times)],
        false => &wanted[(part.rows)(&Vec::from_iter(wanted.iter().map(|row| times[*row])))],
    };
    if picked.is_empty() {
        return Ok(Vec::new());
    }
    picked.iter().try_for_each(|row| series[which[*row]].decode())?;

    let (mut previous, replaces) = (vec![0; series.len()], arrival.is_some_and(|arrival| arrival > 0));
    let fields = if replaces { part.fields } else { &Fields::ALL };
    while !input.0.is_empty() {
        previous.fill(0);
        let column = input.column(arrival, fields, &which, &mut previous, picked)?;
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
    for column in columns.into_iter().filter(|column| !column.picked.is_empty()) {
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
    let reading = |(&row, fields): (&usize, _)| {
        // The columns are in order of name.
        let (stated, fields) = (&series[which[row]], Values(Vec::into_boxed_slice(fields)));
        let (series, fields) = match &stated.series {
            Some(series) => (series.clone(), fields),
            None if has_text => by_shape.split_by_shape(fields),
            None => (Series::default(), fields),
        };
        let reading = if replaces { Reading::replacing } else { Reading::in_series };
        reading(times[row], series, fields).of_member(stated.member)
    };
    Ok(picked.iter().zip(rows).map(reading).collect())
}

/// A series of the pack. Its tags are decoded only if one of its readings is picked.
struct Stated<'a> {
    member: Member,
    /// Their number and their bytes, until they are decoded. `None` from the start where tags go by shape.
    tags: Option<(usize, Input<'a>)>,
    series: Option<Series>,
}

impl Stated<'_> {
    fn decode(&mut self) -> Result<()> {
        let Some((count, mut input)) = self.tags.take() else { return Ok(()) };
        let tags = (0..count).map(|_| Ok((input.text()?, input.text()?))).collect::<Result<Vec<_>>>()?;
        self.series = tags.is_sorted_by(|a, b| a.0 < b.0).then(|| Series::known(&tags));
        self.series.as_ref().map(drop).ok_or(BAD_SERIES)
    }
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

    pub fn members(&mut self) -> Result<Members> {
        let members = Members(u64::from_be_bytes(self.take(8)?.try_into().map_err(|_| SHORT)?));
        if members.is_empty() || members.has(0) { Err(BAD_SERIES) } else { Ok(members) }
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
                if nanos > 0 {
                    time = time.checked_add(SignedDuration::from_nanos(nanos)).map_err(|_| BAD)?;
                }
                times.push(time);
            }
        }
        if time == pack.last { Ok(times) } else { Err(BAD) }
    }

    /// The series, and every reading's place among them.
    fn series(&mut self, pack: &Pack, values: &mut usize) -> Result<(Vec<Stated<'a>>, Vec<usize>)> {
        let total = Some(self.length()?).filter(|it| (1..=pack.count).contains(it)).ok_or(BAD_SERIES)?;
        let mut all = Vec::with_capacity(total);
        for _ in 0..total {
            let member = if pack.members == Members::ALONE { 0 } else { self.byte()? };
            let count = self.length()?;
            *values = values.checked_add(count).filter(|values| *values <= MAX_VALUES).ok_or(BAD_SERIES)?;
            all.push(Stated { member, tags: Some((count, Input(self.0))), series: None });
            (0..2 * count).try_for_each(|_| self.length().and_then(|length| self.take(length)).map(drop))?;
        }
        if !all.iter().all(|stated| pack.members.has(stated.member)) {
            return Err(BAD_SERIES);
        }
        let place = |_| match total {
            1 => Ok(0),
            _ => Some(self.length()?).filter(|it| *it < total).ok_or(BAD_SERIES),
        };
        Ok((all, (0..pack.count).map(place).collect::<Result<_>>()?))
    }

    /// Passes over a column's values. Its floats have been taken already.
    fn skip(&mut self, kind: u8, total: usize) -> Result<()> {
        match kind {
            0..=MOST_DECIMALS => {
                // Each number takes a byte or more, and ends with the only one that is under 128.
                let mut left = total;
                while left > 0 {
                    left = self.take(left)?.iter().filter(|byte| **byte >= 0x80).count();
                }
                Ok(())
            }
            FLOAT => Ok(()),
            TEXT => (0..total).try_for_each(|_| self.text().map(drop)),
            BOOLEAN => self.take(total).map(drop),
            _ => Err(BAD_KIND),
        }
    }

    /// `previous` has a zero for each series.
    fn column(
        &mut self,
        arrival: Option<u64>,
        fields: &Fields,
        which: &[usize],
        previous: &mut [i64],
        picked: &[usize],
    ) -> Result<Column<'a>> {
        let (name, count) = (self.text()?, which.len());
        let measurement = if arrival.is_some() { self.length()?.try_into().map_err(|_| SHORT)? } else { 0 };
        let (stamp, kind) = (Stamp { arrival: arrival.unwrap_or(0), measurement }, self.byte()?);
        let bitmap = (kind >= SPARSE).then(|| self.take(count.div_ceil(8))).transpose()?;
        let rows = || (0..count).filter(|row| bitmap.is_none_or(|bits| bits[row / 8] >> (row % 8) & 1 == 1));
        let (kind, total) = (kind % SPARSE, if bitmap.is_some() { rows().count() } else { count });
        let floats = self.take(if kind == FLOAT { 8 * total } else { 0 })?;

        let mut column = Column { name, stamp, has_text: kind == TEXT, total, picked: Vec::new() };
        if !fields.has(name) {
            return self.skip(kind, total).map(|()| column);
        }
        column.picked.reserve(total.min(picked.len()));
        let mut place = 0;
        for (number, row) in rows().enumerate() {
            while picked.get(place).is_some_and(|next| *next < row) {
                place += 1;
            }
            let (is_picked, digits) = (picked.get(place) == Some(&row), &mut previous[which[row]]);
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
                _ => return Err(BAD_KIND),
            };
            if is_picked {
                column.picked.push((place, value));
            }
        }
        Ok(column)
    }
}
