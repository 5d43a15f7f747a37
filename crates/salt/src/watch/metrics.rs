//! A watcher's status in Prometheus's text format.

use super::Status;

pub(super) fn render(status: &Status) -> String {
    let common = format!("{},{}", label("topic", &status.topic), label("group", &status.group));
    let family = |name: &str, help: &str, samples: Vec<(String, f64)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let sample = |(own, value): (String, f64)| {
            format!(
                "evenkeel_salt_{name}{{{common}{}{own}}} {value}\n",
                if own.is_empty() { "" } else { "," }
            )
        };
        let samples: String = samples.into_iter().map(sample).collect();
        format!("# HELP evenkeel_salt_{name} {help}\n# TYPE evenkeel_salt_{name} {kind}\n{samples}")
    };
    let partition = |number: usize| label("partition", &number.to_string());
    let single = |value| vec![(String::new(), value)];
    let lags =
        status.lags.iter().enumerate().filter_map(|(number, lag)| Some((partition(number), (*lag)? as f64)));
    let incoming = status.incoming.iter().enumerate().map(|(number, rate)| (partition(number), *rate));
    let keys = status.salted.iter().map(|(key, rate)| (label("key", key), *rate));
    let changes = [("on", status.turned_on), ("off", status.turned_off)]
        .map(|(to, count)| (label("to", to), count as f64));
    [
        family(
            "partition_lag",
            "Records not yet consumed. Absent where the group has no commit.",
            lags.collect(),
        ),
        family("partition_incoming_rate", "Records a second.", incoming.collect()),
        family("key_rate", "A salted key's records a second, over all partitions.", keys.collect()),
        family("salted_keys", "Keys that are salted now.", single(status.salted.len() as f64)),
        family("changes_total", "Changes that this watcher made.", changes.into()),
        family("leader", "1 if this watcher is the one that decides.", single(status.is_leader.into())),
        family(
            "measured_timestamp_seconds",
            "When Kafka was last measured.",
            single(status.measured_at.as_secs_f64()),
        ),
    ]
    .concat()
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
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
