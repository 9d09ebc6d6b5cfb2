//! One instant of the keyspace, read while writes go on, without a fork.
//!
//! Starting a snapshot flips every shard's epoch bit. An entry whose bit differs from its shard's
//! is *owed* to the snapshot. A walker copies the owed entries in short slices and flips their
//! bits; a writer that meets one first copies it, alone, as a *pre-image*. New entries are born
//! with the new bit. So every entry of that instant is copied exactly once, as it then was.

use std::mem;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::records::{Body, Record, Records};
use super::shard::Data;
use super::{Gate, Item, Key, Unit};
use crate::collections::table::Position;
use crate::system::Courtesy;

/// How many entries the walker looks at under one lock.
const SLICE: usize = 256;
/// Writers wait while the pre-images take this share of the data's memory, or `MIN_BACKLOG`.
const BACKLOG_SHARE: usize = 50;
const MIN_BACKLOG: usize = 1 << 20;

/// A database's size at the snapshot's instant.
pub struct Census {
    pub db: usize,
    pub keys: usize,
    pub expiring: usize,
}

/// What writers hand to the walker.
#[derive(Default)]
pub struct Handover {
    pre_images: Mutex<Records>,
    /// Tables that were flushed while they still owed entries.
    flushed: Mutex<Vec<Data>>,
}

/// Where a walker is. Only one may exist at a time, and it must reach its end before the next
/// starts, or flipping the bit again would hide the entries that it left.
pub struct Walk {
    epoch: bool,
    /// The tables still to be walked, by shard and by their database's number at the start.
    tables: Vec<(usize, usize)>,
    flushed: Option<Data>,
    /// The place in the present table.
    position: u64,
    courtesy: Courtesy,
}

