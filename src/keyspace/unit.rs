//! One thread's way into the keyspace.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::effects::Effects;
use super::eviction::Evictor;
use super::locks::Locks;
use super::shard::{Db, Footprint, Shard};
use super::{Busy, Item, Key, Keyspace, Offsets};
use crate::clients::stats::ThreadStats;
use crate::clients::{ClientId, Outbox};
use crate::config::Config;

/// How a unit treats keys whose time is up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deadlines {
    Enforced,
    /// They stay visible, as a log that is being replayed will delete them itself.
    Ignored,
}

/// Runs one *unit* of work at a time: a command, a transaction or a script. A unit starts with
/// [`lock_key`](Self::lock_key), [`lock_keys`](Self::lock_keys) or [`roam`](Self::roam), and ends
/// with [`finish`](Self::finish). Time stands still in between.
pub struct Unit<'k> {
    pub keyspace: &'k Keyspace,
    pub config: Arc<Config>,
    pub stats: Arc<ThreadStats>,
    /// The database that keys are looked up in.
    pub selected: usize,
    /// On whose behalf the unit runs, or 0.
    pub client: ClientId,
    /// Whether lookups count as use of a key; `CLIENT NO-TOUCH` clears it.
    pub touches: bool,
    pub deadlines: Deadlines,
    /// On a replica, whether a client's request may write.
    pub is_writing: bool,
    /// Where the client's latest effects end, which is what `WAIT` waits for.
    pub last_write: Offsets,
    pub outbox: Outbox,
    pub random: fastrand::Rng,
    /// The buffer of a large request that is running, which a string may keep instead of a copy.
    pub lent_input: Option<Arc<Vec<u8>>>,
    pub(super) locks: Locks<'k>,
    pub(super) now: u64,
    /// How many changes commands have made through this value, ever.
    pub(super) changes: u64,
    pub(super) effects: Effects,
    /// Keys, by database, that changed while clients were blocked on them.
    pub(super) ready: VecDeque<(usize, Box<[u8]>)>,
    /// Memory taken or given back that the shared count does not show yet.
    pub(super) unreported_bytes: isize,
    pub(super) evictor: Evictor,
    is_abandoned: bool,
}

impl<'k> Unit<'k> {
    pub fn new(keyspace: &'k Keyspace, config: Arc<Config>, stats: Arc<ThreadStats>) -> Self {
        Self {
            keyspace,
            config,
            stats,
            selected: 0,
            client: 0,
            touches: true,
            deadlines: Deadlines::Enforced,
            is_writing: false,
            last_write: Offsets::default(),
            outbox: Outbox::default(),
            random: fastrand::Rng::new(),
            lent_input: None,
            locks: Locks::new(keyspace),
            now: keyspace.refresh_time(),
            changes: 0,
            effects: Effects::default(),
            ready: VecDeque::new(),
            unreported_bytes: 0,
            evictor: Evictor::default(),
            is_abandoned: false,
        }
    }

    /// The unit's time, in Unix milliseconds.
    #[inline]
    pub fn now(&self) -> u64 {
        self.now
    }

    /// Whether setting `deadline` should delete at once instead.
    #[inline]
    pub fn has_passed(&self, deadline: i64) -> bool {
        deadline <= self.now as i64 && self.deadlines == Deadlines::Enforced
    }

    /// Hash fields with an earlier deadline are hidden. A replica, or a paused master, keeps them.
    #[inline]
    pub fn field_horizon(&self) -> u64 {
        if self.deadlines == Deadlines::Enforced { self.now } else { 0 }
    }

