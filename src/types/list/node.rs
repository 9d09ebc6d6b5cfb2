//! One node of a large list: listpack entries with spare room at either end.

use std::ops::Range;
use std::sync::Arc;

use super::End;
use crate::collections::listpack::{self, Encoded};
use crate::collections::movable::movable;
use crate::collections::{ARC_HEADER, allocated};

#[derive(Clone)]
pub(super) struct Node {
    buffer: Arc<[u8]>,
    start: u32,
    end: u32,
    count: u32,
    /// The first element's number. Numbers run on from node to node but start anywhere, so a
    /// change at either end of the list renumbers nothing else.
    pub(super) first: i64,
}

impl Node {
    /// A node of `count` entries, given in pieces, with about `spare` free bytes at one end.
    pub(super) fn new(pieces: &[&[u8]], count: usize, spare: usize, spare_at: End) -> Self {
        let size: usize = pieces.iter().map(|piece| piece.len()).sum();
        let capacity = allocated(ARC_HEADER + size + spare) - ARC_HEADER;
        let mut buffer: Arc<[u8]> = std::iter::repeat_n(0, capacity).collect();
        let start = if spare_at == End::Head { capacity - size } else { 0 };
        let mut room = &mut Arc::make_mut(&mut buffer)[start..];
        for piece in pieces {
            room[..piece.len()].copy_from_slice(piece);
            room = &mut room[piece.len()..];
        }
        let (start, end) = (start as u32, (start + size) as u32);
        Self { buffer, start, end, count: count as u32, first: 0 }
    }

    pub(super) fn exact(pieces: &[&[u8]], count: usize) -> Self {
        Self::new(pieces, count, 0, End::Tail)
    }

    #[inline]
    pub(super) fn entries(&self) -> &[u8] {
        &self.buffer[self.start as usize..self.end as usize]
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    pub(super) fn count(&self) -> usize {
        self.count as usize
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        ARC_HEADER + self.buffer.len()
    }

    /// The offset in `entries` of element number `index`.
    #[inline]
    pub(super) fn seek(&self, index: usize) -> usize {
        listpack::seek(self.entries(), self.count(), index)
    }

    #[inline]
    pub(super) fn room(&self, end: End) -> usize {
        match end {
            End::Head => self.start as usize,
            End::Tail => self.buffer.len() - self.end as usize,
        }
    }

    /// A copy with about `spare` free bytes at `end`.
    pub(super) fn with_room(&self, spare: usize, end: End) -> Self {
        Self { first: self.first, ..Self::new(&[self.entries()], self.count(), spare, end) }
    }

    /// The caller has made room.
    #[inline]
    pub(super) fn push(&mut self, end: End, element: &Encoded) {
        let size = element.entry_size() as u32;
        let at = match end {
            End::Head => {
                self.first -= 1;
                self.start -= size;
                self.start
            }
            End::Tail => {
                self.end += size;
                self.end - size
            }
        };
        element.write_entry(&mut Arc::make_mut(&mut self.buffer)[at as usize..]);
        self.count += 1;
    }

    /// Writes nothing to the buffer, so a snapshot's share of it is not copied.
    #[inline]
    pub(super) fn remove_from(&mut self, end: End, count: usize) {
        match end {
            End::Head => {
                self.start += self.seek(count) as u32;
                self.first += count as i64;
            }
            End::Tail => self.end = self.start + self.seek(self.count() - count) as u32,
        }
        self.count -= count as u32;
    }

    /// Puts `element` in place of the entry at `offsets`, or at that offset if the range is empty.
    pub(super) fn put(&mut self, offsets: Range<usize>, element: &Encoded) {
        let size = element.entry_size();
        let growth = size.saturating_sub(offsets.len());
        if growth > self.room(End::Tail) {
            *self = self.with_room(growth, End::Tail);
        }
        let old_size = self.size();
        let entries = &mut Arc::make_mut(&mut self.buffer)[self.start as usize..];
        if size != offsets.len() {
            entries.copy_within(offsets.end..old_size, offsets.start + size);
        }
        element.write_entry(&mut entries[offsets.start..]);
        self.end = self.end + size as u32 - offsets.len() as u32;
        self.count += u32::from(offsets.is_empty());
    }
}

movable!(for Node: buffer);
