//! The hash table behind large sets and hashes. It makes no allocation per element.
//!
//! Segments are small and shared between clones, so growing, shrinking and copying on write each
//! cost one segment at a time.

mod chunks;
mod segment;

use std::sync::Arc;

use chunks::Offset;
use fastrand::Rng;
use segment::Segment;

use super::buckets::{Slot, Tag};
use super::directory::{self, Directory};
use super::hasher::KeyedHasher;
use super::listpack::Element;
use super::movable::movable;
use super::table::NEVER;
use super::{Lines, WORTH_PREFETCHING, allocated};

/// A segment splits when it passes either bound. Two merge when together they are under a third.
const MAX_RECORDS: usize = 1024;
const MAX_SIZE: usize = 28 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub key: Element<'a>,
    pub value: Element<'a>,
    /// Unix milliseconds, below 2^48.
    pub deadline: Option<u64>,
}

impl<'a> Record<'a> {
    #[inline]
    pub fn is_alive(&self, now: u64) -> bool {
        self.deadline.is_none_or(|deadline| deadline >= now)
    }

    /// A record of a table that keeps keys alone.
    #[inline]
    pub fn key(key: Element<'a>) -> Self {
        Self { key, value: Element::Int(0), deadline: None }
    }
}

#[derive(Clone)]
struct Part<const PAIRS: bool> {
    segment: Arc<Segment<PAIRS>>,
    /// No deadline in the segment is earlier.
    earliest: u64,
}

/// Where a key is or would be. It is valid until the table next changes.
#[derive(Clone, Copy)]
pub struct Place {
    part: usize,
    tag: Tag,
    found: Option<(Slot, Offset)>,
}

impl Place {
    #[inline]
    pub fn is_occupied(self) -> bool {
        self.found.is_some()
    }
}

/// A set of keys or, with `PAIRS`, a map from keys to values and deadlines.
#[derive(Clone)]
pub struct PackedTable<const PAIRS: bool> {
    directory: Directory<Part<PAIRS>>,
    hasher: KeyedHasher,
    len: usize,
    segment_bytes: usize,
    earliest: u64,
}

impl<const PAIRS: bool> PackedTable<PAIRS> {
    /// A table with buckets for the first segment's share of `len` records.
    pub fn with_capacity(len: usize) -> Self {
        let segment = Arc::new(Segment::with_capacity(len.min(MAX_RECORDS)));
        Self {
            segment_bytes: segment.heap_bytes(),
            directory: Directory::new(Part { segment, earliest: NEVER }),
            hasher: KeyedHasher::default(),
            len: 0,
            earliest: NEVER,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Includes the table itself, which its users box.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        allocated(size_of::<Self>()) + self.directory.heap_bytes() + self.segment_bytes
    }

    /// No deadline is earlier than this.
    #[inline]
    pub fn earliest_deadline(&self) -> Option<u64> {
        Some(self.earliest).filter(|&earliest| earliest != NEVER)
    }

    #[inline]
    pub fn locate(&self, key: Element) -> Place {
        let hash = hash(&self.hasher, key);
        let part = self.directory.locate(hash);
        let placed = &self.directory.segments()[part];
        let tag = placed.tag(hash);
        Place { part, tag, found: placed.segment.segment.find(tag, key) }
    }

    /// `key`'s bucket at step 0 and its record at step 1, and whether a step follows.
    /// `key_hash` is kept between them.
    #[inline]
    pub fn lookahead(&self, key: Element, step: u8, key_hash: &mut u64) -> (Lines, bool) {
        if self.len < WORTH_PREFETCHING {
            return (Lines::NONE, false);
        }
        if step == 0 {
            *key_hash = hash(&self.hasher, key);
        }
        let placed = &self.directory.segments()[self.directory.locate(*key_hash)];
        let (segment, tag) = (&placed.segment.segment, placed.tag(*key_hash));
        if step == 0 {
            (segment.buckets.lines(tag), true)
        } else {
            (segment.record_lines(tag), false)
        }
    }

    #[inline]
    pub fn at(&self, place: Place) -> Option<Record<'_>> {
        place.found.map(|(_, offset)| self.segment(place.part).record(offset))
    }

