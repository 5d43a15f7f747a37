//! Readings as JSON: an object on each line, or one array of them, which may be wrapped in objects.

mod arrays;
mod shape;

use std::collections::BTreeMap;

use anyhow::Result;
use evenkeel_series::{Reading, Value, Values};
use serde_json::value::RawValue;

use super::intake::{Intake, api_refusal};
use super::names::{self, Naming, is_same};
use super::source::Source;
use super::tagging::{Hint, Tagging, numbers_sensors};
use super::times::{StatedZone, TimeProfile, is_clock, with_clock};
use crate::Batch;
use crate::files::{ReadingOptions, Refusal, bad_line, excerpt};
use arrays::Found;
use shape::{Shape, last_part};

/// Each nested value repeats the names that lead to it, so this bounds a reading's memory.
const LONGEST_PATH: usize = 128;

/// By the file's first characters, without white space.
pub fn starts(start: &[u8]) -> bool {
    matches!(start, [b'{', ..] | [b'[', b'{' | b']', ..])
}

/// One object, taken apart.
struct Object<'a> {
    time_name: String,
    time: String,
    /// The values that name its device.
    device_parts: Vec<String>,
    others: BTreeMap<String, &'a RawValue>,
}

type Visit<'a> = &'a mut dyn FnMut(u64, &str) -> Result<()>;

pub fn read(source: &Source, options: &ReadingOptions, intake: &mut Intake) -> Result<()> {
    let shape = Shape::find(source, options)?;
    let each_object = |visit: &mut dyn FnMut(u64, Object) -> Result<()>| {
        let mut take_apart = |line, text: &str| {
            visit(line, Object::read(text, &options.naming).map_err(|problem| bad_line(line, problem))?)
        };
        match &shape.array {
            Some(array) => each_element(source, array, &mut take_apart),
            None => each_line(source, &mut take_apart),
        }
    };
    // The zone that the time's name or another field states, and the field's first text.
    let (mut profile, mut zone, mut first_zone) = (TimeProfile::default(), None, None);
    let mut time_name = None;
    each_object(&mut |line, object| {
        if time_name.is_none() {
            (zone, time_name) = (StatedZone::find(&object.time_name), Some(object.time_name.clone()));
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
    let mut times =
        options.times.settled(&profile, zone.or(shape.zone.clone()), time_name.as_deref(), intake.now)?;
    let needs_study = times.needs_study(&profile);
    if needs_study {
        each_object(&mut |_, object| {
            times.study(&object.clock(&options.tagging), &object.time);
            Ok(())
        })?;
    }

    let mut unseen = options.tagging.tag_column.clone();
    intake.report.format = match shape.array.as_deref() {
        None => "JSON Lines".into(),
        Some("") => "a JSON array".into(),
        Some(path) => format!("the JSON array {path:?}"),
    };
    each_object(&mut |line, object| {
        if intake.report.time.is_empty() {
            intake.report.time =
                format!("the field {:?}: {}", object.time_name, times.describe(&object.time));
        }
        let device = intake.device_id(&options.naming, object.device_parts.iter().map(String::as_str));
        let device = device.map_err(|problem| bad_line(line, problem))?;
        let clock = if needs_study { object.clock(&options.tagging) } else { device.clone() };
        let time = times.read(&clock, &object.time).map_err(|problem| bad_line(line, problem))?;
        let reading = match object.members(intake).map_err(|problem| bad_line(line, problem))? {
            None => Reading::new(time, Values::default()),
            Some(members) => {
                let body = format!(r#"{{"readings":[{{"time":"{time}",{members}}}]}}"#);
                let batch = Batch::parse(body.as_bytes(), intake.now, false);
                batch.map_err(|error| api_refusal(line, &error))?.accepted.remove(0)
            }
        };
        if object.nested().is_none() {
            intake.suspect_codes();
        }
        let tags = object.tag_names(&options.tagging);
        unseen.retain(|wanted| !tags.iter().flatten().any(|name| is_same(wanted, name)));
        let reading = match tags {
            Some(names) => with_tags(&reading, &names),
            None => reading,
        };
        intake.add(line, &device, reading)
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
    fn members_of(text: &'a str) -> Result<BTreeMap<String, &'a RawValue>, String> {
        let members = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            format!("each reading must be one JSON object, on one line or in an array: {error}")
        })?;
        let mut flat = BTreeMap::new();
        flatten("", members, &mut flat).map(|()| flat)
    }

    fn read(text: &'a str, naming: &Naming) -> Result<Self, String> {
        let mut others = Self::members_of(text)?;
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
        let device_parts = naming.device_column.iter().map(&mut take).collect::<Result<_, _>>()?;
        Ok(Self { time_name, time, device_parts, others })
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
            // Telegraf and others put them under this name.
            false if name.starts_with("tags.") => true,
            false => {
                Hint::of(last_part(name), &unquoted(json)) == Hint::Series
                    && (json.get().starts_with('"') || numbers_sensors(last_part(name)))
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
            .fold(self.device_parts.join("\n"), |key, json| key + "\n" + json.get())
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
            known @ ("values" | "tags" | "measurements") => Ok(format!(r#""{known}":{json}"#)),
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

fn each_element(source: &Source, array: &str, visit: Visit) -> Result<()> {
    let more = arrays::walk(source, &mut |path, found| match found {
        Found::Element { line, json } if path == array => visit(line, json),
        _ => Ok(()),
    })?;
    more.map_or(Ok(()), |line| Err(bad_line(line, "the file must end where its array of readings does")))
}

/// Adds an object's members to `flat`. Those of the objects inside it are named as `ENERGY.Total` is.
fn flatten<'a>(
    path: &str,
    members: BTreeMap<String, &'a RawValue>,
    flat: &mut BTreeMap<String, &'a RawValue>,
) -> Result<(), String> {
    for (name, json) in members {
        let name = if path.is_empty() { name } else { format!("{path}{name}") };
        if json.get().starts_with('{') && !name.eq_ignore_ascii_case("values") {
            if name.len() > LONGEST_PATH {
                return Err(format!(
                    "the names that lead to {:?} are over {LONGEST_PATH} bytes",
                    excerpt(&name)
                ));
            }
            flatten(
                &(name + "."),
                serde_json::from_str(json.get()).map_err(|error| error.to_string())?,
                flat,
            )?;
        } else if flat.insert(name.clone(), json).is_some() {
            return Err(format!("two values would be named {name:?}"));
        }
    }
    Ok(())
}
