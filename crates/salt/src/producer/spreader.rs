//! Chooses each salted record's destination: the partition that this producer has sent least to.
//!
//! Taking turns would not do, because the other keys load the partitions unevenly.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::flags::locked;
use crate::format::{Salted, partition_of, salts_by_partition};

/// Counts are halved when one reaches this, so that old traffic is forgotten.
const MEMORY: u32 = 4_096;

pub(crate) struct Spreader {
    salts: HashMap<Vec<u8>, Vec<Salted>>,
    sent: Mutex<Vec<u32>>,
}

impl Spreader {
    pub fn new<'a>(keys: impl Iterator<Item = &'a String>, partitions: usize) -> Self {
        let salts = keys
            .map(|key| (key.as_bytes().to_vec(), salts_by_partition(key.as_bytes(), partitions)))
            .collect();
        Self { salts, sent: Mutex::new(vec![0; partitions]) }
    }

    /// Counts one record, and gives its salted form if its key is salted.
    pub fn route(&self, key: &[u8]) -> Option<&Salted> {
        let (salts, mut sent) = (self.salts.get(key), locked(&self.sent));
        let partition = match salts {
            Some(_) => (0..sent.len()).min_by_key(|partition| sent[*partition])?,
            None => partition_of(key, sent.len()),
        };
        sent[partition] += 1;
        if sent[partition] >= MEMORY {
            sent.iter_mut().for_each(|count| *count /= 2);
        }
        salts?.get(partition)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_salted_key_fills_in_around_the_others() {
        let (spreader, mut load) = (Spreader::new([String::from("hot")].iter(), 12), [0; 12]);
        for number in 0..120_000 {
            let key = if number % 5 == 0 { format!("cold{}", number % 7) } else { "hot".into() };
            load[partition_of(
                spreader.route(key.as_bytes()).map_or(key.as_bytes(), |salted| &salted.key),
                12,
            )] += 1;
        }
        assert!(load.iter().all(|records| *records <= 11_000), "{load:?}");
    }
}
