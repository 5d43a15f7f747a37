//! `reassemble`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use evenkeel_salt::reassemble::{self, Settings};

use crate::servers::{Servers, duration, topic};

/// Total each original key's records by window, exactly, also across a kill
#[derive(Args)]
#[command(
    after_help = "Example:\n  evenkeel-salt reassemble --topic trades --value price --window 1m\n  tail -f reassembled/totals.jsonl"
)]
pub struct Reassemble {
    #[arg(long, value_parser = topic)]
    topic: String,
    /// Holds the checkpoint, totals.jsonl and set-aside.jsonl
    #[arg(long, default_value = "reassembled")]
    dir: PathBuf,
    /// The field to total
    #[arg(long, value_name = "FIELD", default_value = "value")]
    value: String,
    /// The field with the event time, as RFC 3339 or epoch milliseconds [default: the Kafka timestamp]
    #[arg(long, value_name = "FIELD")]
    time: Option<String>,
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    window: Duration,
    /// How far out of order one partition's records may be
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration)]
    lateness: Duration,
    /// A partition that stays empty this long holds no window open
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    idle_after: Duration,
    /// The group that offsets are committed to, so that its lag can be watched
    #[arg(long, default_value = "evenkeel-reassemble")]
    group: String,
    /// Stop at the end of the topic, close every window, and print the counts
    #[arg(long)]
    until_end: bool,
    #[command(flatten)]
    servers: Servers,
}

impl Reassemble {
    pub fn run(self) -> Result<()> {
        let mut settings = Settings::new(&self.topic, self.dir);
        (settings.value_field, settings.time_field, settings.group) = (self.value, self.time, self.group);
        (settings.window, settings.lateness, settings.idle_after) =
            (self.window, self.lateness, self.idle_after);
        settings.until_end = self.until_end;
        let counts = reassemble::run(&self.servers.kafka()?, &settings, || false)?;
        println!("{}", serde_json::json!(counts));
        Ok(())
    }
}
