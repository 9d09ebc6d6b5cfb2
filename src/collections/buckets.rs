//! A small open-addressed index from 16-bit tags to payloads.
//!
//! A tag both places a payload and filters lookups, so the index resizes and closes gaps without
//! reading what the payloads refer to. Buckets follow tag order, and a payload lies in its home
//! bucket or past an unbroken run of full ones.

use std::ops::RangeInclusive;

use super::movable::{Movable, Mover};
use super::{Lines, allocated};

/// Slots in a bucket: one vector comparison of tags.
pub const LANES: usize = 8;

/// Never 0, which marks an empty slot.
pub type Tag = u16;

/// Eight tags and their payloads.
pub trait Bucket: Copy + Default {
    type Payload: Copy;

    fn tags(&self) -> &[Tag; LANES];
    fn payload(&self, lane: usize) -> Self::Payload;
    fn put(&mut self, lane: usize, tag: Tag, payload: Self::Payload);
}

/// A bucket whose payloads are a plain array.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub struct PlainBucket<Payload> {
    tags: [Tag; LANES],
    payloads: [Payload; LANES],
}

impl<Payload: Copy + Default> Bucket for PlainBucket<Payload> {
    type Payload = Payload;

    #[inline]
    fn tags(&self) -> &[Tag; LANES] {
        &self.tags
    }

    #[inline]
    fn payload(&self, lane: usize) -> Payload {
        self.payloads[lane]
    }

    #[inline]
    fn put(&mut self, lane: usize, tag: Tag, payload: Payload) {
        self.tags[lane] = tag;
        self.payloads[lane] = payload;
    }
}

/// Names a slot until the next removal or resize.
pub type Slot = usize;

/// One bit for each lane that holds `tag`.
#[inline]
pub(super) fn lanes_with(tags: &[Tag; LANES], tag: Tag) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE2 is part of x86-64, and the unaligned load reads exactly the array's 16 bytes.
    unsafe {
        use std::arch::x86_64::*;
        let equal =
            _mm_cmpeq_epi16(_mm_loadu_si128(tags.as_ptr().cast()), _mm_set1_epi16(tag as i16));
        _mm_movemask_epi8(_mm_packs_epi16(equal, _mm_setzero_si128())) as u32
    }
    #[cfg(not(target_arch = "x86_64"))]
    (0..LANES).fold(0, |lanes, lane| lanes | u32::from(tags[lane] == tag) << lane)
}

#[derive(Clone)]
pub struct Buckets<B> {
    buckets: Box<[B]>,
    len: u32,
}

