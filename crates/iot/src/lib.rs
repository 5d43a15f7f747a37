//! The sensor application: devices, their owners, and their keys, lifetimes and alerts. It decides which devices the store keeps together.
//!
//! A device's **registration** is a random number that is new each time its id is registered. Its readings are
//! stored under that, so a deleted device's data never reaches the id's next owner.

pub mod alerts;
mod catch_all;
mod device;
mod device_list;
mod device_tags;
mod devices;
mod error;
mod fleet;
mod groups;
mod ingest;
mod lifetime;
mod owned_devices;
mod purge;
mod registry;
mod repair;
mod secret;
pub mod tables;
mod user_key;

use std::sync::Arc;

use evenkeel_archive::Archive;
use evenkeel_shard::ShardTable;
use evenkeel_store::{DataTable, Store};
use evenkeel_table::Table;

pub use device::{Device, DeviceKey};
pub use device_list::{DeviceFilter, DeviceList, ListedDevice};
pub use device_tags::DeviceTags;
pub use devices::Devices;
pub use error::{Error, Result};
/// What a stream of the DATA table holds.
pub use evenkeel_store::DataItem;
pub use fleet::{FleetDirectory, Fleets};
pub use groups::{Gatherer, is_quiet_rate};
pub use ingest::{Ingest, Ingested};
pub use lifetime::{Enforcer, Lifetime, Lifetimes, Limit, Limits, RESPITE};
pub use purge::Purge;
pub use repair::{rebuild, upgrade};
pub use user_key::{KeySettings, UserKey, UserKeySecret, UserKeys};

#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    pub store: evenkeel_store::Settings,
    /// Only operators, and the write keys that they made, may register a device.
    pub only_operators_register: bool,
}

/// The application's parts. Make them once for the process.
pub struct Iot {
    pub devices: Devices,
    pub device_list: DeviceList,
    pub fleets: Fleets,
    pub user_keys: UserKeys,
    pub gatherer: Gatherer,
    pub ingest: Ingest,
    pub alerts: alerts::Alerts,
    pub evaluator: alerts::Evaluator,
    pub lifetimes: Lifetimes,
    pub enforcer: Enforcer,
    pub purge: Purge,
    pub store: Store,
}

impl Iot {
    pub fn new(
        data: Table<DataTable>,
        table: Table<ShardTable>,
        archive: Archive,
        settings: Settings,
    ) -> Self {
        let devices =
            Devices::new(table.clone(), groups::Rosters::new(data.clone()), settings.only_operators_register);
        let store = Store::new(data, table.clone(), archive, Arc::new(devices.clone()), settings.store);
        let gatherer = Gatherer::new(devices.clone(), store.manifest.shards.clone());
        let fleets = Fleets::new(devices.clone());
        Self {
            device_list: DeviceList {
                table: table.clone(),
                reader: store.reader.clone(),
                lifetimes: devices.lifetimes.clone(),
            },
            lifetimes: devices.lifetimes.clone(),
            enforcer: Enforcer {
                table: table.clone(),
                manifest: store.manifest.clone(),
                grace: settings.store.grace,
            },
            alerts: alerts::Alerts { table: table.clone() },
            evaluator: alerts::Evaluator {
                table: table.clone(),
                reader: store.reader.clone(),
                fleets: fleets.clone(),
                lifetimes: devices.lifetimes.clone(),
            },
            fleets,
            user_keys: UserKeys::new(table.clone(), settings.only_operators_register),
            ingest: Ingest::new(devices.clone(), gatherer.clone(), store.writer.clone()),
            gatherer,
            purge: Purge {
                table,
                rosters: devices.rosters.clone(),
                purger: store.purger.clone(),
                grace: settings.store.grace,
            },
            devices,
            store,
        }
    }
}
