//! The data, and the rules for touching it from many threads.
//!
//! Keys hash to mutex-guarded shards, each holding its part of every database. All access goes
//! through a [`Unit`], which locks what one command, transaction or script needs (`locks`), and
//! makes every change in one place (`write`).

mod access;
mod adaptive;
mod compaction;
mod databases;
mod effects;
mod event;
mod eviction;
mod expiry;
mod feed;
mod gates;
mod guard;
#[cfg(test)]
mod interleavings;
mod invalidation;
mod item;
pub mod journal;
mod leases;
mod locks;
mod lookahead;
mod notifications;
mod prefetch;
mod read;
mod reclaim;
mod records;
mod scan;
mod shard;
mod snapshot;
#[cfg_attr(test, path = "interleavings/sync.rs")]
mod sync;
mod unit;
mod waiters;
mod watch;
mod write;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64};

use crossbeam::utils::CachePadded;

pub use compaction::Compaction;
pub use event::Event;
pub use eviction::Room;
pub use feed::{Dialect, Feed, Introduction, Replica, Stage, StreamMark};
pub use gates::{Gate, Gates};
pub use guard::Guard;
pub use invalidation::Invalidation;
pub use item::{Item, WrongType};
pub use journal::{Journal, Offsets};
pub use locks::Busy;
pub use lookahead::CollectionRead;
pub use read::Lookup;
pub use records::{Body, Label, LoadCounts, Record, Records, Usage};
pub use snapshot::{Census, Walk};
pub use unit::{Deadlines, Unit};
pub use waiters::Waiter;
pub use watch::Watch;
pub use write::Expiry;

use self::reclaim::Reclaimer;
use self::shard::Shard;
use self::sync::{Mutex, Time};
use crate::clients::Clients;
use crate::clock::Clock;
use crate::collections::hasher::KeyedHasher;
use crate::collections::table::NEVER;

/// About what an empty server holds in shards, buffers and its command table.
pub const STARTUP_BYTES: usize = 256 * 1024;

/// A key with its hash, which is worked out once for each command.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub bytes: &'a [u8],
    pub hash: u64,
}

pub struct Keyspace {
    shards: Box<[CachePadded<Mutex<Shard>>]>,
    /// A hash's top bits choose the shard, and the rest are the hash within its tables.
    shard_bits: u32,
    hasher: KeyedHasher,
    /// For each shard, a time before which nothing in it falls due. Written under its lock.
    earliest: Box<[AtomicU64]>,
    /// Unix milliseconds, as units see them. It runs back only with every shard held.
    now: CachePadded<Time>,
    /// Only its holder, the roamer, may wait for a shard while holding another.
    token: CachePadded<Mutex<()>>,
    /// The time at which the roamer stands still, or `NEVER`.
    roamer_time: CachePadded<Time>,
    used_bytes: CachePadded<AtomicIsize>,
    /// The time of `allkeys-adaptive`, which evictions move on.
    turnover_clock: CachePadded<AtomicU64>,
    pub gates: Gates,
    /// Cleared by `DEBUG SET-ACTIVE-EXPIRE 0`.
    pub expires_actively: AtomicBool,
    pub clock: Clock,
    pub journal: Journal,
    handover: snapshot::Handover,
    pub reclaimer: Reclaimer,
    pub clients: Arc<Clients>,
}

/// Makes the highest hashes twice as common as the lowest, and keeps their order.
///
/// With even hashes, all table segments would outgrow each size together, and leave the allocator
/// pages full of holes. This way some segments always grow into the size that others leave.
#[inline]
fn skew(hash: u64) -> u64 {
    hash + ((u128::from(hash) * u128::from(!hash)) >> 64) as u64 / 3
}

impl Keyspace {
    /// A shard, as likely as its share of the keys.
    fn random_shard(&self, random: &mut fastrand::Rng) -> usize {
        self.shard_of(skew(random.u64(..)))
    }

    pub fn new(clients: Arc<Clients>, clock: Clock) -> Self {
        // Enough shards that workers seldom meet, and few enough that taking all is quick.
        let count = match clients.doorbells.len() {
            1 => 8,
            workers => (workers * 64).next_power_of_two().min(1024),
        };
        Self {
            shards: (0..count).map(|_| CachePadded::default()).collect(),
            shard_bits: count.ilog2(),
            hasher: KeyedHasher::default(),
            earliest: (0..count).map(|_| NEVER.into()).collect(),
            now: CachePadded::new(clock.unix_millis().into()),
            token: CachePadded::default(),
            roamer_time: CachePadded::new(NEVER.into()),
            used_bytes: CachePadded::new((STARTUP_BYTES as isize).into()),
            turnover_clock: CachePadded::default(),
            gates: Gates::default(),
            expires_actively: true.into(),
            clock,
            journal: Journal::default(),
            handover: snapshot::Handover::default(),
            reclaimer: Reclaimer::default(),
            clients,
        }
    }

    #[inline]
    pub fn key<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        Key { bytes, hash: skew(self.hasher.hash(bytes)) }
    }

    #[inline]
    fn shard_of(&self, hash: u64) -> usize {
        (hash >> (64 - self.shard_bits)) as usize
    }

    #[inline]
    fn table_hash(&self, hash: u64) -> u64 {
        hash << self.shard_bits
    }

    /// Brings the time that units see up to the clock, and returns it.
    #[inline]
    pub fn refresh_time(&self) -> u64 {
        self.clock.with_unix_micros(|micros| {
            let (clock, now) = (micros / 1000, self.now.load(SeqCst));
            if clock > now { self.now.fetch_max(clock, SeqCst).max(clock) } else { now }
        })
    }

    /// Keeps out every further command, and has the workers stop the server.
    pub fn note_panic(&self) {
        self.gates.set(Gate::PANICKED | Gate::STOPPING, true);
        self.clients.wake_workers();
    }

    /// The most that one request may copy out of the data. Reading all of it once takes less, so
    /// only one that names the same large value over and over gets this far.
    #[inline]
    pub fn max_copied_bytes(&self) -> usize {
        (1 << 30) + 8 * self.used_bytes()
    }

    /// The memory that `maxmemory` limits: tables, keys and values.
    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed).max(0) as usize
    }
}
