//! `evenkeel devices` and `evenkeel shards`.

use std::io::Write;

use anyhow::Result;
use clap::Args;
use evenkeel_table::Id;
use serde_json::{Value, json};

use crate::client::Target;

/// List a user's devices
#[derive(Args)]
#[command(after_help = "Example:\n  evenkeel devices --user ann")]
pub struct Devices {
    #[arg(long)]
    user: Id,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Devices {
    pub async fn run(self) -> Result<()> {
        let client = self.target.client()?;
        let print = |device: &Value| {
            let line = if self.json {
                device.to_string()
            } else {
                format!("{}\t{}", text(&device["id"]), text(&device["created_at"]))
            };
            Ok(writeln!(std::io::stdout(), "{line}")?)
        };
        client.list(client.url(&["users", self.user.as_str(), "devices"])?, print).await
    }
}

/// Show a device's shard count and its changes, or set it
#[derive(Args)]
#[command(after_help = "Examples:
  evenkeel shards --device boiler
  evenkeel shards --device boiler --count 8                Fix it at 8
  evenkeel shards --device boiler --count 8 --mode auto    Start at 8, and follow the load")]
pub struct Shards {
    #[arg(long)]
    device: Id,
    #[arg(long)]
    count: Option<u16>,
    #[arg(long, value_parser = ["auto", "fixed"])]
    mode: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Shards {
    pub async fn run(self) -> Result<()> {
        let (client, path) = (self.target.client()?, ["devices", self.device.as_str(), "shards"]);
        let state = match (self.count, &self.mode) {
            (None, None) => client.get(&path).await?,
            (count, mode) => {
                client
                    .send(
                        reqwest::Method::PUT,
                        client.url(&path)?,
                        json!({"count": count, "mode": mode}).to_string(),
                    )
                    .await?
            }
        };
        let mut out = std::io::stdout();
        if self.json {
            return Ok(writeln!(out, "{state}")?);
        }
        writeln!(out, "Shards: {} ({})", state["count"], text(&state["mode"]))?;
        for change in state["changes"].as_array().into_iter().flatten() {
            writeln!(out, "{:.19}Z  {}", text(&change["at"]), describe(change))?;
        }
        Ok(())
    }
}

/// One change of a shard count, in words.
pub fn describe(change: &Value) -> String {
    let rate =
        change["rate"].as_u64().map(|rate| format!(", at {rate} write units a second")).unwrap_or_default();
    format!("{} to {} ({}{rate})", change["from"], change["to"], text(&change["reason"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