    #[inline]
    pub fn get(&self, key: Element) -> Option<Record<'_>> {
        self.at(self.locate(key))
    }

    /// Adds or replaces the record at the place of its key.
    #[inline]
    pub fn put(&mut self, place: Place, record: Record) {
        self.len += usize::from(place.found.is_none());
        self.edit(place.part, record.deadline, |segment| match place.found {
            Some((slot, _)) => segment.update(slot, Some(record.value), record.deadline),
            None => segment.insert(place.tag, record),
        });
        self.split_if_full(place.part);
    }

    /// Adds a record unless its key is there, and says whether it did.
    #[inline]
    pub fn insert(&mut self, record: Record) -> bool {
        let place = self.locate(record.key);
        if place.found.is_none() {
            self.put(place, record);
        }
        place.found.is_none()
    }

    pub fn set_deadline(&mut self, place: Place, deadline: Option<u64>) {
        if let Some((slot, _)) = place.found {
            self.edit(place.part, deadline, |segment| segment.update(slot, None, deadline));
            self.split_if_full(place.part);
        }
    }

    /// Returns whether there was a record.
    #[inline]
    pub fn remove(&mut self, place: Place) -> bool {
        let Some((slot, _)) = place.found else { return false };
        self.len -= 1;
        self.edit(place.part, None, |segment| segment.remove(slot));
        if self.segment(place.part).len() < MAX_RECORDS / 6 {
            self.merge_if_sparse(place.part);
        }
        true
    }

    /// Removes up to `limit` records whose deadline is before `now`, and returns their keys.
    pub fn remove_expired(&mut self, now: u64, limit: usize) -> Vec<Vec<u8>> {
        let mut keys = Vec::new();
        self.earliest = NEVER;
        for placed in self.directory.segments_mut() {
            let part = &mut placed.segment;
            if part.earliest < now && keys.len() < limit {
                part.earliest = NEVER;
                for record in part.segment.iter() {
                    match record.deadline {
                        Some(due) if due < now && keys.len() < limit => {
                            keys.push(record.key.to_vec())
                        }
                        deadline => part.earliest = part.earliest.min(deadline.unwrap_or(NEVER)),
                    }
                }
            }
            self.earliest = self.earliest.min(part.earliest);
        }
        for key in &keys {
            self.remove(self.locate(Element::new(key)));
        }
        keys
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        self.directory.segments().iter().flat_map(|placed| placed.segment.segment.iter())
    }

    /// Visits about `count` records from `cursor` on, and returns the next cursor: 0 at the end.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Record<'a>)) -> u64 {
        self.directory.scan(cursor, count, |part, first, wanted, visited| {
            part.segment.buckets.scan(first, wanted, |offset| {
                *visited += 1;
                visit(part.segment.record(offset));
            })
        })
    }

    /// The place of a random record. The table is not empty.
    #[inline]
    pub fn random(&self, rng: &mut Rng) -> Place {
        let parts = self.directory.segments().len();
        // Taking a segment in proportion to its length gives each record the same chance.
        let bound = if parts == 1 { 1 } else { 2 * self.len.div_ceil(parts) };
        let part = loop {
            let part = rng.usize(..parts);
            if rng.usize(..bound) < self.segment(part).len() {
                break part;
            }
        };
        let buckets = &self.segment(part).buckets;
        loop {
            let slot = rng.usize(..buckets.slots());
            if let Some(offset) = buckets.get(slot) {
                // Only an insertion needs the tag.
                return Place { part, tag: 0, found: Some((slot, offset)) };
            }
        }
    }

    #[inline]
    fn segment(&self, part: usize) -> &Segment<PAIRS> {
        &self.directory.segments()[part].segment.segment
    }

    #[inline]
    fn edit(&mut self, part: usize, deadline: Option<u64>, edit: impl FnOnce(&mut Segment<PAIRS>)) {
        let part = &mut self.directory.segments_mut()[part].segment;
        if let Some(deadline) = deadline {
            part.earliest = part.earliest.min(deadline);
            self.earliest = self.earliest.min(deadline);
        }
        self.segment_bytes -= part.segment.heap_bytes();
        let segment = Arc::make_mut(&mut part.segment);
        edit(segment);
        self.segment_bytes += segment.heap_bytes();
    }

    #[inline]
    fn split_if_full(&mut self, part: usize) {
        if self.segment(part).len() > MAX_RECORDS || self.segment(part).size() > MAX_SIZE {
            self.split(part);
        }
    }

    #[cold]
    fn split(&mut self, part: usize) {
        self.directory.split(part, |part, split| {
            let old = &*part.segment;
            let mut halves = [(); 2].map(|()| Segment::with_capacity(old.len() / 2));
            for (_, offset) in old.buckets.iter() {
                let (half, tag) = split.place(hash(&self.hasher, old.record(offset).key));
                halves[half].adopt(tag, old, offset);
            }
            let [lower, upper] = halves.map(Arc::new);
            self.segment_bytes += lower.heap_bytes() + upper.heap_bytes();
            self.segment_bytes -= old.heap_bytes();
            part.segment = lower;
            Part { segment: upper, earliest: part.earliest }
        });
    }

    fn merge_if_sparse(&mut self, part: usize) {
        let Some(buddy) = self.directory.buddy(part) else { return };
        let len = self.segment(part).len() + self.segment(buddy).len();
        let size = self.segment(part).size() + self.segment(buddy).size();
        if len > MAX_RECORDS / 3 || size > MAX_SIZE / 3 {
            return;
        }
        self.directory.merge(part, |lower, upper| {
            let mut merged = Segment::with_capacity(len);
            for (half, old) in [&lower.segment, &upper.segment].into_iter().enumerate() {
                for (tag, offset) in old.buckets.iter() {
                    merged.adopt(directory::merged_tag(half, tag), old, offset);
                }
                self.segment_bytes -= old.heap_bytes();
            }
            self.segment_bytes += merged.heap_bytes();
            *lower =
                Part { segment: Arc::new(merged), earliest: lower.earliest.min(upper.earliest) };
        });
    }
}

