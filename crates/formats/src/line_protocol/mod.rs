//! InfluxDB's line protocol, read as InfluxDB 1.6 reads it.
//!
//! ```text
//! measurement,tag=text,tag=text field=value,field=value time
//! ```
//!
//! The `influxdb-line-protocol` crate is not used. It would take a third of a request's time. It also refuses
//! `.5`, reads `m a,b=1` as a field named `a,b`, and rounds a large number before its digits can be checked.

mod syntax;
#[cfg(test)]
mod tests;
mod untimed;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use evenkeel_id::Id;
use evenkeel_series::{EXACT_AS_DOUBLE, Field, Names, Reading, Series, Value, Values};
use jiff::Timestamp;

use crate::batch::shortened;
use crate::decimal::parse_number;
use crate::{Batch, Precision};
use syntax::Scanner;
use untimed::Untimed;

pub(crate) use syntax::numbered_lines;

const MOST_REMEMBERED_HEADS: usize = 2_000;

/// Turns lines into readings. A field is named `measurement.field`, and the tags that do not name the device are the
/// reading's.
#[derive(Debug)]
pub struct LineReader<'a> {
    device_tags: &'a [String],
    prefix: &'a str,
    precision: Precision,
    catch_all: Option<Id>,
    untimed: Option<Untimed>,
    names: Names,
    /// By what is written. A few heads often make up most lines.
    heads: HashMap<Arc<str>, Arc<Head>>,
    /// The last line's.
    head: Arc<Head>,
    name: String,
}

/// What a line has before its fields.
#[derive(Debug, Default)]
struct Head {
    written: Arc<str>,
    measurement: String,
    device: String,
    naming_tags: Vec<(String, String)>,
    series: Series,
}

pub struct Line<'a> {
    pub device: &'a str,
    /// The tags that named the device, but for a `device` tag that is its very id.
    pub naming_tags: &'a [(String, String)],
    /// The measurement and all the tags, as they were written.
    pub(crate) head: &'a Arc<str>,
    /// The time as it was written, if it was.
    pub(crate) epoch: Option<i64>,
    /// It has no field if all were `NaN` or infinite.
    pub reading: Reading,
}

type Tags<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

impl<'a> LineReader<'a> {
    /// A line's device is `prefix`, and then the values of its `device_tags` joined by `:`.
    pub fn new(device_tags: &'a [String], prefix: &'a str, precision: Precision) -> Self {
        let (names, heads, head, name) = Default::default();
        Self { device_tags, prefix, precision, catch_all: None, untimed: None, names, heads, head, name }
    }

    /// Gives lines that have no time this one. Otherwise they are refused.
    #[must_use]
    pub fn with_default_time(self, time: Timestamp) -> Self {
        Self { untimed: Some(Untimed::new(time)), ..self }
    }

    /// Gives lines whose tags name no valid device to this one, with all their tags. Otherwise a missing tag is an error.
    #[must_use]
    pub fn with_catch_all(self, catch_all: Option<Id>) -> Self {
        Self { catch_all, ..self }
    }

    pub(crate) fn catch_all(&self) -> Option<&Id> {
        self.catch_all.as_ref()
    }

    /// Whether the text ends inside a quoted string, so that its line goes on after the line break.
    pub fn is_unfinished(text: &str) -> bool {
        syntax::end_of_line(text.as_bytes()).is_none()
    }

