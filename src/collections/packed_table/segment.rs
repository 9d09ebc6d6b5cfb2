//! One segment of a packed table: records laid end to end, and buckets of their offsets.
//!
//! A record is its key's cell and, in a table of pairs, an optional deadline and its value's cell.
//! A cell is a listpack entry without the trailer, or the number of a long string kept apart.

use std::sync::Arc;

use super::Record;
use super::chunks::{Chunks, Offset};
use crate::collections::buckets::{Buckets, PlainBucket, Slot, Tag};
use crate::collections::listpack::Element;
use crate::collections::movable::movable;
use crate::collections::{ARC_HEADER, Lines, allocated};

/// First bytes that no listpack entry has.
const LONG_MARK: u8 = 0xf5;
const DEADLINE_MARK: u8 = 0xf6;
const LONG_CELL: usize = 3;
/// The mark and 48 bits of milliseconds.
const DEADLINE_CELL: usize = 7;
/// Longer strings get an allocation of their own.
const MAX_INLINE: usize = 240;
const MAX_RECORD: usize = 2 * (2 + MAX_INLINE) + DEADLINE_CELL;

#[derive(Clone, Default)]
pub(super) struct Segment<const PAIRS: bool> {
    pub(super) buckets: Buckets<PlainBucket<Offset>>,
    records: Chunks,
    /// The bytes of the live records, and of those that have been replaced or removed.
    size: usize,
    garbage: usize,
    long: LongStrings,
}

/// Positions within a record. A deadline lies between `key_end` and `value`.
#[derive(Clone, Copy)]
struct Extent {
    key_end: usize,
    value: usize,
    end: usize,
}

impl<const PAIRS: bool> Segment<PAIRS> {
    pub(super) fn with_capacity(len: usize) -> Self {
        let (records, long) = Default::default();
        Self { buckets: Buckets::with_capacity(len), records, size: 0, garbage: 0, long }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.buckets.len()
    }

    #[inline]
    pub(super) fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        allocated(ARC_HEADER + size_of::<Self>())
            + self.buckets.heap_bytes()
            + self.records.heap_bytes()
            + self.long.heap_bytes()
    }

    #[inline(always)]
    pub(super) fn find(&self, tag: Tag, key: Element) -> Option<(Slot, Offset)> {
        self.buckets.find(tag, |offset| self.long.read_cell(self.records.at(offset)).0 == key)
    }

    /// The record that a lookup of `tag` most likely reads.
    #[inline]
    pub(super) fn record_lines(&self, tag: Tag) -> Lines {
        let start = |(_, offset)| Lines::starting_at(self.records.at(offset).as_ptr().addr());
        self.buckets.find(tag, |_| true).map_or(Lines::NONE, start)
    }

    #[inline(always)]
    fn parse(&self, offset: Offset) -> (Record<'_>, Extent) {
        let bytes = self.records.at(offset);
        let (key, key_end) = self.long.read_cell(bytes);
        if !PAIRS {
            return (Record::key(key), Extent { key_end, value: key_end, end: key_end });
        }
        let (deadline, value_at) = match bytes[key_end..] {
            [DEADLINE_MARK, a, b, c, d, e, f, ..] => {
                (Some(u64::from_le_bytes([a, b, c, d, e, f, 0, 0])), key_end + DEADLINE_CELL)
            }
            _ => (None, key_end),
        };
        let (value, size) = self.long.read_cell(&bytes[value_at..]);
        (Record { key, value, deadline }, Extent { key_end, value: value_at, end: value_at + size })
    }

    #[inline(always)]
    pub(super) fn record(&self, offset: Offset) -> Record<'_> {
        self.parse(offset).0
    }

    #[inline]
    pub(super) fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        self.buckets.iter().map(|(_, offset)| self.record(offset))
    }

    /// Adds a record whose key is not there yet.
    #[inline]
    pub(super) fn insert(&mut self, tag: Tag, record: Record) {
        let key_size = cell_size(record.key);
        let value_at = key_size + deadline_size(record.deadline);
        let offset = self.take_room(value_at + if PAIRS { cell_size(record.value) } else { 0 });
        let bytes = self.records.at_mut(offset);
        self.long.write_cell(record.key, bytes);
        if PAIRS {
            write_deadline(record.deadline, &mut bytes[key_size..]);
            self.long.write_cell(record.value, &mut bytes[value_at..]);
        }
        self.buckets.insert(tag, offset);
    }

    /// Gives the record in `slot` a deadline and, unless `value` is `None`, a value.
    #[inline]
    pub(super) fn update(&mut self, slot: Slot, value: Option<Element>, deadline: Option<u64>) {
        let (mut offset, old) = self.locate(slot);
        let value_at = old.key_end + deadline_size(deadline);
        let size = value_at + value.map_or(old.end - old.value, cell_size);
        // Only compaction reuses the numbers of long strings, so a new one must leave garbage.
        if size <= old.end && !value.is_some_and(is_long) {
            self.discard(old.end - size);
        } else {
            offset = self.take_room(size.max(old.end));
            // Making room may have moved the record.
            let (mut copy, moved) = ([0; MAX_RECORD], self.locate(slot).0);
            copy[..old.end].copy_from_slice(&self.records.at(moved)[..old.end]);
            self.records.at_mut(offset)[..old.end].copy_from_slice(&copy[..old.end]);
            self.buckets.set(slot, offset);
            self.discard(old.end + old.end.saturating_sub(size));
        }
        let bytes = self.records.at_mut(offset);
        match value {
            Some(value) => {
                self.long.release(&bytes[old.value..]);
                self.long.write_cell(value, &mut bytes[value_at..]);
            }
            None => bytes.copy_within(old.value..old.end, value_at),
        }
        write_deadline(deadline, &mut bytes[old.key_end..]);
    }

    #[inline]
    pub(super) fn remove(&mut self, slot: Slot) {
        let (offset, old) = self.locate(slot);
        let bytes = self.records.at(offset);
        Self::cells(old).for_each(|cell| self.long.release(&bytes[cell..]));
        self.buckets.remove(slot);
        self.discard(old.end);
        if self.garbage > self.size {
            self.compact();
        }
    }

    /// Copies a record from another segment. Long strings are shared, not copied.
    #[inline]
    pub(super) fn adopt(&mut self, tag: Tag, from: &Self, offset: Offset) {
        let offset = self.push_copy(from, offset);
        self.buckets.insert(tag, offset);
    }

    /// Where a record's cells start.
    #[inline]
    fn cells(extent: Extent) -> impl Iterator<Item = usize> {
        [0, extent.value].into_iter().take(1 + usize::from(PAIRS))
    }

    #[inline(always)]
    fn locate(&self, slot: Slot) -> (Offset, Extent) {
        let offset = self.buckets.get(slot).expect("an occupied slot");
        (offset, self.parse(offset).1)
    }

    #[inline]
    fn discard(&mut self, size: usize) {
        self.size -= size;
        self.garbage += size;
    }

    #[inline]
    fn take_room(&mut self, size: usize) -> Offset {
        if !self.records.has_room(size) && self.garbage * 6 > self.size {
            self.compact();
        }
        self.size += size;
        self.records.take(size)
    }

    /// Drops the garbage. Slots stay as they are.
    #[cold]
    fn compact(&mut self) {
        let mut old = std::mem::take(self);
        for slot in 0..old.buckets.slots() {
            if let Some(offset) = old.buckets.get(slot) {
                let moved = self.push_copy(&old, offset);
                old.buckets.set(slot, moved);
            }
        }
        self.buckets = old.buckets;
    }

    #[inline]
    fn push_copy(&mut self, from: &Self, offset: Offset) -> Offset {
        let extent = from.parse(offset).1;
        let (old, copy) = (&from.records.at(offset)[..extent.end], self.take_room(extent.end));
        let new = &mut self.records.at_mut(copy)[..extent.end];
        new.copy_from_slice(old);
        for cell in Self::cells(extent).filter(|&cell| old[cell] == LONG_MARK) {
            self.long.keep(from.long.get(&old[cell..]).clone(), &mut new[cell..]);
        }
        copy
    }
}

