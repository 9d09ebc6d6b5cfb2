//! Clients that are blocked on keys.
//!
//! A waiter is added, served and withdrawn only by a unit that holds the shards of all its keys,
//! so a timeout and a writer cannot both claim it. One whose command needs more than one shard is
//! *wide*, and makes any unit on its keys roam.

use std::collections::VecDeque;
use std::sync::Arc;

use larder_resp::{Protocol, Request};

use super::{Key, Lookup, Unit};
use crate::clients::{ClientHandle, ClientId};
use crate::types::Type;

pub struct Waiter {
    pub client: Arc<ClientHandle>,
    pub db: usize,
    pub protocol: Protocol,
    /// The command to run again when a key is ready.
    pub request: Request,
    pub command: usize,
    /// The keys waited for, each once.
    pub keys: Request,
    pub wanted: Type,
    /// Whether the command also runs again when a key goes or changes type.
    pub wakes_on_removal: bool,
    pub is_wide: bool,
}

impl Waiter {
    /// Nothing but `CACHE.GET` waits for a string.
    pub fn awaits_lease(&self) -> bool {
        self.wanted == Type::String
    }
}

/// The waiters on one key, oldest first, each with its ticket.
#[derive(Default)]
pub struct Queue {
    waiters: VecDeque<(u64, Arc<Waiter>)>,
    last_ticket: u64,
    wide: usize,
    waking_on_removal: usize,
    /// Whether the key is in some unit's list of ready keys.
    is_ready: bool,
    /// No waiter wants a lease of fewer milliseconds.
    shortest_lease: u64,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn wakes_on_removal(&self) -> bool {
        self.waking_on_removal > 0
    }

    pub fn has_wide(&self) -> bool {
        self.wide > 0
    }

    pub fn first_awaiting_lease(&self) -> Option<ClientId> {
        let (_, waiter) = self.waiters.iter().find(|(_, waiter)| waiter.awaits_lease())?;
        Some(waiter.client.id)
    }
}

impl Unit<'_> {
    /// Notes that a client is about to wait for a lease of `millis`, and gives the shortest that
    /// any of the key's waiters may get.
    pub fn note_wanted_lease(&mut self, key: Key, millis: u64) -> u64 {
        let queue = &mut self.db(key.hash).observe(key.bytes).waiters;
        let is_first = queue.first_awaiting_lease().is_none();
        queue.shortest_lease = if is_first { millis } else { queue.shortest_lease.min(millis) };
        queue.shortest_lease
    }

    pub fn add_waiter(&mut self, waiter: &Arc<Waiter>) {
        for key in waiter.keys.words().map(|key| self.keyspace.key(key)) {
            let shard = self.shard(key.hash);
            shard.wide_waiters += u32::from(waiter.is_wide);
            let queue = &mut shard.db_mut(waiter.db).observe(key.bytes).waiters;
            queue.last_ticket += 1;
            queue.waiters.push_back((queue.last_ticket, waiter.clone()));
            queue.wide += usize::from(waiter.is_wide);
            queue.waking_on_removal += usize::from(waiter.wakes_on_removal);
        }
    }

    /// Takes a waiter off its keys, and tells whether it was still waiting.
    pub fn remove_waiter(&mut self, waiter: &Arc<Waiter>) -> bool {
        let mut was_waiting = false;
        for key in waiter.keys.words().map(|key| self.keyspace.key(key)) {
            let shard = self.shard(key.hash);
            shard.db_mut(waiter.db).unobserve(key.bytes, |observers| {
                let queue = &mut observers.waiters;
                if let Some(index) =
                    queue.waiters.iter().position(|(_, other)| Arc::ptr_eq(other, waiter))
                {
                    queue.waiters.remove(index);
                    queue.wide -= usize::from(waiter.is_wide);
                    queue.waking_on_removal -= usize::from(waiter.wakes_on_removal);
                    was_waiting = true;
                }
            });
            shard.wide_waiters -= u32::from(was_waiting && waiter.is_wide);
        }
        was_waiting
    }

    pub(super) fn wake_waiters(&mut self, key: Key) {
        if let Some(observers) = self.db(key.hash).observers_mut(key.bytes)
            && !observers.waiters.is_empty()
            && !std::mem::replace(&mut observers.waiters.is_ready, true)
        {
            self.ready.push_back((self.selected, key.bytes.into()));
        }
    }

    #[inline]
    pub fn has_ready_keys(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The next key, with its database, that changed while clients were blocked on it.
    pub fn next_ready_key(&mut self) -> Option<(usize, Box<[u8]>)> {
        let (db, key) = self.ready.pop_front()?;
        let hash = self.key(&key).hash;
        if let Some(observers) = self.shard(hash).db_mut(db).observers_mut(&key) {
            observers.waiters.is_ready = false;
        }
        Some((db, key))
    }

    /// The oldest waiter on `key` after ticket `after` whose command is worth running again.
    pub fn next_waiter(&mut self, key: Key, after: u64) -> Option<(u64, Arc<Waiter>)> {
        let held = self.lookup(key, Lookup::Silent).map(|item| item.type_of());
        let queue = &self.db(key.hash).observers(key.bytes)?.waiters;
        if held.is_none() && !queue.wakes_on_removal() {
            return None;
        }
        let mut later =
            queue.waiters.range(queue.waiters.partition_point(|&(ticket, _)| ticket <= after)..);
        later.find(|(_, waiter)| waiter.wakes_on_removal || held == Some(waiter.wanted)).cloned()
    }
}
