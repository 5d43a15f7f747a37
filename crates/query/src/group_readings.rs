//! Pages of a fleet's readings, in order of group and then of time.
//!
//! In order of device, a group's items and objects are read again for each page of each member. Here they are read once.

use std::sync::Arc;

use evenkeel_series::{Position, Reading};
use evenkeel_store::{GroupName, Hex64, Result, Scan};
use evenkeel_table::{Id, Page, PageRequest};
use futures::future::try_join_all;
use jiff::Timestamp;
use tokio::time::Instant;

use crate::lanes::{CONCURRENT_LANES, Lane, TICK, lanes, period, window};
use crate::lifetime::Source;
use crate::{FleetQuery, Subject};

/// A group, and how far it has been read. It is always parked, as it tells of devices that a key may not see.
type Place = (GroupName, Hex64, Position);

fn place_in(lane: &Lane, position: Position) -> Place {
    (lane.group.name.clone(), lane.group.registration, position)
}

fn end_of(lane: &Lane) -> Place {
    place_in(lane, Position::last_at(lane.period.end - TICK))
}

/// The readings that are wanted, each with its lane.
#[derive(Default)]
struct Found<'a> {
    readings: Vec<(&'a Id, Reading)>,
    lanes: Vec<&'a Lane>,
    /// How far it looked, unless that is the end.
    stopped: Option<Place>,
}

impl FleetQuery<'_> {
    /// A page can be short or empty, and have a cursor.
    pub async fn readings_by_group(&self, page: &PageRequest) -> Result<Page<(Id, Reading)>> {
        self.plan.check()?;
        let scope = self.scope("readings by group");
        let (parked, began) = scope.open::<(Hex64, Timestamp)>(page)?.unzip();
        let start: Option<Place> = match parked {
            Some(id) => Some(self.parked(id).await?),
            None => None,
        };
        let (subjects, period) = (self.subjects(began).await?, period(self.plan.from, self.plan.to));
        self.plan.check_left(&subjects, Source::Readings, &period)?;
        let left = |subject| self.plan.left_of(subject, Source::Readings, period.clone());
        let mut lanes = lanes(subjects.iter().enumerate().map(|(at, it)| (at, &it.placement, left(it))));
        lanes.retain(|lane| Some(end_of(lane)) > start);
        lanes.sort_by_cached_key(end_of);

        let found = self.search_lanes(&lanes, &subjects, start, page.limit).await?;
        let items = self.page_of(&found.readings, page.limit)?;
        let end = match items.len().checked_sub(1).filter(|_| items.len() < found.readings.len()) {
            Some(last) => Some(place_in(found.lanes[last], found.readings[last].1.range().1)),
            None => found.stopped,
        };
        let next = match end {
            Some(end) => Some(scope.seal(&(self.park(&end).await?, began.unwrap_or(self.now)))),
            None => None,
        };
        Ok(Page { items, next })
    }

    /// It looks for `count` readings. As many lanes as are likely to fit are read at once.
    async fn search_lanes<'a>(
        &self,
        mut lanes: &'a [Lane],
        subjects: &'a [Arc<Subject>],
        mut place: Option<Place>,
        count: usize,
    ) -> Result<Found<'a>> {
        let (mut found, mut weight, mut width) = (Found::default(), 0, 1);
        while !lanes.is_empty() {
            let (some, room) = (&lanes[..width.min(lanes.len())], count - found.readings.len());
            let read = |lane: &'a Lane| {
                let own = place.as_ref().filter(|place| **place == place_in(lane, place.2));
                let (after, count) =
                    (own.map(|place| place.2), if self.plan.is_a_search() { count } else { room });
                let scan = Scan::new(window(&lane.period, false), after, count);
                self.read_lane(lane, subjects, Scan { weight: scan.weight / some.len(), ..scan })
            };
            let chunks = try_join_all(Vec::from_iter(some.iter().map(read))).await?;
            let (mut scanned, mut is_midway) = (0, false);
            for (lane, chunk) in some.iter().zip(chunks) {
                scanned += chunk.readings.len();
                for reading in chunk.readings {
                    let subject = &subjects[lane.seats[&reading.member()]];
                    if self.plan.admits(subject, &reading) {
                        weight += reading.weight();
                        found.readings.push((&subject.placement.device, reading));
                        found.lanes.push(lane);
                    }
                }
                place = Some(chunk.end.map_or_else(|| end_of(lane), |end| place_in(lane, end)));
                is_midway = place < Some(end_of(lane));
                if is_midway {
                    break;
                }
                lanes = &lanes[1..];
            }
            if found.readings.len() >= count || weight >= Scan::MAX_WEIGHT || Instant::now() >= self.deadline
            {
                break;
            }
            let fitting = (count - found.readings.len()) * some.len() / scanned.max(1);
            width = if is_midway { 1 } else { fitting.clamp(1, CONCURRENT_LANES) };
        }
        Ok(Found { stopped: place.filter(|_| !lanes.is_empty()), ..found })
    }
}
