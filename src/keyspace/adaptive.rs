//! `allkeys-adaptive`: the key with the lowest *weight* goes.
//!
//! Each use adds one to a key's weight, up to a low cap, and weights halve as the cache turns over.
//! So keys used once, as by a scan, make room for each other, and a former favourite soon fades.
//! Time is counted in evictions, which leaves nothing to tune to the size of the cache or the rate
//! of requests. As in S3-FIFO, a key that returns soon after its eviction starts with credit.
//!
//! An entry's stamp is the time at which its weight is one, and so needs no upkeep.

use std::sync::atomic::Ordering::Relaxed;

use super::{Key, Unit};

/// In ticks of the clock.
const HALF_LIFE: i32 = 4096;
const TURNOVERS_PER_HALF_LIFE: f64 = 6.0;

/// How far ahead of the clock the stamp is at the highest weight, 3, and at a returning key's,
/// 1.75.
const HIGHEST_LEAD: i32 = HALF_LIFE * 1585 / 1000;
const RETURNING_LEAD: i32 = HALF_LIFE * 807 / 1000;

const GHOSTS_PER_KEY: usize = 2;

/// One-byte fingerprints of a shard's evicted keys, each kept until another takes its place.
#[derive(Default)]
pub struct Ghosts(Box<[u8]>);

impl Ghosts {
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// A key's place and fingerprint, from bits of its hash that do not choose the shard.
    fn locate(&mut self, hash: u64) -> Option<(&mut u8, u8)> {
        let index = (u64::from(hash as u32) * self.0.len() as u64) >> 32;
        Some((self.0.get_mut(index as usize)?, ((hash >> 32) as u8).max(1)))
    }

    /// `keys` is how many the shard holds.
    fn remember(&mut self, hash: u64, keys: usize) {
        let wanted = keys * GHOSTS_PER_KEY;
        if !(wanted / 2..=wanted * 2).contains(&self.0.len()) {
            self.0 = vec![0; wanted].into();
        }
        if let Some((place, fingerprint)) = self.locate(hash) {
            *place = fingerprint;
        }
    }

    fn take(&mut self, hash: u64) -> bool {
        let found = self.locate(hash).filter(|(place, fingerprint)| **place == *fingerprint);
        found.map(|(place, _)| *place = 0).is_some()
    }
}

/// How far a stamp is ahead of the clock. One that no use could have made is another policy's.
fn lead(stamp: u32, clock: u64) -> i32 {
    let lead = stamp.wrapping_sub(clock as u32) as i32;
    if lead > HIGHEST_LEAD + HALF_LIFE { i32::MIN } else { lead }
}

fn weight(lead: i32) -> f32 {
    (lead as f32 / HALF_LIFE as f32).exp2()
}

fn after_use(stamp: u32, clock: u64) -> u32 {
    let lead = match lead(stamp, clock) {
        HALF_LIFE.. => HIGHEST_LEAD,
        lead => ((weight(lead) + 1.0).log2() * HALF_LIFE as f32) as i32,
    };
    (clock as u32).wrapping_add_signed(lead)
}

impl Unit<'_> {
    fn turnover_clock(&self) -> u64 {
        self.keyspace.turnover_clock.load(Relaxed)
    }

    #[inline(never)]
    pub(super) fn first_weight_stamp(&mut self, key: Key) -> u32 {
        let is_returning = self.shard(key.hash).ghosts.take(key.hash);
        let lead = if is_returning { RETURNING_LEAD } else { 0 };
        (self.turnover_clock() as u32).wrapping_add_signed(lead)
    }

    #[inline(never)]
    pub(super) fn weight_stamp_after_use(&self, stamp: u32) -> u32 {
        after_use(stamp, self.turnover_clock())
    }

    pub(super) fn weight(&self, stamp: u32) -> f32 {
        weight(lead(stamp, self.turnover_clock()))
    }

    /// Higher for a lower weight, and the same at any time.
    pub(super) fn lightness(&self, stamp: u32) -> u64 {
        let clock = self.turnover_clock();
        (u64::MAX / 2 - clock).wrapping_add_signed(-i64::from(lead(stamp, clock)))
    }

    /// Remembers a key that has been evicted, and moves the clock on by its share of the cache.
    pub(super) fn note_eviction(&mut self, key: Key) {
        let shard = self.shard(key.hash);
        let keys: usize = shard.dbs().map(|(_, db)| db.data.table.len()).sum();
        let before = shard.ghosts.bytes() as isize;
        shard.ghosts.remember(key.hash, keys);
        self.unreported_bytes += shard.ghosts.bytes() as isize - before;

        let all_keys = ((keys + 1) * self.shard_count()) as f64;
        let ticks = &mut self.evictor.unreported_ticks;
        *ticks += f64::from(HALF_LIFE) / TURNOVERS_PER_HALF_LIFE / all_keys;
        if *ticks >= 1.0 {
            self.keyspace.turnover_clock.fetch_add(*ticks as u64, Relaxed);
            *ticks = ticks.fract();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_grow_to_the_cap_and_halve_even_as_the_stamp_wraps() {
        let clock = u64::from(u32::MAX) - 10;
        let tenths = |stamp, clock| (weight(lead(stamp, clock)) * 10.0).round() as u32;
        let stamps: Vec<u32> =
            std::iter::successors(Some(clock as u32), |&stamp| Some(after_use(stamp, clock)))
                .take(4)
                .collect();
        let weights: Vec<u32> = stamps.iter().map(|&stamp| tenths(stamp, clock)).collect();
        assert_eq!(weights, [10, 20, 30, 30]);
        assert_eq!(tenths(stamps[3], clock + HALF_LIFE as u64), 15);
        assert_eq!(tenths(1 << 30, clock), 0);
    }

    #[test]
    fn a_ghost_gives_credit_once() {
        let mut ghosts = Ghosts::default();
        assert!(!ghosts.take(7 << 32));
        ghosts.remember(7 << 32, 100);
        assert_eq!([8, 7, 7].map(|print| ghosts.take(print << 32)), [false, true, false]);
    }
}
