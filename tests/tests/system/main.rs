//! The whole system over HTTP, through the real SDK.

mod access;
mod archive;
mod cache;
mod catalog;
mod compaction;
mod contract;
mod damage;
mod data_folder;
mod dating;
mod dating_jobs;
mod dating_model;
mod devices;
mod fault_run;
mod formats;
mod ingest;
mod modelling;
mod packs;
mod paging;
mod rebuild;
mod released;
mod sealing;
mod series_model;
mod sharding;
mod streams;
mod summary;
