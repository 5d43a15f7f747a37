use expect_test::expect_file;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::Value::{self, Float, Integer};

fn reading(second: i64, name: &str, value: Value) -> Reading {
    Reading::new(Timestamp::from_second(second).unwrap(), [(name, value)].into_iter().collect())
}

fn aggregate(values: &[Value]) -> Aggregate {
    let mut aggregate = Aggregate::of(&values[0]).unwrap();
    values[1..].iter().for_each(|value| aggregate.add(value));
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

/// The file is what stored rollups look like, so a change to it is a change of format.
#[test]
fn stored_figures_open_and_are_written_as_before() {
    let mut rollup = Rollup::default();
    rollup.add(&[reading(-1, "a", Integer(-7)), reading(0, "a", Float(2.5)), reading(1, "é", Float(1e300))]);
    let lines = [rollup.totals().to_bytes(), rollup.to_bytes()].map(|bytes| hex::encode(bytes) + "\n");
    let golden = expect_file!["../../golden/rollup.txt"];
    golden.assert_eq(&lines.concat());
    let stored = Vec::from_iter(golden.data().lines().map(|line| hex::decode(line).unwrap()));
    assert_eq!(Figures::from_bytes(&stored[0]), Ok(rollup.totals()));
    assert_eq!(Rollup::from_bytes(&stored[1]), Ok(rollup));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn a_rollup_stored_midway_equals_a_plain_computation(
        // Eighths add up exactly, so the sums can be compared too.
        points in prop::collection::btree_map(-2_000..4_000_i64, ("[abc]", -99..99_i32), 1..60),
        cut: Index,
    ) {
        let value = |name: &str, n: i32| if name == "c" { Value::Boolean(true) } else { Float(f64::from(n) / 8.0) };
        let readings = Vec::from_iter(points.iter().map(|(second, (name, n))| reading(*second, name, value(name, *n))));
        let (before, after) = readings.split_at(cut.index(readings.len()));
        let mut rollup = Rollup::default();
        rollup.add(before);
        let mut rollup = Rollup::from_bytes(&rollup.to_bytes()).unwrap();
        rollup.add(after);

        let mut plain = BTreeMap::<_, Vec<f64>>::new();
        for (second, (name, n)) in points.iter().filter(|(_, (name, _))| name != "c") {
            for start in [Some(second.div_euclid(900) * 900), None] {
                plain.entry((start, name.clone())).or_default().push(f64::from(*n) / 8.0);
            }
        }
        let expected = plain.into_iter().map(|(key, all)| {
            let [min, max] = [f64::min, f64::max].map(|pick| all.iter().copied().reduce(pick).unwrap());
            (key, all.len() as u64, [all.iter().sum(), min, max, all[0], all[all.len() - 1]])
        });
        let quarters = rollup.clone().into_quarters().map(|(start, figures)| (Some(start.as_second()), figures));
        let totals = Figures::from_bytes(&rollup.totals().to_bytes()).unwrap();
        let found = [(None, totals)].into_iter().chain(quarters).flat_map(|(start, figures)| {
            figures.into_fields().into_iter().map(move |(name, it)| {
                let sum = it.sum();
                let numbers = [sum.as_ref().unwrap(), it.min(), it.max(), it.first(), it.last()];
                ((start, name), it.count(), numbers.map(|value| value.as_number().unwrap()))
            })
        });
        prop_assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    }
}