/// The strings that are too long for their cells, by number.
#[derive(Clone, Default)]
struct LongStrings {
    strings: Vec<Option<Arc<[u8]>>>,
    bytes: usize,
}

impl LongStrings {
    #[inline]
    fn heap_bytes(&self) -> usize {
        self.strings.capacity() * size_of::<Arc<[u8]>>() + self.bytes
    }

    fn number(cell: &[u8]) -> usize {
        u16::from_le_bytes([cell[1], cell[2]]).into()
    }

    fn get(&self, cell: &[u8]) -> &Arc<[u8]> {
        self.strings[Self::number(cell)].as_ref().expect("a live cell's string")
    }

    /// The element in any cell, and the cell's size.
    #[inline(always)]
    fn read_cell<'a>(&'a self, cell: &'a [u8]) -> (Element<'a>, usize) {
        match cell[0] {
            LONG_MARK => (Element::Bytes(self.get(cell)), LONG_CELL),
            _ => Element::decode(cell),
        }
    }

    #[inline]
    fn write_cell(&mut self, element: Element, cell: &mut [u8]) {
        match element {
            Element::Bytes(bytes) if is_long(element) => self.keep(bytes.into(), cell),
            _ => element.encode().write_body(cell),
        }
    }

    fn keep(&mut self, string: Arc<[u8]>, cell: &mut [u8]) {
        let [low, high] = (self.strings.len() as u16).to_le_bytes();
        cell[..LONG_CELL].copy_from_slice(&[LONG_MARK, low, high]);
        self.bytes += allocated(ARC_HEADER + string.len());
        if self.strings.len() == self.strings.capacity() {
            self.strings.reserve_exact(self.strings.len() / 4 + 1);
        }
        self.strings.push(Some(string));
    }

    /// Frees the cell's string, if it is a long one.
    #[inline]
    fn release(&mut self, cell: &[u8]) {
        if cell[0] == LONG_MARK
            && let Some(string) = self.strings[Self::number(cell)].take()
        {
            self.bytes -= allocated(ARC_HEADER + string.len());
        }
    }
}

#[inline]
fn is_long(element: Element) -> bool {
    matches!(element, Element::Bytes(bytes) if bytes.len() > MAX_INLINE)
}

#[inline]
fn cell_size(element: Element) -> usize {
    if is_long(element) { LONG_CELL } else { element.encode().body_size() }
}

#[inline]
fn deadline_size(deadline: Option<u64>) -> usize {
    deadline.map_or(0, |_| DEADLINE_CELL)
}

#[inline]
fn write_deadline(deadline: Option<u64>, cell: &mut [u8]) {
    if let Some([a, b, c, d, e, f, ..]) = deadline.map(u64::to_le_bytes) {
        cell[..DEADLINE_CELL].copy_from_slice(&[DEADLINE_MARK, a, b, c, d, e, f]);
    }
}

movable!(for LongStrings: strings);
movable!([const PAIRS: bool] for Segment<PAIRS>: buckets, records, long);
