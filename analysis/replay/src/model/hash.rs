//! Hashing, within a rank and between ranks.

/// A map with a fast hash function that has a fixed seed.
pub type ReplayMap<K, V> = std::collections::HashMap<K, V, std::hash::BuildHasherDefault<ahash::AHasher>>;

/// Identifies a channel, a communicator or a collective instance. Each rank derives it by [`stable_hash`] from what it
/// knows itself, so all ranks get the same key without a message.
pub type MatchKey = u64;

/// A hash that is the same on all hosts, whatever their processor.
pub fn stable_hash(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0x243f_6a88_85a3_08d3, |hash: u64, word| {
        let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
        (product as u64 ^ (product >> 64) as u64).wrapping_add(hash.rotate_left(29))
    })
}
