//! A run of stream entries in one buffer.
//!
//! Nodes end where Redis's do, so approximate trimming agrees with it, but an entry costs about
//! four bytes beyond its values rather than ten, and is skipped in one step. The buffer starts with
//! the first entry's field names. Each entry is then three varints (its size and flags, and the two
//! halves of its ID relative to the node's), followed by its values if it has those same names, or
//! else by its pair count and pairs. Strings are listpack elements without their trailer.

use super::StreamId;
use crate::collections::buffer::shrink;
use crate::collections::listpack::{Element, Listpack};
use crate::collections::movable::movable;
use crate::collections::{Lines, allocated};

const DELETED: u8 = 1;
const SAME_NAMES: u8 = 2;
const FLAG_BITS: u32 = 2;

#[derive(Clone)]
pub struct Node {
    bytes: Vec<u8>,
    /// The ID of the first entry ever added.
    pub base: StreamId,
    name_count: u32,
    /// The offset of the first entry that is not deleted.
    first_live: u32,
    /// The offset of the last entry, deleted or not.
    last: u32,
    pub live: u32,
    pub added: u32,
    /// What Redis's listpack would take, without its two counters.
    listpack_size: u32,
}

#[derive(Clone)]
pub struct Entry<'a> {
    pub id: StreamId,
    node: &'a Node,
    /// Where the entry starts, where its fields start, and where it ends.
    offsets: [u32; 3],
}

/// An entry's field and value pairs.
#[derive(Clone)]
pub struct Fields<'a> {
    shared_names: Option<&'a [u8]>,
    rest: &'a [u8],
    left: usize,
}

#[inline(always)]
fn read_varint(bytes: &[u8], at: &mut usize) -> u64 {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = bytes[*at];
        *at += 1;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}

#[inline(always)]
fn write_varint(mut number: u64, mut write: impl FnMut(u8)) {
    while number >= 0x80 {
        write(number as u8 | 0x80);
        number >>= 7;
    }
    write(number as u8);
}

#[inline(always)]
fn take_element<'a>(bytes: &mut &'a [u8]) -> Element<'a> {
    let (element, size) = Element::decode(bytes);
    *bytes = &bytes[size..];
    element
}

#[inline(always)]
fn listpack_int_size(number: u64) -> u32 {
    Element::Int(number as i64).encode().entry_size() as u32
}

