//! The options that say which of a device's readings a command is about.

use anyhow::Result;
use clap::Args;
use evenkeel_table::Id;
use reqwest::Url;

use crate::client::Client;

#[derive(Args)]
pub struct Choice {
    /// Inclusive: RFC 3339, an epoch number, a date, now, or a time such as now-24h
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// Exclusive
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The zone whose calendar counts, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    pub timezone: Option<String>,
    /// Only this field. It may repeat
    #[arg(long, value_name = "NAME")]
    field: Vec<String>,
    /// Only the series that have this tag. It may repeat
    #[arg(long, value_name = "NAME:TEXT")]
    tag: Vec<String>,
}

impl Choice {
    /// The address of the device's `readings` or `summary`.
    pub fn url(&self, client: &Client, device: &Id, view: &str) -> Result<Url> {
        let mut url = client.url(&["devices", device.as_str(), view])?;
        let given = [("from", &self.from), ("to", &self.to), ("timezone", &self.timezone)];
        url.query_pairs_mut()
            .extend_pairs(given.into_iter().filter_map(|(name, text)| Some((name, text.as_ref()?))))
            .extend_pairs(self.field.iter().map(|name| ("field", name)))
            .extend_pairs(self.tag.iter().map(|tag| ("tag", tag)));
        Ok(url)
    }
}