#[inline]
fn hash(hasher: &KeyedHasher, key: Element) -> u64 {
    match key {
        Element::Int(number) => hasher.hash(&number.to_le_bytes()),
        Element::Bytes(bytes) => hasher.hash(bytes),
    }
}

movable!([const PAIRS: bool] for Part<PAIRS>: segment);
movable!([const PAIRS: bool] for PackedTable<PAIRS>: directory);

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;
    use crate::collections::samples::{random_text, seeded};

    type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<u64>)>;

    fn contents(table: &PackedTable<true>) -> Model {
        let owned =
            |record: Record| (record.key.to_vec(), (record.value.to_vec(), record.deadline));
        table.iter().map(owned).collect()
    }

    #[test]
    fn matches_a_map_while_growing_and_shrinking() {
        let mut rng = seeded();
        let (mut table, mut model) = (PackedTable::<true>::with_capacity(0), Model::new());
        let mut snapshot = (table.clone(), model.clone());
        for step in 0..60_000 {
            let (key, value) = (random_text(&mut rng, 8000), random_text(&mut rng, 200));
            let deadline = rng.bool().then(|| step + rng.u64(..20_000));
            let place = table.locate(Element::new(&key));
            let found = table.at(place).map(|record| (record.value.to_vec(), record.deadline));
            assert_eq!(found.as_ref(), model.get(&key));
            if rng.u64(10_000..50_000) < step {
                assert_eq!(table.remove(place), model.remove(&key).is_some());
            } else if let Some(old) = model.get_mut(&key).filter(|_| rng.bool()) {
                table.set_deadline(place, deadline);
                old.1 = deadline;
            } else {
                table.put(
                    place,
                    Record { key: Element::new(&key), value: Element::new(&value), deadline },
                );
                model.insert(key, (value, deadline));
            }
            if step % 3000 == 0 {
                while table.earliest_deadline().is_some_and(|earliest| earliest < step) {
                    for key in table.remove_expired(step, 100) {
                        assert!(model.remove(&key).unwrap().1.unwrap() < step);
                    }
                }
                assert!(model.values().all(|(_, deadline)| deadline.is_none_or(|due| due >= step)));
                assert_eq!((table.len(), &contents(&table)), (model.len(), &model));
                assert_eq!(contents(&snapshot.0), snapshot.1);
                snapshot = (table.clone(), model.clone());
            }
        }
    }

    #[test]
    fn a_scan_sees_every_lasting_key_while_others_come_and_go() {
        let mut table = PackedTable::<false>::with_capacity(0);
        (0..500).for_each(|key| _ = table.insert(Record::key(Element::Int(key))));
        let (mut cursor, mut seen) = (0, BTreeSet::new());
        for round in 0.. {
            cursor = table.scan(cursor, 100, |record| _ = seen.insert(record.key.to_int()));
            if cursor == 0 {
                break;
            }
            for key in (500..5000).map(Element::Int) {
                _ = if round % 2 == 0 {
                    table.insert(Record::key(key))
                } else {
                    table.remove(table.locate(key))
                };
            }
        }
        assert!((0..500).all(|key| seen.contains(&Some(key))));
    }

    #[test]
    fn memory_follows_the_contents() {
        let (mut table, mut rng) = (PackedTable::<false>::with_capacity(0), seeded());
        for id in 0..50_000 {
            table.insert(Record::key(Element::new(format!("member:{id:09}").as_bytes())));
        }
        assert!(table.heap_bytes() < 50_000 * (16 + 11), "{}", table.heap_bytes());
        while table.len() > 100 {
            assert!(table.remove(table.random(&mut rng)));
        }
        assert!(table.heap_bytes() < 20_000, "{}", table.heap_bytes());
    }
}
