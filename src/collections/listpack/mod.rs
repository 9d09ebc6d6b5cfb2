//! Redis's listpack: a sequence of strings and integers in one buffer.
//!
//! The bytes are the same in memory and in RDB files: a 32-bit total size, a 16-bit count, the
//! entries, and an end mark. Entries are addressed by their offset in the buffer. Every element
//! is in its shortest encoding, so a search compares bytes and decodes nothing.

mod element;

use std::ops::Range;

pub use element::{Element, Encoded, entry_size, last_entry_size};

use super::buffer::resize_range;
use crate::collections::movable::movable;

const END_MARK: u8 = 0xff;
/// The count of a listpack that has this many entries or more.
const UNCOUNTED: usize = u16::MAX as usize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listpack(Vec<u8>);

impl Default for Listpack {
    fn default() -> Self {
        Self::with_capacity(57)
    }
}

impl Listpack {
    /// The offset of the first entry.
    pub const START: usize = 6;
    /// The size of the header and the end mark.
    pub const OVERHEAD: usize = Self::START + 1;
    /// Types leave this encoding before they pass this size, whatever their thresholds say.
    pub const SAFE_SIZE: usize = 1 << 30;

    /// An empty listpack with room for entries of `size` bytes in all.
    pub fn with_capacity(size: usize) -> Self {
        let mut bytes = Vec::with_capacity(super::allocated(size + Self::OVERHEAD));
        bytes.extend_from_slice(&[Self::OVERHEAD as u8, 0, 0, 0, 0, 0, END_MARK]);
        Self(bytes)
    }

    /// Takes back what [`as_bytes`](Self::as_bytes) gave.
    #[inline]
    pub fn from_trusted(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    /// Checks every entry of untrusted bytes, and re-encodes them if any is not at its shortest.
    pub fn validate(bytes: Vec<u8>) -> Option<Self> {
        let (header, rest) = bytes.split_first_chunk::<{ Self::START }>()?;
        let entries = rest.strip_suffix(&[END_MARK])?;
        let [size @ .., count_low, count_high] = *header;
        let declared = usize::from(u16::from_le_bytes([count_low, count_high]));
        if u32::from_le_bytes(size) as usize != bytes.len() {
            return None;
        }
        let (mut at, mut count) = (0, 0);
        let mut shortened: Option<Self> = None;
        while at < entries.len() {
            let (stored, size) = element::decode_checked(&entries[at..])?;
            let element =
                if let Element::Bytes(text) = stored { Element::new(text) } else { stored };
            if shortened.is_none() && (element != stored || element.encode().entry_size() != size) {
                shortened = Some(Self::from_entries(&entries[..at], count));
            }
            if let Some(shortened) = &mut shortened {
                shortened.push(element);
            }
            (at, count) = (at + size, count + 1);
        }
        if declared != count && declared != UNCOUNTED {
            return None;
        }
        let mut listpack = shortened.unwrap_or(Self(bytes));
        listpack.write_header(count);
        Some(listpack)
    }

    /// Frames `count` well-formed entries.
    pub fn from_entries(entries: &[u8], count: usize) -> Self {
        let mut listpack = Self::with_capacity(entries.len());
        resize_range(&mut listpack.0, Self::START..Self::START, entries.len())
            .copy_from_slice(entries);
        listpack.write_header(count);
        listpack
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The entries without the header and the end mark.
    #[inline]
    pub fn entries(&self) -> &[u8] {
        &self.0[Self::START..self.end()]
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        super::allocated(self.0.capacity())
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self.declared_len() {
            UNCOUNTED => self.iter().count(),
            count => count,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.end() == Self::START
    }

    /// The offset after the last entry.
    #[inline]
    pub fn end(&self) -> usize {
        self.0.len() - 1
    }

    #[inline]
    pub fn get(&self, at: usize) -> Element<'_> {
        Element::decode(&self.0[at..]).0
    }

    /// The offset `count` entries after `at`.
    #[inline]
    pub fn skip(&self, at: usize, count: usize) -> usize {
        (0..count).fold(at, |at, _| at + entry_size(&self.0[at..]))
    }

    /// The offset `count` entries before `at`.
    #[inline]
    pub fn skip_back(&self, at: usize, count: usize) -> usize {
        (0..count).fold(at, |at, _| at - last_entry_size(&self.0[..at]))
    }

    /// The offset of entry number `index`, which may be one past the last.
    #[inline]
    pub fn seek(&self, index: usize) -> usize {
        Self::START + seek(self.entries(), self.len(), index)
    }

    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        Iter(self.entries())
    }

    /// The entries between two offsets.
    #[inline]
    pub fn range(&self, offsets: Range<usize>) -> Iter<'_> {
        Iter(&self.0[offsets])
    }

