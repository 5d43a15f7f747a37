//! The whole system over HTTP, through the real SDK.

mod catalog;

/// Likes and matches.
mod dating {
    pub mod cache;
    pub mod daily_limit;
    pub mod erasure;
    pub mod hidden_blocks;
    pub mod jobs;
    pub mod likes;
    pub mod model;
    pub mod observed;
    pub mod rejections;
    pub mod swipe_screen;
}

/// The modelling and sharding libraries, on tables of the tests' own.
mod library {
    pub mod bounds;
    pub mod existing_tables;
    pub mod filters;
    pub mod first_test;
    pub mod live_sharding;
    pub mod mismatches;
    pub mod model;
    pub mod modelling;
    pub mod reads;
    pub mod shared_items;
}

/// Devices and their readings.
mod sensors {
    pub mod alerts;
    pub mod archive;
    pub mod catch_all;
    pub mod checksums;
    pub mod compaction;
    pub mod damage;
    pub mod deletion;
    pub mod device_list;
    pub mod devices;
    pub mod fields;
    pub mod fleet;
    pub mod gathering;
    pub mod influxql;
    pub mod ingest;
    pub mod lifetime;
    pub mod line_protocol;
    pub mod members;
    pub mod model;
    pub mod open_requests;
    pub mod packs;
    pub mod paging;
    pub mod queries;
    pub mod rebuild;
    pub mod sealing;
    pub mod series;
    pub mod series_model;
    pub mod summary;
    pub mod write_keys;
}

/// What the applications share.
mod stack {
    pub mod access;
    pub mod applications;
    pub mod contract;
    pub mod data_folder;
    pub mod fault_run;
    pub mod formats;
    pub mod models;
    pub mod released;
    pub mod sabotage;
    pub mod sharding;
    pub mod streams;
}
