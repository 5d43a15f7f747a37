use std::collections::{BTreeMap, BTreeSet, VecDeque};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::{Bounds, Mode, Reading, Series, Value, Window, sort_and_combine};

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn reading((second, value): (i64, i64)) -> Reading {
    Reading::new(time(second), [("v", Value::Integer(value))].into_iter().collect())
}

/// Merges the sources, whose fetches hand over what `size` makes of the wanted number. Returns the
/// readings handed over from each.
fn merge(selection: &mut Selection, sources: &[Vec<Reading>], size: impl Fn(usize) -> usize) -> Vec<usize> {
    let (window, mut handed) = (selection.window(), vec![0; sources.len()]);
    let mut merge = Merge::new(selection);
    for (number, readings) in sources.iter().enumerate() {
        let mut queue = readings.clone();
        sort_and_combine(&mut queue);
        let Some((first, last)) = queue.first().zip(queue.last()) else { continue };
        let (first, last) = (first.range().0, last.range().1);
        queue.sort_by(|a, b| window.direct(a.compare(b)));
        match number % 2 {
            0 => merge.add((number, VecDeque::from(queue)), window.near_end(first, last)),
            _ => merge.add_spanning((number, queue.into()), first, last),
        }
    }
    loop {
        let turns = merge.next_turns();
        if turns.is_empty() {
            return handed;
        }
        for Turn { source: (number, mut queue), wanted } in turns {
            let fetched: Vec<_> = queue.drain(..size(wanted).clamp(1, queue.len())).collect();
            let frontier = fetched[fetched.len() - 1].position();
            handed[number] += fetched.len();
            let mut ascending = fetched;
            sort_and_combine(&mut ascending);
            let range = (ascending[0].range().0, ascending[ascending.len() - 1].range().1);
            let times = Vec::from_iter(ascending.iter().map(Reading::time));
            let pick = |part: crate::Part| Ok::<_, ()>(ascending[(part.rows)(&times)].to_vec());
            let useful = merge
                .selection()
                .decode(Bounds { generation: 0, members: crate::Members::ALONE, range }, pick)
                .unwrap();
            merge.selection().offer_all(useful);
            if !queue.is_empty() {
                merge.resume((number, queue), frontier, Pace { readings: handed[number], rate: 1.0 });
            }
        }
    }
}

#[test]
fn a_source_that_begins_after_the_last_reading_kept_is_never_opened() {
    let sources = [0..50, 100..150, 200..250].map(|seconds| seconds.map(|n| reading((n, n))).collect());
    let mut selection = Selection::new(Window::new(None, None, false), 60, usize::MAX);
    assert_eq!(merge(&mut selection, &sources, |wanted| wanted), [50, 11, 0]);
}

#[test]
fn a_source_that_begins_where_the_selection_was_stopped_is_still_read() {
    let mut selection = Selection::new(Window::new(None, None, false), 9, usize::MAX);
    selection.stop_at(reading((5, 0)).position());
    merge(&mut selection, &[vec![reading((5, 0)), reading((6, 0))]], |wanted| wanted);
    assert_eq!(selection.finish(), [reading((5, 0))]);
}

#[test]
fn a_merge_that_stops_early_ends_just_short_of_the_nearest_frontier() {
    for (descending, frontier, kept) in
        [(false, Position::first_at(time(5)), 4), (true, Position::last_at(time(5)), 6)]
    {
        let mut selection = Selection::new(Window::new(None, None, descending), 9, usize::MAX);
        selection.offer_all((4..7).map(|n| reading((n, 0))).collect());
        let mut merge = Merge::new(&mut selection);
        merge.add((), frontier);
        merge.stop_early();
        assert!(merge.next_turns().is_empty());
        assert!(Window::new(None, None, descending).after(selection.end().unwrap()).contains(frontier));
        assert_eq!(selection.finish(), [reading((kept, 0))]);
    }
}

/// A second, a series, an arrival or 0, and some fields.
type Write = (i64, u8, i64, BTreeMap<String, i64>);

fn written((second, series, arrival, fields): &Write) -> Reading {
    let series = Series::from_iter((*series > 0).then(|| ("probe", series.to_string())));
    let fields = fields.iter().map(|(name, value)| (name.as_str(), Value::Integer(*value))).collect();
    let mode = if *arrival > 0 { Mode::Replace } else { Mode::Add };
    mode.apply(vec![Reading::in_series(time(*second), series, fields)], time(*arrival)).remove(0)
}

/// What the writes come to, by the rule as the docs give it.
fn plainly(writes: &[Write]) -> Vec<Reading> {
    let mut slots = BTreeMap::<_, BTreeSet<&Write>>::new();
    writes.iter().for_each(|write| _ = slots.entry((write.0, write.1)).or_default().insert(write));
    let mut readings = Vec::new();
    for ((second, series), writes) in slots {
        if writes.iter().all(|write| write.2 == 0) {
            readings.extend(writes.into_iter().map(written));
            continue;
        }
        let values = writes
            .iter()
            .flat_map(|(.., arrival, fields)| fields.iter().map(move |(name, value)| (name, arrival, value)));
        let newest = BTreeSet::from_iter(values).into_iter().map(|(name, _, value)| (name.clone(), *value));
        readings.push(written(&(second, series, 1, newest.collect())));
    }
    readings.sort_by_key(Reading::position);
    readings
}

fn write() -> impl Strategy<Value = Write> {
    // One instant in four is crowded.
    let second = prop_oneof![0..25_i64, 0..25_i64, 0..25_i64, Just(12)];
    let arrival = prop_oneof![30 => Just(0), 1 => 1..4_i64];
    (second, 0..3_u8, arrival, prop::collection::btree_map("[a-c]", 0..9_i64, 1..3))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::with_cases(600) })]

    #[test]
    fn any_sources_fetched_in_any_sizes_page_through_what_the_writes_come_to(
        writes in prop::collection::vec(prop::collection::vec(write(), 0..30), 0..12),
        (from, to) in (0..10_i64, 5..30_i64),
        (max_count, fetch_size) in (1..40_usize, 0..5_usize),
        descending: bool,
    ) {
        let sources = Vec::from_iter(writes.iter().map(|writes| Vec::from_iter(writes.iter().map(written))));
        let (window, mut found, mut after) = (Window::new(Some(time(from)), Some(time(to)), descending), Vec::new(), None);
        let size = |wanted| if fetch_size == 0 { wanted } else { fetch_size };
        loop {
            let mut selection = Selection::new(after.map_or(window, |after| window.after(after)), max_count, usize::MAX);
            // As two tiers are, one after the other.
            let offer = |selection: &mut _| sources.chunks(6).for_each(|tier| drop(merge(selection, tier, size)));
            offer(&mut selection);
            if selection.reopen() {
                offer(&mut selection);
            }
            after = selection.end();
            let page = selection.finish();
            prop_assert!(page.len() < max_count + 5 && (after.is_none() || !page.is_empty()));
            found.extend(page);
            if after.is_none() {
                break;
            }
        }
        let mut expected = plainly(&writes.concat());
        expected.retain(|reading| window.contains(reading.position()));
        if descending {
            expected.reverse();
        }
        prop_assert_eq!(found, expected);
    }
}
