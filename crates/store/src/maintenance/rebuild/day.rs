//! Rebuilds one day's list from the objects in its folder.

use std::collections::{BTreeMap, BTreeSet};

use evenkeel_archive::{Damage, Day, Error as ArchiveError, Inspection, Lineage, Listed, Object};
use evenkeel_table::Error::{Contended, Corrupt};

use crate::day::{DayList, name_of, parse_all};
use crate::hex64::Hex64;
use crate::{Device, Error, Iot, Result};

/// A folder's objects by name: what each says of itself, or what is wrong with it.
type Folder = BTreeMap<String, Result<Inspection, Damage>>;

/// How closely a day is looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// A record that names the folder's objects is taken to be right.
    Names,
    /// Every object is read.
    Contents,
    /// The same, and those that are lost are dropped.
    AcceptLoss,
}

impl Iot {
    /// Rebuilds the day's list. Returns `None` if it was right already, and otherwise the names of the
    /// objects that are lost. A lost object is an error unless the depth accepts that.
    pub(super) async fn relist(
        &self,
        device: &Device,
        day: Day,
        depth: Depth,
    ) -> Result<Option<Vec<String>>> {
        let mut backoff = self.control.backoff();
        loop {
            match self.try_to_relist(device, day, depth).await {
                // The job or the archiver changed the day meanwhile.
                Err(Error::Table(error)) if error.is_condition_failed() => {
                    backoff.pause_or(Contended).await?
                }
                Err(gone) if gone.is_gone() => backoff.pause_or(gone).await?,
                outcome => return outcome,
            }
        }
    }

    async fn try_to_relist(&self, device: &Device, day: Day, depth: Depth) -> Result<Option<Vec<String>>> {
        let (id, registration) = (&device.id, Hex64(day.registration));
        let (verifies_all, accepts_loss) = (depth != Depth::Names, depth == Depth::AcceptLoss);
        let (record, is_damaged) = match self.control.get(DayList::key(id, registration, day.date)).await {
            Err(Corrupt(_)) => (None, true),
            record => (record?, false),
        };
        let record = record.unwrap_or_else(|| DayList::empty(id, day));
        let mut objects = self.archive.list_folder(day).await?;
        objects.retain(|listed| record.retired_names().all(|name| name != listed.object().name()));
        let names = BTreeSet::from_iter(objects.iter().map(|listed| listed.object().name()));
        let listed = parse_all(day, &record.objects)?;
        let doubts = is_damaged || listed.iter().any(|listed| listed.readings() == Some(0));
        let has_all = !doubts && record.objects.iter().all(|listed| names.contains(name_of(listed)));
        let knows_all = names.iter().all(|name| record.knows(name));
        if has_all && knows_all && !verifies_all {
            self.catch_up_with(device, &Vec::from_iter(listed.iter().map(Listed::bounds))).await?;
            return Ok(None);
        }

        let mut folder = self.inspect_all(&objects, &names, verifies_all).await?;
        let bounds = Vec::from_iter(folder.values().flatten().map(|it| it.listed.bounds()));
        let generation = self.catch_up_with(device, &bounds).await?;
        let replaced = BTreeSet::from_iter(merges(&folder).flat_map(|(_, lineage)| lineage.replaces.clone()));
        let lost = lost(&record, &folder, &replaced);
        // If the record lists the lost objects already, leave it as it is. The compactor needs its seal and
        // checksum to repair the day from DynamoDB, and a rebuilt record would have neither.
        let shows_loss = lost.keys().all(|name| record.lists(name)) && knows_all;
        match lost.values().next() {
            None if (accepts_loss && !doubts) || (has_all && knows_all) => return Ok(None),
            Some(problem) if shows_loss && !accepts_loss => {
                return Err(problem.clone().into());
            }
            _ => {}
        }
        let unwanted = folder
            .extract_if(.., |name, _| replaced.contains(name) || (accepts_loss && lost.contains_key(name)));
        let unwanted = Vec::from_iter(unwanted.map(|(name, _)| name));

        // The new record has no seal and no copies. So reads use DynamoDB too, and the archiver keeps every
        // expired pack, until the compactor has sealed the day again.
        let mut rebuilt = DayList {
            objects: folder.values().flatten().map(|it| it.listed.to_string()).collect(),
            retired: record.retired,
            sweeps: record.sweeps,
            due_at: Some(self.now()),
            version: record.version,
            ..DayList::empty(id, day)
        };
        rebuilt.retire(&unwanted, self.after_grace(self.now()));
        // Lost objects stay listed, with a count of 0, so that a read fails instead of silently missing their
        // readings. They get the current generation, so that no past deletion lets a read skip them.
        let listed = |name| Listed::parse(day, &format!("{name} 0 0 g{generation}")).map(|it| it.to_string());
        rebuilt.objects.extend(lost.keys().filter(|_| !accepts_loss).filter_map(listed));
        match is_damaged {
            // Nobody else can read a damaged record, so nobody has changed it.
            true => self.control.put(&DayList { version: 1, ..rebuilt }).await?,
            false => self.control.save(&mut rebuilt).await?,
        }
        match lost.values().next().filter(|_| !accepts_loss) {
            Some(problem) => Err(problem.clone().into()),
            None => Ok(Some(lost.into_keys().collect())),
        }
    }

