//! Decodes fetched packs no sooner, and no further, than a selection needs them.
//!
//! Where many packs overlap, as when series are backfilled one after another, the first few would fill the selection
//! with readings that the later ones push out again. So packs wait while more of the same time are to come, and are then
//! decoded up to where the selection is likely to end. These are only estimates: they change the work, not the result.

use std::cmp::Reverse;
use std::ops::Range;

use jiff::Timestamp;

use crate::{Bounds, Part, Position, Reading, Selection};

/// This many packs are about 8 MB at most.
const MOST_WAITING: usize = 1_000;
/// Fewer readings than this cost little, however they overlap.
const FEW_READINGS: f64 = 2_000.0;

/// Some readings in order of time, which are cheap to hold until they are decoded.
pub trait Encoded {
    type Error;

    fn bounds(&self) -> Bounds;

    fn count(&self) -> usize;

    fn pick(&self, part: Part) -> Result<Vec<Reading>, Self::Error>;
}

/// What has been fetched for a selection, and not offered yet.
pub struct Unread<E>(Vec<E>);

impl<E> Default for Unread<E> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<E: Encoded> Unread<E> {
    pub fn add(&mut self, fetched: impl IntoIterator<Item = E>, selection: &Selection) {
        let is_useful = |it: &E| selection.window().touches(it.bounds().range.0, it.bounds().range.1);
        self.0.extend(fetched.into_iter().filter(is_useful));
    }

    /// Whether most of it lies beyond `frontier`, up to where the selection cannot fill.
    pub fn can_wait(&self, frontier: Position, selection: &Selection) -> bool {
        let (near, all) =
            (self.likely_until(Some(frontier.time), selection), self.likely_until(None, selection));
        let has_room = near + (selection.held_before(frontier) as f64) < selection.max_count() as f64 / 2.0;
        has_room && all > FEW_READINGS.max(8.0 * near) && (8..MOST_WAITING).contains(&self.0.len())
    }

    pub fn offer_to(&mut self, selection: &mut Selection) -> Result<(), E::Error> {
        let is_descending = selection.window().is_descending();
        match is_descending {
            true => self.0.sort_by_key(|it| Reverse(it.bounds().range.1)),
            false => self.0.sort_by_key(|it| it.bounds().range.0),
        }
        let Some(end) = self.likely_end(selection) else {
            return offer(std::mem::take(&mut self.0).iter(), selection, |times| 0..times.len());
        };
        // The readings before the end, and the others.
        let parts = |times: &[Timestamp]| {
            let split = times.partition_point(|time| if is_descending { *time < end } else { *time <= end });
            if is_descending { [split..times.len(), 0..split] } else { [0..split, split..times.len()] }
        };
        let (all, window) = (std::mem::take(&mut self.0), selection.window());
        let last = window.near_end(Position::last_at(end), Position::first_at(end));
        let near =
            all.iter().filter(|it| window.through(last).touches(it.bounds().range.0, it.bounds().range.1));
        offer(near, selection, |times| parts(times)[0].clone())?;
        if selection.window().ends_before(last) {
            return Ok(());
        }
        offer(all.iter(), selection, |times| parts(times)[1].clone())
    }

    /// A time by which there are somewhat more readings than the selection takes, if many more lie beyond it.
    fn likely_end(&self, selection: &Selection) -> Option<Timestamp> {
        let (window, enough) = (selection.window(), selection.max_count() as f64 * 1.1);
        if self.likely_until(None, selection) < FEW_READINGS.max(1.5 * enough) {
            return None;
        }
        let ranges = || self.0.iter().map(|it| it.bounds().range);
        let (first, last) = (ranges().map(|it| it.0).min()?, ranges().map(|it| it.1).max()?);
        let (mut near, mut far) = (window.near_end(first, last).time, window.near_end(last, first).time);
        for _ in 0..24 {
            let middle = near + far.duration_since(near) / 2;
            *(if self.likely_until(Some(middle), selection) < enough { &mut near } else { &mut far }) =
                middle;
        }
        Some(far).filter(|far| window.touches(Position::first_at(*far), Position::last_at(*far)))
    }

    /// How many readings it has in the window up to `end`, if those of each pack are evenly spaced.
    fn likely_until(&self, end: Option<Timestamp>, selection: &Selection) -> f64 {
        let (mut low, mut high) = selection.window().times();
        match selection.window().is_descending() {
            true => low = low.max(end),
            false => high = high.into_iter().chain(end).min(),
        }
        let count = |it: &E| {
            let Bounds { members, range: (first, last), .. } = it.bounds();
            let (from, to) = (
                low.map_or(first.time, |low| low.max(first.time)),
                high.map_or(last.time, |high| high.min(last.time)),
            );
            let share = match last.time.duration_since(first.time) {
                _ if from > to => 0.0,
                whole if whole.is_zero() => 1.0,
                whole => to.duration_since(from).div_duration_f64(whole),
            };
            share * members.share(it.count() as u64, selection.members()) as f64
        };
        self.0.iter().map(count).sum()
    }
}

