//! What a salted record looks like: its key is `KEY_n`, and its `evenkeel-salt` header is `n`.

use rdkafka::Message;
use rdkafka::message::Headers;

pub const HEADER: &str = "evenkeel-salt";

/// The partition that Java's client gives a key.
pub fn partition_of(key: &[u8], partitions: usize) -> usize {
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) as usize % partitions.max(1)
}

/// A record's key as it was before any salting.
pub fn original_key(record: &impl Message) -> Option<&[u8]> {
    let salt =
        record.headers().and_then(|headers| headers.iter().filter(|header| header.key == HEADER).last());
    Some(unsalted(record.key()?, salt.and_then(|header| header.value)))
}

fn unsalted<'a>(key: &'a [u8], salt: Option<&[u8]>) -> &'a [u8] {
    salt.and_then(|salt| key.strip_suffix(salt)?.strip_suffix(b"_")).unwrap_or(key)
}

#[derive(Clone, Debug)]
pub(crate) struct Salted {
    pub key: Vec<u8>,
    pub salt: String,
}

/// For each partition, the key with the lowest salt that lands there. Blind salts would collide.
pub(crate) fn salts_by_partition(key: &[u8], partitions: usize) -> Vec<Salted> {
    let (mut found, mut missing, mut numbers) = (vec![None; partitions], partitions, 0_u64..);
    while let Some(salt) = numbers.next().filter(|_| missing > 0).map(|number| number.to_string()) {
        let key = [key, b"_", salt.as_bytes()].concat();
        if let slot @ None = &mut found[partition_of(&key, partitions)] {
            (*slot, missing) = (Some(Salted { key, salt }), missing - 1);
        }
    }
    found.into_iter().flatten().collect()
}

/// Keys whose order matters. An entry that ends in `*` covers every key that starts with the rest.
#[derive(Clone, Debug, Default)]
pub struct NeverSalt(pub Vec<String>);

impl NeverSalt {
    pub fn covers(&self, key: &str) -> bool {
        self.0
            .iter()
            .any(|entry| entry.strip_suffix('*').map_or(entry == key, |prefix| key.starts_with(prefix)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn keys_go_where_java_sends_them() {
        assert_eq!(partition_of(b"TT0124", 15), 10);
        for (key, hash) in [("21", -973_932_308_i32), ("foobar", -790_332_482), ("abc", 479_470_107)] {
            assert_eq!(partition_of(key.as_bytes(), usize::MAX), (hash & i32::MAX) as usize);
        }
    }

    #[test]
    fn the_format_is_as_released() {
        let keys: Vec<_> = salts_by_partition(b"KEY", 10)
            .into_iter()
            .map(|salted| String::from_utf8(salted.key).unwrap())
            .collect();
        assert_eq!(
            (HEADER, &keys[..3]),
            ("evenkeel-salt", &["KEY_0", "KEY_1", "KEY_3"].map(String::from)[..])
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn each_partition_gets_a_salt_that_only_the_header_strips(key in "[a_1]{0,8}", partitions in 1..40_usize) {
            let salts = salts_by_partition(key.as_bytes(), partitions);
            prop_assert_eq!(salts.len(), partitions);
            for (partition, salted) in salts.iter().enumerate() {
                prop_assert_eq!(partition_of(&salted.key, partitions), partition);
                prop_assert_eq!(unsalted(&salted.key, Some(salted.salt.as_bytes())), key.as_bytes());
                prop_assert_eq!(unsalted(&salted.key, None), &salted.key[..]);
            }
        }
    }
}
