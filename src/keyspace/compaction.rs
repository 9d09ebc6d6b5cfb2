//! Moving entries off sparsely used pages, a segment at a time. Nothing that a client sees changes.
//!
//! The allocator can give back only pages that are wholly free, and deleting keys leaves most
//! pages partly used. A first walk finds the sparsest, and a second empties them.

use std::collections::HashMap;

use super::{Busy, Unit};
use crate::system::{self, FreshPages};

/// The allocator's page for small blocks.
const PAGE_BYTES: usize = 64 * 1024;

/// A fuller page is not worth emptying.
const SPARSE_BYTES: usize = PAGE_BYTES * 7 / 8;

/// What is moved is held twice until its old pages are empty, so one pass moves at most this share
/// of the data, or `MIN_MOVED_BYTES`.
const MOVED_SHARE: usize = 12;
const MIN_MOVED_BYTES: usize = 48 << 20;

/// A pass, in progress.
#[derive(Default)]
pub struct Compaction {
    shard: usize,
    db: usize,
    segment: usize,
    /// The live bytes on each page; in the second walk, on each that is to be emptied.
    pages: HashMap<usize, usize>,
    /// Set for the second walk.
    destination: Option<Box<dyn FreshPages>>,
}

impl Compaction {
    fn keep_sparsest_pages(&mut self, used_bytes: usize) {
        let mut pages: Vec<_> =
            self.pages.drain().filter(|&(_, live)| live < SPARSE_BYTES).collect();
        pages.sort_unstable_by_key(|&(_, live)| live);
        let mut room = MIN_MOVED_BYTES.max(used_bytes / MOVED_SHARE);
        self.pages = pages
            .into_iter()
            .take_while(|&(_, live)| room.checked_sub(live).map(|rest| room = rest).is_some())
            .collect();
    }
}

impl Unit<'_> {
    /// Takes a pass through one segment, as a unit of its own, and tells whether the pass goes on.
    pub fn compact(&mut self, pass: &mut Compaction) -> Result<bool, Busy> {
        self.lock_for_upkeep(pass.shard)?;
        let shard = self.locks.shard(pass.shard);
        let (table, pages) = (&mut shard.db_mut(pass.db).data.table, &mut pass.pages);
        if pass.segment >= table.segment_count() {
            let next_db = shard.dbs().map(|(number, _)| number).find(|&number| number > pass.db);
            (pass.shard, pass.db, pass.segment) =
                (pass.shard + usize::from(next_db.is_none()), next_db.unwrap_or(0), 0);
        } else {
            match &pass.destination {
                None => table.blocks(pass.segment).for_each(|(address, bytes)| {
                    *pages.entry(address / PAGE_BYTES).or_default() += bytes
                }),
                Some(fresh) => fresh.receive(&mut || {
                    table.reallocate(pass.segment, |address| {
                        pages.contains_key(&(address / PAGE_BYTES))
                    })
                }),
            }
            pass.segment += 1;
        }
        self.finish();
        if pass.shard == self.shard_count() && pass.destination.is_none() {
            pass.keep_sparsest_pages(self.keyspace.used_bytes());
            pass.destination = system::fresh_pages().filter(|_| !pass.pages.is_empty());
            pass.shard = if pass.destination.is_some() { 0 } else { pass.shard };
        }
        Ok(pass.shard < self.shard_count())
    }
}
