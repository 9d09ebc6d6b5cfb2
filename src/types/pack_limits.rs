//! When a collection leaves its listpack.

use crate::collections::listpack::Listpack;

/// A type's `*-max-listpack-entries` and `*-max-listpack-value`.
#[derive(Clone, Copy, Debug)]
pub struct PackLimits {
    pub entries: usize,
    pub value: usize,
}

impl PackLimits {
    /// Whether `listpack` may hold `count` items, and take a string of `longest` bytes.
    #[inline]
    pub(super) fn packs(self, listpack: &Listpack, count: usize, longest: usize) -> bool {
        count <= self.entries
            && longest <= self.value
            && listpack.end() + longest <= Listpack::SAFE_SIZE
    }
}
