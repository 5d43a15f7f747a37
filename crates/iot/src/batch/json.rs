//! Reads a batch from JSON. Numbers are taken from their text, and each reading fails on its own.

use std::borrow::Cow;
use std::fmt;

use evenkeel_series::{Names, Reading, Value, Values};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Batch, Refusal, shortened};
use crate::decimal::number;
use crate::{Error, Result, parse_instant};

impl Batch {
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
        let mut names = Names::default();
        let batch = Self::checked(readings.into_iter().map(|json| reading(json, &mut names)), now, partial)?;
        let ignored = body.iter().filter(|(name, _)| name != "readings").map(|(name, _)| shortened(name));
        Ok(Self { ignored: ignored.collect(), ..batch })
    }
}

fn reading(json: &RawValue, names: &mut Names) -> Result<Reading, Refusal> {
    let (mut time, mut fields) = (None, None);
    for (name, json) in members(json)? {
        match &*name {
            "time" => time = Some(instant(json).map_err(|cause| format!(".time: {cause}"))?),
            "values" => fields = Some(values(json, names).map_err(|problem| format!(".values{problem}"))?),
            _ => return Err(format!(".{}: a reading has only time and values", shortened(&name)).into()),
        }
    }
    Ok(Reading::new(time.ok_or(".time: is missing")?, fields.ok_or(".values: is missing")?))
}

fn instant(json: &RawValue) -> Result<Timestamp, &'static str> {
    let text = json.get().starts_with('"').then(|| serde_json::from_str::<Text>(json.get()).ok()).flatten();
    parse_instant(text.as_ref().map_or(json.get(), |text| &text.0))
}

fn values(json: &RawValue, names: &mut Names) -> Result<Values, String> {
    let members = members(json)?;
    let mut fields = Vec::with_capacity(members.len());
    for (name, json) in members {
        let value = match json.get() {
            "null" => continue,
            "true" => Ok(Value::Boolean(true)),
            "false" => Ok(Value::Boolean(false)),
            text if text.starts_with('"') => {
                serde_json::from_str(text).map(Value::Text).map_err(|_| "is not valid Unicode")
            }
            text if text.starts_with(['[', '{']) => Err("must be a number, a string or a boolean"),
            text => number(text).ok_or("cannot be kept as a 64-bit integer or float"),
        };
        fields.push((names.share(&name), value.map_err(|cause| format!(".{}: {cause}", shortened(&name)))?));
    }
    Ok(Values::sharing_names(fields))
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

/// An object's members, unread, and with any that share a name.
#[derive(Default)]
struct Members<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

/// A string, which is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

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
        while let Some((Text(name), json)) = map.next_entry()? {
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
