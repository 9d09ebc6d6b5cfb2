//! The one ordered stream of effects, behind both the append-only file and replication.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam::utils::CachePadded;
use parking_lot::Mutex;

use super::effects::encode_select;

#[derive(Default)]
pub struct Journal {
    /// Changes only with every shard held.
    is_on: AtomicBool,
    tail: CachePadded<Mutex<Tail>>,
    /// How many bytes have ever been appended. Written under `tail`.
    end: CachePadded<AtomicU64>,
}

#[derive(Default)]
struct Tail {
    untaken: Vec<u8>,
    selected: Option<usize>,
}

impl Journal {
    /// Each batch starts with this many spare bytes, so that it can be framed without a copy.
    pub const HEADROOM: usize = 28;

    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Nothing that a finished unit did or saw lies beyond this offset.
    #[inline]
    pub fn end(&self) -> u64 {
        self.end.load(Acquire)
    }

    /// Starts or stops recording, with every shard held. What follows depends on nothing before.
    pub fn cut(&self, is_on: bool) {
        self.is_on.store(is_on, Relaxed);
        self.tail.lock().selected = None;
    }

    /// Exchanges an empty `batch` for the whole units appended since the last call, if there are
    /// any, and gives the offset of their end.
    pub fn take(&self, batch: &mut Vec<u8>) -> u64 {
        let mut tail = self.tail.lock();
        std::mem::swap(&mut tail.untaken, batch);
        self.end()
    }

    /// Appends one unit's commands, which start in `first_db` and end in `last_db`. The unit still
    /// holds its locks, so the journal's order is an order in which things really happened.
    pub(super) fn append(
        &self,
        first_db: usize,
        last_db: usize,
        commands: &[u8],
        is_transaction: bool,
    ) {
        let Tail { untaken, selected } = &mut *self.tail.lock();
        if untaken.is_empty() {
            untaken.resize(Self::HEADROOM, 0);
        }
        let start = untaken.len();
        if selected.replace(last_db) != Some(first_db) {
            encode_select(untaken, first_db);
        }
        if is_transaction {
            untaken.extend_from_slice(b"*1\r\n$5\r\nMULTI\r\n");
        }
        untaken.extend_from_slice(commands);
        if is_transaction {
            untaken.extend_from_slice(b"*1\r\n$4\r\nEXEC\r\n");
        }
        self.end.store(self.end.load(Relaxed) + (untaken.len() - start) as u64, Release);
    }
}
