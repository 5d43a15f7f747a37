//! `evenkeel import`. Every file is checked to its end before any of it is sent.

mod likes;
mod readings;
mod send;
mod stored_tags;

use anyhow::Result;
use clap::Subcommand;
use indicatif::{ProgressBar, ProgressStyle};

const CONCURRENT_REQUESTS: usize = 8;

/// Load a file. It is safe to run again
#[derive(Subcommand)]
pub enum Import {
    Readings(Box<readings::Readings>),
    Likes(Box<likes::Likes>),
}

impl Import {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Readings(import) => import.run().await,
            Self::Likes(import) => import.run().await,
        }
    }
}

/// It is drawn only on a terminal.
fn progress(total: u64) -> Result<ProgressBar> {
    Ok(ProgressBar::new(total)
        .with_style(ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left")?))
}
