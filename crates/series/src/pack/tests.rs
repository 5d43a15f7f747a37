use expect_test::expect_file;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::{Field, Mode, Series, Stamp, Value, Values, Window, sort_and_combine};

/// 2026-01-01T23:00:00Z.
const START: Timestamp = Timestamp::constant(1_767_308_400, 0);

fn reading(nanos: i64, fields: impl IntoIterator<Item = (impl Into<Box<str>>, Value)>) -> Reading {
    Reading::new(START + SignedDuration::from_nanos(nanos), fields.into_iter().collect())
}

fn reopened(pack: &Pack) -> Pack {
    Pack::open(pack.first, pack.hash, pack.bytes.clone()).unwrap()
}

/// A lone reading, a plain pack with every kind of column, a compressed one, one that replaces in two series, and
/// one of three members.
fn samples() -> [Vec<Reading>; 5] {
    let every_kind = vec![
        reading(0, [("a", Value::Float(-21.25)), ("b", Value::Boolean(true))]),
        reading(1_000, [("a", Value::Float(0.1 + 0.2))]),
        reading(3_000, [("a", Value::Integer(i64::MIN)), ("b", Value::Text("온".into()))]),
    ];
    let steady =
        |n: i64| reading(n * 1_000_000_000, [("celsius", Value::Float((200 + n % 7) as f64 / 10.0))]);
    let probe = |n: i64| {
        let mut field = Field::new("a.b.celsius".into(), Value::Integer(n + n % 2 * 500));
        field.set_measurement("a.b");
        let series = [("probe", ["in", "out"][n as usize % 2])].into_iter().collect();
        Reading::in_series(START + SignedDuration::from_secs(n / 2), series, Values::new(vec![field]))
    };
    let probes = Mode::Replace.apply((0..4).map(probe).collect(), START);
    let shared = Mode::Replace.apply(
        [1, 2, 2, 63].into_iter().zip(0..).map(|(member, n)| probe(n).of_member(member)).collect(),
        START,
    );
    [
        vec![reading(7, [("v", Value::Integer(300))])],
        every_kind,
        (0..100).map(steady).collect(),
        probes,
        shared,
    ]
}

fn stamps(readings: &[Reading]) -> Vec<Stamp> {
    readings.iter().flat_map(|it| it.fields().as_slice()).map(|field| field.stamp).collect()
}

/// Stored packs must open in every later release. Add lines to this file, and never change one.
const STORED: &str = include_str!("../../golden/packs.txt");

#[test]
fn stored_packs_still_open() {
    assert_eq!(STORED.lines().count(), samples().len());
    for (line, readings) in STORED.lines().zip(samples()) {
        let [first, hash, bytes] = Vec::from_iter(line.split(' '))[..] else { panic!("{line}") };
        let hash = u64::from_str_radix(hash, 16).unwrap();
        let pack = Pack::open(first.parse().unwrap(), hash, hex::decode(bytes).unwrap()).unwrap();
        let read = pack.readings().unwrap();
        assert_eq!((stamps(&read), read), (stamps(&readings), readings));
    }
}

#[test]
fn packs_are_written_as_the_snapshot_shows() {
    let packs = samples().into_iter().flat_map(Pack::all);
    let lines = packs.map(|pack| format!("{} {:016x} {}\n", pack.first, pack.hash, hex::encode(&pack.bytes)));
    expect_file!["../../golden/snapshot.txt"].assert_eq(&String::from_iter(lines));
}

#[test]
fn classes_reach_four_times_as_far_each() {
    let class = |nanos| {
        let ends = [0, nanos].map(|at| reading(at - 82_800_000_000_000, [("v", Value::Integer(at.max(1)))]));
        Pack::all([&ends[..], &[reading(-82_800_000_000_000, [("w", Value::Integer(0))])]].concat())[0]
            .class()
            .number()
    };
    let reaches = [0, 1 << 24, (1 << 24) + 1, 1 << 26, 99_000_000_000, 86_399_999_999_999];
    assert_eq!(reaches.map(class), [1, 1, 2, 2, 8, 13]);
}

