//! Keeping the data under `maxmemory`. It runs between units, one shard at a time.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Busy, Event, Item, Unit};
use crate::clients::stats::Stat;
use crate::collections::table::Position;
use crate::config::EvictionPolicy::{self, *};

/// The best candidates from earlier samples are kept, which brings sampling close to exact order.
const POOL_SIZE: usize = 16;

/// The samples for so many evictions are taken together, so that their cache misses overlap.
const EVICTIONS_PER_REFILL: usize = 4;

/// An unproven key stays until it is sampled, so such keys take up about one part in this many.
const LEAST_ADAPTIVE_SAMPLES: usize = 8;

/// How long one call works beyond making room for its own request.
const SLICE: Duration = Duration::from_micros(500);

/// Sweeps that find few keys due are costly, so only this many are made in each `SWEEP_PERIOD`.
const POOR_SWEEPS: usize = 500;
const SWEEP_PERIOD_MILLIS: u64 = 100;
const POOR_YIELD: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    Enough,
    /// Still over the limit, but eviction is gaining and goes on in the background.
    Gaining,
    /// Over the limit with nothing to evict.
    Exhausted,
}

#[derive(Clone, Copy)]
struct Candidate {
    /// Higher goes first.
    score: u64,
    shard: usize,
    db: usize,
    position: Position,
    /// Tells whether the entry at `position` is still the one that was scored, and still unused.
    identity: (u32, Option<u64>),
}

#[derive(Default)]
pub(super) struct Evictor {
    /// In rising order of score.
    pool: Vec<Candidate>,
    /// Evictions that the last refill has sampled for, and that are still to come.
    sampled_ahead: usize,
    policy: Option<EvictionPolicy>,
    key: Vec<u8>,
    nothing_due_at: u64,
    sweep_period: u64,
    poor_sweeps: usize,
    /// The part of a tick by which this thread has yet to move the turnover clock.
    pub unreported_ticks: f64,
}

fn spares_lasting_keys(policy: EvictionPolicy) -> bool {
    matches!(policy, VolatileLru | VolatileLfu | VolatileLrm | VolatileRandom | VolatileTtl)
}

fn identity(item: Item) -> (u32, Option<u64>) {
    (item.0.access(), item.deadline())
}

