//! `evenkeel replay` and `evenkeel reconcile`. Both run the handlers' own code in this process.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use evenkeel_functions::Application;
use evenkeel_table::PageRequest;
use serde_json::json;
use tokio::time::Instant;

use crate::storage::Storage;

const MAX_ITEMS_PER_STEP: u32 = 500;

/// Feed set-aside stream batches back through the handlers
///
/// A batch is deleted once all of it has succeeded. It is safe to run again.
#[derive(Args)]
#[command(after_help = "Example:\n  evenkeel replay --url http://127.0.0.1:3000")]
pub struct Replay {
    #[command(flatten)]
    storage: Storage,
    /// Only list the batches
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Replay {
    pub async fn run(self) -> Result<()> {
        let functions = self.storage.functions().await?;
        let keys = functions.set_aside_batches().await?;
        if self.dry_run {
            println!("{}", if self.json { json!({"batches": keys}).to_string() } else { keys.join("\n") });
            return Ok(());
        }
        let (mut records, mut failed) = (0, 0);
        for key in &keys {
            match functions.replay(key).await {
                Ok(replayed) => records += replayed,
                Err(error) => {
                    eprintln!("{key}: {error:#}");
                    failed += 1;
                }
            }
        }
        let batches = keys.len() - failed;
        match self.json {
            true => println!("{}", json!({"batches": batches, "records": records, "failed": failed})),
            false => println!("Replayed {records} records in {batches} batches."),
        }
        ensure!(failed == 0, "{failed} batches failed, and stay set aside");
        Ok(())
    }
}

/// Scan for matches that are missing or should not exist, and repair them
///
/// For a stream outage of over 24 hours. It is safe to run beside live traffic, and resumes if stopped.
#[derive(Args)]
#[command(after_help = "Example:\n  evenkeel reconcile --url http://127.0.0.1:3000 --rate 2000")]
pub struct Reconcile {
    #[command(flatten)]
    storage: Storage,
    /// The most items to examine in a second
    #[arg(long, default_value_t = 500, value_parser = value_parser!(u32).range(1..))]
    rate: u32,
    /// Keeps the place between runs, and is deleted at the end
    #[arg(long, value_name = "FILE", default_value = "evenkeel-reconcile.cursor")]
    progress: PathBuf,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Reconcile {
    pub async fn run(self) -> Result<()> {
        let functions = self.storage.functions_of(Application::Dating).await?;
        let (file, draft) = (&self.progress, self.progress.with_added_extension("draft"));
        let mut cursor = file.exists().then(|| std::fs::read_to_string(file)).transpose()?;
        let per_step = self.rate.min(MAX_ITEMS_PER_STEP);
        let (mut examined, mut made, mut removed) = (0, 0, 0);
        loop {
            let next_step_at = Instant::now() + Duration::from_secs(1) * per_step / self.rate;
            let step = functions.dating().reconcile(&PageRequest::new(per_step as usize, cursor)).await;
            let step = step.with_context(|| {
                format!("stopped; run it again, or delete {} to start over", file.display())
            })?;
            (examined, made, removed) = (examined + step.examined, made + step.made, removed + step.removed);
            let Some(next) = &step.next else { break };
            std::fs::write(&draft, next)
                .and_then(|()| std::fs::rename(&draft, file))
                .context("cannot write --progress")?;
            cursor = step.next;
            tokio::time::sleep_until(next_step_at).await;
        }
        std::fs::remove_file(file)?;
        match self.json {
            true => println!("{}", json!({"examined": examined, "made": made, "removed": removed})),
            false => println!("Examined {examined} items, made {made} matches, and removed {removed}."),
        }
        Ok(())
    }
}
