//! The one ordered stream of effects, behind both the append-only file and replication.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crossbeam::utils::CachePadded;
use larder_resp::encode_request;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::effects::encode_select;
use super::{Feed, StreamMark};

/// Where some effects end: in the journal, which the file follows, and in the replication stream.
#[derive(Clone, Copy, Default)]
pub struct Offsets {
    pub journal: u64,
    pub stream: u64,
}

#[derive(Default)]
pub struct Journal {
    /// Whether the file or the replicas want it. All three change only with every shard held.
    is_on: AtomicBool,
    is_for_file: AtomicBool,
    is_feeding: AtomicBool,
    tail: CachePadded<Mutex<Tail>>,
    /// How many bytes have ever been appended. Written under `tail`.
    end: CachePadded<AtomicU64>,
}

#[derive(Default)]
struct Tail {
    untaken: Vec<u8>,
    selected: Option<usize>,
    feed: Feed,
    /// How much of `untaken` the feed has had, or is not to have.
    fed: usize,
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

    pub fn is_for_file(&self) -> bool {
        self.is_for_file.load(Relaxed)
    }

    #[inline]
    pub fn is_feeding(&self) -> bool {
        self.is_feeding.load(Relaxed)
    }

    /// Starts or stops recording for the file, with every shard held. What follows depends on
    /// nothing before.
    pub fn cut(&self, is_for_file: bool) {
        self.switch(&self.is_for_file, is_for_file);
    }

    /// As [`cut`](Self::cut), for replicas.
    pub fn set_feeding(&self, is_feeding: bool) {
        self.switch(&self.is_feeding, is_feeding);
    }

    fn switch(&self, reader: &AtomicBool, is_on: bool) {
        let mut tail = self.fed_tail();
        reader.store(is_on, Relaxed);
        self.is_on.store(self.is_for_file() || self.is_feeding(), Relaxed);
        tail.selected = None;
    }

    /// Units reach the feed in batches, whenever it or the journal is read.
    fn fed_tail(&self) -> MutexGuard<'_, Tail> {
        let mut tail = self.tail.lock();
        let Tail { untaken, feed, fed, .. } = &mut *tail;
        let start = std::mem::replace(fed, untaken.len()).max(Self::HEADROOM);
        if self.is_feeding() && start < untaken.len() {
            feed.push(&untaken[start..]);
        }
        tail
    }

    /// The replication stream, with every finished unit in it. No unit can finish meanwhile.
    pub fn feed(&self) -> MappedMutexGuard<'_, Feed> {
        MutexGuard::map(self.fed_tail(), |tail| &mut tail.feed)
    }

    /// The end of every finished unit.
    pub fn offsets(&self) -> Offsets {
        let feed = self.feed();
        Offsets { journal: self.end(), stream: feed.offset }
    }

    /// Where the data stands in the stream, if the server keeps one. Every shard must be held.
    pub fn mark(&self) -> Option<StreamMark> {
        let Tail { feed, selected, .. } = &*self.fed_tail();
        let db = if self.is_feeding() { selected.unwrap_or(0) } else { feed.db };
        feed.backlog.as_ref().map(|_| StreamMark { id: feed.id.clone(), offset: feed.offset, db })
    }

    /// Sends a master's replicas a command that is not for the file.
    pub fn signal_replicas(&self, words: &[&[u8]]) {
        let mut command = Vec::new();
        encode_request(&mut command, words);
        self.relay(&command);
    }

    /// Gives the stream's offset after the commands.
    pub(super) fn relay(&self, commands: &[u8]) -> u64 {
        let mut feed = self.feed();
        if self.is_feeding() {
            feed.push(commands);
        }
        feed.offset
    }

    /// Exchanges an empty `batch` for the whole units appended since the last call, if there are
    /// any, and gives the offset of their end.
    pub fn take(&self, batch: &mut Vec<u8>) -> u64 {
        let mut tail = self.fed_tail();
        tail.fed = 0;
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
    ) -> Offsets {
        let Tail { untaken, selected, feed, fed } = &mut *self.tail.lock();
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
        let end = self.end.load(Relaxed) + (untaken.len() - start) as u64;
        self.end.store(end, Release);
        let unfed = if self.is_feeding() { untaken.len() - Self::HEADROOM.max(*fed) } else { 0 };
        Offsets { journal: end, stream: feed.offset + unfed as u64 }
    }
}