impl Unit<'_> {
    #[inline]
    fn used_bytes(&self) -> isize {
        self.keyspace.used_bytes.load(Relaxed) + self.unreported_bytes
    }

    #[inline]
    pub fn is_over_limit(&self) -> bool {
        self.config.maxmemory != 0 && self.used_bytes().max(0) as usize > self.config.maxmemory
    }

    /// Frees memory until the data is under the limit, or until a slice of time has passed and
    /// twice `request_bytes` are freed. The caller must hold no lock.
    pub fn make_room(&mut self, request_bytes: usize) -> Result<Room, Busy> {
        if self.evictor.policy.replace(self.config.maxmemory_policy)
            != Some(self.config.maxmemory_policy)
        {
            self.evictor.pool.clear();
        }
        let (goal, mut started) = (self.used_bytes() - 2 * request_bytes as isize, None);
        for round in 1usize.. {
            if !self.is_over_limit() {
                break;
            }
            if !self.may_delete_unasked() || !(self.free_expired() || self.evict_one()?) {
                return Ok(Room::Exhausted);
            }
            if round % 16 == 0
                && started.get_or_insert_with(Instant::now).elapsed() > SLICE
                && self.used_bytes() < goal
            {
                return Ok(Room::Gaining);
            }
        }
        Ok(Room::Enough)
    }

    /// Expired keys go before live ones.
    fn free_expired(&mut self) -> bool {
        let now = self.keyspace.now.load(Relaxed);
        let evictor = &mut self.evictor;
        if std::mem::replace(&mut evictor.sweep_period, now / SWEEP_PERIOD_MILLIS)
            != evictor.sweep_period
        {
            evictor.poor_sweeps = 0;
        }
        if evictor.nothing_due_at == now || evictor.poor_sweeps >= POOR_SWEEPS {
            return false;
        }
        for shard in 0..self.shard_count() {
            if self.keyspace.earliest[shard].load(Relaxed) < now
                && let Some(due) = self.sweep_next_segment(shard, true)
            {
                self.evictor.poor_sweeps += usize::from(due < POOR_YIELD);
                return true;
            }
        }
        self.evictor.nothing_due_at = now;
        false
    }

    fn evict_one(&mut self) -> Result<bool, Busy> {
        if self.config.maxmemory_policy == NoEviction {
            return Ok(false);
        }
        loop {
            match self.evictor.sampled_ahead.checked_sub(1) {
                Some(left) if !self.evictor.pool.is_empty() => self.evictor.sampled_ahead = left,
                _ => self.refill_pool()?,
            }
            if self.evictor.pool.is_empty() {
                return Ok(false);
            }
            while let Some(candidate) = self.evictor.pool.pop() {
                self.lock_for_upkeep(candidate.shard)?;
                let evicted = self.may_delete_unasked()
                    && self.in_db(candidate.db, |unit| unit.evict(candidate));
                self.finish();
                if evicted || !self.may_delete_unasked() {
                    return Ok(evicted);
                }
            }
        }
    }

    fn evict(&mut self, candidate: Candidate) -> bool {
        let table = &self.locks.shard(candidate.shard).db_mut(candidate.db).data.table;
        let Some(item) = table
            .entry_if_any(candidate.position)
            .map(Item)
            .filter(|&item| identity(item) == candidate.identity)
        else {
            return false;
        };
        let mut key = std::mem::take(&mut self.evictor.key);
        item.key().clone_into(&mut key);
        let is_due = self.is_due(self.item_at(self.key(&key), candidate.position));
        self.delete_unasked(
            self.key(&key),
            candidate.position,
            if is_due { Event::EXPIRED } else { Event::EVICTED },
        );
        self.stats.add(if is_due { Stat::ExpiredKeys } else { Stat::EvictedKeys }, 1);
        if !is_due && self.config.maxmemory_policy == AllkeysAdaptive {
            self.note_eviction(self.key(&key));
        }
        key.shrink_to(256);
        self.evictor.key = key;
        true
    }

    /// Samples `maxmemory-samples` keys for each of the next evictions, from a random shard and if
    /// need be from those after it.
    fn refill_pool(&mut self) -> Result<(), Busy> {
        let for_each = match self.config.maxmemory_policy {
            AllkeysRandom | VolatileRandom => 1,
            AllkeysAdaptive => self.config.maxmemory_samples.max(LEAST_ADAPTIVE_SAMPLES),
            _ => self.config.maxmemory_samples,
        };
        let wanted = for_each * EVICTIONS_PER_REFILL;
        let (first, mut sampled) = (self.keyspace.random_shard(&mut self.random), 0);
        let mut pool = std::mem::take(&mut self.evictor.pool);
        for shard in (first..self.shard_count()).chain(0..first) {
            self.lock_for_upkeep(shard)?;
            let seed = self.random.u64(..);
            sampled += self.sample(shard, seed, wanted, &mut pool);
            self.finish();
            if sampled >= wanted {
                break;
            }
        }
        self.evictor.pool = pool;
        // Among so few keys, the next one that is written may well be the best to evict.
        self.evictor.sampled_ahead = if sampled < wanted { 0 } else { EVICTIONS_PER_REFILL - 1 };
        Ok(())
    }

    fn sample(&self, shard: usize, seed: u64, wanted: usize, pool: &mut Vec<Candidate>) -> usize {
        let timed_only = spares_lasting_keys(self.config.maxmemory_policy);
        let mut sampled = 0;
        for (db, contents) in self.locks.held(shard).into_iter().flat_map(|shard| shard.dbs()) {
            if timed_only && contents.data.totals.expiring == 0 {
                continue;
            }
            let enough = sampled + wanted;
            let _ = contents.data.table.sample(seed, wanted, timed_only, |position, entry| {
                if !timed_only || entry.deadline().is_some() {
                    let item = Item(entry);
                    offer(
                        pool,
                        Candidate {
                            score: self.score(item),
                            shard,
                            db,
                            position,
                            identity: identity(item),
                        },
                    );
                    sampled += 1;
                }
                if sampled < enough { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
        }
        sampled
    }

    /// Scores do not drift with time, so that old candidates compare fairly with new ones.
    fn score(&self, item: Item) -> u64 {
        match self.config.maxmemory_policy {
            _ if self.is_due(item) => u64::MAX,
            AllkeysLfu | VolatileLfu => u64::from(u8::MAX - self.frequency(item.use_stamp())),
            AllkeysAdaptive => self.lightness(item.use_stamp()),
            VolatileTtl => u64::MAX - 1 - item.deadline().unwrap_or(0),
            AllkeysRandom | VolatileRandom => fastrand::u64(..u64::MAX),
            _ => u64::MAX / 2 - self.now + self.idle_millis(item.use_stamp()),
        }
    }
}

fn offer(pool: &mut Vec<Candidate>, candidate: Candidate) {
    let is_full = pool.len() == POOL_SIZE;
    let place = |candidate: &Candidate| (candidate.shard, candidate.db, candidate.position);
    if (is_full && candidate.score <= pool[0].score)
        || pool.iter().any(|other| place(other) == place(&candidate))
    {
        return;
    }
    if is_full {
        pool.remove(0);
    }
    pool.insert(pool.partition_point(|other| other.score < candidate.score), candidate);
}
