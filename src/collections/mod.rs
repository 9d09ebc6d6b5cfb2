//! Containers that know nothing of Redis's types or protocol.

pub mod buckets;
pub mod buffer;
pub mod directory;
pub mod entry;
pub mod hasher;
pub mod intset;
pub mod listpack;
pub mod movable;
pub mod packed_table;
#[cfg(test)]
pub mod samples;
pub mod score_tree;
pub mod table;

/// The two counts before what an `Arc` holds.
pub const ARC_HEADER: usize = 2 * size_of::<usize>();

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

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch is a hint that cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint that cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// A run of memory to prefetch, which need no longer be valid by then.
#[derive(Clone, Copy)]
pub struct Lines {
    address: usize,
    size: usize,
}

impl Lines {
    pub const NONE: Self = Self { address: 0, size: 0 };

    /// The one or two cache lines that 64 bytes from `address` on lie in.
    #[inline]
    pub fn starting_at(address: usize) -> Self {
        Self { address, size: 64 }
    }

    /// `size` bytes from the same start, unless there is none.
    #[inline]
    pub fn spanning(self, size: usize) -> Self {
        if self.size == 0 { self } else { Self { size, ..self } }
    }

    /// The first kilobytes of `value`. The processor follows a longer walk by itself.
    #[inline]
    pub fn of<T: ?Sized>(value: &T) -> Self {
        Self { address: std::ptr::from_ref(value).addr(), size: size_of_val(value).min(2048) }
    }

    #[inline(always)]
    pub fn prefetch(self) {
        // Even a prefetch of nothing would walk the page tables.
        if self.size != 0 {
            prefetch(self.address as *const u8);
            if self.size > 64 {
                (64..self.size)
                    .step_by(64)
                    .for_each(|at| prefetch((self.address + at) as *const u8));
            }
            prefetch((self.address + self.size - 1) as *const u8);
        }
    }
}

/// A table with fewer elements likely stays in the cache, or else is one of very many.
pub const WORTH_PREFETCHING: usize = 10_000;
