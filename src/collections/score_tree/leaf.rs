//! A leaf of the score tree, and the table that finds leaves by number.

use std::ops::Range;
use std::sync::Arc;

use crate::collections::buckets::lanes_with;
use crate::collections::buffer::{resize_range, shrink};
use crate::collections::movable::movable;
use crate::collections::{ARC_HEADER, Lines, allocated};

pub(super) const CAPACITY: usize = 64;
const SCORE: usize = size_of::<f64>();
/// Longer members get an allocation of their own.
const MAX_INLINE: usize = 160;

/// Members in order, each as its score and then its bytes.
#[derive(Clone)]
pub(super) struct Leaf {
    len: usize,
    records: Vec<u8>,
    long: Option<Box<LongMembers>>,
    /// Sixteen bits of each member's hash.
    prints: [u16; CAPACITY],
    /// Where each record ends.
    ends: [u16; CAPACITY],
}

#[derive(Clone, Default)]
struct LongMembers {
    /// One bit for each position whose member is here.
    positions: u128,
    members: Vec<Arc<[u8]>>,
    bytes: usize,
}

impl LongMembers {
    fn count_before(&self, position: usize) -> usize {
        (self.positions & ((1 << position) - 1)).count_ones() as usize
    }

    fn get(&self, position: usize) -> Option<&Arc<[u8]>> {
        (self.positions >> position & 1 == 1).then(|| &self.members[self.count_before(position)])
    }

    /// Renumbers for `added` positions in place of `removed`.
    fn shift(&mut self, removed: Range<usize>, added: usize) {
        let gone = self.count_before(removed.start)..self.count_before(removed.end);
        self.bytes -=
            self.members.drain(gone).map(|long| allocated(ARC_HEADER + long.len())).sum::<usize>();
        let before = self.positions & ((1 << removed.start) - 1);
        self.positions = before | self.positions >> removed.end << (removed.start + added);
    }

    fn put(&mut self, position: usize, member: Arc<[u8]>) {
        self.bytes += allocated(ARC_HEADER + member.len());
        self.members.insert(self.count_before(position), member);
        self.positions |= 1 << position;
    }
}

impl Default for Leaf {
    fn default() -> Self {
        Self { len: 0, records: Vec::new(), long: None, prints: [0; CAPACITY], ends: [0; CAPACITY] }
    }
}

impl Leaf {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        let long = self.long.as_ref().map_or(0, |long| {
            size_of::<LongMembers>() + long.members.capacity() * size_of::<Arc<[u8]>>() + long.bytes
        });
        allocated(ARC_HEADER + size_of::<Self>()) + self.records.capacity() + long
    }

    #[inline]
    fn start(&self, position: usize) -> usize {
        position.checked_sub(1).map_or(0, |before| self.ends[before].into())
    }

    #[inline(always)]
    pub(super) fn get(&self, position: usize) -> (&[u8], f64) {
        let record = &self.records[self.start(position)..self.ends[position].into()];
        let (score, inline) = record.split_first_chunk().expect("a record starts with its score");
        let long = self.long.as_ref().and_then(|long| long.get(position));
        (long.map_or(inline, |long| long), f64::from_le_bytes(*score))
    }

    #[inline]
    pub(super) fn with_print(&self, print: u16) -> impl Iterator<Item = usize> {
        let mut matches = 0u64;
        for (index, prints) in self.prints.as_chunks().0.iter().enumerate() {
            matches |= u64::from(lanes_with(prints, print)) << (8 * index);
        }
        std::iter::from_fn(move || {
            let position = matches.trailing_zeros() as usize;
            matches &= matches.wrapping_sub(1);
            (position < self.len).then_some(position)
        })
    }

    /// The first record with this print.
    #[inline]
    pub(super) fn record_lines(&self, print: u16) -> Lines {
        let record =
            |position| Lines::of(&self.records[self.start(position)..self.ends[position].into()]);
        self.with_print(print).next().map_or(Lines::NONE, record)
    }

    /// How many members come before the first that `is_before` rejects.
    #[inline]
    pub(super) fn partition_point(&self, is_before: impl Fn(&[u8], f64) -> bool) -> usize {
        // The search jumps about, so ask for all of its cache lines at once.
        Lines::of(&self.records[..]).prefetch();
        let (mut low, mut high) = (0, self.len);
        while low < high {
            let middle = (low + high) / 2;
            let (member, score) = self.get(middle);
            if is_before(member, score) { low = middle + 1 } else { high = middle }
        }
        low
    }

    #[inline]
    pub(super) fn insert(&mut self, position: usize, print: u16, member: &[u8], score: f64) {
        let inline = if member.len() > MAX_INLINE { &[] } else { member };
        let (start, size) = (self.start(position), SCORE + inline.len());
        let record = self.reshape(position..position, 1, size);
        record[..SCORE].copy_from_slice(&score.to_le_bytes());
        record[SCORE..].copy_from_slice(inline);
        (self.prints[position], self.ends[position]) = (print, (start + size) as u16);
        if member.len() > MAX_INLINE {
            self.long.get_or_insert_default().put(position, member.into());
        }
    }

    /// Inserts a run of another leaf's members.
    pub(super) fn adopt(&mut self, position: usize, from: &Self, run: Range<usize>) {
        let (start, old_start) = (self.start(position), from.start(run.start));
        let records = &from.records[old_start..from.start(run.end)];
        self.reshape(position..position, run.len(), records.len()).copy_from_slice(records);
        for (new, old) in (position..).zip(run) {
            self.prints[new] = from.prints[old];
            self.ends[new] = from.ends[old] - old_start as u16 + start as u16;
            if let Some(member) = from.long.as_ref().and_then(|long| long.get(old)) {
                self.long.get_or_insert_default().put(new, member.clone());
            }
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, positions: Range<usize>) {
        self.reshape(positions, 0, 0);
    }

    pub(super) fn shrink_to_fit(&mut self) {
        shrink(&mut self.records);
    }

    /// Opens `added` positions, with `size` bytes of records, in place of `removed`.
    #[inline]
    fn reshape(&mut self, removed: Range<usize>, added: usize, size: usize) -> &mut [u8] {
        let bytes = self.start(removed.start)..self.start(removed.end);
        let (later, moved_to) = (removed.end..self.len, removed.start + added);
        self.len = moved_to + later.len();
        self.prints.copy_within(later.clone(), moved_to);
        self.ends.copy_within(later, moved_to);
        let growth = size.wrapping_sub(bytes.len()) as u16;
        self.ends[moved_to..self.len].iter_mut().for_each(|end| *end = end.wrapping_add(growth));
        if let Some(long) = &mut self.long {
            long.shift(removed, added);
        }
        resize_range(&mut self.records, bytes, size)
    }
}

