//! What a whole column shows about its times, and what that settles.

use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::interval::{self, RangeSigns};
use super::spelled::{Spelled, as_iso};
use super::{DateOrder, StatedZone, Times, Written, complaint, digits};
use crate::files::bad_line;
use crate::parse_instant;

/// Before this, a number is more likely an id than an epoch time.
const RECENT_FROM: Timestamp = Timestamp::constant(946_684_800, 0);

#[derive(Clone, Debug, Default)]
pub struct TimeProfile {
    /// The first cell, and its line.
    first: Option<(u64, String)>,
    previous: String,
    /// Whether a cell says more than a date and its midnight do.
    pub has_clock: bool,
    pub has_local: bool,
    /// Whether a cell is a number that is no date such as `20260314`.
    pub has_other_digits: bool,
    /// Whether a date has several times of day.
    pub divides_days: bool,
    /// Of the dates whose spelling leaves their order open.
    open: Option<OpenDates>,
    /// The patterns under which every cell is a date without marks.
    patterns: Vec<&'static str>,
    ranges: RangeSigns,
}

#[derive(Clone, Debug)]
struct OpenDates {
    first: (u64, String),
    is_usually_day_first: bool,
    has_short_year: bool,
    /// The column as each of [`DateOrder::ALL`] reads it.
    readings: [Trial; 3],
}

#[derive(Clone, Copy, Debug, Default)]
struct Trial {
    /// The first line that is no date in this order.
    fails_at: Option<u64>,
    previous: Option<Date>,
    latest: Option<Date>,
    /// How often a row is one day from the row before it, and how often about a year or more.
    day_steps: u64,
    leaps: u64,
}

impl TimeProfile {
    /// For times that were not profiled, as they are made of several columns or have no known form.
    pub fn unknown() -> Self {
        Self { has_clock: true, has_local: true, ..Self::default() }
    }

    pub fn see(&mut self, line: u64, text: &str) {
        if self.first.is_none() {
            (self.first, self.patterns) = (Some((line, text.into())), digits::patterns_of(text).collect());
        } else if self.previous == text {
            return;
        }
        if !self.patterns.is_empty() {
            self.patterns.retain(|pattern| digits::patterns_of(text).any(|own| own == *pattern));
        }
        self.previous.replace_range(.., text);
        let text = match interval::as_range(text) {
            Some((start, ends)) => {
                self.ranges.see(ends);
                self.has_clock = true;
                start
            }
            None => interval::start_of(text),
        };
        if digits::as_number(text).is_some() {
            self.has_clock |= text.len() != "yyyymmdd".len();
            let is_compact = digits::as_compact(text).is_some();
            self.has_local |= is_compact;
            self.has_other_digits |= !is_compact;
        } else if let Some(written) = as_iso(text) {
            self.has_clock |= !matches!(written, Written::Local(local) if local == local.start_of_day());
            self.has_local |= matches!(written, Written::Local(_));
        } else if let Some(spelled) = Spelled::find(text) {
            self.has_clock |= spelled.has_clock();
            self.has_local |= !spelled.has_offset();
            if spelled.certain_order().is_none() {
                self.see_open_date(line, text, &spelled);
            }
        } else {
            // Only --time-format can read it.
            (self.has_clock, self.has_local) = (true, true);
        }
    }

    fn see_open_date(&mut self, line: u64, text: &str, spelled: &Spelled) {
        let open = self.open.get_or_insert_with(|| OpenDates {
            first: (line, text.into()),
            is_usually_day_first: spelled.is_usually_day_first(),
            has_short_year: spelled.has_short_year(),
            readings: Default::default(),
        });
        for (trial, order) in open.readings.iter_mut().zip(DateOrder::ALL) {
            let Some(date) = spelled.date(order) else {
                trial.fails_at.get_or_insert(line);
                continue;
            };
            let previous = trial.previous.replace(date);
            let days = previous.map(|previous| date.duration_since(previous).as_hours().abs() / 24);
            self.divides_days |= days == Some(0);
            trial.day_steps += u64::from(days == Some(1));
            trial.leaps += u64::from(days >= Some(300));
            trial.latest = trial.latest.max(Some(date));
        }
    }

