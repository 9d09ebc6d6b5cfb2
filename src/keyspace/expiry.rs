//! Deleting keys and hash fields whose time is up: on access, and in the background.
//!
//! There is no index of deadlines. Each shard and each table segment knows its earliest, so the
//! background pass reads one word a shard when nothing is due.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use larder_resp::Request;

use super::shard::{Data, Footprint};
use super::{Deadlines, Event, Gate, Item, Key, Unit};
use crate::clients::stats::Stat;
use crate::collections::table::Position;
use crate::types::Hash;

const SAMPLE_SIZE: usize = 30;

/// A sweep reads a whole segment, perhaps for one key. Letting a due key wait one millisecond for
/// each thousand keys with a deadline keeps that to a million reads a second.
const KEYS_PER_MILLI_OF_LAG: usize = 1000;
const MAX_LAG_MILLIS: u64 = 10_000;

/// The most fields of one hash that one background sweep removes.
const FIELDS_PER_SWEEP: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Access,
    Sweep,
}

impl Unit<'_> {
    #[inline]
    pub(super) fn note_shard_deadline(&self, shard: usize, deadline: u64) {
        let earliest = &self.keyspace.earliest[shard];
        if deadline < earliest.load(Relaxed) {
            earliest.store(deadline, Relaxed);
        }
    }

    /// Whether keys may be deleted unasked. During a pause the data must stay as it is.
    pub(super) fn may_delete_unasked(&self) -> bool {
        let paused = Gate::NO_WRITES_YET | Gate::LOADING | Gate::REPLICA;
        self.deadlines == Deadlines::Enforced && !self.keyspace.gates.closed().intersects(paused)
    }

    pub(super) fn is_due(&self, item: Item) -> bool {
        self.deadlines != Deadlines::Ignored
            && item.deadline().is_some_and(|deadline| deadline < self.now)
    }

    /// Deals with an entry in which something is due, and returns where it is if it lives on.
    #[cold]
    pub(super) fn expire_on_access(&mut self, key: Key, position: Position) -> Option<Position> {
        // A client's write to a replica must not meet a key that is hidden and still there.
        let overwrites = self.is_writing && self.keyspace.gates.closed().contains(Gate::REPLICA);
        if self.may_delete_unasked() || (overwrites && self.deadlines == Deadlines::Enforced) {
            self.expire(key, position, Cause::Access);
            return self.position_of(key);
        }
        Some(position).filter(|&position| !self.is_due(self.item_at(key, position)))
    }

    fn position_of(&mut self, key: Key) -> Option<Position> {
        let hash = self.keyspace.table_hash(key.hash);
        self.db(key.hash).data.table.find(hash, key.bytes).map(|(position, _)| position)
    }

    fn expire(&mut self, key: Key, position: Position, cause: Cause) {
        if !self.is_due(self.item_at(key, position)) {
            return self.expire_fields(key, position, cause);
        }
        self.delete_unasked(key, position, Event::EXPIRED);
        self.stats.add(Stat::ExpiredKeys, 1);
        self.stats.add(Stat::ExpiredKeysActively, (cause == Cause::Sweep).into());
    }

    pub(super) fn delete_unasked(&mut self, key: Key, position: Position, event: Event) {
        self.unlink(key, position);
        self.log_aside(&[b"DEL", key.bytes]);
        self.signal_loss(key);
        self.notify(key, event);
    }

    fn expire_fields(&mut self, key: Key, position: Position, cause: Cause) {
        let (now, limit) =
            (self.now, if cause == Cause::Sweep { FIELDS_PER_SWEEP } else { usize::MAX });
        let Ok(mut hash) = self.open::<Hash>(key, position) else { return };
        let fields = hash.edit().remove_expired(now, limit);
        if fields.is_empty() {
            return;
        }
        let event = Event::hash("hexpired");
        hash.notify(event);
        hash.notify_subkeys(event, fields.iter().map(Vec::as_slice));
        drop(hash);
        self.signal(key, 0);
        if self.is_logging() {
            let words: Vec<&[u8]> =
                [b"HDEL", key.bytes].into_iter().chain(fields.iter().map(Vec::as_slice)).collect();
            self.log_aside(&words);
        }
        self.stats.add(Stat::ExpiredFields, fields.len() as u64);
        if cause == Cause::Sweep {
            self.stats.add(Stat::ExpiredFieldsActively, fields.len() as u64);
        }
    }

    /// Deletes what is due in `shards`, until `stop`. Breaks if there may be more to do.
    /// Unless `is_thorough`, a few due keys among many may be left for a later pass.
    pub fn expire_due(
        &mut self,
        shards: impl Iterator<Item = usize>,
        is_thorough: bool,
        stop: Option<Instant>,
    ) -> ControlFlow<()> {
        let now = self.keyspace.refresh_time();
        let keyspace = self.keyspace;
        shards.filter(|&shard| keyspace.earliest[shard].load(Relaxed) < now).try_for_each(|shard| {
            // The lock is let go after each segment, so that no client waits for more than one.
            while self.sweep_next_segment(shard, is_thorough).is_some() {
                if stop.is_some_and(|stop| Instant::now() >= stop) {
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        })
    }

    pub fn shard_count(&self) -> usize {
        self.keyspace.shards.len()
    }

    /// Sweeps the segment of `shard` that most needs it, if any does, and tells how many entries
    /// were due. This is a unit of its own.
    pub(super) fn sweep_next_segment(&mut self, shard: usize, is_thorough: bool) -> Option<usize> {
        self.lock_for_upkeep(shard).ok()?;
        let chosen =
            self.may_delete_unasked().then(|| self.choose_segment(shard, is_thorough)).flatten();
        let due = chosen.map(|(db, segment)| self.in_db(db, |unit| unit.sweep(shard, segment)));
        self.finish();
        due
    }

    fn choose_segment(&mut self, shard: usize, is_thorough: bool) -> Option<(usize, usize)> {
        let (now, seed, shard_count) = (self.now, self.random.u64(..), self.shard_count());
        let mut shard_earliest = self.end_lapsed_leases(shard);
        for (number, db) in self.locks.shard(shard).dbs() {
            let Data { table, totals, .. } = &db.data;
            let Some((segment, earliest)) =
                table.earliest_deadlines().enumerate().min_by_key(|&(_, earliest)| earliest)
            else {
                continue;
            };
            let timed_keys = (totals.expiring + totals.with_expiring_fields) * shard_count;
            let lag = MAX_LAG_MILLIS.min((timed_keys / KEYS_PER_MILLI_OF_LAG) as u64);
            if earliest < now
                && (is_thorough
                    || earliest + lag < now
                    || a_tenth_is_due(&db.data, segment, now, seed))
            {
                return Some((number, segment));
            }
            shard_earliest = shard_earliest.min(earliest);
        }
        self.keyspace.earliest[shard].store(shard_earliest, Relaxed);
        None
    }

    fn sweep(&mut self, shard: usize, segment: usize) -> usize {
        let now = self.now;
        let mut due = Request::default();
        self.locks.shard(shard).db_mut(self.selected).data.table.sweep(segment, |entry| {
            let deadline = Footprint::of(Item(entry)).next_deadline();
            if deadline.is_none_or(|deadline| deadline >= now) {
                return deadline;
            }
            // A hash that outlives its due fields notes its next deadline when it is stored.
            due.push(entry.key());
            None
        });
        for key in due.words().map(|key| self.keyspace.key(key)) {
            if let Some(position) = self.position_of(key) {
                self.expire(key, position, Cause::Sweep);
                self.commit();
            }
        }
        due.spans().len()
    }
}

fn a_tenth_is_due(data: &Data, segment: usize, now: u64, seed: u64) -> bool {
    let (mut seen, mut due) = (0, 0);
    let _ = data.table.sample_from(segment, seed, SAMPLE_SIZE, true, |_, entry| {
        seen += 1;
        due += usize::from(
            Footprint::of(Item(entry)).next_deadline().is_some_and(|deadline| deadline < now),
        );
        if seen < SAMPLE_SIZE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    due * 10 >= seen
}
