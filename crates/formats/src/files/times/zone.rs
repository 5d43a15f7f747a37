//! The zone that a file states, in a column's name or above its header.

use std::sync::LazyLock;

use jiff::tz::{Offset, TimeZone};
use regex_lite::Regex;

use crate::files::excerpt;
use crate::files::names::{has_word, is_zone, words};
use crate::files::rows::{Row, Separator};

/// People write CET for summer time too, and IST is three zones. So none of these is taken on trust.
const ABBREVIATIONS: &str = "cet cest mez mesz eet eest wet west bst ist msk jst kst hkt sgt est edt cst cdt mst mdt pst pdt \
    akst akdt hst ast adt aest aedt acst awst nzst nzdt eastern central mountain pacific";

static PLACE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[A-Za-z]+(?:/[A-Za-z0-9_+-]+)+|[(\[][A-Za-z_ ]{4,}[)\]]"));
/// Nearly every zone's abbreviation ends in T.
static ABBREVIATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:[(\[]|[a-z] ?)([A-Z]{1,3}T)(?:[)\] ]|$)"));
/// Windows puts places after the offset, and means their summer time too.
static OFFSET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:(?:utc|gmt)\s*([+−-])\s*(\d\d?)(?:([:.])?(\d\d?))?|(?:^|[\s(\[])([+−-])(\d\d):?(\d\d))\b(?<places>\)\s+[a-z])?",
    )
});
static LABEL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)time[ _-]?zone|zeitzone|\btz\b|(?:utc|gmt)[ _-]?offset"));
/// A note that may go on to say what zone the times are in.
static REMARK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:times|timestamps|dates|local time|time is|time in|zone)\b"));
/// A setting whose whole value is an offset, whatever the setting is called.
static LONE_OFFSET: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(?:^|[=:])\s*((?:utc|gmt)\s*[+−-][\s\d:.]+)$"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[derive(Clone, Debug)]
pub enum StatedZone {
    Known(TimeZone),
    /// The file's own words, which the user must translate.
    Unclear(String),
}

pub fn parse(name: &str) -> Result<TimeZone, jiff::Error> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name)
}

pub fn name(zone: &TimeZone) -> String {
    let offset = || zone.to_fixed_offset().map(|offset| format!("UTC{offset}")).unwrap_or_default();
    zone.iana_name().map_or_else(offset, Into::into)
}

/// Such as `Europe/Berlin`, or `(Berlin)`.
fn place(text: &str) -> Option<TimeZone> {
    if text.contains('/') {
        return TimeZone::get(text).ok();
    }
    let city = format!("/{}", text[1..text.len() - 1].replace(' ', "_"));
    let is_it =
        |name: &str| name.ends_with(&city) && !name.starts_with("Etc/") && !has_word(ABBREVIATIONS, text);
    TimeZone::get(jiff::tz::db().available().find(|name| is_it(name.as_str()))?.as_str()).ok()
}

impl StatedZone {
    /// The zone in a text that is about the time, such as its column's name.
    pub fn find(text: &str) -> Option<Self> {
        let unclear = || Self::Unclear(excerpt(text.trim()));
        if let Some(zone) = PLACE.find_iter(text).find_map(|name| place(name.as_str())) {
            return Some(Self::Known(zone));
        }
        let with_signs = text.replace('_', " ").replace("plus", "+").replace("minus", "-");
        if let Some(parts) = OFFSET.captures(&with_signs) {
            let part =
                |named: usize, bare: usize| parts.get(named).or(parts.get(bare)).map_or("", |it| it.as_str());
            let minutes =
                part(2, 6).parse::<i32>().unwrap_or(0) * 60 + part(4, 7).parse::<i32>().unwrap_or(0);
            let offset =
                Offset::from_seconds(if part(1, 5) == "+" { 60 * minutes } else { -60 * minutes }).ok();
            let is_plain = part(3, 3) != "." && (minutes == 0 || parts.name("places").is_none());
            let zone = offset.filter(|_| is_plain).map(Offset::to_time_zone);
            return Some(zone.map_or_else(unclear, Self::Known));
        }
        let abbreviation = ABBREVIATION.captures(text).filter(|parts| !["GMT", "UT"].contains(&&parts[1]));
        if has_word(ABBREVIATIONS, text) || abbreviation.is_some() {
            return Some(unclear());
        }
        has_word("utc gmt universal zulu", text).then_some(Self::Known(TimeZone::UTC))
    }

