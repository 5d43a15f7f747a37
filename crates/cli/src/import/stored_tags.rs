//! Holds an import's guesses about tags against the readings that are stored.
//!
//! A file of a few corrected rows may not show that a column is a tag, and version 0.2 made none one. With another
//! guess than the first time, the rows would form a second series beside the readings that they are meant to meet.

use anyhow::{Result, bail};
use evenkeel_formats::files::{DeviceRange, Refusal, Spool};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::Value;

use super::CONCURRENT_REQUESTS;
use crate::client::Client;
use crate::deletion::url_of;
use crate::failure::{is_absent, status_of};

/// It looks at the first page of each range that the files cover.
pub async fn check(client: &Client, spool: &Spool) -> Result<()> {
    let ranges = if spool.guessed_tags.is_empty() { Vec::new() } else { spool.ranges()? };
    let check = async |range: DeviceRange| {
        let page = match client.send(Method::GET, url_of(&range, client)?, String::new()).await {
            // Sending a day again is one way to mend it.
            Err(error) if is_absent(&error) || status_of(&error) == Some(500) => return Ok(()),
            page => page?,
        };
        let stored = page["items"].as_array().map_or(&[][..], Vec::as_slice);
        for (name, is_tag) in &spool.guessed_tags {
            let agrees = |it: &Value| {
                it["tags"].as_array().is_some_and(|tags| tags.iter().any(|tag| tag == name)) == *is_tag
            };
            let mut with_text =
                stored.iter().filter(|reading| reading["values"][name].is_string()).peekable();
            if with_text.peek().is_some() && !with_text.any(agrees) {
                bail!(Refusal::BadUsage(disagreement(&range, name, *is_tag)));
            }
        }
        Ok(())
    };
    stream::iter(ranges).map(Ok).try_for_each_concurrent(CONCURRENT_REQUESTS, check).await
}

fn disagreement(DeviceRange { device, .. }: &DeviceRange, name: &str, is_tag: bool) -> String {
    let start = format!("{device} has readings in the file's range in which {name:?} is");
    match is_tag {
        true => format!(
            "{start} no tag, so its rows would be stored twice; give --replace, or --no-tags to match them"
        ),
        false => format!("{start} a tag; give --tag-column {name:?} to match them"),
    }
}
