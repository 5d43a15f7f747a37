//! What holds for any counter, any count and any time.

use std::time::Duration;

use evenkeel_skew::{Decision, Heat, Meter, Policy, Width};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const NOW: Duration = Duration::from_secs(100_000);

prop_compose! {
    fn width()(count in 1..=80_u16, age in 0..600_000_u64) -> Width {
        Width { count, changed_at: NOW - Duration::from_millis(age) }
    }
}

prop_compose! {
    fn heat()(count in 1..=80_u16, magnitude in 0..24_u32, units: u64, samples in 0..500_u64, span in 0..10_000_u64) -> Heat {
        let first_at = NOW - Duration::from_millis(span);
        Heat { window: Policy::default().window_of(first_at), count, units: units % (1 << magnitude), samples, first_at, last_at: NOW }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 5_000, ..Config::default() })]

    #[test]
    fn a_writer_only_raises_within_the_cap_and_once_a_second(width in width(), heat in heat()) {
        let policy = Policy::default();
        for decision in [policy.on_sample(width, &heat, NOW), policy.on_throttle(width, &heat, NOW)].into_iter().flatten() {
            prop_assert!(decision.count > width.count || (decision.capped && decision.count == width.count));
            prop_assert!(decision.count <= policy.cap().max(width.count));
            prop_assert!(NOW - width.changed_at >= Duration::from_secs(1));
            prop_assert!(decision.rate >= 700.0 * f64::from(width.count));
        }
    }

    #[test]
    fn a_throttle_raises_whenever_the_rate_alone_would_and_no_less(width in width(), heat in heat()) {
        let policy = Policy::default();
        let count = |decision: Option<Decision>| decision.map(|decision| decision.count);
        prop_assert!(count(policy.on_throttle(width, &heat, NOW)) >= count(policy.on_sample(width, &heat, NOW)));
    }

    #[test]
    fn a_review_waits_out_the_hold_and_is_not_undone_by_what_it_saw(width in width(), history in prop::collection::vec(heat(), 0..4)) {
        let policy = Policy::default();
        if let Some(decision) = policy.on_review(width, &history, NOW) {
            prop_assert!((1..width.count).contains(&decision.count));
            prop_assert!(NOW - width.changed_at >= policy.hold());
            let lowered = Width { count: decision.count, changed_at: Duration::ZERO };
            prop_assert!(history.iter().all(|heat| policy.on_sample(lowered, heat, NOW).is_none()));
        }
    }

    #[test]
    fn samples_add_up_to_the_load(count in 1..=64_u16, units in 1..3_000_u64) {
        let (policy, mut meter, rolls) = (Policy::default(), Meter::default(), 200_u32);
        let sampled: u64 = (0..rolls)
            .filter_map(|n| meter.wrote(&policy, count, units, (f64::from(n) + 0.5) / f64::from(rolls), Duration::from_secs(n.into())))
            .map(|sample| sample.units)
            .sum();
        prop_assert!(sampled.abs_diff(units * u64::from(rolls)) <= 67 * u64::from(count));
    }
}
