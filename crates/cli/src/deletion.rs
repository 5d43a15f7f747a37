//! Ranges of readings that a command is to delete. They are counted first, so that the user can be asked.

use anyhow::{Result, ensure};
use evenkeel_table::Id;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use reqwest::{Method, Url};

use crate::client::Client;
use crate::failure::{is_absent, status_of};

const CONCURRENT_COUNTS: usize = 8;
/// Each takes two seconds, most of it waiting.
const CONCURRENT_DELETIONS: usize = 64;

/// A device's readings from `from` up to `to`.
pub struct Range {
    pub device: Id,
    pub from: Timestamp,
    pub to: Timestamp,
}

/// The readings of some ranges that do not overlap.
pub struct Deletion<'a> {
    client: &'a Client,
    ranges: &'a [Range],
    /// How many are stored. `None` if damage kept them from being counted.
    pub count: Option<u64>,
}

impl Range {
    fn url(&self, client: &Client) -> Result<Url> {
        let mut url = client.url(&["devices", self.device.as_str(), "readings"])?;
        url.query_pairs_mut().extend_pairs([("from", self.from.to_string()), ("to", self.to.to_string())]);
        Ok(url)
    }

    async fn count(&self, client: &Client) -> Result<Option<u64>> {
        let mut count = 0;
        let counted = client.list(self.url(client)?, |_| {
            count += 1;
            Ok(())
        });
        match counted.await {
            Ok(()) => Ok(Some(count)),
            // An import is yet to register the device.
            Err(error) if is_absent(&error) => Ok(Some(0)),
            // Deleting is one way to be rid of a damaged day.
            Err(error) if status_of(&error) == Some(500) => {
                eprintln!("note: the readings could not be counted: {error}");
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

impl<'a> Deletion<'a> {
    pub async fn count(client: &'a Client, ranges: &'a [Range]) -> Result<Self> {
        let counts = stream::iter(ranges).map(|range| range.count(client));
        let counts: Vec<_> = counts.buffer_unordered(CONCURRENT_COUNTS).try_collect().await?;
        Ok(Self { client, ranges, count: counts.into_iter().sum() })
    }

    /// Such as `3 readings`.
    pub fn amount(&self) -> String {
        self.count.map_or("all readings".into(), |count| format!("{count} readings"))
    }

    pub async fn run(&self) -> Result<()> {
        let delete = async |range: &Range| {
            self.client.send(Method::DELETE, range.url(self.client)?, String::new()).await.map(drop)
        };
        stream::iter(self.ranges).map(Ok).try_for_each_concurrent(CONCURRENT_DELETIONS, delete).await
    }
}

/// Fails unless the user says yes.
pub fn confirm(question: &str) -> Result<()> {
    eprint!("{question} It cannot be undone. [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    let agrees = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
    ensure!(agrees, "nothing was changed; answer y, or give --yes");
    Ok(())
}
