//! Version 0.1's forms of two things that now live in `evenkeel-ambient`. They differ only in their errors, which
//! are this crate's.

use std::hash::Hash;
use std::time::Duration;

use crate::{Ambient, Error, Freshness, Result};

/// As [`evenkeel_ambient::parse_duration`], which new code should use.
pub fn parse_duration(text: &str) -> Result<Duration> {
    evenkeel_ambient::parse_duration(text).map_err(|error| Error::Invalid(error.to_string()))
}

/// As [`evenkeel_ambient::ReadCache`], which new code should use.
#[derive(Clone)]
pub struct ReadCache<K, V>(evenkeel_ambient::ReadCache<K, V>);

impl<K, V> ReadCache<K, V>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    /// See [`evenkeel_ambient::ReadCache::new`].
    pub fn new(capacity: u64, weight: fn(&V) -> u32, lifetime: Duration, ambient: &Ambient) -> Self {
        Self(evenkeel_ambient::ReadCache::new(capacity, weight, lifetime, ambient))
    }

    /// See [`evenkeel_ambient::ReadCache::get_or_read`].
    pub async fn get_or_read(
        &self,
        key: K,
        freshness: Freshness,
        still_holds: impl Fn(&V) -> bool,
        read: impl Future<Output = Result<V>>,
    ) -> Result<V> {
        self.0.get_or_read(key, freshness, still_holds, read).await
    }

    /// See [`evenkeel_ambient::ReadCache::forget`].
    pub fn forget(&self, key: &K) {
        self.0.forget(key);
    }
}