    #[inline]
    pub fn key<'a>(&self, bytes: &'a [u8]) -> Key<'a> {
        self.keyspace.key(bytes)
    }

    /// Grows with every change that a command makes.
    #[inline]
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// Starts a unit that touches no key.
    #[inline]
    pub fn lock_nothing(&mut self) {
        // Such a unit may wait for a thread that needs the shards.
        self.locks.stop_keeping();
        self.now = self.keyspace.now.load(SeqCst);
    }

    /// Readies for `units` in a row, which [`stop_keeping_shards`](Self::stop_keeping_shards) must
    /// follow. A lone worker takes its few shards once for all, rather than three times for each.
    #[inline]
    pub fn keep_shards_for(&mut self, units: usize) {
        if self.keyspace.shards.len() <= 3 * units && self.keyspace.clients.doorbells.len() == 1 {
            self.locks.try_keep_all();
        }
    }

    #[inline]
    pub fn stop_keeping_shards(&mut self) {
        self.locks.stop_keeping();
    }

    /// Starts a unit on one key, in any database.
    #[inline(always)]
    pub fn lock_key(&mut self, key: Key) -> Result<(), Busy> {
        self.locks.lock_one(self.keyspace.shard_of(key.hash))?;
        self.settle(&[key])
    }

    /// Starts a unit on several keys, in any databases.
    pub fn lock_keys(&mut self, keys: &[Key]) -> Result<(), Busy> {
        let keyspace = self.keyspace;
        if !self.locks.lock_several(keys.iter().map(|key| keyspace.shard_of(key.hash)))? {
            return self.roam();
        }
        if let 2..=512 = keys.len() {
            self.prefetch_held(keys.iter().map(|key| (self.selected, key.hash)));
        }
        self.settle(keys)
    }

    /// Starts a unit that locks shards as it meets them.
    pub fn roam(&mut self) -> Result<(), Busy> {
        self.now = self.locks.roam()?;
        Ok(())
    }

    /// Takes every shard. The unit must be roaming.
    pub fn lock_all(&mut self) {
        (0..self.keyspace.shards.len()).for_each(|shard| _ = self.locks.shard(shard));
    }

    /// Reads the time, and falls back to roaming if the keys turn out to need it.
    #[inline(always)]
    fn settle(&mut self, keys: &[Key]) -> Result<(), Busy> {
        self.now = self.keyspace.now.load(SeqCst);
        let roamer_time = self.keyspace.roamer_time.load(SeqCst);
        for &key in keys {
            let shard =
                self.locks.held(self.keyspace.shard_of(key.hash)).expect("the key is locked");
            if (shard.wide_waiters > 0 || roamer_time < self.now)
                && self.must_roam_for(shard, key, roamer_time)
            {
                self.locks.release();
                return self.roam();
            }
        }
        Ok(())
    }

    /// Serving the key's waiters may need other shards. And a key that is due for this unit but
    /// still alive for the roamer cannot be acted on before the roamer has ended.
    #[cold]
    fn must_roam_for(&self, shard: &Shard, key: Key, roamer_time: u64) -> bool {
        shard.dbs().any(|(_, db)| {
            let found = db.data.table.find(self.keyspace.table_hash(key.hash), key.bytes);
            let deadline = found.and_then(|(_, entry)| Footprint::of(Item(entry)).next_deadline());
            (roamer_time < self.now && deadline.is_some_and(|deadline| deadline < self.now))
                || db.observers(key.bytes).is_some_and(|observers| observers.waiters.has_wide())
        })
    }

    /// Starts a unit of upkeep on one shard. It acts on no deadline that a roamer has yet to see.
    pub(super) fn lock_for_upkeep(&mut self, shard: usize) -> Result<(), Busy> {
        self.locks.lock_one(shard)?;
        self.now = self.keyspace.now.load(SeqCst);
        self.now = self.now.min(self.keyspace.roamer_time.load(SeqCst));
        Ok(())
    }

    /// Publishes what the unit did, to the journal and to other clients, and then unlocks.
    #[inline(always)]
    pub fn finish(&mut self) {
        self.commit();
        self.locks.release();
    }

    /// Publishes what the unit has done so far, and keeps its locks.
    #[inline(always)]
    pub fn commit(&mut self) {
        if !self.effects.is_empty() && !self.is_abandoned {
            self.effects.move_to(&self.keyspace.journal, &mut self.last_write);
        }
        if !self.outbox.is_empty() && !self.is_abandoned {
            self.outbox.deliver(&self.keyspace.clients);
        }
    }

    /// Publishes nothing more, not even the rest of this unit. The server must be stopping.
    pub fn abandon(&mut self) {
        self.is_abandoned = true;
    }

    /// Adds this thread's part to the shared count of memory.
    #[inline]
    pub fn report_memory(&mut self) {
        if self.unreported_bytes != 0 {
            self.keyspace.used_bytes.fetch_add(std::mem::take(&mut self.unreported_bytes), Relaxed);
        }
    }

    /// Takes every shard and sets the time to the clock, even back. The unit must be roaming.
    pub fn reset_time(&mut self) {
        self.lock_all();
        self.now = self.keyspace.clock.unix_millis();
        self.keyspace.now.store(self.now, SeqCst);
    }

    #[inline(always)]
    pub(super) fn shard(&mut self, hash: u64) -> &mut Shard {
        self.locks.shard(self.keyspace.shard_of(hash))
    }

    /// The selected database's part in the shard of `hash`.
    #[inline(always)]
    pub(super) fn db(&mut self, hash: u64) -> &mut Db {
        let selected = self.selected;
        self.shard(hash).db_mut(selected)
    }

    #[inline]
    pub(super) fn held_db(&self, hash: u64) -> Option<&Db> {
        self.locks.held(self.keyspace.shard_of(hash))?.db(self.selected)
    }

    /// Runs `work` with another database selected.
    pub fn in_db<R>(&mut self, number: usize, work: impl FnOnce(&mut Self) -> R) -> R {
        let previous = std::mem::replace(&mut self.selected, number);
        let result = work(self);
        self.selected = previous;
        result
    }
}

impl Drop for Unit<'_> {
    fn drop(&mut self) {
        self.report_memory();
    }
}