#[test]
fn a_stale_reading_does_not_stretch_a_dense_pack() {
    let counts = |millis: &[i64]| {
        let readings = millis.iter().map(|at| reading(at * 1_000_000, [("v", Value::Integer(1))]));
        Vec::from_iter(Pack::all(readings.collect()).iter().map(Pack::count))
    };
    let dense = Vec::from_iter(0..100);
    assert_eq!(counts(&[&[-7_200_000, -3_600_000], &dense[..], &[3_000_000]].concat()), [2, 100, 1]);
    assert_eq!(counts(&[&[-60_000], &dense[..]].concat()), [101]);
}

#[test]
fn very_wide_or_long_readings_are_cut_to_what_a_decoder_takes() {
    let wide = |n: i64| reading(n, (0..1_500).map(|field| (format!("{field:x}"), Value::Boolean(true))));
    let long = |n: i64| reading(n, [("text", Value::Text("x".repeat(16_000)))]);
    let long_names = |n: i64| reading(n, [(format!("{n:016000}"), Value::Boolean(true))]);
    for readings in [wide, long, long_names].map(|make| Vec::from_iter((0..40).map(make))) {
        let read =
            Pack::all(readings.clone()).into_iter().flat_map(|pack| reopened(&pack).readings().unwrap());
        assert_eq!(Vec::from_iter(read), readings);
    }
}

#[test]
fn a_resend_has_the_same_key_and_no_other_write_does() {
    let key = |mode: Mode, seconds| {
        let readings = vec![reading(0, [("m.v", Value::Integer(1)), ("room", Value::Text("a".into()))])];
        let pack = Pack::all(mode.apply(readings, START + SignedDuration::from_secs(seconds))).remove(0);
        (pack.hash, pack.bytes)
    };
    let (first, again, added) = (key(Mode::Replace, 0), key(Mode::Replace, 1), key(Mode::Add, 0));
    assert!(first.0 == again.0 && first.1 != again.1 && first.0 != added.0);
}

#[test]
fn lines_that_add_up_to_a_very_large_reading_are_stored_in_pieces() {
    let lines = (0..40_000).map(|n| reading(0, [(format!("m.{n}"), Value::Integer(n))]));
    let whole = Mode::Replace.apply(lines.collect(), START);
    let mut read =
        Vec::from_iter(Pack::all(whole.clone()).iter().flat_map(|pack| reopened(pack).readings().unwrap()));
    sort_and_combine(&mut read);
    assert!(read == whole && read[0].fields().iter().len() == 40_000);
}

#[test]
fn a_small_pack_cannot_make_a_decoder_allocate_much() {
    let forged = |count: &[u8], body: &[u8]| {
        let bytes = [&[COMPRESSED], count, &[0], &zstd::bulk::compress(body, 1).unwrap()].concat();
        assert!(bytes.len() < 1_000);
        Pack::open(START, hash_of(START, &bytes, false), bytes)
            .and_then(|pack| pack.readings())
            .unwrap_err()
            .0
    };
    assert_eq!(forged(&[2], &vec![0; 20 << 20]), "its size is out of range");
    assert_eq!(forged(&[0xff, 0xff, 0xff, 0x7f], &[]), "its count is out of range");
    // 1,024 readings of one instant, and then 200 full columns.
    let columns = (0..200).flat_map(|_| [vec![1, b'a', 0], vec![0; 1_024]].concat());
    let body = Vec::from_iter(std::iter::repeat_n(0, 1_024).chain(columns));
    assert_eq!(forged(&[0x80, 0x08], &body), "its columns are empty, too long or out of order");
}

fn value() -> impl Strategy<Value = Value> {
    prop_oneof![
        (-99_999..99_999, 0..12)
            .prop_map(|(digits, decimals)| Value::Float(f64::from(digits) / 10_f64.powi(decimals))),
        (prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL).prop_map(Value::Float),
        (any::<i64>(), 0..64).prop_map(|(integer, shift)| Value::Integer(integer >> shift)),
        prop::sample::select(&[i64::MIN, i64::MAX, 1 << 53, (1 << 53) + 1][..]).prop_map(Value::Integer),
        ".{0,4}|[a-z]{900}".prop_map(Value::Text),
        any::<bool>().prop_map(Value::Boolean),
    ]
}

