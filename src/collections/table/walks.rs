//! Going over a table's entries: to scan, sample, expire or compact them.

use std::mem::ManuallyDrop;
use std::ops::ControlFlow;

use super::{Address, NEVER, Position, Segment, Table};
use crate::collections::entry::{Entry, EntryRef};
use crate::collections::movable::{Movable, Mover};

impl<V> Table<V> {
    pub fn segment_count(&self) -> usize {
        self.segments().len()
    }

    /// Offers a segment's blocks from `first_slot` on, as [`Movable`] does, until it has offered
    /// about `budget` bytes. Gives the slot to go on from, if any.
    pub fn offer_blocks(
        &mut self,
        number: usize,
        first_slot: usize,
        mut budget: usize,
        mover: &mut Mover,
    ) -> Option<usize>
    where
        V: Movable + Clone,
    {
        if first_slot == 0 {
            let segment = self.segment_mut(number);
            segment.buckets.offer_blocks(mover);
            segment.prefetch_entries(|_| true);
        }
        for slot in first_slot..self.segment_mut(number).buckets.slots() {
            if budget == 0 {
                return Some(slot);
            }
            let Some(address) = self.segment_mut(number).buckets.get(slot) else { continue };
            let mut counting = |address, bytes| {
                budget = budget.saturating_sub(bytes);
                mover(address, bytes)
            };
            // SAFETY: the table is borrowed exclusively, and this copy of the entry is never dropped.
            ManuallyDrop::new(unsafe { Entry::<V>::from_raw(address.pointer()) })
                .offer_value(&mut counting);
            let entry = self.view(address);
            if counting(address.pointer().addr().get(), entry.allocated_bytes()) {
                self.set_deadline(Position::new(number, slot), entry.deadline());
            }
        }
        None
    }

    /// Every entry, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = EntryRef<'_, V>> {
        self.segments().iter().flat_map(|placed| {
            placed.segment.prefetch_entries(|_| true);
            placed.segment.buckets.iter().map(|(_, address)| self.view(address))
        })
    }

    /// Adds to `found` about `count` entries in hash order from the hash `position`, and no more
    /// than one segment's. Returns where to go on, or `None` at the end. Entries that stay in the
    /// table throughout such a walk are all found, whatever else is added or removed.
    pub fn scan<'t>(
        &'t self,
        position: u64,
        count: usize,
        found: &mut Vec<EntryRef<'t, V>>,
    ) -> Option<u64> {
        let (_, placed) = self.locate(position)?;
        placed.scan(position, |first| {
            placed.segment.buckets.scan(first, count, |address| {
                address.prefetch();
                found.push(self.view(address));
            })
        })
    }

    /// Visits entries from a place that `seed` chooses, until `visit` breaks or has seen them all.
    /// Neighbours in hash order are a random sample. With `timed_only`, it passes over entries
    /// that are known to have no deadline. The first `expected` are loaded together.
    pub fn sample<'t>(
        &'t self,
        seed: u64,
        expected: usize,
        timed_only: bool,
        visit: impl FnMut(Position, EntryRef<'t, V>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let first = self.locate(seed).map_or(0, |(number, _)| number);
        self.sample_from(first, seed, expected, timed_only, visit)
    }

    /// As [`sample`](Self::sample), starting in segment `first`.
    pub fn sample_from<'t>(
        &'t self,
        first: usize,
        seed: u64,
        expected: usize,
        timed_only: bool,
        mut visit: impl FnMut(Position, EntryRef<'t, V>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let segments = self.segments();
        for number in (first..segments.len()).chain(0..first) {
            let Segment { buckets, earliest } = &segments[number].segment;
            if timed_only && *earliest == NEVER {
                continue;
            }
            let start = (seed as u32 as usize * buckets.slots()) >> 32;
            let mut wanted = (start..buckets.slots()).chain(0..start).filter_map(|slot| {
                Some((slot, buckets.get(slot).filter(|address| address.is_timed() || !timed_only)?))
            });
            wanted.clone().take(expected).for_each(|(_, address)| address.prefetch());
            wanted.try_for_each(|(slot, address)| {
                visit(Position::new(number, slot), self.view(address))
            })?;
        }
        ControlFlow::Continue(())
    }

    /// Records that something in the entry at `position` falls due at `deadline`.
    #[inline]
    pub fn note_deadline(&mut self, position: Position, deadline: u64) {
        let address = self.address(position);
        let segment = self.segment_mut(position.segment());
        segment.buckets.set(position.slot(), Address(address.0 | Address::TIMED));
        segment.earliest = segment.earliest.min(deadline);
    }

    /// For each segment in turn, a time before which nothing in it falls due.
    pub fn earliest_deadlines(&self) -> impl Iterator<Item = u64> {
        self.segments().iter().map(|placed| placed.segment.earliest)
    }

    /// Shows `next_deadline` every entry of a segment that may have a deadline. It answers with
    /// the entry's earliest, or `None` if there is none, and so renews the segment's record.
    pub fn sweep(
        &mut self,
        number: usize,
        mut next_deadline: impl FnMut(EntryRef<V>) -> Option<u64>,
    ) {
        let segment = self.segment_mut(number);
        segment.prefetch_entries(Address::is_timed);
        segment.earliest = NEVER;
        for slot in 0..segment.buckets.slots() {
            let Some(address) = segment.buckets.get(slot).filter(|address| address.is_timed())
            else {
                continue;
            };
            // SAFETY: the address comes from a slot, and the entry stays as it is.
            match next_deadline(unsafe { EntryRef::from_raw(address.pointer()) }) {
                Some(deadline) => segment.earliest = segment.earliest.min(deadline),
                None => segment.buckets.set(slot, Address(address.0 & !Address::TIMED)),
            }
        }
    }
}
