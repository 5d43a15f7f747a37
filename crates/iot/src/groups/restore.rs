//! Makes rosters and devices agree again, after a table was restored or lost.
//!
//! A seat is recorded three times: in its roster, in its device, and in every object that has its readings. Any one is
//! enough. An object shows only the days that have readings, so a seat that is known from those alone ends there.

use std::collections::BTreeMap;

use evenkeel_series::{Member, Members};
use evenkeel_store::{Hex64, Result, SeenMember, Stay};
use evenkeel_table::Error::Corrupt;
use evenkeel_table::{Id, Result as TableResult, Scan, Stored, Table};
use futures::{TryStreamExt, future};

use super::roster::{Roster, Seat, Standing};
use crate::{Device, Iot};

type SeatKey = (Hex64, Member);

/// `find` gives the device that has this id and registration. It may have to register it, and may refuse.
pub(crate) async fn restore(
    iot: &Iot,
    mut find: impl AsyncFnMut(&Id, Hex64) -> Result<Option<Device>>,
) -> Result<()> {
    let (table, data) = (&iot.devices.table, &iot.devices.rosters.table);
    let stored = BTreeMap::from_iter(
        sound::<Roster>(data, |_| true).await?.into_iter().map(|it| (it.registration, it)),
    );
    let devices = sound(table, |device: &Device| !device.stays().is_empty()).await?;
    let seats = all_seats(iot.store.rebuilder.members_in_bucket().await?, &devices, &stored);

    let mut rosters = stored.clone();
    let scanned = BTreeMap::from_iter(devices.iter().map(|device| (device.registration(), device.stays())));
    let mut by_device = BTreeMap::<_, Vec<_>>::new();
    for (key, seat) in &seats {
        by_device.entry((&seat.device, Hex64(seat.registration))).or_default().push((*key, seat));
    }
    for ((id, registration), own) in by_device {
        let Some(found) = find(id, registration).await? else {
            // Its roster must not stand for it, or writers would put readings of that id where nobody reads them.
            for ((group, member), seat) in own {
                rosters.entry(group).and_modify(|roster| roster.set(member, Some(orphaned(seat))));
            }
            continue;
        };
        // It has joined or left a group since the scan, and its rosters have followed.
        if found.stays() != scanned.get(&registration).copied().unwrap_or_default() {
            continue;
        }
        let mut device = found.clone().with_stays(stays_of(&own));
        if device.is_live() && own.iter().any(|(_, seat)| seat.standing == Standing::Deleted) {
            device = device.deleted(table.now());
        }
        if (device.stays(), device.is_live()) != (found.stays(), found.is_live()) {
            table.save(&mut device).await?;
        }
        for (group, _) in device.seats() {
            rosters.entry(group).or_insert_with(|| Roster::new(group, &device.owner)).follow(&device);
        }
    }
    for (group, mut roster) in rosters.into_iter().filter(|(group, roster)| stored.get(group) != Some(roster))
    {
        // A seat whose device was refused keeps its readings, until a later rebuild registers that.
        for (&(_, member), seat) in seats.range((group, 0)..=(group, Member::MAX)) {
            if roster.seat(member).is_none() {
                roster.set(member, Some(orphaned(seat)));
            }
        }
        if roster.version > 0 {
            data.save(&mut roster).await?;
            continue;
        }
        // Nothing says which other numbers it had given out, so it gives out no more. Writers cache by its version.
        roster.set(Members::MOST, roster.seat(Members::MOST).cloned());
        roster.version = data.now().as_millisecond().unsigned_abs();
        match data.get(Roster::key(group)).await {
            // It was made since the scan.
            Ok(Some(_)) => {}
            Ok(None) => data.create(&roster).await?,
            Err(Corrupt(_)) => data.put(&roster).await?,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn orphaned(seat: &Seat) -> Seat {
    Seat { standing: Standing::Orphaned, ..seat.clone() }
}

/// The items that are wanted and not damaged.
async fn sound<E: Stored>(table: &Table<E::Table>, is_wanted: impl Fn(&E) -> bool) -> Result<Vec<E>> {
    let items = table.scan_all(Scan::<TableResult<E>>::new(), 1);
    Ok(items.try_filter_map(|item| future::ok(item.ok().filter(&is_wanted))).try_collect().await?)
}

/// A seat only ever ends or is deleted, so of two records of it, the one that says so is the newer.
fn all_seats(
    seen: BTreeMap<SeatKey, SeenMember>,
    devices: &[Device],
    rosters: &BTreeMap<Hex64, Roster>,
) -> BTreeMap<SeatKey, Seat> {
    let mut of_devices = Vec::new();
    for device in devices {
        for (group, _) in device.seats() {
            let mut roster = Roster::new(group, &device.owner);
            roster.follow(device);
            of_devices.push(roster);
        }
    }
    let mut seats = BTreeMap::<SeatKey, Seat>::new();
    for roster in of_devices.iter().chain(rosters.values()) {
        for (member, seat) in roster.seats() {
            let known = seats.entry((roster.registration, member)).or_insert_with(|| seat.clone());
            known.until = known.until.or(seat.until);
            if seat.standing == Standing::Deleted {
                known.standing = Standing::Deleted;
            }
        }
    }
    for ((group, member), SeenMember { device, first, last }) in seen {
        // The objects of a purged member stay for a while after they were replaced.
        let is_known =
            rosters.get(&group).is_some_and(|roster| usize::from(member) <= roster.seats.all.len());
        if let (Ok(id), false) = (device.id.parse(), is_known) {
            let (registration, until) = (device.registration, last.tomorrow().ok());
            let seat = Seat { device: id, registration, first, until, standing: Standing::Leaving, names: 0 };
            seats.entry((group, member)).or_insert(seat);
        }
    }
    seats
}

fn stays_of(seats: &[(SeatKey, &Seat)]) -> Vec<Stay> {
    let mut seats = seats.to_vec();
    seats.sort_by_key(|(_, seat)| (seat.first, seat.until.is_none(), seat.until));
    let stays = |(key, seat): (SeatKey, &Seat)| {
        [Some(Stay(seat.first, Some(key))), seat.until.map(|day| Stay(day, None))]
    };
    seats.into_iter().flat_map(stays).flatten().collect()
}
