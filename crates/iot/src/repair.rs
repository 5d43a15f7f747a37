//! The devices' part in a rebuild and in an upgrade. Both are safe to repeat.

use evenkeel_store::{GroupId, Rebuilt, Result, Upgraded};
use evenkeel_table::{Entity, Id};

use crate::device_tags::TagsItem;
use crate::{Device, DeviceKey, Iot, WriteKey};

#[derive(Entity)]
enum OwnItem {
    Device(Device),
    Tags(TagsItem),
    Key(WriteKey),
}

/// Devices that have no item are given to `owner`. It also returns their ids, as each needs a new key.
pub async fn rebuild(iot: &Iot, owner: Option<&Id>) -> Result<(Rebuilt, Vec<Id>)> {
    let (table, mut registered, mut problems) = (&iot.devices.table, Vec::new(), Vec::new());
    let admit = async |GroupId { name, registration }: &GroupId| {
        let problem = match (table.get(Device::key(name)).await?, owner) {
            (Some(device), _) if device.registration == *registration => return Ok(device.is_live()),
            (Some(_), _) => "belong to an earlier registration of that id; delete the new one first",
            (None, None) => "have no device; name an owner to register it again",
            (None, Some(owner)) => {
                let key = DeviceKey::new(&table.ambient().random);
                table.save(&mut Device::new(name, owner, *registration, &key, table.now())).await?;
                registered.push(name.clone());
                return Ok(true);
            }
        };
        problems.push(format!("the readings of {name} {problem}"));
        Ok(false)
    };
    let mut rebuilt = iot.store.rebuilder.rebuild(admit).await?;
    rebuilt.problems.extend(problems);
    Ok((rebuilt, registered))
}

pub async fn upgrade(iot: &Iot) -> Result<Upgraded> {
    let upgrader = &iot.store.upgrader;
    let upgrade_own = |item| async move {
        match item {
            OwnItem::Device(device) if !device.is_live() => Ok(None),
            OwnItem::Device(device) => {
                upgrader.add_checksum(device.clone()).await.map(|()| Some(device.group()))
            }
            OwnItem::Tags(item) => upgrader.add_checksum(item).await.map(|()| None),
            OwnItem::Key(item) => upgrader.add_checksum(item).await.map(|()| None),
        }
    };
    upgrader.run(upgrade_own).await
}
