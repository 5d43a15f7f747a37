pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings or the input are wrong, and no retry will help.
    #[error("{0}")]
    Invalid(String),
    #[error("Kafka failed")]
    Kafka(#[from] rdkafka::error::KafkaError),
    /// How many records, and why the first of them.
    #[error("{0} records were not delivered")]
    Undelivered(u64, #[source] rdkafka::error::KafkaError),
    #[error("Redis failed")]
    Redis(#[from] redis::RedisError),
    #[error("a file failed")]
    File(#[from] std::io::Error),
}
