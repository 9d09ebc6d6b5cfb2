//! An ordered map whose clones share their chunks until one is written.
//!
//! Streams mostly add at the end and remove from the start, and both take constant time here.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use crate::collections::Lines;
use crate::collections::movable::{Movable, movable};

const CHUNK: usize = 128;

/// No chunk is empty.
#[derive(Clone)]
pub struct SharedMap<K, V> {
    chunks: VecDeque<Arc<VecDeque<(K, V)>>>,
    len: usize,
}

impl<K, V> Default for SharedMap<K, V> {
    fn default() -> Self {
        Self { chunks: VecDeque::new(), len: 0 }
    }
}

impl<K: Ord + Clone, V: Clone> SharedMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn heap_bytes(&self) -> usize {
        self.len * size_of::<(K, V)>() + self.chunks.len() * 96
    }

    /// The chunk and index of the first item for which `is_before` fails, or else the very end.
    #[inline]
    fn seek(&self, is_before: impl Fn(&K) -> bool) -> (usize, usize) {
        let Some(last) = self.chunks.back() else { return (0, 0) };
        if is_before(&last[last.len() - 1].0) {
            return (self.chunks.len() - 1, last.len());
        } else if !is_before(&self.chunks[0][0].0) {
            return (0, 0);
        }
        let chunk = self.chunks.partition_point(|chunk| is_before(&chunk[chunk.len() - 1].0));
        (chunk, self.chunks[chunk].partition_point(|(key, _)| is_before(key)))
    }

    #[inline]
    fn find<Q: Ord + ?Sized>(&self, key: &Q) -> Result<(usize, usize), (usize, usize)>
    where
        K: Borrow<Q>,
    {
        let (chunk, index) = self.seek(|other| other.borrow() < key);
        match self.chunks.get(chunk).and_then(|chunk| chunk.get(index)) {
            Some((found, _)) if found.borrow() == key => Ok((chunk, index)),
            _ => Err((chunk, index)),
        }
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.find(key).ok().map(|(chunk, index)| &self.chunks[chunk][index].1)
    }

    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let (chunk, index) = self.find(key).ok()?;
        Some(&mut Arc::make_mut(&mut self.chunks[chunk])[index].1)
    }

    /// The memory on the way to the last value at steps 0 to 2, and that value from then on.
    #[inline]
    pub fn toward_last(&self, step: u8) -> Option<ControlFlow<&V, Lines>> {
        let chunk = self.chunks.back()?;
        Some(match step {
            0 => Continue(Lines::of(chunk)),
            1 => Continue(Lines::of(&**chunk)),
            2 => Continue(Lines::of(chunk.back()?)),
            _ => Break(&chunk.back()?.1),
        })
    }

    pub fn last_mut(&mut self) -> Option<&mut V> {
        Arc::make_mut(self.chunks.back_mut()?).back_mut().map(|(_, value)| value)
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let (at, index) = match self.find(&key) {
            Ok((chunk, index)) => {
                let item = &mut Arc::make_mut(&mut self.chunks[chunk])[index];
                return Some(std::mem::replace(&mut item.1, value));
            }
            Err(place) => place,
        };
        self.len += 1;
        if self.chunks.is_empty() || index == CHUNK {
            self.chunks.push_back(Arc::new([(key, value)].into()));
            return None;
        }
        let chunk = Arc::make_mut(&mut self.chunks[at]);
        if chunk.len() < CHUNK {
            chunk.insert(index, (key, value));
            return None;
        }
        let mut upper = chunk.split_off(CHUNK / 2);
        match index.checked_sub(CHUNK / 2) {
            Some(index) => upper.insert(index, (key, value)),
            None => chunk.insert(index, (key, value)),
        }
        self.chunks.insert(at + 1, Arc::new(upper));
        None
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (at, index) = self.find(key).ok()?;
        let chunk = Arc::make_mut(&mut self.chunks[at]);
        let (_, value) = chunk.remove(index)?;
        self.len -= 1;
        if chunk.is_empty() {
            self.chunks.remove(at);
        } else if chunk.len() * 8 <= chunk.capacity() {
            chunk.shrink_to(chunk.len() * 2);
        }
        Some(value)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &(K, V)> {
        self.chunks.iter().flat_map(|chunk| chunk.iter())
    }

    /// The items whose key is `start` or more, in rising order.
    pub fn starting_at(&self, start: K) -> impl Iterator<Item = &(K, V)> {
        let (at, index) = self.seek(|key| *key < start);
        let mut chunks = self.chunks.range(at..);
        let first = chunks.next().map(|chunk| chunk.range(index..));
        first.into_iter().flatten().chain(chunks.flat_map(|chunk| chunk.iter()))
    }

    /// The items whose key is `end` or less, in falling order.
    pub fn back_from(&self, end: K) -> impl Iterator<Item = &(K, V)> {
        let (at, index) = self.seek(|key| *key <= end);
        let first = self.chunks.get(at).map(|chunk| chunk.range(..index).rev());
        let earlier = self.chunks.range(..at).rev().flat_map(|chunk| chunk.iter().rev());
        first.into_iter().flatten().chain(earlier)
    }
}

movable!([K: Copy, V: Movable + Clone] for SharedMap<K, V>: chunks);

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_btree_and_leaves_its_clones_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut model) = (SharedMap::default(), BTreeMap::new());
        for round in 0..40 {
            let (clone, before) = (map.clone(), model.clone());
            for value in 0..300 {
                let key = if round % 3 == 0 { round * 50 + value } else { random.u32(..2300) };
                if random.u32(..40) < round {
                    assert_eq!(map.remove(&key), model.remove(&key));
                } else {
                    assert_eq!(map.insert(key, value), model.insert(key, value));
                }
            }
            let (key, pair) = (random.u32(..2300), |(key, value): (&u32, &u32)| (*key, *value));
            assert!(map.starting_at(key).copied().eq(model.range(key..).map(pair)));
            assert!(map.back_from(key).copied().eq(model.range(..=key).rev().map(pair)));
            assert_eq!((map.len(), map.get(&key)), (model.len(), model.get(&key)));
            assert!(clone.iter().copied().eq(before));
        }
    }
}
