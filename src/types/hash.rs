//! Hashes: one listpack while small, then a packed table. Fields may have deadlines.

use fastrand::Rng;

use super::pack_limits::PackLimits;
use super::stored::{Form, Stored};
use crate::collections::listpack::{Element, Iter, Listpack};
use crate::collections::movable::{Movable, Mover};
use crate::collections::packed_table::PackedTable;
pub use crate::collections::packed_table::Record as Field;

/// The latest deadline that a loaded field may have, in Unix milliseconds.
pub const MAX_DEADLINE: u64 = (1 << 48) - 1;

const PAIRS: Form = 0;
const TRIPLES: Form = 1;

#[derive(Clone)]
pub enum Hash {
    /// Names and values, in order of insertion.
    Packed(Listpack),
    /// Names, values and deadlines, soonest first. Fields without one come last and have 0.
    Expiring(Listpack),
    Large(Box<PackedTable<true>>),
}

impl Default for Hash {
    fn default() -> Self {
        Self::Packed(Listpack::default())
    }
}

impl Hash {
    /// An empty hash in the encoding that suits `len` fields.
    pub fn with_capacity(len: usize, limits: PackLimits) -> Self {
        let mut hash = Self::default();
        hash.reserve(len, 0, limits);
        hash
    }

    /// Takes a saved listpack of pairs or, `with_deadlines`, of triples.
    /// `None` if it is uneven, repeats a name or holds a bad deadline.
    pub fn from_listpack(
        listpack: Listpack,
        with_deadlines: bool,
        limits: PackLimits,
    ) -> Option<Self> {
        let stride = 2 + usize::from(with_deadlines);
        let is_deadline =
            |element| matches!(element, Element::Int(due) if due as u64 <= MAX_DEADLINE);
        if !listpack.len().is_multiple_of(stride)
            || listpack.repeats(stride)
            || with_deadlines && !listpack.iter().skip(2).step_by(3).all(is_deadline)
        {
            return None;
        }
        let mut hash =
            if with_deadlines { Self::Expiring(listpack) } else { Self::Packed(listpack) };
        let due = |field: &Field| field.deadline.unwrap_or(u64::MAX);
        if hash.len() > limits.entries
            || with_deadlines && !hash.iter().is_sorted_by_key(|field| due(&field))
        {
            hash.convert_to_table();
        }
        Some(hash)
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Packed(listpack) => listpack.len() / 2,
            Self::Expiring(listpack) => listpack.len() / 3,
            Self::Large(table) => table.len(),
        }
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<Field<'_>> {
        let name = Element::new(name);
        let (listpack, at) = match self {
            Self::Packed(listpack) => (listpack, listpack.find(name, 2)?),
            Self::Expiring(listpack) => (listpack, listpack.find(name, 3)?),
            Self::Large(table) => return table.get(name),
        };
        read_field(&mut listpack.range(at..listpack.end()), matches!(self, Self::Expiring(_)))
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Field<'_>> {
        let (mut entries, table) = match self {
            Self::Packed(listpack) | Self::Expiring(listpack) => (listpack.iter(), None),
            Self::Large(table) => (Iter::default(), Some(table)),
        };
        let with_deadlines = matches!(self, Self::Expiring(_));
        std::iter::from_fn(move || read_field(&mut entries, with_deadlines))
            .chain(table.into_iter().flat_map(|table| table.iter()))
    }

    /// As [`get`](Self::get), unless the field's deadline is before `now`.
    #[inline]
    pub fn get_alive(&self, name: &[u8], now: u64) -> Option<Field<'_>> {
        self.get(name).filter(|field| field.is_alive(now))
    }

    /// The fields whose deadline is not before `now`, after their number.
    #[inline]
    pub fn alive(&self, now: u64) -> (usize, impl Iterator<Item = Field<'_>>) {
        let alive = move || self.iter().filter(move |field| field.is_alive(now));
        let has_due = self.earliest_deadline().is_some_and(|deadline| deadline < now);
        (if has_due { alive().count() } else { self.len() }, alive())
    }

    /// Visits about `count` fields, or all of a packed hash, and returns the next cursor.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, visit: impl FnMut(Field<'a>)) -> u64 {
        if let Self::Large(table) = self {
            return table.scan(cursor, count, visit);
        }
        self.iter().for_each(visit);
        0
    }

    /// The hash is not empty.
    pub fn random(&self, rng: &mut Rng) -> Field<'_> {
        let field = match self {
            Self::Large(table) => table.at(table.random(rng)),
            _ => self.iter().nth(rng.usize(..self.len())),
        };
        field.expect("a hash has a field")
    }

    /// Converts at once if `count` fields, or a string of `longest` bytes, would not pack.
    #[inline]
    pub fn reserve(&mut self, count: usize, longest: usize, limits: PackLimits) {
        if let Self::Packed(listpack) | Self::Expiring(listpack) = self
            && !limits.packs(listpack, count, longest)
        {
            self.convert_to_table();
        }
    }

    /// Sets a field's value and deadline, and says whether the field is new.
    #[inline]
    pub fn insert(
        &mut self,
        name: &[u8],
        value: &[u8],
        deadline: Option<u64>,
        limits: PackLimits,
    ) -> bool {
        self.reserve(0, name.len().max(value.len()), limits);
        let field = Field { key: Element::new(name), value: Element::new(value), deadline };
        let is_new = match self {
            Self::Large(table) => {
                let place = table.locate(field.key);
                table.put(place, field);
                return !place.is_occupied();
            }
            Self::Packed(listpack) if deadline.is_none() => match listpack.find(field.key, 2) {
                Some(at) => {
                    listpack.replace(listpack.skip(at, 1), field.value);
                    return false;
                }
                None => {
                    listpack.insert(listpack.end(), [field.key, field.value]);
                    true
                }
            },
            Self::Packed(_) | Self::Expiring(_) => put_triple(self.triples(), field),
        };
        self.reserve(self.len(), 0, limits);
        is_new
    }

    /// Sets a field to what `change` makes of its value, and keeps its deadline.
    #[inline]
    pub fn update<'v, E>(
        &mut self,
        name: &[u8],
        limits: PackLimits,
        change: impl FnOnce(Option<Element>) -> Result<Element<'v>, E>,
    ) -> Result<(), E> {
        let key = Element::new(name);
        let stride = 2 + usize::from(matches!(self, Self::Expiring(_)));
        match self {
            Self::Large(table) => {
                let place = table.locate(key);
                let (old, deadline) =
                    table.at(place).map(|field| (field.value, field.deadline)).unzip();
                let value = change(old)?;
                table.put(place, Field { key, value, deadline: deadline.flatten() });
            }
            Self::Packed(listpack) | Self::Expiring(listpack) => match listpack.find(key, stride) {
                Some(at) => {
                    let at = listpack.skip(at, 1);
                    let value = change(Some(listpack.get(at)))?;
                    listpack.replace(at, value);
                    self.reserve(0, value.text_len(), limits);
                }
                None => _ = change(None)?.with_text(|value| self.insert(name, value, None, limits)),
            },
        }
        Ok(())
    }

    /// Changes the deadline of a field, if it exists.
    pub fn set_deadline(&mut self, name: &[u8], deadline: Option<u64>) {
        if let Self::Large(table) = self {
            table.set_deadline(table.locate(Element::new(name)), deadline);
        } else if let Some(value) = self.get(name).map(|field| field.value.to_vec()) {
            put_triple(
                self.triples(),
                Field { key: Element::new(name), value: Element::new(&value), deadline },
            );
        }
    }

    /// Returns whether the field was there.
    #[inline]
    pub fn remove(&mut self, name: &[u8]) -> bool {
        let (listpack, stride) = match self {
            Self::Packed(listpack) => (listpack, 2),
            Self::Expiring(listpack) => (listpack, 3),
            Self::Large(table) => return table.remove(table.locate(Element::new(name))),
        };
        listpack.find(Element::new(name), stride).map(|at| listpack.remove(at, stride)).is_some()
    }

    /// No field's deadline is earlier than this.
    #[inline]
    pub fn earliest_deadline(&self) -> Option<u64> {
        match self {
            Self::Packed(_) => None,
            Self::Expiring(listpack) => read_field(&mut listpack.iter(), true)?.deadline,
            Self::Large(table) => table.earliest_deadline(),
        }
    }

    /// [`earliest_deadline`](Self::earliest_deadline) of a hash that has not been unpacked.
    #[inline]
    pub fn packed_earliest_deadline(form: Form, bytes: &[u8]) -> Option<u64> {
        if form == PAIRS {
            return None;
        }
        read_field(&mut Iter::new(&bytes[Listpack::START..bytes.len() - 1]), true)?.deadline
    }

    /// Removes up to `limit` fields whose deadline is before `now`, and returns their names.
    pub fn remove_expired(&mut self, now: u64, limit: usize) -> Vec<Vec<u8>> {
        if let Self::Large(table) = self {
            return table.remove_expired(now, limit);
        }
        let due = self.iter().take_while(|field| field.deadline.is_some_and(|due| due < now));
        let names: Vec<_> = due.take(limit).map(|field| field.key.to_vec()).collect();
        if let Self::Expiring(listpack) = self {
            listpack.remove(Listpack::START, 3 * names.len());
        }
        names
    }

    /// Gives a packed hash room for deadlines, as any attempt to set one does in Redis.
    pub fn allow_deadlines(&mut self) {
        if let Self::Packed(_) = self {
            *self = Self::Expiring(self.iter().flat_map(triple).collect());
        }
    }

    fn triples(&mut self) -> &mut Listpack {
        self.allow_deadlines();
        let Self::Expiring(listpack) = self else { unreachable!("only packed hashes come here") };
        listpack
    }

    #[cold]
    fn convert_to_table(&mut self) {
        let mut table = Box::new(PackedTable::with_capacity(self.len()));
        self.iter().for_each(|field| _ = table.insert(field));
        *self = Self::Large(table);
    }
}