    /// A time that is called local is in some zone, if nothing says which.
    pub(super) fn of_local(name: &str) -> Option<Self> {
        let is_local = ["local", "lokal", "ortszeit"].iter().any(|stem| name.to_lowercase().contains(stem));
        is_local.then(|| Self::Unclear(excerpt(name.trim())))
    }

    /// The zone in a value that can only be one.
    fn of_value(text: &str) -> Self {
        let text = text.trim_matches(|c: char| c.is_whitespace() || ":=".contains(c));
        // A number without a sign may count minutes, or quarter hours.
        let hours = text.parse().ok().filter(|hours: &i8| *hours == 0 || text.starts_with(['+', '-']));
        let hours = hours.or((text == "Z").then_some(0)).filter(|hours| hours.unsigned_abs() <= 14);
        let by_hours = || Some(Self::Known(Offset::from_hours(hours?).ok()?.to_time_zone()));
        Self::find(text).or_else(by_hours).unwrap_or_else(|| Self::Unclear(excerpt(text)))
    }

    /// The zone in a column or field that has one in each row.
    pub fn in_column(name: &str, first: &str, varies: bool) -> Option<Self> {
        // A zone may also be a part of a building, and an offset a sensor's.
        let is_shown =
            has_word("zone offset", name) && first.contains(['/', ':']) && Self::find(first).is_some();
        let stated =
            if varies { Self::Unclear(format!("{first}, and others")) } else { Self::of_value(first) };
        (is_zone(name) || is_shown).then_some(stated)
    }

    /// The zone in rows that are no data. What they say of the times counts for more than the station's zone.
    pub fn in_notes<'a>(rows: impl Iterator<Item = &'a Row>, separator: Separator) -> Option<Self> {
        let rows = Vec::from_iter(rows.map(|row| match separator {
            Separator::Mark(_) => Vec::from_iter(row.cells.iter().map(String::from)),
            Separator::Spaces { .. } => vec![Vec::from_iter(&row.cells).join(" ")],
        }));
        let mut found = Vec::new();
        for (number, cells) in rows.iter().enumerate() {
            for (column, cell) in cells.iter().enumerate() {
                let rest =
                    |from: usize| [&cell[from..], cells.get(column + 1).map_or("", String::as_str)].join(" ");
                if let Some(label) = LABEL.find(cell) {
                    // Its value follows it, or stands below it.
                    let below =
                        rows.get(number + 1).and_then(|cells| cells.get(column)).filter(|_| cells.len() > 2);
                    let value = below.map_or_else(|| rest(label.end()), Clone::clone);
                    let zone = Self::find(&rest(label.end()))
                        .or_else(|| words(&value).next().map(|_| Self::of_value(&value)));
                    found.extend(zone.map(|zone| (false, zone)));
                } else if let Some(remark) = REMARK.find(cell) {
                    // A zone may also be a building's west wing.
                    let is_about_time = !has_word("zone", remark.as_str());
                    let zone = Self::find(&rest(remark.end()))
                        .filter(|zone| is_about_time || matches!(zone, Self::Known(_)));
                    found.extend(zone.map(|zone| (true, zone)));
                }
            }
        }
        let lone = || rows.iter().flatten().find_map(|cell| Self::find(&LONE_OFFSET.captures(cell)?[1]));
        let rank = |(is_remark, zone): &(bool, Self)| (!is_remark, matches!(zone, Self::Unclear(_)));
        found.into_iter().min_by_key(rank).map(|(_, zone)| zone).or_else(lone)
    }
}