/// On both sides of midnight, with copies and shared instants.
fn readings() -> impl Strategy<Value = Vec<Reading>> {
    let nanos = (0..40_i64, 0..13_u32).prop_map(|(steps, exponent)| steps * 10_i64.pow(exponent));
    let (fields, tags) = (
        prop::collection::btree_map(r"[a-d]?|a\.[ab]\.c", value(), 1..4),
        prop::collection::btree_map("[x-y]", "[é]?", 0..2),
    );
    let all = prop::collection::vec((nanos, fields, prop::option::of(tags), 1..3_usize, 1..4_u8), 1..120);
    (all, 0..3, 0..2_u8).prop_map(|(all, kind, is_shared)| {
        let mut readings = Vec::new();
        for (nanos, fields, tags, copies, member) in all {
            let by_shape = reading(nanos, fields.clone());
            let mut fields =
                Vec::from_iter(fields.into_iter().map(|(name, value)| Field::new(name.into(), value)));
            fields.iter_mut().for_each(|field| field.set_measurement("a.b"));
            let stated =
                |tags| Reading::in_series(by_shape.time(), Series::from_iter(tags), Values::new(fields));
            readings.extend(vec![
                tags.filter(|_| kind > 0)
                    .map(stated)
                    .unwrap_or(by_shape)
                    .of_member(member * is_shared);
                copies
            ]);
        }
        if kind == 2 { Mode::Replace.apply(readings, START) } else { readings }
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::with_cases(100) })]

    #[test]
    fn any_readings_come_back_equal_from_packs_within_their_bounds(mut readings in readings(), ends: [Index; 2]) {
        let packs = Pack::all(readings.clone());
        prop_assert_eq!(&packs, &Pack::all(readings.iter().rev().cloned().collect()));
        let mut read = Vec::new();
        for pack in &packs {
            prop_assert_eq!(&reopened(pack), pack);
            prop_assert!(pack.bytes.len() <= 7_900);
            // A reader in either direction finds it by its class.
            prop_assert!(pack.class().look_back(pack.last) <= pack.first);
            let descending = Window::new(None, None, true);
            prop_assert!(pack.class().frontier_after(pack.range().0, descending) >= pack.range().1);

            let (all, [a, b]) = (pack.readings().unwrap(), ends.map(|end| end.index(pack.count + 1)));
            prop_assert_eq!(pack.pick(Part { rows: &|_| a.min(b)..a.max(b), ..Part::WHOLE }).unwrap(), &all[a.min(b)..a.max(b)]);
            prop_assert_eq!(pack.members(), all.iter().map(Reading::member).collect());
            let own = Vec::from_iter(all.iter().filter(|it| it.member() == 2).cloned());
            prop_assert_eq!(pack.pick(Part { members: Members::only(2), rows: &|times| times.len() / 2..times.len(), ..Part::WHOLE }).unwrap(), &own[own.len() / 2..]);
            let some = crate::Fields::from_iter(ends[0].get(&all).fields().iter().map(|(name, _)| name).step_by(2));
            let narrowed = all.iter().map(|it| if it.replaces() { some.narrow(it) } else { it.clone() });
            prop_assert_eq!(pack.pick(Part { fields: &some, ..Part::WHOLE }).unwrap(), Vec::from_iter(narrowed));
            read.extend(all);
        }
        sort_and_combine(&mut readings);
        prop_assert_eq!((stamps(&read), read), (stamps(&readings), readings));
    }

    #[test]
    fn damage_is_an_error_or_changes_no_reading(
        readings in readings(),
        damage in prop::collection::vec((any::<Index>(), 1..=255_u8, any::<bool>()), 20),
    ) {
        let lone = Pack::all(readings[..1].into());
        for (pack, (at, bits, cut)) in lone.iter().chain(&Pack::all(readings)).cycle().zip(damage) {
            let (mut bytes, at) = (pack.bytes.clone(), at.index(pack.bytes.len()));
            if cut { bytes.truncate(at) } else { bytes[at] ^= bits }
            let read = |hash| Pack::open(pack.first, hash, bytes.clone()).and_then(|pack| pack.readings());
            prop_assert!(read(pack.hash).is_err() || read(pack.hash) == pack.readings());
            // Even with a hash that fits the damage, it must not panic.
            let hash = hash_of(pack.first, &bytes, false);
            drop(read(hash));
            if let Some((rest, stated)) = bytes.split_last_chunk_mut() {
                *stated = checksum(pack.first, hash, rest);
            }
            drop(Pack::open(pack.first, hash, bytes).and_then(|pack| pack.readings()));
        }
    }
}