pub(super) type LeafId = u32;

const PAGE: usize = 256;

/// Leaves by number, in pages, so that a clone shares a page at a time.
#[derive(Clone, Default)]
pub(super) struct Leaves {
    pages: Vec<Arc<[Option<Arc<Leaf>>]>>,
    free: Vec<LeafId>,
    /// How many numbers have been given out, the free ones included.
    issued: usize,
    leaf_bytes: usize,
}

impl Leaves {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.issued - self.free.len()
    }

    #[inline]
    pub(super) fn heap_bytes(&self) -> usize {
        self.leaf_bytes
            + self.issued * size_of::<usize>()
            + self.free.capacity() * size_of::<LeafId>()
    }

    #[inline]
    pub(super) fn get(&self, id: LeafId) -> &Leaf {
        self.pages[id as usize / PAGE][id as usize % PAGE].as_ref().expect("a live leaf")
    }

    #[inline]
    pub(super) fn edit(&mut self, id: LeafId, edit: impl FnOnce(&mut Leaf)) {
        let shared = self.slot(id).as_mut().expect("a live leaf");
        let before = shared.heap_bytes();
        let leaf = Arc::make_mut(shared);
        edit(leaf);
        self.leaf_bytes = leaf.heap_bytes() + self.leaf_bytes - before;
    }

    pub(super) fn add(&mut self, leaf: Leaf) -> LeafId {
        let id = self.free.pop().unwrap_or_else(|| self.issue());
        self.leaf_bytes += leaf.heap_bytes();
        *self.slot(id) = Some(Arc::new(leaf));
        id
    }

    pub(super) fn take(&mut self, id: LeafId) -> Arc<Leaf> {
        let leaf = self.slot(id).take().expect("a live leaf");
        self.leaf_bytes -= leaf.heap_bytes();
        self.free.push(id);
        leaf
    }

    fn issue(&mut self) -> LeafId {
        let used = self.issued % PAGE;
        if used == 0 {
            self.pages.reserve_exact(usize::from(self.pages.is_empty()));
            self.pages.push([None, None].into());
        } else if let Some(page) = self.pages.last_mut().filter(|page| page.len() == used) {
            *page = page.iter().cloned().chain(std::iter::repeat_n(None, used)).collect();
        }
        self.issued += 1;
        (self.issued - 1) as LeafId
    }

    #[inline]
    fn slot(&mut self, id: LeafId) -> &mut Option<Arc<Leaf>> {
        &mut Arc::make_mut(&mut self.pages[id as usize / PAGE])[id as usize % PAGE]
    }
}

movable!(for LongMembers: members);
movable!(for Leaf: records, long);
movable!(for Leaves: pages, free);
