//! `on`, `off` and `status`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use evenkeel_salt::{Flag, FlagStore, wall_clock};
use serde_json::json;

use crate::servers::{Servers, duration, topic};

#[derive(Args)]
struct Target {
    key: String,
    #[arg(long, value_parser = topic)]
    topic: String,
    #[command(flatten)]
    servers: Servers,
}

/// Salt a key by hand. The engine leaves such a flag alone
#[derive(Args)]
pub struct On {
    #[command(flatten)]
    target: Target,
    /// How long the flag lasts
    #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = duration)]
    lifetime: Duration,
}

impl On {
    pub fn run(self) -> Result<()> {
        let Target { key, topic, servers } = self.target;
        Ok(servers.flags()?.set(&topic, &key, &Flag::by_hand(wall_clock()), self.lifetime)?)
    }
}

/// Stop salting a key. The engine salts it again if it is still hot
#[derive(Args)]
pub struct Off {
    #[command(flatten)]
    target: Target,
}

impl Off {
    pub fn run(self) -> Result<()> {
        let Target { key, topic, servers } = self.target;
        Ok(servers.flags()?.clear(&topic, &key)?)
    }
}

/// Show the salted keys, and why they are
#[derive(Args)]
pub struct Status {
    /// Only this key
    key: Option<String>,
    /// Only this topic
    #[arg(long, value_parser = topic)]
    topic: Option<String>,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    servers: Servers,
}

impl Status {
    pub fn run(self) -> Result<()> {
        let (flags, mut shown) = (self.servers.flags()?, 0);
        for topic in self.topic.map_or_else(|| flags.topics(), |topic| Ok([topic].into()))? {
            for (key, stored) in flags
                .list(&topic)?
                .iter()
                .filter(|(key, _)| self.key.as_ref().is_none_or(|only| only == *key))
            {
                let seconds = stored.expires_in.map(|left| left.as_secs());
                match (self.json, seconds) {
                    (true, _) => println!(
                        "{}",
                        json!({"topic": topic, "key": key, "flag": stored.flag, "expires_in_seconds": seconds})
                    ),
                    (false, Some(seconds)) => {
                        println!("{topic}  {key:?}  expires in {seconds}s  {}", stored.flag.reason)
                    }
                    (false, None) => println!("{topic}  {key:?}  never expires  {}", stored.flag.reason),
                }
                shown += 1;
            }
        }
        if shown == 0 && !self.json {
            println!("Nothing is salted.");
        }
        Ok(())
    }
}
