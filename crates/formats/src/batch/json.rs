//! Reads a batch from JSON. Numbers are taken from their text, and each reading fails on its own.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use evenkeel_series::{Field, Mode, Names, Reading, Series, SeriesCache, Value, Values, stated_measurement};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::fleet::Origin;
use super::{Batch, FleetBatch, Refusal, check_count, shortened};
use crate::decimal::parse_number;
use crate::instant::parse_reading_time;
use crate::{Error, Result};

impl Batch {
    /// Reads `{"readings": [...]}`. A bad reading fails the batch, unless it is `partial`.
    pub fn parse(json: &[u8], now: Timestamp, partial: bool) -> Result<Self> {
        let mut shared = Shared::default();
        let readings = body(json)?
            .into_iter()
            .map(|json| reading(members(json)?, &mut shared, "time, values, tags and measurements"));
        Self::checked(readings, now, partial)
    }
}

impl FleetBatch {
    /// As [`Batch::parse`], where each reading also has a `device`.
    pub fn parse(json: &[u8], mode: Mode, now: Timestamp, partial: bool) -> Result<Self> {
        let readings = body(json)?;
        check_count(readings.len())?;
        let (mut batch, mut shared) = (Self::of_json(mode, now, partial), Shared::default());
        for (index, json) in readings.into_iter().enumerate() {
            match device_and_reading(json, &mut shared) {
                Ok((device, reading)) => {
                    batch.add(Origin { index, head: None, rival_tags: None }, &device, &[], reading)
                }
                Err(refusal) => batch.add_refusal(index, refusal),
            }
        }
        if batch.device_count() > Self::MAX_DEVICES {
            let problem = format!("readings: at most {} devices in one request", Self::MAX_DEVICES);
            return Err(Error::TooLarge(problem));
        }
        batch.refuse_whole().map(|()| batch)
    }
}

/// What a request's readings share.
#[derive(Default)]
struct Shared {
    names: Names,
    series: SeriesCache,
}

/// The readings, unread.
fn body(json: &[u8]) -> Result<Vec<&RawValue>> {
    let invalid = |problem: &str| Error::Invalid(format!("body: {}", shortened(problem)));
    let Members(body) = serde_json::from_slice(json).map_err(|error| invalid(&error.to_string()))?;
    if let Some((name, _)) = body.iter().find(|(name, _)| name != "readings") {
        return Err(Error::Invalid(format!("{}: the body has only readings", shortened(name))));
    }
    let [(_, list)] = &body[..] else { return Err(invalid("needs one field named readings")) };
    let Elements(readings) =
        serde_json::from_str(list.get()).map_err(|_| Error::Invalid("readings: must be an array".into()))?;
    Ok(readings)
}

fn device_and_reading<'a>(
    json: &'a RawValue,
    shared: &mut Shared,
) -> Result<(Cow<'a, str>, Reading), Refusal> {
    let mut members = members(json)?;
    let at = members.iter().position(|(name, _)| name == "device").ok_or(".device: is missing")?;
    let Text(device) =
        serde_json::from_str(members.remove(at).1.get()).map_err(|_| ".device: must be a string")?;
    Ok((device, reading(members, shared, "device, time, values, tags and measurements")?))
}

fn reading(
    members: Vec<(Cow<str>, &RawValue)>,
    shared: &mut Shared,
    known: &str,
) -> Result<Reading, Refusal> {
    let (mut time, mut fields, mut tags, mut measurements) = (None, None, None, None);
    for (name, json) in members {
        match &*name {
            "time" => time = Some(instant(json).map_err(|cause| format!(".time: {cause}"))?),
            "values" => {
                fields = Some(values(json, &mut shared.names).map_err(|problem| format!(".values{problem}"))?)
            }
            "tags" => tags = parsed::<Option<Vec<Text>>>(json).ok_or(".tags: must be an array of names")?,
            "measurements" => {
                measurements =
                    parsed::<Option<Vec<Text>>>(json).ok_or(".measurements: must be an array of names")?
            }
            _ => return Err(format!(".{}: a reading has only {known}", shortened(&name)).into()),
        }
    }
    let (time, mut fields) = (time.ok_or(".time: is missing")?, fields.ok_or(".values: is missing")?);
    if let Some(measurements) = measurements {
        let measurements = HashSet::<&str>::from_iter(measurements.iter().map(|Text(name)| &**name));
        for field in &mut fields {
            let name = field.name.clone();
            if let Some(measurement) = stated_measurement(&name, |it| measurements.contains(it)) {
                field.set_measurement(measurement);
            }
        }
    }
    let (series, fields) = match tags {
        None => shared.series.split_by_shape(Values::new(fields)),
        Some(tags) => split(Values::new(fields), tags, &mut shared.series)?,
    };
    Ok(Reading::in_series(time, series, fields))
}

fn split(values: Values, mut tags: Vec<Text>, known: &mut SeriesCache) -> Result<(Series, Values), String> {
    if let Some(Text(name)) =
        tags.iter().find(|Text(name)| values.get(name).and_then(Value::as_text).is_none())
    {
        return Err(format!(".tags: {:?} must be the name of a string in values", shortened(name)));
    }
    tags.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(known.split(values, |name| tags.binary_search_by(|tag| (*tag.0).cmp(name)).is_ok()))
}

fn parsed<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Option<T> {
    serde_json::from_str(json.get()).ok()
}

fn instant(json: &RawValue) -> Result<Timestamp, String> {
    let text = json.get().starts_with('"').then(|| serde_json::from_str::<Text>(json.get()).ok()).flatten();
    parse_reading_time(text.as_ref().map_or(json.get(), |text| &text.0))
}

fn values(json: &RawValue, names: &mut Names) -> Result<Vec<Field>, String> {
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
            text => parse_number(text).ok_or("cannot be kept as a 64-bit integer or float"),
        };
        fields.push(Field::new(
            names.share(&name),
            value.map_err(|cause| format!(".{}: {cause}", shortened(&name)))?,
        ));
    }
    Ok(fields)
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