    async fn inspect_all(
        &self,
        objects: &[Listed],
        names: &BTreeSet<String>,
        verifies_all: bool,
    ) -> Result<Folder> {
        let mut folder = Folder::new();
        for &listed in objects {
            folder.insert(listed.object().name(), or_damage(self.archive.inspect(listed).await)?);
        }
        // An object is dropped if another's lineage says that it replaced it. So first verify every object of
        // that merge in full, as they will be the only copy.
        let replaces_some =
            |(_, lineage): &(_, &Lineage)| lineage.replaces.iter().any(|name| names.contains(name));
        let relied_on = merges(&folder).filter(replaces_some);
        let relied_on = BTreeSet::from_iter(
            relied_on.flat_map(|(last, lineage)| [lineage.parts.clone(), vec![last.name()]].concat()),
        );
        for listed in objects.iter().filter(|it| verifies_all || relied_on.contains(&it.object().name())) {
            if let Err(problem) = or_damage(self.archive.verify(*listed).await)? {
                folder.insert(listed.object().name(), Err(problem));
            }
        }
        Ok(folder)
    }
}

/// Sets damage apart from other failures.
fn or_damage<T>(outcome: Result<T, ArchiveError>) -> Result<Result<T, Damage>> {
    match outcome {
        Err(ArchiveError::Damaged(damage)) => Ok(Err(damage)),
        outcome => Ok(Ok(outcome?)),
    }
}

/// The last object of each complete merge: it is undamaged, and so are all the earlier parts that it names.
fn merges(folder: &Folder) -> impl Iterator<Item = (Object, &Lineage)> {
    let sound = folder.values().flatten().filter_map(|it| Some((it.listed.object(), it.lineage.as_ref()?)));
    sound.filter(|(_, lineage)| lineage.parts.iter().all(|part| folder.get(part).is_some_and(Result::is_ok)))
}

/// The objects that are damaged or missing, and that nothing has replaced, each with its problem.
fn lost(record: &DayList, folder: &Folder, replaced: &BTreeSet<String>) -> BTreeMap<String, Damage> {
    let day = record.day();
    // A restored record can be several merges old, and list objects that no remaining lineage names. Such an
    // object is not lost if a merge that the record does not know covers its range.
    let is_outdated = |missing: &Object| {
        merges(folder).any(|(last, lineage)| {
            let first = lineage.parts.first().and_then(|name| Object::parse(day, name)).unwrap_or(last);
            let covers = first.range().0 <= missing.range().0 && missing.range().1 <= last.range().1;
            covers && !lineage.replaces.is_empty() && !record.knows(&last.name())
        })
    };
    let current = folder.iter().filter(|(name, _)| !replaced.contains(*name)).map(|(_, found)| found);
    let parts = current.flatten().filter_map(|it| it.lineage.as_ref()).flat_map(|lineage| &lineage.parts);
    let parts = parts.filter(|name| record.retired_names().all(|retired| retired != *name));
    let expected =
        record.objects.iter().chain(parts).filter_map(|listed| Object::parse(day, name_of(listed)));
    let missing = expected.filter(|object| !folder.contains_key(&object.name()) && !is_outdated(object));
    let missing = missing.map(|object| (object.name(), Damage::new(object, "it is missing")));
    let damaged = folder.iter().filter_map(|(name, found)| Some((name.clone(), found.clone().err()?)));
    missing.chain(damaged).filter(|(name, _)| !replaced.contains(name)).collect()
}
