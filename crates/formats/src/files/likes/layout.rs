//! Finds a likes file's separator, and the columns of its users and its time.

use std::borrow::Cow;
use std::cmp::Reverse;

use anyhow::Result;

use crate::files::names::{self, plain};
use crate::files::report::Reason;
use crate::files::rows::{Row, Separator};
use crate::files::source::Source;
use crate::files::times::{StatedZone, Times, is_clock, with_clock};
use crate::files::{Refusal, bad_line, is_digits};

/// In each list, the surest name comes first.
const FROM_NAMES: &str = "from liker likedby rater swiper follower sender giver actor voter source src";
const TO_NAMES: &str = "to liked likee rated ratee swiped swipee followee followed receiver recipient target dst dest destination likes other";
const TIME_STARTS: &str = "likedat likedon liketime likedate swipedat timestamp date time created when";
/// What may stand before or after a user's name, as in `from_user_id`.
const FILLERS: [&str; 8] = ["uuid", "user", "member", "profile", "account", "node", "name", "id"];

pub struct Layout {
    pub separator: Separator,
    /// The header, or else the first like.
    pub first: Row,
    pub has_header: bool,
    pub users: [usize; 2],
    /// None, or the time's column, or a date's and a clock's.
    pub time: Vec<usize>,
    pub zone: Option<StatedZone>,
}

impl Layout {
    pub fn find(source: &Source, times: Option<&Times>) -> Result<Self> {
        let mut headless = Vec::new();
        for separator in Separator::MARKS {
            let head = source.head(separator)?;
            let layout = |first: &Row, has_header, users, time: Vec<usize>| {
                let mut layout =
                    Self { separator, first: first.clone(), has_header, users, time, zone: None };
                let in_name = layout.time_names().find_map(StatedZone::find);
                let notes = head.iter().take_while(|row| row.line < first.line);
                layout.zone = in_name.or_else(|| StatedZone::in_notes(notes, separator));
                layout
            };
            let header = head.iter().take(100).enumerate().find_map(|(at, row)| Some((at, users_in(row)?)));
            if let Some((at, users)) = header {
                let first_like = head[at + 1..].iter().find(|row| row.mark.is_none());
                return Ok(layout(&head[at], true, users, time_in(&head[at], first_like)));
            }
            let rows = Vec::from_iter(head.iter().filter(|row| row.filled() > 1 && row.mark.is_none()));
            let Some(first) = rows.first() else { continue };
            let is_time = |cell: &str| times.is_none_or(|times| times.likeness(cell).is_some());
            let time = Vec::from_iter((first.filled() == 3 && is_time(first.cell(2))).then_some(2));
            headless.push((rows.len(), starts_with_a_header(&rows), layout(first, false, [0, 1], time)));
        }
        match headless.into_iter().min_by_key(|(rows, ..)| Reverse(*rows)) {
            None => Err(Refusal::BadFile("found no from,to rows".into()).into()),
            Some((_, true, layout)) if source.skip_rows == 0 => Err(bad_line(
                layout.first.line,
                "looks like a header, but does not say who likes whom; name the columns from and to, \
                 or give --skip-rows to read them in that order",
            )),
            Some((.., layout)) => Ok(layout),
        }
    }

    pub fn reason_to_skip(&self, row: &Row) -> Option<Reason> {
        if self.has_header && row.repeats(&self.first) {
            Some(Reason::HeaderAgain)
        } else if row.mark.is_some() {
            Some(Reason::Comment)
        } else {
            (row.line < self.first.line).then_some(Reason::AboveHeader)
        }
    }

    pub fn time_names(&self) -> impl Iterator<Item = &str> {
        self.time.iter().filter(|_| self.has_header).map(|column| self.first.cell(*column))
    }

    pub fn time_of<'a>(&self, row: &'a Row) -> Option<Cow<'a, str>> {
        let date = Some(row.cell(*self.time.first()?)).filter(|cell| !cell.is_empty())?;
        Some(self.time.get(1).map_or(date.into(), |clock| with_clock(date, row.cell(*clock)).into()))
    }
}

/// The name without its fillers.
fn core_of(name: &str) -> String {
    let mut core = plain(name);
    while let Some(rest) = FILLERS.iter().find_map(|it| core.strip_suffix(it).or(core.strip_prefix(it))) {
        core = rest.into();
    }
    core
}

/// The columns of `from` and `to`, if the row is a header.
fn users_in(row: &Row) -> Option<[usize; 2]> {
    // An id is preferred to a display name, and to a flag such as `liked`.
    let best_of = |list: &str| {
        let rank = |(column, name): (usize, &str)| {
            let place = list.split(' ').position(|known| known == core_of(name))?;
            Some(((place > 0, plain(name).contains("name"), !plain(name).ends_with("id"), place), column))
        };
        row.filled_cells().filter_map(rank).min().map(|(_, column)| column)
    };
    // `user_id` is whichever of the two has no name of its own.
    let is_bare = |(_, name): &(usize, &str)| core_of(name).is_empty() && plain(name).len() > "id".len();
    let bare = row.filled_cells().filter(is_bare).min_by_key(|(_, name)| plain(name).contains("name"));
    let bare = bare.map(|(column, _)| column);
    Some([best_of(FROM_NAMES).or(bare)?, best_of(TO_NAMES).or(bare)?]).filter(|[from, to]| from != to)
}

fn time_in(header: &Row, first_like: Option<&Row>) -> Vec<usize> {
    let is_a_clock = |column: usize| first_like.is_some_and(|row| is_clock(row.cell(column)));
    let rank = |(column, name): (usize, &str)| {
        let place = TIME_STARTS.split(' ').position(|start| plain(name).starts_with(start));
        let place = place.or((plain(name) == "ts").then_some(0))?;
        (!is_a_clock(column) && !names::is_zone(name) && !names::has_word("by", name))
            .then_some((place, column))
    };
    let Some((_, date)) = header.filled_cells().filter_map(rank).min() else { return Vec::new() };
    let has_clock = first_like.is_some_and(|row| row.cell(date).contains(':'));
    let clock = header
        .filled_cells()
        .find(|(column, name)| !has_clock && is_a_clock(*column) && names::mentions_time(name));
    [date].into_iter().chain(clock.map(|(column, _)| column)).collect()
}

/// Whether the first row is words where the others have numbers, or names what its cells are.
fn starts_with_a_header(rows: &[&Row]) -> bool {
    let (first, rest) = (rows[0], &rows[1..]);
    let stands_out = |test: fn(&str) -> bool| {
        [0, 1].iter().all(|at| !test(first.cell(*at)) && rest.iter().all(|row| test(row.cell(*at))))
    };
    let is_no_number = !rest.is_empty() && stands_out(is_digits);
    let has_no_digit = rest.len() > 2 && stands_out(|cell| cell.contains(|c: char| c.is_ascii_digit()));
    // `user1,user2` is a header above ann and bob, and a like above user3 and user4.
    let names_users = !rest.is_empty() && stands_out(|cell| !cell.to_lowercase().starts_with("user"));
    let names_an_id =
        |at: usize| names::words(first.cell(at)).skip(1).last().is_some_and(|word| word == "id");
    is_no_number || has_no_digit || names_users || names_an_id(0) || names_an_id(1)
}
