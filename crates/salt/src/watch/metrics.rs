//! A watcher's status in Prometheus's text format.

use super::Status;
use crate::prometheus::Metrics;

pub(super) fn render(status: &Status) -> String {
    let lags = status.lags.iter().enumerate().filter_map(|(number, lag)| Some((number, (*lag)? as f64)));
    let incoming = status.incoming.iter().copied().enumerate();
    let keys = status.salted.iter().map(|(key, rate)| (key, *rate));
    let changes = [("on", status.turned_on as f64), ("off", status.turned_off as f64)];
    let lag_help = "Records not yet consumed. Absent without a commit or a leader.";
    let failed_rounds = status.failed_rounds as f64;
    let measured_at = status.measured_at.as_secs_f64();
    Metrics::new(&status.topic, &status.group)
        .by("partition", "partition_lag", lag_help, lags)
        .by("partition", "partition_incoming_rate", "Records a second.", incoming)
        .by("key", "key_rate", "A salted key's records a second, over all partitions.", keys)
        .single("salted_keys", "Keys that are salted now.", status.salted.len() as f64)
        .by("to", "changes_total", "Changes that this watcher made.", changes)
        .single("leader", "1 if this watcher is the one that decides.", status.is_leader.into())
        .single("failed_rounds_total", "Rounds that could not use Kafka or Redis.", failed_rounds)
        .single("measured_timestamp_seconds", "When Kafka was last measured.", measured_at)
        .finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_stays_text_and_an_unknown_lag_is_absent() {
        let text = render(&Status {
            lags: vec![None, Some(7)],
            salted: [("a\"}\n\\".into(), 2.0)].into(),
            ..Status::default()
        });
        assert!(
            text.contains(r#"key="a\"}\n\\"} 2"#)
                && text.contains(r#"partition="1"} 7"#)
                && !text.contains(r#"partition="0""#),
            "{text}"
        );
    }
}
