//! What the store needs to know of its groups. A device stands for its group of one, and a roster for a shared group.

use evenkeel_series::Member;
use evenkeel_store::{GroupName, Named, Registered, Registry};
use evenkeel_table::{Id, Result, Transaction};
use futures::future::BoxFuture;

use crate::{Device, Devices};

impl Registry for Devices {
    fn find<'a>(&'a self, name: &'a GroupName) -> BoxFuture<'a, Result<Option<Registered>>> {
        let alone = |device: Device| Registered {
            group: device.placement().alone(),
            is_live: device.is_live(),
            members: [].into(),
        };
        Box::pin(async move {
            Ok(match name.named() {
                Some(Named::Device(id)) => self.table.get(Device::key(&id)).await?.map(alone),
                Some(Named::Shared(group)) => Some(self.rosters.require(group).await?)
                    .filter(|it| !it.is_empty())
                    .map(|roster| roster.registered()),
                None => None,
            })
        })
    }

    /// An item's version is its revision, and saving raises that.
    fn revise<'a>(
        &'a self,
        name: &'a GroupName,
        member: Member,
        writes: Transaction,
    ) -> BoxFuture<'a, Result<Transaction>> {
        Box::pin(async move {
            let group = match name.named() {
                Some(Named::Device(id)) => return self.revise_device(&id, writes).await,
                Some(Named::Shared(group)) => group,
                None => return Ok(writes),
            };
            let Some(mut roster) = self.rosters.get(group).await? else { return Ok(writes) };
            let writes = writes.with("roster", self.rosters.table.save(&mut roster));
            match roster.seat(member) {
                Some(seat) => self.revise_device(&seat.device, writes).await,
                None => Ok(writes),
            }
        })
    }
}

impl Devices {
    async fn revise_device(&self, id: &Id, writes: Transaction) -> Result<Transaction> {
        Ok(match self.table.get(Device::key(id)).await?.filter(Device::is_live) {
            Some(mut live) => writes.with("device", self.table.save(&mut live)),
            None => writes,
        })
    }
}
