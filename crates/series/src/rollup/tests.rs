use std::collections::BTreeMap;

use expect_test::expect_file;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::Value::{self, Float, Integer};
use crate::{Aggregate, Field, Fields, Number, Point, Series, Stretch, Values};

const START: Timestamp = Timestamp::constant(-86_400, 0);

fn reading(second: i64, name: &str, value: Value) -> Reading {
    Reading::new(Timestamp::from_second(second).unwrap(), [(name, value)].into_iter().collect())
}

fn aggregate(values: &[Value]) -> Aggregate {
    let mut points = values.iter().map(|value| Point { time: START, value: Number::of(value).unwrap() });
    let mut aggregate = Aggregate::of(points.next().unwrap());
    points.for_each(|point| aggregate.add(point));
    aggregate
}

#[test]
fn sums_lose_nothing_to_rounding_overflow_or_underflow() {
    let cases: [(&[Value], _, _); 7] = [
        (&[Float(1e16), Integer(1), Float(-1e16)], Some(Float(1.0)), 1.0 / 3.0),
        (&[Float(1e16), Float(0.75), Float(-1e16)], Some(Float(0.75)), 0.25),
        (
            &[Integer(i64::MAX), Integer(i64::MAX), Integer(i64::MIN)],
            Some(Integer(i64::MAX - 1)),
            2_f64.powi(63) / 3.0,
        ),
        (&[Integer((1 << 60) + 1), Float(-(2_f64.powi(60)))], Some(Float(1.0)), 0.5),
        (&[Float(1e308), Float(1e308)], None, 1e308),
        (&[Float(1e308), Float(1e308), Float(-1e308), Float(-1e308), Float(2.5)], Some(Float(2.5)), 0.5),
        (&[Float(5e-324), Float(5e-324)], Some(Float(1e-323)), 5e-324),
    ];
    for (values, sum, mean) in cases {
        for cut in 1..values.len() {
            let mut merged = aggregate(&values[..cut]);
            merged.merge(&aggregate(&values[cut..]));
            for figures in [merged, aggregate(values)] {
                assert_eq!(
                    (figures.sum().map(Value::from), figures.mean()),
                    (sum.clone(), mean),
                    "{values:?}"
                );
            }
        }
    }
}

#[test]
fn a_deviation_survives_large_values_that_lie_close() {
    let values = [4, 7, 13, 16].map(|n| Integer(1_000_000_000_000 + n));
    let mut merged = aggregate(&values[..2]);
    merged.merge(&aggregate(&values[2..]));
    assert_eq!([merged.deviation(), aggregate(&values[..1]).deviation()], [Some(30_f64.sqrt()), None]);
}

fn tagged(second: i64, probe: &str, name: &str, value: Value) -> Reading {
    let series = Series::from_iter(Some(("probe", probe)).filter(|_| !probe.is_empty()));
    Reading::in_series(Timestamp::from_second(second).unwrap(), series, [(name, value)].into_iter().collect())
}

/// By each series' probe and field's name.
fn cells(rollup: &Rollup) -> BTreeMap<(String, String), Vec<Cell>> {
    cells_joined_if(rollup, false)
}

fn cells_joined_if(rollup: &Rollup, may_join: bool) -> BTreeMap<(String, String), Vec<Cell>> {
    let columns = rollup.series().flat_map(|(series, columns)| columns.iter().map(move |it| (series, it)));
    let cells = |(series, (name, column)): (&Series, (&Arc<str>, &Column))| {
        (
            (series.get("probe").unwrap_or_default().into(), name.to_string()),
            column.cells_joined_if(|_, _| may_join).map(Result::unwrap).collect(),
        )
    };
    columns.map(cells).collect()
}

/// The file is what stored rollups look like, so a change to it is a change of format.
#[test]
fn stored_figures_open_and_are_written_as_before() {
    let readings = [
        tagged(-1, "", "t.v", Integer(1)),
        tagged(5, "in", "t.v", Integer(2)),
        tagged(7, "in", "t.v", Float(0.5)),
        tagged(8, "in", "t.v", Value::Boolean(true)),
        tagged(9, "in", "t.v", Value::Boolean(false)),
        tagged(9, "in", "t.door", Value::Text("shut".into())),
        tagged(900, "in", "t.v", Value::Boolean(true)),
    ];
    let block = Vec::from_iter((2..6).map(|quarter| tagged(quarter * 900, "", "t.v", Integer(quarter))));
    let mut dotted = Field::new("a.b.v".into(), Integer(1));
    dotted.set_measurement("a.b");
    let dotted = [Reading::new(Timestamp::from_second(9_000).unwrap(), Values::new(vec![dotted]))];
    let rollup =
        [&readings[..], &block, &dotted].into_iter().try_fold(Rollup::default(), Rollup::with).unwrap();
    let golden = expect_file!["../../golden/rollup.txt"];
    golden.assert_eq(&String::from_iter(
        [rollup.totals_to_bytes().unwrap(), rollup.to_bytes().unwrap()].map(|it| hex::encode(it) + "\n"),
    ));
    let stored = Vec::from_iter(golden.data().lines().map(|line| hex::decode(line).unwrap()));
    assert_eq!(
        cells(&Rollup::from_totals(&stored[0], START, &Fields::ALL).unwrap()),
        cells(&rollup.totals().unwrap())
    );
    assert_eq!(cells(&Rollup::from_bytes(&stored[1], &Fields::ALL).unwrap()), cells(&rollup));
}

