//! The entities that the sensors' application keeps in each table.

use evenkeel_shard::ShardTable;
use evenkeel_store::DataTable;
use evenkeel_table::Model;

use crate::device_tags::TagsItem;
use crate::groups::Roster;
use crate::lifetime::LifetimeItem;
use crate::{Device, UserKey, alerts};

pub fn data() -> Model<DataTable> {
    evenkeel_store::tables::data().with::<Roster>()
}

pub fn shard() -> Model<ShardTable> {
    let own = Model::of::<Device>().with::<TagsItem>().with::<UserKey>().with::<LifetimeItem>();
    own.and(alerts::model()).and(evenkeel_store::tables::shard())
}
