//! Reads a record's key, time and value.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use rdkafka::Message;
use rust_decimal::Decimal;
use serde_json::json;
use serde_json::value::RawValue;

use super::Settings;
use super::windows::Event;
use crate::original_key;

pub(super) fn read<'a>(
    record: &'a impl Message,
    settings: &Settings,
    now: Duration,
) -> Result<Event<'a>, String> {
    let key = original_key(record).and_then(|key| str::from_utf8(key).ok());
    let key = key.ok_or("the key is missing, or not UTF-8")?;
    let fields: HashMap<String, &RawValue> = serde_json::from_slice(record.payload().unwrap_or_default())
        .map_err(|_| "the payload is not a JSON object")?;
    let field =
        |name: &str| fields.get(name).map(|json| json.get()).ok_or_else(|| format!("{name} is missing"));

    let text = field(&settings.value_field)?;
    let parse = if text.contains(['e', 'E']) { Decimal::from_scientific } else { Decimal::from_str_exact };
    let value =
        parse(text).map_err(|_| format!("{} is not a number of at most 28 digits", settings.value_field))?;
    let millis = match &settings.time_field {
        Some(name) => millis(field(name)?)
            .ok_or_else(|| format!("{name} is neither RFC 3339 nor epoch milliseconds"))?,
        None => record.timestamp().to_millis().ok_or("the record has no timestamp")?,
    };
    match u128::try_from(millis) {
        Err(_) => Err("the time is before 1970".into()),
        Ok(time) if time > now.saturating_add(settings.max_ahead).as_millis() => {
            Err(format!("the time is more than {:?} ahead of this machine's", settings.max_ahead))
        }
        Ok(_) => Ok(Event { key, millis, value }),
    }
}

fn millis(json: &str) -> Option<i64> {
    json.parse().ok().or_else(|| Some(serde_json::from_str::<Timestamp>(json).ok()?.as_millisecond()))
}

/// The whole record, with what is not UTF-8 in base64.
pub(super) fn set_aside_line(record: &impl Message, reason: &str) -> String {
    let mut line = json!({"reason": reason, "partition": record.partition(), "offset": record.offset(), "timestamp": record.timestamp().to_millis()});
    for (name, bytes) in [("key", original_key(record)), ("payload", record.payload())] {
        match bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| STANDARD.encode(bytes))).transpose() {
            Ok(text) => line[name] = text.into(),
            Err(encoded) => line[format!("{name}_base64")] = encoded.into(),
        }
    }
    format!("{line}\n")
}
