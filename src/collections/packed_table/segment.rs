//! One segment of a packed table: records laid end to end, and buckets of their offsets.
//!
//! A record is its key's cell and, in a table of pairs, an optional deadline and its value's cell.
//! A cell is a listpack entry without the trailer, or the number of a long string kept apart.

use std::sync::Arc;

use super::Record;
use crate::collections::allocated;
use crate::collections::buckets::{Buckets, PlainBucket, Slot, Tag};
use crate::collections::listpack::Element;

/// First bytes that no listpack entry has.
const LONG_MARK: u8 = 0xf5;
const DEADLINE_MARK: u8 = 0xf6;
const LONG_CELL: usize = 3;
/// The mark and 48 bits of milliseconds.
const DEADLINE_CELL: usize = 7;
/// Longer strings get an allocation of their own.
const MAX_INLINE: usize = 240;
/// The reference counts of an `Arc`.
const COUNTS: usize = 2 * size_of::<usize>();

pub(super) type Offset = u16;

#[derive(Clone, Default)]
pub(super) struct Segment<const PAIRS: bool> {
    pub(super) buckets: Buckets<PlainBucket<Offset>>,
    records: Vec<u8>,
    /// How much of `records` belongs to no record any more.
    garbage: usize,
    long: Vec<Option<Arc<[u8]>>>,
    long_bytes: usize,
}

impl<const PAIRS: bool> Segment<PAIRS> {
    pub(super) fn with_capacity(len: usize, size: usize) -> Self {
        Self {
            buckets: Buckets::with_capacity(len),
            records: Vec::with_capacity(allocated(size)),
            garbage: 0,
            long: Vec::new(),
            long_bytes: 0,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.buckets.len()
    }

    /// The bytes of the live records.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.records.len() - self.garbage
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        let long = self.long.capacity() * size_of::<Arc<[u8]>>() + self.long_bytes;
        allocated(COUNTS + size_of::<Self>())
            + self.buckets.heap_bytes()
            + self.records.capacity()
            + long
    }

    #[inline(always)]
    pub(super) fn find(&self, tag: Tag, key: Element) -> Option<(Slot, Offset)> {
        self.buckets.find(tag, |offset| self.cell(offset.into()).0 == key)
    }

    /// The element at `at`, and the offset after it.
    #[inline(always)]
    fn cell(&self, at: usize) -> (Element<'_>, usize) {
        let bytes = &self.records[at..];
        if bytes[0] == LONG_MARK {
            let long = self.long[self.long_number(at)].as_deref();
            return (Element::Bytes(long.expect("a live cell's string")), at + LONG_CELL);
        }
        let (element, size) = Element::decode(bytes);
        (element, at + size)
    }

    fn long_number(&self, cell: usize) -> usize {
        u16::from_le_bytes([self.records[cell + 1], self.records[cell + 2]]).into()
    }

    /// The record at `offset`, and where its parts lie.
    #[inline(always)]
    fn parse(&self, offset: Offset) -> (Record<'_>, Extent) {
        let start = usize::from(offset);
        let (key, key_end) = self.cell(start);
        if !PAIRS {
            return (Record::key(key), Extent { start, key_end, value: key_end, end: key_end });
        }
        let (deadline, value_at) = match self.records[key_end..] {
            [DEADLINE_MARK, a, b, c, d, e, f, ..] => {
                (Some(u64::from_le_bytes([a, b, c, d, e, f, 0, 0])), key_end + DEADLINE_CELL)
            }
            _ => (None, key_end),
        };
        let (value, end) = self.cell(value_at);
        (Record { key, value, deadline }, Extent { start, key_end, value: value_at, end })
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
        let value_size = if PAIRS { cell_size(record.value) } else { 0 };
        let offset =
            self.reserve(cell_size(record.key) + deadline_size(record.deadline) + value_size);
        self.push_cell(record.key);
        if PAIRS {
            self.push_deadline(record.deadline);
            self.push_cell(record.value);
        }
        self.buckets.insert(tag, offset);
    }

    /// Gives the record in `slot` a deadline and, unless `value` is `None`, a value.
    #[inline]
    pub(super) fn update(&mut self, slot: Slot, value: Option<Element>, deadline: Option<u64>) {
        let old = self.extent(slot);
        let value_size = value.map_or(old.end - old.value, cell_size);
        let tail_size = deadline_size(deadline) + value_size;
        if old.value - old.key_end == deadline_size(deadline)
            && value_size <= old.end - old.value
            && value.is_none_or(|value| !is_long(value) && self.records[old.value] != LONG_MARK)
        {
            if let Some(deadline) = deadline {
                self.records[old.key_end..old.value].copy_from_slice(&deadline_cell(deadline));
            }
            value.inspect(|value| value.encode().write_body(&mut self.records[old.value..]));
            self.garbage += old.end - old.value - value_size;
            return;
        }
        let offset = self.reserve(old.key_end - old.start + tail_size);
        // Making room may have moved the record.
        let old = self.extent(slot);
        self.records.extend_from_within(old.start..old.key_end);
        self.push_deadline(deadline);
        match value {
            Some(value) => {
                self.release(old.value);
                self.push_cell(value);
            }
            None => self.records.extend_from_within(old.value..old.end),
        }
        self.buckets.set(slot, offset);
        self.garbage += old.end - old.start;
    }