#[test]
fn release_two_s_figures_open_unless_a_field_has_a_dot() {
    let [totals, rollup] = [0, 1].map(|line| {
        hex::decode(include_str!("../../golden/rollup-1.txt").lines().nth(line).unwrap()).unwrap()
    });
    let readings =
        [reading(-1, "a", Integer(-7)), reading(0, "a", Float(2.5)), reading(1, "é", Float(1e300))];
    let opened = [
        Rollup::from_totals(&totals, START, &Fields::ALL).unwrap(),
        Rollup::from_bytes(&rollup, &Fields::ALL).unwrap(),
    ];
    assert!(opened.iter().all(Rollup::is_of_format_1));
    for rollup in opened.into_iter().chain(Rollup::default().with(&readings)) {
        assert_eq!(rollup.totals_in_format_1().as_ref(), Ok(&totals));
    }
    let body = zstd::decode_all(&rollup[1..])
        .unwrap()
        .into_iter()
        .map(|byte| if byte == b'a' { b'.' } else { byte });
    let dotted = [&rollup[..1], &zstd::bulk::compress(&Vec::from_iter(body), 0).unwrap()].concat();
    assert_eq!(Rollup::from_bytes(&dotted, &Fields::ALL).err(), Some(UnusableFigures::Mixed));
}

#[test]
fn a_day_with_too_many_series_has_no_rollup() {
    let day = |count: i64| Vec::from_iter((0..count).map(|n| tagged(n, &n.to_string(), "v", Integer(n))));
    assert_eq!([10_000, 20_000].map(|count| Rollup::default().with(&day(count)).is_some()), [true, false]);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn a_rollup_stored_midway_equals_a_plain_computation(
        // Eighths add up exactly, so the sums can be compared too.
        points in prop::collection::btree_map((-20..140_i64, "[xy]?"), ("[abc]", -99..99_i32), 1..200),
        (cut, tags_from) in (any::<Index>(), -30..50_i64),
    ) {
        let value = |name: &str, n: i32| if name == "c" && n > 0 { Value::Boolean(n % 2 == 0) } else { Float(f64::from(n) / 8.0) };
        let points = points.iter().filter(|((step, probe), _)| probe.is_empty() || *step >= tags_from);
        let mut readings = Vec::from_iter(points.map(|((step, probe), (name, n))| tagged(step * 100, probe, name, value(name, *n))));
        crate::sort_and_combine(&mut readings);
        let (before, after) = readings.split_at(cut.index(readings.len() + 1));
        let stored = Rollup::default().with(before).unwrap().to_bytes().unwrap();
        let rollup = Rollup::from_bytes(&stored, &Fields::ALL).unwrap().with(after).unwrap();

        let mut plain = BTreeMap::<_, Vec<(Timestamp, f64)>>::new();
        for (reading, (name, value)) in readings.iter().map(|it| (it, it.fields().iter().next().unwrap())) {
            let key = (reading.series().get("probe").unwrap_or_default().to_owned(), name.to_owned());
            plain.entry(key).or_default().push((reading.time(), Number::of(value).unwrap().as_float()));
        }
        let totals = Rollup::from_totals(&rollup.totals_to_bytes().unwrap(), START, &Fields::ALL).unwrap();
        let stored = Rollup::from_bytes(&rollup.to_bytes().unwrap(), &Fields::ALL).unwrap();
        for (cells, length) in [(cells(&stored), Rollup::QUARTER), (cells_joined_if(&stored, true), Duration::from_secs(10_800)), (cells(&totals), Duration::MAX)] {
            prop_assert!(cells.keys().eq(plain.keys()));
            for (cells, mut points) in cells.into_values().zip(plain.values().map(|points| &points[..])) {
                for cell in cells {
                    let stretch = match cell {
                        Cell::One(time, value) => Stretch::of(Point { time, value: Number::of(&value).unwrap() }),
                        Cell::Several { stretch, .. } => *stretch,
                    };
                    let (all, own) = (&stretch.aggregate, points.split_off(..stretch.aggregate.count() as usize).unwrap());
                    let (first, last, values) = (own[0], own[own.len() - 1], own.iter().map(|it| it.1));
                    prop_assert!(length == Duration::MAX || bucket_of(first.0, length) == bucket_of(last.0, length));
                    prop_assert_eq!([all.first, all.last].map(|it| (it.time, it.value.as_float())), [first, last]);
                    let steps = || own.iter().zip(&own[1..]);
                    let increase = steps().map(|(a, b)| if b.1 < a.1 && b.1 < 0.9 * a.1 { b.1 } else { b.1 - a.1 }).sum();
                    let expected = [values.clone().fold(99.0, f64::min), values.clone().fold(-99.0, f64::max), values.sum(), increase];
                    prop_assert_eq!([all.min.value, all.max.value, all.sum().unwrap(), stretch.increase().value().unwrap()].map(Number::as_float), expected);
                    let area: f64 = steps().map(|(a, b)| a.1 * b.0.duration_since(a.0).as_secs_f64()).sum();
                    let mean = (own.len() > 1).then(|| area / last.0.duration_since(first.0).as_secs_f64());
                    prop_assert_eq!(stretch.time_mean(None, first.0..last.0, Timestamp::MAX), mean);
                }
                prop_assert_eq!(points, []);
            }
        }
    }
}
