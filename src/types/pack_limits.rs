//! When a collection leaves its listpack.

use crate::collections::listpack::Listpack;
use crate::config::Config;

/// A type's `*-max-listpack-entries` and `*-max-listpack-value`.
#[derive(Clone, Copy, Debug)]
pub struct PackLimits {
    pub entries: usize,
    pub value: usize,
}

impl PackLimits {
    #[inline]
    pub fn for_hashes(config: &Config) -> Self {
        Self { entries: config.hash_max_listpack_entries, value: config.hash_max_listpack_value }
    }

    #[inline]
    pub fn for_sorted_sets(config: &Config) -> Self {
        Self { entries: config.zset_max_listpack_entries, value: config.zset_max_listpack_value }
    }

    /// Whether `listpack` may hold `count` items, and take a string of `longest` bytes.
    #[inline]
    pub(super) fn packs(self, listpack: &Listpack, count: usize, longest: usize) -> bool {
        count <= self.entries
            && longest <= self.value
            && listpack.end() + longest <= Listpack::SAFE_SIZE
    }
}
