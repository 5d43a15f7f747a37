//! The entities that the store keeps in each table.

use evenkeel_shard::ShardTable;
use evenkeel_table::Model;

use crate::manifest::{DayList, DeletedItem, FloorsItem, GenerationItem, Openings, ParkedItem};
use crate::old_formats::{DayItem, StepItem};
use crate::{DataItem, DataTable};

pub fn data() -> Model<DataTable> {
    Model::of::<DataItem>()
}

pub fn shard() -> Model<ShardTable> {
    let days = Model::of::<DayList>().with::<Openings>().with::<FloorsItem>().with::<ParkedItem>();
    let deletions = Model::of::<GenerationItem>().with::<DeletedItem>();
    ShardTable::model().and(days).and(deletions).with::<DayItem>().with::<StepItem>()
}
