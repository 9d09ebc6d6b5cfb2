//! Brings keys into the cache before they are looked up: all their buckets, and then all their
//! entries. Nothing here waits for a lock.
//!
//! Each step finds all its addresses before it prefetches any, since other work between two
//! prefetches, and a lock above all, keeps their page walks from overlapping.

use super::Unit;
use super::shard::Data;
use crate::collections::table::Probe;
use crate::collections::{Lines, prefetch};

const BATCH: usize = 64;

/// How much of an entry of this table to load. The processor follows a longer one by itself.
#[inline(always)]
fn likely_size(Data { table, totals, .. }: &Data) -> usize {
    [64, 128, 192].into_iter().find(|size| totals.bytes <= table.len() * size).unwrap_or(320)
}

#[inline(always)]
fn prefetch_together(lines: impl Iterator<Item = Lines>) {
    let (mut wanted, mut count) = ([Lines::NONE; BATCH], 0);
    for (wanted, lines) in wanted.iter_mut().zip(lines) {
        (*wanted, count) = (lines, count + 1);
    }
    wanted[..count].iter().for_each(|lines| lines.prefetch());
}

impl Unit<'_> {
    /// Prefetches keys between units.
    #[inline(never)]
    pub fn prefetch_keys(&self, db: usize, hashes: &[u64]) {
        if self.locks.keeps_all() {
            return self.prefetch_held(hashes.iter().map(|&hash| (db, hash)));
        }
        for hashes in hashes.chunks(BATCH) {
            for &hash in hashes {
                prefetch(&raw const self.keyspace.shards[self.keyspace.shard_of(hash)]);
            }
            self.prefetch_at_a_glance(db, hashes, |probe, _| probe.bucket_lines());
            self.prefetch_at_a_glance(db, hashes, |probe, data| {
                probe.entry_lines().spanning(likely_size(data))
            });
        }
    }

    #[inline(always)]
    fn prefetch_at_a_glance(
        &self,
        db: usize,
        hashes: &[u64],
        lines: impl Fn(Probe, &Data) -> Lines,
    ) {
        prefetch_together(hashes.iter().filter_map(|&hash| {
            self.locks.glance(self.keyspace.shard_of(hash), |shard| {
                let data = &shard.db(db)?.data;
                Some(lines(data.table.probe(self.keyspace.table_hash(hash))?, data))
            })
        }));
    }

    /// Prefetches keys, given their databases and hashes. The unit must be roaming.
    pub fn prefetch_while_roaming(&mut self, keys: impl Iterator<Item = (usize, u64)> + Clone) {
        keys.clone().for_each(|(_, hash)| _ = self.shard(hash));
        self.prefetch_held(keys);
    }

    /// Prefetches keys whose shards are held, and so need to be located only once.
    #[inline(always)]
    pub(super) fn prefetch_held(&self, keys: impl Iterator<Item = (usize, u64)>) {
        let mut located = keys.filter_map(|(db, hash)| {
            let data = &self.locks.held(self.keyspace.shard_of(hash))?.db(db)?.data;
            Some((data.table.probe(self.keyspace.table_hash(hash))?, data))
        });
        while let Some((first, data)) = located.next() {
            let (mut probes, mut count, size) = ([first; BATCH], 1, likely_size(data));
            for (slot, (probe, _)) in probes[1..].iter_mut().zip(&mut located) {
                (*slot, count) = (probe, count + 1);
            }
            probes[..count].iter().for_each(|probe| probe.bucket_lines().prefetch());
            prefetch_together(
                probes[..count].iter().map(|probe| probe.entry_lines().spanning(size)),
            );
        }
    }
}
