//! Leases: one caller's right to fill a cached key, which any other write of the key takes away.
//!
//! A lease sits among its key's observers, so it outlives the key and needs no entry. Ending one
//! is always safe: at worst, a value is computed twice.

use std::collections::BTreeMap;

use super::shard::Shard;
use super::{Key, Unit};
use crate::clients::stats::Stat;
use crate::collections::table::NEVER;

/// What all of a server's leases may take. Each shard has an equal share.
const BUDGET_BYTES: usize = 64 << 20;

/// How many lapsed leases one pass of upkeep ends in a shard.
const LAPSES_PER_PASS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lease {
    /// The last Unix millisecond in which it is valid.
    pub deadline: u64,
    pub token: u64,
}

/// A shard's leases, soonest to lapse first, each with its database and key.
#[derive(Default)]
pub struct Ledger {
    leases: BTreeMap<Lease, (usize, Box<[u8]>)>,
    bytes: usize,
}

/// The key is kept twice, in tables that are about half full.
fn cost(key: &[u8]) -> usize {
    320 + 2 * key.len()
}

impl Ledger {
    pub fn len(&self) -> usize {
        self.leases.len()
    }
}

impl Shard {
    /// Takes away a key's lease, tells nobody, and tells whether there was one.
    fn end_lease(&mut self, db: usize, key: &[u8]) -> bool {
        let mut ended = None;
        self.db_mut(db).unobserve(key, |observers| ended = observers.lease.take());
        let Some(lease) = ended else { return false };
        self.ledger.leases.remove(&lease);
        self.ledger.bytes -= cost(key);
        true
    }

    /// Ends the leases nearest to lapsing, until at most `bytes` are taken. Those that clients wait
    /// for are spared, and are bounded by the number of clients.
    fn shed_leases(&mut self, bytes: usize) {
        while self.ledger.bytes > bytes {
            let is_unawaited = |(db, key): &&(usize, Box<[u8]>)| {
                let observers = self.db(*db).and_then(|db| db.observers(key));
                observers.is_none_or(|observers| observers.waiters.is_empty())
            };
            let Some((db, key)) = self.ledger.leases.values().find(is_unawaited).cloned() else {
                return;
            };
            self.end_lease(db, &key);
        }
    }
}

impl Unit<'_> {
    /// The key's lease, if it has a valid one.
    pub fn lease(&mut self, key: Key) -> Option<Lease> {
        let lease = self.db(key.hash).observers(key.bytes)?.lease?;
        if lease.deadline < self.now {
            self.void_lease(key);
            return None;
        }
        Some(lease)
    }

    /// Gives the running client a lease and its token, unless another has one or is owed it first.
    pub fn try_lease(&mut self, key: Key, millis: u64) -> Option<u64> {
        let (client, db) = (self.client, self.selected);
        if self.lease(key).is_some() {
            return None;
        }
        let observers = self.db(key.hash).observers(key.bytes);
        let heir = observers.and_then(|observers| observers.waiters.first_awaiting_lease());
        if heir.is_some_and(|heir| heir != client) {
            return None;
        }
        let lease = Lease { deadline: self.now + millis, token: self.random.u64(..) };
        let share = BUDGET_BYTES / self.shard_count();
        let shard = self.shard(key.hash);
        shard.shed_leases(share.saturating_sub(cost(key.bytes)));
        shard.db_mut(db).observe(key.bytes).lease = Some(lease);
        shard.ledger.leases.insert(lease, (db, key.bytes.into()));
        shard.ledger.bytes += cost(key.bytes);
        self.note_shard_deadline(self.keyspace.shard_of(key.hash), lease.deadline);
        self.stats.add(Stat::LeasesGranted, 1);
        Some(lease.token)
    }

    /// Ends the key's lease, if it has one, and lets the oldest waiter inherit.
    #[inline(always)]
    pub fn void_lease(&mut self, key: Key) {
        if self.db(key.hash).is_observed() {
            self.void_observed_lease(key);
        }
    }

    #[inline(never)]
    fn void_observed_lease(&mut self, key: Key) {
        let db = self.selected;
        if self.shard(key.hash).end_lease(db, key.bytes) {
            self.wake_waiters(key);
        }
    }

    /// Voids those of a shard's leases in database `db` whose keys are chosen. The unit must be
    /// roaming.
    pub(super) fn void_leases(&mut self, shard: usize, db: usize, chosen: impl Fn(&[u8]) -> bool) {
        let leases = self.locks.shard(shard).ledger.leases.values();
        let keys: Vec<_> = leases
            .filter(|(of, key)| *of == db && chosen(key))
            .map(|(_, key)| key.clone())
            .collect();
        self.in_db(db, |unit| keys.iter().for_each(|key| unit.void_lease(unit.key(key))));
    }

    /// The unit must be roaming.
    pub fn void_all_leases(&mut self) {
        for shard in 0..self.shard_count() {
            let leases: Vec<_> = self.locks.shard(shard).ledger.leases.values().cloned().collect();
            for (db, key) in leases {
                self.in_db(db, |unit| unit.void_lease(unit.key(&key)));
            }
        }
    }

    /// Ends leases that have lapsed in a shard, and gives the deadline of the next.
    pub(super) fn end_lapsed_leases(&mut self, shard: usize) -> u64 {
        for _ in 0..LAPSES_PER_PASS {
            match self.locks.shard(shard).ledger.leases.first_key_value() {
                Some((lease, (db, key))) if lease.deadline < self.now => {
                    let (db, key) = (*db, key.clone());
                    self.in_db(db, |unit| unit.void_lease(unit.key(&key)));
                }
                Some((lease, _)) => return lease.deadline,
                None => return NEVER,
            }
        }
        0
    }

    /// How many leases there are. The unit must be roaming.
    pub fn lease_count(&mut self) -> usize {
        (0..self.shard_count()).map(|shard| self.locks.shard(shard).ledger.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leases_nearest_to_lapsing_are_shed_first() {
        let mut shard = Shard::default();
        for (deadline, key) in [(30, b"c"), (10, b"a"), (20, b"b")] {
            let lease = Lease { deadline, token: 0 };
            shard.db_mut(0).observe(key).lease = Some(lease);
            shard.ledger.leases.insert(lease, (0, key[..].into()));
            shard.ledger.bytes += cost(key);
        }
        shard.shed_leases(cost(b"c"));
        let left: Vec<_> = shard.db_mut(0).observed_keys().map(|(key, _)| key).collect();
        assert_eq!(left, [b"c"]);
        shard.shed_leases(0);
        assert!(!shard.db_mut(0).is_observed());
    }
}
