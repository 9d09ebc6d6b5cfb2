//! Whole databases: counting, flushing and swapping. The unit must be roaming.

use std::collections::BTreeMap;
use std::mem;

use super::Unit;
use super::shard::Data;

/// One database's figures, as `INFO keyspace` gives them.
#[derive(Default)]
pub struct DbSummary {
    pub keys: usize,
    pub expiring: usize,
    pub with_expiring_fields: usize,
    pub table_bytes: usize,
    pub watched_keys: usize,
    pub awaited_keys: usize,
    pub keys_awaited_to_go: usize,
    deadline_sum: u128,
}

impl DbSummary {
    pub fn average_ttl(&self, now: u64) -> u64 {
        self.deadline_sum
            .checked_div(self.expiring as u128)
            .map_or(0, |deadline| (deadline as u64).saturating_sub(now))
    }
}

impl Unit<'_> {
    /// The figures of every database that has been used.
    pub fn summarize(&mut self) -> BTreeMap<usize, DbSummary> {
        let mut summaries = BTreeMap::<usize, DbSummary>::new();
        for shard in 0..self.shard_count() {
            for (number, db) in self.locks.shard(shard).dbs() {
                let (summary, Data { table, totals, .. }) =
                    (summaries.entry(number).or_default(), &db.data);
                summary.keys += table.len();
                summary.table_bytes += table.heap_bytes();
                summary.expiring += totals.expiring;
                summary.with_expiring_fields += totals.with_expiring_fields;
                summary.deadline_sum += totals.deadline_sum;
                for (_, observers) in db.observed_keys() {
                    summary.watched_keys += usize::from(!observers.watched.is_empty());
                    summary.keys_awaited_to_go += usize::from(observers.waiters.wakes_on_removal());
                    summary.awaited_keys += usize::from(!observers.waiters.is_empty());
                }
            }
        }
        summaries
    }

    /// The number of keys in the selected database.
    pub fn key_count(&mut self) -> usize {
        let selected = self.selected;
        (0..self.shard_count())
            .map(|shard| self.locks.shard(shard).db(selected).map_or(0, |db| db.data.table.len()))
            .sum()
    }

    /// Empties one database, or all. The memory is freed in the background.
    pub fn flush(&mut self, only: Option<usize>) {
        let mut flushed = Vec::new();
        for shard in 0..self.shard_count() {
            self.unreported_bytes -=
                mem::take(&mut self.locks.shard(shard).ghosts).bytes() as isize;
            let numbers: Vec<usize> =
                self.locks.shard(shard).dbs().map(|(number, _)| number).collect();
            for number in
                numbers.into_iter().filter(|&number| only.is_none_or(|only| only == number))
            {
                self.signal_present_keys(shard, number);
                flushed.push(mem::take(&mut self.locks.shard(shard).db_mut(number).data));
            }
        }
        let (bytes, keys) = flushed.iter().fold((0, 0), |(bytes, keys), data| {
            (bytes + data.used_bytes(), keys + data.table.len())
        });
        self.unreported_bytes -= bytes as isize;
        // Flushing nothing is journalled too.
        self.count_changes(keys.max(1));
        self.invalidate_caches();
        self.hand_over_owed(&mut flushed);
        self.keyspace.reclaimer.dispose(bytes, keys, Box::new(flushed));
    }

    pub fn swap_databases(&mut self, a: usize, b: usize) {
        for shard in (0..self.shard_count()).filter(|_| a != b) {
            [a, b].into_iter().for_each(|number| self.signal_present_keys(shard, number));
            let contents = self.locks.shard(shard);
            let data = mem::take(&mut contents.db_mut(a).data);
            contents.db_mut(a).data = mem::replace(&mut contents.db_mut(b).data, data);
            [a, b].into_iter().for_each(|number| self.signal_present_keys(shard, number));
        }
        self.count_changes(1);
        self.invalidate_caches();
    }

    fn invalidate_caches(&mut self) {
        if self.keyspace.clients.tracking.is_in_use() {
            self.outbox.invalidate_all();
        }
    }

    /// Signals a change of each key that is both observed and alive in a shard's part of a
    /// database, and voids all leases there.
    fn signal_present_keys(&mut self, shard: usize, number: usize) {
        let keyspace = self.keyspace;
        self.void_leases(shard, number, |_| true);
        let Some(db) = self.locks.held(shard).and_then(|shard| shard.db(number)) else { return };
        let is_present = |key: &&[u8]| {
            let found = db.data.table.find(keyspace.table_hash(keyspace.key(key).hash), key);
            found.is_some_and(|(_, entry)| !self.is_due(super::Item(entry)))
        };
        let present: Vec<Vec<u8>> =
            db.observed_keys().map(|(key, _)| key).filter(is_present).map(<[u8]>::to_vec).collect();
        self.in_db(number, |unit| {
            present.iter().for_each(|key| unit.signal_observers(keyspace.key(key)))
        });
    }
}
