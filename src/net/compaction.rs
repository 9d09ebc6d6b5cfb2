//! Keeps resident memory close to the live data, when the server has the process to itself.
//!
//! The allocator can give back only pages that are wholly free, and deleting keys leaves most
//! pages partly used. Copying every entry fills some pages and so empties the rest.

use std::time::{Duration, Instant};

use crate::commands::Context;
use crate::keyspace::CompactionCursor;
use crate::system;

/// Waste below this share of the data, plus a fixed allowance, is left alone.
const TOLERATED_SHARE: usize = 10;
const TOLERATED_BYTES: usize = 16 << 20;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Below this much data, huge pages would cost more in rounding than they gain in speed.
const HUGE_PAGES_FROM_BYTES: usize = 32 << 20;

/// One worker's part: the shards that it expires keys in.
pub(super) struct Compaction {
    cursor: Option<CompactionCursor>,
    next_check: Instant,
    /// Checks in a row that have found too much waste.
    wasteful_checks: u32,
    /// Waste that the last pass could not remove, such as client buffers and large collections.
    stubborn_bytes: usize,
    has_just_finished: bool,
    last_used_bytes: usize,
    /// Rounds for which freed memory may still be waiting to be given back.
    releasing_rounds: u32,
}

impl Compaction {
    pub fn new() -> Self {
        Self {
            cursor: None,
            next_check: Instant::now() + CHECK_INTERVAL,
            wasteful_checks: 0,
            stubborn_bytes: 0,
            has_just_finished: false,
            last_used_bytes: 0,
            releasing_rounds: 0,
        }
    }

    /// Gives back free pages, and decides whether a pass is due.
    pub fn run_round(&mut self, cx: &Context, worker: usize, now: Instant) {
        let used = cx.server.keyspace.used_bytes();
        cx.server.small_pages.lock().take_if(|_| used > HUGE_PAGES_FROM_BYTES);
        let is_freeing = cx
            .server
            .keyspace
            .reclaimer
            .counts()
            .pending
            .load(std::sync::atomic::Ordering::Relaxed)
            > 0;
        if std::mem::replace(&mut self.last_used_bytes, used) != used
            || is_freeing
            || self.cursor.is_some()
        {
            self.releasing_rounds = cx.config.hz as u32;
        }
        if self.releasing_rounds > 0 {
            self.releasing_rounds -= 1;
            system::release_free_memory(self.releasing_rounds == 0);
        }
        if self.cursor.is_some() || is_freeing {
            self.next_check = now + CHECK_INTERVAL;
        } else if now >= self.next_check {
            self.next_check = now + CHECK_INTERVAL;
            let waste = system::resident_bytes().saturating_sub(used);
            self.stubborn_bytes = if std::mem::take(&mut self.has_just_finished) {
                waste
            } else {
                waste.min(self.stubborn_bytes)
            };
            let tolerated = (used / TOLERATED_SHARE + TOLERATED_BYTES)
                .max(self.stubborn_bytes + self.stubborn_bytes / 4);
            self.wasteful_checks = if waste > tolerated { self.wasteful_checks + 1 } else { 0 };
            if self.wasteful_checks >= 2 {
                self.cursor = Some(CompactionCursor::at_shard(worker));
            }
        }
    }

    /// Goes on with a pass until `stop`, and tells whether there is more to do.
    pub fn run_slice(&mut self, cx: &mut Context, stop: Instant) -> bool {
        while let Some(cursor) = self.cursor
            && Instant::now() < stop
        {
            let Ok(next) = cx.db.compact(cursor, cx.server.clients.doorbells.len()) else {
                return false;
            };
            (self.cursor, self.has_just_finished) = (next, next.is_none());
        }
        self.cursor.is_some()
    }
}
