//! Prometheus's text format.

/// The metrics of one process, each labelled with its topic and group.
pub(crate) struct Metrics {
    common_labels: String,
    text: String,
}

impl Metrics {
    pub fn new(topic: &str, group: &str) -> Self {
        let common_labels = format!("{},{}", label("topic", topic), label("group", group));
        Self { common_labels, text: String::new() }
    }

    pub fn single(self, name: &str, help: &str, value: f64) -> Self {
        self.family(name, help, [(String::new(), value)])
    }

    /// One sample for each value of a label.
    pub fn by(
        self,
        label_name: &str,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (impl ToString, f64)>,
    ) -> Self {
        let own_label = |of: String| format!(",{}", label(label_name, &of));
        self.family(name, help, samples.into_iter().map(|(of, value)| (own_label(of.to_string()), value)))
    }

    pub fn finish(self) -> String {
        self.text
    }

    fn family(mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) -> Self {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.text += &format!("# HELP evenkeel_salt_{name} {help}\n# TYPE evenkeel_salt_{name} {kind}\n");
        for (own_label, value) in samples {
            self.text += &format!("evenkeel_salt_{name}{{{}{own_label}}} {value}\n", self.common_labels);
        }
        self
    }
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
