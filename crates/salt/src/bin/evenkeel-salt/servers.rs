//! The flags that every subcommand shares.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use evenkeel_salt::RedisFlags;
use evenkeel_salt::rdkafka::ClientConfig;
use jiff::{Span, SpanRelativeTo};

#[derive(Args)]
pub struct Servers {
    #[arg(long, env = "EVENKEEL_SALT_BROKERS", default_value = "127.0.0.1:9092")]
    brokers: String,
    /// HOST:PORT, or a URL such as rediss://user:password@host:6380 for TLS
    #[arg(long, env = "EVENKEEL_SALT_REDIS", hide_env_values = true, default_value = "127.0.0.1:6379")]
    redis: String,
    /// A librdkafka setting, such as security.protocol=SASL_SSL
    #[arg(short = 'X', value_name = "NAME=VALUE")]
    settings: Vec<String>,
    /// Such settings, one on each line, which keeps passwords out of the process list
    #[arg(long, value_name = "FILE")]
    kafka_config: Option<PathBuf>,
}

impl Servers {
    pub fn kafka(&self) -> Result<ClientConfig> {
        let file = self.kafka_config.as_ref().map(std::fs::read_to_string).transpose();
        let file = file.context("cannot read --kafka-config")?.unwrap_or_default();
        let lines = file.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers);
        for setting in lines.chain(self.settings.iter().map(String::as_str)) {
            let (name, value) = setting.split_once('=').context("a Kafka setting must be NAME=VALUE")?;
            config.set(name.trim(), value.trim());
        }
        Ok(config)
    }

    pub fn flags(&self) -> Result<Arc<RedisFlags>> {
        let scheme = if self.redis.contains("://") { "" } else { "redis://" };
        Ok(Arc::new(RedisFlags::new(&format!("{scheme}{}", self.redis)).context("--redis")?))
    }
}

pub fn duration(text: &str) -> Result<Duration> {
    let signed = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = signed.ok().and_then(|signed| signed.try_into().ok());
    duration.context("expected a duration such as 500ms, 30s or 5m")
}

pub fn topic(name: &str) -> Result<String> {
    let is_legal = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    ensure!(is_legal, "a topic's name has only letters, digits, '.', '_' and '-'");
    Ok(name.into())
}
