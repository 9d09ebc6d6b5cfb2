//! Append-only room for a segment's records, in chunks of one size.
//!
//! All segments of a table grow in step. Buffers that were reallocated as they grew would leave
//! each size class half empty behind them; equal chunks are always of use to the next segment.

use crate::collections::allocated;
use crate::collections::movable::movable;

/// A size class that fills the allocator's 64 KB pages with little left over.
const CHUNK: usize = 1792;
const STRIDE: usize = CHUNK.next_power_of_two();

/// A chunk's number and a position in it.
pub(super) type Offset = u16;

#[derive(Clone, Default)]
pub(super) struct Chunks {
    /// Only a lone chunk may be short.
    chunks: Vec<Box<[u8]>>,
    /// How much of the last chunk is taken.
    used: usize,
}

impl Chunks {
    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        let each = self.chunks.first().map_or(0, |first| first.len());
        self.chunks.len() * each + self.chunks.capacity() * size_of::<Box<[u8]>>()
    }

    /// The bytes from `offset` to the end of its chunk.
    #[inline(always)]
    pub(super) fn at(&self, offset: Offset) -> &[u8] {
        &self.chunks[usize::from(offset) / STRIDE][usize::from(offset) % STRIDE..]
    }

    #[inline(always)]
    pub(super) fn at_mut(&mut self, offset: Offset) -> &mut [u8] {
        &mut self.chunks[usize::from(offset) / STRIDE][usize::from(offset) % STRIDE..]
    }

    /// Whether `size` more bytes fit without allocating.
    #[inline]
    pub(super) fn has_room(&self, size: usize) -> bool {
        self.chunks.last().is_some_and(|last| self.used + size <= last.len())
    }

    /// Takes `size` bytes, which is less than a chunk.
    #[inline]
    pub(super) fn take(&mut self, size: usize) -> Offset {
        if !self.has_room(size) {
            self.grow(size);
        }
        self.used += size;
        let offset = (self.chunks.len() - 1) * STRIDE + self.used - size;
        offset.try_into().expect("segments split long before offsets overflow")
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        let short = allocated(2 * self.used + size).min(CHUNK);
        match &mut self.chunks[..] {
            [] => self.chunks = vec![vec![0; short].into()],
            [only] if only.len() < CHUNK => {
                let mut longer = vec![0; short];
                longer[..only.len()].copy_from_slice(only);
                *only = longer.into();
            }
            _ => {}
        }
        if !self.has_room(size) {
            self.chunks.push(vec![0; CHUNK].into());
            self.used = 0;
        }
    }
}

movable!(for Chunks: chunks);