    pub fn example(&self) -> Option<&str> {
        self.first.as_ref().map(|(_, text)| text.as_str())
    }

    /// Whether its first cell is a date, or an epoch time of this century that is not far ahead.
    pub fn looks_recent(&self, now: Timestamp) -> bool {
        let is_recent = |time| (RECENT_FROM..=now + jiff::SignedDuration::from_hours(24)).contains(&time);
        self.example().is_some_and(|text| {
            digits::as_compact(text).is_some() || parse_instant(text).is_ok_and(is_recent)
        })
    }
}

impl Times {
    /// Fills in what the flags left open, or refuses a column that could be read in two ways.
    pub fn settled<'a>(
        &self,
        profile: &TimeProfile,
        stated_zone: Option<StatedZone>,
        time_names: impl IntoIterator<Item = &'a str>,
        now: Timestamp,
    ) -> Result<Self> {
        let stated_zone = stated_zone.or_else(|| time_names.into_iter().find_map(StatedZone::of_local));
        let mut times = Self { stated_zone, has_ranges: profile.ranges.are_enough(), ..self.clone() };
        if self.time_format.is_none() {
            times.time_format = pattern_of(profile, now)?.map(Into::into);
            if let Some(open) = profile.open.as_ref().filter(|_| self.date_order.is_none()) {
                times.date_order = open.order(profile.divides_days, now)?;
            }
        }
        Ok(times)
    }
}

/// The pattern of a column of digits that are all dates without marks.
fn pattern_of(profile: &TimeProfile, now: Timestamp) -> Result<Option<&'static str>> {
    let (Some((line, text)), Some(&pattern)) = (&profile.first, profile.patterns.first()) else {
        return Ok(None);
    };
    if digits::as_compact(text).is_some() {
        return Ok(None);
    }
    // As epoch seconds, 2026031410 is years ahead.
    if pattern.starts_with("%Y") && parse_instant(text).is_ok_and(|time| time > now) {
        return Ok(Some(pattern));
    }
    let problem =
        format!("could be a date without marks; give --time-format epoch, or a pattern such as '{pattern}'");
    Err(bad_line(*line, complaint(text, &problem)))
}

impl OpenDates {
    /// `None` leaves it to each date, which is refused unless it is the same in every order.
    fn order(&self, divides_days: bool, now: Timestamp) -> Result<Option<DateOrder>> {
        let trials = || DateOrder::ALL.into_iter().zip(self.readings);
        let possible = Vec::from_iter(trials().filter(|(_, trial)| trial.fails_at.is_none()));
        let (usual, tomorrow) = (self.readings[0], Offset::UTC.to_datetime(now).date().tomorrow().ok());
        // With a short year, one bad date can leave a wrong order as the only possible one.
        let keeps_usual = self.is_usually_day_first && (self.has_short_year || usual.fails_at.is_none());
        if !keeps_usual {
            return Ok(match possible[..] {
                [(order, trial)] => Some(order).filter(|_| trial.latest <= tomorrow || !self.has_short_year),
                // The order that holds the longest, so that the error is about the line that breaks it.
                [] => trials().rev().max_by_key(|(_, trial)| trial.fails_at).map(|(order, _)| order),
                _ => None,
            });
        }
        // Monthly readings, from 01.01. to 01.02., would be a day apart with the month first. So only rows
        // that divide their days speak for that order.
        let fits_better = |(order, trial): &(DateOrder, Trial)| {
            let is_steadier = match order {
                DateOrder::Ymd => trial.leaps < usual.leaps,
                _ => divides_days && trial.day_steps > usual.day_steps + 1,
            };
            trial.latest <= tomorrow && (is_steadier || usual.latest > tomorrow)
        };
        match possible.iter().find(|trial| fits_better(trial)) {
            None => Ok(Some(DateOrder::Dmy)),
            Some((order, _)) => {
                let order = format!("{order:?}").to_lowercase();
                let problem = format!(
                    "may not have its day first: the dates fit {order} better; give --date-order {order}, or dmy"
                );
                Err(bad_line(self.first.0, complaint(&self.first.1, &problem)))
            }
        }
    }
}