#[inline(always)]
fn read_field<'a>(entries: &mut Iter<'a>, with_deadline: bool) -> Option<Field<'a>> {
    let (key, value) = (entries.next()?, entries.next()?);
    let deadline = if with_deadline { entries.next()?.to_int() } else { None };
    Some(Field { key, value, deadline: deadline.filter(|&due| due != 0).map(|due| due as u64) })
}

fn triple(field: Field<'_>) -> [Element<'_>; 3] {
    [field.key, field.value, Element::Int(field.deadline.unwrap_or(0) as i64)]
}

/// Puts a field where its deadline sorts it, and says whether it is new.
fn put_triple(listpack: &mut Listpack, field: Field) -> bool {
    let deadline_at = |listpack: &Listpack, at| {
        read_field(&mut listpack.range(at..listpack.end()), true)?.deadline
    };
    let found = listpack.find(field.key, 3);
    if let Some(at) = found {
        if deadline_at(listpack, at) == field.deadline {
            listpack.replace(listpack.skip(at, 1), field.value);
            return false;
        }
        listpack.remove(at, 3);
    }
    let mut at = if field.deadline.is_some() { Listpack::START } else { listpack.end() };
    while deadline_at(listpack, at).is_some_and(|due| Some(due) < field.deadline) {
        at = listpack.skip(at, 3);
    }
    listpack.insert(at, triple(field));
    found.is_none()
}

