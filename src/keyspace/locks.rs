//! The locking protocol.
//!
//! A unit with one shard waits for it while holding nothing. A unit with several only ever *tries*
//! them, and lets go of all before it waits. The one holder of the token, the roamer, may wait for
//! a shard while holding others. So at most one waiter holds anything, and nothing deadlocks.
//!
//! A server's only worker may *keep* all shards over a window of units, if it gets them without
//! waiting. It never waits while it keeps them.
//!
//! A thread that panics never unlocks, so nobody sees what its unit left half done.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{mem, panic, thread};

use super::shard::Shard;
use super::sync::{Mutex, MutexGuard};
use super::{Gate, Keyspace};
use crate::collections::table::NEVER;

/// How often a unit tries for its set of shards before it roams instead.
const ATTEMPTS: usize = 3;

/// How often a waiting unit looks whether a script has made the server busy, or a thread panicked.
const BUSY_CHECK_INTERVAL: Duration = Duration::from_millis(5);

/// The unit gave up waiting, because a script is running long or a thread panicked. It holds nothing.
#[derive(Debug)]
pub struct Busy;

pub(super) struct Locks<'k> {
    keyspace: &'k Keyspace,
    guards: Box<[Option<MutexGuard<'k, Shard>>]>,
    held: Vec<usize>,
    token: Option<MutexGuard<'k, ()>>,
    keeps_all: bool,
    /// A failing test drops its server while it panics, which is no fault of the server's.
    was_made_in_panic: bool,
}

impl Keyspace {
    /// Waits for a shard on behalf of work that cannot be called off. After another thread's
    /// panic the shard may never come, so this one unwinds too.
    pub(super) fn insist_on(&self, shard: usize) -> MutexGuard<'_, Shard> {
        loop {
            if let Some(guard) = self.shards[shard].try_lock_for(BUSY_CHECK_INTERVAL) {
                return guard;
            }
            if self.gates.closed().contains(Gate::PANICKED) {
                panic::resume_unwind(Box::new("another thread panicked"));
            }
        }
    }
}

impl<'k> Locks<'k> {
    pub fn new(keyspace: &'k Keyspace) -> Self {
        Self {
            keyspace,
            guards: keyspace.shards.iter().map(|_| None).collect(),
            held: Vec::new(),
            token: None,
            keeps_all: false,
            was_made_in_panic: thread::panicking(),
        }
    }

    #[inline]
    pub fn is_roaming(&self) -> bool {
        self.token.is_some()
    }

    #[inline]
    pub fn keeps_all(&self) -> bool {
        self.keeps_all
    }

    #[inline]
    pub fn holds_nothing(&self) -> bool {
        self.held.is_empty() && self.token.is_none()
    }

    #[inline]
    pub fn held(&self, shard: usize) -> Option<&Shard> {
        self.guards[shard].as_deref()
    }

    /// A shard that the unit holds, or that it locks now because it roams.
    #[inline(always)]
    pub fn shard(&mut self, shard: usize) -> &mut Shard {
        if self.guards[shard].is_none() {
            self.lock_on_the_way(shard);
        }
        self.guards[shard].as_mut().expect("the shard was just locked")
    }

    #[inline(never)]
    fn lock_on_the_way(&mut self, shard: usize) {
        debug_assert!(
            self.is_roaming(),
            "a command touched a key that its table row does not declare"
        );
        self.hold(shard, self.keyspace.insist_on(shard));
    }

    #[inline]
    fn hold(&mut self, shard: usize, guard: MutexGuard<'k, Shard>) {
        self.guards[shard] = Some(guard);
        self.held.push(shard);
    }

    #[inline]
    pub fn try_lock(&mut self, shard: usize) -> bool {
        self.guards[shard].is_some()
            || self.keyspace.shards[shard].try_lock().map(|guard| self.hold(shard, guard)).is_some()
    }

    #[inline(always)]
    pub fn lock_one(&mut self, shard: usize) -> Result<(), Busy> {
        if self.keeps_all { Ok(()) } else { self.lock_first(shard) }
    }

    #[inline(never)]
    fn lock_first(&mut self, shard: usize) -> Result<(), Busy> {
        debug_assert!(self.holds_nothing());
        let guard = self.wait_for(&self.keyspace.shards[shard])?;
        self.hold(shard, guard);
        Ok(())
    }

    /// Locks all of `shards`, or holds nothing and gives `false` if they stay contended.
    pub fn lock_several(
        &mut self,
        shards: impl Iterator<Item = usize> + Clone,
    ) -> Result<bool, Busy> {
        for _ in 0..ATTEMPTS {
            let Some(contended) = shards.clone().find(|&shard| !self.try_lock(shard)) else {
                return Ok(true);
            };
            self.release();
            self.lock_one(contended)?;
        }
        self.release();
        Ok(false)
    }

    /// Holds every shard until [`stop_keeping`](Self::stop_keeping), if none is taken.
    pub fn try_keep_all(&mut self) {
        self.keeps_all = (0..self.guards.len()).all(|shard| self.try_lock(shard));
        self.release();
    }

    #[inline]
    pub fn stop_keeping(&mut self) {
        if mem::take(&mut self.keeps_all) {
            self.release();
        }
    }

    /// Looks at a shard between units, unless another thread has it.
    #[inline(always)]
    pub fn glance<R>(&self, shard: usize, look: impl FnOnce(&Shard) -> Option<R>) -> Option<R> {
        let guard;
        look(match self.held(shard) {
            Some(kept) => kept,
            None => {
                guard = self.keyspace.shards[shard].try_lock()?;
                &guard
            }
        })
    }

    /// Takes the token, and returns the time at which this unit stands still.
    pub fn roam(&mut self) -> Result<u64, Busy> {
        self.stop_keeping();
        debug_assert!(self.holds_nothing());
        self.token = Some(self.wait_for(&self.keyspace.token)?);
        // Others read the time and then `roamer_time`. Whoever misses this store has therefore
        // read a time no later than the one that is confirmed here.
        loop {
            let now = self.keyspace.now.load(SeqCst);
            self.keyspace.roamer_time.store(now, SeqCst);
            if self.keyspace.now.load(SeqCst) == now {
                return Ok(now);
            }
        }
    }

    #[inline]
    fn wait_for<T>(&self, mutex: &'k Mutex<T>) -> Result<MutexGuard<'k, T>, Busy> {
        mutex.try_lock().map_or_else(|| self.wait_unless_busy(mutex), Ok)
    }

    #[cold]
    fn wait_unless_busy<T>(&self, mutex: &'k Mutex<T>) -> Result<MutexGuard<'k, T>, Busy> {
        while !self.keyspace.gates.closed().intersects(Gate::BUSY | Gate::PANICKED) {
            if let Some(guard) = mutex.try_lock_for(BUSY_CHECK_INTERVAL) {
                return Ok(guard);
            }
        }
        Err(Busy)
    }

    #[inline(always)]
    pub fn release(&mut self) {
        if !self.keeps_all {
            self.unlock_all();
        }
    }

    #[inline(never)]
    fn unlock_all(&mut self) {
        while let Some(shard) = self.held.pop() {
            self.guards[shard] = None;
        }
        if self.token.is_some() {
            self.keyspace.roamer_time.store(NEVER, SeqCst);
            self.token = None;
        }
    }
}

impl Drop for Locks<'_> {
    fn drop(&mut self) {
        if thread::panicking() && !self.was_made_in_panic {
            self.guards.iter_mut().map(Option::take).for_each(mem::forget);
            mem::forget(self.token.take());
            self.keyspace.note_panic();
        }
    }
}
