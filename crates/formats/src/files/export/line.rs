//! Line protocol that loads into InfluxDB 1.6, and back into evenkeel equal. What it cannot say is refused.

use std::collections::{BTreeMap, HashSet};
use std::io::{BufWriter, Seek, Write};

use anyhow::{Result, anyhow};
use evenkeel_series::stated_measurement;
use jiff::Timestamp;
use serde_json::Value;

use super::{Export, Kinds, values_of};

/// The first line, before a measurement's name. An import takes that name off its fields again.
pub const HEADER: &str = "# evenkeel: times are in nanoseconds, and fields without a measurement are under ";
const IN_MEASUREMENTS: &[char] = &[',', ' '];
const IN_OTHER_NAMES: &[char] = &[',', ' ', '='];

impl Export {
    /// The tag that has each reading's device in a fleet's export.
    pub fn device_tag(&self) -> String {
        let names = ["device".to_owned()]
            .into_iter()
            .chain((0..).map(|count| format!("device_id{}", "_".repeat(count))));
        first_free(names, |name| self.has_column(name))
    }

    pub fn write_lines(&self, mut out: impl Write) -> Result<()> {
        let is_taken = |name: &str| {
            self.columns.keys().any(|field| split(field, &Value::Null).is_some_and(|it| it.0 == name))
        };
        let bare = first_free((0..).map(|count| format!("readings{}", "_".repeat(count))), is_taken);
        // Nothing goes out until all is known to fit, as a part would load without an error.
        let (mut lines, device_tag) = (BufWriter::new(tempfile::tempfile()?), self.device_tag());
        writeln!(lines, "{HEADER}{bare}")?;
        let (mut instant, mut written) = ((Value::Null, Timestamp::MIN), HashSet::new());
        self.each(|time, reading| {
            if instant.1 != time || instant.0 != reading["device"] {
                (instant, written) = ((reading["device"].clone(), time), HashSet::new());
            }
            let text = self.lines(time, &reading, (&bare, &device_tag), &mut written).map_err(|cause| {
                let of = reading["device"].as_str().map(|id| format!(" of {id}")).unwrap_or_default();
                anyhow!("the reading{of} at {time} cannot be line protocol: {cause}; leave it out with --field, or use another --format")
            })?;
            Ok(lines.write_all(text.as_bytes())?)
        })?;
        let mut lines = lines.into_inner()?;
        lines.rewind()?;
        std::io::copy(&mut lines, &mut out)?;
        Ok(out.flush()?)
    }

    /// A line for each of the reading's measurements. `written` has the series and fields of its instant so far.
    fn lines(
        &self,
        time: Timestamp,
        reading: &Value,
        (bare, device_tag): (&str, &str),
        written: &mut HashSet<(String, String)>,
    ) -> Result<String, String> {
        let nanoseconds = i64::try_from(time.as_nanosecond()).map_err(|_| "its time is out of range")?;
        let is_tag =
            |name: &str| reading["tags"].as_array().is_some_and(|tags| tags.iter().any(|tag| tag == name));
        let own =
            values_of(reading).filter(|(name, _)| is_tag(name)).map(|(name, text)| (name.as_str(), text));
        let mut tags = String::new();
        for (name, text) in
            BTreeMap::from_iter(own.chain(self.with_devices.then_some((device_tag, &reading["device"]))))
        {
            tags.extend([
                ",",
                &key(name)?,
                "=",
                &escaped(text.as_str().unwrap_or_default(), IN_OTHER_NAMES)?,
            ]);
        }
        let mut measurements = BTreeMap::<&str, Vec<String>>::new();
        for (name, value) in values_of(reading).filter(|(name, _)| !is_tag(name)) {
            if !written.insert((tags.clone(), name.clone())) {
                return Err(format!("{name:?} has two values at that instant, and InfluxDB would keep one"));
            }
            let (measurement, field) = split(name, &reading["measurements"]).unwrap_or((bare, name));
            let value = field_value(value, self.columns[name])
                .ok_or_else(|| format!("{name:?} has values of several types"))?;
            measurements.entry(measurement).or_default().push(format!("{}={value}", key(field)?));
        }
        let line = |(measurement, fields): (&str, Vec<String>)| {
            Ok(format!(
                "{}{tags} {} {nanoseconds}\n",
                escaped(measurement, IN_MEASUREMENTS)?,
                fields.join(",")
            ))
        };
        measurements.into_iter().map(line).collect()
    }
}

fn first_free(mut names: impl Iterator<Item = String>, is_taken: impl Fn(&str) -> bool) -> String {
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

/// A field's measurement and its own name, if it has both. A reading states those that have a dot.
fn split<'a>(name: &'a str, stated: &'a Value) -> Option<(&'a str, &'a str)> {
    let is_fit = |(measurement, field): &(&str, &str)| {
        !measurement.is_empty() && !measurement.starts_with('#') && !["", "time"].contains(field)
    };
    let is_stated = |start: &str| stated.as_array().is_some_and(|all| all.iter().any(|it| it == start));
    let cut = |start: &str| (&name[..start.len()], &name[start.len() + 1..]);
    let longest = stated_measurement(name, |start| is_stated(start) && is_fit(&cut(start)));
    longest.map(cut).or_else(|| name.split_once('.').filter(is_fit))
}

fn key(name: &str) -> Result<String, String> {
    if name == "time" {
        Err("InfluxDB allows no field or tag named time".into())
    } else {
        escaped(name, IN_OTHER_NAMES)
    }
}

fn escaped(text: &str, marks: &[char]) -> Result<String, String> {
    // A backslash cannot be escaped itself, so it would spoil the mark after it.
    let spoils = |(at, _)| text[at..].chars().nth(1).is_none_or(|next| " ,=\"".contains(next));
    if text.is_empty() || text.contains(char::is_control) || text.match_indices('\\').any(spoils) {
        return Err(format!(
            "{text:?} is empty, or has a control character or a backslash that cannot be escaped"
        ));
    }
    Ok(text.chars().flat_map(|it| marks.contains(&it).then_some('\\').into_iter().chain([it])).collect())
}

/// `None` if the field has several types, as InfluxDB would drop all points but those of the first.
fn field_value(value: &Value, kinds: Kinds) -> Option<String> {
    let types = [kinds.text, kinds.boolean, kinds.has_numbers(), kinds.large_integer && kinds.float];
    (types.into_iter().filter(|has| *has).count() == 1).then(|| match value {
        Value::String(text) => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
        _ if kinds.are_integers() => format!("{value}i"),
        _ => value.to_string(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::split;

    #[test]
    fn a_field_goes_under_the_longest_stated_measurement_that_can_take_it() {
        let stated = json!(["net.if", "net.if.up"]);
        assert_eq!(split("net.if.up.count", &stated), Some(("net.if.up", "count")));
        assert_eq!(split("net.if.up.time", &stated), Some(("net.if", "up.time")));
        assert_eq!(split("net.if.time", &stated), Some(("net", "if.time")));
    }
}
