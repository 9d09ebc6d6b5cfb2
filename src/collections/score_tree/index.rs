//! Finds the leaf that holds a member, from 32 bits of the member's hash.
//!
//! A slot's tag and print cover every bit that its segment's prefix does not, so a segment splits
//! without reading any member.

use std::sync::Arc;

use super::leaf::LeafId;
use crate::collections::buckets::{Buckets, PlainBucket, Slot, Tag};
use crate::collections::directory::{self, Directory};
use crate::collections::hasher::KeyedHasher;
use crate::collections::movable::movable;
use crate::collections::{ARC_HEADER, Lines, allocated};

const MAX_SLOTS: usize = 1024;
/// Deeper tags would need more than 32 bits. Past it, segments grow instead.
const MAX_DEPTH: u8 = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct MemberHash(pub(super) u32);

impl MemberHash {
    #[inline]
    pub(super) fn print(self) -> u16 {
        self.0 as u16
    }

    #[inline]
    fn wide(self) -> u64 {
        u64::from(self.0) << 32
    }
}

/// Packed, so that a bucket is one cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(2))]
struct Pointer {
    print: u16,
    leaf: LeafId,
}

type Pointers = Buckets<PlainBucket<Pointer>>;

#[derive(Clone)]
struct Segment {
    pointers: Arc<Pointers>,
    depth: u8,
}

fn heap_bytes(pointers: &Pointers) -> usize {
    allocated(ARC_HEADER + size_of::<Pointers>()) + pointers.heap_bytes()
}

#[derive(Clone)]
pub(super) struct Index {
    directory: Directory<Segment>,
    hasher: KeyedHasher,
    segment_bytes: usize,
}

impl Index {
    pub(super) fn with_capacity(len: usize) -> Self {
        let pointers = Arc::new(Pointers::with_capacity(len.min(MAX_SLOTS)));
        Self {
            segment_bytes: heap_bytes(&pointers),
            directory: Directory::new(Segment { pointers, depth: 0 }),
            hasher: KeyedHasher::default(),
        }
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        self.directory.heap_bytes() + self.segment_bytes
    }

    #[inline]
    pub(super) fn hash(&self, member: &[u8]) -> MemberHash {
        // A tag of 0 is stored as 1. At depth 0 the print could not restore that bit.
        let hash = self.hasher.hash(member) as u32;
        MemberHash(if hash >> 16 == 0 { hash | 1 << 16 } else { hash })
    }

    #[inline]
    fn locate(&self, hash: MemberHash) -> (usize, Tag, &Pointers) {
        let number = self.directory.locate(hash.wide());
        let placed = &self.directory.segments()[number];
        (number, placed.tag(hash.wide()), &placed.segment.pointers)
    }

    #[inline]
    pub(super) fn lines(&self, hash: MemberHash) -> Lines {
        let (_, tag, pointers) = self.locate(hash);
        pointers.lines(tag)
    }

    /// The first answer that `search` gives for a leaf that may hold the member.
    #[inline]
    pub(super) fn find<T>(
        &self,
        hash: MemberHash,
        search: impl Fn(LeafId) -> Option<T>,
    ) -> Option<T> {
        let (_, tag, pointers) = self.locate(hash);
        let mut answer = None;
        pointers.find(tag, |Pointer { print, leaf }| {
            answer = if print == hash.print() { search(leaf) } else { None };
            answer.is_some()
        });
        answer
    }

    #[inline]
    fn slot_of(&self, hash: MemberHash, leaf: LeafId) -> (usize, Slot) {
        let (number, tag, pointers) = self.locate(hash);
        let found = pointers.find(tag, |found| (found.print, found.leaf) == (hash.print(), leaf));
        (number, found.expect("every member is indexed").0)
    }

    #[inline]
    pub(super) fn insert(&mut self, hash: MemberHash, leaf: LeafId) {
        let (number, tag, _) = self.locate(hash);
        self.edit(number, |pointers| {
            _ = pointers.insert(tag, Pointer { print: hash.print(), leaf })
        });
        let segment = &self.directory.segments()[number].segment;
        if segment.pointers.len() > MAX_SLOTS && segment.depth < MAX_DEPTH {
            self.split(number);
        }
    }

    #[inline]
    pub(super) fn repoint(&mut self, hash: MemberHash, from: LeafId, to: LeafId) {
        let (number, slot) = self.slot_of(hash, from);
        self.edit(number, |pointers| pointers.set(slot, Pointer { print: hash.print(), leaf: to }));
    }

    #[inline]
    pub(super) fn remove(&mut self, hash: MemberHash, leaf: LeafId) {
        let (number, slot) = self.slot_of(hash, leaf);
        self.edit(number, |pointers| pointers.remove(slot));
        let len = |number: usize| self.directory.segments()[number].segment.pointers.len();
        if len(number) < MAX_SLOTS / 6
            && self
                .directory
                .buddy(number)
                .is_some_and(|buddy| len(number) + len(buddy) < MAX_SLOTS / 3)
        {
            self.merge(number);
        }
    }

    /// Visits the print and leaf of about `count` members, and returns the next cursor.
    pub(super) fn scan(
        &self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(u16, LeafId),
    ) -> u64 {
        self.directory.scan(cursor, count, |segment, first, wanted, visited| {
            segment.pointers.scan(first, wanted, |pointer| {
                *visited += 1;
                visit(pointer.print, pointer.leaf);
            })
        })
    }

    #[inline]
    fn edit(&mut self, number: usize, edit: impl FnOnce(&mut Pointers)) {
        let pointers = Arc::make_mut(&mut self.directory.segments_mut()[number].segment.pointers);
        self.segment_bytes -= pointers.heap_bytes();
        edit(pointers);
        self.segment_bytes += pointers.heap_bytes();
    }

    #[cold]
    fn split(&mut self, number: usize) {
        self.directory.split(number, |segment, split| {
            let mut halves = [(); 2].map(|()| Pointers::with_capacity(segment.pointers.len() / 2));
            for (tag, pointer) in segment.pointers.iter() {
                let hash =
                    MemberHash(u32::from(tag >> segment.depth) << 16 | u32::from(pointer.print));
                let (half, tag) = split.place(hash.wide());
                halves[half].insert(tag, pointer);
            }
            self.segment_bytes += halves.iter().map(heap_bytes).sum::<usize>();
            self.segment_bytes -= heap_bytes(&segment.pointers);
            let depth = segment.depth + 1;
            let [lower, upper] = halves.map(|half| Segment { pointers: Arc::new(half), depth });
            *segment = lower;
            upper
        });
    }

    #[cold]
    fn merge(&mut self, number: usize) {
        self.directory.merge(number, |lower, upper| {
            let mut merged = Pointers::with_capacity(lower.pointers.len() + upper.pointers.len());
            for (half, old) in [&lower.pointers, &upper.pointers].into_iter().enumerate() {
                for (tag, pointer) in old.iter() {
                    merged.insert(directory::merged_tag(half, tag), pointer);
                }
                self.segment_bytes -= heap_bytes(old);
            }
            self.segment_bytes += heap_bytes(&merged);
            *lower = Segment { pointers: Arc::new(merged), depth: lower.depth - 1 };
        });
    }
}

movable!(for Segment: pointers);
movable!(for Index: directory);
