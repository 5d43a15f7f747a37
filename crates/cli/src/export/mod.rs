//! `evenkeel export`.

mod dating;
mod readings;

use anyhow::Result;
use clap::Subcommand;

/// Write data to standard output
#[derive(Subcommand)]
pub enum Export {
    Readings(readings::Readings),
    Dating(dating::Dating),
}

impl Export {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Readings(export) => export.run().await,
            Self::Dating(export) => export.run().await,
        }
    }
}
