//! What one mutex guards: a slice of every database.

use std::collections::{BTreeMap, HashMap};

use super::Item;
use super::adaptive::Ghosts;
use super::leases::{Lease, Ledger};
use super::waiters::Queue;
use super::watch::Watched;
use crate::collections::table::Table;
use crate::types::Value;

#[derive(Default)]
#[repr(C)]
pub struct Shard {
    /// Database 0, which most servers use alone, shares the lock's cache lines.
    first: Db,
    /// The epoch bit that new entries get.
    pub epoch: bool,
    /// Blocked clients here whose commands need other shards too.
    pub wide_waiters: u32,
    others: BTreeMap<usize, Db>,
    pub ledger: Ledger,
    pub ghosts: Ghosts,
}

impl Shard {
    #[inline]
    pub fn db(&self, number: usize) -> Option<&Db> {
        if number == 0 { Some(&self.first) } else { self.others.get(&number) }
    }

    #[inline]
    pub fn db_mut(&mut self, number: usize) -> &mut Db {
        if number == 0 { &mut self.first } else { self.other_mut(number) }
    }

    #[inline(never)]
    fn other_mut(&mut self, number: usize) -> &mut Db {
        self.others.entry(number).or_default()
    }

    /// The databases that have been used here, by number.
    pub fn dbs(&self) -> impl Iterator<Item = (usize, &Db)> {
        [(0, &self.first)].into_iter().chain(self.others.iter().map(|(&number, db)| (number, db)))
    }
}

#[derive(Default)]
#[repr(C)]
pub struct Db {
    pub data: Data,
    /// Who cares about which keys, present or not. `SWAPDB` moves the data and leaves these.
    observed: Option<Box<ObservedKeys>>,
}

type ObservedKeys = HashMap<Box<[u8]>, Observers>;

#[derive(Default)]
pub struct Observers {
    pub watched: Watched,
    pub waiters: Queue,
    pub lease: Option<Lease>,
}

impl Db {
    #[inline]
    pub fn is_observed(&self) -> bool {
        self.observed.is_some()
    }

    pub fn observers(&self, key: &[u8]) -> Option<&Observers> {
        self.observed.as_ref()?.get(key)
    }

    pub fn observers_mut(&mut self, key: &[u8]) -> Option<&mut Observers> {
        self.observed.as_mut()?.get_mut(key)
    }

    pub fn observed_keys(&self) -> impl Iterator<Item = (&[u8], &Observers)> {
        self.observed
            .iter()
            .flat_map(|observed| observed.iter())
            .map(|(key, observers)| (&**key, observers))
    }

    pub fn observe(&mut self, key: &[u8]) -> &mut Observers {
        self.observed.get_or_insert_default().entry(key.into()).or_default()
    }

    /// Lets `leave` take an observer away from `key`, and forgets the key once it has none.
    pub fn unobserve(&mut self, key: &[u8], leave: impl FnOnce(&mut Observers)) {
        let Some(observed) = &mut self.observed else { return };
        let Some(observers) = observed.get_mut(key) else { return };
        leave(observers);
        if observers.watched.is_empty() && observers.waiters.is_empty() && observers.lease.is_none()
        {
            observed.remove(key);
            if observed.is_empty() {
                self.observed = None;
            }
        }
    }
}

/// A table, and sums over its entries.
#[derive(Default)]
#[repr(C)]
pub struct Data {
    pub table: Table<Value>,
    pub totals: Totals,
    /// While a snapshot is still owed entries of the table, the database that it had at the start.
    pub owed_as: Option<usize>,
}

impl Data {
    pub fn used_bytes(&self) -> usize {
        self.table.heap_bytes() + self.totals.bytes
    }
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub bytes: usize,
    /// Keys with a deadline, and the sum of those deadlines.
    pub expiring: usize,
    pub deadline_sum: u128,
    /// Hashes with a field that has a deadline.
    pub with_expiring_fields: usize,
}

/// What one entry adds to [`Totals`].
#[derive(Clone, Copy)]
pub struct Footprint {
    pub bytes: usize,
    pub deadline: Option<u64>,
    pub field_deadline: Option<u64>,
}

impl Footprint {
    #[inline(always)]
    pub fn of(item: Item) -> Self {
        Self {
            bytes: item.used_bytes(),
            deadline: item.deadline(),
            field_deadline: item.field_deadline(),
        }
    }

    /// When the key or one of its fields first falls due.
    #[inline]
    pub fn next_deadline(self) -> Option<u64> {
        match (self.deadline, self.field_deadline) {
            (Some(key), Some(field)) => Some(key.min(field)),
            (key, field) => key.or(field),
        }
    }
}

impl Totals {
    #[inline]
    pub fn add(&mut self, footprint: Footprint) {
        self.bytes += footprint.bytes;
        if let Some(deadline) = footprint.deadline {
            self.expiring += 1;
            self.deadline_sum += u128::from(deadline);
        }
        self.with_expiring_fields += usize::from(footprint.field_deadline.is_some());
    }

    #[inline]
    pub fn subtract(&mut self, footprint: Footprint) {
        self.bytes -= footprint.bytes;
        if let Some(deadline) = footprint.deadline {
            self.expiring -= 1;
            self.deadline_sum -= u128::from(deadline);
        }
        self.with_expiring_fields -= usize::from(footprint.field_deadline.is_some());
    }
}
