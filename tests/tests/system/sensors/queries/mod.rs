//! Summaries, states and readings of a whole fleet.

mod cases;
mod model;
mod plain;
mod random;
mod read_keys;