    /// The offset of `wanted`, looking only at the first of every `stride` entries.
    #[inline(always)]
    pub fn find(&self, wanted: Element, stride: usize) -> Option<usize> {
        self.position(wanted, stride).map(|(_, at)| at)
    }

    /// Like [`find`](Self::find), but first gives the number of the group of `stride` entries.
    #[inline(always)]
    pub fn position(&self, wanted: Element, stride: usize) -> Option<(usize, usize)> {
        let wanted = wanted.encode();
        let (first_byte, size) = (wanted.first_byte(), wanted.entry_size());
        let size_is_in_first_byte = !(0xe0..=0xf0).contains(&first_byte);
        let (mut group, mut at) = (0, Self::START);
        while at < self.end() {
            let rest = &self.0[at..];
            if rest[0] != first_byte {
                at += entry_size(rest);
            } else if wanted.starts(rest) {
                return Some((group, at));
            } else {
                // A known size lets the processor run ahead without waiting for the load.
                at += if size_is_in_first_byte { size } else { entry_size(rest) };
            }
            (group, at) = (group + 1, self.skip(at, stride - 1));
        }
        None
    }

    /// Whether two groups of `stride` entries start with the same element.
    pub fn repeats(&self, stride: usize) -> bool {
        let mut firsts: Vec<_> = self.iter().step_by(stride).collect();
        firsts.sort_unstable();
        firsts.array_windows().any(|[left, right]| left == right)
    }

    #[inline]
    pub fn push(&mut self, element: Element) {
        self.insert(self.end(), [element]);
    }

    #[inline]
    pub fn insert<const N: usize>(&mut self, at: usize, elements: [Element; N]) {
        self.splice(at..at, 0, elements);
    }

    #[inline]
    pub fn replace(&mut self, at: usize, element: Element) {
        self.splice(at..self.skip(at, 1), 1, [element]);
    }

    /// Removes `count` entries, starting with the one at `at`.
    #[inline]
    pub fn remove(&mut self, at: usize, count: usize) {
        self.splice(at..self.skip(at, count), count, []);
    }

    /// Puts `elements` in place of the `removed` entries that lie between two offsets.
    #[inline]
    pub fn splice<const N: usize>(
        &mut self,
        offsets: Range<usize>,
        removed: usize,
        elements: [Element; N],
    ) {
        let encoded = elements.map(Element::encode);
        let size = encoded.iter().map(Encoded::entry_size).sum();
        let mut room = resize_range(&mut self.0, offsets, size);
        for element in &encoded {
            element.write_entry(room);
            room = &mut room[element.entry_size()..];
        }
        let count = match self.declared_len() {
            UNCOUNTED if removed > N => self.iter().take(UNCOUNTED).count(),
            UNCOUNTED => UNCOUNTED,
            count => count + N - removed,
        };
        self.write_header(count);
    }

    #[inline]
    fn declared_len(&self) -> usize {
        u16::from_le_bytes([self.0[4], self.0[5]]).into()
    }

    #[inline]
    fn write_header(&mut self, count: usize) {
        let size = self.0.len() as u32;
        self.0[..4].copy_from_slice(&size.to_le_bytes());
        self.0[4..6].copy_from_slice(&(count.min(UNCOUNTED) as u16).to_le_bytes());
    }
}

impl<'a> FromIterator<Element<'a>> for Listpack {
    fn from_iter<I: IntoIterator<Item = Element<'a>>>(elements: I) -> Self {
        let mut listpack = Self::default();
        elements.into_iter().for_each(|element| listpack.push(element));
        listpack
    }
}

/// The number and offset of each of `entries` that is `wanted`.
///
/// A vectorised search for the entry's bytes comes first, so entries are walked only up to a
/// likely match, and not at all if there is none.
pub fn matches(entries: &[u8], wanted: &Encoded) -> impl Iterator<Item = (usize, usize)> {
    let mut pattern = vec![0; wanted.entry_size()];
    wanted.write_entry(&mut pattern);
    let (mut index, mut at) = (0, 0);
    std::iter::from_fn(move || {
        loop {
            let likely = at + memchr::memmem::find(&entries[at..], &pattern)?;
            while at < likely {
                (index, at) = (index + 1, at + entry_size(&entries[at..]));
            }
            if at == likely {
                (index, at) = (index + 1, at + pattern.len());
                return Some((index - 1, likely));
            }
        }
    })
}

