//! `evenkeel devices` and `evenkeel shards`.

use std::io::Write;

use anyhow::Result;
use clap::Args;
use evenkeel_table::Id;
use serde_json::{Value, json};

use crate::client::Target;
use crate::unmatched::explain_for_devices;

/// List a user's devices
#[derive(Args)]
#[command(after_help = "Examples:
  evenkeel devices --user ann
  evenkeel devices --user ann --tag site:hill --silent-for 1h --latest

It prints each device's id, when it was registered, its tags, and with --latest the time of its latest reading.
For a device that cannot be read, the last column says damaged.")]
pub struct Devices {
    #[arg(long)]
    user: Id,
    /// Only devices that have this tag, from their owner or in their newest readings. It may repeat
    #[arg(long, value_name = "NAME:TEXT")]
    tag: Vec<String>,
    /// Only devices that have no reading within this time, such as 1h
    #[arg(long, value_name = "DURATION")]
    silent_for: Option<String>,
    /// Add each device's latest reading
    #[arg(long)]
    latest: bool,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Devices {
    pub async fn run(self) -> Result<()> {
        let client = self.target.client()?;
        let mut is_empty = true;
        let print = |device: &Value| {
            is_empty = false;
            if let Some(cause) = device["problem"]["detail"].as_str() {
                eprintln!("warning: {} is listed because it cannot be read: {cause}", text(&device["id"]));
            }
            let line = if self.json { device.to_string() } else { self.line(device) };
            Ok(writeln!(std::io::stdout(), "{line}")?)
        };
        let mut url = client.url(&["users", self.user.as_str(), "devices"])?;
        url.query_pairs_mut()
            .extend_pairs(self.tag.iter().map(|tag| ("tag", tag)))
            .extend_pairs(self.silent_for.iter().map(|length| ("silent_for", length)))
            .extend_pairs(self.latest.then_some(("include", "latest")));
        client.list(url, print).await?;
        if is_empty { explain_for_devices(&client, &self.user, &self.tag).await } else { Ok(()) }
    }

    fn line(&self, device: &Value) -> String {
        let tags = tags_in_words(device);
        let mut columns = vec![text(&device["id"]), text(&device["created_at"])];
        let state = match device.get("problem") {
            Some(_) => Some("damaged"),
            None => self.latest.then(|| device["latest"]["time"].as_str().unwrap_or("never")),
        };
        columns.extend((state.is_some() || !tags.is_empty()).then_some(tags.as_str()));
        columns.extend(state);
        columns.join("\t")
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
                let wanted = json!({"count": count, "mode": mode});
                client.call(reqwest::Method::PUT, &path, wanted.to_string()).await?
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

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A device's or a bucket's tags, each as `--tag` takes it.
pub fn tags_in_words(item: &Value) -> String {
    let tags = item["tags"].as_object().into_iter().flatten();
    Vec::from_iter(tags.map(|(name, value)| format!("{name}:{}", text(value)))).join(", ")
}
