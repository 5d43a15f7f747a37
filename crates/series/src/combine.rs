//! What becomes of several readings of one series at one instant.
//!
//! Added readings stay beside each other, unless they are equal. If any reading replaces, they all become one, in
//! which each field has its **newest** value: the greatest pair of arrival and value. An added value's arrival is
//! zero, so it never undoes a correction.
//!
//! Each field keeps its arrival. So the outcome is the same in whatever order, grouping or repetition readings meet.

use jiff::Timestamp;

use crate::{Field, Reading, Values};

/// How a request's readings are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Add,
    Replace,
}

impl Mode {
    /// A request's readings as they are to be stored, in order. Where they replace each other, the later one wins.
    pub fn apply(self, mut readings: Vec<Reading>, now: Timestamp) -> Vec<Reading> {
        if self == Self::Add {
            sort_and_combine(&mut readings);
            return readings;
        }
        readings.iter_mut().zip(1..).for_each(|(reading, place)| reading.set_arrival(place));
        sort_and_combine(&mut readings);
        let arrival = now.as_microsecond().max(1).unsigned_abs();
        readings.iter_mut().for_each(|reading| reading.set_arrival(arrival));
        readings
    }
}

pub fn sort_and_combine(readings: &mut Vec<Reading>) {
    readings.sort_by(Reading::compare);
    combine(readings);
}

/// The readings must be sorted, in either direction.
pub(crate) fn combine(readings: &mut Vec<Reading>) {
    if readings.windows(2).all(|pair| pair[0].slot() != pair[1].slot()) {
        return;
    }
    let mut rest = std::mem::replace(readings, Vec::with_capacity(readings.len())).into_iter();
    while let [first, ..] = rest.as_slice() {
        let slot =
            &rest.as_slice()[..rest.as_slice().iter().take_while(|it| it.slot() == first.slot()).count()];
        let (count, is_replaced) = (slot.len(), slot.iter().any(Reading::replaces));
        let slot = rest.by_ref().take(count);
        if is_replaced && count > 1 {
            readings.extend(newest_of(slot));
            continue;
        }
        for reading in slot {
            match readings.pop_if(|last| last.compare(&reading).is_eq()) {
                // A copy can differ only in where a measurement ends.
                Some(copy) if !is_stamped_alike(&copy, &reading) => {
                    readings.extend(newest_of([copy, reading]))
                }
                copy => readings.push(copy.unwrap_or(reading)),
            }
        }
    }
}

fn is_stamped_alike(a: &Reading, b: &Reading) -> bool {
    a.fields().0.iter().zip(&b.fields().0).all(|(a, b)| a.stamp == b.stamp)
}

fn newest_of(slot: impl IntoIterator<Item = Reading>) -> Option<Reading> {
    let mut slot = slot.into_iter().peekable();
    let (time, member, series) =
        slot.peek().map(|first| (first.time(), first.member(), first.series().clone()))?;
    let mut replaces = false;
    let slot = slot.inspect(|reading| replaces |= reading.replaces());
    let mut fields = Vec::from_iter(slot.flat_map(|reading| reading.into_fields().0));
    let age = |a: &Field, b: &Field| {
        b.stamp
            .arrival
            .cmp(&a.stamp.arrival)
            .then_with(|| b.value.compare(&a.value))
            .then(b.stamp.cmp(&a.stamp))
    };
    fields.sort_by(|a, b| a.name.cmp(&b.name).then_with(|| age(a, b)));
    fields.dedup_by(|older, newest| older.name == newest.name);
    let reading = if replaces { Reading::replacing } else { Reading::in_series };
    Some(reading(time, series, Values(fields.into())).of_member(member))
}
