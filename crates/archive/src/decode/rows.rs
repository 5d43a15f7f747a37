//! Makes readings of a row group's maps.
//!
//! Most rows have the names and the tags of the row before. Those are then not worked out again.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use evenkeel_series::{Field, Fields, Names, Reading, Series, SeriesCache, Shape, Stamp, Value, Values};
use jiff::Timestamp;
use parquet::errors::Result;

use super::damaged;

/// Equal places are equal texts, which is quick to see. Other places may be too.
#[derive(Default)]
pub(super) struct Texts(pub Vec<Bytes>);

/// A map's entries in some rows.
pub(super) struct Map<T> {
    pub names: Texts,
    /// Places among the names.
    pub keys: Vec<i32>,
    pub values: Vec<Option<T>>,
    /// Where each row's entries start, and where the last row's end.
    pub starts: Vec<usize>,
}

pub(super) struct Maps {
    pub numbers: Map<f64>,
    pub integers: Map<i64>,
    /// Its values are places among the texts.
    pub strings: Map<i32>,
    pub texts: Texts,
    /// A name without a value is that of a text which is a tag though its row's shape says not, or the other way round.
    pub booleans: Map<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number,
    Integer,
    Text,
    Boolean,
}

/// Where a row has a value: its map, and its place among the row's entries there.
struct Entry {
    name: Arc<str>,
    kind: Kind,
    place: usize,
    is_wanted: bool,
}

/// A row's entries, in order of name.
#[derive(Default)]
struct Layout {
    fields: Vec<Entry>,
    tags: Vec<Entry>,
}

impl Texts {
    fn get(&self, place: i32) -> Result<&str> {
        Ok(std::str::from_utf8(self.0.get(place as usize).ok_or_else(|| damaged("a dictionary is short"))?)?)
    }
}

impl<T: Copy> Map<T> {
    fn entries(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    fn has_names_of_the_row_before(&self, row: usize) -> bool {
        let present = |row| self.values[self.entries(row)].iter().map(Option::is_some);
        self.keys[self.entries(row)] == self.keys[self.entries(row - 1)] && present(row).eq(present(row - 1))
    }

    /// Each with its place, if it has a value.
    fn names(&self, row: usize) -> impl Iterator<Item = Result<(&str, Option<usize>)>> {
        let name = |(place, entry): (usize, usize)| {
            Ok((self.names.get(self.keys[entry])?, self.values[entry].as_ref().map(|_| place)))
        };
        self.entries(row).enumerate().map(name)
    }

    fn value(&self, row: usize, entry: &Entry) -> Result<T> {
        self.values[self.starts[row] + entry.place].ok_or_else(|| damaged("a map is short"))
    }
}

impl Maps {
    /// `stamp_of` is asked for each row and field, in order.
    pub fn readings(
        &self,
        times: &[Timestamp],
        wanted: &Fields,
        mut stamp_of: impl FnMut(usize, usize) -> Stamp,
    ) -> Result<Vec<Reading>> {
        let (mut layout, mut series, mut names, mut known) =
            (Layout::default(), Series::default(), Names::default(), SeriesCache::default());
        let (mut readings, mut stamps) = (Vec::with_capacity(times.len()), Vec::new());
        for (row, time) in times.iter().enumerate() {
            let is_alike = row > 0 && self.has_names_of_the_row_before(row);
            if !is_alike {
                layout = self.layout(row, wanted, &mut names)?;
            }
            let text = |row, tag| self.strings.value(row, tag).ok();
            if !is_alike || layout.tags.iter().any(|tag| text(row, tag) != text(row - 1, tag)) {
                let tags = layout
                    .tags
                    .iter()
                    .map(|tag| Ok((&*tag.name, self.texts.get(self.strings.value(row, tag)?)?)));
                series = known.get(tags.collect::<Result<Vec<_>>>()?.into_iter());
            }

            stamps.clear();
            stamps.extend((0..layout.fields.len()).map(|field| stamp_of(row, field)));
            let replaces = stamps.iter().any(|stamp| stamp.arrival > 0);
            let kept = || layout.fields.iter().zip(&stamps).filter(|(entry, _)| entry.is_wanted || !replaces);
            let mut fields = Vec::with_capacity(kept().count());
            for (entry, &stamp) in kept() {
                fields.push(Field { name: entry.name.clone(), value: self.value(row, entry)?, stamp });
            }
            let reading = if replaces { Reading::replacing } else { Reading::in_series };
            readings.push(reading(*time, series.clone(), Values::new(fields)));
        }
        Ok(readings)
    }

    fn has_names_of_the_row_before(&self, row: usize) -> bool {
        self.numbers.has_names_of_the_row_before(row)
            && self.strings.has_names_of_the_row_before(row)
            && self.integers.has_names_of_the_row_before(row)
            && self.booleans.has_names_of_the_row_before(row)
    }

    fn layout(&self, row: usize, wanted: &Fields, names: &mut Names) -> Result<Layout> {
        let all = (self.numbers.names(row).map(|name| (name, Kind::Number)))
            .chain(self.integers.names(row).map(|name| (name, Kind::Integer)))
            .chain(self.strings.names(row).map(|name| (name, Kind::Text)))
            .chain(self.booleans.names(row).map(|name| (name, Kind::Boolean)));
        let (mut entries, mut exceptions) = (Vec::new(), Vec::new());
        for (name, kind) in all {
            match name? {
                (name, Some(place)) => {
                    entries.push(Entry { name: names.share(name), kind, place, is_wanted: wanted.has(name) })
                }
                (name, None) => exceptions.push(name),
            }
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        exceptions.sort();
        let shape = Shape::of_names(entries.iter().map(|entry| (&*entry.name, entry.kind == Kind::Text)));
        let (tags, fields) = entries.into_iter().partition(|Entry { name, kind, .. }| {
            *kind == Kind::Text && shape.is_tag(name) != exceptions.binary_search(&&**name).is_ok()
        });
        Ok(Layout { fields, tags })
    }

    fn value(&self, row: usize, entry: &Entry) -> Result<Value> {
        Ok(match entry.kind {
            Kind::Number => Value::Float(self.numbers.value(row, entry)?),
            Kind::Integer => Value::Integer(self.integers.value(row, entry)?),
            Kind::Text => Value::Text(self.texts.get(self.strings.value(row, entry)?)?.into()),
            Kind::Boolean => Value::Boolean(self.booleans.value(row, entry)?),
        })
    }
}
