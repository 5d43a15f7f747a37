//! `evenkeel import likes`.

use std::cell::Cell;

use anyhow::{Context, Result};
use clap::Args;
use evenkeel_ambient::Clock;
use evenkeel_formats::files::{Like, LikeOptions};
use futures::{TryStreamExt, stream};
use reqwest::Method;
use serde_json::json;

use super::{CONCURRENT_REQUESTS, progress};
use crate::client::Target;
use crate::failure::{problem_of, status_of};

/// Load likes from `from,to` rows, with or without that header, and with a `liked_at` if they have one
#[derive(Args)]
#[command(after_help = "Example:\n  evenkeel import likes likes.csv")]
pub struct Likes {
    #[command(flatten)]
    options: LikeOptions,
    /// Print the likes as JSON Lines, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Likes {
    pub async fn run(self) -> Result<()> {
        let files = self.options.check(Clock::system().now(), |plan| eprintln!("{plan}"))?;
        if self.dry_run {
            return files.iter().try_for_each(|file| file.print(std::io::stdout()));
        }
        let total = files.iter().map(|file| file.count).sum();
        let (client, progress, blocked, expired) =
            (self.target.client()?, progress(total)?, Cell::new(0), Cell::new(0));
        let send = async |Like { from, to, liked_at }| {
            let body = liked_at.map(|time| json!({"liked_at": time}).to_string()).unwrap_or_default();
            match client.call(Method::PUT, &["users", from.as_str(), "likes", to.as_str()], body).await {
                Err(error) if status_of(&error) == Some(409) => blocked.update(|count| count + 1),
                Err(error) if problem_of(&error)["code"] == "like_expired" => {
                    expired.update(|count| count + 1)
                }
                Err(error) if status_of(&error) == Some(403) && liked_at.is_some() => {
                    return Err(error.context("see --ignore-times"));
                }
                outcome => drop(outcome?),
            }
            progress.inc(1);
            Ok(())
        };
        for file in &files {
            let sent = stream::iter(file.likes()?).try_for_each_concurrent(CONCURRENT_REQUESTS, &send).await;
            sent.inspect_err(|_| progress.finish_and_clear()).with_context(|| {
                format!("stopped after {} of {total} likes; it is safe to run again", progress.position())
            })?;
        }
        progress.finish_and_clear();

        let (blocked, expired) = (blocked.get(), expired.get());
        let imported = total - blocked - expired;
        let skipped: u64 = files.iter().map(|file| file.skipped.count).sum();
        if self.json {
            println!(
                "{}",
                json!({"imported": imported, "blocked": blocked, "expired": expired, "skipped_lines": skipped})
            );
            return Ok(());
        }
        let counts = [(blocked, "for users whom the giver has blocked"), (expired, "that have expired")];
        let nonzero = counts.iter().filter(|(count, _)| *count > 0);
        let rest = nonzero.map(|(count, words)| format!(", and passed over {count} {words}"));
        println!("Imported {imported} likes{}.", String::from_iter(rest));
        Ok(())
    }
}
