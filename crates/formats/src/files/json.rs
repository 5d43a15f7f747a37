//! Readings as JSON: an object on each line, or one array of them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;

use super::tagging::{Hint, Tagging, numbers_sensors};
use anyhow::Result;
use evenkeel_series::{Reading, Value, Values};
use serde::Deserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::intake::{Intake, api_refusal};
use super::names::{self, Naming, is_same};
use super::source::{LONGEST_ROW, Source};
use super::times::{StatedZone, TimeProfile, is_clock, with_clock};
use crate::Batch;
use crate::files::{ReadingOptions, Refusal, bad_line};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Lines,
    Array,
    /// `{"readings": [...]}`, as the API takes it.
    Request,
}

impl Shape {
    /// By the file's first characters, without white space.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            _ if start.starts_with(br#"{"readings":["#) => Some(Self::Request),
            [b'{', ..] => Some(Self::Lines),
            [b'[', b'{' | b']', ..] => Some(Self::Array),
            _ => None,
        }
    }
}

/// One object, taken apart.
struct Object<'a> {
    time_name: String,
    time: String,
    device: String,
    others: BTreeMap<String, &'a RawValue>,
}

type Visit<'a> = &'a mut dyn FnMut(u64, &str) -> Result<()>;

pub fn read(source: &Source, shape: Shape, options: &ReadingOptions, intake: &mut Intake) -> Result<()> {
    let each_object = |visit: &mut dyn FnMut(u64, Object) -> Result<()>| {
        let mut take_apart = |line, text: &str| {
            visit(line, Object::read(text, &options.naming).map_err(|problem| bad_line(line, problem))?)
        };
        if shape == Shape::Lines {
            each_line(source, &mut take_apart)
        } else {
            each_element(source, shape, &mut take_apart)
        }
    };
    // The zone that the time's name or another field states, and the field's first text.
    let (mut profile, mut zone, mut first_zone) = (TimeProfile::default(), None, None);
    each_object(&mut |line, object| {
        if profile.example().is_none() {
            zone = StatedZone::find(&object.time_name);
        }
        profile.see(line, &object.time);
        if let Some((name, json)) = object.others.iter().find(|(name, _)| names::is_zone(name)) {
            let first = first_zone.get_or_insert_with(|| unquoted(json));
            if zone.is_none() || *first != unquoted(json) {
                zone = StatedZone::in_column(name, first, *first != unquoted(json));
            }
        }
        Ok(())
    })?;
    let mut times = options.times.settled(&profile, zone, intake.now)?;
    let needs_study = times.needs_study(&profile);
    if needs_study {
        each_object(&mut |_, object| {
            times.study(&object.clock(&options.tagging), &object.time);
            Ok(())
        })?;
    }

    let mut unseen = options.tagging.tag_column.clone();
    intake.report.format = if shape == Shape::Lines { "JSON Lines" } else { "a JSON array" }.into();
    each_object(&mut |line, object| {
        if intake.report.time.is_empty() {
            intake.report.time =
                format!("the field {:?}: {}", object.time_name, times.describe(&object.time));
        }
        let clock = if needs_study { object.clock(&options.tagging) } else { object.device.clone() };
        let time = times.read(&clock, &object.time).map_err(|problem| bad_line(line, problem))?;
        let reading = match object.members(intake).map_err(|problem| bad_line(line, problem))? {
            None => Reading::new(time, Values::default()),
            Some(members) => {
                let body = format!(r#"{{"readings":[{{"time":"{time}",{members}}}]}}"#);
                let batch = Batch::parse(body.as_bytes(), intake.now, false);
                batch.map_err(|error| api_refusal(line, &error))?.accepted.remove(0)
            }
        };
        let tags = object.tag_names(&options.tagging);
        unseen.retain(|wanted| !tags.iter().flatten().any(|name| is_same(wanted, name)));
        let reading = match tags {
            Some(names) => with_tags(&reading, &names),
            None => reading,
        };
        intake.add(line, &object.device, reading)
    })?;
    unseen
        .first()
        .map_or(Ok(()), |name| Err(Refusal::BadFile(format!("--tag-column: no reading has {name:?}")).into()))
}

/// The reading with just these tags, or with none if it would have no field left.
fn with_tags(reading: &Reading, names: &[String]) -> Reading {
    let has_a_field = reading.values().iter().any(|(name, _)| !names.iter().any(|tag| tag == name));
    let (tags, fields): (Vec<_>, Vec<_>) =
        reading.values().iter().partition(|(name, _)| has_a_field && names.iter().any(|tag| tag == name));
    let text =
        |value: &Value| value.as_text().map_or_else(|| serde_json::json!(value).to_string(), String::from);
    let series = tags.into_iter().map(|(name, value)| (name, text(value))).collect();
    Reading::in_series(
        reading.time(),
        series,
        fields.into_iter().map(|(name, value)| (name, value.clone())).collect(),
    )
}

fn unquoted(json: &RawValue) -> String {
    serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned())
}

