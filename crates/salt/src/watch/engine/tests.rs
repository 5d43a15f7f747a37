//! The engine with its default rules, on a modelled topic in virtual time.

use super::*;
use crate::watch::collector::Partition;

const STEP: u64 = 10;
const CAPACITY: f64 = 1_000.0;

struct Topic {
    partitions: usize,
    /// The records a second of the key `hot`, by the second. It lives on partition 0.
    hot: fn(u64) -> f64,
    stalled: bool,
    restart_every: u64,
    alerted: BTreeSet<usize>,
    rules: Rules,
}

fn burst(partitions: usize) -> Topic {
    let hot = |second| if (100..700).contains(&second) { 2_000.0 } else { 50.0 };
    Topic {
        partitions,
        hot,
        stalled: false,
        restart_every: u64::MAX,
        alerted: BTreeSet::new(),
        rules: Rules::default(),
    }
}

/// The second of each change, and whether it turned salting on.
fn run(topic: &Topic) -> Vec<(u64, bool)> {
    let (mut engine, mut flags, mut log) = (Engine::new(topic.rules.clone()), BTreeMap::new(), Vec::new());
    let mut lags = vec![0.0_f64; topic.partitions];
    for second in (0..3_600).step_by(STEP as usize) {
        let mut measured = Measurement { elapsed: Duration::from_secs(STEP), partitions: Vec::new() };
        for (number, lag) in lags.iter_mut().enumerate() {
            let part = if flags.is_empty() { f64::from(number == 0) } else { 1.0 / topic.partitions as f64 };
            let (hot, capacity) =
                ((topic.hot)(second) * part, if topic.stalled && number == 0 { 0.0 } else { CAPACITY });
            let incoming = 100.0 + hot;
            let consumed = capacity.min(incoming + *lag / STEP as f64);
            *lag += (incoming - consumed) * STEP as f64;
            let shares = [("hot".into(), hot / incoming), (format!("cold{number}"), 40.0 / incoming)].into();
            measured.partitions.push(Partition { lag: Some(*lag as u64), incoming, consumed, shares });
        }
        if second > 0 && second % topic.restart_every == 0 {
            (engine, measured.elapsed) = (Engine::new(topic.rules.clone()), Duration::ZERO);
        }
        engine.observe(&measured);
        for change in engine.decide(&measured, &flags, &topic.alerted, Duration::from_secs(second)) {
            assert_eq!(change.key, "hot");
            log.push((second, change.is_on()));
            flags = change.flag.map(|flag| (change.key, flag)).into_iter().collect();
        }
    }
    log
}

#[test]
fn a_burst_is_salted_after_a_minute_and_released_once_the_key_is_calm() {
    for partitions in [3, 12] {
        let [(on, true), (off, false)] = run(&burst(partitions))[..] else {
            panic!("{:?}", run(&burst(partitions)))
        };
        assert!((160..=180).contains(&on) && (760..=820).contains(&off), "{on} {off}");
    }
}

#[test]
fn a_short_burst_is_left_alone_and_a_longer_one_is_held() {
    assert_eq!(run(&Topic { hot: |second| if second < 20 { 2_000.0 } else { 50.0 }, ..burst(12) }), []);
    let log = run(&Topic { hot: |second| if second < 80 { 2_000.0 } else { 50.0 }, ..burst(12) });
    assert_eq!(log, [(60, true), (360, false)]);
}

#[test]
fn restarts_do_not_make_it_flap() {
    assert_eq!(run(&Topic { restart_every: 200, ..burst(12) }).len(), 2);
}

#[test]
fn a_stalled_consumer_with_no_heavy_key_salts_nothing_even_on_an_alert() {
    assert_eq!(run(&Topic { hot: |_| 50.0, stalled: true, alerted: [0].into(), ..burst(12) }), []);
}

#[test]
fn a_key_whose_order_matters_is_never_salted() {
    assert_eq!(
        run(&Topic { rules: Rules { never: NeverSalt(vec!["h*".into()]), ..Rules::default() }, ..burst(12) }),
        []
    );
}

#[test]
fn with_alerts_only_it_waits_for_one() {
    let topic = Topic { rules: Rules { alerts_only: true, ..Rules::default() }, ..burst(12) };
    assert_eq!(run(&topic), []);
    assert_eq!(run(&Topic { alerted: [0].into(), ..topic }).len(), 2);
}
