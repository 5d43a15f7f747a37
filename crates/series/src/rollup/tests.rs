use std::collections::BTreeMap;

use expect_test::expect_file;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::Value::{self, Float, Integer};
use crate::{Aggregate, Series};

const START: Timestamp = Timestamp::constant(-86_400, 0);

fn reading(second: i64, name: &str, value: Value) -> Reading {
    Reading::new(Timestamp::from_second(second).unwrap(), [(name, value)].into_iter().collect())
}

fn aggregate(values: &[Value]) -> Aggregate {
    let mut aggregate = Aggregate::of(START, &values[0]).unwrap();
    values[1..].iter().for_each(|value| aggregate.add(START, value));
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
                assert_eq!((figures.sum(), figures.mean()), (sum.clone(), mean), "{values:?}");
            }
        }
    }
}

fn tagged(second: i64, probe: &str, name: &str, value: Value) -> Reading {
    let series = Series::from_iter(Some(("probe", probe)).filter(|_| !probe.is_empty()));
    Reading::in_series(Timestamp::from_second(second).unwrap(), series, [(name, value)].into_iter().collect())
}

/// Each series' tags and field's name, with its count, sum, minimum, maximum, first and last value.
fn plainly(totals: &Totals) -> BTreeMap<(String, String), [f64; 6]> {
    let fields = totals.iter().flat_map(|(series, figures)| figures.iter().map(move |field| (series, field)));
    let plain = |(series, (name, it)): (&Series, (&str, &Aggregate))| {
        let (count, sum) = (Integer(it.count() as i64), it.sum().unwrap());
        let numbers =
            [&count, &sum, it.min(), it.max(), it.first(), it.last()].map(|it| it.as_number().unwrap());
        ((series.get("probe").unwrap_or_default().into(), name.into()), numbers)
    };
    fields.map(plain).collect()
}

/// The file is what stored rollups look like, so a change to it is a change of format.
#[test]
fn stored_figures_open_and_are_written_as_before() {
    let plain = [reading(-1, "a", Integer(-7)), reading(0, "a", Float(2.5)), reading(1, "é", Float(1e300))];
    let by_series = [
        tagged(-1, "", "t.v", Integer(1)),
        tagged(5, "in", "t.v", Integer(2)),
        tagged(7, "in", "t.v", Float(0.5)),
    ];
    let rollups = [plain, by_series].map(|readings| Rollup::default().with(&readings).unwrap());
    let bytes = rollups.iter().flat_map(|rollup| [rollup.totals().to_bytes(START), rollup.to_bytes()]);
    let golden = expect_file!["../../golden/rollup.txt"];
    golden.assert_eq(&String::from_iter(bytes.map(|bytes| hex::encode(bytes) + "\n")));
    let stored = Vec::from_iter(golden.data().lines().map(|line| hex::decode(line).unwrap()));
    for (stored, rollup) in stored.chunks(2).zip(&rollups) {
        assert_eq!(plainly(&Totals::from_bytes(&stored[0], START).unwrap()), plainly(&rollup.totals()));
        assert_eq!(plainly(&Rollup::from_bytes(&stored[1]).unwrap().totals()), plainly(&rollup.totals()));
    }
    assert_eq!(Rollup::from_bytes(&stored[3]).as_ref(), Ok(&rollups[1]));
}

#[test]
fn release_two_s_rollup_is_not_used_if_a_field_has_a_dot() {
    let bytes = Rollup::default().with(&[reading(0, "t_v", Integer(1))]).unwrap().to_bytes();
    let body = Vec::from_iter(
        zstd::decode_all(&bytes[1..]).unwrap().iter().map(|byte| if *byte == b'_' { b'.' } else { *byte }),
    );
    let dotted = [&bytes[..1], &zstd::bulk::compress(&body, 0).unwrap()].concat();
    assert_eq!(
        (Rollup::from_bytes(&bytes).is_ok(), Rollup::from_bytes(&dotted)),
        (true, Err(UnusableFigures::Mixed))
    );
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
        points in prop::collection::btree_map((-20..40_i64, "[xy]?"), ("[abc]", -99..99_i32), 1..60),
        (cut, tags_from) in (any::<Index>(), -30..50_i64),
    ) {
        let value = |name: &str, n: i32| if name == "c" { Value::Boolean(true) } else { Float(f64::from(n) / 8.0) };
        let points = points.iter().filter(|((step, probe), _)| probe.is_empty() || *step >= tags_from);
        let mut readings = Vec::from_iter(points.map(|((step, probe), (name, n))| tagged(step * 100, probe, name, value(name, *n))));
        crate::sort_and_combine(&mut readings);
        let (before, after) = readings.split_at(cut.index(readings.len() + 1));
        let stored = Rollup::default().with(before).unwrap().to_bytes();
        let rollup = Rollup::from_bytes(&stored).unwrap().with(after).unwrap();

        let expected = |readings: &[Reading], keeps_apart: bool| {
            let mut plain = BTreeMap::<_, Vec<f64>>::new();
            for (reading, (name, value)) in readings.iter().map(|it| (it, it.fields().iter().next().unwrap())) {
                let probe = reading.series().get("probe").filter(|_| keeps_apart).unwrap_or_default();
                value.as_number().into_iter().for_each(|it| plain.entry((probe.into(), name.into())).or_default().push(it));
            }
            BTreeMap::from_iter(plain.into_iter().map(|(key, all)| {
                let [min, max] = [f64::min, f64::max].map(|pick| all.iter().copied().reduce(pick).unwrap());
                (key, [all.len() as f64, all.iter().sum(), min, max, all[0], all[all.len() - 1]])
            }))
        };
        let (day, none) = (Totals::from_bytes(&rollup.totals().to_bytes(START), START).unwrap(), Series::default());
        let quarters = rollup.into_quarters().into_iter().map(|(start, totals)| (start..start + Rollup::QUARTER, totals));
        for (period, totals) in quarters.chain([(START..Timestamp::MAX, day)]) {
            let within = Vec::from_iter(readings.iter().filter(|it| period.contains(&it.time())).cloned());
            prop_assert_eq!(plainly(&totals), expected(&within, true));
            prop_assert_eq!(plainly(&totals.iter().map(|(_, figures)| (&none, figures)).collect()), expected(&within, false));
        }
    }
}