/// The offset of number `index` among `count` entries, walking from the nearer end.
#[inline]
pub fn seek(entries: &[u8], count: usize, index: usize) -> usize {
    if index <= count / 2 {
        (0..index).fold(0, |at, _| at + entry_size(&entries[at..]))
    } else {
        (index..count).fold(entries.len(), |at, _| at - last_entry_size(&entries[..at]))
    }
}

/// Reads a run of entries from either end.
#[derive(Clone, Default)]
pub struct Iter<'a>(&'a [u8]);

impl<'a> Iter<'a> {
    #[inline]
    pub fn new(entries: &'a [u8]) -> Self {
        Self(entries)
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        if self.0.is_empty() {
            return None;
        }
        let (element, size) = Element::decode(self.0);
        self.0 = &self.0[size + element::trailer_size(size)..];
        Some(element)
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() {
            return None;
        }
        let (rest, last) = self.0.split_at(self.0.len() - last_entry_size(self.0));
        self.0 = rest;
        Some(Element::decode(last).0)
    }
}

movable!(for Listpack: 0);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::collections::samples::{random_text, seeded};

    #[test]
    fn bytes_are_those_of_redis() {
        let texts = ["7", "-1", "5000", "100000", "ab"];
        let listpack: Listpack = texts.iter().map(|text| Element::new(text.as_bytes())).collect();
        let expected =
            b"\x19\0\0\0\x05\0\x07\x01\xdf\xff\x02\xf1\x88\x13\x03\xf2\xa0\x86\x01\x04\x82ab\x03\xff";
        assert_eq!(listpack.as_bytes(), expected);
    }

    #[test]
    fn edits_match_a_vector() {
        let mut rng = seeded();
        let (mut listpack, mut model) = (Listpack::default(), Vec::<Vec<u8>>::new());
        for _ in 0..2000 {
            let (text, index) = (random_text(&mut rng, 40), rng.usize(..=model.len()));
            let (element, at) = (Element::new(&text), listpack.seek(index));
            let found = model.iter().position(|other| *other == text);
            assert_eq!(listpack.find(element, 1), found.map(|index| listpack.seek(index)));
            if index == model.len() || model.len() < 30 {
                listpack.insert(at, [element]);
                model.insert(index, text);
            } else if rng.bool() {
                listpack.replace(at, element);
                model[index] = text;
            } else {
                let count = rng.usize(..=model.len() - index);
                listpack.remove(at, count);
                model.drain(index..index + count);
            }
            assert!(listpack.iter().eq(model.iter().map(|text| Element::new(text))));
            assert!(listpack.iter().rev().eq(model.iter().rev().map(|text| Element::new(text))));
            assert_eq!(Listpack::validate(listpack.0.clone()).as_ref(), Some(&listpack));
        }
    }

    #[test]
    fn counts_past_the_header_field() {
        let mut listpack: Listpack = (0..66_000).map(Element::Int).collect();
        assert_eq!(listpack.len(), 66_000);
        listpack.remove(Listpack::START, 1000);
        assert_eq!(listpack.declared_len(), 65_000);
    }

    #[test]
    fn validation_shortens_loose_encodings() {
        let loose = b"\x0f\0\0\0\xff\xff\x8212\x03\xf1\x05\0\x03\xff".to_vec();
        assert_eq!(
            Listpack::validate(loose),
            Some([12, 5].map(Element::Int).into_iter().collect())
        );
    }

    #[test]
    fn validation_accepts_a_padded_trailer() {
        let text = vec![b'a'; 16_378];
        let listpack: Listpack = [Element::new(&text)].into_iter().collect();
        let mut padded = Listpack(listpack.0[..listpack.end() - 2].to_vec());
        padded.0.extend([0, 0xff, 0xff, END_MARK]);
        padded.write_header(1);
        assert_eq!(Listpack::validate(padded.0), Some(listpack));
    }

    #[test]
    fn damaged_bytes_are_refused_or_readable() {
        let mut rng = seeded();
        for _ in 0..5000 {
            let texts: Vec<_> = (0..4).map(|_| random_text(&mut rng, 40)).collect();
            let mut bytes = texts.iter().map(|text| Element::new(text)).collect::<Listpack>().0;
            let at = rng.usize(..bytes.len().min(40));
            bytes[at] = rng.u8(..);
            if let Some(listpack) = Listpack::validate(bytes) {
                assert_eq!(listpack.iter().rev().count(), listpack.len());
            }
        }
    }
}
