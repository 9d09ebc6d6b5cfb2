//! The keyed hash behind every table.

use std::hash::{BuildHasher, RandomState};

use siphasher::sip::SipHasher13;

/// SipHash-1-3 under a random key, so that no client can choose keys that collide.
#[derive(Clone, Copy)]
pub struct KeyedHasher {
    key: [u64; 2],
}

impl Default for KeyedHasher {
    fn default() -> Self {
        // The standard library seeds this from the operating system.
        let seed = RandomState::new();
        Self { key: [seed.hash_one(0), seed.hash_one(1)] }
    }
}

impl KeyedHasher {
    /// As its only caller, this has SipHash inlined, with no state in memory.
    #[inline(never)]
    pub fn hash(&self, bytes: &[u8]) -> u64 {
        SipHasher13::new_with_keys(self.key[0], self.key[1]).hash(bytes)
    }
}