impl Stored for Hash {
    #[inline]
    fn packed(&self) -> Option<(Form, &[u8])> {
        match self {
            Self::Packed(listpack) => Some((PAIRS, listpack.as_bytes())),
            Self::Expiring(listpack) => Some((TRIPLES, listpack.as_bytes())),
            Self::Large(_) => None,
        }
    }

    #[inline]
    fn unpack(form: Form, bytes: Vec<u8>) -> Self {
        let listpack = Listpack::from_trusted(bytes);
        if form == PAIRS { Self::Packed(listpack) } else { Self::Expiring(listpack) }
    }

    #[inline]
    fn is_vacant(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Packed(listpack) | Self::Expiring(listpack) => listpack.heap_bytes(),
            Self::Large(table) => table.heap_bytes(),
        }
    }

    fn encoding(&self) -> &'static str {
        match self {
            Self::Packed(_) => "listpack",
            Self::Expiring(_) => "listpackex",
            Self::Large(_) => "hashtable",
        }
    }
}

impl Movable for Hash {
    fn offer_blocks(&mut self, mover: &mut Mover) {
        match self {
            Self::Packed(pack) | Self::Expiring(pack) => pack.offer_blocks(mover),
            Self::Large(table) => table.offer_blocks(mover),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::collections::samples::{random_text, seeded};

    #[test]
    fn every_encoding_matches_a_map() {
        let mut rng = seeded();
        for entries in [0, 10, 1000] {
            let limits = PackLimits { entries, value: 10_000 };
            let (mut hash, mut model) = (Hash::default(), BTreeMap::new());
            for now in 0..1500 {
                let (name, value) = (random_text(&mut rng, 30), random_text(&mut rng, 30));
                let deadline = (now > 300 && rng.bool()).then(|| now + rng.u64(..50));
                match rng.u8(..4) {
                    0 => assert_eq!(hash.remove(&name), model.remove(&name).is_some()),
                    1 if now > 300 => {
                        hash.set_deadline(&name, deadline);
                        model.entry(name).and_modify(|(_, old)| *old = deadline);
                    }
                    _ => assert_eq!(
                        hash.insert(&name, &value, deadline, limits),
                        model.insert(name, (value, deadline)).is_none()
                    ),
                }
                if hash.earliest_deadline().is_some_and(|earliest| earliest < now) {
                    hash.remove_expired(now, usize::MAX);
                }
                model.retain(|_, (_, deadline)| deadline.is_none_or(|due| due >= now));
                let fields = hash
                    .iter()
                    .map(|field| (field.key.to_vec(), (field.value.to_vec(), field.deadline)));
                assert_eq!(fields.collect::<BTreeMap<_, _>>(), model);
            }
        }
    }

    #[test]
    fn a_damaged_listpack_is_refused() {
        let damaged: [(&[i64], bool); 3] =
            [(&[1, 2, 3], false), (&[1, 2, 1, 3], false), (&[1, 2, -1], true)];
        for (numbers, with_deadlines) in damaged {
            let listpack = numbers.iter().copied().map(Element::Int).collect();
            assert!(
                Hash::from_listpack(listpack, with_deadlines, PackLimits { entries: 8, value: 8 })
                    .is_none()
            );
        }
    }
}
