//! Checks a request's readings, and brings them into the form that is stored.

use std::borrow::Cow;
use std::fmt;

use evenkeel_series::{Reading, Value, Values};
use jiff::{SignedDuration, Timestamp};
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::decimal::number;
use crate::{Error, Result, parse_instant};

const FURTHEST_AHEAD: SignedDuration = SignedDuration::from_hours(24);
/// How much of a client's own text an error repeats.
const QUOTED_CHARS: usize = 100;

/// The readings of one request.
#[derive(Debug, Default)]
pub struct Batch {
    /// Each with its values as JSON.
    pub(crate) accepted: Vec<(Reading, String)>,
    pub rejected: Vec<Rejection>,
    /// The names of the body's fields other than `readings`.
    pub ignored: Vec<String>,
}

/// Why one reading cannot be stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rejection {
    pub index: usize,
    pub fault: Fault,
    /// Names the reading, the field and the cause.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Fault {
    Invalid,
    TooLarge,
}

impl Batch {
    pub const MAX_READINGS: usize = 5_000;
    /// Of a reading's values, as JSON without spaces.
    pub const MAX_READING_BYTES: usize = 16 * 1024;

    /// Reads `{"readings": [...]}`. A bad reading fails the batch, unless it is `partial`.
    pub fn parse(json: &[u8], now: Timestamp, partial: bool) -> Result<Self> {
        let invalid = |problem: &str| Error::Invalid(format!("body: {}", shortened(problem)));
        let Members(body) = serde_json::from_slice(json).map_err(|error| invalid(&error.to_string()))?;
        let mut lists = body.iter().filter(|(name, _)| name == "readings");
        let (Some((_, list)), None) = (lists.next(), lists.next()) else {
            return Err(invalid("needs one field named readings"));
        };
        let Elements(readings) = serde_json::from_str(list.get())
            .map_err(|_| Error::Invalid("readings: must be an array".into()))?;
        if readings.len() > Self::MAX_READINGS {
            return Err(Error::TooLarge(format!("readings: at most {} in one request", Self::MAX_READINGS)));
        }

        let ignored = body.iter().filter(|(name, _)| name != "readings").map(|(name, _)| shortened(name));
        let mut batch = Self { ignored: ignored.collect(), ..Self::default() };
        for (index, json) in readings.into_iter().enumerate() {
            match reading(json, now) {
                Ok(accepted) => batch.accepted.push(accepted),
                Err((fault, problem)) => {
                    let rejection = Rejection { index, fault, detail: format!("readings[{index}]{problem}") };
                    if !partial {
                        return Err(Error::Rejected(rejection));
                    }
                    batch.rejected.push(rejection);
                }
            }
        }
        Ok(batch)
    }
}

/// An error is the path below the reading, then the cause.
fn reading(json: &RawValue, now: Timestamp) -> Result<(Reading, String), (Fault, String)> {
    let invalid = |problem: String| (Fault::Invalid, problem);
    let (mut time, mut fields) = (None, None);
    for (name, json) in members(json).map_err(invalid)? {
        match &*name {
            "time" => time = Some(instant(json, now).map_err(|cause| invalid(format!(".time: {cause}")))?),
            "values" => fields = Some(values(json).map_err(|problem| invalid(format!(".values{problem}")))?),
            _ => return Err(invalid(format!(".{}: a reading has only time and values", shortened(&name)))),
        }
    }
    let time = time.ok_or_else(|| invalid(".time: is missing".into()))?;
    let values = fields.ok_or_else(|| invalid(".values: is missing".into()))?;
    let text = serde_json::to_string(&values).map_err(|error| invalid(format!(".values: {error}")))?;
    if text.len() > Batch::MAX_READING_BYTES {
        let problem =
            format!(".values: is {} bytes, and the limit is {}", text.len(), Batch::MAX_READING_BYTES);
        return Err((Fault::TooLarge, problem));
    }
    Ok((Reading::new(time, values), text))
}

fn instant(json: &RawValue, now: Timestamp) -> Result<Timestamp, &'static str> {
    let text = json.get().starts_with('"').then(|| serde_json::from_str::<String>(json.get()).ok()).flatten();
    let time = parse_instant(text.as_deref().unwrap_or(json.get()))?;
    if time.duration_since(now) > FURTHEST_AHEAD { Err("is more than a day in the future") } else { Ok(time) }
}

fn values(json: &RawValue) -> Result<Values, String> {
    let fields = members(json)?.into_iter().filter(|(_, json)| json.get() != "null").map(|(name, json)| {
        let value = match json.get() {
            "true" => Ok(Value::Boolean(true)),
            "false" => Ok(Value::Boolean(false)),
            text if text.starts_with('"') => {
                serde_json::from_str(text).map(Value::Text).map_err(|_| "is not valid Unicode")
            }
            text if text.starts_with(['[', '{']) => Err("must be a number, a string or a boolean"),
            text => number(text).ok_or("cannot be kept as a 64-bit integer or float"),
        };
        let value = value.map_err(|cause| format!(".{}: {cause}", shortened(&name)))?;
        Ok((name, value))
    });
    let values: Values = fields.collect::<Result<_, String>>()?;
    if values.iter().len() == 0 { Err(": needs at least one value".into()) } else { Ok(values) }
}

fn members(json: &RawValue) -> Result<Vec<(Cow<'_, str>, &RawValue)>, String> {
    let Members(mut members) =
        serde_json::from_str(json.get()).map_err(|_| ": must be an object, with names in valid Unicode")?;
    members.sort_by(|a, b| a.0.cmp(&b.0));
    match members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(twice) => Err(format!(".{}: is given twice", shortened(&twice[0].0))),
        None => Ok(members),
    }
}

fn shortened(text: &str) -> String {
    text.chars().take(QUOTED_CHARS).collect()
}

/// An object's members, unread, and with any that share a name.
#[derive(Default)]
struct Members<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Name(name), json)) = map.next_entry()? {
            self.0.push((name, json));
        }
        Ok(self)
    }
}

/// An array's elements, unread, up to one past the limit.
#[derive(Default)]
struct Elements<'a>(Vec<&'a RawValue>);

impl<'de> Deserialize<'de> for Elements<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Elements<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<Self, A::Error> {
        while let Some(json) = elements.next_element()? {
            self.0.push(json);
            if self.0.len() > Batch::MAX_READINGS {
                while elements.next_element::<IgnoredAny>()?.is_some() {}
                break;
            }
        }
        Ok(self)
    }
}