impl<'a> Object<'a> {
    fn read(text: &'a str, naming: &Naming) -> Result<Self, String> {
        let mut others: BTreeMap<String, &RawValue> =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
                format!("each reading must be one JSON object, on one line or in an array: {error}")
            })?;
        let rank = |name: &&String| (!name.to_lowercase().starts_with("time"), is_same("date", name));
        let time_name = others.keys().filter(|name| naming.is_time(name)).min_by_key(rank).cloned();
        let time_name = time_name.ok_or("there is no time field; see --time-column")?;
        let mut time = others.remove(&time_name).map(unquoted).unwrap_or_default();
        let mut take_if = |test: &dyn Fn(&str, &str) -> bool| {
            let name = others.iter().find(|(name, json)| test(name, &unquoted(json)))?.0.clone();
            others.remove(&name).map(unquoted)
        };
        if is_clock(&time) {
            time = take_if(&|name, _| naming.is_time(name))
                .map_or(time.clone(), |date| with_clock(&date, &time));
        } else if is_same("date", &time_name) && !time.contains(':') {
            time = take_if(&|name, text| names::is_clock(name) && is_clock(text))
                .map_or(time.clone(), |clock| with_clock(&time, &clock));
        }
        let mut take = |wanted: &String| {
            let name = others.keys().find(|name| is_same(wanted, name)).cloned();
            let json = name.and_then(|name| others.remove(&name)).filter(|json| json.get() != "null");
            json.map(unquoted).ok_or_else(|| format!("there is no field {wanted:?}; see --device-column"))
        };
        let parts = naming.device_column.iter().map(&mut take).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { time_name, time, device: naming.device_id(parts.iter().map(String::as_str)), others })
    }

    fn nested(&self) -> Option<&RawValue> {
        self.others
            .iter()
            .find(|(name, json)| name.eq_ignore_ascii_case("values") && json.get().starts_with('{'))
            .map(|(_, json)| *json)
    }

    /// Each value, unread.
    fn values(&self) -> BTreeMap<String, &RawValue> {
        self.nested()
            .map_or_else(|| self.others.clone(), |json| serde_json::from_str(json.get()).unwrap_or_default())
    }

    /// Its tags, by the flags or by their names. `None` leaves that to the API's rules.
    fn tag_names(&self, tagging: &Tagging) -> Option<Vec<String>> {
        let is_tag = |(name, json): &(String, &RawValue)| match tagging.is_given() {
            true => tagging.tag_column.iter().any(|wanted| is_same(wanted, name)),
            false => {
                Hint::of(name, &unquoted(json)) == Hint::Series
                    && (json.get().starts_with('"') || numbers_sensors(name))
            }
        };
        (tagging.is_given() || self.nested().is_none())
            .then(|| self.values().into_iter().filter(is_tag).map(|(name, _)| name).collect())
    }

    /// Each series has its own clock, which is put back once.
    fn clock(&self, tagging: &Tagging) -> String {
        let stated = || serde_json::from_str(self.others.get("tags")?.get()).ok();
        let (names, values) = (self.tag_names(tagging).or_else(stated).unwrap_or_default(), self.values());
        names
            .iter()
            .filter_map(|name| values.get(name))
            .fold(self.device.clone(), |key, json| key + "\n" + json.get())
    }

    /// Its members for the API, but for the time. The values are either the object under `values`, or all that stands
    /// beside the time. `None` if there is no value.
    fn members(&self, intake: &Intake) -> Result<Option<String>, String> {
        if self.nested().is_none() {
            let has_value = self.others.values().any(|json| json.get() != "null");
            let values = serde_json::to_string(&self.others).map_err(|error| error.to_string())?;
            return Ok(has_value.then(|| format!(r#""values":{values}"#)));
        }
        let member = |(name, json): (&String, &&RawValue)| match name.to_lowercase().as_str() {
            known @ ("values" | "tags" | "measurement") => Ok(format!(r#""{known}":{json}"#)),
            _ => Err(format!(
                "{name:?} stands beside \"values\"; if it names the device, give --device-column"
            )),
        };
        let others =
            self.others.iter().filter(|(name, json)| !intake.is_own_device_tag(name, &unquoted(json)));
        Ok(Some(others.map(member).collect::<Result<Vec<_>, _>>()?.join(",")))
    }
}

fn each_line(source: &Source, visit: Visit) -> Result<()> {
    source.lines()?.try_for_each(|line| {
        line.and_then(|(number, text)| if text.trim().is_empty() { Ok(()) } else { visit(number, &text) })
    })
}

/// How far the text of an array has been read.
#[derive(Default)]
struct Place {
    line: Cell<u64>,
    bytes_of_element: Cell<usize>,
}

/// Counts the lines, and ends an element that would fill the memory.
struct Counted<'a, R>(R, &'a Place);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        let (length, place) = (self.0.read(out)?, self.1);
        place.line.update(|line| line + out[..length].iter().filter(|byte| **byte == b'\n').count() as u64);
        place.bytes_of_element.update(|bytes| bytes + length);
        if place.bytes_of_element.get() > LONGEST_ROW {
            Err(std::io::Error::other("a reading is over 1 MB"))
        } else {
            Ok(length)
        }
    }
}

struct Elements<'a> {
    visit: Visit<'a>,
    place: &'a Place,
    /// What `visit` failed with, which serde cannot carry.
    failure: &'a mut Option<anyhow::Error>,
}

