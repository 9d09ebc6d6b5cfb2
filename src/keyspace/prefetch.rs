//! Brings keys into the cache before they are looked up. Nothing here waits for a lock.

use super::Unit;
use super::shard::Data;
use crate::collections::{Lines, prefetch};

#[derive(Clone, Copy)]
enum Step {
    Bucket,
    Entry,
}

/// How much of an entry to load, in a table whose `len` entries take `bytes`. The processor follows
/// a longer one by itself.
#[inline(always)]
fn likely_size(bytes: usize, len: usize) -> usize {
    [64, 128, 192].into_iter().find(|size| bytes <= len * size).unwrap_or(320)
}

impl Unit<'_> {
    /// The first step for a key, which later ones wait for.
    #[inline]
    pub fn prefetch_shard(&self, hash: u64) {
        prefetch(&raw const self.keyspace.shards[self.keyspace.shard_of(hash)]);
    }

    /// Loads the buckets of all the keys, and then their entries.
    #[inline(never)]
    pub fn prefetch_keys(&self, db: usize, hashes: &[u64]) {
        const BATCH: usize = 64;
        let mut wanted = [Lines::NONE; BATCH];
        // All addresses are found before any is prefetched, since taking a lock waits for the page
        // walks of earlier prefetches, which would then not overlap.
        for hashes in hashes.chunks(BATCH) {
            let wanted = &mut wanted[..hashes.len()];
            for (lines, &hash) in wanted.iter_mut().zip(hashes) {
                *lines = self.lines(db, hash, Step::Bucket);
            }
            wanted.iter().for_each(|lines| lines.prefetch());
            for (lines, &hash) in wanted.iter_mut().zip(hashes) {
                *lines = self.lines(db, hash, Step::Entry);
            }
            wanted.iter().for_each(|lines| lines.prefetch());
        }
    }

    #[inline(always)]
    fn lines(&self, db: usize, hash: u64, step: Step) -> Lines {
        let lines = self.locks.glance(
            self.keyspace.shard_of(hash),
            #[inline(always)]
            |shard| {
                let (Data { table, totals, .. }, hash) =
                    (&shard.db(db)?.data, self.keyspace.table_hash(hash));
                Some(match step {
                    Step::Bucket => table.bucket_lines(hash),
                    Step::Entry => {
                        table.entry_lines(hash).spanning(likely_size(totals.bytes, table.len()))
                    }
                })
            },
        );
        lines.unwrap_or(Lines::NONE)
    }
}
