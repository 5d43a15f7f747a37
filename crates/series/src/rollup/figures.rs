//! The figures of some readings, by field and by series.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Aggregate, Fields, Reading, Series};

/// About what an [`Aggregate`] takes beside its name, both in memory and as JSON.
const FIELD_WEIGHT: usize = 220;

/// Each numeric field's [`Aggregate`] over some readings, which must be added in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    /// Boxed, because a map has room for eleven entries from the start, and many series have one field.
    fields: BTreeMap<String, Box<Aggregate>>,
    weight: usize,
}

impl Figures {
    pub fn add(&mut self, mut readings: &[Reading], wanted: &Fields) {
        // Most readings have the fields of the one before, so a run of those needs one look-up for each.
        while let Some(first) = readings.split_off_first() {
            self.add_one(first, wanted);
            let names = first.fields().as_slice();
            let is_alike = |it: &&Reading| {
                let own = it.fields().as_slice();
                own.len() == names.len()
                    && own.iter().zip(names).all(|(a, b)| {
                        Arc::ptr_eq(&a.name, &b.name)
                            && a.value.as_number().is_some() == b.value.as_number().is_some()
                    })
            };
            let run;
            (run, readings) = readings.split_at(readings.iter().take_while(is_alike).count());
            for (place, field) in
                names.iter().enumerate().filter(|(_, it)| !run.is_empty() && wanted.has(&it.name))
            {
                if let Some(aggregate) = self.fields.get_mut(&*field.name) {
                    run.iter().for_each(|reading| {
                        aggregate.add(reading.time(), &reading.fields().as_slice()[place].value)
                    });
                }
            }
        }
    }

    fn add_one(&mut self, reading: &Reading, wanted: &Fields) {
        for (name, value) in reading.fields().iter().filter(|(name, _)| wanted.has(name)) {
            if let Some(field) = self.fields.get_mut(name) {
                field.add(reading.time(), value);
            } else if let Some(field) = Aggregate::of(reading.time(), value) {
                self.insert(name, field);
            }
        }
    }

    /// See [`Aggregate::merge`].
    pub fn merge(&mut self, other: &Self, wanted: &Fields) {
        for (name, other) in other.iter().filter(|(name, _)| wanted.has(name)) {
            match self.fields.get_mut(name) {
                Some(field) => field.merge(other),
                None => self.insert(name, other.clone()),
            }
        }
    }

    pub(super) fn insert(&mut self, name: &str, field: Aggregate) {
        self.weight += FIELD_WEIGHT + name.len();
        self.fields.insert(name.into(), field.into());
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Aggregate)> {
        self.fields.iter().map(|(name, field)| (name.as_str(), &**field))
    }

    /// About the bytes that they take in memory.
    pub fn weight(&self) -> usize {
        self.weight
    }
}

/// Each series' [`Figures`] over some readings. It leaves out a series that has no number.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    /// By hash.
    series: BTreeMap<u64, (Series, Figures)>,
    weight: usize,
}

impl Totals {
    pub(super) fn add(&mut self, reading: &Reading) {
        if reading.fields().iter().any(|(_, value)| value.as_number().is_some()) {
            self.change(reading.series(), |figures| figures.add_one(reading, &Fields::ALL));
        }
    }

    pub(super) fn change(&mut self, series: &Series, change: impl FnOnce(&mut Figures)) {
        let (_, figures) = self.series.entry(series.hash()).or_insert_with(|| {
            self.weight += series.weight() + usize::from(series.has_tags()) * FIELD_WEIGHT;
            (series.clone(), Figures::default())
        });
        let before = figures.weight();
        change(figures);
        self.weight += figures.weight() - before;
    }

    /// In the order that the series' readings have within an instant.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Series, &Figures)> {
        self.series.values().map(|(series, figures)| (series, figures))
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }
}

impl<'a> FromIterator<(&'a Series, &'a Figures)> for Totals {
    fn from_iter<I: IntoIterator<Item = (&'a Series, &'a Figures)>>(all: I) -> Self {
        let mut totals = Self::default();
        for (series, other) in all {
            totals.change(series, |figures| figures.merge(other, &Fields::ALL));
        }
        totals
    }
}