impl<'de> Visitor<'de> for Elements<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array of readings")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        while let Some(json) = elements.next_element::<Box<RawValue>>()? {
            self.place.bytes_of_element.set(0);
            let first_line = self.place.line.get() - json.get().matches('\n').count() as u64;
            *self.failure = (self.visit)(first_line, json.get()).err();
            if self.failure.is_some() {
                return Err(A::Error::custom(""));
            }
        }
        Ok(())
    }
}

fn each_element(source: &Source, shape: Shape, visit: Visit) -> Result<()> {
    let (place, mut failure) = (Place { line: (source.skip_rows + 1).into(), ..Place::default() }, None);
    let mut text = Counted(source.text()?, &place);
    if shape == Shape::Request {
        #[expect(clippy::unbuffered_bytes, reason = "the source is buffered")]
        text.by_ref().bytes().find(|byte| !byte.as_ref().is_ok_and(|byte| *byte != b':')).transpose()?;
    }
    let elements = Elements { visit, place: &place, failure: &mut failure };
    if let Err(error) = serde_json::Deserializer::from_reader(&mut text).deserialize_seq(elements) {
        let cause = error.to_string();
        let cause = cause.rsplit_once(" at line").map_or(&*cause, |(cause, _)| cause);
        return Err(failure
            .unwrap_or_else(|| bad_line(place.line.get(), format!("the array is not valid JSON: {cause}"))));
    }
    let mut rest = Vec::new();
    text.read_to_end(&mut rest).map_err(|error| bad_line(place.line.get(), error))?;
    match (rest.trim_ascii(), shape) {
        (b"", Shape::Array) | (b"}", Shape::Request) => Ok(()),
        _ => Err(bad_line(place.line.get(), "the file must end where its array of readings does")),
    }
}
