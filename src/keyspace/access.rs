//! The 32-bit stamp in which an entry records its use, for the eviction policy in force.
//!
//! Under an LFU policy it is a minute (24 bits) and a logarithmic counter (8 bits). `adaptive` has
//! its own. Under any other it is a time, in ticks far finer than a second so that a busy cache can
//! still order its keys.

use super::{Key, Lookup, Unit};
use crate::collections::entry::EntryRef;
use crate::config::EvictionPolicy::*;
use crate::types::Value;

/// The stamp wraps after 397 days.
const TICK_MILLIS: u64 = 8;

/// A new key's counter, which gives it time to prove itself.
const FIRST_FREQUENCY: u8 = 5;

impl Unit<'_> {
    pub fn counts_frequency(&self) -> bool {
        matches!(self.config.maxmemory_policy, AllkeysLfu | VolatileLfu | AllkeysAdaptive)
    }

    #[inline]
    fn tick(&self) -> u32 {
        (self.now / TICK_MILLIS) as u32
    }

    fn frequency_stamp(&self, frequency: u8) -> u32 {
        ((self.now / 60_000) as u32) << 8 | u32::from(frequency)
    }

    #[inline]
    pub(super) fn first_stamp(&mut self, key: Key) -> u32 {
        match self.config.maxmemory_policy {
            AllkeysLfu | VolatileLfu => self.frequency_stamp(FIRST_FREQUENCY),
            AllkeysAdaptive => self.first_weight_stamp(key),
            _ => self.tick(),
        }
    }

    #[inline]
    pub(super) fn note_use(&self, entry: EntryRef<Value>, lookup: Lookup) {
        let stamp = match self.config.maxmemory_policy {
            AllkeysLfu | VolatileLfu => return self.count_use(entry),
            AllkeysLrm | VolatileLrm if lookup == Lookup::Read => return,
            AllkeysAdaptive => self.weight_stamp_after_use(entry.access()),
            _ => self.tick(),
        };
        // Storing the same stamp would still take the cache line from other cores.
        if entry.access() != stamp {
            entry.set_access(stamp);
        }
    }

    fn count_use(&self, entry: EntryRef<Value>) {
        let frequency = self.frequency(entry.access());
        let odds = u64::from(frequency.saturating_sub(FIRST_FREQUENCY))
            * self.config.lfu_log_factor as u64
            + 1;
        entry.set_access(
            self.frequency_stamp(frequency.saturating_add(u8::from(fastrand::u64(..odds) == 0))),
        );
    }

    /// The key's counter, less one for each `lfu-decay-time` that it has gone unused, or its
    /// weight.
    pub fn frequency(&self, stamp: u32) -> u8 {
        if self.config.maxmemory_policy == AllkeysAdaptive {
            return self.weight(stamp).round() as u8;
        }
        let minutes = (self.frequency_stamp(0).wrapping_sub(stamp & !0xff) >> 8) as usize;
        let decay = minutes.checked_div(self.config.lfu_decay_time).unwrap_or(0);
        (stamp as u8).saturating_sub(decay.min(0xff) as u8)
    }

    pub fn idle_millis(&self, stamp: u32) -> u64 {
        // A unit that stands at an earlier time can meet a stamp from slightly in its future.
        const FUTURE_TICKS: u32 = (24 * 3_600_000 / TICK_MILLIS) as u32;
        let ticks = self.tick().wrapping_sub(stamp);
        if ticks > u32::MAX - FUTURE_TICKS { 0 } else { u64::from(ticks) * TICK_MILLIS }
    }

    /// Restores whichever of a key's idle time and counter the policy uses.
    pub fn restore_use(&mut self, key: Key, idle_seconds: Option<u64>, frequency: Option<u8>) {
        const MAX_IDLE_SECONDS: u64 = 365 * 24 * 3600;
        let stamp = if self.config.maxmemory_policy == AllkeysAdaptive {
            None
        } else if self.counts_frequency() {
            frequency.map(|frequency| self.frequency_stamp(frequency))
        } else {
            idle_seconds.map(|seconds| {
                self.tick()
                    .wrapping_sub((seconds.min(MAX_IDLE_SECONDS) * 1000 / TICK_MILLIS) as u32)
            })
        };
        if let Some(stamp) = stamp
            && let Some(item) = self.lookup(key, Lookup::Silent)
        {
            item.0.set_access(stamp);
        }
    }
}
