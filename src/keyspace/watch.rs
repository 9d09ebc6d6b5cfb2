//! `WATCH`: a version for each watched key, which every change moves on.

use super::{Key, Lookup, Unit};

#[derive(Default)]
pub struct Watched {
    watchers: usize,
    version: u64,
}

impl Watched {
    pub fn is_empty(&self) -> bool {
        self.watchers == 0
    }

    pub fn void(&mut self) {
        self.version += 1;
    }
}

/// One client's watch on one key. It must be given back with [`Unit::unwatch`].
pub struct Watch {
    pub db: usize,
    bytes: Box<[u8]>,
    hash: u64,
    version: u64,
    existed: bool,
}

impl Watch {
    pub fn key(&self) -> Key<'_> {
        Key { bytes: &self.bytes, hash: self.hash }
    }
}

impl Unit<'_> {
    /// Whether any client watches the key.
    pub fn is_watched(&mut self, key: Key) -> bool {
        self.db(key.hash)
            .observers(key.bytes)
            .is_some_and(|observers| !observers.watched.is_empty())
    }

    pub fn watch(&mut self, key: Key) -> Watch {
        let existed = self.find(key, Lookup::Silent).is_some();
        let db = self.selected;
        let watched = &mut self.db(key.hash).observe(key.bytes).watched;
        watched.watchers += 1;
        Watch { db, bytes: key.bytes.into(), hash: key.hash, version: watched.version, existed }
    }

    /// Ends a watch, and tells whether the key has stayed as it was. Falling due is a change.
    pub fn unwatch(&mut self, watch: &Watch) -> bool {
        self.in_db(watch.db, |unit| {
            let mut is_intact = true;
            unit.db(watch.hash).unobserve(&watch.bytes, |observers| {
                observers.watched.watchers -= 1;
                is_intact &= observers.watched.version == watch.version;
            });
            is_intact && unit.find(watch.key(), Lookup::Silent).is_some() == watch.existed
        })
    }
}
