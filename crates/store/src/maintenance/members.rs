//! Tells whose readings are whose, for those who write objects.

use std::collections::BTreeMap;

use evenkeel_archive::Device;
use evenkeel_series::{Member, Reading, by_member};
use evenkeel_table::Error::Corrupt;

use crate::{GroupId, Manifest, Result};

pub(super) struct KnownMembers<'a> {
    manifest: &'a Manifest,
    group: &'a GroupId,
    members: BTreeMap<Member, Option<Device>>,
}

impl<'a> KnownMembers<'a> {
    pub fn new(manifest: &'a Manifest, group: &'a GroupId) -> Self {
        let own = Device { id: group.name.as_str().into(), registration: group.registration.0 };
        Self {
            manifest,
            group,
            members: BTreeMap::from_iter(group.members().has(0).then_some((0, Some(own)))),
        }
    }

    /// Each device's readings, but for those of purged members. A member can join at any time, so it asks the registry
    /// whenever it meets a new one.
    pub async fn sort_out(&mut self, readings: Vec<Reading>) -> Result<Vec<(Member, &Device, Vec<Reading>)>> {
        let (all, name) = (by_member(readings), &self.group.name);
        if !all.keys().all(|member| self.members.contains_key(member)) {
            self.members
                .extend(self.manifest.registry.find(name).await?.into_iter().flat_map(|it| it.members));
        }
        let mut known = Vec::new();
        for (member, readings) in all {
            let unknown =
                || Corrupt(format!("{name} has readings of an unknown member; see `evenkeel rebuild`"));
            known.extend(
                self.members.get(&member).ok_or_else(unknown)?.as_ref().map(|it| (member, it, readings)),
            );
        }
        Ok(known)
    }
}
