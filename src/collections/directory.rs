//! Extendible hashing: the high bits of a hash choose one of many small segments.
//!
//! A table grows by splitting one segment and shrinks by merging two, so no operation pauses for
//! the size of the whole. Segments lie in hash order, so a position in that order is a scan cursor
//! that stays valid across both.

use super::allocated;
use super::buckets::Tag;
use super::movable::{Movable, movable};

/// Bounds the index, and keeps every scan position within a hash's top 40 bits.
const MAX_DEPTH: u8 = 24;

/// A segment and the hashes that it covers: those whose top `depth` bits are `prefix`.
#[derive(Clone)]
pub struct Placed<S> {
    pub segment: S,
    prefix: u32,
    depth: u8,
}

impl<S> Placed<S> {
    /// The 16 bits of `hash` that follow the segment's prefix.
    #[inline]
    pub fn tag(&self, hash: u64) -> Tag {
        (((hash << self.depth) >> 48) as Tag).max(1)
    }

    /// Scans this segment from the hash `position`. `scan` gets the first tag to cover and returns
    /// the first that it did not, as `Buckets::scan` does. The result is the position to go on
    /// from, or `None` at the end of the hash space.
    pub fn scan(&self, position: u64, scan: impl FnOnce(Tag) -> Option<Tag>) -> Option<u64> {
        let next = scan(((position << self.depth) >> 48) as Tag).map_or(1 << 16, u128::from);
        u64::try_from(((u128::from(self.prefix) << 16) + next) << (48 - self.depth)).ok()
    }
}

/// Tells which half of a split an element goes to.
#[derive(Clone, Copy)]
pub struct Split {
    depth: u8,
}

impl Split {
    /// The half (0 or 1) for `hash`, and its tag there.
    #[inline]
    pub fn place(self, hash: u64) -> (usize, Tag) {
        let rest = hash << self.depth;
        ((rest >> 63) as usize, ((rest >> 47) as Tag).max(1))
    }
}

/// The tag that an element of `half` (0 or 1) has once both halves are merged.
#[inline]
pub fn merged_tag(half: usize, tag: Tag) -> Tag {
    ((half as Tag) << 15 | tag >> 1).max(1)
}

/// Segments are numbered densely. A split keeps every number; a merge may change the last one's.
#[derive(Clone)]
pub struct Directory<S> {
    segments: Vec<Placed<S>>,
    /// The segment for each value of a hash's top `depth` bits. Empty at depth 0.
    index: Vec<u32>,
    depth: u8,
}

impl<S> Directory<S> {
    pub fn new(segment: S) -> Self {
        Self {
            segments: vec![Placed { segment, prefix: 0, depth: 0 }],
            index: Vec::new(),
            depth: 0,
        }
    }

    /// The number of the segment that covers `hash`.
    #[inline]
    pub fn locate(&self, hash: u64) -> usize {
        self.index
            .get(((hash >> 32) >> (32 - self.depth)) as usize)
            .map_or(0, |&number| number as usize)
    }

    #[inline]
    pub fn segments(&self) -> &[Placed<S>] {
        &self.segments
    }

    #[inline]
    pub fn segments_mut(&mut self) -> &mut [Placed<S>] {
        &mut self.segments
    }

    /// Scans segments from a client's `cursor` until about `count` elements are visited, and returns
    /// the next cursor. `scan` gets a segment, the first tag to cover, the count still wanted and
    /// the tally to raise; it returns the first tag that it did not cover.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut scan: impl FnMut(&'a S, Tag, usize, &mut usize) -> Option<Tag>,
    ) -> u64 {
        let (mut next, mut visited) = (Some(position_of(cursor)), 0);
        while let Some(position) = next.filter(|_| visited < count) {
            let placed = &self.segments[self.locate(position)];
            next = placed.scan(position, |first| {
                scan(&placed.segment, first, count - visited, &mut visited)
            });
        }
        cursor_at(next)
    }

    /// The memory of the directory itself, without what its segments own.
    pub fn heap_bytes(&self) -> usize {
        allocated(self.segments.capacity() * size_of::<Placed<S>>())
            + allocated(self.index.capacity() * 4)
    }

    /// Splits a segment, unless the directory is at its greatest depth. `split` leaves half 0 in
    /// the segment that it is given and returns half 1.
    pub fn split(&mut self, number: usize, split: impl FnOnce(&mut S, Split) -> S) {
        let lower = &mut self.segments[number];
        if lower.depth == MAX_DEPTH {
            return;
        }
        let segment = split(&mut lower.segment, Split { depth: lower.depth });
        lower.prefix <<= 1;
        lower.depth += 1;
        let upper = Placed { segment, prefix: lower.prefix | 1, depth: lower.depth };
        if upper.depth > self.depth {
            self.index.resize(1 << self.depth, 0);
            self.index = self.index.iter().flat_map(|&number| [number; 2]).collect();
            self.depth += 1;
        }
        self.segments.push(upper);
        self.point_at(self.segments.len() - 1);
    }

    /// The segment that `number` could merge with: its other half, unless that has split further.
    pub fn buddy(&self, number: usize) -> Option<usize> {
        let Placed { prefix, depth, .. } = self.segments[number];
        let buddy = self.locate(u64::from(prefix ^ 1).checked_shl(64 - u32::from(depth))?);
        (self.segments[buddy].depth == depth).then_some(buddy)
    }

    /// Merges a segment with its [`buddy`](Self::buddy), if it has one. `merge` gets half 0, in
    /// which it leaves the result, and half 1.
    pub fn merge(&mut self, number: usize, merge: impl FnOnce(&mut S, S)) {
        let Some(buddy) = self.buddy(number) else { return };
        let (mut lower, upper) =
            if self.segments[number].prefix & 1 == 0 { (number, buddy) } else { (buddy, number) };
        let removed = self.segments.swap_remove(upper);
        if lower == self.segments.len() {
            lower = upper;
        } else if upper < self.segments.len() {
            self.point_at(upper);
        }
        let merged = &mut self.segments[lower];
        merge(&mut merged.segment, removed.segment);
        merged.prefix >>= 1;
        merged.depth -= 1;
        self.point_at(lower);
        if self.segments.len() * 4 <= self.segments.capacity() {
            self.shrink();
        }
    }

    fn shrink(&mut self) {
        self.segments.shrink_to(self.segments.len() * 2);
        let depth = self.segments.iter().map(|placed| placed.depth).max().unwrap_or(0);
        self.index = self.index.iter().copied().step_by(1 << (self.depth - depth)).collect();
        self.depth = depth;
    }

    fn point_at(&mut self, number: usize) {
        let Placed { prefix, depth, .. } = self.segments[number];
        let spare_bits = self.depth - depth;
        self.index[(prefix as usize) << spare_bits..][..1 << spare_bits].fill(number as u32);
    }
}

/// The cursor that clients see for a scan position; 0 once the scan is over.
///
/// Cursors stay below 2^53, because JavaScript clients hold them in doubles.
pub fn cursor_at(position: Option<u64>) -> u64 {
    position.map_or(0, |position| position >> 12)
}

/// The scan position for a client's cursor.
pub fn position_of(cursor: u64) -> u64 {
    cursor << 12
}

movable!([S: Movable] for Placed<S>: segment);
movable!([S: Movable] for Directory<S>: segments, index);