impl Unit<'_> {
    /// Runs `work` while roaming, as part of the current unit or else as one of its own.
    /// Gives `None` if the server stops while a script keeps it busy.
    pub fn while_roaming<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> Option<R> {
        let is_own_unit = self.begin_roaming()?;
        let result = work(self);
        if is_own_unit {
            self.finish();
        }
        Some(result)
    }

    /// Makes sure that the unit roams, and tells whether that began a unit.
    pub fn begin_roaming(&mut self) -> Option<bool> {
        if self.locks.is_roaming() {
            return Some(false);
        }
        self.keyspace.refresh_time();
        while self.roam().is_err() {
            if self.keyspace.gates.closed().contains(Gate::STOPPING) {
                return None;
            }
            thread::sleep(Duration::from_millis(1));
        }
        Some(true)
    }

    /// Takes every shard. The unit must be roaming.
    pub fn census(&mut self) -> Vec<Census> {
        let summaries = self.summarize().into_iter().filter(|(_, summary)| summary.keys > 0);
        summaries
            .map(|(db, summary)| Census { db, keys: summary.keys, expiring: summary.expiring })
            .collect()
    }

    /// Shows every key while nothing else runs, until `visit` gives `false`. The unit must be roaming.
    pub fn visit_all(&mut self, mut visit: impl FnMut(Record) -> bool) {
        self.lock_all();
        let dbs = (0..self.shard_count())
            .filter_map(|shard| self.locks.held(shard))
            .flat_map(|shard| shard.dbs());
        for (number, db) in dbs {
            for item in db.data.table.iter().map(Item) {
                let body = item.string().map_or_else(|_| Body::Value(item.value()), Body::String);
                if !visit(Record { label: self.label(number, item), key: item.key(), body }) {
                    return;
                }
            }
        }
    }

    /// Fixes the instant of a snapshot. The unit must be roaming.
    pub fn begin_walk(&mut self) -> Walk {
        self.lock_all();
        let mut walk = Walk {
            epoch: false,
            tables: Vec::new(),
            flushed: None,
            position: 0,
            courtesy: Courtesy::default(),
        };
        for index in (0..self.shard_count()).rev() {
            let shard = self.locks.shard(index);
            shard.epoch = !shard.epoch;
            walk.epoch = shard.epoch;
            let used: Vec<usize> = shard
                .dbs()
                .filter(|(_, db)| db.data.table.len() > 0)
                .map(|(number, _)| number)
                .collect();
            for number in used {
                shard.db_mut(number).data.owed_as = Some(number);
                walk.tables.push((index, number));
            }
        }
        walk
    }

    /// Fills an empty batch with some of the snapshot, and tells whether there may be more.
    /// The unit must hold nothing.
    pub fn continue_walk(&self, walk: &mut Walk, batch: &mut Records) -> bool {
        let keyspace = self.keyspace;
        self.take_pre_images(batch);
        if let Some(&(shard, number)) = walk.tables.last() {
            let mut shard = keyspace.insist_on(shard);
            // SWAPDB may have moved the table, and FLUSHALL may have handed it over.
            let moved_to =
                shard.dbs().find(|(_, db)| db.data.owed_as == Some(number)).map(|(now, _)| now);
            if !moved_to
                .is_some_and(|now| self.copy_slice(&mut shard.db_mut(now).data, walk, batch))
            {
                walk.tables.pop();
                walk.position = 0;
            }
        } else if let Some(mut data) =
            walk.flushed.take().or_else(|| keyspace.handover.flushed.lock().pop())
        {
            if self.copy_slice(&mut data, walk, batch) {
                walk.flushed = Some(data);
            }
        } else {
            return false;
        }
        walk.courtesy.offer_core();
        true
    }

    fn take_pre_images(&self, batch: &mut Records) {
        let mut pre_images = self.keyspace.handover.pre_images.lock();
        mem::swap(&mut *pre_images, batch);
        if self.keyspace.gates.closed().contains(Gate::BACKLOG) {
            self.keyspace.gates.set(Gate::BACKLOG, false);
            self.keyspace.clients.wake_workers();
        }
    }

    /// Copies the owed entries of one slice, and tells whether the table goes on.
    fn copy_slice(&self, data: &mut Data, walk: &mut Walk, batch: &mut Records) -> bool {
        let (db, mut found) = (data.owed_as.unwrap_or_default(), Vec::with_capacity(2 * SLICE));
        let mut next = data.table.scan(walk.position, SLICE, &mut found);
        let limit = batch.weight() + MIN_BACKLOG;
        for entry in found.into_iter().filter(|entry| entry.epoch() != walk.epoch) {
            if batch.weight() > limit {
                next = Some(walk.position);
                break;
            }
            entry.set_epoch(walk.epoch);
            batch.push_item(self.label(db, Item(entry)), Item(entry));
        }
        walk.position = next.unwrap_or(0);
        data.owed_as = next.and(data.owed_as);
        next.is_some()
    }

    /// Copies an entry that is about to change or go, if a snapshot is still owed it.
    #[cold]
    pub(super) fn keep_pre_image(&mut self, key: Key, position: Position, db: usize) {
        let (keyspace, epoch) = (self.keyspace, self.shard(key.hash).epoch);
        let item = self.item_at(key, position);
        if item.0.epoch() == epoch {
            return;
        }
        item.0.set_epoch(epoch);
        let mut pre_images = keyspace.handover.pre_images.lock();
        pre_images.push_item(self.label(db, item), item);
        if pre_images.weight() > MIN_BACKLOG.max(keyspace.used_bytes() / BACKLOG_SHARE) {
            keyspace.gates.set(Gate::BACKLOG, true);
        }
    }

    /// Takes out of `flushed` the tables that a snapshot still needs. The walker frees them.
    pub(super) fn hand_over_owed(&self, flushed: &mut Vec<Data>) {
        self.keyspace
            .handover
            .flushed
            .lock()
            .extend(flushed.extract_if(.., |data| data.owed_as.is_some()));
    }
}
