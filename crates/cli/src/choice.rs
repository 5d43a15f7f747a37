//! The options that say which readings a command is about.

use anyhow::Result;
use clap::Args;
use evenkeel_table::Id;
use reqwest::Url;
use serde_json::Value;

use crate::client::Client;
use crate::unmatched::{Names, explain};

#[derive(Args)]
pub struct Choice {
    #[arg(long, required_unless_present = "user")]
    pub device: Option<Id>,
    /// All of this user's devices
    #[arg(long, conflicts_with = "device")]
    pub user: Option<Id>,
    /// Inclusive: RFC 3339, an epoch number, a date, now, or a time such as now-24h
    #[arg(long, value_name = "TIME")]
    pub from: Option<String>,
    /// Exclusive
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// The zone whose calendar counts, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    pub timezone: Option<String>,
    /// Only this field. It may repeat
    #[arg(long, value_name = "NAME")]
    pub field: Vec<String>,
    /// Only the series that have this tag. It may repeat
    #[arg(long, value_name = "NAME:TEXT")]
    pub tag: Vec<String>,
}

impl Choice {
    /// Calls `each` on the items of the `readings`, the `summary` or the `state`, and then says which names matched nothing.
    pub async fn list(
        &self,
        client: &Client,
        view: &str,
        more: &[(&str, &str)],
        mut each: impl FnMut(&Value) -> Result<()>,
    ) -> Result<()> {
        let mut url = self.url_of_all(client, view)?;
        url.query_pairs_mut()
            .extend_pairs(self.field.iter().map(|name| ("field", name)))
            .extend_pairs(self.tag.iter().map(|tag| ("tag", tag)))
            .extend_pairs(more);
        let by = Vec::from_iter(
            more.iter().filter(|(key, name)| *key == "by" && !name.is_empty()).map(|(_, name)| *name),
        );
        let mut seen = Names::default();
        let note = |item: &Value| {
            seen.note_among(item, &self.field, &by);
            each(item)
        };
        client.list(url, note).await?;
        explain(client, self, view, &by, &seen).await;
        Ok(())
    }

    /// The address of a view of every field and series in the range.
    pub fn url_of_all(&self, client: &Client, view: &str) -> Result<Url> {
        let (kind, id) = if self.user.is_some() { ("users", &self.user) } else { ("devices", &self.device) };
        let mut url = client.url(&[kind, id.as_ref().map_or("", Id::as_str), view])?;
        let given = [("from", &self.from), ("to", &self.to), ("timezone", &self.timezone)];
        url.query_pairs_mut()
            .extend_pairs(given.into_iter().filter_map(|(name, text)| Some((name, text.as_ref()?))));
        Ok(url)
    }
}