impl<B: Bucket> Default for Buckets<B> {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

impl<B: Bucket> Buckets<B> {
    /// Room for at least `len` payloads, and for as many more as the allocator would waste.
    pub fn with_capacity(len: usize) -> Self {
        let needed = (len * 10).div_ceil(LANES * 9).max(1);
        let bytes = needed * size_of::<B>();
        // To align a block of over a kilobyte to a cache line, the allocator adds one.
        let padding = if bytes > 1024 && align_of::<B>() > 16 { align_of::<B>() } else { 0 };
        let count = (allocated(bytes + padding) - padding) / size_of::<B>();
        Self { buckets: vec![B::default(); count].into(), len: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// How many payloads fit before it grows: nine slots in ten.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.slots() * 9 / 10
    }

    /// One more than the highest slot.
    #[inline]
    pub fn slots(&self) -> usize {
        self.buckets.len() * LANES
    }

    pub fn heap_bytes(&self) -> usize {
        allocated(size_of_val(&*self.buckets))
    }

    #[inline]
    fn home(&self, tag: Tag) -> usize {
        (usize::from(tag) * self.buckets.len()) >> Tag::BITS
    }

    #[inline]
    fn after(&self, index: usize) -> usize {
        if index + 1 == self.buckets.len() { 0 } else { index + 1 }
    }

    /// The buckets that a lookup of `tag` most likely reads.
    #[inline]
    pub fn lines(&self, tag: Tag) -> Lines {
        Lines::starting_at(self.buckets.as_ptr().wrapping_add(self.home(tag)).addr() + 1)
    }

    /// The first payload under `tag` that `is_wanted` accepts.
    #[inline(always)]
    pub fn find(
        &self,
        tag: Tag,
        mut is_wanted: impl FnMut(B::Payload) -> bool,
    ) -> Option<(Slot, B::Payload)> {
        let mut index = self.home(tag);
        loop {
            let bucket = &self.buckets[index];
            let mut lanes = lanes_with(bucket.tags(), tag);
            while lanes != 0 {
                let lane = lanes.trailing_zeros() as usize % LANES;
                let payload = bucket.payload(lane);
                if is_wanted(payload) {
                    return Some((index * LANES + lane, payload));
                }
                lanes &= lanes - 1;
            }
            // The load limit leaves an empty slot somewhere, so this ends.
            if lanes_with(bucket.tags(), 0) != 0 {
                return None;
            }
            index = self.after(index);
        }
    }

    /// What `slot` holds, if anything.
    #[inline]
    pub fn get(&self, slot: Slot) -> Option<B::Payload> {
        let bucket = &self.buckets[slot / LANES];
        (bucket.tags()[slot % LANES] != 0).then(|| bucket.payload(slot % LANES))
    }

    /// Replaces the payload in an occupied slot.
    #[inline]
    pub fn set(&mut self, slot: Slot, payload: B::Payload) {
        let bucket = &mut self.buckets[slot / LANES];
        bucket.put(slot % LANES, bucket.tags()[slot % LANES], payload);
    }

    /// Adds a payload, growing by one allocator size class (about a fifth) if need be.
    #[inline]
    pub fn insert(&mut self, tag: Tag, payload: B::Payload) -> Slot {
        debug_assert_ne!(tag, 0);
        if self.len() >= self.capacity() {
            self.resize(self.len() + 1);
        }
        let mut index = self.home(tag);
        loop {
            let free = lanes_with(self.buckets[index].tags(), 0);
            if free != 0 {
                let lane = free.trailing_zeros() as usize % LANES;
                self.buckets[index].put(lane, tag, payload);
                self.len += 1;
                return index * LANES + lane;
            }
            index = self.after(index);
        }
    }

    /// Empties an occupied slot, and shrinks once two thirds of the room is unused.
    #[inline]
    pub fn remove(&mut self, slot: Slot) {
        let (mut hole, mut lane) = (slot / LANES, slot % LANES);
        let mut index = hole;
        // Payloads that were pushed past the hole move back, so no tombstone is needed.
        while lanes_with(self.buckets[index].tags(), 0) == 0 {
            index = self.after(index);
            let behind = |from: usize| {
                if from <= index { index - from } else { index + self.buckets.len() - from }
            };
            let bucket = self.buckets[index];
            let pushed_past = |&tag: &Tag| tag != 0 && behind(self.home(tag)) >= behind(hole);
            if let Some(moved) = bucket.tags().iter().position(pushed_past) {
                self.buckets[hole].put(lane, bucket.tags()[moved], bucket.payload(moved));
                (hole, lane) = (index, moved);
            }
        }
        let stale = self.buckets[hole].payload(lane);
        self.buckets[hole].put(lane, 0, stale);
        self.len -= 1;
        if self.len() * 3 < self.capacity() && self.buckets.len() > 1 {
            self.resize(self.len() + self.len() / 2);
        }
    }

    #[cold]
    fn resize(&mut self, capacity: usize) {
        let mut resized = Self::with_capacity(capacity);
        self.iter().for_each(|(tag, payload)| _ = resized.insert(tag, payload));
        *self = resized;
    }

    pub fn iter(&self) -> impl Iterator<Item = (Tag, B::Payload)> {
        self.buckets.iter().flat_map(occupied)
    }

    /// Visits about `count` payloads in tag order, from tag `first` on, and at least every
    /// payload at home in that tag's bucket. Returns the first tag that it did not cover.
    pub fn scan(&self, first: Tag, count: usize, mut visit: impl FnMut(B::Payload)) -> Option<Tag> {
        let total = self.buckets.len();
        let homes = count.saturating_mul(total).div_ceil(self.len().max(1)).clamp(1, total);
        let end = total.min(self.home(first) + homes);
        let next = (end << Tag::BITS).div_ceil(total);
        let tags: RangeInclusive<Tag> = first..=(next - 1) as Tag;
        for index in self.home(first)..self.home(first) + total {
            let bucket = &self.buckets[index % total];
            occupied(bucket)
                .filter(|(tag, _)| tags.contains(tag))
                .for_each(|(_, payload)| visit(payload));
            if index + 1 >= end && lanes_with(bucket.tags(), 0) != 0 {
                break;
            }
        }
        next.try_into().ok()
    }
}

fn occupied<B: Bucket>(bucket: &B) -> impl Iterator<Item = (Tag, B::Payload)> {
    let mut lanes = !lanes_with(bucket.tags(), 0) as u8;
    std::iter::from_fn(move || {
        let lane = lanes.trailing_zeros() as usize;
        let tag = *bucket.tags().get(lane)?;
        lanes &= lanes - 1;
        Some((tag, bucket.payload(lane)))
    })
}

impl<B: Bucket> Movable for Buckets<B> {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        if mover(self.buckets.as_ptr().addr(), self.heap_bytes()) {
            self.buckets = self.buckets.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_list_while_growing_and_shrinking() {
        let mut random = fastrand::Rng::with_seed(1);
        // The narrow ranges crowd the last bucket, so probes wrap around.
        for lowest_tag in [1, 60_000, 65_530] {
            let mut buckets = Buckets::<PlainBucket<u32>>::default();
            let mut model = Vec::new();
            for step in 0..3000 {
                if model.is_empty() || random.u32(..100) < if step < 1500 { 65 } else { 35 } {
                    model.push((random.u16(lowest_tag..), step));
                    buckets.insert(model[model.len() - 1].0, step);
                } else {
                    let (tag, payload) = model.swap_remove(random.usize(..model.len()));
                    buckets.remove(buckets.find(tag, |found| found == payload).unwrap().0);
                    assert!(buckets.find(tag, |found| found == payload).is_none());
                }
                if step % 100 == 0 {
                    let (mut scanned, mut next) = (Vec::new(), Some(0));
                    while let Some(first) = next {
                        next = buckets.scan(first, 10, |payload| scanned.push(payload));
                    }
                    let mut expected: Vec<_> = model.iter().map(|&(_, payload)| payload).collect();
                    scanned.sort_unstable();
                    expected.sort_unstable();
                    assert_eq!(scanned, expected);
                }
            }
        }
    }
}
