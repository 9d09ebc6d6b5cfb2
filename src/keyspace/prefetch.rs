//! Brings keys into the cache before they are looked up. Nothing here waits for a lock.

use super::Unit;
use super::shard::Shard;
use crate::collections::table::Table;
use crate::collections::{Lines, prefetch};
use crate::types::Value;

impl Unit<'_> {
    /// The first of three steps that bring a key into the cache, each best taken for many keys.
    #[inline]
    pub fn prefetch_shard(&self, hash: u64) {
        prefetch(&raw const self.keyspace.shards[self.keyspace.shard_of(hash)]);
    }

    #[inline]
    pub fn prefetch_buckets(&self, db: usize, hashes: &[u64]) {
        self.prefetch_each(db, hashes, Table::bucket_lines);
    }

    #[inline]
    pub fn prefetch_entries(&self, db: usize, hashes: &[u64]) {
        self.prefetch_each(db, hashes, Table::entry_lines);
    }

    /// All addresses are found before any is prefetched, since taking a lock waits for the page
    /// walks of earlier prefetches, which would then not overlap.
    #[inline]
    fn prefetch_each(
        &self,
        db: usize,
        hashes: &[u64],
        locate: impl Fn(&Table<Value>, u64) -> Lines,
    ) {
        const BATCH: usize = 64;
        for hashes in hashes.chunks(BATCH) {
            let mut wanted = [Lines::NONE; BATCH];
            for (lines, &hash) in wanted.iter_mut().zip(hashes) {
                *lines = self.locate(db, hash, &locate);
            }
            wanted[..hashes.len()].iter().for_each(|lines| lines.prefetch());
        }
    }

    #[inline(always)]
    pub fn prefetch_bucket(&self, db: usize, hash: u64) {
        self.locate(db, hash, Table::bucket_lines).prefetch();
    }

    #[inline(always)]
    pub fn prefetch_entry(&self, db: usize, hash: u64) {
        self.locate(db, hash, Table::entry_lines).prefetch();
    }

    #[inline(always)]
    fn locate(&self, db: usize, hash: u64, locate: impl Fn(&Table<Value>, u64) -> Lines) -> Lines {
        let look =
            |shard: &Shard| Some(locate(&shard.db(db)?.data.table, self.keyspace.table_hash(hash)));
        self.locks.glance(self.keyspace.shard_of(hash), look).unwrap_or(Lines::NONE)
    }
}
