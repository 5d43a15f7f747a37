//! A **lane** is one read of a group: a range of time, and the devices that are wanted throughout it.
//!
//! A group is read once, however many of its members are wanted. It has several lanes only where those change.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use evenkeel_series::{EARLIEST, Member, Members, Window, day_ends};
use evenkeel_store::{GroupId, Placement, later};
use jiff::Timestamp;

/// An end that is left open is the first or the last time there is.
pub(crate) type Period = Range<Timestamp>;

pub(crate) const CONCURRENT_LANES: usize = 32;
pub(crate) const TICK: Duration = Duration::from_nanos(1);

pub(crate) struct Lane {
    pub group: GroupId,
    pub period: Period,
    /// Each member, with its device's place in the fleet.
    pub seats: BTreeMap<Member, usize>,
}

impl Lane {
    pub fn members(&self) -> Members {
        self.seats.keys().copied().collect()
    }

    /// The devices of these members, by member.
    pub fn devices(&self, members: Members) -> [Option<usize>; Members::MOST as usize + 1] {
        let mut devices = [None; _];
        for (member, device) in self.seats.iter().filter(|(member, _)| members.has(**member)) {
            devices[usize::from(*member)] = Some(*device);
        }
        devices
    }
}

pub(crate) fn period(from: Option<Timestamp>, to: Option<Timestamp>) -> Period {
    from.unwrap_or(Timestamp::MIN)..to.unwrap_or(Timestamp::MAX)
}

/// It is empty if they have none.
pub(crate) fn overlap(a: &Period, b: &Period) -> Period {
    a.start.max(b.start)..a.end.min(b.end)
}

pub(crate) fn window(Period { start, end }: &Period, is_descending: bool) -> Window {
    Window::new(
        Some(*start).filter(|it| *it > EARLIEST),
        Some(*end).filter(|it| *it < Timestamp::MAX),
        is_descending,
    )
}

/// The lanes that read these periods of these devices, in order of time. One device's
/// periods must not overlap, and no lane crosses the end of one.
pub(crate) fn lanes<'a>(wanted: impl IntoIterator<Item = (usize, &'a Placement, Period)>) -> Vec<Lane> {
    let mut groups = BTreeMap::<GroupId, Vec<(Member, usize, Period)>>::new();
    for (subject, placement, period) in wanted {
        for (days, membership) in placement.runs() {
            let (first, last) = (day_ends(*days.start()).0.time, day_ends(*days.end()).1.time);
            let part = overlap(&period, &(first..later(last, TICK)));
            if !part.is_empty() {
                groups.entry(membership.group).or_default().push((membership.member, subject, part));
            }
        }
    }
    let mut lanes = Vec::new();
    for (group, parts) in groups {
        let cuts = BTreeSet::from_iter(parts.iter().flat_map(|(.., part)| [part.start, part.end]));
        for (&start, &end) in cuts.iter().zip(cuts.iter().skip(1)) {
            let present = parts.iter().filter(|(.., part)| part.contains(&start));
            let seats = BTreeMap::from_iter(present.map(|(member, subject, _)| (*member, *subject)));
            lanes.extend((!seats.is_empty()).then(|| Lane {
                group: group.clone(),
                period: start..end,
                seats,
            }));
        }
    }
    lanes.sort_by_key(|lane| lane.period.start);
    lanes
}