    #[inline]
    pub(super) fn remove(&mut self, slot: Slot) {
        let old = self.extent(slot);
        self.release(old.start);
        if PAIRS {
            self.release(old.value);
        }
        self.buckets.remove(slot);
        self.garbage += old.end - old.start;
        if self.garbage * 2 > self.records.len() {
            self.compact(0);
        }
    }

    /// Copies a record from another segment. Long strings are shared, not copied.
    #[inline]
    pub(super) fn adopt(&mut self, tag: Tag, from: &Self, offset: Offset) {
        let extent = from.parse(offset).1;
        self.reserve(extent.end - extent.start);
        let offset = self.push_copy(from, extent);
        self.buckets.insert(tag, offset);
    }

    #[inline]
    pub(super) fn record_size(&self, offset: Offset) -> usize {
        let extent = self.parse(offset).1;
        extent.end - extent.start
    }

    #[inline(always)]
    fn extent(&self, slot: Slot) -> Extent {
        self.parse(self.buckets.get(slot).expect("an occupied slot")).1
    }

    /// Makes room for a record, and gives the offset that it will have.
    #[inline]
    fn reserve(&mut self, size: usize) -> Offset {
        if self.records.len() + size > self.records.capacity() {
            if self.garbage * 8 > self.records.len() {
                self.compact(size + self.size() / 8);
            } else {
                self.records
                    .reserve_exact(allocated(self.records.len() + size) - self.records.len());
            }
        }
        self.records.len().try_into().expect("segments split long before offsets overflow")
    }

    /// Drops the garbage. Slots stay as they are.
    #[cold]
    fn compact(&mut self, spare: usize) {
        let old = std::mem::replace(self, Self::with_capacity(0, self.size() + spare));
        let mut buckets = old.buckets.clone();
        for slot in 0..buckets.slots() {
            if let Some(offset) = buckets.get(slot) {
                buckets.set(slot, self.push_copy(&old, old.parse(offset).1));
            }
        }
        self.buckets = buckets;
    }

    #[inline]
    fn push_copy(&mut self, from: &Self, extent: Extent) -> Offset {
        let start = self.records.len();
        self.records.extend_from_slice(&from.records[extent.start..extent.end]);
        for &cell in &[extent.start, extent.value][..1 + usize::from(PAIRS)] {
            if from.records[cell] == LONG_MARK {
                let long = from.long[from.long_number(cell)].clone();
                let renumbered = self.keep_long(long.expect("a live cell's string"));
                self.records[start + cell - extent.start..][..LONG_CELL]
                    .copy_from_slice(&renumbered);
            }
        }
        start as Offset
    }

    #[inline]
    fn push_cell(&mut self, element: Element) {
        match element {
            Element::Bytes(bytes) if is_long(element) => {
                let cell = self.keep_long(bytes.into());
                self.records.extend_from_slice(&cell);
            }
            _ => {
                let (encoded, at) = (element.encode(), self.records.len());
                self.records.resize(at + encoded.body_size(), 0);
                encoded.write_body(&mut self.records[at..]);
            }
        }
    }

    #[inline]
    fn push_deadline(&mut self, deadline: Option<u64>) {
        if let Some(deadline) = deadline {
            self.records.extend_from_slice(&deadline_cell(deadline));
        }
    }

    fn keep_long(&mut self, long: Arc<[u8]>) -> [u8; LONG_CELL] {
        let [low, high] = (self.long.len() as u16).to_le_bytes();
        self.long_bytes += allocated(COUNTS + long.len());
        if self.long.len() == self.long.capacity() {
            self.long.reserve_exact(self.long.len() / 4 + 1);
        }
        self.long.push(Some(long));
        [LONG_MARK, low, high]
    }

    /// Frees the cell's string, if it is a long one.
    #[inline]
    fn release(&mut self, cell: usize) {
        if self.records[cell] == LONG_MARK {
            let number = self.long_number(cell);
            self.long_bytes -=
                self.long[number].take().map_or(0, |long| allocated(COUNTS + long.len()));
        }
    }
}

/// Offsets within `Segment::records`. A deadline lies between `key_end` and `value`.
#[derive(Clone, Copy)]
struct Extent {
    start: usize,
    key_end: usize,
    value: usize,
    end: usize,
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
fn deadline_cell(deadline: u64) -> [u8; DEADLINE_CELL] {
    let [a, b, c, d, e, f, ..] = deadline.to_le_bytes();
    [DEADLINE_MARK, a, b, c, d, e, f]
}