impl Node {
    /// A node that is ready for an entry with this ID and these names.
    pub fn new<'a>(base: StreamId, names: impl Iterator<Item = Element<'a>>, room: usize) -> Self {
        let bytes = Vec::with_capacity(allocated(room));
        let listpack_size = Listpack::OVERHEAD as u32 + listpack_int_size(0);
        let mut node = Self {
            bytes,
            base,
            name_count: 0,
            first_live: 0,
            last: 0,
            live: 0,
            added: 0,
            listpack_size,
        };
        for name in names {
            node.push_element(name);
            node.name_count += 1;
        }
        node.listpack_size += listpack_int_size(node.name_count.into());
        node.first_live = node.bytes.len() as u32;
        node
    }

    pub fn listpack_size(&self) -> usize {
        let counters = [self.live, self.added - self.live].map(|n| listpack_int_size(n.into()));
        (self.listpack_size + counters[0] + counters[1]) as usize
    }

    pub fn name_lines(&self) -> Lines {
        Lines::starting_at(self.bytes.as_ptr().addr())
    }

    /// The last few entries, and where the next will go.
    pub fn newest_lines(&self) -> Lines {
        let start = self.bytes.len().saturating_sub(512).max(self.first_live as usize);
        Lines::starting_at(self.bytes.as_ptr().addr() + start)
            .spanning(self.bytes.len().saturating_sub(start) + 64)
    }

    pub fn heap_bytes(&self) -> usize {
        allocated(self.bytes.capacity()) + allocated(size_of::<Self>() + 16)
    }

    /// Gives back spare room once no entry will be added, and tells how much is in use.
    pub fn seal(&mut self) -> usize {
        shrink(&mut self.bytes);
        self.bytes.len()
    }

    #[inline(always)]
    fn push_element(&mut self, element: Element) {
        let (encoded, start) = (element.encode(), self.bytes.len());
        self.bytes.resize(start + encoded.body_size(), 0);
        encoded.write_body(&mut self.bytes[start..]);
        self.listpack_size += encoded.entry_size() as u32;
    }

    #[inline(always)]
    fn push_varint(&mut self, number: u64) {
        write_varint(number, |byte| self.bytes.push(byte));
    }

    /// Adds an entry whose ID is above all the others.
    #[inline]
    pub fn push<'a>(
        &mut self,
        id: StreamId,
        fields: impl ExactSizeIterator<Item = (Element<'a>, Element<'a>)> + Clone,
    ) {
        let same_names = fields.len() == self.name_count as usize
            && fields.clone().map(|(name, _)| name).eq(self.names());
        self.push_as(id, same_names, fields);
    }

    /// The field names that entries can share.
    #[inline]
    pub fn names(&self) -> impl ExactSizeIterator<Item = Element<'_>> {
        let mut bytes = &self.bytes[..];
        (0..self.name_count).map(move |_| take_element(&mut bytes))
    }

    /// As [`push`](Self::push), when it is known whether the entry has the node's names.
    #[inline]
    pub fn push_as<'a>(
        &mut self,
        id: StreamId,
        same_names: bool,
        fields: impl ExactSizeIterator<Item = (Element<'a>, Element<'a>)>,
    ) {
        let count = fields.len() as u64;
        let (ms, seq) = (id.ms - self.base.ms, id.seq.wrapping_sub(self.base.seq));

        let start = self.bytes.len();
        self.bytes.push(0);
        self.push_varint(ms);
        self.push_varint(if ms == 0 { seq } else { id.seq });
        self.listpack_size += listpack_int_size(0) + listpack_int_size(ms) + listpack_int_size(seq);
        if same_names {
            fields.for_each(|(_, value)| self.push_element(value));
            self.listpack_size += listpack_int_size(count + 3);
        } else {
            self.push_varint(count);
            fields.flat_map(<[_; 2]>::from).for_each(|element| self.push_element(element));
            self.listpack_size += listpack_int_size(count) + listpack_int_size(2 * count + 4);
        }

        let size = (self.bytes.len() - start - 1) as u64;
        let mut at = start;
        write_varint(
            size << FLAG_BITS | u64::from(if same_names { SAME_NAMES } else { 0 }),
            |byte| {
                if at == start {
                    self.bytes[at] = byte
                } else {
                    self.bytes.insert(at, byte)
                }
                at += 1;
            },
        );
        self.last = start as u32;
        self.live += 1;
        self.added += 1;
    }

    #[inline(always)]
    fn entry_at(&self, start: u32) -> Entry<'_> {
        let mut at = start as usize;
        let size = read_varint(&self.bytes, &mut at) >> FLAG_BITS;
        let end = at as u32 + size as u32;
        let (ms, seq) = (read_varint(&self.bytes, &mut at), read_varint(&self.bytes, &mut at));
        let seq = if ms == 0 { self.base.seq + seq } else { seq };
        let id = StreamId { ms: self.base.ms + ms, seq };
        Entry { id, node: self, offsets: [start, at as u32, end] }
    }

    /// The ID of the last entry, deleted or not.
    pub fn last_id(&self) -> StreamId {
        self.entry_at(self.last).id
    }

    /// The entries whose ID is `start` or more, in rising order.
    #[inline]
    pub fn starting_at(&self, start: StreamId) -> impl Iterator<Item = Entry<'_>> + Clone {
        // Readers that keep up ask for the last entry, or for what comes after it.
        let mut at = if start >= self.last_id() { self.last } else { self.first_live };
        std::iter::from_fn(move || {
            while (at as usize) < self.bytes.len() {
                let entry = self.entry_at(at);
                at = entry.offsets[2];
                if entry.id >= start && !entry.has(DELETED) {
                    return Some(entry);
                }
            }
            None
        })
    }

    /// The entries whose ID is `end` or less, in falling order.
    pub fn back_from(&self, end: StreamId) -> impl Iterator<Item = Entry<'_>> {
        let last =
            Some(self.entry_at(self.last)).filter(|last| last.id <= end && !last.has(DELETED));
        // Entries are only linked forwards, so the others are gathered, but only if they are read.
        let others = std::iter::once(()).flat_map(move |()| {
            let entries = self.starting_at(StreamId::MIN).map(|entry| (entry.id, entry.offsets[0]));
            let mut offsets = Vec::with_capacity(self.live as usize);
            offsets.extend(
                entries.take_while(|&(id, at)| id <= end && at < self.last).map(|(_, at)| at),
            );
            offsets.into_iter().rev().map(|at| self.entry_at(at))
        });
        last.into_iter().chain(others)
    }

    /// Offers entries in rising order, until `verdict` gives `None`, and deletes those it condemns.
    pub fn delete_where(&mut self, mut verdict: impl FnMut(StreamId) -> Option<bool>) {
        let mut at = self.first_live;
        while (at as usize) < self.bytes.len() {
            let entry = self.entry_at(at);
            let (end, mut is_deleted) = (entry.offsets[2], entry.has(DELETED));
            if !is_deleted {
                let Some(condemned) = verdict(entry.id) else { return };
                self.bytes[at as usize] |= u8::from(condemned) * DELETED;
                self.live -= u32::from(condemned);
                is_deleted = condemned;
            }
            if is_deleted && at == self.first_live {
                self.first_live = end;
            }
            at = end;
        }
    }
}

impl<'a> Entry<'a> {
    #[inline(always)]
    fn has(&self, flag: u8) -> bool {
        self.node.bytes[self.offsets[0] as usize] & flag != 0
    }

    pub fn has_shared_names(&self) -> bool {
        self.has(SAME_NAMES)
    }

    #[inline]
    pub fn fields(&self) -> Fields<'a> {
        let (bytes, mut at) = (&self.node.bytes[..], self.offsets[1] as usize);
        let shared_names = self.has(SAME_NAMES).then_some(bytes);
        let left = match shared_names {
            Some(_) => self.node.name_count as usize,
            None => read_varint(bytes, &mut at) as usize,
        };
        Fields { shared_names, rest: &bytes[at..], left }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (Element<'a>, Element<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let name = take_element(self.shared_names.as_mut().unwrap_or(&mut self.rest));
        Some((name, take_element(&mut self.rest)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Fields<'_> {}

movable!(for Node: bytes);
