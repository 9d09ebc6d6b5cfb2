//! Containers that know nothing of Redis's types or protocol.

/// The bytes that the allocator really spends on a request for `size`.
///
/// mimalloc and jemalloc both round to 16 bytes up to 128, then to four steps per doubling.
/// Growing a buffer straight to this size wastes nothing.
#[inline]
pub const fn allocated(size: usize) -> usize {
    let step = match size {
        0..=128 => 16,
        129..=0x8_0000 => 1 << ((size - 1).ilog2() - 2),
        _ => 4096,
    };
    (size + step - 1) & !(step - 1)
}