/// Offers that `part` of each which can still be kept.
fn offer<'a, E: Encoded + 'a>(
    all: impl Iterator<Item = &'a E>,
    selection: &mut Selection,
    part: impl Fn(&[Timestamp]) -> Range<usize>,
) -> Result<(), E::Error> {
    let (mut decoded, mut weight, mut nearest) = (Vec::new(), 0, None);
    for encoded in all {
        let (first, last) = encoded.bounds().range;
        let mut more = selection.decode(encoded.bounds(), |useful| {
            let rows = &|times: &[_]| {
                let (useful, part) = ((useful.rows)(times), part(times));
                useful.start.clamp(part.start, part.end)..useful.end.clamp(part.start, part.end)
            };
            encoded.pick(Part { rows, ..useful })
        })?;
        let start = *nearest.get_or_insert(selection.window().near_end(first, last));
        let is_due = selection.is_worth_offering(decoded.len() + more.len(), start);
        weight += if is_due { 0 } else { more.iter().map(Reading::weight).sum() };
        if decoded.is_empty() {
            decoded = more
        } else {
            decoded.append(&mut more)
        }
        if is_due || weight >= selection.max_weight() / 2 {
            selection.offer_all(std::mem::take(&mut decoded));
            (weight, nearest) = (0, None);
        }
    }
    selection.offer_all(decoded);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::{Damaged, Mode, Pack, Value, Window, sort_and_combine};

    struct Counted<'a>(Pack, &'a Cell<usize>);

    impl Encoded for Counted<'_> {
        type Error = Damaged;

        fn bounds(&self) -> Bounds {
            Bounds { generation: 0, members: self.0.members(), range: self.0.range() }
        }

        fn count(&self) -> usize {
            self.0.count()
        }

        fn pick(&self, part: Part) -> Result<Vec<Reading>, Damaged> {
            self.0.pick(part).inspect(|readings| self.1.update(|count| count + readings.len()))
        }
    }

    fn series(probe: u32, seconds: impl Iterator<Item = i64>) -> Vec<Reading> {
        let values = [("m.v", Value::Integer(1)), ("probe", Value::Text(probe.to_string()))];
        seconds
            .map(|it| Reading::new(Timestamp::from_second(it).unwrap(), values.iter().cloned().collect()))
            .collect()
    }

    /// The selection, and how many readings were decoded for it.
    fn select(requests: &[Vec<Reading>], window: Window, count: usize) -> (Vec<Reading>, usize) {
        let (mut selection, mut unread, decoded) =
            (Selection::new(window, count, usize::MAX), Unread::default(), Cell::new(0));
        unread.add(
            requests.iter().cloned().flat_map(Pack::all).map(|pack| Counted(pack, &decoded)),
            &selection,
        );
        unread.offer_to(&mut selection).unwrap();
        (selection.finish(), decoded.get())
    }

    #[test]
    fn little_is_decoded_in_vain_however_many_packs_overlap() {
        let requests = Vec::from_iter((0..100).map(|probe| series(probe, 0..1_000)));
        for is_descending in [false, true] {
            let (kept, decoded) = select(&requests, Window::new(None, None, is_descending), 3_000);
            assert!(kept.len() == 3_000 && decoded < 3_600, "{decoded}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::with_cases(30) })]

        #[test]
        fn a_wrong_estimate_changes_no_selection(
            requests in prop::collection::vec((0..4_u32, 0..300_i64, 1..4_u32, any::<bool>()), 8..16),
            count in 1..1_500_usize,
            from in 0..400_i64,
            is_descending: bool,
        ) {
            // They are copies of each other, replace each other, and are spaced unevenly.
            let request = |&(probe, first, power, replaces): &(u32, i64, u32, bool)| {
                let readings = series(probe, (0..600_i64).map(|n| first + n.pow(power) / 600_i64.pow(power - 1)));
                if replaces { Mode::Replace } else { Mode::Add }.apply(readings, Timestamp::MAX)
            };
            let (requests, from) = (Vec::from_iter(requests.iter().map(request)), Timestamp::from_second(from).unwrap());
            let mut all = Vec::from_iter(requests.concat().into_iter().filter(|it| it.time() >= from));
            sort_and_combine(&mut all);
            if is_descending {
                all.reverse();
            }
            let (kept, _) = select(&requests, Window::new(Some(from), None, is_descending), count);
            prop_assert_eq!(kept, &all[..count.min(all.len())]);
        }
    }
}
