//! Keeps resident memory close to the live data, when the server has the process to itself.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::clients::stats::Stat;
use crate::commands::Context;
use crate::keyspace::Compaction;
use crate::system;

/// Waste below this share of the data, plus a fixed allowance, is left alone.
const TOLERATED_SHARE: usize = 16;
const TOLERATED_BYTES: usize = 8 << 20;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// After a pass that seemed in vain, the next waits for so many times its length.
const RESTS_PER_PASS: u32 = 20;
const SHORTEST_REST: Duration = Duration::from_secs(10);

/// Below this much data, huge pages gain nothing.
const HUGE_PAGES_FROM_BYTES: usize = 16 << 20;

/// Growth between two checks up to which the data counts as settled.
const SETTLED_GROWTH_BYTES: usize = 4 << 20;

/// Every worker gives back its own free pages. The first also compacts, and gathers huge pages.
pub(super) struct Residency {
    is_first_worker: bool,
    last_used_bytes: usize,
    /// Rounds for which freed memory may still be waiting to be given back.
    releasing_rounds: usize,
    next_check: Instant,
    was_wasteful: bool,
    compaction: Option<Compaction>,
    /// The waste when the last pass began, until it is known what that gained.
    waste_before_pass: Option<usize>,
    /// Waste that passes cannot remove, such as client buffers and large collections' spare room.
    stubborn_bytes: usize,
    /// When the last pass began, and the counts of changes and of used bytes then.
    pass_started: (Instant, (u64, usize)),
    /// Writes can hide what a pass gained, so after any the waste gets another try from then on.
    retry_at: Instant,
    huge_page_pass: Option<JoinHandle<()>>,
    resident_at_huge_pass: usize,
    resident_at_check: usize,
}

impl Residency {
    pub fn new(is_first_worker: bool) -> Self {
        Self {
            is_first_worker,
            last_used_bytes: 0,
            releasing_rounds: 0,
            next_check: Instant::now() + CHECK_INTERVAL,
            was_wasteful: false,
            compaction: None,
            waste_before_pass: None,
            stubborn_bytes: 0,
            pass_started: (Instant::now(), (0, 0)),
            retry_at: Instant::now(),
            huge_page_pass: None,
            resident_at_huge_pass: 0,
            resident_at_check: 0,
        }
    }

    /// Gives back free pages, and decides whether a pass is due.
    pub fn run_round(&mut self, cx: &Context, now: Instant) {
        let used = cx.server.keyspace.used_bytes();
        let is_freeing = cx.server.keyspace.reclaimer.counts().pending.load(Relaxed) > 0;
        if mem::replace(&mut self.last_used_bytes, used) != used || is_freeing {
            self.releasing_rounds = cx.config.hz.div_ceil(2);
        }
        if !is_freeing && (self.releasing_rounds > 0 || now >= self.next_check) {
            system::release_free_memory(self.releasing_rounds == 1);
            self.releasing_rounds = self.releasing_rounds.saturating_sub(1);
        }
        if now >= self.next_check {
            self.next_check = now + CHECK_INTERVAL;
            if self.is_first_worker && self.compaction.is_none() && !is_freeing {
                cx.server.small_pages.lock().take_if(|_| used > HUGE_PAGES_FROM_BYTES);
                self.plan(cx.server.stats.total(Stat::Changes), used, now);
            }
        }
    }

    fn plan(&mut self, changes: u64, used: usize, now: Instant) {
        let resident = system::resident_bytes();
        let waste = resident.saturating_sub(used);
        let was_in_vain =
            self.waste_before_pass.take().is_some_and(|before| waste > before - before / 32);
        self.stubborn_bytes = if was_in_vain { waste } else { waste.min(self.stubborn_bytes) };
        if now >= self.retry_at && self.pass_started.1 != (changes, used) {
            self.stubborn_bytes = 0;
        }
        let is_wasteful = waste
            > (used / TOLERATED_SHARE + TOLERATED_BYTES)
                .max(self.stubborn_bytes + self.stubborn_bytes / 4);
        // Waste that lasts for one check only was merely waiting to be given back.
        if mem::replace(&mut self.was_wasteful, is_wasteful) && is_wasteful {
            (self.compaction, self.waste_before_pass) = (Some(Compaction::default()), Some(waste));
            self.pass_started = (now, (changes, used));
        }
        // Huge pages are dear to come by, so none is asked for while the data is being loaded.
        let is_settled =
            resident < mem::replace(&mut self.resident_at_check, resident) + SETTLED_GROWTH_BYTES;
        if is_settled
            && used > HUGE_PAGES_FROM_BYTES
            && resident.abs_diff(self.resident_at_huge_pass) > used / 64
            && self.huge_page_pass.as_ref().is_none_or(JoinHandle::is_finished)
        {
            let thread = thread::Builder::new().name("larder-pages".into());
            self.huge_page_pass = thread.spawn(system::gather_huge_pages).ok();
            self.resident_at_huge_pass = resident;
        }
    }

    /// Goes on with compaction until `stop`, and tells whether there is more to do.
    pub fn run_slice(&mut self, cx: &mut Context, stop: Instant) -> bool {
        while Instant::now() < stop {
            match self.compaction.as_mut().map(|pass| cx.db.compact(pass)) {
                Some(Ok(true)) => {}
                Some(Ok(false)) => {
                    let rest = (stop - self.pass_started.0) * RESTS_PER_PASS;
                    self.retry_at = stop + rest.max(SHORTEST_REST);
                    (self.compaction, self.releasing_rounds, self.next_check) =
                        (None, 3, stop + CHECK_INTERVAL)
                }
                Some(Err(_)) | None => return false,
            }
        }
        true
    }
}
