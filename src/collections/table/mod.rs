//! The keyspace's hash table: a directory of segments of cache-line buckets that own entries.
//!
//! The `unsafe` here rests on one invariant: each occupied slot holds an address from
//! `Entry::into_raw`, which no other slot holds.

#[cfg(test)]
mod tests;
mod walks;

use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::num::NonZero;
use std::ptr::NonNull;

use super::buckets::{Bucket, Buckets, LANES, Tag};
use super::directory::{Directory, Placed, merged_tag};
use super::entry::{Entry, EntryRef};
use super::{Lines, prefetch};

/// A segment splits once it fills 8 KB of buckets, which takes some tens of microseconds.
const SPLIT_AT: usize = 127 * LANES * 9 / 10;
const MERGE_BELOW: usize = SPLIT_AT / 4;

/// The earliest deadline of something that has none.
pub const NEVER: u64 = u64::MAX;

/// An entry's 48-bit address. The low bit is set if the entry may have a deadline, so that looking
/// for deadlines loads no other entries.
#[derive(Clone, Copy)]
struct Address(u64);

impl Address {
    const TIMED: u64 = 1;

    #[inline]
    fn of<V>(entry: Entry<V>) -> Self {
        let address = entry.into_raw().expose_provenance().get() as u64;
        assert!(address >> 48 == 0, "user addresses have 48 bits unless a program asks for more");
        Self(address)
    }

    #[inline]
    fn is_timed(self) -> bool {
        self.0 & Self::TIMED != 0
    }

    #[inline]
    fn pointer(self) -> NonNull<u8> {
        NonNull::with_exposed_provenance(
            NonZero::new((self.0 & !Self::TIMED) as usize).expect("the slot is occupied"),
        )
    }

    #[inline]
    fn prefetch(self) {
        prefetch(self.0 as usize as *const u8);
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct AddressBucket {
    tags: [Tag; LANES],
    high: [u16; LANES],
    low: [u32; LANES],
}

impl Bucket for AddressBucket {
    type Payload = Address;

    #[inline]
    fn tags(&self) -> &[Tag; LANES] {
        &self.tags
    }

    #[inline]
    fn payload(&self, lane: usize) -> Address {
        Address(u64::from(self.high[lane]) << 32 | u64::from(self.low[lane]))
    }

    #[inline]
    fn put(&mut self, lane: usize, tag: Tag, address: Address) {
        (self.tags[lane], self.high[lane], self.low[lane]) =
            (tag, (address.0 >> 32) as u16, address.0 as u32);
    }
}

struct Segment {
    buckets: Buckets<AddressBucket>,
    /// No deadline in the segment is earlier.
    earliest: u64,
}

impl Segment {
    fn prefetch_entries(&self, wanted: impl Fn(Address) -> bool) {
        self.buckets
            .iter()
            .filter(|&(_, address)| wanted(address))
            .for_each(|(_, address)| address.prefetch());
    }
}

fn slots_of<'b>(buckets: impl IntoIterator<Item = &'b Buckets<AddressBucket>>) -> isize {
    buckets.into_iter().map(|buckets| buckets.slots() as isize).sum()
}

/// Where an entry is, until the next insertion or removal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position(NonZero<u64>);

/// One word, so that an optional position is passed in a register.
impl Position {
    #[inline]
    fn new(segment: usize, slot: usize) -> Self {
        Self(NonZero::<u64>::MIN | (segment as u64) << 32 | (slot as u64) << 1)
    }

    #[inline]
    fn segment(self) -> usize {
        (self.0.get() >> 32) as usize
    }

    #[inline]
    fn slot(self) -> usize {
        self.0.get() as u32 as usize >> 1
    }
}

/// Where a lookup will go, so that its memory can be prefetched.
#[derive(Clone, Copy)]
pub struct Probe<'t> {
    buckets: &'t Buckets<AddressBucket>,
    tag: Tag,
}

impl Probe<'_> {
    /// What the lookup reads first.
    #[inline(always)]
    pub fn bucket_lines(self) -> Lines {
        self.buckets.lines(self.tag)
    }

    /// What it reads next. Ask once the bucket has had time to arrive.
    #[inline(always)]
    pub fn entry_lines(self) -> Lines {
        let found = self.buckets.find(self.tag, |_| true);
        found.map_or(Lines::NONE, |(_, address)| Lines::starting_at(address.pointer().addr().get()))
    }
}

/// Entries by key. The caller supplies the hashes. An empty table holds no memory.
pub struct Table<V> {
    directory: Option<Directory<Segment>>,
    len: usize,
    heap_bytes: usize,
    entries: PhantomData<Entry<V>>,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { directory: None, len: 0, heap_bytes: 0, entries: PhantomData }
    }
}

