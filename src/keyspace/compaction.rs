//! Moving data off sparsely used pages, a little at a time. Nothing that a client sees changes.
//!
//! The allocator can give back only pages that are wholly free, and deleting keys leaves most
//! pages partly used. A first walk finds the sparsest, and a second empties them.

use std::collections::HashMap;

use super::{Busy, Unit};
use crate::collections::table::Table;
use crate::system::{self, FreshPages};
use crate::types::Value;

/// The allocator's pages: the largest block that each kind takes, and its size. A larger block
/// is given back by itself.
const PAGE_KINDS: [(usize, usize); 2] = [(10 << 10, 64 << 10), (84 << 10, 512 << 10)];

/// A page with more eighths in use is not worth emptying.
const SPARSE_EIGHTHS: usize = 7;

/// How many bytes of blocks one step looks at.
const STEP_BYTES: usize = 256 << 10;

/// What is moved is held twice until its old pages are empty, so one pass moves at most this share
/// of the data, or `MIN_MOVED_BYTES`.
const MOVED_SHARE: usize = 12;
const MIN_MOVED_BYTES: usize = 48 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Page {
    number: usize,
    bytes: usize,
}

impl Page {
    fn of(address: usize, block_bytes: usize) -> Option<Self> {
        let (_, bytes) = PAGE_KINDS.into_iter().find(|&(largest, _)| block_bytes <= largest)?;
        Some(Self { number: address / bytes, bytes })
    }
}

/// A pass, in progress.
#[derive(Default)]
pub struct Compaction {
    shard: usize,
    db: usize,
    segment: usize,
    slot: usize,
    /// The live bytes on each page; in the second walk, on each that is to be emptied.
    pages: HashMap<Page, usize>,
    /// Set for the second walk.
    destination: Option<Box<dyn FreshPages>>,
}

impl Compaction {
    fn keep_sparsest_pages(&mut self, used_bytes: usize) {
        let is_sparse = |&(page, live): &(Page, usize)| live < page.bytes / 8 * SPARSE_EIGHTHS;
        let mut pages: Vec<_> = self.pages.drain().filter(is_sparse).collect();
        pages.sort_unstable_by_key(|&(page, live)| live * 1024 / page.bytes);
        let mut room = MIN_MOVED_BYTES.max(used_bytes / MOVED_SHARE);
        self.pages = pages
            .into_iter()
            .take_while(|&(_, live)| room.checked_sub(live).map(|rest| room = rest).is_some())
            .collect();
    }

    /// Takes the walk through part of a segment.
    fn step(&mut self, table: &mut Table<Value>) {
        let (pages, is_counting, mut next) = (&mut self.pages, self.destination.is_none(), None);
        let mut mover = |address, bytes| match Page::of(address, bytes) {
            Some(page) if is_counting => {
                *pages.entry(page).or_default() += bytes;
                false
            }
            page => page.is_some_and(|page| pages.contains_key(&page)),
        };
        let mut walk =
            || next = table.offer_blocks(self.segment, self.slot, STEP_BYTES, &mut mover);
        match &self.destination {
            Some(fresh) => fresh.receive(&mut walk),
            None => walk(),
        }
        (self.segment, self.slot) = next.map_or((self.segment + 1, 0), |slot| (self.segment, slot));
    }
}

impl Unit<'_> {
    /// Takes a pass one step on, as a unit of its own, and tells whether the pass goes on.
    pub fn compact(&mut self, pass: &mut Compaction) -> Result<bool, Busy> {
        self.lock_for_upkeep(pass.shard)?;
        let shard = self.locks.shard(pass.shard);
        let table = &mut shard.db_mut(pass.db).data.table;
        if pass.segment >= table.segment_count() {
            let next_db = shard.dbs().map(|(number, _)| number).find(|&number| number > pass.db);
            pass.slot = 0;
            (pass.shard, pass.db, pass.segment) =
                (pass.shard + usize::from(next_db.is_none()), next_db.unwrap_or(0), 0);
        } else {
            pass.step(table);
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
