//! Chooses each salted record's destination: the partition that this producer has sent least to.
//!
//! Taking turns would not do, because the other keys load the partitions unevenly.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use itertools::Itertools;

use crate::cluster::Partitions;
use crate::flags::locked;
use crate::format::{Salted, partition_of, salts_by_partition};

/// Counts are halved when one reaches this, so that old traffic is forgotten.
const MEMORY: u32 = 4_096;

/// What to salt, and where it may go.
#[derive(Debug, PartialEq)]
pub(super) struct Plan {
    keys: Vec<String>,
    partitions: usize,
    destinations: Vec<usize>,
}

impl Plan {
    /// A lagging partition gets no salted records, so that its consumer can work off the backlog. Nor does one without
    /// a leader, where they would wait in the producer's queue.
    pub fn new(
        keys: impl Iterator<Item = String>,
        partitions: &Partitions,
        lagging: &BTreeSet<usize>,
    ) -> Self {
        let handicap = |number: &usize| (partitions.leaderless.contains(number), lagging.contains(number));
        let destinations = (0..partitions.count).min_set_by_key(handicap);
        Self { keys: keys.collect(), partitions: partitions.count, destinations }
    }
}

pub(super) struct Spreader {
    pub plan: Plan,
    salts: HashMap<Vec<u8>, Vec<Salted>>,
    sent: Mutex<Vec<u32>>,
}

impl Spreader {
    pub fn new(plan: Plan) -> Self {
        let keys = plan.keys.iter().map(String::as_bytes);
        let salts = keys.map(|key| (key.to_vec(), salts_by_partition(key, plan.partitions))).collect();
        Self { salts, sent: Mutex::new(vec![0; plan.partitions]), plan }
    }

    /// Counts one record, and gives its salted form if its key is salted.
    pub fn route(&self, key: &[u8]) -> Option<&Salted> {
        let (salts, mut sent) = (self.salts.get(key), locked(&self.sent));
        let partition = match salts {
            Some(_) => self.plan.destinations.iter().copied().min_by_key(|partition| sent[*partition])?,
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

    fn plan(count: usize, leaderless: &[usize], lagging: &[usize]) -> Plan {
        let partitions = Partitions { count, leaderless: leaderless.iter().copied().collect() };
        Plan::new(["hot".into()].into_iter(), &partitions, &lagging.iter().copied().collect())
    }

    #[test]
    fn a_lagging_partition_is_used_only_when_no_other_has_a_leader() {
        assert_eq!(plan(4, &[0], &[2]).destinations, [1, 3]);
        assert_eq!(plan(2, &[0], &[1]).destinations, [1]);
    }

    #[test]
    fn a_salted_key_fills_in_around_the_others() {
        let (spreader, mut load) = (Spreader::new(plan(12, &[], &[])), [0; 12]);
        for number in 0..120_000 {
            let key = if number % 5 == 0 { format!("cold{}", number % 7) } else { "hot".into() };
            let sent_as = spreader.route(key.as_bytes()).map_or(key.as_bytes(), |salted| &salted.key);
            load[partition_of(sent_as, 12)] += 1;
        }
        assert!(load.iter().all(|records| *records <= 11_000), "{load:?}");
    }
}