    /// Reads one line, which is not blank or a comment. The error says what is wrong.
    pub fn read(&mut self, line: &str) -> Result<Line<'_>, String> {
        let mut scanner = Scanner::new(line.trim_ascii());
        let written = scanner.until(b" ");
        if written.is_empty() || *self.head.written != *written {
            self.head = self.heads.get(written).cloned().map_or_else(|| self.read_head(written), Ok)?;
        }
        scanner.skip_spaces();
        let fields = self.fields(&mut scanner)?;
        let Head { written: head, device, naming_tags, series, .. } = &*self.head;
        scanner.skip_spaces();
        let epoch = Some(scanner.rest()).filter(|text| !text.is_empty()).map(|text| {
            text.parse().map_err(|_| format!("the time {:?} is no whole number", shortened(text)))
        });
        let epoch = epoch.transpose()?;
        let time = match epoch {
            None => self.untimed.as_mut().ok_or("has no time")?.time_of(device, series, &fields),
            Some(number) => {
                self.precision.time(number).ok_or("the time is out of range; check the precision")?
            }
        };
        Ok(Line {
            device,
            naming_tags,
            head,
            epoch,
            reading: Reading::in_series(time, series.clone(), fields),
        })
    }

    fn read_head(&mut self, written: &str) -> Result<Arc<Head>, String> {
        let (measurement, mut tags) = split_head(written)?;
        let (device, naming_tags) = match (self.device_of(&tags), &self.catch_all) {
            (Ok((device, naming)), Some(catch_all))
                // Tags that name a device apply to all of its readings, and the catch-all's are of many things.
                if Id::check(&device).is_err() || (device == catch_all.as_str() && !naming.is_empty()) =>
            {
                (catch_all.to_string(), Vec::new())
            }
            (Err(_), Some(catch_all)) => (catch_all.to_string(), Vec::new()),
            (named, _) => {
                tags.retain(|(name, _)| self.device_tags.iter().all(|naming| naming != name));
                named?
            }
        };
        let value = |(name, text): (Cow<str>, Cow<str>)| {
            Field::new(self.names.share(&name), Value::Text(text.into()))
        };
        let series = Series::new(Values::new(tags.into_iter().map(value).collect()));
        let head = Arc::new(Head { written: written.into(), measurement, device, naming_tags, series });
        if self.heads.len() < MOST_REMEMBERED_HEADS {
            self.heads.insert(head.written.clone(), head.clone());
        }
        Ok(head)
    }

    /// The id that the tags spell, and [`Line::naming_tags`].
    fn device_of(&self, tags: &Tags) -> Result<(String, Vec<(String, String)>), String> {
        let (mut device, mut naming) = (String::from(self.prefix), Vec::new());
        for (number, wanted) in self.device_tags.iter().enumerate() {
            let missing = || format!("has no tag {wanted:?}, which names its device; see device_tags");
            let (name, text) = tags.iter().find(|(name, _)| name == wanted).ok_or_else(missing)?;
            device.extend([if number == 0 { "" } else { ":" }, text]);
            naming.push((&**name, &**text));
        }
        naming.retain(|tag| *tag != ("device", &device));
        Ok((device, naming.into_iter().map(|(name, text)| (name.into(), text.into())).collect()))
    }

    fn fields(&mut self, scanner: &mut Scanner) -> Result<Values, String> {
        let (measurement, mut fields, mut name_bytes) = (&self.head.measurement, Vec::with_capacity(1), 0);
        loop {
            let name = scanner.until(b" ,=");
            if name.is_empty() || !scanner.take(b'=') {
                return Err(format!(
                    "has {:?} where a field=value must be; escape a space in a name or tag",
                    shortened(name)
                ));
            }
            self.name.clear();
            self.name.extend([measurement, ".", &syntax::unescape_name(name)]);
            // Each name repeats the measurement, so a short line could otherwise take much memory.
            name_bytes += self.name.len();
            if name_bytes > Batch::MAX_READING_BYTES {
                return Err(format!("is over the limit of {} bytes for a reading", Batch::MAX_READING_BYTES));
            }
            let value = match scanner.take(b'"') {
                true => scanner.string().map(|text| Some(Value::Text(text))),
                false => match scanner.until(b" ,") {
                    text if is_no_measure(text) => Ok(None),
                    text => bare_value(text).map(Some),
                },
            };
            if let Some(value) = value.map_err(|cause| format!("the field {:?} {cause}", shortened(name)))? {
                let mut field = Field::new(self.names.share(&self.name), value);
                field.set_measurement(measurement);
                fields.push(field);
            }
            if !scanner.take(b',') {
                break;
            }
        }
        // Of a repeated field the last is kept, as InfluxDB does.
        fields.reverse();
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        fields.dedup_by(|a, b| a.name == b.name);
        Ok(Values::new(fields))
    }
}

/// The series of a [`Line::head`], with none of its tags taken to name a device.
pub(crate) fn series_of_all_tags(head: &str) -> Series {
    split_head(head).map(|(_, tags)| tags.into_iter().collect()).unwrap_or_default()
}

/// The measurement, and the tags in order of name.
fn split_head(written: &str) -> Result<(String, Tags<'_>), String> {
    let mut scanner = Scanner::new(written);
    let measurement = syntax::unescape_name(scanner.until(b",")).into_owned();
    if measurement.is_empty() {
        return Err("has no measurement".into());
    }
    let mut tags = Tags::new();
    while scanner.take(b',') {
        let (name, has_equals, text) = (scanner.until(b",="), scanner.take(b'='), scanner.until(b",="));
        if name.is_empty() || !has_equals || text.is_empty() || scanner.take(b'=') {
            return Err(format!(
                "the tag {:?} must be name=text; escape a space, comma or = in either",
                shortened(name)
            ));
        }
        tags.push((syntax::unescape_tag(name), syntax::unescape_tag(text)));
    }
    tags.sort();
    match tags.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(twice) => Err(format!("the tag {:?} is given twice", shortened(&twice[0].0))),
        None => Ok((measurement, tags)),
    }
}

/// What a sender prints for a sensor that gave no number.
fn is_no_measure(text: &str) -> bool {
    let word = text.strip_prefix(['+', '-']).unwrap_or(text);
    ["nan", "inf", "infinity"].iter().any(|name| word.eq_ignore_ascii_case(name))
}

fn bare_value(text: &str) -> Result<Value, &'static str> {
    const UNKNOWN: &str = "is no number, quoted string or boolean";
    const TOO_LARGE: &str = "cannot be kept as a 64-bit integer or float";
    let integer = |digits: &str| match digits.strip_prefix('-').unwrap_or(digits).as_bytes() {
        bytes if bytes.is_empty() || !bytes.iter().all(u8::is_ascii_digit) => Err(UNKNOWN),
        _ => digits.parse().map(Value::Integer).map_err(|_| TOO_LARGE),
    };
    match text.as_bytes() {
        b"t" | b"T" | b"true" | b"True" | b"TRUE" => Ok(Value::Boolean(true)),
        b"f" | b"F" | b"false" | b"False" | b"FALSE" => Ok(Value::Boolean(false)),
        [.., b'i'] | [b'0'..=b'9', .., b'u'] => integer(&text[..text.len() - 1]),
        [b'-' | b'.' | b'0'..=b'9', .., b'.' | b'0'..=b'9'] | [b'0'..=b'9'] => match text.parse::<f64>() {
            Ok(float) if float.abs() < EXACT_AS_DOUBLE as f64 => Ok(Value::Float(float)),
            Ok(_) => parse_number(text).ok_or(TOO_LARGE),
            Err(_) => Err(UNKNOWN),
        },
        _ => Err(UNKNOWN),
    }
}
