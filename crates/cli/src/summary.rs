//! `evenkeel summary` and `evenkeel state`.

use anyhow::Result;
use clap::Args;
use evenkeel_query::Statistic;

use crate::sheet::Sheet;

/// Show statistics of each series' fields for every hour, day, week, month or year
#[derive(Args)]
#[command(after_help = "Examples:
  evenkeel summary --device boiler --from now-24h
  evenkeel summary --device kitchen --tag site:hill --by probe
  evenkeel summary --user ann --every 1d --timezone Europe/Berlin --field kwh --stat increase --by site > days.csv")]
pub struct Summary {
    /// The buckets' length, such as 15m, 1d, 1w, 1mo or 1y
    #[arg(long, default_value = "1h", value_name = "LENGTH")]
    every: String,
    /// A statistic: increase, time_mean, stddev, a percentile such as p95, or one of the default ones. It may repeat
    /// [default: count, min, max, mean, sum, first and last]
    #[arg(long, value_name = "NAME")]
    stat: Vec<Statistic>,
    /// Also show the empty buckets, filled in this way
    #[arg(long, value_parser = ["null", "previous", "linear"], requires = "from")]
    fill: Option<String>,
    #[command(flatten)]
    sheet: Sheet,
}

/// Show each series' last value of each field
#[derive(Args)]
#[command(after_help = "Examples:
  evenkeel state --device boiler
  evenkeel state --user ann --tag site:hill --field air.celsius --from now-1d

Without --from, it looks at the last 24 hours of a device, or the last hour of a user's devices.")]
pub struct State {
    #[command(flatten)]
    sheet: Sheet,
}

impl Summary {
    pub async fn run(self) -> Result<()> {
        let mut more = vec![("every", self.every.as_str())];
        more.extend(
            self.stat
                .iter()
                .map(|it| ("stat", it.name()))
                .chain(self.fill.as_deref().map(|fill| ("fill", fill))),
        );
        let statistics = if self.stat.is_empty() { &Statistic::USUAL[..] } else { &self.stat };
        self.sheet.print("summary", &more, &Vec::from_iter(statistics.iter().map(Statistic::name))).await
    }
}

impl State {
    pub async fn run(self) -> Result<()> {
        self.sheet.print("state", &[], &["value"]).await
    }
}
