//! Sets: an intset or a listpack while small, then a packed table.

use fastrand::Rng;

use super::pack_limits::PackLimits;
use super::stored::{Form, Stored};
use crate::collections::intset::Intset;
use crate::collections::listpack::{Element, Iter, Listpack};
use crate::collections::movable::{Movable, Mover};
use crate::collections::packed_table::{PackedTable, Record};
use crate::config::Config;

/// Keeps an intset under a gigabyte, whatever its threshold says.
const MAX_INTEGERS: usize = 1 << 27;

const INTSET: Form = 0;
const LISTPACK: Form = 1;

#[derive(Clone, Copy, Debug)]
pub struct SetLimits {
    /// `set-max-intset-entries`
    pub integers: usize,
    pub listpack: PackLimits,
}

impl SetLimits {
    #[inline]
    pub fn of(config: &Config) -> Self {
        let listpack = PackLimits {
            entries: config.set_max_listpack_entries,
            value: config.set_max_listpack_value,
        };
        Self { integers: config.set_max_intset_entries, listpack }
    }
}

#[derive(Clone)]
pub enum Set {
    Integers(Intset),
    Packed(Listpack),
    Large(Box<PackedTable<false>>),
}

impl Default for Set {
    fn default() -> Self {
        Self::Integers(Intset::default())
    }
}

impl Set {
    /// An empty set in the encoding that suits `len` members, of which `first` is one.
    #[inline]
    pub fn with_capacity(first: Element, len: usize, limits: SetLimits) -> Self {
        match first {
            Element::Int(_) if len <= limits.integers => Self::default(),
            _ if len <= limits.listpack.entries => Self::Packed(Listpack::default()),
            _ => Self::Large(Box::new(PackedTable::with_capacity(len))),
        }
    }

    /// Builds a set in the smallest encoding that holds `members`, which are all different.
    pub fn from_distinct(mut members: Vec<Element>, limits: SetLimits) -> Self {
        let mut set = if members.len() <= limits.integers
            && members.iter().all(|member| member.to_int().is_some())
        {
            members.sort_unstable();
            Self::default()
        } else {
            Self::with_capacity(Element::Bytes(b""), members.len(), limits)
        };
        for member in members {
            match &mut set {
                Self::Packed(listpack) if limits.listpack.packs(listpack, 0, member.text_len()) => {
                    listpack.push(member)
                }
                _ => _ = set.insert(member, limits),
            }
        }
        set
    }

    pub fn from_intset(intset: Intset, limits: SetLimits) -> Self {
        let mut set = Self::Integers(intset);
        set.reserve(set.len(), limits);
        set
    }

