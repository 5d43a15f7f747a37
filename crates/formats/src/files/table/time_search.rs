//! Chooses a table's time columns, by their names and their profiles.

use std::cmp::Reverse;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::plan::find_column;
use super::profile::{Column, Profile};
use super::time_columns::{Clock, TimeColumns};
use crate::files::names;
use crate::files::times::{Likeness, TimeProfile};
use crate::files::{ReadingOptions, Refusal};

/// A table's names and profiles, side by side.
pub struct Table<'a> {
    pub names: &'a [&'a str],
    pub profile: &'a Profile,
    /// The columns that the user has given another use.
    pub spoken_for: &'a [usize],
    pub options: &'a ReadingOptions,
    pub now: Timestamp,
}

impl Table<'_> {
    pub fn time_columns(&self, anchor: usize) -> Result<TimeColumns> {
        let naming = &self.options.naming;
        let wanted =
            naming.time_column.iter().map(|name| find_column(self.names, name, "--time-column", &[]));
        match wanted.collect::<Result<Vec<_>>>()?[..] {
            [] => {}
            [date] => return Ok(self.with_its_clock(date)),
            ref date => return Ok(TimeColumns { date: date.into(), is_in_parts: false, clock: Clock::None }),
        }
        let candidates = self.free().filter(|at| self.could_be_time(*at));
        let best = candidates.map(|date| self.with_its_clock(date)).max_by_key(|time| self.rank(time));
        let in_parts = names::date_parts(self.names).map(|date| TimeColumns {
            clock: self.clock_for(date[2], true),
            date,
            is_in_parts: true,
        });
        let has_finer_parts = in_parts.as_ref().is_some_and(TimeColumns::has_clock_column);
        // Reading a column that is named for the time will say what is wrong with it.
        let named =
            self.free().find(|at| naming.is_time(self.names[*at])).map(|date| self.with_its_clock(date));
        match best.filter(|time| self.has_clock(time) || !has_finer_parts).or(in_parts).or(named) {
            Some(time) => self.check_has_no_rival(&time).map(|()| time),
            None if self.profile.rows == 0 || self.options.times.has_format() => {
                Ok(self.with_its_clock(anchor))
            }
            None => {
                let name = self.names[anchor];
                bail!(Refusal::BadFile(format!(
                    "no column is clearly the time, and {name:?} may be an id; give --time-column"
                )))
            }
        }
    }

    pub fn profile_of(&self, time: &TimeColumns) -> Option<&TimeProfile> {
        self.time_in(time.date[0]).filter(|_| !time.is_in_parts).map(|(_, profile)| profile)
    }

    /// Whether a device's rows share their date.
    pub fn date_repeats(&self, time: &TimeColumns) -> bool {
        time.date.iter().all(|column| self.column(*column).repeats)
    }

    fn column(&self, at: usize) -> &Column {
        &self.profile.columns[at]
    }

    fn time_in(&self, at: usize) -> Option<&(Likeness, TimeProfile)> {
        self.column(at).time.as_ref()
    }

    fn free(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.names.len()).filter(|column| !self.spoken_for.contains(column))
    }

    fn could_be_time(&self, at: usize) -> bool {
        let (name, has_format) = (self.names[at], self.options.times.has_format());
        let is_named = self.options.naming.is_time(name);
        let has_dates =
            || self.free().any(|other| self.has_dates(other) && !names::is_other_event(self.names[other]));
        match self.time_in(at) {
            None => is_named && has_format && !self.column(at).starts_with_clock,
            Some(_) if is_named || names::is_epoch(name) || self.has_dates(at) => true,
            Some(_) if has_format => at == 0 || self.options.naming.suggests_time(name),
            Some(_) => self.looks_like_epoch(at) && !has_dates(),
        }
    }

    fn has_dates(&self, at: usize) -> bool {
        let is_compact = |profile: &TimeProfile| !profile.has_other_digits && !names::is_id(self.names[at]);
        self.time_in(at)
            .is_some_and(|(likeness, profile)| *likeness > Likeness::Digits || is_compact(profile))
    }

    /// An id or a counter has as many digits as an epoch time. So two of these must hold: the column is named like
    /// a time, it changes, and it comes first and is of this century.
    fn looks_like_epoch(&self, at: usize) -> bool {
        let Some((_, profile)) = self.time_in(at).filter(|_| !self.has_dates(at)) else { return false };
        let signs = [
            self.options.naming.suggests_time(self.names[at]),
            self.column(at).varies || self.profile.rows == 1,
            at == 0 && profile.looks_recent(self.now),
        ];
        signs.into_iter().filter(|sign| *sign).count() >= 2 && !names::is_id(self.names[at])
    }

    fn with_its_clock(&self, date: usize) -> TimeColumns {
        let (times, profile) = (&self.options.times, self.time_in(date).map(|(_, profile)| profile));
        // A pattern that reads the date alone has no room for a clock.
        let is_whole = |it: &TimeProfile| {
            it.has_clock || (times.has_format() && it.example().is_some_and(|it| times.can_parse(it)))
        };
        let is_complete = profile.is_none_or(is_whole);
        let clock = if is_complete { Clock::None } else { self.clock_for(date, self.column(date).repeats) };
        TimeColumns { date: vec![date], is_in_parts: false, clock }
    }

    /// In daily rows, a time of day or an hour may be a value, such as that of the sunrise. So it must be named
    /// as a clock, or as its date is, or else the days must be divided.
    fn clock_for(&self, date: usize, divides_days: bool) -> Clock {
        let first_word = |at: usize| names::words(self.names[at]).next();
        let is_named = |at: usize| {
            names::is_clock(self.names[at])
                || self.options.naming.is_time(self.names[at])
                || first_word(date) == first_word(at)
        };
        let may_guess = self.column(date).repeats && self.options.naming.time_column.is_empty();
        // Such as 0915. In daily rows, only a leading zero tells that from an amount.
        let is_bare_clock = |at: usize| {
            let column = self.column(at);
            let has_shape = column.has_only_digits() && matches!(column.widths, Some((4, 4) | (6, 6)));
            has_shape
                && names::is_clock(self.names[at])
                && (self.column(date).repeats || column.numbers.padded > 0)
        };
        let clocks = self.free().filter(|at| {
            (self.column(*at).starts_with_clock || is_bare_clock(*at))
                && (is_named(*at) || (may_guess && !names::is_clock_value(self.names[*at])))
        });
        let Some(clock) = clocks.min_by_key(|at| (!is_named(*at), *at < date)) else {
            let is_usable = |at: &usize| {
                divides_days && self.column(*at).has_only_digits() && !self.spoken_for.contains(at)
            };
            let parts = Vec::from_iter(names::clock_parts(self.names).into_iter().take_while(is_usable));
            return if parts.is_empty() { Clock::None } else { Clock::Parts(parts) };
        };
        let next = self.profile.columns.get(clock + 1).and_then(|column| column.first.as_ref());
        let has_half = next.is_some_and(|(_, cell)| ["am", "pm"].contains(&&*names::plain(cell)));
        Clock::Whole((clock..=clock + usize::from(has_half)).collect())
    }

    fn has_clock(&self, time: &TimeColumns) -> bool {
        time.has_clock_column()
            || (!time.is_in_parts && self.profile_of(time).is_none_or(|profile| profile.has_clock))
    }

    fn rank(&self, time: &TimeColumns) -> impl Ord + use<> {
        let (at, naming) = (time.date[0], &self.options.naming);
        let name = self.names[at];
        let varies = time.columns().any(|column| self.column(column).varies);
        let has_clock = self.has_clock(time);
        let is_named = naming.is_time(name) && (varies || has_clock);
        let is_own = !names::is_other_event(name);
        let suggests_time = naming.suggests_time(name);
        (is_named, is_named && has_clock, is_own, varies || is_named, at == 0, suggests_time, Reverse(at))
    }

    /// Refuses a choice where another column may be the time, or the rest of it.
    fn check_has_no_rival(&self, time: &TimeColumns) -> Result<()> {
        let (naming, name) = (&self.options.naming, self.names[time.date[0]].trim());
        let (is_named, has_clock) = (naming.is_time(name), self.has_clock(time));
        let is_rival = |at: &usize| {
            let (other, column) = (self.names[*at], self.column(*at));
            let has_digits =
                column.first.as_ref().is_some_and(|(_, cell)| cell.contains(|c: char| c.is_ascii_digit()));
            let tells_rows_apart =
                self.date_repeats(time) && !(is_named && has_clock) && names::divides_a_day(other);
            // Such as 9 AM, or 0915.
            let is_odd_clock = !has_clock
                && names::is_clock(other)
                && (column.numbers.count == 0 || (column.has_only_digits() && column.widths == Some((4, 4))));
            let completes = !time.has_clock_column() && has_digits && (tells_rows_apart || is_odd_clock);
            let is_unsure = !time.is_in_parts && (!naming.suggests_time(name) || names::is_other_event(name));
            self.column(*at).varies && (completes || (is_unsure && self.looks_like_epoch(*at)))
        };
        let Some(other) = self.free().filter(|at| !time.columns().any(|own| own == *at)).find(is_rival)
        else {
            return Ok(());
        };
        bail!(Refusal::BadFile(format!(
            "the time seems to be in {name:?}, but {:?} may be the time or a part of it; give --time-column for each \
             column of the time, and for several a --time-format such as '%Y-%m-%d %H%M'",
            self.names[other].trim()
        )))
    }
}
