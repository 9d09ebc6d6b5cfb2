//! Redis's intset: sorted integers of one width, with the same bytes in memory and in RDB files.
//!
//! A 32-bit width (2, 4 or 8) and a 32-bit count come first. Everything is little-endian.

use super::{allocated, buffer::resize_range};
use crate::collections::movable::movable;

const HEADER: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Intset(Vec<u8>);

impl Default for Intset {
    fn default() -> Self {
        Self::with_capacity(2, 4)
    }
}

impl Intset {
    fn with_capacity(width: usize, count: usize) -> Self {
        let mut bytes = Vec::with_capacity(allocated(HEADER + width * count));
        bytes.extend_from_slice(&(width as u64).to_le_bytes());
        Self(bytes)
    }

    /// Takes back what [`as_bytes`](Self::as_bytes) gave.
    #[inline]
    pub fn from_trusted(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    /// Checks the header and the order of untrusted bytes.
    pub fn validate(bytes: Vec<u8>) -> Option<Self> {
        let header = u64::from_le_bytes(*bytes.first_chunk()?);
        let (width, count) = (header & 0xffff_ffff, header >> 32);
        if !matches!(width, 2 | 4 | 8) || width * count != (bytes.len() - HEADER) as u64 {
            return None;
        }
        Some(Self(bytes)).filter(|set| set.iter().is_sorted_by(|left, right| left < right))
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn heap_bytes(&self) -> usize {
        allocated(self.0.capacity())
    }

    #[inline]
    pub fn len(&self) -> usize {
        (self.0.len() - HEADER) >> self.width().trailing_zeros()
    }

    #[inline]
    pub fn get(&self, index: usize) -> i64 {
        let numbers = &self.0[HEADER..];
        match self.width() {
            2 => i16::from_le_bytes(numbers.as_chunks().0[index]).into(),
            4 => i32::from_le_bytes(numbers.as_chunks().0[index]).into(),
            _ => i64::from_le_bytes(numbers.as_chunks().0[index]),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = i64> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The index of `number`, or the one at which it belongs.
    #[inline]
    pub fn search(&self, number: i64) -> Result<usize, usize> {
        #[inline]
        fn among<const WIDTH: usize, T: Into<i64>>(
            numbers: &[u8],
            read: impl Fn([u8; WIDTH]) -> T,
            number: i64,
        ) -> Result<usize, usize> {
            numbers.as_chunks().0.binary_search_by_key(&number, |&bytes| read(bytes).into())
        }
        match self.width() {
            2 => among(&self.0[HEADER..], i16::from_le_bytes, number),
            4 => among(&self.0[HEADER..], i32::from_le_bytes, number),
            _ => among(&self.0[HEADER..], i64::from_le_bytes, number),
        }
    }

    /// Returns whether `number` is new.
    pub fn insert(&mut self, number: i64) -> bool {
        let Err(index) = self.search(number) else { return false };
        let needed = match number {
            -0x8000..0x8000 => 2,
            -0x8000_0000..0x8000_0000 => 4,
            _ => 8,
        };
        if needed > self.width() {
            let mut wider = Self::with_capacity(needed, self.len() + 1);
            self.iter().for_each(|old| wider.0.extend_from_slice(&old.to_le_bytes()[..needed]));
            *self = wider;
        }
        let width = self.width();
        let at = HEADER + index * width;
        resize_range(&mut self.0, at..at, width).copy_from_slice(&number.to_le_bytes()[..width]);
        self.write_count();
        true
    }

    pub fn remove_at(&mut self, index: usize) {
        let width = self.width();
        let at = HEADER + index * width;
        resize_range(&mut self.0, at..at + width, 0);
        self.write_count();
    }

    #[inline]
    fn width(&self) -> usize {
        self.0[0].into()
    }

    fn write_count(&mut self) {
        let count = self.len() as u32;
        self.0[4..HEADER].copy_from_slice(&count.to_le_bytes());
    }
}

movable!(for Intset: 0);

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::collections::samples::seeded;

    #[test]
    fn matches_an_ordered_set_as_it_widens() {
        let mut rng = seeded();
        let (mut set, mut model) = (Intset::default(), BTreeSet::new());
        for step in 0..1200 {
            let number = rng.i64(-20..20) << (step / 25);
            match set.search(number) {
                Ok(index) if rng.bool() => {
                    set.remove_at(index);
                    assert!(model.remove(&number));
                }
                _ => assert_eq!(set.insert(number), model.insert(number)),
            }
            assert!(set.iter().eq(model.iter().copied()));
            assert_eq!(Intset::validate(set.0.clone()).as_ref(), Some(&set));
        }
    }

    #[test]
    fn validation_refuses_damage() {
        let damaged: [&[u8]; 4] = [
            b"\x02\0\0",
            b"\x03\0\0\0\x01\0\0\0abc",
            b"\x02\0\0\0\x02\0\0\0\x01\0",
            b"\x02\0\0\0\x02\0\0\0\x01\0\x01\0",
        ];
        for bytes in damaged {
            assert_eq!(Intset::validate(bytes.to_vec()), None);
        }
    }
}