    /// Takes a saved listpack. `None` if it repeats a member.
    pub fn from_listpack(listpack: Listpack, limits: SetLimits) -> Option<Self> {
        let mut set = (!listpack.repeats(1)).then_some(Self::Packed(listpack))?;
        set.reserve(set.len(), limits);
        Some(set)
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Integers(intset) => intset.len(),
            Self::Packed(listpack) => listpack.len(),
            Self::Large(table) => table.len(),
        }
    }

    #[inline]
    pub fn contains(&self, member: Element) -> bool {
        match self {
            Self::Integers(intset) => {
                member.to_int().is_some_and(|number| intset.search(number).is_ok())
            }
            Self::Packed(listpack) => listpack.find(member, 1).is_some(),
            Self::Large(table) => table.locate(member).is_occupied(),
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Element<'_>> {
        let (intset, entries, table) = match self {
            Self::Integers(intset) => (Some(intset), Iter::default(), None),
            Self::Packed(listpack) => (None, listpack.iter(), None),
            Self::Large(table) => (None, Iter::default(), Some(table)),
        };
        let records = table.into_iter().flat_map(|table| table.iter());
        let numbers = intset.into_iter().flat_map(Intset::iter);
        entries.chain(numbers.map(Element::Int)).chain(records.map(|record| record.key))
    }

    /// Visits about `count` members, or all of a packed set, and returns the next cursor.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(Element<'a>),
    ) -> u64 {
        if let Self::Large(table) = self {
            return table.scan(cursor, count, |record| visit(record.key));
        }
        self.iter().for_each(visit);
        0
    }

    /// The set is not empty.
    #[inline]
    pub fn random(&self, rng: &mut Rng) -> Element<'_> {
        match self {
            Self::Integers(intset) => Element::Int(intset.get(rng.usize(..intset.len()))),
            Self::Packed(listpack) => listpack.get(listpack.seek(rng.usize(..listpack.len()))),
            Self::Large(table) => table.at(table.random(rng)).expect("an occupied place").key,
        }
    }

    /// Removes a random member after showing it to `take`. The set is not empty.
    #[inline]
    pub fn pop(&mut self, rng: &mut Rng, take: impl FnOnce(Element)) {
        match self {
            Self::Integers(intset) => {
                let index = rng.usize(..intset.len());
                take(Element::Int(intset.get(index)));
                intset.remove_at(index);
            }
            Self::Packed(listpack) => {
                let at = listpack.seek(rng.usize(..listpack.len()));
                take(listpack.get(at));
                listpack.remove(at, 1);
            }
            Self::Large(table) => {
                let place = table.random(rng);
                take(table.at(place).expect("an occupied place").key);
                table.remove(place);
            }
        }
    }

    /// Converts at once if `count` members would not fit the present encoding.
    #[inline]
    pub fn reserve(&mut self, count: usize, limits: SetLimits) {
        match self {
            Self::Integers(_) if count > limits.integers.min(MAX_INTEGERS) => {
                self.convert_to_table()
            }
            Self::Packed(_) if count > limits.listpack.entries => self.convert_to_table(),
            _ => {}
        }
    }

    /// Returns whether `member` is new.
    #[inline]
    pub fn insert(&mut self, member: Element, limits: SetLimits) -> bool {
        match (&mut *self, member) {
            (Self::Large(table), _) => return table.insert(Record::key(member)),
            (Self::Integers(intset), Element::Int(number)) => {
                if !intset.insert(number) {
                    return false;
                }
                self.reserve(self.len(), limits);
                return true;
            }
            (Self::Integers(intset), Element::Bytes(_)) => {
                let longest = intset.iter().map(|number| Element::Int(number).text_len()).max();
                let listpack = intset.iter().map(Element::Int).collect();
                let packs = limits.listpack.packs(&listpack, 0, longest.unwrap_or(0));
                *self = Self::Packed(listpack);
                if !packs {
                    self.convert_to_table();
                }
            }
            (Self::Packed(listpack), _) => {
                if listpack.find(member, 1).is_some() {
                    return false;
                }
                if limits.listpack.packs(listpack, listpack.len() + 1, member.text_len()) {
                    listpack.push(member);
                    return true;
                }
                self.convert_to_table();
            }
        }
        self.insert(member, limits)
    }

    /// Returns whether `member` was there.
    #[inline]
    pub fn remove(&mut self, member: Element) -> bool {
        match self {
            Self::Integers(intset) => {
                let found = member.to_int().and_then(|number| intset.search(number).ok());
                found.map(|index| intset.remove_at(index)).is_some()
            }
            Self::Packed(listpack) => {
                listpack.find(member, 1).map(|at| listpack.remove(at, 1)).is_some()
            }
            Self::Large(table) => table.remove(table.locate(member)),
        }
    }

    #[cold]
    fn convert_to_table(&mut self) {
        let mut table = Box::new(PackedTable::with_capacity(self.len()));
        self.iter().for_each(|member| _ = table.insert(Record::key(member)));
        *self = Self::Large(table);
    }
}

impl Stored for Set {
    #[inline]
    fn packed(&self) -> Option<(Form, &[u8])> {
        match self {
            Self::Integers(intset) => Some((INTSET, intset.as_bytes())),
            Self::Packed(listpack) => Some((LISTPACK, listpack.as_bytes())),
            Self::Large(_) => None,
        }
    }

    #[inline]
    fn unpack(form: Form, bytes: Vec<u8>) -> Self {
        match form {
            INTSET => Self::Integers(Intset::from_trusted(bytes)),
            _ => Self::Packed(Listpack::from_trusted(bytes)),
        }
    }

    #[inline]
    fn is_vacant(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Integers(intset) => intset.heap_bytes(),
            Self::Packed(listpack) => listpack.heap_bytes(),
            Self::Large(table) => table.heap_bytes(),
        }
    }

    fn encoding(&self) -> &'static str {
        match self {
            Self::Integers(_) => "intset",
            Self::Packed(_) => "listpack",
            Self::Large(_) => "hashtable",
        }
    }
}

impl Movable for Set {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        match self {
            Self::Integers(integers) => integers.offer_blocks(mover),
            Self::Packed(pack) => pack.offer_blocks(mover),
            Self::Large(table) => table.offer_blocks(mover),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::collections::samples::{random_text, seeded};

    #[test]
    fn every_encoding_matches_an_ordered_set() {
        let mut rng = seeded();
        for (integers, entries, last) in
            [(100, 100, "listpack"), (100, 5, "hashtable"), (5, 100, "hashtable")]
        {
            let limits = SetLimits { integers, listpack: PackLimits { entries, value: 10_000 } };
            let (mut set, mut model) = (Set::default(), BTreeSet::new());
            for step in 0..1000 {
                let text = if step < 300 {
                    rng.u8(..30).to_string().into()
                } else {
                    random_text(&mut rng, 30)
                };
                let member = Element::new(&text);
                assert_eq!(set.contains(member), model.contains(&text));
                match rng.u8(..4) {
                    0 => assert_eq!(set.remove(member), model.remove(&text)),
                    1 if !model.is_empty() => {
                        set.pop(&mut rng, |member| assert!(model.remove(&member.to_vec())))
                    }
                    _ => assert_eq!(set.insert(member, limits), model.insert(text.clone())),
                }
                assert_eq!(set.iter().map(Element::to_vec).collect::<BTreeSet<_>>(), model);
            }
            assert_eq!(set.encoding(), last);
        }
    }
}
