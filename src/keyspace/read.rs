//! Looking keys up. A key whose time is up is deleted on the way, so no caller ever sees one.

use std::borrow::Cow;

use super::{Event, Item, Key, Unit, WrongType};
use crate::clients::stats::Stat;
use crate::collections::table::Position;
use crate::types::Typed;

/// What a lookup counts as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    /// A hit or a miss, and a use of the key.
    Read,
    /// A hit or a miss only, as for `TTL` and `TYPE`.
    Inspect,
    /// A use of the key only, as before a write. It voids the lease of an absent key.
    Write,
    /// Nothing.
    Silent,
}

impl Unit<'_> {
    #[inline(always)]
    pub(super) fn find(&mut self, key: Key, lookup: Lookup) -> Option<Position> {
        let found = self.find_alive(key.bytes, key.hash, lookup);
        if matches!(lookup, Lookup::Read | Lookup::Inspect) {
            self.stats.add(if found.is_some() { Stat::Hits } else { Stat::Misses }, 1);
            if found.is_none() {
                self.notify(key, Event::MISS);
            }
        }
        // Even a write that then does nothing, such as `SET XX`, tells that the data has changed.
        if lookup == Lookup::Write && found.is_none() {
            self.void_lease(key);
        }
        found
    }

    /// Takes the key in parts, which are passed in registers.
    #[inline(never)]
    fn find_alive(&mut self, bytes: &[u8], hash: u64, lookup: Lookup) -> Option<Position> {
        let Some(shard) = self.locks.held(self.keyspace.shard_of(hash)) else {
            return self.lock_and_find(bytes, hash, lookup);
        };
        let (position, entry) =
            shard.db(self.selected)?.data.table.find(self.keyspace.table_hash(hash), bytes)?;
        let is_due = |deadline: Option<u64>| deadline.is_some_and(|deadline| deadline < self.now);
        if is_due(entry.deadline()) || is_due(Item(entry).field_deadline()) {
            return self.expire_on_access(Key { bytes, hash }, position);
        }
        if self.touches && matches!(lookup, Lookup::Read | Lookup::Write) {
            self.note_use(entry, lookup);
        }
        Some(position)
    }

    #[cold]
    #[inline(never)]
    fn lock_and_find(&mut self, bytes: &[u8], hash: u64, lookup: Lookup) -> Option<Position> {
        self.shard(hash);
        self.find_alive(bytes, hash, lookup)
    }

    #[inline(always)]
    pub(super) fn item_at(&self, key: Key, position: Position) -> Item<'_> {
        Item(self.held_db(key.hash).expect("the key was found").data.table.entry(position))
    }

    #[inline(always)]
    pub fn lookup(&mut self, key: Key, lookup: Lookup) -> Option<Item<'_>> {
        let position = self.find(key, lookup)?;
        Some(self.item_at(key, position))
    }

    /// Looks up keys that are needed side by side.
    pub fn lookup_many(&mut self, keys: &[Key], lookup: Lookup) -> Vec<Option<Item<'_>>> {
        // Expiring one key can move another, so positions are taken only afterwards.
        let alive: Vec<bool> = keys.iter().map(|&key| self.find(key, lookup).is_some()).collect();
        let item = |key: &Key| {
            self.held_db(key.hash)?.data.table.find(self.keyspace.table_hash(key.hash), key.bytes)
        };
        keys.iter()
            .zip(alive)
            .map(|(key, alive)| item(key).filter(|_| alive).map(|(_, entry)| Item(entry)))
            .collect()
    }

    /// Reads a key of a known type.
    #[inline]
    pub fn get<T: Typed>(&mut self, key: Key) -> Result<Option<Cow<'_, T>>, WrongType> {
        self.lookup(key, Lookup::Read).map(Item::typed).transpose()
    }

    /// Reads keys of one known type side by side.
    pub fn get_many<T: Typed>(
        &mut self,
        keys: &[Key],
    ) -> Result<Vec<Option<Cow<'_, T>>>, WrongType> {
        self.lookup_many(keys, Lookup::Read)
            .into_iter()
            .map(|item| item.map(Item::typed).transpose())
            .collect()
    }

    /// Reads a string without copying it.
    #[inline]
    pub fn get_string(&mut self, key: Key) -> Result<Option<&[u8]>, WrongType> {
        self.lookup(key, Lookup::Read).map(Item::string).transpose()
    }

    /// Reads strings side by side. A missing one is empty.
    pub fn get_strings(&mut self, keys: &[Key]) -> Result<Vec<&[u8]>, WrongType> {
        let items = self.lookup_many(keys, Lookup::Read).into_iter();
        items.map(|item| item.map_or(Ok(&[][..]), Item::string)).collect()
    }

    /// Whether a key that is about to be written exists.
    #[inline]
    pub fn contains(&mut self, key: Key) -> bool {
        self.find(key, Lookup::Write).is_some()
    }
}