impl<V> Table<V> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The memory of the table itself, without its entries.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    #[inline]
    fn segments(&self) -> &[Placed<Segment>] {
        self.directory.as_ref().map_or(&[], Directory::segments)
    }

    #[inline]
    fn segment_mut(&mut self, number: usize) -> &mut Segment {
        &mut self.directory.as_mut().expect("the table has entries").segments_mut()[number].segment
    }

    #[inline]
    fn locate(&self, hash: u64) -> Option<(usize, &Placed<Segment>)> {
        let directory = self.directory.as_ref()?;
        let number = directory.locate(hash);
        Some((number, &directory.segments()[number]))
    }

    /// `address` must come from one of this table's slots.
    #[inline]
    fn view(&self, address: Address) -> EntryRef<'_, V> {
        // SAFETY: the table owns that entry, and changes it only through `&mut self`.
        unsafe { EntryRef::from_raw(address.pointer()) }
    }

    #[inline(always)]
    fn address(&self, position: Position) -> Address {
        let buckets = &self.segments()[position.segment()].segment.buckets;
        buckets.get(position.slot()).expect("the position is current")
    }

    #[inline(always)]
    pub fn probe(&self, hash: u64) -> Option<Probe<'_>> {
        let (_, placed) = self.locate(hash)?;
        Some(Probe { buckets: &placed.segment.buckets, tag: placed.tag(hash) })
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, key: &[u8]) -> Option<(Position, EntryRef<'_, V>)> {
        let (number, placed) = self.locate(hash)?;
        let (slot, address) = placed
            .segment
            .buckets
            .find(placed.tag(hash), |address| self.view(address).key() == key)?;
        Some((Position::new(number, slot), self.view(address)))
    }

    #[inline]
    pub fn entry(&self, position: Position) -> EntryRef<'_, V> {
        self.view(self.address(position))
    }

    /// Whatever is now at a position that may be out of date.
    pub fn entry_if_any(&self, position: Position) -> Option<EntryRef<'_, V>> {
        let buckets = &self.segments().get(position.segment())?.segment.buckets;
        let slot = Some(position.slot()).filter(|&slot| slot < buckets.slots())?;
        buckets.get(slot).map(|address| self.view(address))
    }

    #[inline]
    pub fn boxed_mut(&mut self, position: Position) -> Option<&mut V> {
        // SAFETY: the table owns the entry and so its box, and is borrowed exclusively.
        self.entry(position).boxed_pointer().map(|value| unsafe { &mut *value })
    }

    /// See [`Entry::overwrite`].
    #[inline(always)]
    pub fn overwrite(
        &mut self,
        position: Position,
        kind: u8,
        value: &[u8],
        deadline: Option<u64>,
    ) -> bool {
        // SAFETY: the table is borrowed exclusively, and this copy of the entry is never dropped.
        ManuallyDrop::new(unsafe { Entry::<V>::from_raw(self.address(position).pointer()) })
            .overwrite(kind, value, deadline)
    }

    /// Swaps an entry for one with the same key.
    #[inline]
    pub fn replace(&mut self, position: Position, entry: Entry<V>) -> Entry<V> {
        let old = self.address(position);
        let new = Address(Address::of(entry).0 | old.0 & Address::TIMED);
        self.segment_mut(position.segment()).buckets.set(position.slot(), new);
        // SAFETY: no slot holds the old address any more.
        unsafe { Entry::from_raw(old.pointer()) }
    }

    /// Changes an entry's own deadline. Follow it with [`note_deadline`](Self::note_deadline).
    pub fn set_deadline(&mut self, position: Position, deadline: Option<u64>) {
        let old = self.address(position);
        // SAFETY: the slot is pointed at the new entry before anything else can read it.
        let entry = unsafe { Entry::<V>::from_raw(old.pointer()) }.with_deadline(deadline);
        let new = Address(Address::of(entry).0 | old.0 & Address::TIMED);
        self.segment_mut(position.segment()).buckets.set(position.slot(), new);
    }

    /// Adds an entry whose key is absent. `hash_of` rehashes keys when a segment splits.
    #[inline]
    pub fn insert(
        &mut self,
        hash: u64,
        entry: Entry<V>,
        hash_of: impl Fn(&[u8]) -> u64,
    ) -> Position {
        match self.locate(hash) {
            None => self.restructure(|_| 0),
            Some((number, placed)) if placed.segment.buckets.len() == SPLIT_AT => {
                self.split(number, hash_of)
            }
            Some(_) => {}
        }
        let (number, placed) = self.locate(hash).expect("the directory exists");
        let tag = placed.tag(hash);
        self.len += 1;
        Position::new(
            number,
            self.resizing(number, |buckets| buckets.insert(tag, Address::of(entry))),
        )
    }

    #[inline]
    pub fn remove(&mut self, position: Position) -> Entry<V> {
        let (number, address) = (position.segment(), self.address(position));
        let left = self.resizing(number, |buckets| {
            buckets.remove(position.slot());
            buckets.len()
        });
        self.len -= 1;
        if self.len == 0 {
            *self = Self::default();
        } else if left < MERGE_BELOW / 2 {
            self.merge_if_sparse(number);
        }
        // SAFETY: no slot holds the address any more.
        unsafe { Entry::from_raw(address.pointer()) }
    }

    /// Runs a change that may resize a segment's buckets.
    #[inline]
    fn resizing<R>(
        &mut self,
        number: usize,
        change: impl FnOnce(&mut Buckets<AddressBucket>) -> R,
    ) -> R {
        let buckets = &mut self.segment_mut(number).buckets;
        let before = buckets.slots();
        let result = change(buckets);
        let after = buckets.slots();
        self.heap_bytes = self.heap_bytes + after * 8 - before * 8;
        result
    }

    /// Runs a change to the directory, which it creates if need be, and counts memory anew.
    /// `change` tells by how many slots the segments have grown.
    #[cold]
    fn restructure(&mut self, change: impl FnOnce(&mut Directory<Segment>) -> isize) {
        let directory = self.directory.get_or_insert_with(|| {
            let buckets = Buckets::default();
            self.heap_bytes = buckets.slots() * 8;
            let directory = Directory::new(Segment { buckets, earliest: NEVER });
            self.heap_bytes += directory.heap_bytes();
            directory
        });
        self.heap_bytes -= directory.heap_bytes();
        let slots = change(directory);
        self.heap_bytes = (self.heap_bytes + directory.heap_bytes()).wrapping_add_signed(slots * 8);
    }

    /// Gives an empty table the segments that `len` entries need, so that none has to split.
    pub fn reserve(&mut self, len: usize) {
        if self.directory.is_some() {
            return;
        }
        // Segments fill unevenly, by about a thirtieth.
        let count = (len + len / 16).div_ceil(SPLIT_AT).next_power_of_two();
        let segment = || Segment { buckets: Buckets::with_capacity(len / count), earliest: NEVER };
        self.restructure(|directory| {
            let before =
                slots_of(directory.segments().iter().map(|placed| &placed.segment.buckets));
            while directory.segments().len() < count {
                (0..directory.segments().len())
                    .for_each(|number| directory.split(number, |_, _| segment()));
            }
            directory.segments_mut()[0].segment = segment();
            slots_of(directory.segments().iter().map(|placed| &placed.segment.buckets)) - before
        });
    }

    #[cold]
    fn split(&mut self, number: usize, hash_of: impl Fn(&[u8]) -> u64) {
        self.restructure(|directory| {
            let mut growth = 0;
            directory.split(number, |segment, split| {
                segment.prefetch_entries(|_| true);
                let mut halves = [(); 2].map(|()| Buckets::with_capacity(SPLIT_AT / 2));
                for (_, address) in segment.buckets.iter() {
                    // SAFETY: the address comes from a slot, and the entry stays as it is.
                    let (half, tag) = split.place(hash_of(
                        unsafe { EntryRef::<V>::from_raw(address.pointer()) }.key(),
                    ));
                    halves[half].insert(tag, address);
                }
                growth = slots_of(&halves) - slots_of([&segment.buckets]);
                let [lower, upper] = halves;
                segment.buckets = lower;
                Segment { buckets: upper, earliest: segment.earliest }
            });
            growth
        });
    }

    fn merge_if_sparse(&mut self, number: usize) {
        let len_of = |number: usize| self.segments()[number].segment.buckets.len();
        let buddy = self.directory.as_ref().and_then(|directory| directory.buddy(number));
        let Some(len) =
            buddy.map(|buddy| len_of(number) + len_of(buddy)).filter(|&len| len < MERGE_BELOW)
        else {
            return;
        };
        self.restructure(|directory| {
            let mut growth = 0;
            directory.merge(number, |lower, upper| {
                let mut merged = Buckets::with_capacity(len);
                for (half, buckets) in [&lower.buckets, &upper.buckets].into_iter().enumerate() {
                    buckets.iter().for_each(|(tag, address)| {
                        _ = merged.insert(merged_tag(half, tag), address)
                    });
                }
                growth = slots_of([&merged]) - slots_of([&lower.buckets, &upper.buckets]);
                *lower = Segment { buckets: merged, earliest: lower.earliest.min(upper.earliest) };
            });
            growth
        });
    }
}

impl<V> Drop for Table<V> {
    fn drop(&mut self) {
        for placed in mem::take(&mut self.directory).iter().flat_map(Directory::segments) {
            // Large tables are dropped in the background, perhaps on a worker's core.
            if placed.segment.buckets.len() > MERGE_BELOW {
                std::thread::yield_now();
            }
            placed.segment.prefetch_entries(|_| true);
            // SAFETY: each address is in one slot, and the slots go with the directory.
            placed
                .segment
                .buckets
                .iter()
                .for_each(|(_, address)| drop(unsafe { Entry::<V>::from_raw(address.pointer()) }));
        }
    }
}
